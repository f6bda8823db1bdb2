"""Reading sessions and scoring them one at a time, as `evaluate` would, but with nothing stored."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from agent_dlc import standard as standards
from agent_dlc.activities.evaluate.outcomes import Join, read_metrics
from agent_dlc.activities.evaluate.runs import judge_runs, score_run
from agent_dlc.api.arguments import Paths, StrPath, one_or_many, open_project, public_errors
from agent_dlc.api.results import Displayed, Verdict, Verdicts, run_verdicts
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError
from agent_dlc.files.schema import did_you_mean
from agent_dlc.render.blocks import Heading, Report, Table, cell, counted, printable
from agent_dlc.render.session import places, session_report
from agent_dlc.runtime.project import Project
from agent_dlc.traces import Fragment, Session, Unreadable, assemble, read_paths
from agent_dlc.traces.paths import contents
from agent_dlc.traces.records import read_packed
from agent_dlc.traces.refusals import summarised

_UNREADABLE_NAMED = 5


class Standard(Displayed):
    """A validated standard, from `load_standard`. It can be given wherever a standard's folder is taken."""

    def __init__(self, scorers: Scorers, project: Project) -> None:
        self._scorers, self._project = scorers, project
        self.name: str = scorers.standard.name
        self.folder: Path = scorers.standard.folder.absolute()
        self.version: str = scorers.standard.version
        self.criteria: list[str] = [scorer.id for scorer in scorers.all]
        self.examples: list[str] = list(scorers.standard.examples)

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return self._short_repr("name", "version")

    def _report(self) -> Report:
        rows = [[one.id, one.tier, one.dimension, one.says] for one in self._scorers.standard.terms.criteria]
        return [Heading(self.name), Table(["criterion", "tier", "dimension", "says"], rows)]

    @cached_property
    def _join(self) -> Join:
        return Join(None, read_metrics(self._project), self._project.config.prices)


@public_errors()
def load_standard(path: StrPath, *, config: StrPath | None = None) -> Standard:
    """Reads and validates a standard's folder. Judges and prices come from `config`, by default `dlc.yaml`."""
    project = open_project(None, config)
    # `fresh` turns off the judges' cache, which would be written to the workspace.
    return Standard(Scorers.of(standards.load_standard(Path(path)), project.judges(fresh=True)), project)


@public_errors()
def read_sessions(
    paths: Paths, *, on_unreadable: Callable[[Unreadable], object] | None = None, config: StrPath | None = None
) -> Iterator[Session]:
    """Yields every session in these files and folders, in any known format.

    After the last one it raises InputError if there were none, or if a record was unreadable. `on_unreadable` is
    called with each such record instead.
    """
    named = one_or_many("paths", paths)
    items = read_paths(map(Path, named), open_project(None, config).config.traces)
    return _readable(items, ", ".join(named), on_unreadable)


@public_errors()
def score(
    standard: StrPath,
    session: Session | Mapping[str, Any],
    *,
    example: str | None = None,
    outcome: Mapping[str, Any] | None = None,
) -> Verdicts:
    """One verdict for each criterion. `example` and `outcome` are set over those that the session has."""
    loaded = _loaded(standard)
    return _score(loaded, _prepared(loaded, session, example, outcome))


@public_errors()
def assert_meets(
    standard: StrPath,
    session: Session | Mapping[str, Any],
    *,
    example: str | None = None,
    outcome: Mapping[str, Any] | None = None,
) -> None:
    """Raises AssertionError if a hard constraint or gate is `fail` or `error`, or if none applies to the session."""
    __tracebackhide__ = True  # pytest then points at the caller's line.
    loaded = _loaded(standard)
    prepared = _prepared(loaded, session, example, outcome)
    terms = loaded._scorers.standard.terms
    _refuse_misspellings(loaded, session, prepared)
    blocking = {criterion.id for criterion in terms.criteria if criterion.blocking}
    verdicts = [one for one in _score(loaded, prepared) if one.criterion in blocking and one.status != "na"]
    if not verdicts:
        raise AssertionError(f"no hard constraint or gate of {loaded.name} applies to the session, so none was tested")
    if unmet := [one for one in verdicts if one.status != "pass"]:
        raise AssertionError(f"the session does not meet {loaded.name}\n{explain(terms, prepared, unmet)}")


