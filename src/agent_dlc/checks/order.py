"""The check that one step comes before another."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

from msgspec.structs import replace

from agent_dlc.checks.base import CannotTell, Edits, Stepwise, Verdict
from agent_dlc.checks.evidence import Scene
from agent_dlc.checks.patterns import Earlier, Matches, Pattern, did, evidence_at
from agent_dlc.checks.steps import unless_in_doubt
from agent_dlc.checks.synthetic import of_one_message, with_unrelated_steps, without
from agent_dlc.standard import Example
from agent_dlc.traces import Session, Step

Tie = tuple[tuple[str, str], ...]
"""One value for each path in `same`. With no `same` it is empty, and every step has it."""


class Before(Stepwise):
    """Fails when a `then` step has no `first` step that finished before it."""

    key = "before"
    first: Earlier
    """If it matches the user's messages, only their latest counts: an earlier yes was to something else."""
    then: Pattern
    once: bool = False
    """Each `first` step allows only one successful `then` step."""

    def needed(self) -> Iterable[str]:
        return map(evidence_at, self.first.same) if self.then.kind == "tool" else ()

    def score(self, session: Session, example: Example | None) -> Verdict:
        scene = Scene(session, example)
        thens = self.then.find(scene)
        offences = Matches(uncaptured=thens.uncaptured)
        if not thens.possible:
            return unless_in_doubt(offences, exercised=False)
        licences = _Licences(self, scene)
        for then in thens.possible:
            try:
                if not licences.take(then):
                    if then in thens.unsure:
                        raise CannotTell(thens.unsure[then])
                    offences.sure.append(then)
            except CannotTell as unknown:
                offences.unsure[then] = str(unknown)
        if offences.sure:
            again = ", counting each once" if self.once else ""
            reason = f"{did(session, offences.sure)} before {self.first}{self.first.tie}{again}"
            return scene.failure(reason, offences.sure)
        return unless_in_doubt(offences, exercised=bool(thens.sure))

    def harmless_edits(self, session: Session) -> Edits:
        return with_unrelated_steps(self, session.steps)

    def harmful_edits(self, session: Session, example: Example | None) -> Edits:
        def thens(steps: list[Step]) -> list[int]:
            return self.then.find(Scene(replace(session, steps=steps), example)).sure

        steps = session.steps
        if not of_one_message(self.then) or not (found := thens(steps)):
            return
        # Each edit must leave a step that the rule is about.
        yield from ((edit, edited) for edit, edited in without(self.first, steps) if thens(edited))
        moved = replace(steps[found[0]], message=None, started=None, ended=None)
        swapped = [moved, *steps[: found[0]], *steps[found[0] + 1 :]]
        if 0 in thens(swapped):
            yield f"moved {moved.name} to the start", swapped


class _Licences:
    """The `first` steps of one run, by what they are tied to."""

    def __init__(self, check: Before, scene: Scene) -> None:
        self.check, self.scene = check, scene
        self.by_tie: defaultdict[Tie, list[int]] = defaultdict(list)
        self.firsts = self.check.first.find(self.scene, demanded=True)
        for first in self.firsts.sure:
            try:
                for tie in self._ties(self.check.first.offered(self.scene, self.check.then, first)):
                    self.by_tie[tie].append(first)
            except CannotTell as unknown:
                self.firsts.unsure[first] = str(unknown)
        self.unsure = sorted(self.firsts.unsure)

    def take(self, then: int) -> bool:
        ties = self._ties(self.check.first.wanted(self.scene, self.check.then, then))
        found = {tie: self._latest(self.by_tie[tie], then) for tie in ties}
        if None in found.values():
            doubtful = self._latest(self.unsure, then)
            if doubt := self.firsts.uncaptured if doubtful is None else self.firsts.unsure[doubtful]:
                raise CannotTell(doubt)
            return False
        if self.check.once and self.scene.session.steps[then].status == "ok":
            for tie, first in found.items():
                del self.by_tie[tie][bisect_left(self.by_tie[tie], first or 0)]
        return True

    def _latest(self, candidates: list[int], then: int) -> int | None:
        first = next(self.scene.earlier(candidates, then), None)
        return None if self.check.first.user and first != self.scene.last_asked(then) else first

    def _ties(self, values: set[tuple[str, str]]) -> list[Tie]:
        return list(product(*([value for value in values if value[0] == path] for path in self.check.first.same)))
