"""Runs the scenarios through real SDKs: `python -m tests.conformance.record [FRAMEWORK...]` renews the recordings.

A driver is a module of `drivers/` with:
- `LACKS`: the needs that the framework does not have, whose scenarios are "n/a";
- `instrument(provider, variant, content)`: a context manager that turns its instrumentation on;
- `drive(run, variant)`: builds the agent and plays the turns, with no thought of traces. It may be async.
"""

import asyncio
import base64
import gzip
import importlib
import inspect
import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.conformance.model import Model
from tests.conformance.oracle import Run
from tests.conformance.scenarios import SCENARIOS

RECORDINGS = Path(__file__).parent / "recordings"

FRAMEWORKS = {
    # name: (title, driver, variant, the module that must be installed)
    "langgraph": ("LangGraph, OpenInference", "langgraph", "openinference", "langgraph"),
    "langgraph-openllmetry": ("LangGraph, OpenLLMetry", "langgraph", "openllmetry", "langgraph"),
    "openai-agents-chat": ("OpenAI Agents, Chat Completions", "openai_agents", "chat", "agents"),
    "openai-agents-responses": ("OpenAI Agents, Responses", "openai_agents", "responses", "agents"),
    "strands": ("Strands", "strands", "default", "strands"),
    "strands-genai": ("Strands, GenAI conventions", "strands", "genai", "strands"),
    "pydantic-ai": ("Pydantic AI", "pydantic_ai", "default", "pydantic_ai"),
    "adk": ("Google ADK, `SPAN_ONLY`", "adk", "span_only", "google.adk"),
    "adk-legacy": ("Google ADK, schema 1", "adk", "legacy", "google.adk"),
}

_QUIET = {
    "OPENAI_API_KEY": "none",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "TRACELOOP_TELEMETRY": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
}


def record(framework, folder=RECORDINGS):
    """In a process of its own, as instrumentation is global. It inherits no key, proxy or exporter setting."""
    path = Path(folder).resolve() / f"{framework}.json.gz"
    kept = {key: os.environ[key] for key in ("PATH", "HOME", "PYTHONPATH") if key in os.environ}
    code = "import sys; from tests.conformance.record import _record; _record(*sys.argv[1:])"
    subprocess.run(
        [sys.executable, "-c", code, framework, path], cwd=RECORDINGS.parents[2], env=kept | _QUIET, check=True
    )
    return path


def load(path):
    """For each scenario's name, its `oracle` and `otlp`, or None where the framework does not have it."""
    return json.loads(gzip.decompress(path.read_bytes()))


def _record(framework, path):
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor
    from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

    sys.addaudithook(_loopback_only)
    provider, exporter = TracerProvider(resource=Resource({"service.name": "shop"})), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    trace.set_tracer_provider(provider)
    _, module, variant, _ = FRAMEWORKS[framework]
    driver = importlib.import_module(f"tests.conformance.drivers.{module}")
    recorded = dict.fromkeys(scenario.name for scenario in SCENARIOS)
    for scenario in SCENARIOS:
        if scenario.needs & set(driver.LACKS):
            continue
        with Model() as model, driver.instrument(provider, variant, "no_content" not in scenario.needs):
            if inspect.iscoroutine(driving := driver.drive(run := Run(scenario, model), variant)):
                asyncio.run(driving)
        recorded[scenario.name] = {"oracle": run.oracle, "otlp": _otlp(exporter.get_finished_spans())}
        exporter.clear()
    Path(path).write_bytes(gzip.compress(json.dumps(recorded).encode(), mtime=0))


def _loopback_only(event, args):
    if event == "socket.getaddrinfo":
        host = args[0]
    elif event == "socket.connect" and isinstance(args[1], tuple):
        host = args[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError(f"an SDK tried to reach {host}")


def _otlp(spans):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    return _portable(MessageToDict(encode_spans(spans), use_integers_for_enums=True))


def _portable(value, key=None):
    """OTLP's JSON has ids in hex. Stack traces lose their frames, which name this machine's folders."""
    if isinstance(value, dict):
        return {key: _portable(item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [_portable(item) for item in value]
    if key in ("traceId", "spanId", "parentSpanId"):
        return base64.b64decode(value).hex()
    if not isinstance(value, str):
        return value
    value = re.sub(r'(?m)^[ |]*File ".*\n(?:[ |]{4,}.*\n)*', "", value)
    for folder in (sys.prefix, sys.base_prefix, str(RECORDINGS.parents[2])):
        value = value.replace(folder, "")
    return value


if __name__ == "__main__":
    for name in sys.argv[1:] or FRAMEWORKS:
        print(record(name))