def _refuse_misspellings(standard: Standard, given: Session | Mapping[str, Any], session: Session) -> None:
    """A slip in a session that was typed into a test would leave criteria `na`, and the test green."""
    keys = list(given) if isinstance(given, Mapping) else []
    for key in keys:
        meant = get_close_matches(str(key).lower(), ("example", "intent", "outcome"), n=1, cutoff=0.8)
        if meant and meant[0] not in keys:
            raise InputError(f"the session has the key {key!r}; did you mean {meant[0]!r}?")
    intents = standard._scorers.standard.terms.intents
    for kind, named, known in (
        ("example", session.example, standard.examples),
        ("intent", session.intent and session.intent.strip().casefold(), [*map(str.casefold, intents)]),
    ):
        if named and known and named not in (*known, "unknown"):
            raise InputError(f"{standard.name} has no {kind} {named!r}; {did_you_mean(named, known)}")


def explain(terms: standards.Terms, session: Session, verdicts: Iterable[Verdict]) -> str:
    """For a test's failure message: each verdict with its reason, then the session with the offending steps marked."""
    says = {criterion.id: criterion.says for criterion in terms.criteria}
    lines, offending = [], set()
    for one in verdicts:
        lines += [
            f"{one.status}: {one.criterion}: {one.reason}{places(session, one.steps)}",
            f"  {says[one.criterion]}",
        ]
        offending.update(one.steps)
    for block in session_report(session, offending):
        if isinstance(block, Table):
            for row in (block.header, *block.rows):
                lines.append("{:1} {:>4} {:>4}  {:9}  {}".format(*(cell(value).text for value in row)))
    return printable("\n".join(lines))


def _loaded(standard: StrPath) -> Standard:
    return standard if isinstance(standard, Standard) else load_standard(standard)


def _score(standard: Standard, session: Session) -> Verdicts:
    runs = [score_run(standard._scorers, session)]
    judge_runs(standard._scorers, runs)
    return run_verdicts(runs)


def _prepared(
    standard: Standard, given: Session | Mapping[str, Any], example: str | None, outcome: Mapping[str, Any] | None
) -> Session:
    """A copy of the session, with what `evaluate` joins to a run. The caller's object is never changed."""
    session = _one_session(standard, given)
    if example is not None:
        if example not in standard.examples:
            raise InputError(f"{standard.name} has no example {example!r}; {did_you_mean(example, standard.examples)}")
        session.example = example
    session.outcome = session.outcome | msgspec.json.decode(_as_json(dict(outcome or {}), "outcome"))
    return standard._join(session)


def _one_session(standard: Standard, given: Session | Mapping[str, Any]) -> Session:
    """It goes through the same readers as a line of a file, so it meets the same limits and gets the same id."""
    if not isinstance(given, Session | Mapping):
        raise InputError(f"a session is a Session, or a dict with `steps` or `messages`, not {type(given).__name__}")
    record = _as_json(given if isinstance(given, Session) else dict(given), "session")
    items = list(contents(read_packed(io.BytesIO(record), "session")))
    fragments = [item for item in items if isinstance(item, Fragment)]
    sessions = []
    for item in (*items, *assemble(fragments, standard._project.config.traces)):
        if isinstance(item, Unreadable):
            raise InputError(f"the session cannot be read: {item.reason}")
        if isinstance(item, Session):
            sessions.append(item)
    if len(sessions) != 1:
        raise InputError(f"the record holds {counted(len(sessions), 'session')}, not one; use read_sessions")
    return sessions[0]


def _as_json(value: object, name: str) -> bytes:
    try:
        return msgspec.json.encode(value)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"the {name} cannot be written as JSON: {error}") from None


def _readable(
    items: Iterable[Session | Unreadable], where: str, on_unreadable: Callable[[Unreadable], object] | None
) -> Iterator[Session]:
    unreadable: list[Unreadable] = []
    found = False
    for item in items:
        if isinstance(item, Session):
            found = True
            yield item
        else:
            (on_unreadable or unreadable.append)(item)
    if unreadable:
        named = "; ".join(summarised(unreadable)[:_UNREADABLE_NAMED])
        raise InputError(f"{counted(len(unreadable), 'record')} could not be read: {named}")
    if not found:
        raise InputError(f"no sessions in {where}")
