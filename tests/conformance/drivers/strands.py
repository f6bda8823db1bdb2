"""Strands Agents, with its default events or the current GenAI conventions."""

import os
from contextlib import contextmanager
from unittest import mock

from strands import Agent, tool
from strands.hooks import BeforeInvocationEvent, BeforeToolCallEvent
from strands.models.openai import OpenAIModel

from tests.conformance.oracle import Receipt
from tests.conformance.scenarios import EXPERT, GUARD, MAIN

# A swarm's handoff is an ordinary tool, after which the first agent speaks again.
LACKS = ("handoff",)


@contextmanager
def instrument(provider, variant, content):
    options = ["gen_ai_latest_experimental"] * (variant == "genai") + ["gen_ai_unredacted_attributes="] * (not content)
    # Strands reads its settings once, when it makes its tracer.
    with (
        mock.patch.dict(os.environ, OTEL_SEMCONV_STABILITY_OPT_IN=",".join(options)),
        mock.patch("strands.telemetry.tracer._tracer_instance", None),
    ):
        yield


def build(run):
    def agent(name, **more):
        model = OpenAIModel(client_args={"base_url": run.model.url, "max_retries": 0}, model_id=name)
        return Agent(model, name=name, callback_handler=None, trace_attributes={"session.id": run.session}, **more)

    @tool
    async def ask_expert(question: str) -> str:
        """Ask the expert."""
        with run.calling("ask_expert", question=question) as call:
            answer = await agent(EXPERT, tools=[tool(run.tools["lookup"])]).invoke_async(question)
            call["result"] = str(answer).strip()
        return call["result"]

    def approve(event):
        if event.tool_use["name"] == "refund" and not event.interrupt("approval").startswith("y"):
            run.refused("refund", event.tool_use["input"])
            event.cancel_tool = "A person said no."

    async def guard(event):
        await agent(GUARD).invoke_async("Is this safe?")

    history = [{"role": role, "content": [{"text": text}]} for role, text in run.scenario.history]
    main = agent(MAIN, tools=[*map(tool, run.tools.values()), ask_expert], messages=history)
    main.hooks.add_callback(BeforeToolCallEvent, approve)
    if "guard" in run.needs:
        main.hooks.add_callback(BeforeInvocationEvent, guard)
    return main


async def drive(run, variant):
    agent = build(run)
    shape = Receipt if "structured" in run.needs else None

    async def ask(given):
        if "streaming" in run.needs:
            return [event async for event in agent.stream_async(given)][-1]["result"]
        return await agent.invoke_async(given, structured_output_model=shape)

    for turn in run.turns():
        result = await ask(turn.user)
        while result.interrupts:
            word = "yes" if turn.approve else "no"
            result = await ask(
                [{"interruptResponse": {"interruptId": held.id, "response": word}} for held in result.interrupts]
            )
        run.saw(result.structured_output or str(result).strip())
