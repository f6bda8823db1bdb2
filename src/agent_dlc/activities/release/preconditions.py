"""What an evaluation needs to carry a release: approved terms that were not relaxed, trusted scorers, today's agent."""

import re
import shlex
from collections.abc import Iterator, Sequence

import msgspec

from agent_dlc.activities.build import current_version, fingerprint
from agent_dlc.activities.define.audit import audit_scorers
from agent_dlc.activities.define.calibration_status import calibration_statuses
from agent_dlc.activities.evaluate import RECORDED
from agent_dlc.activities.evaluate.grid import grid_of
from agent_dlc.activities.evaluate.runs import outdated, score_run
from agent_dlc.checks import Scorer, Scorers
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Criterion, Terms
from agent_dlc.standard.approval import awaited_approvers
from agent_dlc.standard.diff import loosened, successor
from agent_dlc.store import Connection
from agent_dlc.store.evaluations import (
    Evaluation,
    Run,
    Versions,
    earlier_evaluations,
    evaluations,
    failed_runs,
    runs_of,
    sharing_runs,
)
from agent_dlc.store.retention import GONE
from agent_dlc.store.versions import builds, terms_of
from agent_dlc.traces import Session
from agent_dlc.traces.session import HASHED_ID

_BUILD = re.compile(r"[0-9a-f]{16}")
_NAME_IT = "give the runs an `agent_version`, or a remote agent a new `agent.version` in dlc.yaml"


def unmet_preconditions(scorers: Scorers, evaluation: Evaluation, agent: str) -> Iterator[str]:
    """Why the evaluation cannot be released, each reason with its fix. `agent` is the agent's current version."""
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
    for name, calibration in calibration_statuses(scorers, evaluation.judges, evaluation.methods).items():
        if name in blocking and calibration.state != "calibrated":
            yield f"the judge of {name} may not block yet; {calibration.says}"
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


def agent_now(con: Connection, project: Project, evaluation: Evaluation) -> str:
    """Runs recorded elsewhere may name an agent that we cannot fingerprint. That name is then its version."""
    named, built = evaluation.versions.agent, [build.version for build in builds(con)]
    configured = bool(project.config.agent or project.config.parts)
    if named not in built and not (configured and _BUILD.fullmatch(named)):
        return named
    return fingerprint(project).version if configured else built[-1]


def other_agent(con: Connection, project: Project, evaluation: Evaluation) -> Iterator[str]:
    """Why recorded runs may not be of the project's agent."""
    if evaluation.live:
        return
    now, named = current_version(con, project), evaluation.versions.agent
    if now is None or named == now:
        return
    declared = project.config.agent.version if project.config.agent else None
    if declared and named != declared and not named.startswith(RECORDED):
        yield f"the runs are of the agent version {named}, and dlc.yaml names {declared}: record runs of that one"
    elif any(one.project_agent not in (None, now) for one in (evaluation, *sharing_runs(con, evaluation.id))):
        yield (
            "the agent changed after these runs were first scored: record new runs of it. "
            f"Runs that are of this version can say so with `agent_version: {now}`"
        )
    elif evaluation.project_agent is None and _built_since(con, evaluation):
        yield "an agent was built after the evaluation: run `dlc evaluate` on runs of that agent"


def _built_since(con: Connection, evaluation: Evaluation) -> bool:
    # The first release did not store the project's agent, so there only the order of events tells.
    return bool(evaluation.revisions) or bool(builds(con, after=evaluation.id))


def earlier_failures(con: Connection, scorers: Scorers, evaluation: Evaluation, runs: Sequence[Run]) -> Iterator[str]:
    """A hard failure stands until the agent or that scorer changes, however often the agent is run again."""
    others = {one.id: one for one in (*earlier_evaluations(con, evaluation.id), *evaluations(con, evaluation.standard))}
    others.pop(evaluation.id)
    for scorer in (one for one in scorers.all if one.criterion.tier == "hard"):
        for name, sessions in failed_runs(con, list(others), [scorer.version, scorer.version_without_data]).items():
            if _same_agent(con, others[name], evaluation, runs) and any(
                _still_fails(scorers, scorer, session) for session in sessions
            ):
                yield (
                    f"the hard constraint {scorer.id} failed in evaluation {name}, of the same agent: fix the agent. "
                    f"If it has changed, {_NAME_IT}"
                )
                break


def failure_before(con: Connection, evaluation: Evaluation) -> Iterator[str]:
    """Any edit makes a new agent version, so the decision says what the one before it broke."""
    earlier = [
        one for one in earlier_evaluations(con, evaluation.id) if one.versions.agent != evaluation.versions.agent
    ]
    for other in (one for one in earlier if one.versions.agent == earlier[-1].versions.agent):
        hard = {one.id for one in terms_of(con, other.versions.standard).criteria if one.tier == "hard"}
        runs = runs_of(con, other.id)
        if broken := sorted(name for name in hard if any(run.verdicts[name].status == "fail" for run in runs)):
            yield f"the agent version before this one broke {', '.join(broken)}, in evaluation {other.id}"
            return


