"""The events of Bedrock Agents' `InvokeAgent`, with its trace enabled. The requests may be among them."""

import re
from collections import defaultdict
from typing import Any

from agent_dlc.traces.calls import decline, settle
from agent_dlc.traces.formats.transcript import Transcript, at, only
from agent_dlc.traces.session import Passage, Session, Step
from agent_dlc.traces.values import Json, parsed

_WRAPPED = re.compile(r"\[\{text=(.*), type=text\}\]", re.DOTALL)
_RESULT = re.compile(r"type=tool_result|toolResult=\{")
_OUTPUTS = {
    "actionGroupInvocationOutput": "actionGroupInvocationInput",
    "knowledgeBaseLookupOutput": "knowledgeBaseLookupInput",
    "agentCollaboratorInvocationOutput": "agentCollaboratorInvocationInput",
    "codeInterpreterInvocationOutput": "codeInterpreterInvocationInput",
}
_PHASES = ("orchestrationTrace", "routingClassifierTrace", "preProcessingTrace", "postProcessingTrace")


def is_entry(entry: Json) -> bool:
    if "agentId" in entry:
        return "sessionId" in entry and ("trace" in entry or "inputText" in entry or "sessionState" in entry)
    if "trace" in entry:
        return "agentId" in at(entry, "trace")
    return "bytes" in at(entry, "chunk") or "invocationInputs" in at(entry, "returnControl")


def read(entries: list[Json]) -> list[Session]:
    logs: defaultdict[str | None, _Events] = defaultdict(_Events)
    name = next(filter(None, map(_session_id, entries)), None)
    for entry in entries:
        # A collaborator has a session id of its own.
        if not _is_collaborator(_part(entry)):
            name = _session_id(entry) or name
        logs[name].add(entry)
    return [log.finish(name) for name, log in logs.items()]


def _part(entry: Json) -> Json:
    return entry if "agentId" in entry else at(entry, "trace")


def _session_id(entry: Json) -> str | None:
    return only([_part(entry).get("sessionId")])


def _is_collaborator(part: Json) -> bool:
    chain = part.get("callerChain")
    return len(chain) > 1 if isinstance(chain, list) else bool(part.get("collaboratorName"))


