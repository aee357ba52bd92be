"""Comparisons of errors and of their spread over seeds, for the chapters on the searches and the contest."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

MIN_SEEDS = 3
SIGNIFICANCE_LEVEL = 0.05
Groups = Sequence[Sequence[float]]


class Vote(IntEnum):
    """Whether one error is below another."""

    FOR = 1
    UNDECIDED = 0
    AGAINST = -1


def _is_clearly_lower(first: np.ndarray, second: np.ndarray, margin: float) -> bool:
    return first.max() < second.min() and margin * first.mean() < second.mean()


def compare_errors(first: ArrayLike, second: ArrayLike, margin: float = 1) -> Vote:
    """Vote FOR if all of `first` are below all of `second`, and their mean by a factor above `margin`.

    The reverse is AGAINST. Each argument is a number, or a sequence with an entry for each seed.
    """
    first, second = np.asarray(first), np.asarray(second)
    if _is_clearly_lower(first, second, margin):
        return Vote.FOR
    if _is_clearly_lower(second, first, margin):
        return Vote.AGAINST
    return Vote.UNDECIDED


def _count_degrees_of_freedom(groups: Groups) -> int:
    return sum(len(group) - 1 for group in groups)


def compute_pooled_geometric_std(groups: Groups) -> float:
    """Return the typical factor between an error and the geometric mean of its group, pooled over `groups`."""
    sum_of_squares = sum(len(group) * np.log(group).var() for group in groups)
    return float(np.exp(np.sqrt(sum_of_squares / _count_degrees_of_freedom(groups))))


def compute_variance_p_value(groups: Groups, reference_groups: Groups) -> float:
    """Return the p-value of a one-sided F-test that log errors vary more within `groups` than `reference_groups`."""
    std_ratio = np.log(compute_pooled_geometric_std(groups)) / np.log(compute_pooled_geometric_std(reference_groups))
    degrees_of_freedom = _count_degrees_of_freedom(groups), _count_degrees_of_freedom(reference_groups)
    return float(stats.f.sf(std_ratio**2, *degrees_of_freedom))
