"""LangSmith's runs (flat, nested, or as a post and a patch), as the spans that its SDK would send."""

import re

from agent_dlc.errors import InputError
from agent_dlc.traces.formats.exported import as_object, as_text, prefixed, span
from agent_dlc.traces.fragment import Fragment
from agent_dlc.traces.values import Json, convert

_STARTED = re.compile(r"(\d{8}T\d{6})(\d{1,6})Z")


def read(record: Json) -> list[Fragment] | None:
    if "id" in record:
        return _run(record, None, None) if "run_type" in record or "dotted_order" in record else None
    # A batch that the SDK sends.
    if record and record.keys() <= {"post", "patch"}:
        runs = [run for key in record for run in convert(record[key] or [], list[Json], key)]
        return [part for run in runs for part in _run(run, None, None)]
    return None


def _run(run: Json, trace: str | None, parent: str | None) -> list[Fragment]:
    # `dotted_order` has the start and the id of each run from the root down, so it makes up for omitted columns.
    order = str(run.get("dotted_order") or "").split(".")
    line = [step.partition("Z")[2] for step in order]
    above = [one for one in convert(run.get("parent_run_ids") or [], list[str], "parent_run_ids") if one]
    parent = run.get("parent_run_id") or parent or (line[-2] if len(line) > 1 else above[-1] if above else None)
    trace = run.get("trace_id") or trace or line[0] or (above[0] if above else None if parent else run.get("id"))
    if not trace:
        raise InputError("a LangSmith run has neither `trace_id` nor `dotted_order`")
    started = _STARTED.match(order[-1])
    start = run.get("start_time") or (started and f"{started[1]}.{started[2]}")
    extra, status = as_object(run.get("extra")), str(run.get("status") or "").lower()
    metadata = as_object(extra.get("metadata")) | as_object(run.get("metadata"))
    kind = str(run.get("run_type") or "").lower()
    attributes = prefixed("langsmith.metadata.", metadata) | {
        "langsmith.span.kind": kind or None,
        "langsmith.run.status": status or None,
        # With neither field, it was left out of the export, and the run may have failed.
        "langsmith.run.has_outcome": True if status or "error" in run or run.get("outputs") else None,
        "langsmith.run.id": run.get("id"),
        "langsmith.metadata.thread_id": metadata.get("thread_id") or run.get("thread_id") or None,
        "gen_ai.prompt": as_text(run.get("inputs") or (None if kind != "tool" else run.get("inputs"))) or None,
        "gen_ai.completion": as_text(run.get("outputs") or None),
        "gen_ai.tool.call.id": extra.get("tool_call_id"),
    }
    if kind == "llm" and (run.get("prompt_tokens") or run.get("completion_tokens")) not in (None, "", 0, "0"):
        attributes["gen_ai.usage.input_tokens"] = run.get("prompt_tokens")
        attributes["gen_ai.usage.output_tokens"] = run.get("completion_tokens")
    parts = span(
        (trace, run.get("id"), parent),
        run.get("name"),
        (start or run.get("end_time"), run.get("end_time")),
        attributes,
        error=run.get("error") or ("" if status == "error" else None),
        scope="langsmith",
    )
    children = convert(run.get("child_runs") or [], list[Json], "child_runs")
    return parts + [part for child in children for part in _run(child, trace, run.get("id"))]
