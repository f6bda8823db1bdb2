"""Export: every documented view as a Parquet file, all as of one moment."""

from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from agent_dlc.errors import InputError
from agent_dlc.store import Workspace
from agent_dlc.store.views import views, write_view


class Exported(msgspec.Struct):
    folder: Path
    text: bool
    rows: dict[str, int]
    """By view."""


def export_parquet(workspace: Workspace, destination: str, *, text: bool = False) -> Exported:
    if "://" in destination or not destination.strip():
        raise InputError(f"{destination!r} is not a folder. Export to one, and copy that where it is needed")
    if not workspace.database.exists():
        raise InputError(f"there is no workspace at {workspace.folder}, so nothing was exported")
    folder = Path(destination).expanduser()
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}") from None
    # An earlier export is replaced only once this one is complete.
    with TemporaryDirectory(dir=folder, prefix=".export-") as scratch:
        with workspace.read() as con:
            rows = {view: write_view(con, view, Path(scratch, f"{view}.parquet"), text=text) for view in views(con)}
        for file in Path(scratch).iterdir():
            if text:
                file.chmod(0o600)
            file.replace(folder / file.name)
    return Exported(folder, text, rows)
