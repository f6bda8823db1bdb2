"""Google's Agent Development Kit, with its Gemini client. Each variant is one way to put content on spans."""

import os
from unittest import mock

from google.adk.agents import Agent, RunConfig
from google.adk.agents.run_config import StreamingMode
from google.adk.events import Event
from google.adk.models import Gemini
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.genai import types

from tests.conformance.oracle import Receipt
from tests.conformance.scenarios import EXPERT, GUARD, MAIN

LACKS = ()


def instrument(provider, variant, content):
    settings = {"GOOGLE_API_KEY": "none"}
    if variant == "legacy":
        settings |= {"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1", "ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": str(content)}
    elif content:
        settings["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
        settings["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    return mock.patch.dict(os.environ, settings)


def _text(text, role="user"):
    return types.Content(role=role, parts=[types.Part(text=text)])


async def _ask_once(agent, text):
    runner = InMemoryRunner(agent)
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u")
    events = [event async for event in runner.run_async(user_id="u", session_id=session.id, new_message=_text(text))]
    return events[-1].content.parts[0].text


def build(run):
    def agent(name, **more):
        return Agent(name=name, model=Gemini(model=name, base_url=run.model.url), **more)

    async def ask_expert(question: str) -> str:
        """Ask the expert."""
        with run.calling("ask_expert", question=question) as call:
            call["result"] = await _ask_once(agent(EXPERT, tools=[run.tools["lookup"]]), question)
        return call["result"]

    async def guard(callback_context):
        await _ask_once(agent(GUARD), "Is this safe?")

    return agent(
        MAIN,
        tools=[
            *(FunctionTool(tool, require_confirmation=name == "refund") for name, tool in run.tools.items()),
            ask_expert,
        ],
        sub_agents=[agent(EXPERT, tools=[run.tools["lookup"]])] if "handoff" in run.needs else [],
        output_schema=Receipt if "structured" in run.needs else None,
        before_agent_callback=guard if "guard" in run.needs else None,
        on_tool_error_callback=lambda tool, args, tool_context, error: {"error": str(error)},
    )


async def drive(run, variant):
    runner = InMemoryRunner(build(run))
    session = await runner.session_service.create_session(app_name=runner.app_name, user_id="u", session_id=run.session)
    for role, text in run.scenario.history:
        author, role = ("user", role) if role == "user" else (MAIN, "model")
        await runner.session_service.append_event(session, Event(author=author, content=_text(text, role)))
    config = RunConfig(streaming_mode=StreamingMode.SSE if "streaming" in run.needs else StreamingMode.NONE)

    async def ask(content):
        events = runner.run_async(user_id="u", session_id=session.id, new_message=content, run_config=config)
        return [event async for event in events if not event.partial]

    for turn in run.turns():
        events = await ask(_text(turn.user))
        for held in [call for event in events for call in event.get_function_calls()]:
            if held.name != "adk_request_confirmation":
                continue
            if not turn.approve:
                run.refused("refund", held.args["originalFunctionCall"]["args"])
            decision = types.FunctionResponse(id=held.id, name=held.name, response={"confirmed": turn.approve})
            events = await ask(types.Content(role="user", parts=[types.Part(function_response=decision)]))
        run.saw(events[-1].content.parts[0].text)
