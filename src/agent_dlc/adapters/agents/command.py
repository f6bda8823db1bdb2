"""An agent that is a program, started once for each turn."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from agent_dlc.adapters.agents.base import Adapter, AgentFault, Call, Reply
from agent_dlc.adapters.agents.deadline import timed_out
from agent_dlc.adapters.agents.http import text_of
from agent_dlc.adapters.agents.template import as_text, filled, filled_text, has_question, placeholders
from agent_dlc.config.evaluate import AgentSettings
from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.limits import RECORD_BYTES
from agent_dlc.traces.values import parsed


class CommandAgent(Adapter):
    def __init__(self, settings: AgentSettings, root: Path, otlp: str | None) -> None:
        self._words = settings.command or []
        program = self._words[0]
        if placeholders(program) or not shutil.which(root / program if os.sep in program else program):
            raise InputError(f"the agent's command {program!r} is not a program that can be run from {root}")
        self._stdin = settings.stdin or ("" if has_question(self._words) else "{{text}}")
        if not has_question([self._words, self._stdin]):
            raise InputError("neither the agent's `command` nor its `stdin` has {{text}} or {{messages}}")
        self._root, self._timeout, self._otlp = root, settings.timeout, otlp
        self._running: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def invoke(self, call: Call) -> Reply:
        # Files, not pipes: a child that outlives the program would hold a pipe open.
        with TemporaryFile() as given, TemporaryFile() as out, TemporaryFile() as err:
            given.write(as_text(filled(self._stdin, call)).encode())
            given.seek(0)
            try:
                process = subprocess.Popen(
                    [filled_text(word, call) for word in self._words],
                    stdin=given,
                    stdout=out,
                    stderr=err,
                    cwd=self._root,
                    env=self._environment(call),
                    start_new_session=True,
                )
            except (OSError, ValueError) as error:
                raise ServiceError(f"cannot start {self._words[0]}: {error}") from None
            if code := self._wait(process, out):
                how = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
                raise AgentFault("crash", f"the command {how}: {_last_line(err)}".removesuffix(": "))
            out.seek(0)
            return _reply(text_of(out.read()))

    def close(self) -> None:
        self._closed = True
        for process in list(self._running):
            _kill(process)

    def _wait(self, process: subprocess.Popen[bytes], out: IO[bytes]) -> int:
        deadline = time.monotonic() + self._timeout
        self._running.add(process)
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.05)
                if self._closed:
                    raise ServiceError("the evaluation was stopped")
                if os.fstat(out.fileno()).st_size > RECORD_BYTES.value:
                    raise AgentFault("nonsense", f"the answer is {RECORD_BYTES.refusal}")
                if process.returncode is not None:
                    return process.returncode
                if time.monotonic() > deadline:
                    raise timed_out(self._timeout)
        finally:
            _kill(process)
            process.wait()
            self._running.discard(process)

    def _environment(self, call: Call) -> dict[str, str]:
        resource = (os.environ.get("OTEL_RESOURCE_ATTRIBUTES"), f"session.id={call.session}")
        ours = {name.upper(): value for name, value in call.carrier.items()}
        ours |= {"DLC_SESSION": call.session, "OTEL_RESOURCE_ATTRIBUTES": ",".join(filter(None, resource))}
        if self._otlp:
            ours |= {
                "OTEL_TRACES_EXPORTER": "otlp",
                "OTEL_TRACES_SAMPLER": "always_on",
                "OTEL_EXPORTER_OTLP_ENDPOINT": self._otlp,
                "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{self._otlp}/v1/traces",
                "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
                "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL": "http/protobuf",
                "OTEL_BSP_SCHEDULE_DELAY": "200",
            }
        return dict(os.environ) | ours


def _reply(printed: str) -> Reply:
    if not (printed := printed.strip()):
        raise AgentFault("nonsense", "the command printed nothing")
    if isinstance(record := parsed(printed), dict) and "steps" in record:
        return Reply.of(record)
    if record is printed and printed.startswith("{") and '"steps"' in printed:
        raise AgentFault("nonsense", "the command printed steps that are not valid JSON")
    return Reply.of(printed)


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _last_line(stream: IO[bytes]) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - 500))
    return stream.read().decode(errors="replace").strip().rpartition("\n")[2]
