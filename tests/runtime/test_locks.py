import fcntl

import pytest

from agent_dlc.runtime.locks import file_lock, read_write_lock, try_lock


@pytest.mark.parametrize("shared", [False, True])
def test_a_writer_is_kept_out_until_the_lock_is_released(tmp_path, shared):
    with (tmp_path / "lock").open("a") as other:
        with read_write_lock(tmp_path / "lock", write=not shared):
            assert not try_lock(other)
        assert try_lock(other)


def test_a_reader_of_the_first_release_shares_with_readers_and_waits_for_writers(tmp_path):
    with (tmp_path / "lock").open("a") as released:
        with file_lock(tmp_path / "lock"), pytest.raises(BlockingIOError):
            fcntl.flock(released, fcntl.LOCK_SH | fcntl.LOCK_NB)
        with read_write_lock(tmp_path / "lock", write=False):
            fcntl.flock(released, fcntl.LOCK_SH | fcntl.LOCK_NB)
