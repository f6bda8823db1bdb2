"""tau-bench results: `{task_id, trial, reward, traj}`, where `traj` is a chat log."""

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.formats.chat import session_of
from agent_dlc.traces.session import HASHED_ID, Session
from agent_dlc.traces.values import Json


def read(record: Json) -> list[Session] | None:
    if "traj" not in record:
        return None
    fields = {"session": HASHED_ID, "example": record.get("task_id"), "outcome": outcome(record)} | record
    if isinstance(info := record.get("info"), dict) and info.get("error"):
        fields |= {"ended_by": "error", "fault": str(info["error"])}
    session = session_of(record["traj"], fields)
    if session.session == HASHED_ID:
        # Task and trial repeat from one agent to the next. The session is half the size of its record to hash.
        session.session += content_hash(session)
    return [session]


def outcome(result: Json) -> Json:
    return {} if result.get("reward") is None else {"reward": result["reward"]}
