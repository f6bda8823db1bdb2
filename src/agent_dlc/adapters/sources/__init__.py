"""Where production records come from. A new built-in source is a file here and a line in `SOURCES`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec

from agent_dlc.adapters.sources.base import (
    Cursor,
    Item,
    Mark,
    Permission,
    ReadFailure,
    Source,
    SourceType,
    Window,
    of_services,
)
from agent_dlc.adapters.sources.cloudwatch import CloudWatch
from agent_dlc.adapters.sources.files import Files
from agent_dlc.adapters.sources.s3 import S3
from agent_dlc.config.observe import SourceSettings
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.registry import Registry, described, plugin_errors, require_attributes
from agent_dlc.traces import Record, Unreadable

__all__ = ["Cursor", "Mark", "ReadFailure", "Source", "Window", "open_source"]

SOURCES: dict[str, SourceType] = {
    "cloudwatch": CloudWatch,
    "s3": S3,
}


def _plugin_source(scheme: str, plugin: Any) -> SourceType:
    if scheme != scheme.lower():
        raise ValueError("its name is a URI scheme, so it must be in lower case")
    require_attributes(plugin, "read", "permissions")
    return _PluginSourceType(scheme, plugin)


SOURCE_REGISTRY = Registry("source", SOURCES, _plugin_source)


def open_source(source: str | SourceSettings, root: Path) -> Source:
    """The source that a URI names. Anything else is a path, from `root`."""
    uri = source if isinstance(source, str) else source.uri
    if not uri.strip():
        raise InputError("a source is empty: give a path, cloudwatch://GROUP or s3://BUCKET/PREFIX")
    settings = SourceSettings(uri=source) if isinstance(source, str) else source
    scheme, separator, location = uri.strip().partition("://")
    if not separator:
        return Files(root / Path(uri).expanduser(), settings.service or ())
    return source_type(scheme, uri)(location, settings)


def source_type(scheme: str, uri: str) -> SourceType:
    if (found := SOURCE_REGISTRY.all().get(scheme.lower())) is None:
        raise InputError(f"{uri}: unknown kind of source {scheme!r}; {SOURCE_REGISTRY.hint(scheme.lower())}")
    return found


@dataclass(frozen=True)
class _PluginSourceType:
    scheme: str
    plugin: SourceType

    def __call__(self, location: str, settings: SourceSettings, /) -> Source:
        with plugin_errors(f"the source plug-in {self.scheme!r}"):
            return cast(Source, _PluginSource(self.plugin(location, settings), settings))

    def permissions(self, location: str, /) -> list[Permission]:
        with plugin_errors(f"the source plug-in {self.scheme!r}"):
            declared = msgspec.convert([*map(tuple, self.plugin.permissions(location))], list[Permission])
        return [one._replace(sid="") for one in declared]


class _PluginSource:
    """Reports a plug-in's exception as a failed read, so that the run is not healthy and other sources go on."""

    def __init__(self, source: Source, settings: SourceSettings) -> None:
        self._source, self._services = source, settings.service or ()
        self.name, self.applies_window = str(source.name), getattr(source, "applies_window", False)

    def read(self, window: Window, cursor: Cursor) -> Iterator[Item]:
        try:
            for item in self._source.read(window, cursor):
                yield from self._validated(item)
        except (Exception, SystemExit) as error:
            yield ReadFailure(self.name, str(error) if isinstance(error, ServiceError) else described(error))

    def _validated(self, item: object) -> Iterator[Item]:
        if not isinstance(item, Record | Unreadable | Mark | ReadFailure):
            raise TypeError(f"`read` must yield a Record, Unreadable, Mark or ReadFailure, not {type(item).__name__}")
        # Through JSON, which checks the types of its fields and leaves only JSON values in a record.
        checked = msgspec.json.decode(msgspec.json.encode(item), type=type(item))
        if not isinstance(checked, Record):
            yield checked
        elif isinstance(checked.value, dict):
            yield from of_services([checked], self._services)
        else:
            yield Unreadable(checked.where, "not a JSON object")
