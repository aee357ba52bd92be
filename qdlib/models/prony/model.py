"""The training-free forecaster, behind the interface of every model."""

from functools import cache, partial
from itertools import chain
from typing import Annotated, Any

import numpy as np
from pydantic import AllowInfNan, ConfigDict, Field, field_validator

from ...data.trajectories import Forecast, Trajectories
from ...messages import Argument, Message
from ...processes import map_in_processes
from ...settings import Settings
from ..base import Arrays, Forecaster
from .backtest import compute_signal_ranges, find_horizon
from .constraints import PhysicalConstraints, check_bounds, check_feasible, infer_constraints
from .histories import choose_grid_step
from .modal_analysis import verify_steady_state
from .onset import check_free_evolution
from .signals import check_size
from .steady_state import SteadyState, parse_steady_state
from .system import SystemFit

DIVERGENCE_FACTOR = 1e12  # a forecast this many times larger than its history has diverged

Bound = Annotated[float, AllowInfNan()]
Bounds = tuple[Bound, Bound]
Levels = float | tuple[float, ...]


class PronySettings(Settings):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    bounds: Bounds | None = Field(None, description="The minimum and maximum of every signal.")
    same_system: bool = Field(False, description="The trajectories are one system from different initial states.")
    dt: float | None = Field(None, gt=0, description="The time step of the forecast; by default, that of the history.")
    steady_state: Levels | None = Field(None, description="The final level, or that of each real signal.")
    steady_state_error: Levels | None = Field(None, description="The standard deviation of steady_state.")

    @field_validator("bounds")
    @classmethod
    def _check_order(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and not bounds[0] < bounds[1]:
            raise ValueError("the lower bound must be less than the upper")
        return bounds


def fit_system(
    history: Trajectories, bounds: Bounds | None = None, steady_state: SteadyState | None = None, verify: bool = True
) -> tuple[SystemFit, list[PhysicalConstraints]]:
    """Fit the trajectories of one system together, and infer the constraints of each."""
    constraints = [infer_constraints(signals, history.kind, bounds) for signals in history.signals]
    common_unit = history.kind == "state" or constraints[0].population_count == history.n_signals
    if steady_state and verify:
        check_feasible(steady_state, constraints[0], np.nanmax(np.abs(history.signals)))
        steady_state = verify_steady_state(history, steady_state)
    allow_growth = not (constraints[0].is_bounded or steady_state)
    return SystemFit(history, common_unit, allow_growth, steady_state), constraints


def _apply_constraints(unconstrained: np.ndarray, half_widths: np.ndarray, constraints: PhysicalConstraints) -> Arrays:
    values = constraints.project(unconstrained)
    # Projection adds no information, so the interval still contains the unconstrained forecast.
    lower = np.clip(np.minimum(values - half_widths, unconstrained), constraints.lower, constraints.upper)
    upper = np.clip(np.maximum(values + half_widths, unconstrained), constraints.lower, constraints.upper)
    return {"values": values, "lower": lower, "upper": upper}


def predict_unchecked(
    history: Trajectories, times: np.ndarray, bounds: Bounds | None, steady_state: SteadyState | None
) -> Arrays:
    """Forecast the start of a trajectory that has passed every check as a whole, without a backtest."""
    history.check_measured_points(Prony.min_history_length, "a forecast")
    fit, (constraints,) = fit_system(history, bounds, steady_state, verify=False)
    return _apply_constraints(fit.predict_values(times)[0], fit.predict_half_widths(times)[0], constraints)


def _forecast_system(history: Trajectories, times: np.ndarray, settings: PronySettings) -> list[dict[str, Any]]:
    """Return the fields of the forecast at `times` of each trajectory of one system."""
    for row in range(len(history)):
        check_free_evolution(history[row])
    steady_state = parse_steady_state(history, settings.steady_state, settings.steady_state_error)
    fit, constraints = fit_system(history, settings.bounds, steady_state)
    values = fit.predict_values(times)
    half_widths = fit.predict_half_widths(times)
    all_times = np.append(history.times, times)
    compute_fold_errors = cache(fit.compute_fold_errors)

    def forecast_trajectory(row: int) -> dict[str, Any]:
        fields = _apply_constraints(values[row], half_widths[row], constraints[row])
        diverged = not np.abs(fields["values"]).max() <= DIVERGENCE_FACTOR * np.nanmax(np.abs(history.signals))
        ranges = compute_signal_ranges(history.signals[row], history.kind)
        widths = np.max((fields["upper"] - fields["lower"]) / ranges, axis=1)
        horizon = find_horizon(
            all_times, widths, diverged, lambda start: np.max(compute_fold_errors(start)[row] / ranges)
        )
        return fields | {"diverged": diverged, "informative_until": horizon.time, "horizons": horizon}

    return list(map(forecast_trajectory, range(len(history))))


class Prony(Forecaster[PronySettings]):
    """Damped oscillations fitted to all signals together. It needs no training, and gives a 90% prediction interval."""

    settings_type = PronySettings
    min_history_length = 4

    def _prepare_history(self, history: Trajectories) -> Trajectories:
        history.check_measured_points(self.min_history_length, self.name)
        check_size(history, len(history) if self.settings.same_system else 1)
        if self.settings.same_system and np.ptp(history.lengths):
            shortest = history.get_label(int(history.lengths.argmin()))
            end = history.times[history.lengths.min() - 1]
            cause = f"trajectories of the same system must be equally long, but {shortest} ends first, at t = {end:g}"
            raise ValueError(Message(f"{cause}: cut them there with ", Argument("until")))
        if self.settings.bounds:
            for row, length in enumerate(history.lengths):
                check_bounds(history.signals[row, :length], self.settings.bounds, history.get_label(row))
        return history

    def _choose_time_step(self, history: Trajectories) -> float:
        return self.settings.dt or (history.dt if history.is_uniform else choose_grid_step(history.times, history.dt))

    def _predict_steps(self, history: Trajectories, times: np.ndarray) -> Arrays:
        systems = [history] if self.settings.same_system else [history[row] for row in range(len(history))]
        forecast_system = partial(_forecast_system, times=times, settings=self.settings)
        forecasts = list(chain.from_iterable(map_in_processes(forecast_system, systems, "Forecasting")))
        return {name: np.array([each[name] for each in forecasts]) for name in forecasts[0]}


def forecast(
    history: Trajectories,
    t_max: float,
    *,
    bounds: tuple[float, float] | None = None,
    same_system: bool = False,
    dt: float | None = None,
    steady_state: Any = None,
    steady_state_error: Any = None,
) -> Forecast:
    """Continue each history with the model `prony`, which needs no training, and give a 90% prediction interval.

    States stay positive, and populations keep their sum, if the history does so to its own precision. Many histories
    are forecast on every core.

    Parameters
    ----------
    history : Trajectories
        The start of n trajectories, of at least 4 points each. They may have unequal time steps, missing values and
        error bars.
    t_max : float
        The last time of the forecast.
    bounds : tuple of two floats, optional
        The minimum and maximum of every signal, which confine the interval too. Either may be infinite.
    same_system : bool, default False
        Whether the trajectories are one system from different initial states. They are then fitted together.
    dt : float, optional
        The time step after the history. By default it is the history's, or about its median if the steps are unequal.
    steady_state : float, array_like or Qobj, optional
        The final level, if it is known: one value, one for each signal, or a density matrix.
    steady_state_error : float or array_like, optional
        The standard deviation of `steady_state`. By default it is exact.

    Returns
    -------
    Forecast
        The histories and their continuations, with `lower`, `upper` and `informative_until`.

    References
    ----------
    R. Roy and T. Kailath, IEEE Trans. Acoust. Speech Signal Process. 37, 984 (1989).

    Examples
    --------
    >>> t = np.linspace(0, 4, 41)
    >>> result = forecast(Trajectories(t, np.exp(-t / 5) * np.cos(2 * t)), t_max=10)
    >>> print(result.values[0, -1].round(5), (np.exp(-2) * np.cos(20)).round(5))
    0.05523 0.05523
    """
    model = Prony("prony", bounds=bounds, same_system=same_system, dt=dt)
    if isinstance(history, Trajectories) and (known := parse_steady_state(history, steady_state, steady_state_error)):
        model = model.with_settings(steady_state=tuple(known.level), steady_state_error=tuple(known.error))
    return model.forecast(history, t_max)
