"""SWE-agent trajectories, with function calls or with actions written as text."""

from agent_dlc.runtime.hashing import content_hash
from agent_dlc.traces.blocks import unwrap
from agent_dlc.traces.calls import decline, settle
from agent_dlc.traces.formats.transcript import Transcript, at, number
from agent_dlc.traces.session import HASHED_ID, Session, Step
from agent_dlc.traces.values import Json

# Its own commands, whose further lines are a file's text and not shell.
_EDITORS = ("edit", "insert")
_FAILED = ("Your proposed edit has introduced new syntax error", "EXECUTION TIMED OUT", "COMMAND FAILED TO EXECUTE")
_NOT_RUN = ("Your bash command contained syntax errors and was NOT executed",)


def read(record: Json) -> list[Session] | None:
    if "trajectory" not in record or not ("history" in record or "environment" in record) or "messages" in record:
        return None
    log = Transcript()
    history = [message for message in log.objects(record.get("history")) if not message.get("is_demo")]
    actions = [step for step in log.objects(record["trajectory"]) if str(step.get("action") or "").strip()]
    log.say("user", next((message.get("content") for message in history if message.get("role") == "user"), None))
    if any(message.get("tool_calls") for message in history):
        _function_calls(log, history)
        if len(actions) > sum(step.kind == "tool" for step in log.steps) + 1:  # It submits by itself at a limit.
            log.missing.add("tools")
    else:
        _text_actions(log, actions)
        if len(actions) < sum(bool(message.get("action")) for message in history):
            log.missing.add("tools")
    stats, status = at(record, "info", "model_stats"), at(record, "info").get("exit_status")
    log.used(stats.get("tokens_sent"), stats.get("tokens_received"))
    example = record.get("instance_id") or at(record, "replay_config", "problem_statement").get("id")
    fields = {"session": HASHED_ID + content_hash(record), "example": example, "ended_by": status}
    if status and not str(status).startswith("submitted"):
        fields |= {"ended_by": "error", "fault": str(status)}
    return [log.session(fields, cost=number(stats.get("instance_cost")))]


def _function_calls(log: Transcript, history: list[Json]) -> None:
    for position, message in enumerate(history):
        if message.get("role") == "assistant":
            log.say("assistant", message.get("content"), position)
            for asked in log.objects(message.get("tool_calls")):
                function = at(asked, "function")
                log.call(asked.get("id"), function.get("name"), function.get("arguments"), position)
        elif message.get("role") == "tool":
            ids = message.get("tool_call_ids")
            for call in filter(None, map(log.answered, ids if isinstance(ids, list) else [ids])):
                _end(call, unwrap(message.get("content")))


def _text_actions(log: Transcript, actions: list[Json]) -> None:
    for position, step in enumerate(actions):
        log.say("assistant", step.get("thought"), position)
        action = str(step["action"]).strip()
        name = action.split(maxsplit=1)[0]
        edit, end, rest = action.partition(f"\nend_of_{name}")
        if name in _EDITORS and end:
            calls = [log.call(None, name, {"text": edit + end}, position)]
            calls += [log.call(None, "bash", {"command": rest.strip()}, position)] if rest.strip() else []
        else:
            calls = [log.call(None, "bash", {"command": action}, position)]
        for call in calls if step.get("observation") is not None else ():
            _end(call, step["observation"])


def _end(call: Step, result: object) -> None:
    text = str(result).lstrip()
    if text.startswith(_NOT_RUN):
        decline(call, result)
    else:
        settle(call, result, failed=text.startswith(_FAILED) or None)
