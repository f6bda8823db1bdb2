"""Why an evaluation cannot carry a release, whatever its figures. Each reason says how to mend it."""

import shlex
from collections.abc import Iterator

import msgspec

from agent_dlc.activities.audit import audit_scorers
from agent_dlc.activities.calibrate.standing import standings
from agent_dlc.activities.evaluate.revisions import outdated
from agent_dlc.checks import Scorers
from agent_dlc.standard.approval import awaited_approvers
from agent_dlc.store.evaluations import Evaluation, Versions


def obstacles(scorers: Scorers, evaluation: Evaluation, agent: str) -> Iterator[str]:
    """`agent` is the version of the agent as it stands."""
    standard = scorers.standard
    folder = shlex.quote(str(standard.folder))
    awaited = list(unapproved(scorers))
    yield from awaited
    if not awaited and not evaluation.approved:
        yield f"the standard was not approved before the evaluation ran: run `dlc evaluate {folder}` again"
    for name, result in audit_scorers(scorers).criteria.items():
        if result.blocking and not result.passed:
            yield f"the scorer of {name} has not passed its audit ({result.problems[0]}): see `dlc audit {folder}`"
    blocking = {scorer.id for scorer in scorers.all if scorer.criterion.blocking}
    for name, standing in standings(scorers, evaluation.judges, evaluation.methods).items():
        if name in blocking and standing.state != "calibrated":
            yield f"the judge of {name} may not block yet; {standing.says}"
    if evaluation.filtered:
        yield f"the evaluation ran only some of the examples: run `dlc evaluate {folder}` with no filter"
    if stale := list(staleness(scorers, evaluation, agent)):
        yield from stale
    elif corrected := [name for name in outdated(scorers, evaluation) if name in blocking]:
        yield (
            f"the check of {', '.join(corrected)} was corrected after these runs were scored: "
            f"run `dlc evaluate {folder}` again"
        )


def unapproved(scorers: Scorers) -> Iterator[str]:
    standard = scorers.standard
    folder = shlex.quote(str(standard.folder))
    for role in awaited_approvers(standard, *scorers.versions):
        flag = "" if role == standard.terms.owner else f" --for {shlex.quote(role)}"
        yield f"the standard is not approved by {role}: run `dlc approve {folder} --by NAME{flag}`, then evaluate again"


def staleness(scorers: Scorers, evaluation: Evaluation, agent: str) -> Iterator[str]:
    standard = scorers.standard
    folder = shlex.quote(str(standard.folder))
    version = evaluation.versions.scorers if scorers.has_version(evaluation.versions.scorers) else scorers.version
    current = msgspec.structs.asdict(Versions(standard.version, standard.test_set_version, version, agent))
    if stale := [name.replace("_", " ") for name, now in current.items() if getattr(evaluation.versions, name) != now]:
        yield f"the {' and '.join(stale)} changed after the evaluation: run `dlc evaluate {folder}` again"
