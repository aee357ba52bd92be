from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from qdlib.report.statistics import (
    Vote,
    compare_errors,
    compute_pooled_geometric_std,
    compute_variance_p_value,
)

FOR, UNDECIDED, AGAINST = Vote.FOR, Vote.UNDECIDED, Vote.AGAINST


def test_three_seeds_separate_two_equal_models_one_time_in_ten():
    errors = {1, 2, 4, 8, 16, 32}
    votes = [compare_errors(first, list(errors - set(first))) for first in combinations(errors, 3)]
    assert [votes.count(vote) for vote in (FOR, UNDECIDED, AGAINST)] == [1, 18, 1]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (10, 14, UNDECIDED),
        (10, 16, FOR),
        ([1, 2, 3], [4, 5, np.inf], FOR),
        ([1, 2, np.inf], [4, 5, 6], UNDECIDED),
        ([np.inf], [np.inf], UNDECIDED),
    ],
)
def test_comparison_applies_the_margin_and_handles_divergence(first, second, expected):
    assert compare_errors(first, second, 1.5) == expected
    assert compare_errors(second, first, 1.5) == -expected


def test_pooled_geometric_std_ignores_the_scale_of_each_group():
    assert compute_pooled_geometric_std([[0.5, 1, 2], [5e-7, 1e-6, 2e-6]]) == pytest.approx(2)


@pytest.mark.parametrize(("distribution", "max_rate"), [(stats.norm, 0.08), (stats.gumbel_r, 0.14), (stats.expon, 0.2)])
def test_variance_f_test_false_positive_rate(distribution, max_rate):
    """The p-value is exact for log-normal errors, and too low for heavy-tailed ones."""
    rng = np.random.default_rng(0)

    def compute_rejection_rate(std_ratio):
        samples = (np.exp(distribution.rvs(size=(7, 20), random_state=rng)) for _ in range(300))
        p_values = [compute_variance_p_value(sample[:, 3:] ** std_ratio, sample[:, :3]) for sample in samples]
        return np.mean(np.less(p_values, 0.05))

    assert 0.02 < compute_rejection_rate(1) < max_rate
    assert compute_rejection_rate(2.5) > 0.8
