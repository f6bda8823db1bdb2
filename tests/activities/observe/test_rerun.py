"""The nightly re-run of the test set."""

from agent_dlc.activities.define import approve
from agent_dlc.activities.observe.drift import detect
from agent_dlc.activities.observe.rerun import rerun_baseline
from agent_dlc.demo.projects import new_project
from agent_dlc.demo.shop_story import CHANGE
from agent_dlc.demo.traffic import new_model
from agent_dlc.runtime.project import Project
from agent_dlc.store.evaluations import evaluations
from agent_dlc.store.versions import builds


def test_it_runs_only_the_released_agent_once_a_night_and_leaves_the_candidate_alone(dlc, monkeypatch):
    folder = new_project("shop", None).absolute()
    monkeypatch.chdir(folder)
    standard, project = folder / "standard", Project.open()
    approve(standard, "Ana")
    assert rerun_baseline(project, standard) is None

    (folder / "prompt.md").write_text(CHANGE)
    released = dlc("evaluate", standard, "--json").json["evaluation"]
    assert dlc("release", standard).code == 4
    (folder / "prompt.md").write_text("A draft.")
    assert rerun_baseline(project, standard) is None

    (folder / "prompt.md").write_text(CHANGE)
    with new_model(folder):
        result = rerun_baseline(project, standard)
    assert result.criteria["product-and-price"].fail > 0
    assert rerun_baseline(project, standard) == result
    with project.workspace.read() as con:
        assert ([one.id for one in evaluations(con)], len(builds(con))) == ([released], 1)
    found = [(one.criterion, one.measure, one.cause) for one in detect(project, project.scorers(standard))]
    assert found == [("product-and-price", "test_set", "dependency")]
