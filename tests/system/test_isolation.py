"""One bad check, reused id or damaged file stops nothing else."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from agent_dlc.maintenance.archive import pack
from agent_dlc.store import Workspace
from tests.builders import call, says, user
from tests.production import AIRLINE, CANCEL, LOOKUP, findings, turn, write

CHECK = """
import os, re, time
kept = []
def check(session, example):
    asked = session["steps"][0]["text"]
    if asked == "sleep":
        time.sleep(1000)
    if asked == "regex":
        re.match("(a+)+$", "a" * 99 + "b")
    while asked == "leak" and len(kept) < 60:
        kept.append(b"x" * 10**7)
        time.sleep(0.005)
    if asked == "die":
        os._exit(9)
    return True
"""
NO_WIPE = {"id": "no-wipe", "says": "No wipe.", "dimension": "responsibility", "tier": "hard"}


@pytest.fixture
def night(dlc):
    def run(records, check=None):
        Path("standard").mkdir(exist_ok=True)
        Path("standard/own.py").write_text(CHECK)
        criteria = [NO_WIPE | {"check": {"before": {"first": {"tool": "ask"}, "then": {"tool": "wipe"}}}}]
        criteria += [NO_WIPE | {"id": "own", "tier": "monitor", "check": check}] if check else []
        standard = {"name": "s", "owner": "Ana", "goal": "Be safe.", "criteria": criteria}
        Path("standard/standard.yaml").write_text(json.dumps(standard))
        path = Path(f"night-{len(list(Path().glob('night-*')))}.jsonl")
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        return dlc("observe", "standard", "--source", path, "--json")

    return run


def record(name, asks="hi", tools=("wipe",), **more):
    return {"session": name, "steps": [user(asks), *map(call, tools), says()], **more}


@pytest.mark.parametrize("fault", ["sleep", "regex", "leak", "die"])
def test_a_python_check_that_breaks_costs_one_error(night, monkeypatch, fault):
    monkeypatch.setenv("DLC_LIMIT_CHECK_SECONDS", "1")
    monkeypatch.setenv("DLC_LIMIT_CHECK_BYTES", str(10**8))
    ran = night([record("a"), record("b", fault), record("c")], {"python": "own:check"})
    assert ran.json["criteria"]["own"]["error"] == 1
    assert ran.json["criteria"]["own"]["pass"] == 2
    assert ran.json["criteria"]["no-wipe"]["fail"] == 3
    assert "hard" in [alert["kind"] for alert in ran.json["alerts"]]


def test_a_check_that_always_breaks_is_seldom_tried(night):
    ran = night([record(str(n), "die") for n in range(60)], {"python": "own:check"})
    assert ran.json["criteria"]["own"]["error"] == 60
    with Workspace(Path(".dlc")).read() as con:
        assert con.execute("SELECT count(*) FROM verdicts WHERE reason LIKE '%ended its%'").fetchall() == [(6,)]


def test_the_regex_limit_is_for_the_session(night, monkeypatch):
    monkeypatch.setattr("agent_dlc.checks.values.REGEX_SECONDS", 0.05)
    steps = [{"kind": "tool", "name": "t", "args": {"q": "a" * 17 + "!"}}] * 2000
    ran = night([{"steps": [user(), *steps]}], {"forbid": {"tool": "t", "args": {"q": {"regex": "^(a|aa)+$"}}}})
    assert ran.json["criteria"]["own"]["error"] == 1


@pytest.mark.parametrize("tools", [("wipe",), ("ask", "wipe"), ()])
@pytest.mark.parametrize("other", [{"user": "bo"}, {"started": "2026-01-20T10:00:00Z"}])
def test_another_user_or_day_is_another_session(night, dlc, tools, other):
    first = record("a", user="al", started="2026-01-01T10:00:00Z")
    second = first | record("a", tools=tools) | other
    night([first])
    assert night([second]).json["sessions"] == 1
    assert night([second, first]).json["sessions"] == 0
    findings = dlc("triage", "list", "standard", "--json").json["findings"]
    assert sum(one["sessions"] for one in findings) == 1 + (tools == ("wipe",))


def test_many_conversations_with_one_id_are_each_found_again(night):
    def records(tools):
        by_words = [record("a", f"hi {n}", tools) for n in range(20)]
        return by_words + [record("a", "hello", tools, user=f"u{n}") for n in range(20)]

    assert night(records(["ask"])).json["sessions"] == 40
    assert night(records(["ask", "wipe"])).json["sessions"] == 40
    assert night(records([]) + records(["ask"])).json["sessions"] == 0
    with Workspace(Path(".dlc")).read() as con:
        assert con.execute("SELECT count(DISTINCT session) FROM sessions").fetchall() == [(40,)]


@pytest.mark.parametrize(("users", "days"), [(("al", "bo"), 1), (("al", "bo"), 19), (("al", "al"), 19)])
def test_spans_that_reuse_an_id_are_another_session(dlc, users, days):
    def observe(spans, name):
        spans[-1]["attributes"]["user.id"] = name
        return dlc("observe", AIRLINE, "--source", write(spans, f"{spans[0]['traceId']}.jsonl"), "--json")

    observe(turn("a", "t1", LOOKUP, CANCEL), users[0])
    assert observe(turn("a", "t2", CANCEL, at=days * 86400), users[1]).json["sessions"] == 1
    ((failed,),) = findings().values()
    assert failed.startswith("a~")


def damage(how):
    store = Path(".dlc/store.duckdb")
    data = store.read_bytes()
    half = len(data) // 2
    store.write_bytes({"empty": b"", "cut": data[:half], "overwritten": data[:half].ljust(len(data), b"x")}[how])
    return store


@pytest.mark.parametrize("how", ["empty", "cut", "overwritten"])
def test_a_damaged_store_is_not_backed_up_or_restored(night, dlc, how):
    night([record(str(n), f"hi {n}") for n in range(20)])
    good = Path(dlc("backup", "backups", "--json").json["backup"])
    store = damage(how)
    assert "dlc restore" in dlc("backup", "backups").err
    assert list(good.parent.glob("*.zip")) == [good]
    assert "dlc restore" in night([record("new")]).err

    pack(good.with_name(re.sub(r"20\d\d", "2099", good.name, count=1)), {store.name: store}, datetime.now(UTC))
    refused = dlc("restore", "backups", "--replace")
    assert refused.code == 2
    assert good.name in refused.err
    assert dlc("restore", good, "--replace").code == 0
    assert night([record(str(n), f"hi {n}") for n in range(21)]).json["sessions"] == 1
