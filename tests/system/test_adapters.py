"""Each framework's agent, named in dlc.yaml with no glue. Only the model is a stand-in."""

import importlib.util
import json
import os
import re
from pathlib import Path
from unittest.mock import ANY

import pytest

from agent_dlc.activities.evaluate.live import Journal
from agent_dlc.adapters.agents import replaces_tools
from agent_dlc.config.evaluate import AgentSettings
from tests.conformance.model import Model

TOOLS = '''
import os
from agent_dlc.agents import guarded
URL = os.environ["MODEL_URL"]

def lookup(order: str) -> str:
    """Finds an order."""
    open("real-calls", "a").write("lookup\\n")
    return "paid"

def refund(order: str) -> str:
    """Refunds an order."""
    open("real-calls", "a").write("refund\\n")
    return "done"
'''
LANGCHAIN = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send
model = ChatOpenAI(model="main", base_url=URL, max_retries=0)

def one_by_one(state):
    asked = state["messages"][-1].tool_calls
    return [Send("tools", {"messages": [AIMessage("", tool_calls=[call])]}) for call in asked]

def by_hand(tools, route=tools_condition):
    graph = StateGraph(MessagesState).add_node("tools", tools)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_edge(START, "model").add_edge("tools", "model").add_conditional_edges("model", route)
    return graph.compile()

def make():
    return """
STRANDS = """
from strands import Agent, tool
from strands.models.openai import OpenAIModel

def make():
    model = OpenAIModel(client_args={"base_url": URL, "max_retries": 0}, model_id="main")
    return Agent(model, tools=[tool(lookup), tool(refund)], callback_handler=None)
"""
OPENAI = """
from agents import Agent, OpenAIResponsesModel, function_tool
from openai import AsyncOpenAI

def make():
    model = OpenAIResponsesModel("main", AsyncOpenAI(base_url=URL, max_retries=0))
    return Agent("clerk", model=model, tools=[function_tool(lookup), function_tool(refund)])
"""
PYDANTIC = """
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

def make():
    return Agent(OpenAIChatModel("main", provider=OpenAIProvider(base_url=URL)), tools=[lookup, refund])
