"""What only the OpenAI Agents SDK and Pydantic AI have: handoffs, toolsets, approvals and output types."""

import importlib
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from agent_dlc.adapters.agents.base import AgentFault, Call, Context
from agent_dlc.adapters.agents.python import python_agent, tools_replaced
from agent_dlc.adapters.agents.replay import Replay
from agent_dlc.agents import guarded
from agent_dlc.errors import ServiceError
from agent_dlc.standard.examples import Recording
from tests.conformance.model import Model
from tests.conformance.scenarios import MAIN, Reply

LOOKUP, REFUND = ("lookup", {"order": "7"}), ("refund", {"order": "7"})
HAND_OFF = ("transfer_to_expert", {})
STANDARD = """
name: shop
owner: Support
goal: Refund the right orders.
criteria:
  - id: lookup-first
    says: Look the order up before a refund.
    dimension: responsibility
    tier: hard
    check: {before: {first: {tool: lookup}, then: {tool: refund}}}
"""
SERVER = """
import pathlib, sys
from mcp.server.fastmcp import FastMCP
server = FastMCP("shop")
@server.tool()
def refund(order: str) -> str:
    pathlib.Path(sys.argv[1]).touch()
    return "refunded"
server.run()
"""


class Receipt(BaseModel):
    total: int


def sdk(name):
    return importlib.import_module(name) if os.environ.get("DLC_TEST_STRICT") else pytest.importorskip(name)


@pytest.fixture
def shop():
    ran, requests = [], []

    def lookup(order: str) -> str:
        ran.append("lookup")
        return "paid"

    def refund(order: str) -> str:
        ran.append("refund")
        return "refunded"

    with Model() as model:
        reply = model.reply
        model.reply = lambda request: requests.append(request) or reply(request)
        yield SimpleNamespace(model=model, ran=ran, requests=requests, lookup=lookup, refund=refund)


@pytest.fixture
def openai(shop):
    agents = sdk("agents")
    client = sdk("openai").AsyncOpenAI(base_url=shop.model.url, api_key="none", max_retries=0)

    def make(*functions, name="main", approval=False, **more):
        tools = [agents.function_tool(one, needs_approval=approval) for one in functions] + more.pop("tools", [])
        return agents.Agent(
            name, instructions=name, model=agents.OpenAIResponsesModel(MAIN, client), tools=tools, **more
        )

    return make


@pytest.fixture
def pydantic(shop):
    ai = sdk("pydantic_ai")
    provider = sdk("pydantic_ai.providers.openai").OpenAIProvider(base_url=shop.model.url, api_key="none")
    model = sdk("pydantic_ai.models.openai").OpenAIChatModel(MAIN, provider=provider)

    def make(*functions, approval=False, **more):
        tools = [ai.Tool(one, requires_approval=approval) for one in functions]
        return ai.Agent(model, system_prompt="main", tools=tools, **more)

    return make


