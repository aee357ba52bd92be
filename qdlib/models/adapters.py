"""The adapter that turns a scikit-learn regressor into a forecaster."""

import copy
import os
from typing import Any, Self

import numpy as np
from pydantic import Field

from ..data.trajectories import Trajectories, squeeze_signal_axis
from ..settings import OpenSettings
from .fitting import TrainedSettings, TrainingResult
from .rollout import AutoregressiveForecaster, StepFunction
from .scaler import Scaler
from .windows import flatten_windows, sample_windows


class RegressorSettings(TrainedSettings, OpenSettings):
    window_fraction: float = Field(1.0, gt=0, le=1, description="Fraction of all windows that is used.")


class SklearnAdapter(AutoregressiveForecaster[RegressorSettings, Any]):
    """A forecaster whose one-step model is a copy of the estimator `template`."""

    settings_type = RegressorSettings

    def __init__(self, name: str, template: Any, /, **settings: Any) -> None:
        super().__init__(name, **settings)
        self.template = template

    def with_settings(self, **changes: Any) -> Self:
        return type(self)(self.name, self.template, **dict(self.settings) | changes)

    def save(self, path: str | os.PathLike, *, overwrite: bool = False) -> None:
        raise ValueError(
            f"{self.name} cannot be saved: it holds your own code, and loading a model file never runs code. "
            "Fit it again where you need it"
        )

    def _build_estimator(self) -> Any:
        """Return a copy of the template, with the extra settings and with the seed as each unset `random_state`."""
        template = self.template
        estimator = template.__sklearn_clone__() if hasattr(template, "__sklearn_clone__") else copy.deepcopy(template)
        parameters = estimator.get_params() if hasattr(estimator, "get_params") else {}
        unseeded = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
        changes = dict.fromkeys(unseeded, self.settings.seed) | (self.settings.model_extra or {})
        if changes:
            estimator.set_params(**changes)
        return estimator

    def _fit_parameters(self, train: Trajectories, scaler: Scaler, progress: bool) -> TrainingResult:
        estimator = self._build_estimator()
        rng = np.random.default_rng(self.settings.seed)
        windows, targets = sample_windows(train, self.settings.window, rng, self.settings.window_fraction)
        estimator.fit(flatten_windows(windows), squeeze_signal_axis(targets))
        return TrainingResult(estimator, report={})

    def _build_step_function(self) -> StepFunction:
        estimator = self.fitted.parameters

        def predict_next(windows: np.ndarray, max_steps: int) -> np.ndarray:
            # scikit-learn would reject the whole batch for one diverged row.
            inputs = flatten_windows(windows)
            is_finite = (np.abs(inputs) < np.finfo(np.float32).max).all(axis=1, keepdims=True)
            points = np.reshape(estimator.predict(np.where(is_finite, inputs, 0)), (len(inputs), -1))
            return np.where(is_finite, points, np.nan)[:, None]

        return predict_next


def from_regressor(
    estimator: Any, *, window: int = 41, seed: int = 0, window_fraction: float = 1.0, **estimator_parameters: Any
) -> SklearnAdapter:
    """Create a forecaster from a regressor, which learns each point from the flattened, standardized window before it.

    Parameters
    ----------
    estimator : object
        Anything with scikit-learn's `fit` and `predict`. It is copied, and never modified.
    window : int, default 41
        The number of points of history that the model reads.
    seed : int, default 0
        Seeds the sampling of windows, and replaces any `random_state` of `estimator` that is None.
    window_fraction : float, default 1.0
        The fraction of all windows that is used.
    **estimator_parameters
        Passed to the estimator's `set_params`, so that `tune` can vary them. `training_noise` is
        not passed on: it is the setting of every trained model.

    Returns
    -------
    Forecaster
        An unfitted model. It cannot be saved.

    Raises
    ------
    TypeError
        If `estimator` is a class, or lacks `fit` or `predict`.
    """
    if isinstance(estimator, type) or not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise TypeError(f"estimator must be an object with fit and predict, such as Ridge(); got {estimator!r}")
    return SklearnAdapter(
        "regressor", estimator, window=window, seed=seed, window_fraction=window_fraction, **estimator_parameters
    )
