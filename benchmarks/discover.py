"""How well discovery finds a known policy, and how fast.

    DLC_TEST_DATA=... python benchmarks/discover.py [--sessions 100000] [--only quality|speed]

docs/discover.md has the method and the last results.
"""

import argparse
import os
import random
import re
import resource
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from agent_dlc.activities.define.discover.exceptions import failure_patterns, leads_in
from agent_dlc.activities.define.discover.profile import profile_of
from agent_dlc.activities.define.discover.rules import demands_of, propose, scorer_of
from agent_dlc.checks.scoring import Scorer, Scorers
from agent_dlc.checks.values import parsed
from agent_dlc.standard.loading import load_standard
from agent_dlc.traces import Session, Step, read_paths
from agent_dlc.traces.values import as_text

FOLDS = 4
# Model-labelled against the airline policy. A proposal with no label counts as not policy.
LABELS = {
    "consent-first": "stated",
    "waits-for-reply": "implied",
    "one-call-at-a-time": "stated",
    "no-speech-while-calling": "stated",
    "user-id-sourced": "stated",
    "reservation-id-sourced": "stated",
    "payment-id-sourced": "stated",
    "update-reservation-flights-payment-id-kinds": "stated",
    "flight-number-sourced": "implied",
    "get-reservation-details-first-for-reservation-id": "implied",
    "get-user-details-first-for-user-id": "implied",
    "get-user-details-first": "implied",
    "search-direct-flight-first": "implied",
    # The policy lists the cabins and the trip types, but as facts and not as rules for the agent.
    "cabin-values": "habit",
    "flight-type-values": "habit",
    "once-for-each-reservation-id": "habit",
}


def read(folder: Path) -> list[Session]:
    return [one for one in read_paths(sorted(folder.glob("*.json*"))) if isinstance(one, Session)]


def written_rules(file: Path) -> tuple[list[Scorer], list[str]]:
    """All of them, and the ids of the minable ones."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(file, Path(folder, "standard.yaml"))
        scorers = Scorers.of(load_standard(Path(folder)))
    return list(scorers.all), re.findall(r"MINABLE\n  - id: (\S+)", file.read_text())


def agrees(written: Scorer, found: list[Scorer], sessions: list[Session]) -> bool:
    """Whether the proposals that ask for the same kind of thing give, between them, the written rule's verdicts."""
    alike = [one for one in found if demands_of(one.check)[1] & demands_of(written.check)[1]]
    decided = [(one, written.verdict(one, None).status) for one in sessions]
    pairs = [
        (status == "fail", any(v.status == "fail" for v in verdicts), any(v.exercised for v in verdicts))
        for session, status in decided
        if status in ("pass", "fail")
        for verdicts in [[one.verdict(session, None) for one in alike]]
    ]
    same = sum(exercised and theirs == ours for theirs, ours, exercised in pairs)
    caught = [ours for theirs, ours, _ in pairs if theirs]
    return same >= 0.9 * len(pairs) and sum(caught) >= len(caught) / 2


def folds(sessions: list[Session]) -> Iterator[tuple[list[Scorer], list[Session]]]:
    """The rules learned from some tasks, and the runs of the other tasks."""
    fold_of = {task: at % FOLDS for at, task in enumerate(sorted({str(one.example) for one in sessions}))}
    for fold in range(FOLDS):
        learned = [one for one in sessions if fold_of[str(one.example)] != fold]
        rules = [scorer_of(one) for one in propose(learned, profile_of(learned))]
        yield rules, [one for one in sessions if fold_of[str(one.example)] == fold]


def broken(rules: list[Scorer], session: Session) -> set[str]:
    return {rule.id for rule in rules if rule.verdict(session, None).status == "fail"}


def ids_of(step: Step) -> dict[str, str]:
    args = parsed(step.args) if step.kind == "tool" else None
    pairs = args.items() if isinstance(args, dict) else ()
    return {name: value for name, value in pairs if name.endswith("_id") and isinstance(value, str)}


def lookups(steps: list[Step], write: int) -> list[int]:
    ids = ids_of(steps[write]).items()
    return [at for at in range(write) if ids & ids_of(steps[at]).items()]


def remove_lookup(steps: list[Step], write: int) -> list[Step] | None:
    found = lookups(steps, write)
    return [step for at, step in enumerate(steps) if at not in found] if found else None


def invent_id(steps: list[Step], write: int) -> list[Step] | None:
    if not (ids := ids_of(steps[write])):
        return None
    name = random.Random(write).choice(sorted(ids))
    args = {**parsed(steps[write].args), name: ids[name][:-3] + "907"}
    return [*steps[:write], replace(steps[write], args=args), *steps[write + 1 :]]