class _Events(Transcript):
    def __init__(self) -> None:
        super().__init__()
        self._waiting: defaultdict[tuple[str, str], list[Step]] = defaultdict(list)
        self._returned: list[Step] = []
        self._paused: list[Step] = []
        self._models: list[Any] = []
        self._answer: Step | None = None
        self._asked = self._chunked = False
        self._fault: str | None = None

    def finish(self, name: str | None) -> Session:
        for call in self._paused:
            decline(call)
        if not self._models:
            self.missing.add("tools")
        fields = {"session": name} | ({"ended_by": "error", "fault": self._fault} if self._fault else {})
        return self.session(fields, model=only(self._models))

    def add(self, entry: Json) -> None:
        part = _part(entry)
        if "inputText" in entry or "sessionState" in entry:
            self._request(entry)
        elif "trace" in part:
            self._paused = []
            for phase, trace in at(part, "trace").items():
                if phase in _PHASES:
                    self._trace(at(trace), phase, inner=_is_collaborator(part))
                elif phase == "failureTrace":
                    self._fault = str(at(trace).get("failureReason"))
                elif phase != "guardrailTrace":
                    self.missing.add("tools")
        elif "chunk" in entry:
            self._reply(at(entry, "chunk").get("bytes"), chunk=True)
        elif "returnControl" in entry:
            self._return_control(at(entry, "returnControl"))
        elif fault := next((key for key in entry if key.endswith("Exception")), None):
            self._fault = fault
        elif "files" not in entry:
            self.missing |= {"tools", "text"}

    def _request(self, request: Json) -> None:
        self._paused, self._answer = [], None
        results = self.objects(at(request, "sessionState").get("returnControlInvocationResults"))
        for result in (at(one, "functionResult") or at(one, "apiResult") for one in results):
            call = next((call for call in self._returned if call.unconfirmed and call.name == _name(result)), None)
            if call is None:
                self.missing.add("tools")
            elif result.get("confirmationState") == "DENY":
                decline(call)
            elif "responseBody" in result or "responseState" in result:
                body = at(next(iter(at(result, "responseBody").values()), None)).get("body")
                failed = "responseState" in result or str(result.get("httpStatusCode")).startswith(("4", "5"))
                settle(call, body, failed=failed or None)
        if not results:
            self.say("user", request.get("inputText"))
        self._asked = True

    def _trace(self, trace: Json, phase: str, *, inner: bool) -> None:
        if sent := at(trace, "modelInvocationInput"):
            self._models.append(sent.get("foundationModel"))
            if not inner and phase == "orchestrationTrace":
                if not self._asked:
                    self.say("user", _question(sent.get("text")))
                self._asked, self._answer = True, None
        if "modelInvocationOutput" in trace:
            used = at(trace, "modelInvocationOutput", "metadata", "usage")
            self.used(used.get("inputTokens"), used.get("outputTokens"))
        if asked := at(trace, "invocationInput"):
            kinds = [kind for kind in _OUTPUTS.values() if kind in asked]
            if not kinds and asked.get("invocationType") != "FINISH":
                self.missing.add("tools")
            for kind in kinds:
                self._invoke(kind, at(asked, kind), str(asked.get("traceId")))
        seen = at(trace, "observation")
        for output in _OUTPUTS.keys() & seen.keys():
            self._observe(_OUTPUTS[output], at(seen, output), str(seen.get("traceId")))
        if not inner and "finalResponse" in seen:
            self._reply(at(seen, "finalResponse").get("text"), chunk=False)

    def _invoke(self, kind: str, given: Json, trace_id: str) -> None:
        if kind == "knowledgeBaseLookupInput":
            name, args = "knowledge_base", {"query": given.get("text"), "id": given.get("knowledgeBaseId")}
        elif kind == "agentCollaboratorInvocationInput":
            name, args = given.get("agentCollaboratorName", ""), {"text": at(given, "input").get("text")}
        elif kind == "codeInterpreterInvocationInput":
            name, args = "code_interpreter", {"code": given.get("code")}
        else:
            name, args = _name(given), self._arguments(given)
        call = self.call(None, name, args, len(self.usage))
        (self._returned if given.get("executionType") == "RETURN_CONTROL" else self._waiting[kind, trace_id]).append(
            call
        )

    def _observe(self, kind: str, output: Json, trace_id: str) -> None:
        calls = self._waiting[kind, trace_id]
        named = [call for call in calls if call.name == output.get("agentCollaboratorName")]
        if not calls:
            if not self._returned:
                self.missing.add("tools")
            return
        calls.remove(call := (named or calls)[0])
        result = output.get("text") or at(output, "output").get("text") or output.get("executionOutput")
        if kind == "knowledgeBaseLookupInput":
            found = self.objects(output.get("retrievedReferences"))
            call.passages = [Passage(only([at(one, "content").get("text")])) for one in found]
            result = [passage.text for passage in call.passages]
        error = output.get("executionError") or output.get("executionTimeout")
        settle(call, result or error or result, failed=bool(error) or None)

    def _return_control(self, payload: Json) -> None:
        """The caller runs these, so without its next request they are unconfirmed."""
        traced = [call for call in self._returned if call.unconfirmed]
        for one in self.objects(payload.get("invocationInputs")):
            given = at(one, "functionInvocationInput") or at(one, "apiInvocationInput")
            name, args = _name(given), self._arguments(given)
            if call := next((call for call in traced if (call.name, call.args) == (name, args)), None):
                traced.remove(call)
            else:
                self._returned.append(call := self.call(None, name, args, len(self.usage)))
            if given.get("actionInvocationType") == "USER_CONFIRMATION":
                self._paused.append(call)

    def _reply(self, text: Any, *, chunk: bool) -> None:
        """The chunks are what the user got, so they replace the trace's final response."""
        if not isinstance(text, str):
            self.missing.add("text")
            return
        if self._answer is None:
            self._answer, self._chunked = Step("assistant"), False
            self.steps.append(self._answer)
        if chunk:
            self._answer.text = ((self._answer.text or "") if self._chunked else "") + text
        elif not self._chunked:
            self._answer.text = text
        self._chunked |= chunk
        self._asked, self._fault = False, None

    def _arguments(self, given: Json) -> Json:
        listed = self.objects(given.get("parameters"))
        for body in at(given, "requestBody", "content").values():
            listed += self.objects(at(body).get("properties", body))
        # Every value is written as text, beside its type.
        return {
            str(one.get("name")): one.get("value")
            if one.get("type", "string") == "string"
            else parsed(one.get("value"))
            for one in listed
        }


def _name(action: Json) -> str:
    method = action.get("verb") or action.get("httpMethod") or ""
    return str(action.get("function") or f"{str(method).upper()} {action.get('apiPath', '')}".strip())


def _question(prompt: Any) -> str | None:
    """The user's last words, which the trace has only inside the model's prompt."""
    messages = at(parsed(prompt)).get("messages")
    for message in map(at, reversed(messages) if isinstance(messages, list) else ()):
        text = message.get("content")
        if message.get("role") == "user" and isinstance(text, str) and not _RESULT.search(text):
            return wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text
    return None
