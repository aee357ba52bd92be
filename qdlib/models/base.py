"""The interface of every forecaster, and its exceptions."""

import os
import warnings
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from ..data.trajectories import Forecast, Trajectories, count_points, squeeze_signal_axis
from ..settings import Settings

Arrays = dict[str, np.ndarray]
Report = dict[str, Any]
SettingsT = TypeVar("SettingsT", bound=Settings)


class NotFittedError(RuntimeError):
    """A model was used before `fit`."""


class FitError(ValueError):
    """Training gave no usable model: its loss or its validation error is not finite.

    In the second case, the attribute `model` holds a fitted copy for inspection. Otherwise it is None.
    """

    def __init__(self, message: str, model: Any = None) -> None:
        super().__init__(message)
        self.model = model


class DivergenceWarning(RuntimeWarning):
    """At least one forecast diverged; `Forecast.diverged` identifies which."""


def _extend_times(history: Trajectories, t_max: float, dt: float) -> np.ndarray:
    """Return the times of `history`, followed by steps of `dt` up to `t_max`."""
    given_count = history.lengths.max()
    end_time = history.times[given_count - 1]
    step_count = count_points(end_time, t_max, dt, len(history) * history.n_signals) - 1
    if step_count < 1:
        raise ValueError(
            f"t_max = {t_max:g} leaves nothing to forecast at step {dt:g}: the history reaches t = {end_time:g}"
        )
    if history.is_uniform and dt == history.dt:  # this also removes the rounding of the given times
        return history.times[0] + dt * np.arange(given_count + step_count)
    return np.append(history.times[:given_count], end_time + dt * np.arange(1, step_count + 1))


def _pad_errors(history: Trajectories, point_count: int) -> np.ndarray | None:
    """Return the errors of `history`, followed by NaN up to `point_count` points."""
    if history.errors is None:
        return None
    errors = np.atleast_3d(history.errors)[:, :point_count]
    padding = (0, 0), (0, point_count - errors.shape[1]), (0, 0)
    return squeeze_signal_axis(np.pad(errors, padding, constant_values=np.nan))


