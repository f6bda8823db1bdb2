"""Where published releases are, in the object store and on a host, and the pointer to the one in force."""

import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import Annotated, TypeVar

import msgspec
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from agent_dlc.activities.release.bundle import layout as bundles
from agent_dlc.adapters.storage import Changed, ObjectStore, open_object_store
from agent_dlc.errors import InputError, ServiceError, refuse_newer_format
from agent_dlc.runtime.hashing import digest
from agent_dlc.runtime.project import Project
from agent_dlc.store import Workspace
from agent_dlc.store.evaluations import Versions

T = TypeVar("T")

FORMAT = 1
STANDARDS, RELEASES, MANIFESTS, CASES = "standards", "releases", "manifests", "cases"

Digest = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{64}\Z")]

again_if_changed = retry(
    retry=retry_if_exception_type(Changed), stop=stop_after_attempt(12), wait=wait_random(0, 0.2), reraise=True
)


class Versioned(msgspec.Struct):
    format: int


def key_of(name: str) -> str:
    """Safe as a key and as a folder, and distinct even where case is ignored. Only a hashed one has a dot."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name):
        return name
    slug = "-".join(re.findall(r"[a-z0-9]+", name.lower()))[:40]
    return f"{slug or 'standard'}.{digest(name.encode())}"


def document(kind: str, name: str) -> str:
    return f"{kind}/{key_of(name)}.json"


def published_folder(workspace: Workspace, name: str = "") -> Path:
    """A link to the release in force. With no name, the folder of those links."""
    return workspace.folder / "published" / (name and key_of(name))


def pulled_folder(workspace: Workspace, name: str) -> Path:
    """Where the link leads: the release in force, and those that a run may still be reading."""
    return workspace.folder / "pulled" / key_of(name)


def storage(project: Project, where: str | None, flag: str) -> ObjectStore:
    if objects := open_object_store(where) if where else project.storage():
        return objects
    raise InputError(f"no storage is named: set `storage` in dlc.yaml or DLC_STORAGE, or give {flag}")


def load(objects: ObjectStore, key: str, kind: type[T]) -> tuple[T | None, str | None]:
    """The document and its tag."""
    if not (stored := objects.read(key)):
        return None, None
    try:
        refuse_newer_format(objects.uri(key), msgspec.json.decode(stored.content, type=Versioned).format, FORMAT)
        return msgspec.json.decode(stored.content, type=kind), stored.tag
    except (ValueError, msgspec.DecodeError) as error:
        raise ServiceError(f"{objects.uri(key)} is damaged ({error}): restore its previous version") from None


def encoded(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value, order="deterministic")) + b"\n"


@again_if_changed
def amend(objects: ObjectStore, key: str, kind: type[T], change: Callable[[T | None], T | None]) -> bool:
    """Changes a document without losing what another wrote meanwhile. Tells whether it had to."""
    old, tag = load(objects, key, kind)
    if (new := change(old)) is None or new == old:
        return False
    objects.swap(key, encoded(new), tag)
    return True


class Release(msgspec.Struct):
    decision: str
    versions: Versions
    digest: Digest
    since: Annotated[datetime, msgspec.Meta(tz=True)]
    """When it took the place of another decision."""


class Pointer(Versioned):
    name: str
    releases: Annotated[list[Release], msgspec.Meta(min_length=1)]
    """Each decision once, in the order in which they were last in force."""

    @property
    def current(self) -> Release:
        return self.releases[-1]


def bundle_key(name: str, digest: str) -> str:
    return f"{RELEASES}/{key_of(name)}/{digest}"


def upload(objects: ObjectStore, name: str, digest: str, bundle: Path) -> None:
    """Only what is missing or damaged there."""
    for file in (*bundles.read_index(bundle).files, bundles.INDEX):
        stored = objects.read(key := f"{bundle_key(name, digest)}/{file}")
        if not stored or stored.content != (bundle / file).read_bytes():
            objects.upload(bundle / file, key)


def download(objects: ObjectStore, name: str, release: Release, bundle: Path) -> None:
    """Into an empty folder, with every hash checked. None of its code runs."""
    key = bundle_key(name, release.digest)

    def fetch(file: str, sha256: str) -> None:
        if PurePosixPath(file).is_absolute() or ".." in PurePosixPath(file).parts:
            raise damaged(objects, name, release, f"{file} is outside it")
        if not (stored := objects.read(f"{key}/{file}")):
            raise damaged(objects, name, release, f"{file} was removed")
        (bundle / file).parent.mkdir(parents=True, exist_ok=True)
        (bundle / file).write_bytes(stored.content)
        if bundles.sha256(bundle / file) != sha256:
            raise damaged(objects, name, release, f"{file} was edited")

    fetch(bundles.INDEX, release.digest)
    try:
        files = bundles.read_index(bundle).files
    except InputError as error:
        raise InputError(str(error).replace(str(bundle), objects.uri(key))) from None
    for file, sha256 in files.items():
        fetch(file, sha256)


def damaged(objects: ObjectStore, name: str, release: Release, problem: str) -> ServiceError:
    where = objects.uri(bundle_key(name, release.digest))
    return ServiceError(f"the release {where} does not verify: {problem}. Run `dlc publish` for it again")
