"""Matches tool spans to the requests of the model that they answer."""

from dataclasses import dataclass

from agent_dlc.traces.dialects.activity import Activity, Positional
from agent_dlc.traces.dialects.messages import Request
from agent_dlc.traces.session import Step
from agent_dlc.traces.trace import Node
from agent_dlc.traces.values import arguments, parsed

Work = list[tuple[Node, Activity]]


@dataclass(eq=False, slots=True)
class Awaited:
    request: Request
    message: int
    owner: Node | None


def take_request(awaited: list[Awaited], node: Node, activity: Activity) -> Awaited | None:
    """Removes the requests that this span answers, and gives the first."""
    own = [item for item in awaited if item.owner is node.tool]
    if activity.is_handoff:
        # Of several handoffs in one message, only the first is made.
        found = [item for item in own if (item.request.name or "").startswith("transfer_to_")]
    else:
        name, call_id = activity.call and activity.call.name, activity.call_id
        named = [item for item in own if item.request.name == name and not (call_id and item.request.id)]
        found = (
            [item for item in awaited if call_id and item.request.id == call_id]
            or [item for item in named if activity.call and _has_arguments(item.request, activity.call.args)]
            or named
            or [item for item in own if not item.request.name and not (call_id and item.request.id)]
        )[:1]
    for item in found:
        awaited.remove(item)
    return found[0] if found else None


def _has_arguments(request: Request, given: object) -> bool:
    """A span may have the bare value of a tool's only parameter."""
    sent = arguments(request.args)
    return sent == given or (isinstance(sent, dict) and list(sent.values()) in ([given], [parsed(given)]))


def with_replies(work: Work, agent: Node, replies: list[Activity]) -> Work:
    """The agent span's copy of the replies makes up for model spans that have no content, or do not exist."""
    models = [activity for node, activity in work if activity.kind == "model" and not node.unseen]
    if models:
        for model, reply in zip(models, replies, strict=True) if len(models) == len(replies) else ():
            if model.said is None:
                model.said, model.asked_for = reply.said, reply.asked_for or model.asked_for
        return work
    merged: Work = []
    next_reply = 0
    for node, activity in work:
        if activity.call and not node.in_tool:
            for at in range(next_reply, len(replies)):
                if any(_answers(activity, request) for request in replies[at].asked_for):
                    merged += [(agent, reply) for reply in replies[next_reply : at + 1]]
                    next_reply = at + 1
                    break
        merged.append((node, activity))
    return merged + [(agent, reply) for reply in replies[next_reply:]]


def _answers(tool: Activity, request: Request) -> bool:
    if tool.call_id and request.id:
        return tool.call_id == request.id
    return bool(tool.call and tool.call.name == request.name)


def name_arguments(call: Step, parameters: list[str], request: Request | None) -> bool:
    """Names arguments that were given by position or bare, from the tool's parameters or the model's request.

    False if they remain in doubt.
    """
    # The span of a tool with no parameters may have no input.
    if call.args is None and request and arguments(request.args) == {}:
        call.args = {}
    given = call.args
    if given is None or type(given) is dict:
        return True
    sent = arguments(request.args) if request else None
    sent = sent if isinstance(sent, dict) else {}
    if isinstance(given, Positional):
        values, named = given["args"], {key: value for key, value in given.items() if key != "args"}
        names = parameters or [key for key in sent if key not in named and sent[key] in values]
        if len(values) <= len(names) and (parameters or [sent[key] for key in names] == values):
            call.args = dict(zip(names, values, strict=False)) | named
        else:
            call.args = dict(given)
            return False
    elif len(sent) == 1 and next(iter(sent.values())) in (given, parsed(given)):
        call.args = sent
    elif len(parameters) == 1 and not str(given).lstrip().startswith("{"):
        call.args = {parameters[0]: given}
        # The span does not say whether 41 was a number or text.
        if parsed(given) != given:
            return False
    return True
