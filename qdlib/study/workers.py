"""Where tasks run: processes on this machine, or a Dask cluster."""

import logging
import os
import signal
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from typing import Any

import loky
import psutil
from tqdm import tqdm

from ..threads import THREAD_VARIABLES
from .memory import get_available_memory
from .results import Result
from .tasks import Task

TASK_MEMORY_BYTES = 3 * 2**30
MAX_MEMORY_GROWTH_BYTES = 3 * 2**29  # loky replaces a process that has grown by this much; XLA never frees a program
PARENT_POLL_SECONDS = 0.5
WORKER_DIED_MESSAGE = "the worker process died, perhaps for lack of memory"

warnings.filterwarnings("ignore", "A worker was restarted", module="loky")


def _initialize_worker(parent_pid: int) -> None:
    """Leave SIGINT to the parent process, and exit when the parent does, even if it is killed."""

    def exit_with_parent() -> None:
        while os.getppid() == parent_pid and psutil.pid_exists(parent_pid):
            time.sleep(PARENT_POLL_SECONDS)
        os._exit(1)

    tqdm.set_lock(threading.RLock())  # its default, a semaphore, would outlive a killed worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()


def compute_max_worker_count() -> int:
    """Return the number of cores, or of tasks that fit in the available memory if that is lower, but at least 1."""
    return max(1, min(loky.cpu_count(), get_available_memory() // TASK_MEMORY_BYTES))


class LocalWorkers:
    """`worker_count` single-threaded processes or, if `alone`, one process that uses all the cores."""

    def __init__(self, worker_count: int | None = None, alone: bool = False) -> None:
        self._worker_count = 1 if alone else worker_count or compute_max_worker_count()
        self._pool: loky.ProcessPoolExecutor | None = None
        thread_count = loky.cpu_count() if alone else 1
        self._environment = dict.fromkeys(THREAD_VARIABLES, str(thread_count))
        self._environment |= {"LOKY_MAX_MEMORY_LEAK_SIZE": str(MAX_MEMORY_GROWTH_BYTES), "TF_CPP_MIN_LOG_LEVEL": "3"}

    def _submit(self, task: Task) -> Future:
        if self._pool is None:
            self._pool = loky.ProcessPoolExecutor(
                self._worker_count, initializer=_initialize_worker, initargs=(os.getpid(),), env=self._environment
            )
        try:
            return self._pool.submit(task.execute)
        except loky.BrokenProcessPool:
            self.close()
            return self._submit(task)

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Result]]:
        """Start `tasks` in order, and yield each with its result when it completes."""
        pending = deque(tasks)
        running: dict[Future, Task] = {}
        tasks_to_retry = []
        while pending or running:
            while pending and len(running) < self._worker_count:
                task = pending.popleft()
                running[self._submit(task)] = task
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                try:
                    yield task, future.result()
                except loky.BrokenProcessPool:
                    tasks_to_retry.append(task)
        # A crash aborts every running task, so each is retried in isolation to find the one that caused it.
        for task in tasks_to_retry:
            if len(tasks) > 1:
                yield from self.run([task])
            else:
                yield task, task.make_error_result(WORKER_DIED_MESSAGE)

    def close(self) -> None:
        if self._pool:
            self._pool.shutdown(kill_workers=True)
        self._pool = None


class ClusterWorkers:
    """The workers of the Dask scheduler at `address`. Results return over the network, so no disk is shared."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise ValueError("a scheduler needs Dask: install qdlib with its `cluster` extra") from None

        class DisablePausing(distributed.WorkerPlugin):
            """A paused worker waits for memory that XLA never frees. An unpaused one is restarted at its limit."""

            def setup(self, worker: Any) -> None:
                worker.memory_manager.memory_pause_fraction = float("inf")

        self._address = address
        self._client = distributed.Client(address, set_as_default=False)
        self._client.register_plugin(DisablePausing(), name="qdlib-never-pause")

    def run(self, tasks: Sequence[Task]) -> Iterator[tuple[Task, Result]]:
        """Submit `tasks` with decreasing priority, and yield each with its result when it completes.

        Raises ConnectionError if the connection to the scheduler is lost.
        """
        from distributed import KilledWorker, as_completed

        if self._client.status != "running":  # lost since the previous call
            raise self._make_connection_error(len(tasks))
        running = {
            self._client.submit(task.execute, priority=-index, pure=False): task for index, task in enumerate(tasks)
        }
        for future in as_completed(list(running), loop=self._client.loop):
            task = running.pop(future)
            try:
                result = future.result()
            except KilledWorker:
                result = task.make_error_result(WORKER_DIED_MESSAGE)
            except (CancelledError, OSError):  # Dask cancels every future when it loses the scheduler
                raise self._make_connection_error(len(running) + 1) from None
            yield task, result

    def _make_connection_error(self, unfinished_count: int) -> ConnectionError:
        return ConnectionError(
            f"lost the connection to the Dask scheduler at {self._address} (unfinished tasks: {unfinished_count}); "
            "a rerun resumes from the stored results"
        )

    def close(self) -> None:
        # Closing a disconnected client aborts its attempts to reconnect, which Dask logs with a traceback.
        logger = logging.getLogger("distributed.client")
        previous_level = logger.level
        logger.setLevel(logging.CRITICAL)
        try:
            self._client.close()
        finally:
            logger.setLevel(previous_level)
