"""Reading and scoring on a Dask cluster. The task stays here, and is the one writer."""

import operator
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Executor, Future
from contextlib import ExitStack, contextmanager
from typing import Any

from agent_dlc.errors import InputError, ServiceError
from agent_dlc.runtime.project import Project
from agent_dlc.runtime.workers import on_cluster

CONNECT_TIMEOUT = 30
"""Seconds to wait for the scheduler, and for its first worker."""


class _Cluster:
    def __init__(self, executor: Executor, width: int) -> None:
        self.executor, self.width = executor, width

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        return self.executor.submit(operator.call, call)


@contextmanager
def cluster_context(project: Project) -> Iterator[Project]:
    """Inside this context, work goes to the cluster that `dlc.yaml` names, if it names one."""
    if not (address := project.config.workers.dask):
        yield project
        return
    try:
        from distributed import KilledWorker
        from prefect_dask.task_runners import DaskTaskRunner
    except ImportError:
        raise InputError("`workers.dask` needs the extra: pip install 'agent-dlc[dask]'") from None
    with ExitStack() as stack:
        try:
            runner = DaskTaskRunner(
                address=address, client_kwargs={"timeout": CONNECT_TIMEOUT, "set_as_default": False}
            )
            client = stack.enter_context(runner).client
            client.wait_for_workers(1, timeout=CONNECT_TIMEOUT)
        except OSError as error:
            raise ServiceError(f"the Dask scheduler at {address} has no worker for us: {error}") from None
        # With pure=True, Dask would hash every chunk, and give a retry the cached failure.
        stack.enter_context(on_cluster(_Cluster(client.get_executor(pure=False), len(client.nthreads()))))
        try:
            yield project
        except (KilledWorker, CancelledError) as error:
            raise ServiceError(f"the Dask cluster at {address} lost the work: {error}") from None
