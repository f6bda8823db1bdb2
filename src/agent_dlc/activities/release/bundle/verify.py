"""Checking a bundle: its hashes, then its verdicts, then its decision."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from agent_dlc.activities.evaluate import engine_version
from agent_dlc.activities.evaluate.exports import differences
from agent_dlc.activities.evaluate.runs import carry_over, described, score_runs
from agent_dlc.activities.release import Decision, decision_of
from agent_dlc.activities.release.bundle import layout
from agent_dlc.activities.release.manifest import Manifest, manifest_of
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.store.decisions import NotTested, Outcome
from agent_dlc.store.evaluations import Versions


class Verification(msgspec.Struct):
    verified: bool = False
    digest: str = ""
    problems: list[str] = []
    decision: Outcome | None = None
    """Given, like what follows, only if the bundle verifies."""
    standard: str | None = None
    versions: Versions | None = None
    runs: int | None = None
    notes: list[str] = []

    @property
    def exit_code(self) -> Exit:
        return Exit.MET if self.verified else Exit.NOT_MET


def verify(bundle: Path, expect: str | None = None, *, allow_code: bool = False) -> Verification:
    """Checks the bundle. `expect` is its digest, which the reader should get separately from the bundle."""
    try:
        index = layout.read_index(bundle)
    except layout.DamagedError as damage:
        return Verification(problems=[str(damage)])
    result = Verification(digest=layout.sha256(bundle / layout.INDEX), problems=[*layout.changed_files(bundle, index)])
    if expect is not None and expect.strip().lower().removeprefix("sha256:") != result.digest:
        result.problems.append(f"{layout.INDEX} is not the one expected: its digest is not {expect!r}")
    if result.problems:
        return result
    try:
        contents = layout.read_contents(bundle)
    except InputError as unreadable:
        result.problems.append(str(unreadable))
        return result
    if layout.runs_code(contents.standard.terms) and not allow_code:
        raise InputError(
            f"{bundle} has Python checks, and verifying it runs them. "
            f"Read {bundle / layout.STANDARD}, and if you trust it, add --allow-code"
        )
    result.problems += _inconsistencies(bundle, contents)
    if contents.evaluation.engine != engine_version():
        result.notes.append("another release of agent-dlc first scored these runs")
    if judged := ", ".join(contents.evaluation.judges):
        result.notes.append(f"no judge was asked again: the verdicts on {judged} are taken as they are recorded")
    if not result.problems:
        result.verified, result.decision, result.runs = True, contents.decision.decision, len(contents.runs)
        result.standard, result.versions = contents.standard.name, contents.evaluation.versions
    return result


def _inconsistencies(bundle: Path, contents: layout.BundleContents) -> Iterator[str]:
    # A copy, so that a Python check leaves nothing behind in the bundle.
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(bundle / layout.STANDARD, Path(scratch, layout.STANDARD))
        try:
            scorers = Scorers.of(replace(contents.standard, folder=folder))
            yield from list(_other_versions(scorers, contents)) or _other_results(bundle, scorers, contents)
        except InputError as unusable:
            yield str(unusable).replace(scratch, str(bundle))


def _other_versions(scorers: Scorers, contents: layout.BundleContents) -> Iterator[str]:
    standard, evaluation = scorers.standard, contents.evaluation
    for files, found, stated in (
        (f"{layout.STANDARD}/standard.yaml", [standard.version], evaluation.versions.standard),
        (
            f"the test set (golden, regression or {layout.PROMOTED})",
            [standard.test_set_version],
            evaluation.versions.test_set,
        ),
        (f"a check in {layout.STANDARD}/", scorers.versions, evaluation.versions.scorers),
    ):
        if stated not in found:
            yield f"{files} is not the version that {layout.EVALUATION} names"
    named = (evaluation.standard, set(evaluation.examples), set(evaluation.axes))
    if named != (standard.name, set(standard.examples), {scorer.id for scorer in scorers.all}):
        yield f"{layout.EVALUATION} names another standard, or other examples or criteria, than the bundle holds"


def _other_results(bundle: Path, scorers: Scorers, contents: layout.BundleContents) -> Iterator[str]:
    terms, runs = scorers.standard.terms, carry_over(scorers, score_runs(scorers, contents.sessions), contents.runs)
    for difference in differences(contents.runs, runs):
        yield f"{layout.VERDICTS} does not follow from {layout.RUNS}: {difference}"
    evaluation = described(scorers, contents.evaluation)
    stated, again = contents.decision, decision_of(scorers, terms, evaluation, runs, contents.grounds)
    if _without_wording(stated) != _without_wording(again):
        found = again.decision if again.decision != stated.decision else "other routes, versions or attempts"
        yield f"{layout.DECISION} says {stated.decision}, and the evidence gives {found} ({again.reasons[0]})"
    if layout.read_json(bundle, layout.MANIFEST, Manifest) != manifest_of(terms, stated):
        yield f"{layout.MANIFEST} does not follow from {layout.DECISION}"


def _without_wording(decision: Decision) -> Decision:
    """Without its wording, which may change between releases, and its id, which depends on the wording."""
    intents = {name: msgspec.structs.replace(intent, reasons=[]) for name, intent in decision.intents.items()}
    return msgspec.structs.replace(decision, id="", reasons=[], notes=[], intents=intents, not_tested=NotTested())
