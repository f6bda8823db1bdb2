"""What the readers of agents' own logs share: a session that is built event by event."""

from typing import Any

from msgspec.structs import asdict

from agent_dlc.traces.blocks import read_content
from agent_dlc.traces.calls import issued
from agent_dlc.traces.formats.own import session_with
from agent_dlc.traces.session import Evidence, Kind, Session, Step, Usage
from agent_dlc.traces.values import Json, parsed


def at(value: Any, *path: str) -> Json:
    """The object at this path, or an empty one."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def number(value: Any) -> Any:
    value = parsed(value)
    return value if type(value) in (int, float) else None


class Transcript:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.calls: dict[str, Step] = {}
        """The latest call with each id."""
        self.missing: set[Evidence] = set()
        self.usage: list[Usage] = []

    def objects(self, value: Any) -> list[Json]:
        """The objects in a list. Anything else in their place may have been a call."""
        found = [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
        if value and found != value:
            self.missing.add("tools")
        return found

    def say(self, kind: Kind, content: Any, message: int | None = None) -> None:
        read = read_content(content)
        if read.unknown or read.calls:
            self.missing.add("tools")
        if read.text:
            self.steps.append(Step(kind, read.text, message=message if kind == "assistant" else None))

    def call(self, call_id: Any, name: Any, args: Any, message: int | None = None) -> Step:
        step = self.calls[str(call_id)] = issued(name, args)
        step.message = message
        self.steps.append(step)
        return step

    def answered(self, call_id: Any) -> Step | None:
        """The call that a result belongs to. A result without one proves that a call was lost."""
        if (step := self.calls.get(str(call_id))) is None:
            self.missing.add("tools")
        return step

    def used(self, sent: Any, received: Any, read: Any = 0, written: Any = 0, *, cache_apart: bool = False) -> None:
        """One model call's tokens. `cache_apart` says that `sent` leaves out those read from or written to a cache."""
        cached = number(read) or None, number(written) or None
        self.usage.append(Usage.of_call(number(sent), number(received), *cached, cache_apart=cache_apart))

    def session(self, fields: Json, **usage: Any) -> Session:
        # These logs write 0 for what they did not measure.
        usage = {key: value for key, value in (asdict(Usage.total(self.usage)) | usage).items() if value}
        return session_with(self.steps, fields | {"usage": usage or None, "missing": sorted(self.missing)})


def only(values: Any) -> str | None:
    """The one name among these, if they agree."""
    names = {value for value in values if isinstance(value, str)}
    return names.pop() if len(names) == 1 else None
