"""Grid search over the layer sizes that match a budget of parameters."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

OUTLIER_FACTOR = 3.0
Sizes = tuple[int, ...]


class Candidate(NamedTuple):
    """One evaluated point of the grid."""

    sizes: Sizes
    n_parameters: int
    within_budget: bool
    error: float
    outlier: bool
    picked: bool


def _find_inliers(errors: np.ndarray) -> np.ndarray:
    """Return a mask of the `errors` within OUTLIER_FACTOR of the lower median of the finite ones."""
    finite_errors = np.sort(errors[np.isfinite(errors)])
    median = finite_errors[(len(finite_errors) - 1) // 2] if len(finite_errors) else np.nan
    return (errors <= median * OUTLIER_FACTOR) & (errors >= median / OUTLIER_FACTOR)


def grid_search(
    evaluate: Callable[[list[Sizes]], Sequence[float]],
    grid: Iterable[Sizes],
    count: Callable[[Sizes], int],
    budget: int,
    tolerance: float = 0.05,
) -> list[Candidate]:
    """Evaluate the sizes that match a parameter budget, and pick the closest one that is not an outlier.

    An outlier's error is not finite, or differs from the median by more than a factor of 3 in either direction.

    Parameters
    ----------
    evaluate : callable
        Maps a list of sizes to their errors. It is called once.
    grid : iterable of tuple of int
        The layer sizes to consider.
    count : callable
        Maps sizes to the number of parameters.
    budget : int
        The target number of parameters.
    tolerance : float, default 0.05
        The largest relative deviation from ``budget``. If no sizes are within it, only the closest are evaluated.

    Returns
    -------
    list of Candidate
        The evaluated candidates, closest to the budget first, as named tuples of ``sizes``, ``n_parameters``,
        ``within_budget``, ``error``, ``outlier`` and ``picked``. None is picked if all are outliers.

    Raises
    ------
    ValueError
        If ``grid`` is empty.

    References
    ----------
    L. E. Herrera Rodríguez et al., Mach. Learn.: Sci. Technol. 3, 045016 (2022), arXiv:2207.02417.
    """
    parameter_counts = {sizes: count(sizes) for sizes in grid}
    if not parameter_counts:
        raise ValueError("grid must hold at least one tuple of sizes, but it is empty")
    deviations = {sizes: abs(n_parameters - budget) for sizes, n_parameters in parameter_counts.items()}
    max_deviation = tolerance * budget
    ranked = sorted(deviations, key=lambda sizes: deviations[sizes])
    shortlist = [sizes for sizes in ranked if deviations[sizes] <= max_deviation] or ranked[:1]

    errors = np.array(evaluate(list(shortlist)), dtype=float)
    is_inlier = _find_inliers(errors)
    picked_index = int(is_inlier.argmax()) if is_inlier.any() else None
    return [
        Candidate(
            sizes=sizes,
            n_parameters=parameter_counts[sizes],
            within_budget=deviations[sizes] <= max_deviation,
            error=float(errors[index]),
            outlier=not is_inlier[index],
            picked=index == picked_index,
        )
        for index, sizes in enumerate(shortlist)
    ]
