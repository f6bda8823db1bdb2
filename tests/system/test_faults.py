"""After any fault and a second run, the workspace is that of an undisturbed run. DLC_TEST_KILLS sets how many kills."""

import os
import random

import pytest

from agent_dlc.store import Workspace
from tests.builders import call, says, user
from tests.disturbance import COMMANDS, again, facts, kill, prepare, run, start, warned
from tests.production import turn

KILLS = -(-int(os.environ.get("DLC_TEST_KILLS", "12")) // len(COMMANDS))
each_command = pytest.mark.parametrize("name", COMMANDS)


@pytest.fixture(scope="module")
def templates(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("templates"))


@pytest.fixture
def fresh(templates, tmp_path):
    return lambda name: again(templates[name], tmp_path / "project")


@each_command
def test_kill_9(fresh, name):
    dice, command = random.Random(name), COMMANDS[name]
    _, seconds = run(project := fresh(name), command)
    expected, killed = facts(project), 0
    assert expected[{"evaluate": "runs", "observe": "alerts", "feedback": "tickets"}[name]]
    while killed < KILLS:
        killed += kill(fresh(name), command, after := dice.uniform(0, seconds))
        # Observe exits 3 when the only news is that the run before it was killed.
        assert run(project, command)[0] in ((0, 1, 3) if name == "observe" else (0, 1)), warned(project)
        assert facts(project) == expected, f"killed after {after:.3f} s"


@each_command
def test_a_full_disk(fresh, name):
    run(project := fresh(name), command := COMMANDS[name])
    expected, size, refused = facts(project), (project / ".dlc/store.duckdb").stat().st_size, 0
    for most in (1000, 10_000, 40_000, size // 4, size // 2, size - 1):
        code, _ = run(fresh(name), command, most)
        assert "Traceback" not in warned(project), most
        refused += code in (2, 3)
        assert run(project, command)[0] in (0, 1), (most, warned(project))
        # A run that could not store what it read alerts on that, and the next run clears the alert.
        assert facts(project) | {"cleared_notices": []} == expected, most
    assert refused


@each_command
def test_two_at_once(fresh, name):
    run(project := fresh(name), command := COMMANDS[name])
    expected = facts(project)
    both = [start(fresh(name), command), start(project, command)]
    for process in both:
        process.join()
    assert {process.exitcode for process in both} <= {0, 1}, warned(project)
    assert facts(project) == expected


@pytest.mark.parametrize("attempts", [1, 3])
def test_throttling_and_5xx_in_mid_read(fresh, aws, strict_aws, monkeypatch, attempts):
    for number in range(9):
        aws.put_object("traces", f"{number}.jsonl", [{"steps": [user(str(number)), call("wipe"), says()]}])
        aws.put_logs(f"group-{number % 3}", turn(f"s{number // 3}", f"t{number}", "pay", at=100 * number))
    sources = ["s3://traces", *(f"cloudwatch://group-{number}" for number in range(3))]
    command = ["observe", "standard", *(f"--source={uri}" for uri in sources)]
    run(project := fresh("observe"), command)
    expected, dice = facts(project), random.Random(attempts)
    faults = {
        "GET": [(503, b"<Error><Code>SlowDown</Code></Error>"), (500, b""), (200, b"{", 99)],
        "POST": [(400, {"__type": "ThrottlingException"}), (503, {"__type": "ServiceUnavailableException"})],
    }
    strict_aws.answer = lambda request: dice.choice(faults[request.command]) if dice.random() < 0.3 else None
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", str(attempts))
    assert run(fresh("observe"), command)[0] in (1, 3)
    assert "Traceback" not in warned(project)
    strict_aws.answer = lambda request: None
    run(project, command)
    found = facts(project)
    # A session that was read in part has an earlier revision too. Cursors hold the time of reading.
    for table in ("findings", "finding_sessions", "fragments", "quarantine"):
        assert found[table] == expected[table]
    assert len(found["observed"]) == len(expected["observed"]) == 12
    assert standing(project) == 12


def standing(project):
    with Workspace(project / ".dlc").read() as con:
        return con.execute("SELECT count(*) FROM analysis.verdicts WHERE status = 'fail'").fetchall()[0][0]
