"""What goes back through the object store: stopped rollouts, and the cases that a host promoted."""

import logging
from pathlib import Path
from typing import Any, Literal

import msgspec
from pydantic import ValidationError

from agent_dlc.activities.release.publishing import layout
from agent_dlc.activities.release.publishing.routing import add_stops
from agent_dlc.adapters.storage import ObjectStore
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.files.text import read_text, write_text
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.locks import file_lock
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Example, Standard, load_standard
from agent_dlc.standard.examples import REGRESSION
from agent_dlc.standard.loading import add_lines, ids_in
from agent_dlc.store import Workspace
from agent_dlc.store.decisions import stops_of
from agent_dlc.store.reviews import promotions

log = logging.getLogger(__name__)

PULLED = "pulled-cases.txt"
_HEADER = "# Cases that `dlc pull-cases` has seen, and will not add again. Delete a line to get its case back."


class PromotedCase(msgspec.Struct):
    file: Literal["regression.jsonl", "audit/dismissed.jsonl", "labels/dismissed.jsonl"]
    record: dict[str, Any]


class Cases(layout.Versioned):
    cases: dict[str, PromotedCase]
    """By id."""


class PulledCases(msgspec.Struct):
    standard: str
    added: list[str] = []
    files: list[str] = []
    """Those that gained a line."""
    removed: list[str] = []
    """Cases that were pulled before and taken out since. They stay out."""
    withdrawn: list[str] = []
    """Cases in the folder whose review was undone, or whose user was erased. They stay in."""


def pull_cases(project: Project, folder: Path, source: str | None = None) -> PulledCases:
    """Only adds, so an edited case stays as it is and no approval ends."""
    objects, standard = layout.storage(project, source, "--from"), load_standard(folder)
    stored, _ = layout.load(objects, key := layout.document(layout.CASES, standard.name), Cases)
    result, record = PulledCases(standard.name), standard.folder / PULLED
    if stored is None:
        if not objects.read(layout.document(layout.STANDARDS, standard.name)):
            raise InputError(f"{standard.name} was never published to {objects.uri()}")
        return result
    if broken := next((name for name, case in stored.cases.items() if not _is_whole(name, case)), None):
        raise ServiceError(f"{objects.uri(key)} is damaged ({broken} is not a case): restore its previous version")
    lines = (line.strip() for line in (read_text(record) if record.exists() else "").splitlines())
    seen = {line for line in lines if line and not line.startswith("#")}
    files = sorted({case.file for case in stored.cases.values()})
    present = set(standard.examples).union(*(ids_in(standard.folder / file) for file in files))
    result.removed = sorted(stored.cases.keys() & seen - present)
    result.withdrawn = sorted(seen & present - stored.cases.keys())
    new = {name: case for name, case in stored.cases.items() if name not in seen | present and _fits(standard, case)}
    for file in files:
        records = {name: case.record for name, case in new.items() if case.file == file}
        if add_lines((standard.folder / file).resolve(), records):
            result.added += records
            result.files.append(str(standard.folder / file))
    if more := (new.keys() | stored.cases.keys() & present) - seen:
        write_text(record, "\n".join([_HEADER, *sorted(seen | more), ""]))
    return result


def _is_whole(name: str, case: PromotedCase) -> bool:
    if case.file != REGRESSION:
        return case.record.get("id") == name and isinstance(case.record.get("expect"), dict)
    try:
        return Example.model_validate(case.record).id == name
    except ValidationError:
        return False


def _fits(standard: Standard, case: PromotedCase) -> bool:
    """An audit case for a criterion that is gone would make the standard invalid."""
    return case.file == REGRESSION or all(map(standard.terms.criterion, case.record["expect"]))


class Synced(msgspec.Struct):
    """Which documents had to change."""

    manifest: bool = False
    cases: bool = False


def send(project: Project, name: str) -> Synced:
    """Compares the workspace with the storage, so what one call could not send, the next does."""
    workspace = project.workspace
    with workspace.read() as con:
        stops = stops_of(con, name)
    hosted = layout.pulled_folder(workspace, name).is_dir()
    if not (stops or hosted) or not (objects := project.storage()):
        return Synced()
    return Synced(bool(stops) and add_stops(objects, name, stops), hosted and _send_cases(workspace, objects, name))


def send_or_warn(project: Project, name: str) -> None:
    try:
        send(project, name)
    except (InputError, ServiceError, OSError) as error:
        log.warning("stops and cases wait for the next run, and the router has not heard of them: %s", error)


def _send_cases(workspace: Workspace, objects: ObjectStore, name: str) -> bool:
    """Cases of an earlier host stay. Ours go when their review is undone or their user is erased."""
    home = layout.pulled_folder(workspace, name)
    with file_lock(home / "sent.lock"):
        with workspace.read() as con:
            promoted = promotions(con, name)
        current = {one.id: msgspec.convert(one, PromotedCase, from_attributes=True) for one in promoted if one.stands}
        # A hash of what was last sent, then its ids.
        receipt, state = home / "sent.txt", content_hash([objects.uri(), current])
        last, *sent = receipt.read_text().splitlines() if receipt.exists() else [""]
        ours = {*sent, *(one.id for one in promoted)}
        if last == state or not ours:
            return False

        def change(old: Cases | None) -> Cases:
            theirs = {key: case for key, case in (old.cases if old else {}).items() if key not in ours}
            return Cases(layout.FORMAT, theirs | current)

        changed = layout.amend(objects, layout.document(layout.CASES, name), Cases, change)
        write_text(receipt, "\n".join([state, *current, ""]))
    return changed
