"""Terms are fixed before the run: noticing a standard that was eased once a result was known."""

from collections.abc import Iterator, Sequence

from agent_dlc.activities.evaluate.grid import grid_of
from agent_dlc.standard import Criterion, Terms
from agent_dlc.standard.diff import loosened, successor
from agent_dlc.store import Connection
from agent_dlc.store.evaluations import Evaluation, Run, forerunners, runs_of, sharing_runs
from agent_dlc.store.standards import terms_of


def moved_goalposts(con: Connection, terms: Terms, evaluation: Evaluation, runs: Sequence[Run]) -> Iterator[str]:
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


def eased_after_failing(con: Connection, terms: Terms, evaluation: Evaluation) -> Iterator[str]:
    """New runs may ship under a looser standard, but the decision says that this agent had missed the stricter one."""
    for earlier in forerunners(con, evaluation.id):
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
