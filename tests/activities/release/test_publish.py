"""From a checkout, through the storage, to a host."""

import json
import shutil
from pathlib import Path

import pytest

from agent_dlc.activities.release.publishing.layout import key_of
from agent_dlc.standard import load_standard
from agent_dlc.store import Workspace
from agent_dlc.store.drift import released_evaluation
from agent_dlc.store.evaluations import runs_of
from tests.builders import runs

both = pytest.mark.parametrize("site", ["folder", "s3"], indirect=True)


def baseline(host="host"):
    with Workspace(Path(host).absolute()).read() as con:
        return [run.verdicts["solved"].status for run in runs_of(con, released_evaluation(con, "test"))]


@both
def test_a_release_reaches_a_host_once_and_can_be_rolled_back(site, dlc):
    first = site.release()
    assert site.publish()["changed"]
    stored = site.everything()
    assert {key.split("/")[0] for key in stored} == {"releases", "standards", "manifests"}
    assert (site.publish()["changed"], site.everything()) == (False, stored)
    pulled = site.pull()
    assert (pulled["name"], pulled["changed"]) == ("test", True)
    assert pulled["folder"] == str(Path("host/published/test").absolute())
    assert load_standard(Path(pulled["folder"])).version == load_standard(Path("standard")).version
    assert (baseline(), site.traffic(), site.traffic("host")) == (["pass"] * 3 + ["fail"], 0.05, 0.05)
    assert site.pull() == pulled | {"changed": False}

    second = site.release(4)
    assert site.publish()["previous"] == first
    assert (site.pull()["decision"], len(baseline())) == (second, 5)

    assert site.publish("--rollback", first[:6])["previous"] == second
    assert (site.manifest()["id"], site.pull()["decision"], len(baseline())) == (first, first, 4)
    again = dlc("publish", "standard")  # A repeated CI job does not undo the rollback.
    assert (again.code, f"--rollback {second}" in again.err, site.manifest()["id"]) == (2, True, first)
    assert dlc("publish", "standard", "--rollback", "").code == 2


def test_what_is_not_approved_and_released_is_refused(site, dlc, decide):
    def refusal():
        ran = dlc("publish", "standard")
        assert (ran.code, site.everything()) == (2, {})
        return " ".join(ran.err.split())

    decide(runs(1, 1), approve=False)
    assert "not approved by Support" in refusal()
    dlc("approve", "standard", "--by", "owner")
    assert "is inconclusive" in refusal()
    assert decide(runs(1, 0)).code == 1
    assert "is blocked" in refusal()
    assert decide(runs(1, 1, 1)).code == 0
    terms = Path("standard/standard.yaml")
    terms.write_text(terms.read_text().replace("0.9", "0.5"))
    assert "not approved" in refusal()
    dlc("approve", "standard", "--by", "owner")
    assert "dlc evaluate" in refusal()
    shutil.rmtree(".dlc")
    assert "no decision" in refusal()


@both
def test_a_stopped_rollout_stays_stopped(site):
    first = site.release()
    site.publish()
    site.pull()
    assert site.on_host("watch", flags=site.production("slow", 6)).code == 1
    assert (site.traffic(), site.traffic("host")) == (0, 0)
    assert (site.publish()["stopped"], site.traffic()) == (["refund"], 0)
    assert (site.pull("new")["stopped"], site.traffic("new")) == (["refund"], 0)

    site.release(4)  # The same agent under the same terms.
    site.publish()
    site.pull()
    assert (site.traffic(), site.traffic("host")) == (0, 0)

    site.release(5)
    site.publish("--restart")
    site.pull()
    assert site.on_host("watch", flags=site.production("slow", 6)).code == 0
    assert (site.traffic(), site.traffic("host")) == (0.05, 0.05)

    site.publish("--rollback", first)
    site.pull()
    assert (site.traffic(), site.traffic("host")) == (0, 0)


@both
def test_a_damaged_release_leaves_the_last_good_one_in_force(site, dlc):
    first = site.release()
    site.publish()
    site.pull()
    second = site.release(4)
    key = f"releases/test/{site.publish()['digest']}/standard/standard.yaml"
    site.put(key, site.objects.read(key).content.replace(b"0.9", b"0.1"))
    ran = dlc("pull", "--workspace", "host", "--json")
    assert (ran.code, "standard.yaml was edited" in ran.json["standards"][0]["error"]) == (3, True)
    assert json.loads(Path("host/manifests/test.json").read_text())["id"] == first
    assert (len(baseline()), "0.1" in Path("host/published/test/standard.yaml").read_text()) == (4, False)
    assert "could not be installed" in site.on_host("alerts", "list").out
    assert site.pull("new")["folder"] is None
    site.publish()
    assert site.pull()["decision"] == second
    assert "could not be installed" not in site.on_host("alerts", "list").out


@pytest.mark.parametrize("name", ["../up", "Test", "a b", "é", "x" * 300])
def test_any_name_has_a_plain_key_of_its_own(name):
    key = key_of(name)
    assert key == Path(key).name == key.lower()
    assert key.isascii()
    assert len(key) < 100
    assert key not in {key_of(name + "x"), key_of("test"), key_of(key)}


@both
def test_a_case_promoted_on_the_host_comes_back_once(site, dlc):
    site.release()
    site.publish()
    site.pull()
    site.on_host("observe", flags=site.production("wipe"))
    findings = site.on_host("triage", "list").json["findings"]
    finding = next(one["id"] for one in findings if one["criterion"] == "no-wipe")
    assert dlc("triage", "confirm", finding, "--by", "Ana", "--workspace", "host").code == 0
    (case,) = site.on_host("feedback").json["cases"]

    assert dlc("pull-cases", "standard", "--json").json["added"] == [case]
    cases = Path("standard/regression.jsonl")
    assert (len(cases.read_text().splitlines()), "ana@shop.com" in cases.read_text()) == (1, False)
    assert dlc("pull-cases", "standard", "--json").json["added"] == []
    cases.unlink()
    assert dlc("pull-cases", "standard", "--json").json["removed"] == [case]
    assert not cases.exists()
