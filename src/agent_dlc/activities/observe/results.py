"""Outcomes and user feedback that arrive apart from their session, and are joined to it by its id."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from agent_dlc.config.evaluate import Price, priced
from agent_dlc.files.tables import cell_value, read_table
from agent_dlc.store.sessions import LateOutcome
from agent_dlc.traces import Record, Session, Unreadable
from agent_dlc.traces.formats import is_plugin_record
from agent_dlc.traces.values import as_id

_PATHS = frozenset({"steps", "messages", "traj", "traceId"})


def result_in(record: Record) -> LateOutcome | Unreadable | None:
    """None for a record of any other kind."""
    value = record.value
    if not isinstance(value, dict) or "session" not in value or not _PATHS.isdisjoint(value):
        return None
    if ("outcome" not in value and "feedback" not in value) or is_plugin_record(value):
        return None
    session, outcome = as_id(value["session"]), value.get("outcome")
    if not session or not isinstance(session, str):
        return Unreadable(record.where, "`session` must be the id of a session")
    if not isinstance(outcome, dict | None):
        return Unreadable(record.where, '`outcome` must be an object, such as {"resolved": true}')
    return LateOutcome(session, outcome or {}, value.get("feedback"))


def read_results(path: Path) -> list[LateOutcome]:
    """A table with a row a session. The column `feedback` is the user's; every other is an outcome."""
    results: dict[str, LateOutcome] = {}
    for row in read_table(path, ["session"]):
        if "session" not in row.data:
            raise row.error("this row names no session")
        outcome = {column: cell_value(row, column) for column in row.data if column != "session"}
        result = LateOutcome(row.data["session"], outcome, outcome.pop("feedback", None))
        if results.setdefault(result.session, result) != result:
            raise row.error(f"{result.session} has two rows that differ")
    return list(results.values())


def add_results(
    known: dict[str, list[LateOutcome]], results: Sequence[LateOutcome], *, insist: bool
) -> list[tuple[int, LateOutcome]]:
    """Gives the new ones with their positions. A record read again must not undo a later one; a table may."""
    new = []
    for result in results:
        earlier = known.setdefault(result.session, [])
        if result not in (earlier[-1:] if insist else earlier):
            new.append((len(earlier), result))
            earlier.append(result)
    return new


def joined(session: Session, results: Sequence[LateOutcome], prices: Mapping[str, Price]) -> Session:
    for result in results:
        feedback = session.feedback if result.feedback is None else result.feedback
        session = replace(session, outcome=session.outcome | result.outcome, feedback=feedback)
    return priced(replace(session, usage=replace(session.usage)), prices) if prices and session.usage else session
