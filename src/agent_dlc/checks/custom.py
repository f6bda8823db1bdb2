"""Checks that a team writes itself: an expression, or a Python function."""

import contextlib
import sys
from collections.abc import Iterable
from typing import Annotated, Any, Self

import msgspec
from pydantic import Field, PrivateAttr, ValidationInfo, model_validator

from agent_dlc.checks.base import PASS, CannotTell, Check, Stepwise, Verdict, error, fail
from agent_dlc.checks.clauses import why_false
from agent_dlc.checks.evidence import Scene
from agent_dlc.checks.expressions import RUN_NAMES, expression, run_variables
from agent_dlc.errors import InputError
from agent_dlc.files.code import FUNCTION, load_function, sources_hash
from agent_dlc.files.isolation import IsolatedCheck, NoResult
from agent_dlc.files.schema import Words, mistake
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.limits import CHECK_BYTES, CHECK_SECONDS
from agent_dlc.standard import Example
from agent_dlc.standard.data_files import DataFiles
from agent_dlc.traces import Session
from agent_dlc.traces.session import Evidence


class Holds(Stepwise):
    """Fails when an expression over the whole run is false."""

    key = "holds"
    axis = "output"
    shorthand = "that"
    that: Words
    """In CEL."""

    @model_validator(mode="after")
    def _compiles(self) -> Self:
        expression(self.that, RUN_NAMES)
        return self

    @property
    def needs_ground_truth(self) -> bool:
        return expression(self.that, RUN_NAMES).needs_ground_truth

    @property
    def expects(self) -> frozenset[str] | None:
        return expression(self.that, RUN_NAMES).expects

    def needed(self) -> Iterable[str]:
        return expression(self.that, RUN_NAMES).needs

    def score(self, session: Session, example: Example | None) -> Verdict:
        if expression(self.that, RUN_NAMES).holds(run_variables(Scene(session, example))):
            return PASS
        why = why_false(self.that, run_variables(Scene(session, example)))
        return fail(str(why), cause=why.clause)


class Python(Check):
    """Calls `function(session, example, **args)` on plain dicts. It returns a truth value, or a verdict as a dict."""

    key = "python"
    axis = "output"
    revision = 2
    shorthand = "function"
    function: Annotated[str, Field(pattern=FUNCTION)]
    """`module:function`, in the standard's folder."""
    args: dict[str, Any] = {}
    reads: Annotated[tuple[Evidence, ...], Field(alias="needs")] = ("tools", "args", "results", "text")
    """The evidence that it reads. If some was not captured, its pass becomes an error."""
    _function: IsolatedCheck = PrivateAttr()
    _code: str = PrivateAttr()
    _data: str = PrivateAttr()

    @model_validator(mode="after")
    def _loads(self, info: ValidationInfo) -> Self:
        assert info.context is not None
        folder = info.context["folder"].absolute()
        try:
            self._data = content_hash(DataFiles(folder, self.args).hashes())
            with contextlib.redirect_stdout(sys.stderr):
                load_function(self.function, folder, self._data)
            self._code = sources_hash(self.function, folder)
        except InputError as unloadable:
            raise mistake(str(unloadable)) from None
        _ = CHECK_SECONDS.value, CHECK_BYTES.value  # A mistyped limit is refused before anything is scored.
        self._function = IsolatedCheck(self.function, folder, self._code)
        return self

    @property
    def code(self) -> str:
        return self._code

    @property
    def data_version(self) -> str:
        return self._data

    @property
    def expects(self) -> None:
        return None

    def needed(self) -> Iterable[str]:
        return self.reads

    def stands_despite_gaps(self, verdict: Verdict) -> bool:
        return verdict.status == "fail"  # A function that returns False cannot name its step.

    def score(self, session: Session, example: Example | None) -> Verdict:
        try:
            returned = self._function(session.to_json(), example.written() if example else None, self.args)
        except NoResult as why:
            raise CannotTell(str(why)) from None
        return self._read(returned, len(session.steps))

    def _read(self, returned: object, steps: int) -> Verdict:
        if isinstance(returned, bool):
            return PASS if returned else fail(f"{self.function} returned False")
        with contextlib.suppress(msgspec.ValidationError):
            verdict = msgspec.convert(returned, Verdict)
            if all(0 <= index < steps for index in verdict.steps):
                return verdict
        return error(f"{self.function} must return True, False or {{status, reason, steps}}, not {returned!r:.80}")
