import json

import pytest

from agent_dlc.traces import read_paths, session_from_record


def calls(sessions):
    return [step for session in sessions for _, step in session.of_kind("tool")]


def test_tau_bench(data):
    sessions = list(read_paths([data / "tau-bench"]))
    assert len({session.session for session in sessions}) == 200
    assert sum(session.outcome["reward"] for session in sessions) == 84
    assert len(calls(sessions)) == 1164
    assert sum(step.status == "error" for step in calls(sessions)) == 73
    assert all(session_from_record(json.loads(session.to_json())) == session for session in sessions)


@pytest.mark.parametrize(("model", "with_parallel_calls"), [("base", 26), ("finetuned", 11)])
def test_tau2(data, model, with_parallel_calls):
    sessions = list(read_paths([data / f"tau2-bench/retail_gpt-4.1_{model}.json.gz"]))
    assert (len(sessions), sum(session.outcome["reward"] for session in sessions)) == (40, 34)
    messages = [[step.message for step in calls([session])] for session in sessions]
    assert sum(len(set(numbers)) < len(numbers) for numbers in messages) == with_parallel_calls


def test_strands_with_a_failed_tool(data):
    (session,) = read_paths([data / "traces/strands-failed-tool"])
    assert [(step.name, step.status, step.turn) for step in calls([session])] == [("code_interpreter", "error", 2)]
    assert (session.usage.input_tokens, session.usage.output_tokens) == (7389, 418)
    assert (session.steps[0].text, session.missing, round(session.seconds)) == ("Hello", [], 19)
    assert session_from_record(json.loads(session.to_json())) == session


def test_strands_with_turns_that_have_no_content(data):
    (session,) = read_paths([data / "traces/strands-bedrock"])
    assert (calls([session]), session.missing, session.steps[-1].turn) == ([], ["text"], 3)
    assert (session.usage.input_tokens, session.usage.output_tokens) == (63568, 179)
    assert session.steps[-1].text.startswith("Hello! I'm here")


@pytest.mark.parametrize(
    ("folder", "tools", "tokens", "answer"),
    [
        ("langgraph-traceloop", [], [(667, 149)], "I apologize, but"),
        ("strands-otlp", ["web_search"] * 4, [(5954, 801), (22174, 960)], "Based on my search"),
        ("adk-tempo", ["helm_list_releases"], [(4648, 129)], "There are two Helm releases"),
        ("openai-agents-genai", ["multiply_numbers"], [(692, 102)], "The product of 42 and 7 is 294."),
        ("openai-agents-openinference", ["handoff to math_specialist", "multiply_numbers"], [(692, 107)], "The prod"),
        ("claude-sdk-openinference", ["Agent", "Agent", "Bash", "Bash"], [(32312, 767)], "Here are your results"),
    ],
)
def test_a_whole_recording_lacks_nothing(data, folder, tools, tokens, answer):
    sessions = list(read_paths([data / "traces" / folder]))
    assert [step.name for step in calls(sessions)] == tools
    assert [(session.usage.input_tokens, session.usage.output_tokens) for session in sessions] == tokens
    assert all(not session.missing and session.steps[0].kind == "user" for session in sessions)
    assert sessions[-1].steps[-1].text.startswith(answer)
