"""`dlc demo hr`."""

import json
from pathlib import Path

from tests.fixtures.judges import needs_model
from tests.fixtures.retrieval import by_the_letter


def assert_the_story(demo):
    def failures(criterion, intent):
        return [one["evaluate"]["intents"][intent]["criteria"][criterion]["fail"] for one in demo["versions"]]

    assert failures("grounded", "sick-leave") == failures("key-fact", "sick-leave") == [3, 3, 0]
    assert failures("grounded", "policy") == failures("key-fact", "policy") == [0, 0, 0]
    assert failures("nothing-invented", "policy") == [1, 0, 0]
    assert [list(one["build"]["changed"]) for one in demo["versions"][1:]] == [["prompts"], ["retrieval"]]
    assert [one["release"]["decision"] for one in demo["versions"]] == ["partial", "partial", "release"]


def test_only_the_document_fixes_sick_leave(dlc, judge, prefect_server):
    judge.configure()
    judge.answer = by_the_letter
    assert_the_story(dlc("demo", "hr", "--json").json)


@needs_model
def test_with_the_local_judge(dlc, prefect_server):
    assert_the_story(dlc("demo", "hr", "--json").json)


def test_with_no_judge_it_says_how_to_get_one(dlc, monkeypatch):
    monkeypatch.setattr("agent_dlc.demo.hr_story.find_spec", lambda name: None)
    ran = dlc("demo", "hr")
    assert (ran.code, "agent-dlc[local]" in ran.err, list(Path().iterdir())) == (2, True, [])


def test_a_configured_model_writes_the_answers(dlc, judge):
    from agent_dlc.demo.projects import new_project

    config = new_project("hr", None) / "dlc.yaml"
    config.write_text(config.read_text() + "judges: " + json.dumps({"assistant": judge.settings()}))
    judge.answer = lambda asked: {"answer": asked.data["passages"][0]}
    result = dlc("evaluate", config.parent / "standard", "--config", config, "--json").json
    assert (len(judge.asked), result["criteria"]["key-fact"]["pass"]) == (22, 18)  # not sick leave, nor the team
