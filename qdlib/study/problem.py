"""A forecasting problem: the data on which models are compared."""

import hashlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..data.trajectories import Trajectories, count_times_until
from ..models.rollout_validation import split_train_validation

HOLDOUT = "holdout"  # the name of the condition when there is only one test set


class Condition(NamedTuple):
    """Test trajectories, and the standard deviation of the noise that is added to their histories."""

    truth: Trajectories
    noise: float = 0.0


TestData = Trajectories | Mapping[str, Trajectories | tuple[Trajectories, float]]


def split_train_test(data: Trajectories, seed: int = 0) -> tuple[Trajectories, Trajectories]:
    """Hold out a fifth of `data`, truncated to the shortest training trajectory, which every model can reach."""
    train, test = split_train_validation(data, seed, max_count=np.inf)
    return train, test.until(get_common_end_time(train))


def get_common_end_time(data: Trajectories) -> float:
    """Return the last time of the shortest trajectory."""
    return data.times[data.lengths.min() - 1]


class Problem:
    """What models are compared on: they learn from `train`, and forecast `test` from its history.

    Parameters
    ----------
    train : Trajectories
        The training data.
    test : Trajectories or dict
        The test data, or a dictionary of named conditions, of which the first is the main one. A condition is
        ``trajectories``, or ``(trajectories, level)`` to add Gaussian noise of that size to its histories.
    history : float
        Models are given each test trajectory up to this time.
    noise : float, default 0.0
        The standard deviation of Gaussian noise added to the training data and to every history. Forecasts are
        scored against the truth without noise.
    name : str, default "data"
        Labels the results, in the column ``case``.

    Raises
    ------
    TypeError
        If the data are not Trajectories.
    ValueError
        If a noise level is negative, or `history` leaves fewer than two given points or nothing to forecast.
    """

    def __init__(
        self, train: Trajectories, test: TestData, history: float, *, noise: float = 0.0, name: str = "data"
    ) -> None:
        test_sets = test if isinstance(test, Mapping) else {HOLDOUT: test}
        self.conditions = {
            key: Condition(*value) if isinstance(value, tuple) else Condition(value) for key, value in test_sets.items()
        }
        self.train = train
        self.history = float(history)
        self.noise = float(noise)
        self.name = name
        self._check_data("train", train, noise)
        for condition_name, condition in self.conditions.items():
            self._check_data(condition_name, condition.truth, condition.noise)

    def _check_data(self, name: str, data: Trajectories, noise: float) -> None:
        if not isinstance(data, Trajectories):
            raise TypeError(f"{name} must be qd.Trajectories(times, values), got {type(data).__name__}")
        if not 0 <= noise < np.inf:
            raise ValueError(f"noise must be zero or positive, got {noise}")
        point_count = count_times_until(data.times, self.history, data.dt)
        if point_count < 2 or self.history >= data.times[-1]:
            raise ValueError(
                f"history must be a time between {data.times[1]:g} and {data.times[-1]:g}, "
                f"where the {name} data end; got {self.history:g}"
            )
        data.check_points(point_count + 1, f"a history up to t = {self.history:g}")

    @property
    def window(self) -> int:
        """The number of points in a history, at the time step of the training data."""
        data_sets = [condition.truth for condition in self.conditions.values()] or [self.train]
        return min(len(data.until(self.history).at_step(self.train.dt).times) for data in data_sets)

    def with_data(self, train: Trajectories, test: TestData) -> "Problem":
        """Return a problem with the same history, noise and name, on other data."""
        return Problem(train, test, self.history, noise=self.noise, name=self.name)

    def without_test_data(self) -> "Problem":
        """Return a problem on which models are trained but not scored."""
        return self.with_data(self.train, {})

    def compute_data_hash(self) -> str:
        """Hash every time, value and condition. The names of stored results depend on these exact bytes."""
        digest = hashlib.sha256()
        for name, (data, noise) in [("", Condition(self.train)), *self.conditions.items()]:
            digest.update(repr((name, float(noise), data.kind, data.values.shape)).encode())
            digest.update(data.times.tobytes() + data.values[data.valid_mask].tobytes())
        return digest.hexdigest()[:16]
