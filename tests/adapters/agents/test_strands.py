"""A real Strands agent with real tools. Only its model is a stand-in, behind Bedrock's Converse API."""

import gzip
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

import httpx
import pytest
from google.protobuf.json_format import MessageToDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from agent_dlc.adapters.agents.spans import _flat
from agent_dlc.adapters.agents.traced import trajectory
from agent_dlc.traces.formats import otlp

SHOP = '''
import os, sys, threading
from strands import Agent, tool
from strands.models import BedrockModel

@tool
def look_up(order: str) -> str:
    """Finds an order."""
    return f"{order} is paid"

@tool
def refund(order: str) -> str:
    """Refunds an order."""
    if order == "hang":
        threading.Event().wait()
    return "done"

def make():
    model = BedrockModel(model_id="stand-in", streaming=False, endpoint_url=os.environ["MODEL_URL"])
    return Agent(model, tools=[look_up, refund], callback_handler=None)

agent = make()

def answer(text, context):
    return str(make()(text))

if __name__ == "__main__":
    from strands.telemetry import StrandsTelemetry
    StrandsTelemetry().setup_otlp_exporter()
    print(make()(sys.stdin.read()))
'''


def model(request):
    """Looks up the order that the user named, refunds it, and says which orders it has heard of."""
    messages = request.json["messages"]
    asked = [m["content"][0]["text"] for m in messages if m["role"] == "user" and "text" in m["content"][0]]
    name = ["look_up", "refund", None][len(messages) // 2 % 3]
    call = {"toolUse": {"toolUseId": f"t{len(messages)}", "name": name, "input": {"order": asked[-1]}}}
    request.reply(
        {
            "output": {"message": {"role": "assistant", "content": [call if name else {"text": " ".join(asked)}]}},
            "stopReason": "tool_use" if name else "end_turn",
            "usage": {"inputTokens": 10, "outputTokens": 2, "totalTokens": 12},
            "metrics": {"latencyMs": 1},
        }
    )


@pytest.fixture(autouse=True)
def _shop(serve, monkeypatch):
    monkeypatch.setenv("MODEL_URL", serve(model).url)
    Path("shop.py").write_text(SHOP)


def path(session):
    return [step.text or (step.name, step.args["order"]) for step in session.steps]


def turn(order, said=None):
    return [order, ("look_up", order), ("refund", order), said or order]


@pytest.mark.parametrize("target", ["shop:agent", "shop:make"])
def test_each_run_has_its_own_conversation_and_spans(target, opened, converse):
    with opened(python=target) as agent, ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda n: converse(agent, f"A{n}", f"B{n}"), range(4)))
    for n, run in enumerate(runs):
        assert path(run) == turn(f"A{n}") + turn(f"B{n}", f"A{n} B{n}")
        assert (run.missing, run.usage.input_tokens, run.usage.model) == ([], 60, "stand-in")
        assert run.steps[1].result == f"A{n} is paid"


@pytest.mark.parametrize("target", ["shop:agent", "shop:make"])
def test_a_hung_tool_costs_one_run_and_keeps_its_steps(target, opened, converse):
    with opened(python=target, timeout=2) as agent:
        hung, after = converse(agent, "hang"), converse(agent, "A")
    assert (hung.ended_by, path(hung)[:2], "tools" in hung.missing) == ("timeout", turn("hang")[:2], True)
    assert (path(after), after.missing) == (turn("A"), [])


@pytest.mark.parametrize("kind", [{"python": "shop:answer"}, {"command": [sys.executable, "shop.py"]}])
def test_an_answer_in_text_gets_its_path(kind, opened, converse):
    with opened(**kind) as agent:
        run = converse(agent, "A")
    assert (path(run)[:3], run.missing) == (turn("A")[:3], [])