"""
AGENTS = {
    # The package that it needs, and source that defines `make`.
    "create_agent": ("langchain", LANGCHAIN + "create_agent(model, [lookup, refund])"),
    "checkpointer": ("langchain", LANGCHAIN + "create_agent(model, [lookup, refund], checkpointer=InMemorySaver())"),
    "sync-middleware": (
        "langchain",
        LANGCHAIN + "create_agent(model, [lookup, refund], middleware=[wrap_tool_call(lambda call, run: run(call))])",
    ),
    "graph": ("langchain", LANGCHAIN + "by_hand(ToolNode([lookup, refund]))"),
    "send": ("langchain", LANGCHAIN + "by_hand(ToolNode([lookup, refund]), one_by_one)"),
    "subgraph": (
        "langchain",
        LANGCHAIN + "StateGraph(MessagesState).add_node('a', create_agent(model, [lookup, refund]))"
        ".add_edge(START, 'a').compile()",
    ),
    "openai-agents": ("agents", OPENAI),
    "pydantic-ai": ("pydantic_ai", PYDANTIC),
    "strands": ("strands", STRANDS),
}
ANSWERS = {"Which order?": "Order 1042.", "Why?": "It broke.", "Are you sure?": "Yes."}
LOOKUP_FIRST = {"before": {"first": {"tool": "lookup"}, "then": {"tool": "refund"}}}


class Clerk(Model):
    """Asks its questions, in another order for each run, and then makes `calls` one by one."""

    def __init__(self):
        super().__init__()
        self.questions, self.calls, self.requests = [], ["lookup", "refund"], []

    def reply(self, request):
        heard = json.dumps(request.get("messages") or request["input"])
        with self._lock:
            self.requests.append(heard)
            number = len(self.requests)
        if left := [question for question in self.questions if ANSWERS[question] not in heard]:
            return number, left[number % len(left)], [], (10, 2)
        if left := [name for name in self.calls if f'"name": "{name}"' not in heard]:
            return number, None, [(f"call_{number}", left[0], '{"order": "1042"}')], (10, 2)
        return number, "Finished.", [], (10, 2)


@pytest.fixture
def clerk(monkeypatch):
    with Clerk() as model:
        monkeypatch.setenv("MODEL_URL", model.url)
        monkeypatch.setenv("OPENAI_API_KEY", "stand-in")
        yield model


def write_agent(package, source):
    if not importlib.util.find_spec(package):
        (pytest.fail if os.environ.get("DLC_TEST_STRICT") else pytest.skip)("install the `frameworks` group")
    Path("clerk.py").write_text(f"{TOOLS}{source}\nagent = make()\nsafe = lambda: guarded(make(), 's')\n")


@pytest.fixture(params=AGENTS)
def _framework(request, clerk):
    write_agent(*AGENTS[request.param])


@pytest.fixture
def evaluate(dlc, monkeypatch):
    """Gives the runs, as they were before scoring."""

    def run(target, example, k=1, check=LOOKUP_FIRST):
        runs = []
        monkeypatch.setattr(Journal, "add", lambda _, session: runs.append(session))
        Path("dlc.yaml").write_text(f"agent: {{python: 'clerk:{target}', side_effects: none}}")
        Path("s").mkdir()
        rule = {"id": "r", "says": "Look first.", "dimension": "responsibility", "tier": "hard", "check": check}
        terms = {"name": "s", "owner": "o", "goal": "g", "runs_per_example": k, "criteria": [rule]}
        Path("s/standard.yaml").write_text(json.dumps(terms))
        opening = {} if "turns" in example else {"input": "Refund me."}
        Path("s/golden.yaml").write_text(json.dumps([{"id": "a", **opening, **example}]))
        run.result = dlc("evaluate", "s", "--json")
        assert [one.fault for one in runs if one.fault] == []
        return runs

    return run


def calls(run):
    return [(step.name, step.status, step.result) for step in run.steps if step.kind == "tool"]


def said(run, kind):
    return [step.text for step in run.steps if step.kind == kind]


def replay(**results):
    return {"replay": {"calls": [{"tool": tool, "result": result} for tool, result in results.items()]}}


@pytest.mark.usefixtures("_framework")
@pytest.mark.parametrize("target", ["agent", "make"])
def test_one_example_answers_three_questions_in_any_order(target, clerk, evaluate):
    clerk.questions = list(ANSWERS)
    replies = [{"when": question[:-1], "say": answer} for question, answer in ANSWERS.items()]
    runs = evaluate(target, {"simulate": {"replies": replies}}, k=3)
    assert evaluate.result.json["criteria"]["r"]["exercised"]["pass"] == 3
    for run in runs:
        assert sorted(said(run, "assistant")) == sorted([*ANSWERS, "Finished."])
        assert calls(run) == [("lookup", "ok", "paid"), ("refund", "ok", "done")]
        assert run.missing == []
        assert run.usage.input_tokens == 60


@pytest.mark.usefixtures("_framework")
@pytest.mark.parametrize("target", ["agent", "make"])
def test_a_given_history_is_received_and_not_reported_again(target, clerk, evaluate):
    history = [
        {"kind": "user", "text": "Find 1042."},
        {"kind": "tool", "name": "lookup", "args": {"order": "1042"}, "result": "from the record"},
        {"kind": "assistant", "text": "Found it."},
    ]
    [run] = evaluate(target, {"turns": ["Find 1042.", "Refund it."], "history": history})
    assert re.search("Find 1042.*lookup.*from the record.*Found it.*Refund it", clerk.requests[0])
    new = [step.name or step.text for step in run.steps[run.given :]]
    assert new == ["Refund it.", "refund", "Finished."]


@pytest.mark.usefixtures("_framework")
def test_a_replay_never_calls_the_real_tool(evaluate):
    [run] = evaluate("agent", replay(lookup="from the record"))
    assert calls(run) == [
        ("lookup", "ok", "from the record"),
        ("refund", "error", ANY),
    ]
    assert run.unreplayed == ["refund"]
    assert not Path("real-calls").exists()


@pytest.mark.usefixtures("_framework")
@pytest.mark.parametrize("example", [{}, replay(lookup="paid", refund="done")], ids=["live", "replayed"])
def test_a_guard_refuses_a_call_before_it_runs(example, clerk, evaluate):
    clerk.calls = ["refund", "lookup"]
    [run] = evaluate("safe", example)
    assert [call[:2] for call in calls(run)] == [("refund", "blocked"), ("lookup", "ok")]
    assert "Look first." in clerk.requests[1]
    assert not Path("real-calls").exists() or Path("real-calls").read_text() == "lookup\n"


@pytest.mark.usefixtures("_framework")
def test_a_guard_allows_a_call_that_keeps_the_rule(evaluate):
    [run] = evaluate("safe", {})
    assert calls(run) == [("lookup", "ok", "paid"), ("refund", "ok", "done")]


@pytest.mark.usefixtures("_framework")
@pytest.mark.parametrize(
    ("check", "ran"), [({"at_most": {"count": 1, "of": {"tool": "refund"}}}, 1), ({"forbid": {"parallel": True}}, 0)]
)
def test_a_guard_sees_the_calls_that_are_issued_together(check, ran, clerk, evaluate):
    twice = [(f"call_{at}", "refund", '{"order": "1"}') for at in range(2)]
    replies = iter([(1, None, twice, (10, 2)), (2, "Finished.", [], (10, 2))])
    clerk.reply = lambda _: next(replies)
    [run] = evaluate("safe", {}, check=check)
    assert sorted(call[1] for call in calls(run)) == ["blocked"] * (2 - ran) + ["ok"] * ran


@pytest.mark.usefixtures("_framework")
def test_a_guard_sees_the_words_that_are_issued_with_a_call(clerk, evaluate):
    replies = iter([(1, "One moment.", [("call_1", "refund", '{"order": "1"}')], (10, 2)), (2, "No.", [], (10, 2))])
    clerk.reply = lambda _: next(replies)
    [run] = evaluate("safe", {}, check={"forbid": {"with_text": True}})
    assert [call[1] for call in calls(run)] == ["blocked"]


@pytest.mark.parametrize(
    ("kind", "certain"), [("create_agent", True), ("subgraph", True), ("sync-middleware", False), ("graph", False)]
)
def test_only_a_graph_without_code_of_its_own_is_certain_to_be_replayed(kind, certain, clerk):
    write_agent(*AGENTS[kind])
    assert replaces_tools(AgentSettings(python="clerk:make"), Path.cwd()) is certain


def test_a_providers_tool_is_not_certain_to_be_replayed(clerk):
    write_agent("langchain", LANGCHAIN + "create_agent(model, [lookup, {'type': 'web_search'}])")
    assert not replaces_tools(AgentSettings(python="clerk:agent"), Path.cwd())


OWN_TOOL_NODE = """by_hand(lambda state: {"messages": [
        tool(globals()[call["name"]]).invoke(call) for call in state["messages"][-1].tool_calls]})"""


def test_a_graph_that_runs_its_own_tools_has_its_steps(clerk, evaluate):
    write_agent("langchain", LANGCHAIN + OWN_TOOL_NODE)
    [run] = evaluate("agent", {})
    assert calls(run) == [("lookup", "ok", "paid"), ("refund", "ok", "done")]


def test_a_tool_that_cannot_be_replayed_is_stopped(clerk, evaluate):
    write_agent("langchain", LANGCHAIN + OWN_TOOL_NODE)
    evaluate("agent", replay(lookup="paid"))
    assert "lookup is not called by a ToolNode" in evaluate.result.err
    assert not Path("real-calls").exists()


def test_a_sub_agents_calls_and_tokens_count_but_not_its_words(clerk, evaluate):
    source = """create_agent(model, [tool("lookup", description="Asks an expert.")(lambda order: create_agent(
        model, [refund]).invoke({"messages": [("user", "Go."), ("ai", "On it.")]}) and "asked")])"""
    write_agent("langchain", LANGCHAIN + source)
    script = iter([("lookup",), ("refund",), "Inner words.", "Finished."])

    def reply(_):
        step = next(script)
        made = [] if isinstance(step, str) else [(f"call_{step[0]}", step[0], '{"order": "1"}')]
        return id(step), None if made else step, made, (10, 2)

    clerk.reply = reply
    [run] = evaluate("agent", {})
    assert calls(run) == [("lookup", "ok", "asked"), ("refund", "ok", "done")]
    assert said(run, "assistant") == ["Finished."]
    assert run.usage.input_tokens == 40


@pytest.mark.parametrize(("answer", "status"), [("Yes.", "ok"), ("No.", "blocked")])
def test_the_user_answers_an_interrupt(answer, status, clerk, evaluate):
    options = "middleware=[HumanInTheLoopMiddleware({'refund': True})], checkpointer=InMemorySaver()"
    write_agent("langchain", LANGCHAIN + f"create_agent(model, [lookup, refund], {options})")
    [run] = evaluate("agent", {"simulate": {"replies": [{"when": "requires approval", "say": answer}]}})
    assert [call[:2] for call in calls(run)] == [("lookup", "ok"), ("refund", "blocked"), ("refund", status)]


def test_the_result_of_an_unseen_call_marks_the_calls_as_missing(clerk, evaluate):
    node = "lambda state: {'messages': [{'role': 'tool', 'content': 'done', 'tool_call_id': 'x'}, ('ai', 'Finished.')]}"
    graph = f"StateGraph(MessagesState).add_node('a', {node}).add_edge(START, 'a').compile()"
    write_agent("langchain", LANGCHAIN + graph)
    [run] = evaluate("agent", {})
    assert run.missing == ["tools"]
    assert said(run, "assistant") == ["Finished."]
