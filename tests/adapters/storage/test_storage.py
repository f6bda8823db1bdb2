import pytest

from agent_dlc.adapters.storage import Changed, open_shelf
from agent_dlc.errors import InputError


@pytest.fixture(params=["folder", "s3://kept", "S3://kept/team/a/"])
def shelf(request):
    if request.param != "folder":
        request.getfixturevalue("aws").client("s3").create_bucket(Bucket="kept")
    return open_shelf(request.param)


def test_files_go_and_come_back(shelf, tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    for key in ("a/b/c", "ab/c", "a/a"):
        shelf.upload(tmp_path / "file", key)
    assert [(entry.key, entry.size) for entry in shelf.entries("a")] == [("a/a", 7), ("a/b/c", 7)]
    shelf.download("a/b/c", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"content"
    shelf.delete("a/a")
    assert [entry.key for entry in shelf.entries()] == ["a/b/c", "ab/c"]


def test_a_swap_needs_the_tag_that_was_read(shelf):
    assert shelf.read("key") is None
    shelf.swap("key", b"1", None)
    first = shelf.read("key")
    shelf.swap("key", b"2", first.tag)
    for tag in (None, first.tag):
        with pytest.raises(Changed):
            shelf.swap("key", b"3", tag)
    assert shelf.read("key").content == b"2"


@pytest.mark.parametrize("where", ["gs://bucket", "s3://"])
def test_other_addresses_are_refused(where):
    with pytest.raises(InputError, match="s3://BUCKET/PREFIX"):
        open_shelf(where)
