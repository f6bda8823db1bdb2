"""Reading and scoring in other processes. Workers never open the store; only the caller writes."""

import gc
import os
import pickle
import shutil
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache, partial
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Protocol, TypeVar

import loky

from agent_dlc.checks import Scorers
from agent_dlc.config import Config
from agent_dlc.errors import ServiceError
from agent_dlc.runtime.gc_tuning import GC_THRESHOLDS, infrequent_gc
from agent_dlc.runtime.hashing import digest
from agent_dlc.runtime.registry import silence_plugin_warnings
from agent_dlc.traces.formats import FORMAT_REGISTRY

Chunk = TypeVar("Chunk")
Output = TypeVar("Output")

DEFAULT_MAX_PROCESSES = 4
START_BYTES = 8 * 2**20
"""Less input than this is scored faster than a worker process starts."""
CHUNKS_PER_WORKER = 16
"""Enough queued chunks to keep a worker busy while the caller stores a batch."""
BYTES_PER_WORKER = 64 * 2**20
"""Of large chunks, a local worker is given two, or this much. The caller works on the next."""
_LIMIT_PREFIX = "DLC_LIMIT_"


@dataclass(frozen=True)
class WorkerContext:
    """What a worker needs to score sessions. In a worker process the scorers have no judges."""

    scorers: Scorers
    config: Config


@dataclass(frozen=True)
class PackedContext:
    engine: str
    scorers: str
    limits: tuple[tuple[str, str], ...]
    pickled: bytes
    formats: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, context: WorkerContext) -> "PackedContext":
        standard = replace(context.scorers.standard, folder=context.scorers.standard.folder.absolute())
        limits = tuple(item for item in os.environ.items() if item[0].startswith(_LIMIT_PREFIX))
        return cls(
            engine_version(),
            context.scorers.version,
            limits,
            pickle.dumps((standard, context.config)),
            _format_plugins(),
        )

    def run(self, work: Callable[[WorkerContext, Chunk], Output], chunk: Chunk) -> Output:
        with infrequent_gc():
            return work(_unpacked(self), chunk)


@cache
def engine_version() -> str:
    """A hash of the code that reads and scores runs."""
    package = Path(__file__).parents[1]
    files = sorted(file for folder in ("checks", "traces") for file in (package / folder).rglob("*.py"))
    return digest(b"".join(file.read_bytes() for file in files))


def _format_plugins() -> tuple[tuple[str, str], ...]:
    return tuple(FORMAT_REGISTRY.plugins.versions.items())


@lru_cache(maxsize=1)
def _unpacked(packed: PackedContext) -> WorkerContext:
    """Refuses to run different code from the caller's, since verdicts are stored under the caller's version."""
    if packed.engine != engine_version():
        raise ServiceError("a worker has another version of agent-dlc: install this one on it")
    silence_plugin_warnings()
    if packed.formats != _format_plugins():
        raise ServiceError("a worker has other format plug-ins: install the same packages on it")
    for name in [name for name in os.environ if name.startswith(_LIMIT_PREFIX)]:
        del os.environ[name]
    os.environ.update(packed.limits)
    standard, config = pickle.loads(packed.pickled)
    if (scorers := Scorers.of(standard)).version != packed.scorers:
        raise ServiceError(f"a worker finds other Python checks in {standard.folder}, or other check plug-ins")
    return WorkerContext(scorers, config)


class LocalPool:
    """Worker processes on this machine. Unlike the standard pool, loky neither forks nor runs the caller's script.

    Chunks are passed as files: a pipe takes 64 KB at a time, and each time waits for this busy process's GIL.
    """

    def __init__(self, width: int) -> None:
        self.width, self._folder, self._numbers = width, Path(mkdtemp(prefix="dlc-")), count()
        self._executor = loky.ProcessPoolExecutor(width, initializer=_init_worker, initargs=(os.getpid(), self._folder))

    def submit(self, call: Callable[[], Output]) -> Future[Output]:
        file = self._folder / str(next(self._numbers))
        _dump(file, call)
        return _FileFuture(self._executor.submit(_run, file), file)

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
        shutil.rmtree(self._folder, ignore_errors=True)


