import json
import os
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import duckdb
import pytest

from agent_dlc.activities.observe import observe
from agent_dlc.activities.observe.alerts import silence
from agent_dlc.activities.observe.drift.result import Drift
from agent_dlc.activities.release.rollouts import must_stop
from agent_dlc.adapters.notifiers import CHANNELS
from agent_dlc.runtime.project import Project
from agent_dlc.store.alerts import open_notices
from tests.builders import AUDIT, NO_WIPE, SOLVED, call, criterion, runs, says, user, write_lines, write_standard

STANDARD = """name: s
owner: o
goal: g
criteria:
  - {id: no-rm, says: Never., dimension: responsibility, tier: hard, check: {forbid: {tool: rm}}}
"""


def open_alerts(project):
    with project.workspace.read() as con:
        return open_notices(con, "s")


def test_a_finding_is_told_once_and_a_failed_channel_is_tried_again(tmp_path, monkeypatch, caplog):
    got, statuses = [], [500, 200, 200]

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(statuses.pop(0))
            self.end_headers()

    (tmp_path / "standard.yaml").write_text(STANDARD)
    (tmp_path / "dlc.yaml").write_text("alerts: {app_url: 'http://app', channels: {team: {type: slack, env: HOOK}}}")
    project = Project.open(tmp_path / "w", tmp_path / "dlc.yaml")
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/s3cret")
        for night in range(3):
            path = tmp_path / f"{night}.jsonl"
            steps = [{"kind": "user", "text": "hi"}, {"kind": "tool", "name": "rm", "args": {}}]
            path.write_text(json.dumps({"session": f"s{night}", "steps": steps}))
            observe(project, tmp_path, [str(path)])
            if night < 2:
                assert len(got) == 1
                held = silence(project, "s", open_alerts(project)[0].key, hours=1 - night)
                assert len(held.silences) == 1 - night
        server.shutdown()
    (alert,) = open_alerts(project)
    text = f"critical, s: the hard constraint no-rm failed <http://app/findings/{alert.finding}?standard=s|Open>"
    assert got == [{"text": text}] * 2
    assert "s3cret" not in caplog.text


SHORT = criterion("short", {"forbid": {"tool": "slow"}}, "monitor")


@pytest.fixture
def hook(monkeypatch):
    """What a webhook named `all` is sent."""
    got = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            got.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(204)
            self.end_headers()

    Path("dlc.yaml").write_text("alerts: {channels: {all: {type: webhook, env: HOOK}}}")
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("HOOK", f"http://127.0.0.1:{server.server_port}/")
        yield got
        server.shutdown()


def traffic(name, tool, count=1, **more):
    steps = [user(), call(tool), says()]
    write_lines(f"prod/{name}.jsonl", [{"session": f"{name}{n}", "steps": steps, **more} for n in range(count)])


def told(messages):
    return [(one["kind"], one["state"]) for one in messages]


@pytest.mark.parametrize(
    ("scored", "failed", "stops"), [(4, 4, False), (5, 5, True), (10, 2, False), (20, 2, False), (20, 3, True)]
)
def test_a_stop_needs_evidence(scored, failed, stops):
    assert must_stop(scored, failed, 0.9) == stops


def test_a_rollout_stays_stopped_until_the_agent_changes(dlc, decide, hook):
    rollout = {"traffic": 0.05, "floor": {"solved": 0.5}, "stop_if": {"short": 0.9}}

    def release(*rewards, **more):
        intents = {"refund": {"limited_rollout": rollout}}
        return decide(runs(*rewards, intent="refund", **more), (NO_WIPE, SOLVED, SHORT), AUDIT, intents=intents)

    def after(command):
        code = dlc(command, "standard", "--source", "prod").code
        return code, json.loads(Path(".dlc/manifests/test.json").read_text())["intents"]["refund"]["traffic"]

    assert release(1, 1, 1, 0).code == 4
    traffic("before", "slow", 9, intent="refund", started="2020-01-01T00:00:00Z")
    assert after("watch") == (0, 0.05)
    traffic("bad", "slow", 6, intent="refund")
    assert after("watch") == (1, 0)
    traffic("good", "quick", 90, intent="refund")
    assert after("observe")[1] == 0
    dlc("release", "standard", "--manifest", "router.json")
    for manifest in ("router.json", ".dlc/manifests/test.json"):
        assert json.loads(Path(manifest).read_text())["intents"]["refund"]["traffic"] == 0
    release(1, 1, 1, 1, 0)  # Runs that name no version do not show a change.
    assert after("watch") == (0, 0)
    release(1, 1, 1, 1, 0, agent_version="v2")
    assert after("watch") == (0, 0.05)
    assert [one for one in told(hook) if one[0] == "stop"] == [("stop", "open"), ("stop", "cleared")]


def test_watch_alerts_clears_nothing_and_leaves_the_night_whole(dlc, hook, monkeypatch):
    monkeypatch.setattr("agent_dlc.activities.observe.alerts.QUIET", timedelta())
    args = (write_standard([NO_WIPE, SHORT]), "--source", "prod", "--json")
    traffic("a", "wipe")
    ran = dlc("watch", *args)
    assert (ran.code, list(ran.json["criteria"])) == (1, ["no-wipe"])
    assert dlc("watch", *args).code == 0
    traffic("b", "slow", 2)
    assert dlc("watch", *args).code == 0
    assert told(hook) == [("hard", "open")]
    traffic("c", "quick")
    night = dlc("observe", *args).json
    alone = dlc("observe", *args, "--workspace", "other").json
    assert night["sessions"] == 4
    for key in ("criteria", "records", "already_scored", "gaps"):
        assert night[key] == alone[key]
    assert told(hook)[1] == ("hard", "cleared")
    assert [one | {"watched": False} for one in night["alerts"]] == alone["alerts"]
    again = dlc("observe", *args)
    assert (again.code, again.json["sessions"]) == (0, 0)


