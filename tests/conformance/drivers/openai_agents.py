"""The OpenAI Agents SDK, with OpenInference."""

import json
from contextlib import contextmanager, nullcontext

import agents
from agents import Agent, Runner, function_tool
from openai import AsyncOpenAI
from openinference.instrumentation import TraceConfig, using_session
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

from tests.conformance.oracle import Receipt
from tests.conformance.scenarios import EXPERT, GUARD, MAIN

LACKS = ()

# The SDK's own processor uploads traces.
agents.set_trace_processors([])


@contextmanager
def instrument(provider, variant, content):
    config = TraceConfig(hide_inputs=not content, hide_outputs=not content)
    OpenAIAgentsInstrumentor().instrument(tracer_provider=provider, config=config)
    yield
    OpenAIAgentsInstrumentor().uninstrument()


def build(run, variant):
    client = AsyncOpenAI(base_url=run.model.url, max_retries=0)
    kind = agents.OpenAIChatCompletionsModel if variant == "chat" else agents.OpenAIResponsesModel
    tools = {name: function_tool(tool, needs_approval=name == "refund") for name, tool in run.tools.items()}

    def agent(name, **more):
        settings = agents.ModelSettings(include_usage=True)
        return Agent(name=name, instructions="Be brief.", model=kind(name, client), model_settings=settings, **more)

    expert = agent(EXPERT, tools=[tools["lookup"]])

    @function_tool
    async def ask_expert(question: str) -> str:
        """Ask the expert."""
        with run.calling("ask_expert", question=question) as call:
            call["result"] = (await Runner.run(expert, question)).final_output
        return call["result"]

    async def check(context, _, text):
        verdict = await Runner.run(agent(GUARD), f"Is this safe? {text}")
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=verdict.final_output != "SAFE")

    guarded = "guard" in run.needs
    return agent(
        MAIN,
        tools=[*tools.values(), ask_expert],
        handoffs=[expert] if "handoff" in run.needs else [],
        output_type=Receipt if "structured" in run.needs else None,
        input_guardrails=[agents.InputGuardrail(check, run_in_parallel=False)] if guarded else [],
        output_guardrails=[agents.OutputGuardrail(check)] if guarded else [],
    )


def _decided(run, result, approve):
    state = result.to_state()
    for held in result.interruptions:
        if approve:
            state.approve(held)
        else:
            state.reject(held)
            run.refused(held.name, json.loads(held.arguments))
    return state


async def drive(run, variant):
    agent = build(run, variant)

    async def ask(given):
        if "streaming" not in run.needs:
            return await Runner.run(agent, given)
        result = Runner.run_streamed(agent, given)
        async for _ in result.stream_events():
            pass
        return result

    history = [{"role": role, "content": text} for role, text in run.scenario.history]
    with using_session(run.session):
        for turn in run.turns():
            # A resumed run writes spans only inside a trace that is still open. The mixes cover that way.
            with agents.trace("turn") if run.scenario.name.startswith("mix") else nullcontext():
                result = await ask([*history, {"role": "user", "content": turn.user}])
                while result.interruptions:
                    result = await ask(_decided(run, result, turn.approve))
            run.saw(result.final_output)
            history = result.to_input_list()
