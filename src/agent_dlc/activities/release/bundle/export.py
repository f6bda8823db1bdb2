"""Writing a decision out of the workspace: its bundle and its manifest."""

import shutil
import tempfile
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

import msgspec
from msgspec.structs import asdict

from agent_dlc.activities.evaluate.exports import masked_for_export, masked_messages, masked_reasons, whole_runs
from agent_dlc.activities.release import Decided, Decision
from agent_dlc.activities.release.bundle import layout
from agent_dlc.activities.release.bundle.verify import verify
from agent_dlc.activities.release.manifest import manifest_of, write_manifest
from agent_dlc.activities.release.preconditions import staleness
from agent_dlc.errors import InputError
from agent_dlc.runtime.project import Project
from agent_dlc.standard import Standard, load_standard
from agent_dlc.standard.approval import APPROVALS, CALIBRATIONS
from agent_dlc.standard.examples import REGRESSION
from agent_dlc.store import Workspace
from agent_dlc.store.decisions import with_stops

_DEFINITIONS = ("standard.yaml", "golden.*", REGRESSION, APPROVALS, CALIBRATIONS, "audit/*.jsonl", "labels/*.jsonl")


def export_bundle(project: Project, decided: Decided, target: Path, *, masked: bool = True) -> str:
    """Writes the bundle and returns its digest. It is verified before it is moved to `target`."""
    scorers, evaluation, decision = decided.scorers, decided.evaluation, decided.decision
    target = target.resolve()
    _check_target(target, scorers.standard)
    if stale := next(staleness(scorers, evaluation, evaluation.versions.agent), None):
        raise InputError(f"no bundle was written, as {stale}")
    masker = project.masker(personal=masked)
    runs = masked_for_export(scorers, whole_runs(project.workspace, evaluation.id, decided.runs), masker)
    evaluation, decision = masked_messages(evaluation, masker), masked_reasons(decision, evaluation, masker)
    in_folder = load_standard(scorers.standard.folder).examples
    promoted = [case.written() for case in scorers.standard.regression if case != in_folder.get(case.id)]
    scored = (
        layout.VerdictLine(run.session, run.example, run.trial, run.intent, run.verdicts, run.caveat) for run in runs
    )
    files = {
        layout.PROMOTED: _lines(promoted),
        layout.RUNS: _lines(msgspec.Raw(run.record) for run in runs),
        layout.VERDICTS: _lines(scored),
        layout.EVALUATION: _json(evaluation),
        layout.GROUNDS: _json(decided.grounds),
        layout.DECISION: _json(decision),
        layout.MANIFEST: _json(manifest_of(decided.terms, decision)),
    } | _standard_files(scorers.standard, project.workspace)
    try:
        return _write_verified(files, target, masked)
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None


def _write_verified(files: dict[str, bytes], target: Path, masked: bool) -> str:
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".bundle-", dir=target.parent) as scratch:
        draft = Path(scratch, "new")
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        (draft / layout.INDEX).write_bytes(_json(layout.Index(layout.FORMAT, masked, layout.hashes(draft))))
        check = verify(draft, allow_code=True)
        if not check.verified:
            raise InputError(f"no bundle was written, as it would not verify: {check.problems[0]}")
        if target.exists():
            shutil.move(target, Path(scratch, "old"))
        draft.rename(target)
    return check.digest


def _check_target(target: Path, standard: Standard) -> None:
    """Only an empty folder, or a bundle with nothing added to it, is ever replaced."""
    folder = standard.folder.resolve()
    if folder.is_relative_to(target) or (target.is_relative_to(folder) and layout.runs_code(standard.terms)):
        raise InputError(f"put the bundle outside the standard's folder, {standard.folder}")
    if not target.exists() or (target.is_dir() and not any(target.iterdir())):
        return
    if not (target / layout.INDEX).is_file() or layout.hashes(target).keys() - layout.read_index(target).files.keys():
        raise InputError(f"{target} holds something other than a bundle; name another folder")


def _standard_files(standard: Standard, workspace: Workspace) -> dict[str, bytes]:
    """A Python check may import or read any file in the folder."""
    everything = layout.runs_code(standard.terms)
    files = {}
    for path in sorted(
        path
        for pattern in (["**/*"] if everything else ["*", "audit/*", "labels/*"])
        for path in standard.folder.glob(pattern)
    ):
        name = path.relative_to(standard.folder)
        wanted = everything or any(fnmatch(name.as_posix().lower(), pattern) for pattern in _DEFINITIONS)
        hidden = any(part.startswith(".") or part == "__pycache__" for part in name.parts)
        if wanted and not hidden and path.is_file() and not path.resolve().is_relative_to(workspace.folder.resolve()):
            files[f"{layout.STANDARD}/{name.as_posix()}"] = path.read_bytes()
    return files


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _lines(values: Iterable[object]) -> bytes:
    return msgspec.json.Encoder().encode_lines(values)


class Bundled(Decision, kw_only=True):
    bundle: dict[str, str]
    """Its `path` and `digest`."""


def write_outputs(
    project: Project, decided: Decided, manifest: Path | None, bundle: Path | None, *, masked: bool = True
) -> Decision:
    """Gives the decision, as `Bundled` if a bundle was written."""
    decision = decided.decision
    if bundle:
        if manifest and manifest.resolve().is_relative_to(bundle.resolve()):
            raise InputError(f"put the manifest outside {bundle}: a bundle has its own, and may hold nothing else")
        digest = export_bundle(project, decided, bundle, masked=masked)
        decision = Bundled(**asdict(decision), bundle={"path": str(bundle), "digest": digest})
    # Last, so that a command that ends in an error gives a router nothing to act on.
    if manifest:
        with project.workspace.read() as con:
            write_manifest(manifest, decided.terms, with_stops(con, decided.decision))
    return decision