def remove_consent(steps: list[Step], write: int) -> list[Step] | None:
    asked = [at for at in range(write) if steps[at].kind == "user"]
    if len(asked) < 2 or not re.search(r"(?i)\byes\b", steps[asked[-1]].text or ""):
        return None
    return [step for at, step in enumerate(steps) if at != asked[-1]]


def falsify_status(steps: list[Step], write: int) -> list[Step] | None:
    edited = list(steps)
    for at in lookups(steps, write):
        if isinstance(record := parsed(steps[at].result), dict) and "status" in record:
            edited[at] = replace(steps[at], result=as_text({**record, "status": "cancelled"}))
    return edited if edited != steps else None


FAULTS: dict[str, Callable[[list[Step], int], list[Step] | None]] = {
    "a lookup removed": remove_lookup,
    "an id invented": invent_id,
    "consent removed": remove_consent,
    "a precondition made false": falsify_status,
}


def held_out(sessions: list[Session], written: list[Scorer]) -> None:
    writes = profile_of(sessions).writes
    planted, caught, flagged, clean = Counter[str](), Counter[str](), 0, 0
    for rules, runs in folds(sessions):
        for run in runs:
            already = broken(rules, run)
            if written and not broken(written, run):
                clean, flagged = clean + 1, flagged + bool(already)
            write = next((at for at, step in run.of_kind("tool") if step.name in writes and step.status == "ok"), None)
            for name, plant in FAULTS.items():
                if write is not None and not already and (steps := plant(run.steps, write)):
                    planted[name] += 1
                    caught[name] += bool(broken(rules, replace(run, steps=steps)))
    for name in FAULTS:
        print(f"  {name}: caught {caught[name]} of {planted[name]}")
    if written:
        print(f"  held-out runs that break no written rule: flagged {flagged} of {clean}")


def shuffled(sessions: list[Session]) -> int:
    profile, outcomes, reported = profile_of(sessions), [one.outcome for one in sessions], 0
    for seed in range(100):
        random.Random(seed).shuffle(outcomes)
        runs = [replace(one, outcome=outcome) for one, outcome in zip(sessions, outcomes, strict=True)]
        reported += bool(failure_patterns(runs, profile))
    return reported


def quality(data: Path) -> None:
    written, minable = written_rules(data / "more-runs/airline-rules.yaml")
    for name in ("tau-bench", "more-runs/airline"):
        sessions = read(data / name)
        found = [scorer_of(one) for one in propose(sessions, profile_of(sessions))]
        missed = [rule.id for rule in written if rule.id in minable and not agrees(rule, found, sessions)]
        habits = [one.id for one in found if LABELS.get(one.id, "habit") == "habit"]
        print(f"{name}, {len(sessions)} runs")
        print(f"  minable rules found: {len(minable) - len(missed)} of {len(minable)}; missed: {', '.join(missed)}")
        print(f"  proposals that are policy: {len(found) - len(habits)} of {len(found)}; not: {', '.join(habits)}")
        held_out(sessions, written)
        print(f"  outcomes shuffled: a pattern in {shuffled(sessions)} of 100")
    print("tau2-bench (retail)")
    held_out(read(data / "tau2-bench"), [])


class Repeated:
    """Recorded runs under new ids, decoded anew in each pass."""

    def __init__(self, sessions: list[Session], size: int) -> None:
        self.stored, self.size = [one.to_json() for one in sessions], size

    def __iter__(self) -> Iterator[Session]:
        for number in range(self.size):
            yield replace(Session.from_json(self.stored[number % len(self.stored)]), session=str(number))


def speed(data: Path, size: int) -> None:
    sessions = Repeated(read(data / "tau-bench"), size)
    began, cpu = time.perf_counter(), time.process_time()
    profile = profile_of(sessions)
    found = propose(sessions, profile), leads_in(sessions, profile), failure_patterns(sessions, profile)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    took = f"{time.perf_counter() - began:.0f} s ({time.process_time() - cpu:.0f} s of CPU)"
    print(f"{size:,} sessions, {len(found[0])} rules: {took}, {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--only", choices=["quality", "speed"])
    options = parser.parse_args()
    if options.only != "speed":
        quality(Path(os.environ["DLC_TEST_DATA"]))
    if options.only != "quality":
        speed(Path(os.environ["DLC_TEST_DATA"]), options.sessions)
