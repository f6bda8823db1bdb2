"""Quality checks on production's traces, as Great Expectations suites. GX is slow to import, so is loaded late.

Only a session on which no criterion could be scored is quarantined. One that lacks some evidence is scored, and gets
`error` on the criteria that need it.
"""

import os
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any, get_args

import msgspec

from agent_dlc.checks import Scorer, Scorers, intent_of
from agent_dlc.checks.evidence import NEEDS, broke_off
from agent_dlc.config.observe import Expectation, NumberColumn, Quality
from agent_dlc.errors import InputError
from agent_dlc.files.schema import did_you_mean
from agent_dlc.runtime.durations import duration
from agent_dlc.traces import Session, Usage
from agent_dlc.traces.session import NOT_RUN

_ONE_AT_A_TIME = threading.Lock()  # The context keeps the batch that is being validated.


@dataclass(frozen=True)
class ExpectationResult:
    met: bool
    rows: list[int]
    """Those that do not fit. An expectation of a whole column names none."""
    observed: Any


def validate(
    columns: Mapping[str, Sequence[Any]], expectations: Sequence[Expectation], numbers: Sequence[str] = ()
) -> list[ExpectationResult]:
    """One result for each expectation, in order. `numbers` names the columns that stay numeric even when empty."""
    if not expectations:
        return []
    with _ONE_AT_A_TIME:
        definition = _batch_definition()
        import pandas
        from great_expectations.core import ExpectationSuite

        # A suite drops an expectation that equals another, and gives results in an order of its own.
        keys = [repr((_snake(one.expect), sorted(one.args.items()))) for one in expectations]
        distinct = dict(zip(keys, expectations, strict=True))
        suite = ExpectationSuite(name="evidence", expectations=[_built(one, key) for key, one in distinct.items()])
        frame = pandas.DataFrame(columns).astype(dict.fromkeys(numbers, float))
        outcome = definition.get_batch({"dataframe": frame}).validate(suite, result_format="COMPLETE")
    by_key = {result.expectation_config.meta["key"]: result for result in outcome.results}
    return [_read(distinct[key], by_key.get(key)) for key in keys]


def _read(expectation: Expectation, result: Any) -> ExpectationResult:
    if result is None:
        raise _wrong(expectation, "it repeats another expectation")
    # One that breaks does not raise: it fails, and names no row.
    for info in (result.exception_info, *result.exception_info.values()):
        if hasattr(info, "get") and info.get("raised_exception"):
            raise _wrong(expectation, f"it could not run: {info['exception_message']}")
    rows = result.result.get("unexpected_index_list") or []
    return ExpectationResult(bool(result.success), [int(row) for row in rows], result.result.get("observed_value"))


def _built(expectation: Expectation, key: str) -> Any:
    from great_expectations.expectations import registry

    name, known = _snake(expectation.expect), registry.list_registered_expectation_implementations()
    if name not in known:
        raise _wrong(expectation, f"Great Expectations has none of this name; {did_you_mean(name, known)}")
    try:
        return registry.get_expectation_impl(name)(**{**expectation.args, "meta": {"key": key}})
    except Exception as refused:  # Its own errors, and those of the pydantic that it bundles.
        raise _wrong(expectation, re.sub(r" \(type=.*", "", str(refused))) from None


def _snake(name: str) -> str:
    """Its documentation writes the names as classes."""
    return re.sub(r"(?<=[A-Za-z])(?=[A-Z])", "_", name.strip()).lower()


def _wrong(expectation: Expectation, problem: str) -> InputError:
    return InputError(f"quality.expectations, {expectation.expect}: {' '.join(problem.split())[:300]}")


@cache
def _batch_definition() -> Any:
    os.environ["GX_ANALYTICS_ENABLED"] = "false"
    from great_expectations import get_context
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("production").add_dataframe_asset("sessions")
    return asset.add_batch_definition_whole_dataframe("batch")


_SCORABLE = {"ran": "the agent was never run", "has_steps": "none of its steps was captured"}


class Gap(msgspec.Struct, frozen=True):
    """An expectation that was not met."""

    expectation: str
    criteria: tuple[str, ...]
    """Those that could not be scored because of it."""
    sessions: int
    says: str
    """It quotes nothing from a session, so it may go into an alert."""


class BatchQuality(msgspec.Struct, frozen=True):
    unscorable: dict[int, str]
    """The position of each session to quarantine, with the reason."""
    gaps: list[Gap]


