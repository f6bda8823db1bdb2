"""Rates and alerts, as Prefect events, on which a team can build automations."""

from collections.abc import Sequence

import msgspec
from prefect.events import emit_event

from agent_dlc.activities.observe import Observation
from agent_dlc.store.alerts import Alert


def emit_rates(observation: Observation) -> None:
    for name, tally in observation.criteria.items():
        if tally.rate is not None:
            counts = {"pass": tally.passed, "fail": tally.fail, "error": tally.error}
            exercised = msgspec.to_builtins(tally.exercised)
            resource = {"prefect.resource.id": f"dlc.standard.{observation.standard}", "dlc.criterion": name}
            payload = {"criterion": name, "rate": tally.rate, **counts, "exercised": exercised}
            emit_event("dlc.rate", resource, payload=payload)


def emit_alerts(standard: str, alerts: Sequence[Alert]) -> None:
    for alert in (one for one in alerts if not one.watched):
        resource = {"prefect.resource.id": f"dlc.standard.{standard}"}
        payload = {"criterion": alert.criterion, "sessions": alert.sessions}
        emit_event(f"dlc.alert.{alert.kind}", resource, payload=payload)
