"""Where production records come from. A new source is a file here and a line in `SOURCES`."""

from collections.abc import Callable
from pathlib import Path

from agent_dlc.adapters.sources.base import Cursor, Mark, ReadFailure, Source, Window
from agent_dlc.adapters.sources.cloudwatch import CloudWatch
from agent_dlc.adapters.sources.files import Files
from agent_dlc.adapters.sources.s3 import S3
from agent_dlc.config.observe import SourceSettings
from agent_dlc.errors import InputError
from agent_dlc.files.schema import did_you_mean

__all__ = ["Cursor", "Mark", "ReadFailure", "Source", "Window", "open_source"]

SOURCES: dict[str, Callable[[str, SourceSettings], Source]] = {
    "cloudwatch": CloudWatch,
    "s3": S3,
}


def open_source(source: str | SourceSettings, root: Path) -> Source:
    """The source that a URI names. Anything else is a path, from `root`."""
    uri = source if isinstance(source, str) else source.uri
    if not uri.strip():
        raise InputError("a source is empty: give a path, cloudwatch://GROUP or s3://BUCKET/PREFIX")
    settings = SourceSettings(uri=source) if isinstance(source, str) else source
    scheme, separator, place = uri.strip().partition("://")
    if not separator:
        return Files(root / Path(uri).expanduser(), settings.service or ())
    if scheme.lower() not in SOURCES:
        raise InputError(f"{uri}: unknown kind of source {scheme!r}; {did_you_mean(scheme, SOURCES)}")
    return SOURCES[scheme.lower()](place, settings)
