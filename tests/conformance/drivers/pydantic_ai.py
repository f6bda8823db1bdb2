"""Pydantic AI, with its own instrumentation."""

from contextlib import contextmanager

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, ModelRetry, Tool, messages
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from tests.conformance.oracle import Receipt
from tests.conformance.scenarios import EXPERT, GUARD, MAIN

LACKS = ("handoff",)


@contextmanager
def instrument(provider, variant, content):
    Agent.instrument_all(InstrumentationSettings(tracer_provider=provider, include_content=content))
    yield
    Agent.instrument_all(False)


def build(run):
    def agent(name, **more):
        return Agent(OpenAIChatModel(name, provider=OpenAIProvider(base_url=run.model.url)), name=name, **more)

    async def ask_expert(question: str) -> str:
        """Ask the expert."""
        with run.calling("ask_expert", question=question) as call:
            call["result"] = (await agent(EXPERT, tools=[run.tools["lookup"]]).run(question)).output
        return call["result"]

    def charge(order: str) -> str:
        """Charge an order."""
        try:
            return run.tools["charge"](order)
        except RuntimeError as error:
            # Any other exception ends the run.
            raise ModelRetry(str(error)) from error

    tools = run.tools | {"charge": charge, "ask_expert": ask_expert}
    main = agent(
        MAIN,
        tools=[Tool(tool, requires_approval=name == "refund") for name, tool in tools.items()],
        output_type=[Receipt if "structured" in run.needs else str, DeferredToolRequests],
    )
    if "guard" in run.needs:

        @main.output_validator
        async def guard(context, output):
            if not context.partial_output:
                await agent(GUARD).run(f"Is this safe? {output}")
            return output

    return main


async def drive(run, variant):
    agent = build(run)
    history = [
        messages.ModelRequest([messages.UserPromptPart(text)])
        if role == "user"
        else messages.ModelResponse([messages.TextPart(text)])
        for role, text in run.scenario.history
    ]

    async def ask(text=None, **more):
        more |= {"message_history": list(history), "conversation_id": run.session}
        if "streaming" in run.needs:
            async with agent.run_stream(text, **more) as result:
                output = await result.get_output()
        else:
            result = await agent.run(text, **more)
            output = result.output
        history[:] = result.all_messages()
        return output

    for turn in run.turns():
        output = await ask(turn.user)
        while isinstance(output, DeferredToolRequests):
            for held in () if turn.approve else output.approvals:
                run.refused(held.tool_name, held.args_as_dict())
            decisions = {held.tool_call_id: turn.approve for held in output.approvals}
            output = await ask(deferred_tool_results=DeferredToolResults(approvals=decisions))
        run.saw(output)
