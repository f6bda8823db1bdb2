import json
import zipfile

import pytest

from agent_dlc.traces import read_paths


@pytest.fixture
def read(tmp_path):
    def read(*records):
        (file := tmp_path / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        (session,) = read_paths([file])
        return session

    return read


def calls(session):
    return [(step.name, "unconfirmed" if step.unconfirmed else step.status) for _, step in session.of_kind("tool")]


def words(session):
    return [step.text for step in session.steps if step.text]


def line(role, content, **more):
    usage = {"input_tokens": 3, "output_tokens": 5, "cache_read_input_tokens": 10}
    return {"type": role, "sessionId": "s", "message": {"id": "m", "content": content, "usage": usage}} | more


def use(name, **more):
    return line("assistant", [{"type": "tool_use", "id": name, "name": name, "input": {}}], **more)


def result(name, text, failed=False):
    return line("user", [{"type": "tool_result", "tool_use_id": name, "content": text, "is_error": failed}])


@pytest.mark.parametrize(
    ("text", "failed", "status"),
    [
        ("Error: a line that grep found", False, "ok"),
        ("Exit code 1\nPermission denied", True, "error"),
        ("[Request interrupted by user for tool use]", True, "error"),
        ("The user doesn't want to proceed with this tool use.", True, "blocked"),
        ("Permission to use Bash with command rm x has been denied.", True, "blocked"),
    ],
)
def test_claude_code_status(read, text, failed, status):
    assert calls(read(use("Bash"), result("Bash", text, failed))) == [("Bash", status)]


def test_claude_code_permission_denials(read):
    end = {"type": "result", "subtype": "success", "session_id": "s", "permission_denials": [{"tool_use_id": "Bash"}]}
    assert calls(read(use("Bash"), result("Bash", "No", True), end)) == [("Bash", "blocked")]


def test_claude_code_counts_a_message_once(read):
    assert read(line("assistant", "Looking"), use("Bash")).usage.input_tokens == 13


def test_claude_code_leaves_out_words_that_nobody_typed_or_saw(read):
    noise = [line("user", "<command-name>/clear</command-name>"), line("user", "x", isMeta=True)]
    assert words(read(*noise, line("user", "Hi"), line("assistant", "x", isSidechain=True))) == ["Hi"]


@pytest.mark.parametrize(("inner", "missing"), [([], ["tools"]), ([use("Bash", parent_tool_use_id="Task")], [])])
def test_claude_code_needs_a_subagents_lines(read, inner, missing):
    assert read(use("Task"), *inner, result("Task", "Done")).missing == missing


def test_atif_command_in_text_is_missing(read):
    step = {"source": "agent", "message": "rm x", "observation": {"results": [{"content": ""}]}}
    assert read({"schema_version": "ATIF-v1.5", "steps": [step]}).missing == ["tools"]


SAMPLE = {
    "id": 7,
    "epoch": 2,
    "scores": {"match": {"value": "C"}},
    "attachments": {"a": "Hi"},
    "messages": [
        {"role": "user", "content": "attachment://a"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "1", "function": "pay", "arguments": {}}]},
        {"role": "tool", "tool_call_id": "1", "content": "", "error": {"type": "approval", "message": "No"}},
    ],
    "events": [{"event": "tool", "id": "1"}, {"event": "tool", "id": "2", "function": "inner", "result": "x"}],
}


def test_inspect_sample(read):
    session = read({"eval": {"task": "t"}, "samples": [SAMPLE]})
    assert session.example == "7"
    assert session.trial == 2
    assert session.outcome == {"match": "C"}
    assert words(session) == ["Hi"]
    assert calls(session) == [("pay", "blocked"), ("inner", "ok")]


def test_a_broken_sample_in_an_eval_file_costs_no_other(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", '{"eval": {"task": "t"}}')
        archive.writestr("samples/6_epoch_2.json", '{"id": ')
        archive.writestr("samples/7_epoch_2.json", json.dumps(SAMPLE))
    broken, session = read_paths([tmp_path])
    assert broken.where.endswith("(item 1)")
    assert session.example == "7"


def test_swe_agent_text_actions(read):
    actions = [{"action": action, "observation": ""} for action in ("grep x y\n", "edit 1:1\nrm = 1\nend_of_edit")]
    session = read({"trajectory": actions, "history": []})
    assert calls(session) == [("bash", "ok"), ("edit", "ok")]
    assert session.steps[0].args == {"command": "grep x y"}


def event(chain=1, **trace):
    part = {"agentId": "A", "sessionId": f"s{chain}", "callerChain": [{}] * chain}
    return {"trace": part | {"trace": {"orchestrationTrace": trace}}}


def test_bedrock_collaborator(read):
    session = read(
        event(invocationInput={"agentCollaboratorInvocationInput": {"agentCollaboratorName": "billing"}}),
        event(2, invocationInput={"knowledgeBaseLookupInput": {"text": "fees"}}),
        event(2, observation={"knowledgeBaseLookupOutput": {"retrievedReferences": []}}),
        event(2, observation={"finalResponse": {"text": "Unseen"}}),
        event(observation={"agentCollaboratorInvocationOutput": {"output": {"text": "Unseen"}}}),
        event(observation={"finalResponse": {"text": "No fee"}}),
        {"chunk": {"bytes": "No "}},
        {"chunk": {"bytes": "fee"}},
    )
    assert calls(session) == [("billing", "ok"), ("knowledge_base", "ok")]
    assert words(session) == ["No fee"]


@pytest.mark.parametrize(
    ("kind", "answer", "status"),
    [
        ("RESULT", None, "unconfirmed"),
        ("RESULT", {"responseBody": {"TEXT": {"body": "Paid"}}}, "ok"),
        ("USER_CONFIRMATION", None, "blocked"),
        ("USER_CONFIRMATION", {"confirmationState": "DENY"}, "blocked"),
    ],
)
def test_bedrock_return_of_control(read, kind, answer, status):
    given = {"function": "pay", "actionInvocationType": kind, "executionType": "RETURN_CONTROL"}
    log = [
        event(invocationInput={"actionGroupInvocationInput": given}),
        {"returnControl": {"invocationInputs": [{"functionInvocationInput": given}]}},
    ]
    if answer:
        state = {"returnControlInvocationResults": [{"functionResult": {"function": "pay"} | answer}]}
        log.append({"agentId": "A", "sessionId": "s1", "sessionState": state})
    assert calls(read(*log)) == [("pay", status)]


def test_counts_written_as_text(read):
    step = {"source": "agent", "message": "Hi", "metrics": {"prompt_tokens": "12", "completion_tokens": "n/a"}}
    assert read({"schema_version": "ATIF-v1.5", "steps": [step]}).usage.input_tokens == 12


@pytest.mark.parametrize(("total", "sent"), [(11, 10), ("11", 10), (15, 14)])
def test_inspect_total_tells_whether_the_input_has_cached_tokens(read, total, sent):
    used = {"input_tokens": 10, "output_tokens": 1, "input_tokens_cache_read": 4, "total_tokens": total}
    session = read({"eval": {"task": "t"}, "samples": [SAMPLE | {"model_usage": {"m": used}}]})
    assert session.usage.input_tokens == sent


@pytest.mark.parametrize("text", ["Permission for this bucket was denied", "Permission to use KMS has been denied"])
def test_a_tools_own_denial_is_a_failure(read, text):
    assert calls(read(use("upload"), result("upload", text, failed=True))) == [("upload", "error")]
