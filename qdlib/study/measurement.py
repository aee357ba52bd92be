"""Training, scoring and timing one model on one problem."""

import time
from dataclasses import replace

import numpy as np

from ..data.trajectories import Forecast
from ..models.base import FitError, Forecaster
from ..scoring import Score, score
from .problem import Problem, get_common_end_time
from .results import ConditionScore, Experiment, Result, TaskDescription

TRAINING_NOISE_SEED = 1  # differs from the seed of the histories' noise, so that the two are independent
TIMED_TRAJECTORY_COUNT = 50
TIMING_REPEATS = 3  # after the first forecast, which includes compilation


def measure_model(model: Forecaster, problem: Problem, description: TaskDescription, calibrate: bool = False) -> Result:
    """Train `model` on `problem` and score it under each condition; in a timing experiment, time its forecasts too."""
    start = time.perf_counter()
    model = _fit_model(model, problem, calibrate)
    start += model.report.get("calibration_seconds", 0)  # the time of a fit excludes that of its interval
    fit_seconds = time.perf_counter() - start
    result = replace(score_model(model, problem, description), fit_seconds=fit_seconds)
    if description.experiment is Experiment.TIMING:
        first_seconds, *repeat_seconds = _time_forecasts(model, problem)
        result = replace(result, first_forecast_seconds=first_seconds, forecast_seconds=min(repeat_seconds))
    return result


def score_model(model: Forecaster, problem: Problem, description: TaskDescription) -> Result:
    """Score the fitted `model` under each condition of `problem`."""
    result = Result(**vars(description), n_parameters=model.n_parameters, report=model.report)
    scores: dict[str, ConditionScore] = {}
    for name, (truth, noise) in problem.conditions.items():
        history = truth.until(problem.history).with_noise(np.hypot(noise, problem.noise))
        forecast = model.forecast(history, truth.times[-1], extrapolate=True)
        errors = score(forecast, truth)
        is_main_condition = not scores
        if is_main_condition:
            grid = {"start": float(forecast.times[0]), "dt": forecast.dt}
            result = replace(result, forecast_grid=grid, arrays=_collect_arrays(forecast, errors))
        scores[name] = _summarize_errors(errors)
    return replace(result, scores=scores)


def _fit_model(model: Forecaster, problem: Problem, calibrate: bool) -> Forecaster:
    try:
        train = problem.train.with_noise(problem.noise, seed=TRAINING_NOISE_SEED)
        model.fit(train, progress=False, calibrate=calibrate)
    except FitError as error:
        if problem.conditions or error.model is None:
            raise
        return error.model  # without test data, only its learning curves and times are needed
    return model


def _summarize_errors(errors: Score) -> ConditionScore:
    return ConditionScore(
        mae=errors.mae,
        median_mae=float(np.median(errors.per_trajectory)),
        diverged_count=int(errors.diverged.sum()),
        forecast_count=len(errors.diverged),
        coverage=errors.coverage,
        interval_width=errors.width,
    )


def _collect_arrays(forecast: Forecast, errors: Score) -> dict[str, np.ndarray]:
    arrays = {"forecast": forecast.values, "per_trajectory": errors.per_trajectory, "per_time": errors.per_time}
    if forecast.lower is not None and forecast.upper is not None:
        arrays |= {"lower": forecast.lower, "upper": forecast.upper}
    return arrays


def _time_forecasts(model: Forecaster, problem: Problem) -> list[float]:
    """Return the seconds of a first forecast of training trajectories, and of each repeat."""
    history = problem.train[:TIMED_TRAJECTORY_COUNT].until(problem.history)
    t_max = get_common_end_time(problem.train)
    durations = []
    for _ in range(1 + TIMING_REPEATS):
        start = time.perf_counter()
        model.forecast(history, t_max, extrapolate=True)
        durations.append(time.perf_counter() - start)
    return durations
