import pytest

from agent_dlc.adapters.storage import Changed, open_object_store
from agent_dlc.errors import InputError


@pytest.fixture(params=["folder", "s3://kept", "S3://kept/team/a/"])
def objects(request):
    if request.param != "folder":
        request.getfixturevalue("aws").client("s3").create_bucket(Bucket="kept")
    return open_object_store(request.param)


def test_files_go_and_come_back(objects, tmp_path):
    (tmp_path / "file").write_bytes(b"content")
    for key in ("a/b/c", "ab/c", "a/a"):
        objects.upload(tmp_path / "file", key)
    assert [(entry.key, entry.size) for entry in objects.entries("a")] == [("a/a", 7), ("a/b/c", 7)]
    objects.download("a/b/c", tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == b"content"
    objects.delete("a/a")
    assert [entry.key for entry in objects.entries()] == ["a/b/c", "ab/c"]


def test_a_swap_needs_the_tag_that_was_read(objects):
    assert objects.read("key") is None
    objects.swap("key", b"1", None)
    first = objects.read("key")
    objects.swap("key", b"2", first.tag)
    for tag in (None, first.tag):
        with pytest.raises(Changed):
            objects.swap("key", b"3", tag)
    assert objects.read("key").content == b"2"


@pytest.mark.parametrize("where", ["gs://bucket", "s3://"])
def test_other_addresses_are_refused(where):
    with pytest.raises(InputError, match="s3://BUCKET/PREFIX"):
        open_object_store(where)
