"""Effect sizes: the ratio of two errors with its confidence interval, and the verdict that follows from it.

The logarithm of the ratio is a difference of two means over seeds. Its variance is the sum of each side's variance
over seeds, as in Welch's t-test, and of the delete-one jackknife variance over the test systems, which both sides
share. The degrees of freedom are Satterthwaite's.
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

# The rate of a wrong verdict in either direction. A verdict is a one-sided test, so its interval is a 90% one.
ERROR_RATE = 0.05


class Sample(NamedTuple):
    """Positive measurements of shape (seeds,), or (seeds, systems) for errors on each test system.

    `is_fixed` states that they have no random seed, so that a single row has no variance and not an unknown one.
    """

    values: ArrayLike
    is_fixed: bool = False


class Ratio(NamedTuple):
    """A ratio of two geometric means over seeds. The standard error is that of its logarithm."""

    estimate: float
    standard_error: float
    degrees_of_freedom: float = np.inf

    def compute_interval(self, error_rate: float = ERROR_RATE) -> tuple[float, float]:
        """Return the confidence interval that misses the true ratio at `error_rate` on each side."""
        if np.isinf(self.standard_error):
            return 0.0, np.inf
        with np.errstate(over="ignore"):
            factor = np.exp(stats.t.isf(error_rate, self.degrees_of_freedom) * self.standard_error)
        return float(self.estimate / factor), float(self.estimate * factor)


def _compute_deleted_log_means(values: np.ndarray) -> np.ndarray:
    """Return the mean over seeds of the log mean error, with each system of `values` (seeds, systems) deleted."""
    deleted_means = (values.sum(axis=1, keepdims=True) - values) / (values.shape[1] - 1)
    return np.log(deleted_means).mean(axis=0)


def estimate_ratio(numerator: Sample, denominator: Sample) -> Ratio:
    """Estimate the ratio of two samples' means over systems, each averaged geometrically over its own seeds.

    The standard error is infinite if a random sample has one seed, or a value is infinite, as after a divergence.
    Without any seed, the estimate is NaN.
    """
    samples = numerator, denominator
    arrays = [np.asarray(sample.values, float) for sample in samples]
    if not all(array.size for array in arrays):
        return Ratio(np.nan, np.inf)
    arrays = [array if array.ndim == 2 else array.reshape(-1, 1) for array in arrays]
    with np.errstate(divide="ignore", invalid="ignore"):
        log_means = [np.log(array.mean(axis=1)) for array in arrays]
        estimate = float(np.exp(log_means[0].mean() - log_means[1].mean()))
    random_logs = [logs for logs, sample in zip(log_means, samples, strict=True) if not sample.is_fixed]
    if not 0 < estimate < np.inf or any(len(logs) < 2 for logs in random_logs):
        return Ratio(estimate, np.inf)

    variances = [logs.var(ddof=1) / len(logs) for logs in random_logs]
    degrees_of_freedom = [len(logs) - 1 for logs in random_logs]
    system_count = arrays[0].shape[1]
    if arrays[1].shape[1] != system_count:
        raise ValueError(f"the samples must share their systems, but have {system_count} and {arrays[1].shape[1]}")
    if system_count > 1:
        deleted_logs = _compute_deleted_log_means(arrays[0]) - _compute_deleted_log_means(arrays[1])
        variances.append((system_count - 1) * deleted_logs.var())
        degrees_of_freedom.append(system_count - 1)
    variance = sum(variances)
    if not variance:
        return Ratio(estimate, 0.0)
    return Ratio(estimate, float(np.sqrt(variance)), variance**2 / np.sum(np.square(variances) / degrees_of_freedom))


class Verdict(StrEnum):
    """What the confidence intervals say of a claim."""

    REPRODUCED = "reproduced"
    NOT_REPRODUCED = "not reproduced"
    INCONCLUSIVE = "inconclusive"


class Comparison(NamedTuple):
    """The statement that `ratio` is above `threshold`, or below it if `is_above` is false."""

    subject: str
    ratio: Ratio
    threshold: float
    is_above: bool

    def classify(self, error_rate: float = ERROR_RATE) -> Verdict:
        """Return the verdict of the interval at `error_rate`: inconclusive if it contains the threshold."""
        lower, upper = self.ratio.compute_interval(error_rate)
        if lower <= self.threshold <= upper:
            return Verdict.INCONCLUSIVE
        return Verdict.REPRODUCED if (lower > self.threshold) == self.is_above else Verdict.NOT_REPRODUCED


def classify_claim(comparisons: Sequence[Comparison]) -> Verdict:
    """Return the verdict on the claim that all of `comparisons` hold.

    It is reproduced if each one is (an intersection-union test). One counterexample refutes it, so that needs the
    Bonferroni correction for their number.
    """
    if comparisons and all(comparison.classify() is Verdict.REPRODUCED for comparison in comparisons):
        return Verdict.REPRODUCED
    if any(comparison.classify(ERROR_RATE / len(comparisons)) is Verdict.NOT_REPRODUCED for comparison in comparisons):
        return Verdict.NOT_REPRODUCED
    return Verdict.INCONCLUSIVE
