"""Text files."""

from pathlib import Path

from agent_dlc.errors import InputError
from agent_dlc.runtime.atomic import atomic_write
from agent_dlc.runtime.limits import Limit


def read_text(path: Path, limit: Limit | None = None) -> str:
    try:
        if limit and path.stat().st_size > limit.value:
            raise InputError(f"{path} is {limit.refusal}")
        return path.read_text(encoding="utf-8-sig")
    except FileNotFoundError:
        raise InputError(f"{path}: no such file") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in Excel: CSV UTF-8)") from None


def write_text(path: Path, text: str) -> None:
    """Replaces the file in one step, so that a crash leaves the old content or the new."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
