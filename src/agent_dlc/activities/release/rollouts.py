"""Stopping a limited rollout that is under its `stop_if`, and keeping the workspace's manifest in step."""

from collections.abc import Iterable, Iterator

from agent_dlc.activities.release.manifest import released_manifest, write_manifest
from agent_dlc.stats.rates import wilson
from agent_dlc.store import Connection, Workspace
from agent_dlc.store.alerts import Alert
from agent_dlc.store.decisions import (
    Decision,
    Stop,
    live_decision,
    merged,
    restarted,
    rollout_counts,
    save_stops,
    stopped_intents,
    stops_of,
    with_stops,
)
from agent_dlc.store.versions import terms_of

FEWEST, ENOUGH = 5, 20


def record_stops(con: Connection, workspace: Workspace, standard: str, stops: Iterable[Stop]) -> list[str]:
    """Stores them and writes the manifest again. Gives the intents that it leaves stopped."""
    save_stops(con, standard, stops)
    if not (decision := live_decision(con, standard)):
        return []
    terms = terms_of(con, decision.versions.standard)
    write_manifest(released_manifest(workspace, standard), terms, with_stops(con, decision))
    return sorted(stopped_intents(con, decision))


def learn_stops(workspace: Workspace, standard: str, stops: Iterable[Stop]) -> None:
    """Stores the stops that the workspace does not have yet."""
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


def must_stop(scored: int, failed: int, least: float) -> bool:
    """Whether the pass rate is under `least`.

    With few sessions, its whole confidence interval must be. An `error` is not the agent's failure.
    """
    if scored < FEWEST:
        return False
    rate = (scored - failed) / scored
    return (rate if scored >= ENOUGH else wilson(rate, scored)[1]) < least


def stop_rollouts(con: Connection, workspace: Workspace, standard: str) -> tuple[list[Alert], set[str]]:
    """The new stops, and the keys of all that stand."""
    if not (decision := live_decision(con, standard)):
        return [], set()
    stopped, alerts, new = stopped_intents(con, decision), [], []
    for intent in decision.intents:
        if intent not in stopped and (alert := next(_breaches(con, decision, intent), None)):
            new.append(Stop(decision.id, intent, decision.versions.agent))
            stopped.add(intent)
            alerts.append(alert)
    if stopped:
        record_stops(con, workspace, standard, new)
    # An earlier decision's stop has not cleared while its intent is still stopped.
    return alerts, {_key(one.decision, one.intent) for one in stops_of(con, standard) if one.intent in stopped}


def _key(decision: str, intent: str) -> str:
    return f"stop:{decision}:{intent}"


def _breaches(con: Connection, decision: Decision, intent: str) -> Iterator[Alert]:
    for criterion, least in decision.intents[intent].stop_if.items():
        scored, failed, examples = rollout_counts(con, decision, intent, criterion)
        if must_stop(scored, failed, least):
            says = (
                f"the limited rollout of the intent {intent} is stopped, and its traffic is 0: {criterion} failed in "
                f"{failed:,} of {scored:,} sessions that exercised it since decision {decision.id}, "
                f"and {least * 100:g}% must pass"
            )
            yield Alert("stop", criterion, intent, failed, examples, _key(decision.id, intent), says=says)
