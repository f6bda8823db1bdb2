"""On a host: taking up the releases that are in force."""

import logging
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import msgspec

from agent_dlc.activities.evaluate.runs import score_runs
from agent_dlc.activities.release.bundle import layout as bundles
from agent_dlc.activities.release.bundle import verify
from agent_dlc.activities.release.publishing import layout
from agent_dlc.activities.release.publishing.layout import Pointer, damaged, download
from agent_dlc.activities.release.publishing.routing import read_routing, stops_in
from agent_dlc.activities.release.rollouts import learn_stops, record_stops
from agent_dlc.adapters.storage import ObjectStore
from agent_dlc.checks import Scorers
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.exit_codes import Exit
from agent_dlc.runtime.hashing import content_hash
from agent_dlc.runtime.locks import file_lock
from agent_dlc.runtime.project import Project
from agent_dlc.standard import load_standard
from agent_dlc.standard.examples import REGRESSION
from agent_dlc.standard.loading import add_lines
from agent_dlc.store import Workspace
from agent_dlc.store.decisions import Stop, is_published, live_decision, save_published, stopped_intents
from agent_dlc.store.evaluations import save_evaluation
from agent_dlc.store.findings import save_folder
from agent_dlc.store.versions import save_standard

log = logging.getLogger(__name__)

KEPT_SECONDS = 2 * 86_400
"""How long a release stays after it was replaced, for a run that began with it."""


class Pulled(msgspec.Struct):
    name: str
    folder: str | None
    """None until a release of it has been installed."""
    changed: bool = False
    decision: str | None = None
    stopped: list[str] = []
    error: str | None = None


class Pull(msgspec.Struct):
    storage: str
    standards: list[Pulled]

    @property
    def exit_code(self) -> Exit:
        return Exit.COULD_NOT_TELL if any(one.error for one in self.standards) else Exit.MET


def pull(project: Project, source: str | None = None) -> Pull:
    objects = layout.storage(project, source, "--from")
    files = (entry.key.removeprefix(f"{layout.STANDARDS}/") for entry in objects.entries(layout.STANDARDS))
    keys = [file.removesuffix(".json") for file in files if file.endswith(".json") and "/" not in file]
    pulled = [pull_one(project.workspace, objects, key) for key in keys]
    return Pull(objects.uri(), pulled)


def pull_one(workspace: Workspace, objects: ObjectStore, key: str) -> Pulled:
    """Two small reads if nothing changed. Whatever fails, the release that was in force stays so."""
    result, link = Pulled(key, None), layout.published_folder(workspace) / key
    with file_lock(workspace.create() / "pull.lock"):
        try:
            pointer = _pointer(objects, key)
            result.name = pointer.name
            with workspace.read() as con:
                recorded = is_published(con, pointer.name, pointer.current.digest, pointer.current.since)
            stops = _stops(objects, pointer)
            if not (recorded and link.is_dir() and link.resolve().name.startswith(pointer.current.digest[:16])):
                _install(workspace, objects, pointer, stops)
                result.changed = True
            learn_stops(workspace, pointer.name, stops)
            result.decision = pointer.current.decision
            with workspace.read() as con:
                live = live_decision(con, pointer.name)
                result.stopped = sorted(stopped_intents(con, live)) if live else []
        except (InputError, ServiceError, OSError) as error:
            result.error = str(error)
    result.folder = str(link) if link.is_dir() else None
    return result


def _pointer(objects: ObjectStore, key: str) -> Pointer:
    pointer, _ = layout.load(objects, place := f"{layout.STANDARDS}/{key}.json", Pointer)
    if pointer is None:
        raise InputError(f"there is no {objects.uri(place)}: run `dlc publish`")
    if layout.key_of(pointer.name) != key:
        raise ServiceError(f"{objects.uri(place)} is of another standard, {pointer.name}")
    return pointer


def _stops(objects: ObjectStore, pointer: Pointer) -> list[Stop]:
    routing = read_routing(objects, pointer.name)
    if routing is None or routing.id != pointer.current.decision:
        where = objects.uri(layout.document(layout.MANIFESTS, pointer.name))
        log.warning("%s is not of the decision in force. If this lasts, run `dlc publish` again", where)
    return stops_in(routing, pointer)


def _install(workspace: Workspace, objects: ObjectStore, pointer: Pointer, stops: list[Stop]) -> None:
    name, release = pointer.name, pointer.current
    link, home = layout.published_folder(workspace, name), layout.pulled_folder(workspace, name)
    home.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=home) as scratch:
        contents = _verified(objects, pointer, Path(scratch))
        folder = Path(mkdtemp(prefix=f"{release.digest[:16]}-", dir=home))
        Path(scratch, bundles.STANDARD).replace(folder)
    cases = {case.id: case.written() for case in contents.standard.regression}
    add_lines(folder / REGRESSION, cases)
    scorers = Scorers.of(standard := load_standard(folder))
    runs = score_runs(scorers, contents.sessions)
    for run, stated in zip(runs, contents.runs, strict=True):
        run.verdicts, run.caveat = stated.verdicts, stated.caveat
    with workspace.write() as con:
        save_standard(con, replace(standard, folder=link))
        save_folder(con, standard)
        save_evaluation(
            con, contents.evaluation, runs, {one.id: one.version for one in scorers.all}, content_hash(name)
        )
        save_published(con, contents.decision, release.digest, release.since)
        record_stops(con, workspace, name, stops)
        _point(link, folder)
    for old in home.iterdir():
        if old.is_dir() and old != folder and old.stat().st_mtime < time.time() - KEPT_SECONDS:
            shutil.rmtree(old, ignore_errors=True)


def _verified(objects: ObjectStore, pointer: Pointer, bundle: Path) -> bundles.BundleContents:
    name, release = pointer.name, pointer.current
    download(objects, name, release, bundle)
    # The host is about to run the standard's Python checks in any case.
    if problems := verify(bundle, release.digest, allow_code=True).problems:
        raise damaged(objects, name, release, problems[0])
    contents = bundles.read_contents(bundle)
    if (contents.standard.name, contents.decision.id, contents.decision.ships) != (name, release.decision, True):
        raise damaged(objects, name, release, f"it is not a release of {name} by decision {release.decision}")
    return contents


def _point(link: Path, folder: Path) -> None:
    """In one step. The link is relative, so that a workspace can be moved."""
    link.parent.mkdir(exist_ok=True)
    if link.is_dir():
        os.utime(link)
        if not link.is_symlink():  # A copy of the workspace followed the link.
            link.replace(mkdtemp(dir=folder.parent))
    draft = folder.with_suffix(".link")
    draft.symlink_to(os.path.relpath(folder, link.parent))
    draft.replace(link)
