"""What an intent's runs must show besides its rates: that its rules came up, and that its regression cases hold."""

from collections.abc import Iterator, Mapping, Sequence

from agent_dlc.standard import Terms
from agent_dlc.store.evaluations import Case, Evaluation, Run

Examples = Mapping[str | int, Sequence[Run]]
"""Runs by their example. One with no example stands alone, under its number."""


def failed_cases(terms: Terms, evaluation: Evaluation, examples: Examples) -> dict[str, list[str]]:
    """For each criterion, the regression cases that must pass it on every run, and failed it."""
    failed: dict[str, list[str]] = {}
    for name, case, runs in _cases(evaluation, examples):
        for criterion in _held_to(terms, case):
            if any(run.verdicts[criterion].status == "fail" for run in runs):
                failed.setdefault(criterion, []).append(name)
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
    for name, case, group in _cases(evaluation, examples):
        if reason := _case_untested(terms, case, group):
            yield f"the regression case {name} {reason}"


def _cases(evaluation: Evaluation, examples: Examples) -> Iterator[tuple[str, Case, Sequence[Run]]]:
    return ((name, case, examples[name]) for name, case in evaluation.cases.items() if name in examples)


def _held_to(terms: Terms, case: Case) -> list[str]:
    if case.criterion is None:
        return []
    if origin := terms.criterion(case.criterion):
        return [origin.id, *case.instead] if origin.blocking else []
    # Its criterion may only have been renamed, so it must pass whichever that is.
    return [criterion.id for criterion in terms.criteria if criterion.blocking]


def _case_untested(terms: Terms, case: Case, runs: Sequence[Run]) -> str | None:
    if not (criteria := _held_to(terms, case)):
        return None
    for name in criteria:
        if errors := sum(run.verdicts[name].status == "error" for run in runs):
            return f"could not be scored by {name} on {errors} of its {len(runs)} runs"
    if refused := sum(run.caveat == "replay_refused" for run in runs):
        return (
            f"did not exercise {case.criterion}: {refused} of its {len(runs)} runs made a call that has no recorded "
            "result. Add that result to the case's `replay.calls`"
        )
    if idle := sum(not any(run.verdicts[name].exercised for name in criteria) for run in runs):
        return (
            f"did not exercise {case.criterion} on {idle} of its {len(runs)} runs. Add the `turns` that lead to the "
            "call, or say what should happen instead, under a key of its `expect` that a hard constraint or gate reads"
        )
    return None
