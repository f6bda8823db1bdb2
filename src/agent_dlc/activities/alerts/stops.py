"""Stopping a limited rollout whose production rate is under its `stop_if`."""

from collections.abc import Iterator

from agent_dlc.activities.rollouts import record_stops
from agent_dlc.stats.rates import wilson
from agent_dlc.store import Connection, Workspace
from agent_dlc.store.alerts import Alert
from agent_dlc.store.decisions import Decision, live_decision
from agent_dlc.store.stops import Stop, rollout_counts, stopped_intents, stops_of

FEWEST, ENOUGH = 5, 20


def must_stop(scored: int, failed: int, least: float) -> bool:
    """With few sessions, the whole interval must be under the rate. An `error` is not the agent's failure."""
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
