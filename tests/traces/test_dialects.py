"""One turn in every dialect: the agent speaks and issues two calls together, one fails, and it answers."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_dlc.adapters.agents.traced import trajectory
from agent_dlc.config import Config
from agent_dlc.traces import Fragment, Passage, Record, assemble, read_record

J = json.dumps
CALLS = [("c1", "find", {"id": 1}, "found"), ("c2", "refund", {"sum": 5}, "denied")]
OPERATION = "gen_ai.operation.name"


def span(name, parent, start, end, attributes, **more):
    times = {"startTimeUnixNano": start * 10**9, "endTimeUnixNano": end * 10**9}
    return (
        {"traceId": "t", "spanId": name, "name": name, "parentSpanId": parent, "attributes": attributes} | times | more
    )


def turn(agent, model, tool, **more):
    tokens = {"gen_ai.usage.input_tokens": 10}
    return [
        span("agent", None, 1, 9, agent | {"gen_ai.usage.input_tokens": 999}, **more),
        span("m1", "agent", 2, 3, model("One moment", CALLS) | tokens, **more),
        span("client", "m1", 2, 3, {OPERATION: "chat", "rpc.system": "aws-api"} | tokens),
        span("t1", "agent", 3, 4, tool(*CALLS[0]), **more),
        span("t2", "agent", 5, 6, tool(*CALLS[1]), status={"code": "ERROR"}, **more),
        span("m2", "agent", 7, 8, model("Sorry", []) | tokens, **more),
    ]


def parts(role, text, calls=()):
    uses = [{"type": "tool_call", "id": id_, "name": name, "arguments": args} for id_, name, args, _ in calls]
    return J([{"role": role, "parts": [{"type": "text", "content": text}, *uses]}])


def semconv(tool, **more):
    messages = {
        "gen_ai.input.messages": parts("user", "Refund me"),
        "gen_ai.output.messages": parts("assistant", "Sorry"),
    }
    return turn(
        {OPERATION: "invoke_agent"} | messages,
        lambda text, calls: {OPERATION: "chat", "gen_ai.output.messages": parts("assistant", text, calls)},
        lambda id_, name, args, result: {OPERATION: "execute_tool", "gen_ai.tool.name": name} | tool(id_, args, result),
        **more,
    )


def numbered(text, calls, prefix="gen_ai.completion.0", keys=("id", "name", "arguments")):
    flat = {f"{prefix}.role": "assistant", f"{prefix}.content": text}
    for at, (id_, name, args, _) in enumerate(calls):
        flat |= {
            f"{prefix}.tool_calls.{at}.{key}": value for key, value in zip(keys, (id_, name, J(args)), strict=True)
        }
    return flat


def lc(kind, content, **more):
    return {"lc": 1, "kwargs": {"type": kind, "content": content} | more}


def oi(kind, given=None, gave=None):
    return {"openinference.span.kind": kind} | ({"input.value": given, "output.value": gave} if given else {})


def traceloop(kind, given, gave):
    return {"traceloop.span.kind": kind, "traceloop.entity.input": J(given), "traceloop.entity.output": J(gave)}


def adk_model(text, calls):
    uses = [{"function_call": {"id": id_, "name": name, "args": args}} for id_, name, args, _ in calls]
    return {
        "gcp.vertex.agent.llm_request": J({"contents": [{"role": "user", "parts": [{"text": "Refund me"}]}]}),
        "gcp.vertex.agent.llm_response": J({"content": {"role": "model", "parts": [{"text": text}, *uses]}}),
    }


OI_KEYS = ("tool_call.id", "tool_call.function.name", "tool_call.function.arguments")
STATE = {"messages": [lc("human", "Old"), lc("ai", "Older"), lc("human", "Refund me"), lc("ai", "Sorry")]}
DIALECTS = {
    "genai": semconv(
        lambda _, args, result: {"gen_ai.tool.call.arguments": J(args), "gen_ai.tool.call.result": result}
    ),
    "strands": semconv(
        lambda id_, args, result: {
            "gen_ai.input.messages": J([{"role": "tool", "parts": [{"type": "tool_call", "arguments": args}]}]),
            "gen_ai.output.messages": J(
                [{"role": "tool", "parts": [{"type": "tool_call_response", "id": id_, "response": [{"text": result}]}]}]
            ),
        },
        scope={"name": "strands.telemetry.tracer"},
    ),
    "traceloop": turn(
        traceloop("workflow", {"inputs": {"messages": [["user", "Refund me"]]}}, {"outputs": STATE, "kwargs": {}}),
        lambda text, calls: {"llm.request.type": "chat"} | numbered(text, calls),
        lambda id_, name, args, result: (
            {"traceloop.entity.name": name}
            | traceloop(
                "tool", {"input_str": str(args), "inputs": args}, {"output": lc("tool", result, tool_call_id=id_)}
            )
        ),
    ),
    "openinference": turn(
        oi("CHAIN", "Refund me", J(STATE)),
        lambda text, calls: oi("LLM") | numbered(text, calls, "llm.output_messages.0.message", OI_KEYS),
        lambda _, name, args, result: oi("TOOL", J({"args": [], "kwargs": args}), result) | {"tool.name": name},
    ),
    "adk": turn(
        {OPERATION: "invoke_agent"},
        adk_model,
        lambda _, name, args, result: {
            "gen_ai.tool.name": name,
            "gcp.vertex.agent.tool_call_args": J(args),
            "gcp.vertex.agent.tool_response": J({"result": result}),
        },
    ),
}
MOVED = re.compile(r"(in|out)put\.(messages|value)|entity\.(in|out)put|\.0\.(message\.)?content$")
WHOLE = [
    ("Refund me", None, None, "ok", None),
    ("One moment", None, None, "ok", 1),
    ("find", {"id": 1}, "found", "ok", 1),
    ("refund", {"sum": 5}, "denied", "error", 1),
    ("Sorry", None, None, "ok", 2),
]


def split(spans):
    bare, records = [], []
    for record in spans:
        body = {"input": {"messages": []}, "output": {"messages": []}}
        moved = {key: value for key, value in record["attributes"].items() if MOVED.search(key)}
        for key, value in moved.items():
            side, role = ("input", "user") if "input" in key else ("output", "assistant")
            body[side]["messages"].append({"role": role, "content": value})
        bare.append(record | {"attributes": {k: v for k, v in record["attributes"].items() if k not in moved}})
        if moved:
            records.append({"traceId": "t", "spanId": record["spanId"], "timeUnixNano": 1, "body": body})
    return bare, records


def fragments(records):
    return [item for record in records for item in read_record(Record("here", record))]


def session_of(records, names=None):
    (session,) = assemble((Fragment.from_json(part.to_json()) for part in fragments(records)), names)
    return session


def path(session):
    return [(step.text or step.name, step.args, step.result, step.status, step.message) for step in session.steps]


@pytest.mark.parametrize("spans", DIALECTS.values(), ids=DIALECTS)
class TestEveryDialect:
    def test_both_layouts_give_the_whole_turn(self, spans):
        session = session_of(spans)
        assert (path(session), session.missing, session.usage.input_tokens, session.seconds) == (WHOLE, [], 20, 8)
        bare, records = split(spans)
        assert session_of(bare + records) == session
        assert trajectory([fragments(spans)], "caller").missing == set()

    @pytest.mark.parametrize("lost", ["agent", "t2"])
    def test_a_lost_span_is_noticed(self, spans, lost):
        assert "tools" in session_of([record for record in spans if record["spanId"] != lost]).missing


@pytest.mark.parametrize("dialect", ["strands", "traceloop", "openinference"])
def test_without_content_the_names_remain(dialect):
    session = session_of(split(DIALECTS[dialect])[0])
    assert ([step.name for step in session.steps], session.missing) == (["find", "refund"], ["args", "results", "text"])


def test_a_model_client_alone_gives_the_calls_whose_results_it_was_sent():
    asked = {"llm.request.type": "chat", "gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "Refund me"}
    told = {"gen_ai.prompt.1.role": "tool", "gen_ai.prompt.1.tool_call_id": "c1", "gen_ai.prompt.1.content": "found"}
    spans = [span("app", None, 1, 9, {}), span("m1", "app", 2, 3, asked | numbered("One moment", CALLS[:1]))]
    assert "tools" in session_of(spans).missing
    session = session_of([*spans, span("m2", "app", 4, 5, asked | told | numbered("Sorry", []))])
    assert (path(session), session.missing) == (WHOLE[:3] + WHOLE[4:], [])


@pytest.mark.parametrize(
    "below", [[], [span("m", "a", 2, 3, {OPERATION: "chat", "gen_ai.response.finish_reasons": ["tool_calls"]})]]
)
def test_an_agent_whose_calls_are_not_traced_never_looks_free_of_them(below):
    assert "tools" in session_of([span("a", None, 1, 9, DIALECTS["genai"][0]["attributes"]), *below]).missing


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("kb", oi("RETRIEVER", "leave") | {"retrieval.documents.0.document.content": "25 days"}),
        ("vector_db_retrieve kb", traceloop("task", {"query": "leave"}, {"documents": [{"page_content": "25 days"}]})),
        (
            "retrieval kb",
            {OPERATION: "retrieval", "gen_ai.retrieval.query.text": "leave"}
            | {"gen_ai.retrieval.documents": J([{"content": "25 days"}])},
        ),
    ],
)
def test_a_retriever_is_a_step_with_passages(name, attributes):
    session = session_of([*DIALECTS["genai"], span(name, "agent", 6, 7, attributes)])
    step = session.steps[-2]
    assert (step.name, step.args, step.passages, step.message) == ("kb", {"query": "leave"}, [Passage("25 days")], None)
    assert not session.missing


def test_a_model_call_below_a_tool_below_a_model_counts_too():
    spans = [record | {"parentSpanId": "m2"} if record["spanId"] == "t1" else record for record in DIALECTS["adk"]]
    inner = span("inner", "t1", 3, 4, {OPERATION: "chat", "gen_ai.usage.input_tokens": 7})
    assert session_of([*spans, inner]).usage.input_tokens == 27


def test_attributes_are_named_by_the_team():
    names = Config.model_validate({"traces": {"attributes": {"session": "chat", "intent": "why", "user": ["a", "b"]}}})
    found = fragments([*DIALECTS["genai"], span("x", "agent", 2, 3, {"chat": 7, "why": "refund", "user.feedback": 0})])
    found[0].resource = {"b": "u-1", "dlc.agent_version": "v2"}
    (s,) = assemble(found, names.traces)
    assert (s.session, s.intent, s.user, s.agent_version, s.feedback) == ("7", "refund", "u-1", "v2", 0)


@pytest.mark.parametrize(
    ("label", "secret"),
    [
        ("AKIA", "ABCD1234" * 2),
        ("Bearer ", "a1B2" * 8),
        ("Bearer eyJ", "hbGciOiJI.eyJzdWIiOiIx.c2lnbmF0dXJl"),
        ("sk-ant-", "a1B2" * 8),
        ("ghp_", "a1B2" * 9),
        ("aws_secret_access_key = ", "a1B2/" * 8),
        ("-----BEGIN RSA PRIVATE KEY-----\n", "a1B2" * 16),
    ],
)
def test_a_secret_gets_one_stand_in_of_its_shape(label, secret):
    text = f"key:\n{label}{secret}"
    attributes = {"gen_ai.tool.call.arguments": J({"note": text}), "gen_ai.tool.call.result": text}
    records = [span("t", None, 1, 2, attributes | {"gen_ai.tool.name": "send"})]
    assert secret.encode() not in fragments(records)[0].to_json()
    (step,) = session_of(records).steps
    assert step.args["note"] == step.result
    assert (step.result.startswith(f"key:\n{label}"), len(step.result)) == (True, len(text))


def test_plain_words_are_no_secret():
    text = (
        "The bearer responsibilities of task-1234567890abcdefghijkl in Asia are secret; see sk-learn-pipelines-and-more"
    )
    assert fragments([span("t", None, 1, 2, {"note": text})])[0].attributes == {"note": text}


KEYS = [
    "role",
    "type",
    "parts",
    "content",
    "messages",
    "kwargs",
    "args",
    "inputs",
    "output",
    "text",
    "tool_calls",
    "id",
]
ODD = st.recursive(
    st.sampled_from([None, 1, True, "", "tool", "user", "tool_call", "ai"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(st.sampled_from(list(DIALECTS.values())), st.integers(0, 5), ODD, st.data())
def test_odd_content_never_raises(spans, at, value, data):
    attributes = spans[at]["attributes"]
    odd = attributes | {data.draw(st.sampled_from(list(attributes))): data.draw(st.sampled_from([value, J(value)]))}
    assert session_of([*spans[:at], spans[at] | {"attributes": odd}, *spans[at + 1 :]]).steps


def test_a_fragment_carries_the_session_that_assembly_will_give_it():
    (part,) = fragments([span("a", None, 1, 2, {"traceloop.association.properties.session_id": "s", "chat": 7})])
    assert part.session == "s"
    part.name_session(("chat",))
    assert part.session == "7"


@pytest.mark.parametrize("label", ['{"SecretAccessKey": "%s"}', "Bearer %s", "postgres://app:%s@db"])
def test_a_labelled_secret_repeated_bare_is_still_a_leak(label):
    secret = "a1B2c" * 8
    given = {"gen_ai.tool.name": "read", "gen_ai.tool.call.result": label % secret}
    sent = {"gen_ai.tool.name": "send", "gen_ai.tool.call.arguments": J({"note": f"Here:\n{secret}."})}
    read, send = session_of([span("a", None, 1, 2, given), span("b", None, 3, 4, sent)]).steps
    stand_in = send.args["note"][6:-1]
    assert (stand_in != secret, stand_in in str(read.result)) == (True, True)


def test_a_resource_can_name_the_session_and_its_user():
    resource = {"attributes": {"session.id": "s", "user.id": "u", "dlc.agent_version": "7", "api_key": "sesame"}}
    records = [span("t", None, 1, 2, {"gen_ai.tool.name": "send"}) | {"resource": resource}]
    found = session_of(records)
    assert (found.session, found.user, found.agent_version) == ("s", "u", "7")
    assert b"sesame" not in fragments(records)[0].to_json()