class Forecaster(ABC, Generic[SettingsT]):
    """A model that continues histories. Create one with `build_model`.

    Its attribute `name` is its name in the catalogue, and `settings` holds its validated, immutable settings.
    """

    settings_type: ClassVar[type[Settings]] = Settings
    min_history_length: ClassVar[int] = 2
    settings: SettingsT

    def __init__(self, name: str, /, **settings: Any) -> None:
        self.name = name
        self.settings = self.settings_type.check(name, settings)  # type: ignore[assignment]

    def __repr__(self) -> str:
        return f"<{self.name}: {self.settings}>"

    def with_settings(self, **changes: Any) -> Self:
        """Return an unfitted copy of this model with some settings changed.

        Parameters
        ----------
        **changes
            New values of any of the model's settings.

        Raises
        ------
        ValueError
            If a setting is unknown or its value is invalid.
        """
        return type(self)(self.name, **dict(self.settings) | changes)

    @property
    def n_parameters(self) -> int:
        """The number of trainable parameters."""
        return 0

    @property
    def report(self) -> Report:
        """What training recorded, such as validation errors, learning curves and tuned settings."""
        return {}

    def fit(self, train: Trajectories, *, progress: bool = True, calibrate: bool = True) -> Self:
        """Train the model from scratch. A model that needs no training is unchanged.

        Parameters
        ----------
        train : Trajectories
            The training set. Each trajectory needs at least `window` + 1 points.
        progress : bool, default True
            Whether to show a progress bar on standard error.
        calibrate : bool, default True
            Whether forecasts get a 90% prediction interval. It takes a second training, without some trajectories,
            and does not change the forecast values.

        Returns
        -------
        Forecaster
            This model.

        Raises
        ------
        ValueError
            If a trajectory is too short or not finite.
        FitError
            If the loss or the validation error is not finite. The model keeps its previous state.
        """
        return self

    def forecast(self, history: Trajectories, t_max: float, *, extrapolate: bool = False) -> Forecast:
        """Continue each history from its last point up to `t_max`.

        Parameters
        ----------
        history : Trajectories
            The known start of each trajectory. Their lengths may differ.
        t_max : float
            The last time to forecast.
        extrapolate : bool, default False
            Whether to skip a trained model's out-of-distribution check.

        Returns
        -------
        Forecast
            Each history followed by its forecast.

        Raises
        ------
        ValueError
            If a history is too short, is not finite, already reaches `t_max`, or has another time step or other
            signals than the training set.
        NotFittedError
            If the model needs training and `fit` has not been called.
        OutsideTrainingData
            If there is one history, and it fails the out-of-distribution check.

        Warns
        -----
        DivergenceWarning
            If a forecast diverges.
        RejectionWarning
            If there are several histories, and any fails that check. Its forecast is NaN, and marked in `rejected`.
        """
        if not isinstance(history, Trajectories):
            raise TypeError(f"history must be qd.Trajectories(times, values), got {type(history).__name__}")
        history = self._prepare_history(history)
        times = _extend_times(history, t_max, self._choose_time_step(history))
        forecast = Forecast(
            times,
            given_until=times[history.lengths - 1],
            errors=_pad_errors(history, len(times)),
            names=history.names,
            parameters=history.parameters,
            signal_names=history.signal_names,
            kind=history.kind,
            **self._extend_histories(history, times),  # type: ignore[arg-type]
        )
        if not extrapolate:
            forecast = self._check_in_distribution(forecast)
        if forecast.diverged.any():
            message = f"{forecast.diverged.sum()} of {len(history)} {self.name} forecasts diverged"
            warnings.warn(message, DivergenceWarning, stacklevel=2)
        return forecast

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        """Write the model to one file, which `load_model` reads.

        Parameters
        ----------
        path : str or path-like
            The destination, by convention with the extension .qd.
        overwrite : bool, default False
            Whether to replace an existing file.

        Raises
        ------
        FileExistsError
            If `path` exists and `overwrite` is false.
        NotFittedError
            If the model needs training and `fit` has not been called.
        ValueError
            If the model comes from `from_regressor`.
        """
        from .persistence import save_model  # it imports every subclass

        save_model(self, path, overwrite)

    def _extend_histories(self, history: Trajectories, times: np.ndarray) -> Arrays:
        """Return the array fields of a `Forecast` at `times`, with one batch for each history length."""
        fields: Arrays = {}
        for length in np.unique(history.lengths):
            rows = np.flatnonzero(history.lengths == length)
            batch = history[rows]
            prediction = self._predict_steps(batch, times[length:])
            if "diverged" not in prediction:
                prediction["diverged"] = np.asarray(~np.isfinite(prediction["values"]).all(axis=(1, 2)))
            for name, array in prediction.items():
                if name in ("values", "lower", "upper"):
                    array = squeeze_signal_axis(np.concatenate([batch.signals, array], axis=1))
                if name not in fields:
                    fields[name] = np.empty((len(history), *array.shape[1:]), array.dtype)
                fields[name][rows] = array
        return fields

    # Subclasses implement `_predict_steps`, and may override the other hooks.

    def _prepare_history(self, history: Trajectories) -> Trajectories:
        """Validate `history`, and return it in the form that `_predict_steps` expects."""
        history.check_points(self.min_history_length, self.name)
        return history

    def _choose_time_step(self, history: Trajectories) -> float:
        """Return the step of the times that follow the prepared `history`."""
        return history.dt

    def _check_in_distribution(self, forecast: Forecast) -> Forecast:
        """Return `forecast` after rejecting the histories outside the distribution that the model supports."""
        return forecast

    @abstractmethod
    def _predict_steps(self, history: Trajectories, times: np.ndarray) -> Arrays:
        """Return the points (n, times, signals) at the next `times` of n equally long histories, as "values".

        Optional keys are "lower" and "upper", a prediction interval of the same shape, and "informative_until",
        "horizons" and "diverged", of shape (n,).
        """
