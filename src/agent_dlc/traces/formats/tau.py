"""tau-bench results: `{task_id, trial, reward, traj}`, where `traj` is a chat log."""

from msgspec.structs import replace

from agent_dlc.errors import InputError
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.calls import settle
from agent_dlc.traces.formats.chat import first_reading, mark_calls_in_text, read_messages
from agent_dlc.traces.session import HASHED_ID, Evidence, Session, Step, Usage
from agent_dlc.traces.values import Json, convert

_PLAIN = frozenset({"role", "content", "tool_calls", "function_call", "tool_call_id", "name"})
_USAGE = {"prompt_tokens": "input_tokens", "completion_tokens": "output_tokens"}


def read(record: Json) -> list[Session] | None:
    if "traj" not in record:
        return None
    fields = {"session": HASHED_ID, "example": record.get("task_id"), "outcome": outcome(record)} | record
    if isinstance(info := record.get("info"), dict) and info.get("error"):
        fields |= {"ended_by": "error", "fault": str(info["error"])}
    session = read_messages(record["traj"], fields)
    if session.session == HASHED_ID:
        # Task and trial repeat from one agent to the next. The session is half the size of its record to hash.
        session.session += content_hash(_as_first_read(session, record))
    # The benchmark ends a run as soon as this call has run, and may not log its result.
    if session.steps and (last := session.steps[-1]).unconfirmed and last.name == "transfer_to_human_agents":
        settle(last, None)
    return [mark_calls_in_text(session)]


def _as_first_read(session: Session, record: Json) -> Session:
    """Ids are hashes of the session as the first release read it, so that no correction of a reader changes one."""
    messages = record["traj"]
    # Most runs read the same today, and are not read twice.
    if not (session.missing or session.usage) and _are_plain(messages) and _are_same(session.steps):
        return session
    try:
        steps, lost_calls = first_reading(messages)
        missing = convert(record.get("missing") or [], list[Evidence])
        if isinstance(used := record.get("usage"), dict):
            used = {ours: used[alias] for alias, ours in _USAGE.items() if alias in used} | used
        usage = None if used is None else convert(used, Usage)
    except InputError:  # The first release refused it, so it has no earlier id.
        return session
    if lost_calls and "tools" not in missing:
        missing = [*missing, "tools"]
    return replace(session, steps=steps, missing=missing, usage=usage)


def _are_plain(messages: list[Json]) -> bool:
    contents = {type(message.get("content")) for message in messages}
    return _PLAIN.issuperset(set().union(*messages)) and contents.isdisjoint((list, dict))


def _are_same(steps: list[Step]) -> bool:
    return all(step.failed and str(step.result).startswith("Error") for step in steps if step.status != "ok")


def outcome(result: Json) -> Json:
    return {} if result.get("reward") is None else {"reward": result["reward"]}
