"""What all trained models share: standardization, fitting, validation, intervals, and the checks on their input."""

import copy
import math
import time
import warnings
from abc import abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from pydantic import Field

from ..data.states import compute_trace, has_constant_trace, project_onto_states
from ..data.trajectories import Forecast, Kind, Trajectories
from ..messages import Argument, Message
from ..settings import Settings
from .base import Arrays, FitError, Forecaster, NotFittedError, Report
from .conformal import Calibration, IntervalEstimator, select_calibration_rows
from .ood_detection import (
    ForecastBatch,
    LandmarkDetector,
    OodDetector,
    OutsideTrainingData,
    Rejections,
    RejectionWarning,
    split_into_batches,
)
from .rollout_validation import (
    MAX_VALIDATION_TRAJECTORIES,
    compute_rollout_errors,
    detect_divergence,
    split_train_validation,
)
from .scaler import Scaler
from .windows import add_noise


class TrainedSettings(Settings):
    window: int = Field(41, ge=2, le=5000, description="Points of history that the model reads.")
    seed: int = Field(0, ge=0, description="Seeds every random choice.")
    training_noise: float | None = Field(
        0.0, ge=0, description="Standard deviation of noise added to each training history."
    )

    def standardize_noise(self, scaler: Scaler) -> np.ndarray:
        """Return `training_noise` in standardized units (signals,), or zeros if it is None."""
        return (self.training_noise or 0) / np.abs(scaler.scale)


SettingsT = TypeVar("SettingsT", bound=TrainedSettings)
ParametersT = TypeVar("ParametersT")


@dataclass(frozen=True)
class TrainingResult(Generic[ParametersT]):
    """The output of a model's training algorithm. The errors are in standardized units."""

    parameters: ParametersT
    report: Report
    validation_errors: np.ndarray | None = None  # MAE of each validation trajectory; None leaves validation to `fit`
    validation_mae: float | None = None  # reported in place of the mean of `validation_errors`


@dataclass(frozen=True)
class FittedState(Generic[ParametersT]):
    """Everything that `fit` learns. It is replaced atomically, so a failed fit changes nothing."""

    dt: float
    kind: Kind
    signal_names: tuple[str, ...]
    preserves_trace: bool
    scaler: Scaler
    detector: OodDetector | LandmarkDetector
    parameters: ParametersT
    report: Report
    calibration: Calibration | None = None  # None gives no prediction interval
    cache: dict[Any, Any] = field(default_factory=dict, init=False)  # what forecasts derive from this state


def _blank_forecasts(forecast: Forecast, rejected: np.ndarray) -> Forecast:
    """Return `forecast` with the rows in the mask `rejected` marked, and NaN after the ends of their histories."""
    is_blank = rejected[:, None] & (forecast.times > forecast.given_until[:, None])
    arrays = {name: getattr(forecast, name) for name in ("values", "lower", "upper")}
    arrays = {name: array.copy() for name, array in arrays.items() if array is not None}
    for array in arrays.values():
        array[is_blank] = np.nan
    return replace(forecast, rejected=rejected, diverged=forecast.diverged & ~rejected, **arrays)


