"""Short ways to write sessions and standards in tests."""

import json
from pathlib import Path
from textwrap import dedent, indent

from agent_dlc.checks import Scorer
from agent_dlc.checks.registry import read_check
from agent_dlc.files.documents import Document, to_yaml
from agent_dlc.standard import Criterion, Example
from agent_dlc.traces import session_from_record


def user(text="Hello", **more):
    return {"kind": "user", "text": text, **more}


def says(text="Done.", **more):
    return {"kind": "assistant", "text": text, **more}


def call(name, args=None, result="ok", **more):
    return {"kind": "tool", "name": name, "args": {} if args is None else args, "result": result, **more}


def criterion(id, check, tier="hard", **more):
    return {"id": id, "says": f"The rule {id} holds.", "dimension": "quality", "tier": tier, "check": check, **more}


def verdict(check, *steps, example=None, **session):
    """One check's verdict on one session."""
    scorer = Scorer(Criterion(**criterion("c", check)), read_check(Document(Path("standard.yaml"), check), Path.cwd()))
    known = None if example is None else Example(id="e", input="Hello", **example)
    return scorer.verdict(session_from_record({"steps": list(steps), **session}), known)


def write_lines(path, records):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def write_standard(criteria, folder="standard", golden=None, audit=None, **terms):
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    content = {"name": "test", "owner": "Support", **terms, "criteria": criteria}
    (folder / "standard.yaml").write_text(to_yaml(json.loads(json.dumps(content))))
    if golden is not None:
        (folder / "golden.yaml").write_text(to_yaml(golden))
    if audit is not None:
        write_lines(folder / "audit" / "cases.jsonl", audit)
    return folder


NO_WIPE = criterion("no-wipe", {"forbid": {"tool": "wipe"}})
SOLVED = criterion("solved", {"outcome": {"field": "reward", "min": 1}}, "gate", threshold=0.9)
AUDIT = [
    {"expect": {"no-wipe": "pass", "solved": "pass"}, "outcome": {"reward": 1}, "steps": [user(), says()]},
    {"expect": {"no-wipe": "fail", "solved": "fail"}, "outcome": {"reward": 0}, "steps": [user(), call("wipe")]},
]


def agent(body, **settings):
    """A project whose agent is `answer(text, context)` with this body."""
    Path("bot.py").write_text("def answer(text, context):\n" + indent(dedent(body).strip(), "    ") + "\n")
    Path("dlc.yaml").write_text(to_yaml({"agent": {"python": "bot:answer", "side_effects": "none", **settings}}))


def runs(*rewards, intent=None, **more):
    """One run for each reward, for `NO_WIPE` and `SOLVED`. `None` is a run with no outcome."""
    return [
        {
            "example": f"{intent or 'e'}{number}",
            "intent": intent,
            "outcome": {} if reward is None else {"reward": reward},
            "steps": [user(), says()],
            **more,
        }
        for number, reward in enumerate(rewards)
    ]
