"""Timing, subprocesses and summary statistics for the benchmarks."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from statistics import geometric_mean, median
from typing import Any

import loky

from qdlib.threads import THREAD_VARIABLES


def time_call(function: Callable, *args: Any, **kwargs: Any) -> tuple[float, Any]:
    """The wall-clock seconds of a call, and its result."""
    start = time.perf_counter()
    result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def time_best_of(repeat_count: int, function: Callable, *args: Any, **kwargs: Any) -> float:
    """The wall-clock seconds of the fastest of `repeat_count` calls."""
    return min(time_call(function, *args, **kwargs)[0] for _ in range(repeat_count))


def get_peak_memory_gb() -> float:
    """The peak resident memory of this process."""
    units_per_gb = 2**30 if sys.platform == "darwin" else 2**20
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / units_per_gb


def _call_with_peak_memory(function: Callable[..., dict], args: tuple) -> dict:
    return function(*args) | {"peak_gb": get_peak_memory_gb()}


def run_in_subprocess(function: Callable[..., dict], *args: Any, preload_tensorflow: bool = False) -> dict:
    """The dictionary that `function` returns in a new process, with that process's peak memory as "peak_gb".

    A new process shares neither its peak memory nor its compiled programs with other measurements.
    """
    if preload_tensorflow:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["tensorflow", "keras"])
    else:
        context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_call_with_peak_memory, function, args).result()


def map_in_process_pool(function: Callable, argument_tuples: list[tuple]) -> list:
    """The result of `function` for each of `argument_tuples`, from one single-threaded process for each core."""
    with loky.ProcessPoolExecutor(env=dict.fromkeys(THREAD_VARIABLES, "1")) as pool:
        return list(pool.map(function, *zip(*argument_tuples, strict=True)))


def check_agreement(results_agree: bool, details: str) -> None:
    """Stop the benchmark unless `results_agree`, since the times of different results cannot be compared."""
    if not results_agree:
        raise SystemExit(f"qdlib and its baseline disagree: {details}")


def summarize_repeats(ratios: Sequence[float]) -> dict[str, float]:
    """The median and the range of the repeats of one time ratio."""
    return {"median": median(ratios), "min": min(ratios), "max": max(ratios)}


def summarize_speedup(ratios: Sequence[float]) -> dict[str, float]:
    """The geometric mean and the minimum of the time ratios of several workloads."""
    return {"geometric_mean": geometric_mean(ratios), "min": min(ratios)}
