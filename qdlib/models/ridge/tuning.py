"""The search for a kernel model's hyperparameters."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

RIDGE_GRID = 10.0 ** np.arange(0, -13, -1)  # relative to the kernel's largest ridge
SEARCH_RANK = 800  # of the fits that compare hyperparameters
MAX_EVALUATIONS = 12
MIN_IMPROVEMENT_RATIO = 0.97  # a step is accepted if it reduces the error below this fraction


def compute_rms_distance(inputs: np.ndarray) -> float:
    """Return the root mean square distance between the rows of `inputs` (n, d), or 1 if they are all equal."""
    return float(np.sqrt(2 * inputs.var(axis=0).sum())) or 1


def run_coordinate_search(
    compute_error: Callable[..., float], initial: dict[str, float], free_names: Sequence[str]
) -> dict[str, float]:
    """Minimize `compute_error(**values)` from `initial`: double, then halve, each of `free_names` while that helps."""
    cached_error = cache(compute_error)
    best = initial
    for name in free_names:
        for factor in (2, 0.5):
            while cached_error.cache_info().currsize < MAX_EVALUATIONS:
                candidate = best | {name: best[name] * factor}
                is_improvement = cached_error(**candidate) < MIN_IMPROVEMENT_RATIO * cached_error(**best)
                if not is_improvement:
                    break
                best = candidate
    return best
