"""Running a flow in this process. Importing this module does not import Prefect, which must be set up first."""

import logging
import os
import re
import sys
from importlib import import_module
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from filelock import lock_descriptor

from agent_dlc.errors import InputError, ServiceError
from agent_dlc.store import Workspace

if TYPE_CHECKING:
    from agent_dlc.flows.common import FlowResult

log = logging.getLogger(__name__)


class FlowEntry(NamedTuple):
    module: str
    parameters: tuple[str, ...]
    """Besides `standard`."""


_PROJECT = ("workspace", "config")
_EVALUATE = ("runs", "outcomes")
_OUTPUTS = ("manifest", "bundle")
_OBSERVE = ("sources", "since", "until", "sample")

FLOWS = {
    "define": FlowEntry("activities", _PROJECT),
    "build": FlowEntry("activities", _PROJECT),
    "evaluate": FlowEntry("activities", (*_EVALUATE, *_PROJECT)),
    "release": FlowEntry("activities", ("evaluation", *_OUTPUTS, *_PROJECT)),
    "observe": FlowEntry("activities", (*_OBSERVE, *_PROJECT)),
    "feedback": FlowEntry("activities", _PROJECT),
    "gate": FlowEntry("gate", (*_EVALUATE, *_OUTPUTS, *_PROJECT)),
    "watch": FlowEntry("watch", ("sources", *_PROJECT)),
    "nightly": FlowEntry("nightly", (*_OBSERVE, *_PROJECT)),
    "backfill": FlowEntry("backfill", (*_OBSERVE, *_PROJECT)),
    "lifecycle": FlowEntry("lifecycle", (*_EVALUATE, *_OUTPUTS, *_OBSERVE, *_PROJECT)),
}

_DEFAULTS = {
    "PREFECT_SERVER_EPHEMERAL_ENABLED": "true",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",
    "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
    "PREFECT_SERVER_LOGGING_LEVEL": "CRITICAL",
    # We report errors ourselves. A server still gets the run's log.
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
}


def start_prefect(workspace: Workspace, *, profiles: bool = True, temporary: bool = True) -> None:
    """Connects to the configured server, or starts one that ends with this process.

    With `profiles` off, only the environment can name a server. With `temporary` off, one must be named.
    """
    if "prefect" not in sys.modules:
        _configure(workspace, profiles)
    import httpx
    from prefect.client.orchestration import get_client
    from prefect.settings import get_current_settings

    url = get_current_settings().api.url
    if not url and not temporary:
        raise InputError("a schedule needs a Prefect server that keeps running: set PREFECT_API_URL")
    if not url:
        log.info("Starting a temporary Prefect server")
    try:
        with get_client(sync_client=True) as client:
            client.hello().raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL, RuntimeError) as error:
        server = f"the Prefect server at {url} (PREFECT_API_URL)" if url else "a temporary Prefect server"
        raise ServiceError(f"cannot reach {server}: {error}") from None


def run_flow(name: str, **parameters: Any) -> "FlowResult":
    import httpx

    from agent_dlc.flows.common import run_to_end

    flow = getattr(import_module(f"agent_dlc.flows.{FLOWS[name].module}"), name)
    try:
        return run_to_end(flow, **parameters)
    except httpx.HTTPError as error:
        raise ServiceError(f"the Prefect server failed during the flow {name}: {error}") from None


def deployment_name(standard: str) -> str:
    """Without the characters that Prefect refuses, or that would end the path of an address."""
    return re.sub(r"[^\w.-]+", "-", standard).strip(".") or "-"


def _configure(workspace: Workspace, profiles: bool) -> None:
    usual = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser() / "profiles.toml"
    if profiles and usual.is_file():
        os.environ.setdefault("PREFECT_PROFILES_PATH", str(usual))
    os.environ["PREFECT_HOME"] = str(_claim_home(workspace))
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    # A company's proxy cannot reach the temporary server.
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    if exempt != "*":
        os.environ["no_proxy"] = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"


def _claim_home(workspace: Workspace) -> Path:
    """The first PREFECT_HOME that no other process holds. Two temporary servers on one database stall each other."""
    numbers = count(1)
    while True:
        home = workspace.create() / "prefect" / str(next(numbers))
        home.mkdir(parents=True, exist_ok=True)
        lock = os.open(home / "lock", os.O_CREAT | os.O_RDWR, 0o600)  # Held until the process ends.
        if lock_descriptor(lock, blocking=False):
            return home
        os.close(lock)
