"""Thread-level parallelism within one process."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "TF_NUM_INTRAOP_THREADS")


def count_usable_cores() -> int:
    """Return OMP_NUM_THREADS, or else the number of cores that this process may use."""
    import loky

    # OpenMP takes a count for each level of nesting, and ignores a value that is not a positive number.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    requested = int(outermost) if outermost.isdecimal() else 0
    return requested or loky.cpu_count()


@cache
def _get_thread_pool(pid: int) -> ThreadPoolExecutor:
    """Return the pool of process `pid`. Each process needs its own, because threads do not survive a fork."""
    return ThreadPoolExecutor(count_usable_cores())


def map_in_threads(function: Callable[[Any], Any], items: Sequence) -> list:
    """Apply `function` to each of `items`, in order, on OMP_NUM_THREADS threads or else one for each core."""
    if len(items) <= 1:
        return list(map(function, items))
    return list(_get_thread_pool(os.getpid()).map(function, items))


@cache
def _get_blas_controller() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only the libraries already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def limit_blas_threads() -> AbstractContextManager:
    """Return a context with one BLAS thread, for small matrices or for work that is already parallel."""
    return _get_blas_controller().limit(limits=1)
