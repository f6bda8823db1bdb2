"""From sessions to scored runs."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence

from agent_dlc.activities.evaluate.caveats import caveat_of
from agent_dlc.checks import Scorers, intent_of
from agent_dlc.hashing import canonical, checksum
from agent_dlc.store.evaluations import Run
from agent_dlc.traces import Session
from agent_dlc.traces.session import NOT_RUN

log = logging.getLogger(__name__)


def score_runs(scorers: Scorers, sessions: Iterable[Session], *, live: bool = False) -> list[Run]:
    """By the deterministic checks. `judge_runs` or `carry_over` gives the other verdicts."""
    return reconciled(scorers, [score_run(scorers, session) for session in sessions], live=live)


def reconciled(scorers: Scorers, scored: list[Run], *, live: bool) -> list[Run]:
    """Runs that were scored one by one, as those of one evaluation."""
    runs = _without_copies(scored)
    # An example's trials share its first trial's intent, so that one bad trial cannot slip into another gate.
    intents: dict[str, str] = {}
    for run in sorted(runs, key=lambda run: (run.caveat == "other_input", run.trial or 0)):
        if run.example is not None:
            intents.setdefault(run.example, run.intent)
    runs = [
        run
        if run.example is None or run.intent == intents[run.example]
        else score_run(scorers, Session.from_json(run.record), intents[run.example])
        for run in runs
    ]
    for run in runs:
        # We asked the questions ourselves, whatever the agent's traces made of them.
        if live and run.caveat in ("other_input", "no_input"):
            run.caveat = None
    return runs


def judge_runs(scorers: Scorers, runs: Sequence[Run]) -> None:
    for caution in scorers.cautions:
        log.warning("%s", caution)
    if scorers.judged:
        examples = scorers.standard.examples
        asked = [(Session.from_json(run.record), examples.get(run.example or ""), run.intent) for run in runs]
        for run, verdicts in zip(runs, scorers.judge(asked, "evaluate"), strict=True):
            run.verdicts |= verdicts


def carry_over(scorers: Scorers, runs: list[Run], stated: Sequence[Run]) -> list[Run]:
    """Keeps what scoring again cannot repeat: a judge may answer otherwise, and masking changes the user's words."""
    for run, old in zip(runs, stated, strict=False):
        run.caveat = old.caveat
        run.verdicts |= {one.id: old.verdicts[one.id] for one in scorers.judged if one.id in old.verdicts}
    return runs


def score_run(scorers: Scorers, session: Session, intent: str | None = None) -> Run:
    example = scorers.standard.examples.get(session.example or "")
    intent = intent or intent_of(scorers.standard.terms, session, example)
    verdicts = scorers.score(session, example, intent, "evaluate")
    return Run(
        session.session,
        session.example,
        session.trial,
        intent,
        # Without what is joined to it later, such as outcomes and prices.
        fingerprint=checksum(canonical([session.session, session.example, session.trial, session.steps])),
        seconds=None if session.ended_by == NOT_RUN else session.seconds,
        cost=session.usage.cost if session.usage else None,
        verdicts=verdicts,
        record=session.to_json().decode(),
        caveat=caveat_of(scorers, session, example),
    )


def _without_copies(runs: list[Run]) -> list[Run]:
    """A run that is given twice counts once. Nothing tells equal records with no id and no trial from copies."""
    seen: defaultdict[str, list[str]] = defaultdict(list)
    kept = []
    for run in runs:
        if run.record not in seen[run.fingerprint]:
            seen[run.fingerprint].append(run.record)
            kept.append(run)
    if len(kept) < len(runs):
        log.warning(
            "%d runs were given twice, and count once. If they are separate runs, give each a `session` or a `trial`",
            len(runs) - len(kept),
        )
    return kept
