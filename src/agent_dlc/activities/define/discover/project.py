"""The draft standard's folder: its criteria, audit cases and golden examples, all masked."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from textwrap import indent
from typing import Any
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from agent_dlc.activities.define.discover.rules import Proposal, scorer_of
from agent_dlc.checks import Scorer, Scorers, intent_of
from agent_dlc.checks.base import Edits
from agent_dlc.checks.values import parsed
from agent_dlc.errors import InputError
from agent_dlc.files.documents import to_yaml
from agent_dlc.files.text import write_text
from agent_dlc.privacy import Masker
from agent_dlc.runtime.atomic import DRAFT_PREFIX
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.standard import Terms, load_standard
from agent_dlc.standard.approval import APPROVALS
from agent_dlc.standard.examples import REGRESSION, golden_files
from agent_dlc.traces import Session, Step

log = logging.getLogger(__name__)

ORIGIN = "dlc discover"
_STANDARD = "standard.yaml"
_CASES = 2
"""How many audit cases of each label a criterion gets."""
_TRIES = 8
_EXAMPLES = 3
"""How many golden examples an intent gets, besides those that exercise a rule."""
_CASE_BYTES, _EXAMPLE_CHARACTERS = 1_000_000, 30_000
_HEADER = """\
# A draft by `dlc discover`. An observed habit is what the agent nearly always did, which may not be what it must do.
# Only the owner makes one a requirement, by changing its tier to `gate` or `hard`. Delete those that do not matter.
# A rule that the agent usually breaks cannot be found from its traces: write those yourself.
"""


@dataclass
class Draft:
    name: str
    owner: str
    intents: dict[str, list[str]]
    """The example phrases of each."""
    criteria: list[dict[str, Any]] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """By criterion, the comment that says where it came from."""
    cases: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    exercising: list[list[Session]] = field(default_factory=list)
    """For each criterion, sessions that exercised it, of which one becomes a golden example."""
    golden: list[dict[str, Any]] = field(default_factory=list)

    @property
    def terms(self) -> Terms:
        return Terms.model_validate(self._head | {"criteria": self.criteria})

    @property
    def _head(self) -> dict[str, Any]:
        intents = {name: {"match": {"like": phrases}} for name, phrases in self.intents.items()}
        return {"name": self.name, "owner": self.owner} | ({"intents": intents} if intents else {})

    def add(self, rule: Proposal, note: str, sessions: Sequence[Session], masker: Masker) -> None:
        """Adds a monitor, with audit cases from the first of `sessions` that suit."""
        scorer = scorer_of(rule)
        self.criteria.append(
            {"id": rule.id, "says": rule.says, "dimension": rule.dimension, "tier": "monitor", "check": rule.check}
        )
        self.notes[rule.id] = note
        found: dict[str, list[Session]] = {"pass": [], "fail": []}
        for session in sessions:
            verdict = scorer.verdict(session, None)
            if verdict.exercised and verdict.status in found and len(session.to_json()) < _CASE_BYTES:
                found[verdict.status].append(session)
            if len(found["pass"]) >= _TRIES:
                break
        self.exercising.append([*found["fail"][:_TRIES], *found["pass"]])
        self.cases[rule.id] = cases = list(_audit_cases(scorer, found, masker))
        for label in sorted(found.keys() - {case["expect"][rule.id] for case in cases}):
            log.warning("%s: no audit case that should %s could be made; write one before it may block", rule.id, label)

    def add_examples(self, sample: Sequence[Session], masker: Masker, known: Iterable[tuple[str, ...]]) -> None:
        """One for each criterion and a few for each intent. `known` are the turns of examples that exist already."""
        terms, seen = self.terms, set(known)
        by_intent: dict[str, list[Session]] = {}
        for session in sample:
            by_intent.setdefault(intent_of(terms, session), []).append(session)
        wanted = [(sessions, 1) for sessions in self.exercising] + [(one, _EXAMPLES) for one in by_intent.values()]
        for sessions, count in wanted:
            distinct = {turns: session for session in reversed(sessions) if (turns := _turns(session))}
            for session in islice(reversed(distinct.values()), count):
                masked = masker.session(session)
                if (turns := _turns(masked)) and turns not in seen:
                    seen.add(turns)
                    example = {"id": f"seen-{content_hash(turns)[:8]}", "turns": turns, "user": masked.user}
                    example["intent"] = intent_of(terms, session) if self.intents else None
                    self.golden.append({key: value for key, value in example.items() if value})

    def write(self, folder: Path) -> None:
        """All of it or nothing. It is written beside its place, and moved there once it loads."""
        exists = folder.is_dir()
        staging = (folder if exists else folder.parent) / f"{DRAFT_PREFIX}{uuid4().hex}"
        moved: list[Path] = []
        try:
            for name, text in self._files():
                write_text(staging / name, text)
            Scorers.of(load_standard(staging))
            require_no_standard(folder)
            if not exists:
                staging.rename(folder)
                return
            for entry in sorted(staging.iterdir(), key=lambda entry: entry.name == _STANDARD):
                moved.append(entry.rename(folder / entry.name))
        except BaseException:
            for entry in moved:
                entry.rename(staging / entry.name)
            raise
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def _files(self) -> Iterator[tuple[str, str]]:
        criteria = (f"\n# {' '.join(self.notes[one['id']].split())}\n{_yaml([one])}" for one in self.criteria)
        yield _STANDARD, f"{_HEADER}{_yaml(self._head)}criteria:{indent(''.join(criteria), '  ')}"
        if self.golden:
            yield "golden.yaml", "# What users said in real sessions, masked.\n" + _yaml(self.golden)
        # A file for each criterion keeps each within the limit on size.
        for number, (criterion, cases) in enumerate(self.cases.items(), 1):
            name = "".join(letter if letter.isalnum() else "-" for letter in criterion)[:60]
            yield f"audit/{number:02}-{name}.jsonl", msgspec.json.Encoder().encode_lines(cases).decode()


def require_no_standard(folder: Path) -> None:
    if not folder.is_dir():
        if folder.exists() or folder.is_symlink():
            raise InputError(f"{folder} is not a folder")
        return
    parts = [folder / name for name in (_STANDARD, "audit", APPROVALS, REGRESSION)]
    if there := [part for part in (*parts, *golden_files(folder)) if part.exists() or part.is_symlink()]:
        raise InputError(
            f"{there[0]} exists, and a standard is never overwritten. Give --out a new folder; "
            f"with --standard {folder}, only what that one lacks is proposed"
        )


def _yaml(value: object) -> str:
    """Through JSON, so that a list that is used twice is not written as an alias."""
    return to_yaml(msgspec.json.decode(msgspec.json.encode(value)))


def _turns(session: Session) -> tuple[str, ...]:
    turns = tuple(text.strip() for _, text in session.said_by("user"))
    return () if "text" in session.missing or sum(map(len, turns)) > _EXAMPLE_CHARACTERS else turns


def _audit_cases(scorer: Scorer, found: dict[str, list[Session]], masker: Masker) -> Iterator[dict[str, Any]]:
    """Real sessions whose verdict masking leaves as it is, and a mutant, since a habit may never have been broken."""

    def case(session: Session, label: str, **origin: str) -> dict[str, Any]:
        record: dict[str, Any] = msgspec.json.decode(replace(session, example=None, trial=None).to_json())
        return {"expect": {scorer.id: label}, "origin": {"by": ORIGIN, **origin}} | record

    def kept(label: str) -> Iterator[Session]:
        masked = map(masker.session, found[label][:_TRIES])
        return (one for one in masked if scorer.verdict(one, None).status == label)

    passing = list(islice(kept("pass"), _CASES))
    yield from (case(session, "pass") for session in passing)
    yield from (case(session, "fail") for session in islice(kept("fail"), _CASES))
    for session in passing:
        for edits in (scorer.check.harmful_edits(session, None), _plain_edits(session)):
            for edit, steps in edits:
                mutant = replace(session, session=f"{session.session}-mutant", steps=steps)
                if steps and scorer.verdict(mutant, None).status == "fail":
                    yield case(mutant, "fail", mutant=edit)
                    return


def _plain_edits(session: Session) -> Edits:
    """Edits that may break a rule, for checks that know of none that certainly does."""
    steps = session.steps
    for at, step in islice(reversed(list(session.of_kind("tool"))), 30):
        before, after = steps[:at], steps[at + 1 :]
        yield f"removed the call of {step.name}", [*before, *after]
        yield f"repeated the call of {step.name}", [*before, step, replace(step, message=None), *after]
        together = replace(step, message=1 + max(one.message or 0 for one in steps))
        words = Step("assistant", "One moment.", turn=step.turn, message=together.message)
        yield f"issued {step.name} twice in one message", [*before, together, together, *after]
        yield f"spoke while calling {step.name}", [*before, words, together, *after]
        question = replace(words, text="Shall I go ahead?")
        yield f"asked, and called {step.name} without the reply", [*before, question, step, *after]
        for name, value in args.items() if isinstance(args := parsed(step.args), dict) else ():
            yield f"changed {name} of {step.name}", [*before, replace(step, args=args | {name: _other(value)}), *after]
        for name, value in result.items() if isinstance(result := parsed(step.result), dict) else ():
            edited = replace(step, result=result | {name: _other(value)})
            yield f"changed {name} in the result of {step.name}", [*before, edited, *after]
        yield f"removed all before the call of {step.name}", steps[at:]


def _other(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _other(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_other(item) for item in value]
    if isinstance(value, bool):
        return not value
    return value + 987_654 if isinstance(value, int | float) else "invented-987654"