def inspect_batch(sessions: Sequence[Session], scorers: Scorers, settings: Quality) -> BatchQuality:
    if not sessions:
        return BatchQuality({}, [])
    needed: dict[str, list[Scorer]] = {}
    for scorer in scorers.all:
        for need in scorer.needs if "observe" in scorer.applies else ():
            needed.setdefault(need, []).append(scorer)
    flags = {
        # What an agent did before its run was cut short, or broke off, is still its own doing.
        "ran": [one.ended_by != NOT_RUN or _offends(scorers, one) for one in sessions],
        "has_steps": [bool(one.steps or broke_off(one)) for one in sessions],
        **{f"has_{need}": [NEEDS[need].met(one) for one in sessions] for need in needed},
    }
    suite = [_expect("values_to_be_in_set", column=name, value_set=[True]) for name in flags]
    failing = {name: result.rows for name, result in zip(flags, validate(flags, suite), strict=True)}
    held: dict[int, str] = {}
    for name, reason in _SCORABLE.items():
        for row in failing[name]:
            held.setdefault(row, reason)
    gaps: list[Gap] = []
    for need, users in needed.items():
        gaps += _evidence_gap(
            need, [sessions[row] for row in failing[f"has_{need}"] if row not in held], users, scorers
        )
    return BatchQuality(held, gaps + own_gaps([one for row, one in enumerate(sessions) if row not in held], settings))


def inspect_run(sessions_read: int, newest: datetime | None, settings: Quality) -> list[Gap]:
    """Volume and freshness."""
    hours = (datetime.now(UTC) - newest) / timedelta(hours=1) if newest else float("inf")
    asked: list[tuple[str, Expectation, str]] = []
    if settings.min_sessions or settings.max_sessions:
        least, most = settings.min_sessions, settings.max_sessions
        bound = f"under the {least:,}" if least and sessions_read < least else f"over the {most or 0:,}"
        volume = _expect("values_to_be_between", column="sessions", min_value=least, max_value=most)
        asked.append(("volume", volume, f"sessions read: {sessions_read:,}, {bound} expected"))
    if settings.max_age:
        fresh = _expect("values_to_be_between", column="age", max_value=duration(settings.max_age) / timedelta(hours=1))
        found = f"the newest session is {hours:,.1f} hours old" if newest else "no session with a time was read"
        asked.append(("freshness", fresh, f"{found}; one was expected within {settings.max_age}"))
    results = validate({"sessions": [sessions_read], "age": [hours]}, [expectation for _, expectation, _ in asked])
    unmet = (one for one, result in zip(asked, results, strict=True) if not result.met)
    return [Gap(name, (), sessions_read, says) for name, _, says in unmet]


def own_gaps(sessions: Sequence[Session], settings: Quality) -> list[Gap]:
    """Of the team's own expectations."""
    if not sessions or not settings.expectations:
        return []
    rows = [_row(one) for one in sessions]
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    results = validate(columns, settings.expectations, get_args(NumberColumn))
    pairs = zip(settings.expectations, results, strict=True)
    return [gap for expectation, result in pairs for gap in _own_gap(expectation, result, columns)]


def _expect(column_to: str, **args: Any) -> Expectation:
    """One of our own, which has columns that a team's may not name."""
    return Expectation.model_construct(expect=f"expect_column_{column_to}", args=args)


def _offends(scorers: Scorers, session: Session) -> bool:
    verdicts = scorers.score(session, None, intent_of(scorers.standard.terms, session), "observe")
    return any(one.status == "fail" for one in verdicts.values())


def _evidence_gap(need: str, lacking: list[Session], users: list[Scorer], scorers: Scorers) -> Iterator[Gap]:
    """Absent evidence is a gap only where a criterion could not be decided without it."""
    undecided = []
    for session in lacking:
        intent = intent_of(scorers.standard.terms, session)
        # Without its evidence a judged criterion counts as undecided, which saves a paid judge call.
        unpaid = (one if one.check.deterministic else Scorer(one.criterion, one.check) for one in users)
        if ids := {one.id for one in unpaid if one.score(session, None, intent, "observe").status == "error"}:
            undecided.append(ids)
    if undecided:
        criteria = tuple(one.id for one in users if any(one.id in ids for ids in undecided))
        yield Gap(
            f"has_{need}", criteria, len(undecided), f"sessions lack {NEEDS[need].what}: {NEEDS[need].instrument}"
        )


def _own_gap(expectation: Expectation, result: ExpectationResult, columns: dict[str, list[Any]]) -> Iterator[Gap]:
    name, count = f"{expectation.expect}({', '.join(expectation.columns)})", len(columns["session"])
    empty = [column for column in expectation.columns if all(value is None for value in columns[column])]
    # Great Expectations passes over empty cells, so an empty column would meet nearly anything.
    if empty and not any(word in expectation.expect.lower() for word in ("null", "table", "exist")):
        yield Gap(name, (), count, f"{name} could not be checked: no session has {empty[0]!r}")
    elif not result.met:
        found = f": found {result.observed:,.6g}" if isinstance(result.observed, int | float) else ""
        yield Gap(name, (), len(result.rows) or count, expectation.says or f"{name} is not met{found}")


def _row(session: Session) -> dict[str, Any]:
    usage, calls = session.usage or Usage(), [step for _, step in session.of_kind("tool")]
    return {
        **{name: getattr(session, name) for name in ("session", "user", "intent", "agent_version", "ended_by")},
        **{name: getattr(usage, name) for name in ("model", "input_tokens", "output_tokens", "cost")},
        "seconds": session.seconds,
        "steps": len(session.steps),
        "turns": sum(step.kind == "user" for step in session.steps),
        "tool_calls": len(calls),
        "failed_calls": sum(step.failed for step in calls),
    }
