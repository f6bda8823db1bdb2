"""The judge stage: model judges on a sample of sessions, and rates that allow for it."""

from collections.abc import Iterator, Sequence

import msgspec

from agent_dlc.activities.observe.run import Run
from agent_dlc.activities.observe.scoring import score
from agent_dlc.activities.observe.watched import count_watched
from agent_dlc.checks.base import NOT_EXERCISED, PASS, Verdict
from agent_dlc.stats import Exercised, Tally
from agent_dlc.stats.rates import wilson
from agent_dlc.store.production import VerdictCounts, awaiting_judges, draw_sample
from agent_dlc.store.sessions import Revision, load_observed

JUDGED_A_BATCH = 20


class Judged(msgspec.Struct):
    sessions: int


def judge_sample(run: Run, rate: float) -> Judged:
    """Draws from the sessions that await judges, and judges those drawn, also by a run that was stopped."""
    writer, result = run.writer, Judged(0)
    if run.full:
        count_watched(writer)  # From here on, what `watch` read counts as this run's.
    if not run.scorers.judged:
        return result
    with writer.lock(), writer.workspace.write() as con:
        draw_sample(con, writer.standard, writer.basis, rate, writer.config.observe.floor)
    while True:
        with writer.lock():
            with writer.workspace.read() as con:
                names = awaiting_judges(con, writer.standard, writer.basis, JUDGED_A_BATCH)
                drawn = [one for name in names if (one := load_observed(con, writer.standard, name))]
            if not drawn:
                return result
            judged = writer.scorers.judge([(one.session, None, one.intent) for one in drawn], "observe")
            for one, verdicts in zip(drawn, judged, strict=True):
                # All are stored as of today's checks, and a check may have been revised while the session waited.
                one.verdicts = score(writer.scorers, Revision(one.session, one.revision, "")).verdicts | verdicts
            with writer.workspace.write() as con:
                writer.save(con, drawn)
        writer.totals.scored.update(names)
        result.sessions += len(drawn)


def tally(counts: Sequence[VerdictCounts], *, sampled: bool) -> Tally:
    """The counts are of real verdicts. A sample's rate is weighted, with its interval at Kish's effective size."""
    result = Tally.of(_verdicts(counts))
    if sampled:
        _weigh(result, counts)
        _weigh(result.exercised, [one._replace(passed=one.passed - one.unexercised) for one in counts])
    return result


def _weigh(result: Tally | Exercised, counts: Sequence[VerdictCounts]) -> None:
    runs = [
        (one.weight or 0, one.examples * one.passed, one.examples * (one.passed + one.fail + one.error))
        for one in counts
    ]
    total = sum(weight * scored for weight, _, scored in runs)
    if total and any(weight != 1 for weight, _, scored in runs if scored):
        result.rate = sum(weight * passed for weight, passed, _ in runs) / total
        result.interval = wilson(result.rate, total**2 / sum(weight**2 * scored for weight, _, scored in runs))


def _verdicts(counts: Sequence[VerdictCounts]) -> Iterator[list[Verdict]]:
    for one in counts:
        verdicts = [PASS] * (one.passed - one.unexercised) + [NOT_EXERCISED] * one.unexercised
        verdicts += [Verdict("fail")] * one.fail + [Verdict("error")] * one.error + [Verdict("na")] * one.na
        yield from [verdicts] * one.examples
