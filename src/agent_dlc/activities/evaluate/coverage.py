"""What an intent's runs must show besides its rates: that its rules came up, and that its regression cases hold."""

from collections.abc import Iterator, Mapping, Sequence

from agent_dlc.standard import Terms
from agent_dlc.store.evaluations import Evaluation, Run

Examples = Mapping[str | int, Sequence[Run]]
"""Runs by their example. One with no example stands alone, under its number."""


def failed_cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> dict[str, list[str]]:
    """For each criterion, the regression cases that must pass it on every run, and failed it."""
    failed: dict[str, list[str]] = {}
    for name, _, criteria in _cases(terms, evaluation, examples):
        for criterion in criteria:
            if any(run.verdicts[criterion].status == "fail" for run in examples[name]):
                failed[criterion] = sorted({*failed.get(criterion, ()), name})
    return failed


def untested_rules(terms: Terms, evaluation: Evaluation, intent: str, examples: Examples) -> Iterator[str]:
    """Why these runs of one intent cannot release it, even if none of them failed."""
    runs = [run for group in examples.values() for run in group]
    blocking = [criterion for criterion in terms.criteria if criterion.blocking]
    idle = [one for one in blocking if not any(run.verdicts[one.id].exercised for run in runs)]
    if len(idle) == len(blocking):
        yield "none of its runs exercised a hard constraint or gate: add one that covers it, or examples that do"
    else:
        for gate in idle:
            if gate.tier == "gate" and intent in (gate.intents or ()):
                yield f"none of its runs exercised the gate {gate.id}: add an example that does"
    yield from dict.fromkeys(wrong for name, wrong in evaluation.misspelt.items() if name in examples)


def untested_cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> Iterator[str]:
    """The regression cases that may have passed only because they never came to their decision."""
    for name, origin, criteria in _cases(terms, evaluation, examples):
        if reason := _case_untested(origin, criteria, examples[name]):
            yield f"the regression case {name} {reason}"


def _cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> Iterator[tuple[str, str, list[str]]]:
    """Each case, with each blocking criterion that it came from, and the criteria that can show that one is kept."""
    for name, case in evaluation.cases.items():
        for origin in case.criteria if name in examples else ():
            if (criterion := terms.criterion(origin)) is None:
                # It may only have been renamed, so the case must pass whichever that is.
                yield name, origin, [one.id for one in terms.criteria if one.blocking]
            elif criterion.blocking:
                yield name, origin, [origin, *case.instead]


def _case_untested(origin: str, criteria: Sequence[str], runs: Sequence[Run]) -> str | None:
    for name in criteria:
        if errors := sum(run.verdicts[name].status == "error" for run in runs):
            return f"could not be scored by {name} on {errors} of its {len(runs)} runs"
    if refused := sum(run.caveat == "replay_refused" for run in runs):
        return (
            f"did not exercise {origin}: {refused} of its {len(runs)} runs made a call that has no recorded "
            "result. Add that result to the case's `replay.calls`"
        )
    if idle := sum(not any(run.verdicts[name].exercised for name in criteria) for run in runs):
        return (
            f"did not exercise {origin} on {idle} of its {len(runs)} runs. Add the `turns` that lead to the "
            "call, or say what should happen instead, under a key of its `expect` that a hard constraint or gate reads"
        )
    return None
