"""Scores against measured data."""

import numpy as np
import pytest

import qdlib as qd
from qdlib.scoring import has_held_out_points

TRUE_TIMES = np.sort(np.random.default_rng(0).uniform(0, 25, 2000))


def compute_signal(times):
    return np.exp(-times / 10) * np.cos(2 * times)


def make_forecast(dt, offset=0.0):
    """The history is far off, so that interpolating it would show."""
    times = np.concatenate([np.geomspace(0.1, 5, 20), np.arange(5 + dt, 20, dt)])
    values = compute_signal(times)[None] + np.where(np.arange(len(times)) < 20, 0.5, offset)
    fields = {"given_until": times[[19]], "diverged": np.array([False])}
    return qd.Forecast(times, values, lower=values - 1e-3, upper=values + 1e-3, **fields)


def test_forecast_is_interpolated_to_the_true_times():
    forecast = make_forecast(0.2, offset=0.01)
    score = qd.score(forecast, qd.Trajectories(TRUE_TIMES, compute_signal(TRUE_TIMES)))
    assert score.times.tolist() == [time for time in TRUE_TIMES if 5.2 <= time <= forecast.times[-1]]
    assert score.per_time == pytest.approx(0.01, abs=1e-5) and 0 < score.interpolation_error < 1e-5
    assert (score.coverage, score.width) == (0, pytest.approx(2e-3))


def test_step_that_is_too_long_to_interpolate_is_rejected():
    with pytest.raises(ValueError, match="step of 1.2 is too long to interpolate"):
        qd.score(make_forecast(1.2), qd.Trajectories(TRUE_TIMES, compute_signal(TRUE_TIMES)))


def test_coverage_allows_for_error_bars_and_skips_missing_values():
    errors = 0.01 * (1 + TRUE_TIMES)
    values = compute_signal(TRUE_TIMES) + np.random.default_rng(1).normal(0, errors)
    values[::3] = np.nan
    score = qd.score(make_forecast(0.1), qd.Trajectories(TRUE_TIMES, values, errors=errors))
    is_scored = np.isin(TRUE_TIMES, score.times)
    assert score.mae == pytest.approx(np.abs(values - compute_signal(TRUE_TIMES))[is_scored].mean())
    assert score.coverage == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize(("last_time", "last_value", "expected"), [(9, 1, True), (30, 1, False), (9, np.nan, False)])
def test_held_out_points_are_values_within_the_forecast(last_time, last_value, expected):
    truth = qd.Trajectories([0, 1, 5, last_time], [1, 1, 1, last_value])
    assert has_held_out_points(make_forecast(0.2), truth) == expected
