"""What a host is made from: agent-dlc's wheel, its scripts, the project, and the templates in `infra/`."""

import gzip
import io
import logging
import subprocess
import sys
import tarfile
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ruamel.yaml import YAML

from agent_dlc.adapters.notifiers.metrics import dimensions
from agent_dlc.config import CONFIG
from agent_dlc.errors import ServiceError
from agent_dlc.runtime.hashing import content_hash

log = logging.getLogger(__name__)


CHECKOUT = Path(__file__).parents[3]
INFRA = CHECKOUT / "infra"
_REQUIREMENTS = "host-requirements.txt"


def package(config: Path) -> bytes:
    """A reproducible archive. Of the project it holds only settings and files that git tracks, so no stray secret."""
    root = config.absolute().parent
    git = subprocess.run(["git", "ls-files", "-z"], cwd=root, capture_output=True, text=True)
    if git.returncode:
        log.warning("the host gets none of the project's code, only its settings, as git says: %s", git.stderr.strip())
    tracked = git.stdout.split("\0")
    files = {f"project/{name}": root / name for name in (*tracked, _REQUIREMENTS)}
    files |= {f"project/{CONFIG}": config, "requirements.lock": CHECKOUT / "requirements.lock"}
    files |= {path.relative_to(INFRA).as_posix(): path for path in (INFRA / "host").rglob("*")}
    with TemporaryDirectory() as scratch:
        wheel = _wheel(Path(scratch))
        return _archive(files | {wheel.name: wheel})


def _wheel(folder: Path) -> Path:
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", str(folder)]
    built = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    if built.returncode:
        raise ServiceError(f"the wheel could not be built: {built.stderr.strip()}")
    return next(folder.glob("*.whl"))


def _archive(files: dict[str, Path]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, path in sorted(files.items()):
            if path.is_file():
                entry, stat = tarfile.TarInfo(name), path.stat()
                entry.size, entry.mode = stat.st_size, 0o755 if stat.st_mode & 0o100 else 0o644
                with path.open("rb") as content:
                    archive.addfile(entry, content)
    return gzip.compress(buffer.getvalue(), mtime=0)


def template(name: str) -> dict[str, Any]:
    found: dict[str, Any] = YAML(typ="safe").load(INFRA / f"{name}.yaml")
    return found


def host_template(policy: dict[str, Any], standards: Iterable[str]) -> dict[str, Any]:
    host = template("host")
    resources = host["Resources"]
    resources["Role"]["Properties"]["Policies"].append({"PolicyName": "flows", "PolicyDocument": policy})
    pattern = resources.pop("NoNight")
    for name in standards:
        alarm = resources[f"NoNight{content_hash(name)}"] = deepcopy(pattern)
        settings, where = alarm["Properties"], dimensions(Standard=name)
        settings["Metrics"][0]["MetricStat"]["Metric"]["Dimensions"] = where
        settings["AlarmDescription"] = f"{where[0]['Value'][:200]}: {settings['AlarmDescription']}"
    return host