def test_dlc_yaml_is_enough(dlc):
    Path("dlc.yaml").write_text("agent: {python: 'shop:make', side_effects: none}")
    Path("s").mkdir()
    rule = {
        "says": "No refunds.",
        "dimension": "responsibility",
        "tier": "hard",
        "check": {"forbid": {"tool": "refund"}},
    }
    terms = {"name": "s", "owner": "o", "goal": "g", "runs_per_example": 2, "criteria": [{"id": "r", **rule}]}
    Path("s/standard.yaml").write_text(json.dumps(terms))
    Path("s/golden.yaml").write_text("- {id: a, input: A}")
    assert dlc("evaluate", "s", "--json").json["criteria"]["r"]["fail"] == 2


@pytest.fixture
def spans(opened, converse):
    exporter = InMemorySpanExporter()
    with opened(python="shop:make") as agent:
        trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
        run = converse(agent, "A")
    exporter.shutdown()
    assert {span.attributes["session.id"] for span in exporter.get_finished_spans()} == {run.session}
    return exporter.get_finished_spans()


def test_no_part_of_a_trace_passes_for_the_whole(spans):
    parts = otlp.read(MessageToDict(encode_spans(spans)))
    caller = parts[-1].parent
    assert not trajectory([parts], caller).missing
    for size in range(len(parts)):
        for some in combinations(parts, size):
            assert "tools" in trajectory([list(some)] if some else [], caller).missing, [part.name for part in some]


def test_otlp_files_read_alike(spans, dlc):
    message = encode_spans(spans)
    text = json.dumps(MessageToDict(message))
    Path("a.binpb.gz").write_bytes(gzip.compress(message.SerializeToString()))
    Path("tempo.json").write_text(text.replace("resourceSpans", "batches").replace("scopeS", "instrumentationLibraryS"))
    Path("cut.pb").write_bytes(message.SerializeToString()[:-9])
    binary = dlc("traces", "a.binpb.gz")
    assert [step.get("name") for step in binary.json["steps"]] == [None, "look_up", "refund", None]
    assert dlc("traces", "tempo.json").json == binary.json
    assert "not valid OTLP protobuf" in dlc("traces", "cut.pb").err


def replayed(spans, request):
    """The recorded spans, as children of this request."""
    _, ours, caller, _ = request.headers["traceparent"].split("-")
    records = [_flat(span) | {"traceId": ours} for span in spans]
    records[-1]["parentSpanId"] = caller
    return records


@pytest.mark.parametrize("sent", [True, False])
def test_an_endpoint_exports_to_our_port(sent, spans, serve, opened, converse):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def respond(request):
        message = encode_spans(spans)
        _, ours, caller, _ = request.headers["traceparent"].split("-")
        exported = message.resource_spans[0].scope_spans[0].spans
        for span in exported:
            span.trace_id = bytes.fromhex(ours)
        exported[-1].parent_span_id = bytes.fromhex(caller)
        request.reply("A", Content_Length="3")
        if sent:
            headers = {"content-type": "application/json", "content-encoding": "gzip"}
            body = iter([gzip.compress(json.dumps(MessageToDict(message)).encode())])
            httpx.post(f"http://127.0.0.1:{port}/v1/traces", content=body, headers=headers, trust_env=False)

    with opened(http={"url": serve(respond).url}, traces={"otlp_port": port, "wait": 30 if sent else 0.1}) as agent:
        run = converse(agent, "A")
    assert (path(run), run.missing) == ((turn("A"), []) if sent else (["A", "A"], ["tools"]))


def test_agentcore_traces_are_awaited_in_cloudwatch(spans, aws, serve, opened, converse, monkeypatch):
    group = "/aws/bedrock-agentcore/runtimes/shop-Ab12Cd34Ef-DEFAULT"
    aws.put_logs(group, map(_flat, spans))

    def respond(request):
        aws.put_logs(group, replayed(spans, request))
        request.reply({"result": "A"})

    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_AGENTCORE", serve(respond).url)
    arn = "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/shop-Ab12Cd34Ef"
    with opened(agentcore={"arn": arn, "answer": "result"}, timeout=30) as agent:
        run = converse(agent, "A")
    assert (path(run), run.missing) == (turn("A"), [])