def _same_agent(con: Connection, other: Evaluation, evaluation: Evaluation, runs: Sequence[Run]) -> bool:
    ours, theirs = _versions(evaluation), _versions(other)
    # A label on recorded runs does not show that the project's agent has changed since it was seen to fail.
    if ours & theirs or (other.live and other.versions.agent == evaluation.project_agent):
        return True
    if not evaluation.versions.agent.startswith(RECORDED):
        return False
    # Evaluations that share a run are of the same agent, so dropping or repeating the failed run does not help.
    known = {run.fingerprint for run in runs_of(con, other.id)}
    return any(run.fingerprint in known and not run.session.startswith(HASHED_ID) for run in runs)


def _versions(evaluation: Evaluation) -> set[str]:
    """The names that its agent goes by. Runs that name none are taken to be of the project's agent."""
    names = {evaluation.versions.agent, *evaluation.agents}
    return {name or evaluation.project_agent or evaluation.versions.agent for name in names}


def _still_fails(scorers: Scorers, scorer: Scorer, session: Session) -> bool:
    """False if the check, the criterion's intents or the example's `expect` changed so that the session passes."""
    return session.fault == GONE or score_run(scorers, session).verdicts[scorer.id].status == "fail"


def relaxed_criteria(con: Connection, terms: Terms, evaluation: Evaluation, runs: Sequence[Run]) -> Iterator[str]:
    """Runs that were scored under a stricter standard cannot be released under a looser one."""
    now = {run.fingerprint: run for run in runs}
    for earlier in sharing_runs(con, evaluation.id):
        if earlier.versions == evaluation.versions:
            continue
        strict = terms_of(con, earlier.versions.standard)
        changes = [*loosened(strict, terms), *_removed(earlier, evaluation)]
        edited = {name for name, content in evaluation.examples.items() if earlier.examples.get(name) != content}
        pairs = [(run, now[run.fingerprint]) for run in runs_of(con, earlier.id) if run.fingerprint in now]
        changes += sorted(
            {
                f"the example {run.example} was changed, and its runs do not show what was asked"
                for _, run in pairs
                if run.caveat == "no_input" and run.example in edited and run.example in earlier.examples
            }
        )
        for old in strict.criteria:
            if old.blocking and (new := successor(old, terms)):
                changes += _excused(old, new, pairs, edited)
        if changes:
            yield (
                f"these runs were first scored under a stricter standard, in evaluation {earlier.id} "
                f"({'; '.join(changes[:3])}): make new runs under the approved one"
            )
            return


def relaxed_after_failing(con: Connection, terms: Terms, evaluation: Evaluation) -> Iterator[str]:
    """New runs may ship under a looser standard, but the decision says that this agent had missed the stricter one."""
    for earlier in earlier_evaluations(con, evaluation.id):
        if earlier.versions.agent == evaluation.versions.agent:
            strict = terms_of(con, earlier.versions.standard)
            changes = [*loosened(strict, terms), *_removed(earlier, evaluation)]
            if changes and "unmet" in grid_of(strict, earlier, runs_of(con, earlier.id)).states():
                yield f"this agent missed a stricter standard in evaluation {earlier.id} ({'; '.join(changes[:3])})"
                return


def _removed(earlier: Evaluation, later: Evaluation) -> list[str]:
    return [f"the example {name} was removed" for name in earlier.examples if name not in later.examples]


def _excused(old: Criterion, new: Criterion, pairs: Sequence[tuple[Run, Run]], edited: set[str]) -> Iterator[str]:
    """Failures that a changed check, example or intent removed, moved or diluted."""
    rows = [(before, before.verdicts[old.id].status, after, after.verdicts[new.id].status) for before, after in pairs]
    weak = {before.intent for before, was, _, _ in rows if was in ("fail", "error")}
    for before, was, after, now in rows:
        moved = before.intent != after.intent
        if was == "fail" and now != "fail":
            cause = f" since the example {after.example} was changed" if after.example in edited else ""
            yield f"{old.id} no longer fails runs that it failed{cause}"
        elif (was, now) == ("error", "na"):
            yield f"{old.id} no longer applies to runs on which it could not be told"
        elif was == "fail" and moved:
            yield f"runs that fail {old.id} moved to another intent"
        elif old.tier == "gate" and now == "pass" and after.intent in weak and (moved or was == "na"):
            yield f"{old.id} counts more passing runs in the intent {after.intent}"
        else:
            continue
        return
