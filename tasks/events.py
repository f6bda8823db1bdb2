"""Rates and alerts, as Prefect events, on which a team can build automations."""

import msgspec
from prefect.events import emit_event

from agent_dlc.activities.observe import Observation


def emit_rates(observation: Observation) -> None:
    for name, tally in observation.criteria.items():
        if tally.rate is not None:
            counts = {"pass": tally.passed, "fail": tally.fail, "error": tally.error}
            exercised = msgspec.to_builtins(tally.exercised)
            resource = {"prefect.resource.id": f"dlc.standard.{observation.standard}", "dlc.criterion": name}
            payload = {"criterion": name, "rate": tally.rate, **counts, "exercised": exercised}
            emit_event("dlc.rate", resource, payload=payload)


def emit_alerts(observation: Observation) -> None:
    for alert in (one for one in observation.alerts if not one.watched):
        resource = {"prefect.resource.id": f"dlc.standard.{observation.standard}"}
        payload = {"criterion": alert.criterion, "sessions": alert.sessions}
        emit_event(f"dlc.alert.{alert.kind}", resource, payload=payload)
