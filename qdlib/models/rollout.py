"""Autoregressive forecasting: a one-step model's predictions are fed back as its input."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from ..data.trajectories import squeeze_signal_axis
from .fitting import ParametersT, SettingsT, TrainedForecaster

# Maps windows (n, window, signals) and max_steps to the next points (n, k, signals), for any k from 1 to max_steps.
StepFunction = Callable[[np.ndarray, int], np.ndarray]


def run_autoregressive_rollout(predict_next: StepFunction, windows: np.ndarray, steps: int) -> np.ndarray:
    """Return the next points (n, steps, signals) after `windows` (n, window, signals), computed as one batch."""
    window = windows.shape[1]
    series = np.empty((len(windows), window + steps, *windows.shape[2:]))
    series[:, :window] = windows
    end = window
    with np.errstate(over="ignore", invalid="ignore"):  # the caller reports divergence
        while end < series.shape[1]:
            points = predict_next(series[:, end - window : end], series.shape[1] - end)
            series[:, end : end + points.shape[1]] = points
            end += points.shape[1]
    return series[:, window:]


class AutoregressiveForecaster(TrainedForecaster[SettingsT, ParametersT]):
    """A model that predicts one point from the window before it, and forecasts by rollout."""

    def predict(self, windows: np.ndarray) -> np.ndarray:
        """Predict the point that follows each window, without the out-of-distribution check.

        Parameters
        ----------
        windows : array of shape (n, window), or (n, window, signals) for several signals
            Consecutive points at the time step of the training set.

        Returns
        -------
        array of shape (n,), or (n, signals) for several signals
            The predictions, in the units of the data.

        Raises
        ------
        ValueError
            If `windows` has another shape.
        NotFittedError
            If `fit` has not been called.
        """
        scaler = self.fitted.scaler
        window = self.settings.window
        signal_count = len(scaler.scale)
        signals = np.atleast_3d(windows)
        if np.ndim(windows) < 2 or signals.shape[1:] != (window, signal_count):
            expected = f"(n, {window}, {signal_count})" if signal_count > 1 else f"(n, {window})"
            raise ValueError(f"windows must have shape {expected}, got {np.shape(windows)}")
        next_points = self._predict_standardized(scaler.transform(signals), 1)[:, 0]
        return squeeze_signal_axis(scaler.inverse_transform(next_points))

    def _predict_standardized(self, histories: np.ndarray, steps: int) -> np.ndarray:
        return run_autoregressive_rollout(self._build_step_function(), histories[:, -self.settings.window :], steps)

    @abstractmethod
    def _build_step_function(self) -> StepFunction:
        """Return the fitted model as a function of standardized windows."""
