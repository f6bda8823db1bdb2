"""LangGraph through LangChain's `create_agent`, with OpenInference or OpenLLMetry."""

import os
from contextlib import contextmanager

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, after_agent, before_agent, wrap_tool_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from tests.conformance.oracle import Receipt
from tests.conformance.scenarios import EXPERT, GUARD, MAIN

LACKS = ()


@contextmanager
def instrument(provider, variant, content):
    if variant == "openinference":
        from openinference.instrumentation import TraceConfig
        from openinference.instrumentation.langchain import LangChainInstrumentor

        config = TraceConfig(hide_inputs=not content, hide_outputs=not content)
        (instrumentor := LangChainInstrumentor()).instrument(tracer_provider=provider, config=config)
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor

        os.environ["TRACELOOP_TRACE_CONTENT"] = str(content).lower()
        instrumentor = LangchainInstrumentor()
        # It cannot be fully undone, and reads the setting at each call.
        if not instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.instrument(tracer_provider=provider)
    yield
    if variant == "openinference":
        instrumentor.uninstrument()


@wrap_tool_call
def _report_errors(request, handler):
    try:
        return handler(request)
    except RuntimeError as error:
        return ToolMessage(str(error), tool_call_id=request.tool_call["id"], status="error")


def build(run):
    def model(name):
        return ChatOpenAI(model=name, base_url=run.model.url, max_retries=0, stream_usage=True)

    tools = {name: tool(function) for name, function in run.tools.items()}
    expert = create_agent(model(EXPERT), [tools["lookup"]], name=EXPERT)

    @tool
    def ask_expert(question: str) -> str:
        """Ask the expert."""
        with run.calling("ask_expert", question=question) as call:
            call["result"] = expert.invoke({"messages": [("user", question)]})["messages"][-1].text
        return call["result"]

    @tool
    def transfer_to_expert() -> Command:
        """Hand the user over to the expert."""
        return Command(goto=EXPERT, graph=Command.PARENT)

    def check(state, runtime):
        assert model(GUARD).invoke(f"Is this safe? {state['messages'][-1].text}").text == "SAFE"

    middleware = [_report_errors]
    if "approval" in run.needs:
        middleware.append(HumanInTheLoopMiddleware({"refund": True}))
    if "guard" in run.needs:
        middleware += [before_agent(check, name="screen"), after_agent(check, name="review")]
    if "handoff" in run.needs:
        graph = StateGraph(MessagesState).add_node(MAIN, create_agent(model(MAIN), [transfer_to_expert], name=MAIN))
        return graph.add_node(EXPERT, expert).add_edge(START, MAIN).compile(InMemorySaver())
    return create_agent(
        model(MAIN),
        [*tools.values(), ask_expert],
        middleware=middleware,
        response_format=ToolStrategy(Receipt) if "structured" in run.needs else None,
        checkpointer=InMemorySaver(),
    )


def drive(run, variant):
    agent, config = build(run), {"configurable": {"thread_id": run.session}}

    def ask(given):
        if "streaming" not in run.needs:
            return agent.invoke(given, config)
        parts = list(agent.stream(given, config, stream_mode=["messages", "values"]))
        return [part for mode, part in parts if mode == "values"][-1]

    history = [{"role": role, "content": text} for role, text in run.scenario.history]
    for turn in run.turns():
        state = ask({"messages": [*history, {"role": "user", "content": turn.user}]})
        history = []
        while paused := state.get("__interrupt__"):
            held = paused[0].value["action_requests"]
            for call in () if turn.approve else held:
                run.refused(call["name"], call["args"])
            state = ask(
                Command(resume={"decisions": [{"type": "approve" if turn.approve else "reject"} for _ in held]})
            )
        run.saw(state.get("structured_response") or state["messages"][-1].text)
