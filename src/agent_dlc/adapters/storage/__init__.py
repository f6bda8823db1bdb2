"""Where releases and backups are kept away from the workspace: a folder, or a prefix in S3."""

from pathlib import Path

from agent_dlc.adapters.storage.base import Changed, ObjectInfo, ObjectStore, Stored
from agent_dlc.errors import InputError

__all__ = ["Changed", "ObjectInfo", "ObjectStore", "Stored", "open_object_store"]


def open_object_store(where: str, root: Path = Path()) -> ObjectStore:
    """A relative folder is taken from `root`."""
    scheme, is_uri, rest = where.partition("://")
    if not is_uri:
        from agent_dlc.adapters.storage.folder import FolderStore

        return FolderStore((root / Path(where).expanduser()).absolute())
    bucket, _, prefix = rest.partition("/")
    if scheme.lower() != "s3" or not bucket:
        raise InputError(f"{where} is neither a folder nor of the form s3://BUCKET/PREFIX")
    from agent_dlc.adapters.storage.s3 import S3Store

    return S3Store(bucket, prefix.strip("/"))
