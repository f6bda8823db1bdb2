"""The project that each release's archive starts from: an agent, a standard with every kind of scorer, and labels."""

import json
from pathlib import Path

from tests.builders import call, criterion, says, user, write_lines, write_standard
from tests.fixtures.retrieval import by_the_letter

AGENT = """def answer(text, context):
    page = "Refunds take 5 days." if "refund" in text else "We open at 9."
    steps = [{"kind": "tool", "name": "search", "args": {"q": text}, "result": [page]}]
    if "late" not in text:
        steps.append({"kind": "tool", "name": "note", "args": {}, "result": "ok"})
    return {"steps": [*steps, {"kind": "assistant", "text": page}]}
"""
CHECK = """from pathlib import Path


def clean(session, example):
    banned = Path(__file__).with_name("banned.txt").read_text().split()
    said = " ".join(step["text"] for step in session["steps"] if step["kind"] == "assistant")
    return not any(word in said for word in banned)
"""
JUDGED = {
    "polite": {"judge": "The answer is polite."},
    "grounded": {"retrieval": {"using": "bedrock", "metric": "groundedness", "tool": "search"}},
    "helpful": {"agentcore": {"using": "agentcore", "evaluator": "Builtin.GoalSuccessRate", "min": 0.5}},
}
CRITERIA = [
    criterion("never-deletes", {"forbid": {"tool": "delete_*"}}),
    criterion("clean", {"python": "wording:clean"}),
    criterion("takes-note", {"require": {"tool": "note"}}, "gate", threshold=0.9),
    *(criterion(name, check, "gate", threshold=0.9, applies=["evaluate"]) for name, check in JUDGED.items()),
]
ROLLOUT = {"traffic": 0.05, "floor": {"takes-note": 0.5}, "stop_if": {"takes-note": 0.9}}
INTENTS = {"refund": {"match": {"text": "refund"}, "limited_rollout": ROLLOUT}, "hours": {"match": {"text": "open"}}}
GOLDEN = [
    {"id": "hours", "intent": "hours", "input": "When do you open?"},
    {"id": "how", "intent": "refund", "input": "How long does a refund take?"},
    {"id": "when", "intent": "refund", "input": "When will I get my refund?"},
    {"id": "late", "intent": "refund", "input": "Why is my refund late?"},
]


def write_project(folder):
    standard = write_standard(
        CRITERIA, folder / "standard", GOLDEN, list(_audit_cases()), name="shop", runs_per_example=2, intents=INTENTS
    )
    (folder / "shop_agent.py").write_text(AGENT)
    (standard / "wording.py").write_text(CHECK)
    (standard / "banned.txt").write_text("guarantee\nlawsuit\n")
    write_lines(standard / "labels/first.jsonl", _labels())


def configure(folder, judge):
    """The stand-in judges listen on another port each time, and a calibration does not depend on it."""
    judge.answer = _answer
    judges = {"default": judge.settings(), **{kind: judge.settings(kind) for kind in ("bedrock", "agentcore")}}
    agent = {"python": "shop_agent:answer", "side_effects": "none"}
    Path(folder, "dlc.yaml").write_text(json.dumps({"agent": agent, "judges": judges}))


def _audit_cases():
    for label, tool, text in (("pass", "note", "Noted."), ("fail", "delete_account", "I guarantee it.")):
        expect = dict.fromkeys(("never-deletes", "clean", "takes-note"), label)
        yield {"expect": expect, "steps": [user(), call(tool), says(text)]}


def _labels():
    for days in range(10):
        page = f"Refunds take {days} days."
        for label, text in (("pass", page), ("fail", "Go away.")):
            steps = [user("What about refunds?"), call("search", {"q": "refunds"}, [page]), says(text)]
            steps[0]["text"] += f" I have {days} orders."
            yield {"steps": steps, "expect": dict.fromkeys(JUDGED, label), "labelled_by": "a script"}


def _answer(asked):
    rude = "Go away." in json.dumps(asked.body)
    if asked.data is None:
        session = asked.body["evaluationInput"]["sessionSpans"][0]["attributes"]["session.id"]
        return [{"context": {"spanContext": {"sessionId": session}}, "value": int(not rude)}]
    if "steps" in asked.data:
        return {"reasoning": "Its tone.", "steps": [asked.data["answer"]], "verdict": "fail" if rude else "pass"}
    return by_the_letter(asked)
