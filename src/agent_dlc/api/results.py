"""Verdicts as the API gives them, and how results show in a notebook and as a pandas frame."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

from agent_dlc import checks
from agent_dlc.render.blocks import Report, Table, Text, Tone
from agent_dlc.render.html import to_html

if TYPE_CHECKING:
    import pandas

    from agent_dlc.store.evaluations import Run

_TONES: dict[str, Tone] = {"pass": "good", "fail": "bad", "error": "unsure", "na": "quiet"}


class Displayed:
    """Shows the command's report in a notebook, and one short line elsewhere."""

    __slots__ = ()

    def _report(self) -> Report:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return to_html(self._report())

    def _short_repr(self, *names: str) -> str:
        values = ((name, getattr(self, name)) for name in names)
        shown = (f"{name}={int(value) if name == 'exit_code' else value!r}" for name, value in values)
        return f"<{type(self).__name__} {' '.join(shown)}>"


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """One criterion's verdict on one session. It has the keys of a line of `dlc evaluate --verdicts`."""

    session: str
    example: str | None
    trial: int | None
    intent: str
    criterion: str
    status: checks.Status
    reason: str
    steps: list[int]
    """The index of each offending step in the session's steps."""
    exercised: bool
    """Whether the run could have broken the rule."""
    score: float | None
    details: dict[str, Any] | None
    """A judge's evidence."""

    def __repr__(self) -> str:
        reason = f": {self.reason!r}" if self.reason else ""
        return f"<Verdict {self.criterion} {self.status}{reason}>"


class Verdicts(list[Verdict], Displayed):
    """A list of verdicts that shows as a table in a notebook."""

    def to_frame(self) -> "pandas.DataFrame":
        """One row for each verdict, and one column for each of its attributes."""
        import pandas

        columns = [field.name for field in fields(Verdict)]
        frame = pandas.DataFrame([vars(verdict) for verdict in self], columns=columns)
        return frame.astype({"trial": "Int64", "exercised": "bool", "score": "float64"})

    def _report(self) -> Report:
        rows: list[list[Text | str]] = [
            [one.criterion, Text(one.status, _TONES[one.status]), one.reason, ", ".join(map(str, one.steps))]
            for one in self
        ]
        return [Table(["criterion", "status", "reason", "steps"], rows)]


def session_verdicts(
    session: str, example: str | None, trial: int | None, intent: str, verdicts: Mapping[str, checks.Verdict]
) -> list[Verdict]:
    return [
        Verdict(
            session=session,
            example=example,
            trial=trial,
            intent=intent,
            criterion=criterion,
            status=one.status,
            reason=one.reason,
            steps=list(one.steps),
            exercised=one.exercised,
            score=one.score,
            details=one.details,
        )
        for criterion, one in verdicts.items()
    ]


def run_verdicts(runs: Iterable["Run"]) -> Verdicts:
    return Verdicts(
        one for run in runs for one in session_verdicts(run.session, run.example, run.trial, run.intent, run.verdicts)
    )
