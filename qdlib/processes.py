"""Process-level parallelism, for work that holds Python's global interpreter lock."""

import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .progress import create_progress_bar
from .threads import THREAD_VARIABLES, count_usable_cores

MIN_PARALLEL_SECONDS = 2  # of estimated work; less does not repay starting the processes
CHUNK_SECONDS = 0.2  # of estimated work in each message to a process
PROGRESS_DELAY_SECONDS = 3


def _iterate_results(function: Callable[[Any], Any], items: Sequence) -> Iterator:
    start = time.perf_counter()
    yield function(items[0])
    item_seconds = time.perf_counter() - start
    remaining = items[1:]
    if len(remaining) < 2 or item_seconds * len(remaining) < MIN_PARALLEL_SECONDS or count_usable_cores() == 1:
        yield from map(function, remaining)
        return

    import loky

    pool = loky.ProcessPoolExecutor(min(count_usable_cores(), len(remaining)), env=dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        yield from pool.map(function, remaining, chunksize=1 + int(CHUNK_SECONDS / item_seconds))
    finally:
        pool.shutdown(kill_workers=True)


def map_in_processes(function: Callable[[Any], Any], items: Sequence, label: str) -> list:
    """Apply `function` to each of `items`, in order. Long work uses every core, and shows a progress bar.

    In a worker process it does neither, since the parent has already shared out the cores.
    """
    if len(items) < 2 or multiprocessing.parent_process() is not None:
        return list(map(function, items))
    results = _iterate_results(function, items)
    return list(create_progress_bar(results, label, True, total=len(items), delay=PROGRESS_DELAY_SECONDS))