@pytest.mark.parametrize("window", [(), ("--since", "2020-01-01")])
def test_the_night_fails_on_what_a_watch_found_and_sends_nothing(dlc, hook, window):
    args = (write_standard([NO_WIPE]), "--source", "prod")
    traffic("a", "wipe", started="2020-01-02T00:00:00Z")
    assert dlc("watch", *args).code == 1
    assert [dlc("observe", *args, *window).code for _ in range(2)] == [1, 0]
    assert told(hook) == [("hard", "open")]


def test_watches_only_learn_tools_until_the_first_night(dlc):
    standard = write_standard([NO_WIPE])
    for command, tool in ("watch", "one"), ("watch", "two"), ("observe", None), ("watch", "three"):
        if tool:
            write_lines(f"{tool}.jsonl", [{"steps": [user(), call(tool)]}])
        dlc(command, standard, "--source", f"{tool or 'two'}.jsonl")
    leads = dlc("triage", "list", standard, "--json").json["leads"]
    assert [one["tool"] for one in leads if one["kind"].startswith("new_")] == ["three"]


def test_prune_reaches_watches_and_waiting_messages(dlc, hook, monkeypatch):
    change = {"since": date(2026, 3, 1), "before": 0.05, "after": 0.3, "cause": "unknown", "says": ""}
    drift = Drift(key="k", kind="drift", criterion="c", measure="fail", intent="i", sessions=["zelda-1", "b"], **change)
    monkeypatch.setattr("agent_dlc.activities.observe.drift.detect", lambda *_: [drift])
    monkeypatch.delenv("HOOK")
    args, steps = (write_standard([NO_WIPE]), "--source"), [user(), call("look")]
    sessions = [{"session": "zelda-1", "user": "zelda", "steps": steps}, {"session": "b", "steps": steps}]
    dlc("observe", *args, write_lines("a.jsonl", sessions))
    empty = write_lines("b.jsonl", [{"session": "zelda-2", "user": "zelda", "steps": []}])
    assert dlc("watch", *args, empty, "--json").json["quarantined"] == 1
    assert dlc("prune", "--user", "zelda").code == 0
    assert dlc("alerts", "list", args[0], "--json").json["alerts"][0]["says"].endswith("example sessions: b")
    (database,) = Path(".dlc").glob("*.duckdb")
    with duckdb.connect(database, read_only=True) as con:
        rows = {table: con.execute(f"FROM {table}").fetchall() for (table,) in con.execute("SHOW TABLES").fetchall()}
    assert rows["outbox"]
    assert [table for table, content in rows.items() if "zelda" in str(content)] == []


def test_a_drift_message_says_what_moved_and_masks_ids(dlc, hook, monkeypatch):
    change = {"since": date(2026, 3, 1), "before": 0.05, "after": 0.3, "cause": "agent_version", "says": ""}
    drift = Drift(
        key="k",
        kind="drift",
        criterion="short",
        measure="fail",
        intent="refund",
        sessions=["s-1", "ann@corp.com"],
        **change,
    )
    for drifts, code in ([drift], 1), ([drift], 0), ([], 0):
        monkeypatch.setattr("agent_dlc.activities.observe.drift.detect", lambda *_, drifts=drifts: drifts)
        traffic("a", "quick")
        assert dlc("observe", write_standard([SHORT]), "--source", "prod").code == code
    assert told(hook) == [("drift", "open"), ("drift", "cleared")]
    assert hook[0]["says"].startswith(
        "short failures in the intent refund went from 5.0% to 30.0% since 2026-03-01; "
        "likely cause: a new agent version; example sessions: s-1, "
    )
    assert "ann@" not in json.dumps(hook)


def test_slack_gets_no_mention_or_link_from_a_message(hook):
    CHANNELS["slack"](os.environ["HOOK"], {"text": "<!channel> & <http://x|y>", "link": None})
    assert hook == [{"text": "&lt;!channel&gt; &amp; &lt;http://x|y&gt;"}]


def test_sns_gets_only_its_severity_and_cloudwatch_the_rates(dlc, hook, aws, monkeypatch):
    sns, sqs = aws.client("sns"), aws.client("sqs")
    topic, queue = sns.create_topic(Name="t")["TopicArn"], sqs.create_queue(QueueName="q")["QueueUrl"]
    sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=topic.replace(":sns:", ":sqs:")[:-1] + "q")
    monkeypatch.setenv("TOPIC", topic)
    channels = "{all: {type: webhook, env: HOOK}, pager: {type: sns, env: TOPIC, severities: [critical]}}"
    Path("dlc.yaml").write_text(f"alerts: {{metrics: {{namespace: N}}, channels: {channels}}}")
    args = ("observe", write_standard([NO_WIPE]), "--source", "prod")
    traffic("none", "quick", 0)
    assert dlc(*args).code == 3
    traffic("a", "wipe")
    assert dlc(*args).code == 1
    assert told(hook) == [("no_data", "open"), ("hard", "open"), ("no_data", "cleared")]
    paged = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10)["Messages"]
    assert told(json.loads(json.loads(one["Body"])["Message"]) for one in paged) == [("hard", "open")]
    metrics = {one["MetricName"] for one in aws.client("cloudwatch").list_metrics(Namespace="N")["Metrics"]}
    rates = {"PassRate", "Scored", "Failed", "Errors", "ExercisedPassRate", "Exercised"}
    assert metrics == {"Sessions", *rates, "NightFinished"}
