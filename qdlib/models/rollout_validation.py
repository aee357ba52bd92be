"""Validation on whole forecasts: the validation split, forecast errors, and divergence."""

from collections.abc import Callable

import numpy as np

from ..data.trajectories import Trajectories

VALIDATION_FRACTION = 0.2
MAX_VALIDATION_TRAJECTORIES = 100
MAX_VALIDATION_STEPS = 1000

# Maps histories (n, t, signals) and a number of steps to the next points (n, steps, signals).
ForecastFunction = Callable[[np.ndarray, int], np.ndarray]


def split_train_validation(
    train: Trajectories, seed: int = 0, max_count: float = MAX_VALIDATION_TRAJECTORIES
) -> tuple[Trajectories, Trajectories]:
    """Split `train` into a training set and a validation set of a fifth, but at most `max_count` trajectories."""
    return train.split(min(VALIDATION_FRACTION, max_count / len(train)), seed)


def compute_value_range(trajectories: Trajectories) -> np.ndarray:
    """Return the minimum and the maximum over all signals of `trajectories`."""
    points = trajectories.signals[trajectories.valid_mask]
    return np.array([points.min(), points.max()])


def detect_divergence(histories: np.ndarray, futures: np.ndarray, value_range: np.ndarray) -> np.ndarray:
    """Return a mask (n,) of the `futures` (n, steps, signals) that diverge.

    Take the interval that covers a history and the training set's `value_range`. A future diverges if it holds NaN,
    or leaves that interval by more than the interval's width.
    """
    lower = np.minimum(histories.min(axis=(1, 2)), value_range[0])
    upper = np.maximum(histories.max(axis=(1, 2)), value_range[1])
    width = np.where(upper > lower, upper - lower, 1)
    is_bounded = (futures.min(axis=(1, 2)) >= lower - width) & (futures.max(axis=(1, 2)) <= upper + width)
    return ~is_bounded


def compute_rollout_errors(
    predict: ForecastFunction, validation: Trajectories, window: int, value_range: np.ndarray | None = None
) -> np.ndarray:
    """Return the MAE (n,) of the forecast of each `validation` trajectory from its first `window` points.

    Given the training set's `value_range`, the error of a forecast that diverges is infinite.
    """
    horizon = slice(window, window + MAX_VALIDATION_STEPS)
    histories = validation.signals[:, :window]
    expected = validation.signals[:, horizon]
    is_valid = validation.valid_mask[:, horizon]
    # Past the end of a trajectory, the forecast is replaced so that it cannot count as diverged.
    futures = np.where(is_valid[..., None], predict(histories, expected.shape[1]), histories[:, :1])
    with np.errstate(over="ignore", invalid="ignore"):
        errors = np.abs(futures - expected).mean(axis=2).mean(axis=1, where=is_valid)
    if value_range is None:
        return errors
    return np.where(detect_divergence(histories, futures, value_range), np.inf, errors)