def local_pool(processes: int | None) -> LocalPool | None:
    """The caller is one of the `processes`."""
    others = (processes or min(loky.cpu_count(), DEFAULT_MAX_PROCESSES)) - 1
    return LocalPool(others) if others else None


class _FileFuture(Future[Any]):
    def __init__(self, running: Future[None], file: Path) -> None:
        super().__init__()
        self._running, self._file = running, file

    def done(self) -> bool:
        return self._running.done()

    def result(self, timeout: float | None = None) -> Any:
        self._running.result(timeout)
        return _load_and_delete(self._file)


def _run(file: Path) -> None:
    _dump(file, _load_and_delete(file)())


def _dump(file: Path, value: object) -> None:
    with file.open("wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)


def _load_and_delete(file: Path) -> Any:
    with file.open("rb") as stream:
        file.unlink()
        return pickle.load(stream)


def _init_worker(parent: int, folder: Path) -> None:
    """What a check prints must not mix with the command's JSON, and a killed command leaves nothing behind."""
    gc.set_threshold(*GC_THRESHOLDS)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def exit_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        shutil.rmtree(folder, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


class WorkerPool(Protocol):
    width: int

    def submit(self, call: Callable[[], Output]) -> Future[Output]: ...


_cluster: ContextVar[WorkerPool | None] = ContextVar("cluster", default=None)


@contextmanager
def on_cluster(pool: WorkerPool) -> Iterator[None]:
    """Sends all work inside the block to this pool, however little there is."""
    token = _cluster.set(pool)
    try:
        yield
    finally:
        _cluster.reset(token)


class Workers:
    def __init__(self, scorers: Scorers, config: Config) -> None:
        self.context, self._cluster, self._seen = WorkerContext(scorers, config), _cluster.get(), 0

    def close(self) -> None:
        if local := self.__dict__.pop("_local", None):
            local.close()

    def map(
        self, work: Callable[[WorkerContext, Chunk], Output], chunks: Iterable[Chunk], size: Callable[[Chunk], int]
    ) -> Iterator[Output]:
        """Yields results in order, reading only a few chunks ahead. `size` is in bytes; size 0 runs in this process."""
        waiting: deque[tuple[Future[Output], int]] = deque()
        try:
            for chunk in chunks:
                if (weight := size(chunk)) and (pool := self._pool(weight, waiting)):
                    waiting.append((pool.submit(partial(self._packed.run, work, chunk)), weight))
                else:
                    here: Future[Output] = Future()
                    waiting.append((here, weight))
                    here.set_result(work(self.context, chunk))
                while waiting and (waiting[0][0].done() or len(waiting) > self._ahead):
                    yield waiting.popleft()[0].result()
            while waiting:
                yield waiting.popleft()[0].result()
        except BrokenExecutor:
            raise ServiceError("a worker process died, perhaps for lack of memory. Run it again") from None

    def _pool(self, size: int, waiting: Iterable[tuple[Future[Any], int]]) -> WorkerPool | None:
        """None means this process: while the input is small, or when the workers' queues are full."""
        self._seen += size
        if self._cluster or self._seen <= START_BYTES or not self._local:
            return self._cluster
        queued, width = [weight for one, weight in waiting if not one.done()], self._local.width
        has_room = len(queued) < CHUNKS_PER_WORKER * width and sum(queued) < BYTES_PER_WORKER * width
        return self._local if has_room or len(queued) < 2 * width else None

    @property
    def _ahead(self) -> int:
        return CHUNKS_PER_WORKER * (
            self._cluster.width if self._cluster else 3 * (self._local.width if self._local else 0)
        )

    @cached_property
    def _local(self) -> WorkerPool | None:
        return local_pool(self.context.config.workers.processes)

    @cached_property
    def _packed(self) -> PackedContext:
        return PackedContext.of(self.context)
