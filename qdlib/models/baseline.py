"""The naive forecast, a baseline that any model should beat."""

import numpy as np

from ..data.trajectories import Trajectories
from .base import Arrays, Forecaster


class NaiveForecaster(Forecaster):
    """Repeats the last value of the history."""

    def _predict_steps(self, history: Trajectories, times: np.ndarray) -> Arrays:
        return {"values": np.repeat(history.signals[:, -1:], len(times), axis=1)}
