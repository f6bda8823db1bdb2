"""The Agent Trajectory Interchange Format, which Harbor and Terminal-Bench write."""

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.blocks import unwrap
from agent_dlc.traces.calls import settle
from agent_dlc.traces.formats.transcript import Transcript, at, number, only
from agent_dlc.traces.session import HASHED_ID, Session
from agent_dlc.traces.values import Json


def read(record: Json) -> list[Session] | None:
    if "schema_version" not in record or not str(record["schema_version"]).startswith("ATIF"):
        return None
    log, agent, totals = Transcript(), at(record, "agent"), at(record, "final_metrics")
    steps = log.objects(record.get("steps"))
    for position, step in enumerate(steps):
        _add(log, step, position)
    if record.get("continued_trajectory_ref") or record.get("subagent_trajectories"):
        log.missing.add("tools")
    own = [step for step in steps if step.get("source") == "agent" and not step.get("is_copied_context")]
    if totals.get("total_prompt_tokens"):
        log.used(*(totals.get(f"total_{kind}_tokens") for kind in ("prompt", "completion", "cached")))
    else:
        for step in own:
            log.used(*(at(step, "metrics").get(f"{kind}_tokens") for kind in ("prompt", "completion", "cached")))
    costs = [number(at(step, "metrics").get("cost_usd")) for step in own]
    cost = number(totals.get("total_cost_usd")) or (None if None in costs else sum(costs))
    model = only(step.get("model_name") or agent.get("model_name") for step in own)
    name = record.get("session_id") or HASHED_ID + content_hash(record)
    return [log.session(record | {"session": name}, cost=cost, model=model)]


def _add(log: Transcript, step: Json, position: int) -> None:
    source = step.get("source")
    if source in ("user", "agent"):
        log.say("user" if source == "user" else "assistant", step.get("message"), position)
    elif source != "system":
        log.missing |= {"tools", "text"}
    calls = [
        log.call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"), position)
        for call in log.objects(step.get("tool_calls"))
    ]
    for result in log.objects(at(step, "observation").get("results")):
        content = unwrap(result.get("content"))
        if result.get("subagent_trajectory_ref"):
            log.missing.add("tools")
        if (call_id := result.get("source_call_id")) is not None:
            if call := log.answered(call_id):
                settle(call, content)
        elif calls:
            # A terminal gives one output for all the commands of a step.
            for call in calls:
                if call.unconfirmed:
                    settle(call, content)
        elif source == "agent":
            # Something ran, and the command is only in the message's text.
            log.missing.add("tools")
