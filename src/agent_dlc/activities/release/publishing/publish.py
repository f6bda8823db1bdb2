"""Putting a decision in force: first its bundle, then the manifest, and last the pointer."""

import shlex
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from agent_dlc.activities.release import Decided, Grounds, up_to_date
from agent_dlc.activities.release.bundle import export_bundle
from agent_dlc.activities.release.bundle.layout import MANIFEST
from agent_dlc.activities.release.manifest import Manifest
from agent_dlc.activities.release.preconditions import earlier_failures, unapproved, unmet_preconditions
from agent_dlc.activities.release.publishing import layout
from agent_dlc.activities.release.publishing.layout import Pointer, Release, bundle_key, damaged, download, upload
from agent_dlc.activities.release.publishing.routing import read_routing, set_routes, stops_in
from agent_dlc.activities.release.rollouts import learn_stops
from agent_dlc.adapters.storage import Changed, ObjectStore
from agent_dlc.errors import InputError
from agent_dlc.runtime.project import Project
from agent_dlc.standard import load_standard
from agent_dlc.store.decisions import Stop, decisions, stops_of
from agent_dlc.store.evaluations import find_evaluation
from agent_dlc.store.versions import terms_of


class Published(msgspec.Struct):
    name: str
    decision: str
    changed: bool
    previous: str | None
    """The decision that was in force before this one."""
    stopped: list[str]
    digest: str
    release: str
    manifest: str
    folder: str
    """Where a host has it, within its workspace."""


def publish(
    project: Project, folder: Path, to: str | None = None, *, masked: bool = True, restart: bool = False
) -> Published:
    """The workspace's latest decision. With `restart`, it takes over no stop from an earlier one."""
    objects, decided = layout.storage(project, to, "--to"), _publishable(project, folder)
    name, decision = decided.terms.name, decided.decision
    with TemporaryDirectory() as scratch:
        digest = export_bundle(project, decided, Path(scratch, "bundle"), masked=masked)
        upload(objects, name, digest, Path(scratch, "bundle"))
    release = Release(decision.id, decision.versions, digest, datetime.now(UTC))
    return _put_in_force(project, objects, name, release, restart=restart)


def roll_back(project: Project, folder: Path, decision: str, to: str | None = None) -> Published:
    """To a decision that was published before. The folder gives only the standard's name."""
    objects, name = layout.storage(project, to, "--to"), load_standard(folder).name
    pointer, _ = layout.load(objects, layout.document(layout.STANDARDS, name), Pointer)
    if pointer is None:
        raise InputError(f"{name} was never published to {objects.uri()}")
    wanted = decision.strip().lower()
    found = [one for one in pointer.releases if wanted and one.decision.startswith(wanted)]
    if len(found) != 1:
        listed = ", ".join(f"{one.decision} ({one.since:%Y-%m-%d %H:%M})" for one in pointer.releases[:-11:-1])
        raise InputError(f"{decision!r} does not name one published decision of {name}. The latest are: {listed}")
    with TemporaryDirectory() as scratch:
        download(objects, name, found[0], Path(scratch))
    return _put_in_force(project, objects, name, msgspec.structs.replace(found[0], since=datetime.now(UTC)), back=True)


def _publishable(project: Project, folder: Path) -> Decided:
    scorers, quoted = project.scorers(folder), shlex.quote(str(folder))
    name = scorers.standard.name
    if missing := next(unapproved(scorers), None):
        raise InputError(f"nothing was published, as {missing}")
    with project.workspace.read() as con:
        if not (made := decisions(con, name)):
            raise InputError(f"this workspace has no decision on {name}: run `dlc release {quoted}` first")
        decision = made[-1]
        evaluation, runs = up_to_date(con, scorers, find_evaluation(con, decision.evaluation))
        terms = terms_of(con, evaluation.versions.standard)
        failure = next(earlier_failures(con, scorers, evaluation, runs), None)
    if not decision.ships:
        raise InputError(
            f"nothing was published, as the latest decision is {decision.decision} ({decision.reasons[0]}). "
            f"Fix that, then run `dlc evaluate {quoted}` and `dlc release {quoted}`"
        )
    if failure:
        raise InputError(f"nothing was published, as {failure}")
    if obstacle := next(unmet_preconditions(scorers, evaluation, decision.versions.agent), None):
        raise InputError(f"nothing was published, as {obstacle}, then `dlc release {quoted}`")
    return Decided(scorers, terms, evaluation, runs, Grounds(decision.versions.agent, [], decision.attempts), decision)


def _put_in_force(
    project: Project, objects: ObjectStore, name: str, release: Release, *, back: bool = False, restart: bool = False
) -> Published:
    with project.workspace.read() as con:
        stops = stops_of(con, name)
    try:
        pointer, changed = _point(objects, name, release, stops, back=back, restart=restart)
    except InputError:
        _settle(objects, name, stops)
        raise
    changed |= _settle(objects, name, stops)
    routing = read_routing(objects, name)
    learn_stops(project.workspace, name, stops_in(routing, pointer))
    return Published(
        name,
        release.decision,
        changed,
        next((one.decision for one in pointer.releases[-2:-1]), None),
        sorted(routing.stopped.get(release.decision, ())) if routing else [],
        release.digest,
        objects.uri(bundle_key(name, release.digest)),
        objects.uri(layout.document(layout.MANIFESTS, name)),
        layout.published_folder(project.workspace, name).relative_to(project.workspace.folder).as_posix(),
    )


@layout.again_if_changed
def _point(
    objects: ObjectStore, name: str, release: Release, stops: list[Stop], *, back: bool, restart: bool
) -> tuple[Pointer, bool]:
    old, tag = layout.load(objects, key := layout.document(layout.STANDARDS, name), Pointer)
    history = old.releases if old else []
    others = [one for one in history if one.decision != release.decision]
    is_new = len(others) == len(history)
    if old and old.current.decision == release.decision:
        release = msgspec.structs.replace(release, since=old.current.since)
    elif old and not (is_new or back):
        raise InputError(
            f"decision {release.decision} was published before, and {old.current.decision} has taken its place. "
            f"To go back to it, add --rollback {release.decision}"
        )
    changed = set_routes(objects, _manifest(objects, name, release), old, stops, restart=restart)
    if (new := Pointer(layout.FORMAT, name, [*others, release])) != old:
        objects.swap(key, layout.encoded(new), tag)
    return new, changed or new != old


@layout.again_if_changed
def _settle(objects: ObjectStore, name: str, stops: list[Stop]) -> bool:
    """Of two who publish at once, one may write the manifest last and the other the pointer. The pointer decides."""
    pointer, tag = layout.load(objects, key := layout.document(layout.STANDARDS, name), Pointer)
    changed = pointer is not None and set_routes(objects, _manifest(objects, name, pointer.current), pointer, stops)
    if layout.load(objects, key, Pointer)[1] != tag:
        raise Changed(f"{objects.uri(key)} was changed meanwhile")
    return changed


def _manifest(objects: ObjectStore, name: str, release: Release) -> Manifest:
    if manifest := layout.load(objects, f"{bundle_key(name, release.digest)}/{MANIFEST}", Manifest)[0]:
        return manifest
    raise damaged(objects, name, release, f"{MANIFEST} was removed")
