"""Keeping the workspace's manifest in step with its stopped rollouts."""

from collections.abc import Iterable

from agent_dlc.activities.release.manifest import released_manifest, write_manifest
from agent_dlc.store import Connection, Workspace
from agent_dlc.store.decisions import Decision, live_decision
from agent_dlc.store.standards import terms_of
from agent_dlc.store.stops import Stop, merged, restarted, save_stops, stopped_intents, stops_of, with_stops


def record_stops(con: Connection, workspace: Workspace, standard: str, stops: Iterable[Stop]) -> list[str]:
    """Stores them and writes the manifest again. Gives the intents that it leaves stopped."""
    save_stops(con, standard, stops)
    if not (decision := live_decision(con, standard)):
        return []
    terms = terms_of(con, decision.versions.standard)
    write_manifest(released_manifest(workspace, standard), terms, with_stops(con, decision))
    return sorted(stopped_intents(con, decision))


def learn_stops(workspace: Workspace, standard: str, stops: Iterable[Stop]) -> None:
    """Writes only if one of them is news."""
    with workspace.read() as con:
        known = stops_of(con, standard)
    if (both := merged([*known, *stops])) != known:
        with workspace.write() as con:
            record_stops(con, workspace, standard, both)


def stopped_after(workspace: Workspace, decision: Decision, *, restart: bool) -> list[str]:
    """The intents that a new decision leaves stopped. With `restart`, it takes over no stop from another."""
    if not decision.ships:
        return []
    if restart:
        with workspace.read() as con:
            stops = stops_of(con, decision.standard)
        learn_stops(workspace, decision.standard, restarted(stops, decision.id, decision.versions.agent))
    with workspace.read() as con:
        return sorted(stopped_intents(con, decision))
