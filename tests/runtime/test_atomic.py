import pytest

from agent_dlc.runtime.atomic import atomic_write


@pytest.fixture
def file(tmp_path):
    (tmp_path / "folder").mkdir()
    (path := tmp_path / "folder" / "file").write_bytes(b"old")
    return path


def test_a_failed_write_leaves_only_the_old_content(file):
    def fail():
        with atomic_write(file) as draft:
            draft.write(b"new")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert {path.name: path.read_bytes() for path in file.parent.iterdir()} == {"file": b"old"}


@pytest.mark.parametrize(("old", "asked", "new"), [(0o600, None, 0o600), (0o666, None, 0o666), (0o644, 0o600, 0o600)])
def test_permissions_are_kept_unless_given(file, old, asked, new):
    file.chmod(old)
    with atomic_write(file, mode=asked) as draft:
        draft.write(b"new")
    assert file.read_bytes() == b"new"
    assert file.stat().st_mode & 0o777 == new
