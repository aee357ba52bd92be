"""Runs the baselines, and caches their forecasts on disk, since these do not depend on qdlib."""

import ast
import hashlib
import os
import warnings
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import baselines

CACHE_DIRECTORY = Path("runs/baselines")
# Each has its key in the measurements.
BASELINES = {
    "dmd": baselines.forecast_with_hankel_dmd,
    "bop": baselines.forecast_with_bop_dmd,
    "threshold_bop": baselines.forecast_with_threshold_bop_dmd,
    "ttm": baselines.forecast_with_transfer_tensors,
    "time_local": baselines.forecast_with_time_local_map,
}


class BaselineForecast(NamedTuple):
    """The forecast of one baseline."""

    used_fallback: bool
    values: np.ndarray  # (trajectories, steps, signals)
    half_widths: np.ndarray | None = None  # of the prediction interval, if the baseline has one


@cache
def _get_source_fingerprint() -> str:
    """The syntax tree of `baselines` without docstrings, and the versions of the libraries that it wraps."""
    tree = ast.parse(Path(baselines.__file__).read_text(encoding="utf-8"))
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return ast.dump(tree) + metadata.version("pydmd") + metadata.version("qutip")


def run_baseline(name: str, history: np.ndarray, step_count: int) -> BaselineForecast:
    """The forecast of the baseline `name` from `history` (trajectories, times, signals), from the cache if present."""
    key = hashlib.sha256(f"{_get_source_fingerprint()} {history.shape} {step_count}".encode() + history.tobytes())
    path = CACHE_DIRECTORY / f"{name}-{key.hexdigest()[:32]}.npz"
    if not path.exists():
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = BASELINES[name](history, step_count)
        used_fallback = any(warning.category is baselines.FallbackWarning for warning in caught)
        arrays = result if isinstance(result, tuple) else (result,)
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        # The rename is atomic, so an interrupted or concurrent run leaves no partial entry.
        temporary_path = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(temporary_path, used_fallback, *arrays)
        temporary_path.replace(path)
    with np.load(path) as stored:
        used_fallback, *arrays = stored.values()
    return BaselineForecast(bool(used_fallback), *arrays)
