"""Warnings of what a passed audit can still hide."""

import difflib
from collections.abc import Collection, Iterator, Mapping, Sequence

from agent_dlc.activities.cases import Case
from agent_dlc.checks import Scorer, Scorers, Verdict
from agent_dlc.checks.judged.retrieval import Retrieval
from agent_dlc.checks.names import answers_to, last_part
from agent_dlc.checks.patterns import patterns_in
from agent_dlc.traces import Session
from agent_dlc.traces.secrets import scrubbed_json

_SLIP = 0.85
"""How alike two names must be for one to look like a slip of the other."""


def unseen_tools(scorers: Scorers, in_cases: Collection[str], in_runs: Collection[str]) -> Iterator[str]:
    """A rule on a misspelt tool cannot fire, and a misspelt retriever looks like an agent that never searches."""
    named = {
        (scorer.id, glob): None
        for scorer in scorers.all
        for part in ([scorer.check] if isinstance(scorer.check, Retrieval) else patterns_in(scorer.check))
        for glob in part.tool or ()
        if glob != "*"
    }
    retrieving = {scorer.id for scorer in scorers.all if isinstance(scorer.check, Retrieval)}
    for criterion, glob in named:
        if _fits(glob, in_runs):
            continue
        # A tool that the rule already names is not the one that was meant.
        own = tuple(other for owner, other in named if owner == criterion)
        others = [name for name in {*in_runs, *in_cases} if not answers_to(name, own)]
        if not _fits(glob, in_cases):
            hint = _nearest(glob, others, 0.7)
            so = "it may never find passages" if criterion in retrieving else "that part of the rule may never fire"
            yield f"{criterion}: no run or audit case calls {glob!r}, so {so}{hint}"
        # A slip is easily copied into the cases. But good runs never call a forbidden tool, so absence says little.
        elif hint := _nearest(glob, [name for name in others if name in in_runs], _SLIP):
            yield f"{criterion}: only audit cases call {glob!r}{hint}"


def shared_mistakes(case: Case, verdicts: Mapping[str, Verdict]) -> Iterator[str]:
    for label, given in (("fail", "pass"), ("pass", "fail")):
        wrong = [name for name, verdict in verdicts.items() if (case.expect[name], verdict.status) == (label, given)]
        if len(wrong) > 1:
            yield f"{case.where}: {' and '.join(wrong)} agree on a wrong {given}, so may share a blind spot"


def idle_passes(scorer: Scorer, cases: Sequence[tuple[Case, Verdict]]) -> Iterator[str]:
    """A scorer that failed every run that it is about would pass such an audit."""
    passes = [verdict for case, verdict in cases if case.expect[scorer.id] == verdict.status == "pass"]
    if passes and not any(verdict.exercised for verdict in passes):
        yield f"{scorer.id}: no passing case exercises it; add one that has the step that the rule is about, done right"


def hidden_credentials(scorer: Scorer, cases: Sequence[tuple[Case, Verdict]]) -> Iterator[str]:
    """Audit cases keep their credentials, and spans do not."""
    for case, verdict in cases:
        if verdict.status == "fail":
            as_read = Session.from_json(scrubbed_json(case.session.to_json()).encode())
            if as_read != case.session and scorer.verdict(as_read, case.example).status != "fail":
                yield (
                    f"{scorer.id}: {case.where} fails only while its credential is readable, which in spans it is not;"
                    " write the whole credential in the check, or match its shape"
                )


def _fits(glob: str, names: Collection[str]) -> bool:
    return any(answers_to(name, (glob,)) for name in names)


def _nearest(glob: str, names: list[str], cutoff: float) -> str:
    by_lower = {last_part(name).lower(): name for name in sorted(names)}
    close = difflib.get_close_matches(glob.lower(), by_lower, n=1, cutoff=cutoff)
    return f"; did you mean {by_lower[close[0]]!r}?" if close else ""