class TrainedForecaster(Forecaster[SettingsT], Generic[SettingsT, ParametersT]):
    """A forecaster that learns from trajectories, and then requires their time step and signals.

    After `fit`, `report` holds `validation_mae` and `validation_worst`: the mean and the maximum of the MAEs of its
    validation forecasts. With several signals, they are in the units of the signal with the largest scale.
    `calibration_count` trajectories calibrate the prediction interval, and its training took `calibration_seconds`.
    """

    # False validates on the training set, which suits a model that is slow to train and cannot memorize that set.
    validate_by_refit: ClassVar[bool] = True
    _fitted: FittedState[ParametersT] | None = None

    @property
    def fitted(self) -> FittedState[ParametersT]:
        if self._fitted is None:
            raise NotFittedError(f"{self.name} is not fitted: call fit(train) first")
        return self._fitted

    @property
    def report(self) -> Report:
        return self.fitted.report

    def with_state(self, state: FittedState[ParametersT] | None) -> Self:
        """Return a copy of this model that has the fitted `state`, or is unfitted if that is None."""
        model = copy.copy(self)
        model._fitted = state
        return model

    def fit(self, train: Trajectories, *, progress: bool = True, calibrate: bool = True) -> Self:
        if not isinstance(train, Trajectories):
            raise TypeError(f"train must be qd.Trajectories(times, values), got {type(train).__name__}")
        train.check_points(self.settings.window + 1, f"training on windows of {self.settings.window} points")
        scaler = Scaler.fit(train)
        signals = np.where(train.valid_mask[..., None], train.signals, np.nan)
        standardized = Trajectories(train.times, scaler.transform(signals), lengths=train.lengths)
        detector = OodDetector.fit(standardized)
        standardized = self._add_training_noise(standardized, scaler)

        result = self._fit_parameters(standardized, scaler, progress)
        state = FittedState(
            dt=train.dt,
            kind=train.kind,
            signal_names=train.signal_names,
            preserves_trace=train.kind == "state" and bool(has_constant_trace(signals).all()),
            scaler=scaler,
            detector=detector,
            parameters=result.parameters,
            report=result.report,
        )

        errors = result.validation_errors
        if errors is None:
            errors = self._compute_validation_errors(state, standardized, progress)
        errors = np.where(np.isnan(errors), np.inf, errors)
        mae = float(errors.mean()) if result.validation_mae is None else result.validation_mae
        summary = {"validation_mae": mae * scaler.max_scale, "validation_worst": float(errors.max()) * scaler.max_scale}
        detector = detector._replace(max_validation_error=np.array(errors.max()))
        state = replace(state, detector=detector, report=result.report | summary)
        if np.isinf(errors).any():
            raise FitError(
                f"the validation forecasts of {self.name} diverge: "
                "train on more trajectories, or choose other settings or another model",
                self.with_state(state),
            )
        self._fitted = self._add_calibration(state, standardized, progress) if calibrate else state
        return self

    def _add_calibration(
        self, state: FittedState[ParametersT], train: Trajectories, progress: bool
    ) -> FittedState[ParametersT]:
        """Return `state` with a calibration model, unless the rest of `train` is too small to give one."""
        start_time = time.perf_counter()
        rows = select_calibration_rows(len(train), self._calibration_seed)
        calibration = None
        if rows.size:
            with suppress(ValueError):  # the whole of `train` was valid, so too few trajectories are left
                remaining = train[np.delete(np.arange(len(train)), rows)]
                calibration = Calibration(rows, self._refit_parameters(state, remaining, progress))
        summary = {
            "calibration_count": len(rows) if calibration else 0,
            "calibration_seconds": time.perf_counter() - start_time,
        }
        return replace(state, calibration=calibration, report=state.report | summary)

    @property
    def _calibration_seed(self) -> int:
        return self.settings.seed + 1  # the seed itself selects the trajectories that tune a kernel model

    def _refit_parameters(self, state: FittedState[ParametersT], train: Trajectories, progress: bool) -> ParametersT:
        """Return other parameters for `state`, from the standardized `train`."""
        return self._fit_parameters(train, state.scaler, progress).parameters

    def _compute_validation_errors(
        self, state: FittedState[ParametersT], train: Trajectories, progress: bool
    ) -> np.ndarray:
        """Return the MAE of each validation trajectory, for a model whose training does not measure it."""
        if self.validate_by_refit and len(train) > 1:
            training, validation = split_train_validation(train, self.settings.seed)
            state = replace(state, parameters=self._refit_parameters(state, training, progress))
        else:
            validation = train[:: math.ceil(len(train) / MAX_VALIDATION_TRAJECTORIES)]
        return compute_rollout_errors(self.with_state(state)._predict_standardized, validation, self.settings.window)

    def _add_training_noise(self, train: Trajectories, scaler: Scaler) -> Trajectories:
        """Return the standardized `train` with noise on the first window of each trajectory.

        The rest stays clean, as in a forecast, where only the history is noisy. So does every target.
        """
        settings = self.settings
        histories, futures = np.split(train.signals, [settings.window], axis=1)
        histories = add_noise(histories, settings.standardize_noise(scaler), settings.seed)
        return replace(train, values=np.concatenate([histories, futures], axis=1))

    def _prepare_history(self, history: Trajectories) -> Trajectories:
        description = f"this {self.name} model"
        history.check_signals(self.fitted.kind, self.fitted.signal_names, "the history", description)
        history.check_points(2, description)
        history = history.at_step(self.fitted.dt)
        history.check_points(self.settings.window, description)
        return history

    def _check_in_distribution(self, forecast: Forecast) -> Forecast:
        rejections: Rejections = {}
        for batch in split_into_batches(forecast, self.fitted.scaler, self.settings.window):
            rejections |= self.fitted.detector.find_rejections(batch, self._predict_standardized)
        if not rejections:
            return forecast

        row = min(rejections)
        message = Message(
            f"{forecast.get_label(row)} lies outside the training data of this {self.name} model: {rejections[row]}. "
            "Train on similar trajectories, use the default forecaster (qd.forecast), which needs no training, "
            "or skip this check with ",
            Argument("extrapolate", True),
        )
        if len(forecast) == 1:
            raise OutsideTrainingData(message)
        summary = f"{len(rejections)} of {len(forecast)} histories were rejected, and their forecasts are NaN"
        warnings.warn(f"{summary} (see Forecast.rejected). {message}", RejectionWarning, stacklevel=3)
        return _blank_forecasts(forecast, np.isin(np.arange(len(forecast)), list(rejections)))

    def _predict_steps(self, history: Trajectories, times: np.ndarray) -> Arrays:
        state = self.fitted
        histories = state.scaler.transform(history.signals)
        futures = self._predict_standardized(histories, len(times))
        diverged = detect_divergence(histories, futures, state.detector.value_range)
        values = state.scaler.inverse_transform(futures)
        if state.kind == "state":
            traces = None
            if state.preserves_trace:
                traces = compute_trace(history.signals[~diverged]).mean(axis=1, keepdims=True)
            values[~diverged] = project_onto_states(values[~diverged], traces)
        prediction = {"values": values, "diverged": diverged}
        if state.calibration is None:
            return prediction

        if "intervals" not in state.cache:
            state.cache["intervals"] = self._build_interval_estimator(state.calibration)
        rows = np.arange(len(history))
        batch = ForecastBatch(rows, histories, futures, history.times[0], state.dt, self.settings.window)
        half_widths = state.cache["intervals"].compute_half_widths(batch, diverged) * np.abs(state.scaler.scale)
        centers = np.where(diverged[:, None, None], 0, values)
        return prediction | {"lower": centers - half_widths, "upper": centers + half_widths}

    def _build_interval_estimator(self, calibration: Calibration) -> IntervalEstimator:
        state = self.fitted
        assert isinstance(state.detector, OodDetector)  # a format 1 file has no calibration
        # Both are copies, which a later `fit` of this model leaves unchanged.
        model = self.with_state(state)
        calibration_model = self.with_state(replace(state, parameters=calibration.parameters))
        predictors = model._predict_standardized, calibration_model._predict_standardized
        return IntervalEstimator(state.detector, calibration.rows, *predictors, self._calibration_seed)

    @abstractmethod
    def _fit_parameters(self, train: Trajectories, scaler: Scaler, progress: bool) -> TrainingResult[ParametersT]:
        """Train on the standardized `train`. Settings and the report are in data units, which `scaler` converts."""

    @abstractmethod
    def _predict_standardized(self, histories: np.ndarray, steps: int) -> np.ndarray:
        """Return the next points (n, steps, signals) after `histories` (n, t, signals), both standardized."""