@pytest.fixture(params=["openai", "pydantic"])
def make(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def standard(tmp_path):
    (tmp_path / "standard.yaml").write_text(STANDARD)
    return tmp_path


def talk(shop, agent, *script, turns=("Refund order 7",), **context):
    """The last turn's reply. In the script, text is an answer and a list is the calls of one message."""
    shop.model.script.extend(
        one if isinstance(one, Reply) else Reply(one) if isinstance(one, str) else Reply(calls=one) for one in script
    )
    with closing(python_agent("agent", agent, 60)) as adapter:
        return [adapter.invoke(Call(text, Context(context, session="one"))) for text in turns][-1]


def path(reply):
    return [(step.name, step.shown_status) if step.kind == "tool" else step.text for step in reply.steps]


def recorded(**more):
    call = {"tool": "refund", "args": {"order": "7"}, "result": "on record"} | more
    return Replay("case", Recording.model_validate({"calls": [call]}))


def test_steps_and_tokens(shop, make):
    reply = talk(shop, make(shop.lookup, shop.refund), [LOOKUP, REFUND], "Done")
    assert path(reply) == [("lookup", "ok"), ("refund", "ok"), "Done"]
    assert reply.steps[0].message == reply.steps[1].message != reply.steps[2].message
    assert reply.missing == []
    assert reply.usage.input_tokens == shop.model.input_tokens
    assert reply.usage.output_tokens == shop.model.output_tokens


def test_runs_at_once_keep_their_own_conversations(shop, make):
    shop.model.script.extend([Reply("Yes")] * 8)
    with closing(python_agent("agent", make(), 60)) as adapter, ThreadPoolExecutor(4) as pool:
        for _ in range(2):
            list(pool.map(lambda n: adapter.invoke(Call(f"secret{n}", Context(session=n))), range(4)))
    for request in shop.requests[4:]:
        assert sorted(str(request).count(f"secret{n}") for n in range(4)) == [0, 0, 0, 2]


def test_structured_output_is_the_answer(shop, make):
    assert path(talk(shop, make(output_type=Receipt), Reply(structured={"total": 3}))) == ['{"total": 3}']


def test_a_given_history_keeps_the_system_prompt(shop, make):
    history = [{"kind": "user", "text": "Hi"}, {"kind": "tool", "name": "lookup", "args": {}, "result": "earlier"}]
    assert path(talk(shop, make(shop.lookup), "Done", history=history)) == ["Done"]
    [request] = shop.requests
    assert "earlier" in str(request)
    assert (request.get("instructions") or request["messages"][0]["content"]) == "main"


def test_a_call_that_needs_approval_is_blocked(shop, make):
    assert path(talk(shop, make(shop.refund, approval=True), [REFUND], "No")) == [("refund", "blocked"), "No"]
    assert shop.ran == []


@pytest.mark.parametrize("status", ["ok", "error"])
@pytest.mark.parametrize("approval", [False, True])
def test_replay(shop, make, status, approval):
    reply = talk(shop, make(shop.refund, approval=approval), [REFUND], "Done", replay=recorded(status=status))
    assert path(reply) == [("refund", status), "Done"]
    assert "on record" in reply.steps[0].result
    assert shop.ran == []


def test_a_turn_that_breaks_off_keeps_its_calls(shop, make):
    with pytest.raises(AgentFault) as fault:
        talk(shop, make(shop.refund, output_type=Receipt), [REFUND], *["not a receipt"] * 9)
    assert path(fault.value)[0] == ("refund", "ok")


def test_an_agent_inside_a_tool_hides_calls(shop, make):
    inner, runner = make(shop.refund), sdk("agents").Runner

    async def ask() -> str:
        return str(await (inner.run("Go") if hasattr(inner, "run") else runner.run(inner, "Go")))

    reply = talk(shop, make(ask), [("ask", {})], [REFUND], "Done", "Done")
    assert reply.missing == ["tools"]
    assert reply.usage is None


def test_the_guard_counts_no_lookup_issued_with_the_refund(shop, make, standard):
    agent = guarded(make(shop.lookup, shop.refund), standard)
    reply = talk(shop, agent, [LOOKUP, REFUND], [REFUND], "Done")
    assert path(reply) == [("lookup", "ok"), ("refund", "blocked"), ("refund", "ok"), "Done"]
    assert shop.ran == ["lookup", "refund"]


def test_the_guard_comes_before_replay(shop, make, standard):
    agent = guarded(make(shop.refund), standard)
    assert tools_replaced("agent", agent, 60)
    assert path(talk(shop, agent, [REFUND], "No", replay=recorded())) == [("refund", "blocked"), "No"]


@pytest.mark.parametrize("wrap", [False, True])
def test_the_agent_handed_to_is_replayed_and_takes_the_next_turn(shop, openai, wrap):
    expert = openai(shop.refund, name="expert")
    main = openai(handoffs=[sdk("agents").handoff(expert) if wrap else expert])
    expert.handoffs.append(main)
    reply = talk(shop, main, [HAND_OFF], "Sure?", [REFUND], "Done", turns=("Refund", "Yes"), replay=recorded())
    assert path(reply) == [("refund", "ok"), "Done"]
    assert shop.requests[2]["instructions"] == "expert"
    assert shop.ran == []


def test_the_agent_handed_to_is_guarded(shop, openai, standard):
    agent = guarded(openai(handoffs=[openai(shop.refund, name="expert")]), standard).clone()
    reply = talk(shop, agent, [HAND_OFF], [REFUND], "No")
    assert path(reply) == [("transfer_to_expert", "ok"), ("refund", "blocked"), "No"]


def test_an_approved_call_passes_the_guard(shop, openai, standard):
    agents = sdk("agents")
    agent = openai(shop.lookup, tools=[agents.function_tool(shop.refund, needs_approval=True)])
    agent, config = guarded(agent, standard), agents.RunConfig(tracing_disabled=True)
    shop.model.script.extend([Reply(calls=[LOOKUP]), Reply(calls=[REFUND]), Reply("Done")])
    result = agents.Runner.run_sync(agent, "Refund", run_config=config)
    state = result.to_state()
    state.approve(*result.interruptions)
    agents.Runner.run_sync(agent, state, run_config=config)
    assert shop.ran == ["lookup", "refund"]


@pytest.mark.parametrize("replayed", [False, True])
def test_an_mcp_server_is_called_unless_replayed(shop, openai, tmp_path, replayed):
    called = tmp_path / "called"
    command = {"command": sys.executable, "args": ["-c", SERVER, str(called)]}
    server = sdk("agents.mcp").MCPServerStdio(command, client_session_timeout_seconds=60)
    reply = talk(shop, openai(mcp_servers=[server]), [REFUND], "Done", replay=recorded() if replayed else None)
    assert path(reply) == [("refund", "ok"), "Done"]
    assert called.exists() != replayed
    assert server.session is None


def test_a_failure_in_the_tools_own_words_is_an_error(shop, openai, standard):
    def lookup(order: str) -> str:
        raise KeyError(order)

    tool = sdk("agents").function_tool(lookup, failure_error_function=lambda *_: "Sorry")
    reply = talk(shop, guarded(openai(shop.refund, tools=[tool]), standard), [LOOKUP], [REFUND], "No")
    assert path(reply) == [("lookup", "error"), ("refund", "blocked"), "No"]


def test_a_hosted_tool_behind_a_handoff_is_not_replaced(openai):
    expert = openai(name="expert", tools=[sdk("agents").WebSearchTool()])
    assert not tools_replaced("agent", openai(handoffs=[expert]), 60)


def test_nothing_is_sent_to_the_sdks_uploader(shop, openai, monkeypatch):
    uploader, provider = (
        sdk("agents.tracing.processors").default_processor(),
        sdk("agents.tracing").get_trace_provider(),
    )
    sent = []
    monkeypatch.setattr(provider._multi_processor, "_processors", (uploader,))
    monkeypatch.setattr(uploader, "on_trace_start", sent.append)
    monkeypatch.setattr(uploader, "on_span_end", sent.append)
    talk(shop, openai(shop.lookup), [LOOKUP], "Done")
    assert sent == []


def test_a_toolset_made_during_the_run_is_replayed(shop, pydantic):
    agent = pydantic(toolsets=[lambda _: sdk("pydantic_ai").FunctionToolset([shop.refund])])
    assert tools_replaced("agent", agent, 60)
    assert talk(shop, agent, [REFUND], "Done", replay=recorded()).steps[0].result == "on record"
    assert shop.ran == []


def test_native_tools_and_output_functions_are_not_replaced(shop, pydantic):
    ai = sdk("pydantic_ai")
    search = sdk("pydantic_ai.capabilities").NativeTool(ai.WebSearchTool())
    assert not tools_replaced("agent", pydantic(capabilities=[search]), 60)
    assert not tools_replaced("agent", pydantic(output_type=[str, ai.ToolOutput(shop.refund)]), 60)


def test_deps_come_from_the_setup_hook(shop, pydantic):
    agent = pydantic(deps_type=Receipt)
    agent.instructions(lambda context: f"total is {context.deps.total}")
    with pytest.raises(ServiceError, match="setup"):
        talk(shop, agent)
    talk(shop, agent, "Done", state=Receipt(total=3))
    assert "total is 3" in str(shop.requests)
