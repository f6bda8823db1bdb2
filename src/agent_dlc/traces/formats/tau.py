"""tau-bench results: `{task_id, trial, reward, traj}`, where `traj` is a chat log."""

from msgspec.structs import replace

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.calls import settle
from agent_dlc.traces.formats.chat import mark_calls_in_text, read_messages
from agent_dlc.traces.session import HASHED_ID, Session
from agent_dlc.traces.values import Json


def read(record: Json) -> list[Session] | None:
    if "traj" not in record:
        return None
    fields = {"session": HASHED_ID, "example": record.get("task_id"), "outcome": outcome(record)} | record
    if isinstance(info := record.get("info"), dict) and info.get("error"):
        fields |= {"ended_by": "error", "fault": str(info["error"])}
    session = read_messages(record["traj"], fields)
    if session.session == HASHED_ID:
        # Task and trial repeat from one agent to the next. The session is half the size of its record to hash.
        session.session += content_hash(_as_first_read(session))
    # The benchmark ends a run as soon as this call has run, and may not log its result.
    if session.steps and (last := session.steps[-1]).unconfirmed and last.name == "transfer_to_human_agents":
        settle(last, None)
    return [mark_calls_in_text(session)]


def _as_first_read(session: Session) -> Session:
    """Ids are hashes of the session as the first release read it, when a call with no result was `ok`."""
    steps = [
        replace(step, status="ok", unconfirmed=False) if step.unconfirmed or step.status == "blocked" else step
        for step in session.steps
    ]
    return replace(session, steps=steps)


def outcome(result: Json) -> Json:
    return {} if result.get("reward") is None else {"reward": result["reward"]}
