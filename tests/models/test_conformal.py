"""The prediction intervals of trained models, and training for noisy histories."""

import numpy as np
import pytest
from scipy import stats
from sklearn.neighbors import KNeighborsRegressor

import qdlib as qd
from qdlib.models.conformal import ConformalBand, select_calibration_rows
from qdlib.study.tasks import Task

TIMES = 0.2 * np.arange(50)
WINDOW = 15
HISTORY_END = TIMES[WINDOW - 1]


def draw_oscillations(count, seed, times=TIMES):
    rates, frequencies, levels = (
        np.random.default_rng(seed).uniform([0.1, 1, -0.2], [0.4, 2, 0.2], (count, 3)).T[..., None]
    )
    return qd.Trajectories(times, levels + np.exp(-rates * times) * np.cos(frequencies * times))


TRAIN = draw_oscillations(400, seed=0)
TEST = draw_oscillations(200, seed=1)


@pytest.fixture(scope="module")
def direct_model():
    return qd.build_model("direct", window=WINDOW).fit(TRAIN)


@pytest.fixture(scope="module")
def linear_model():
    return qd.build_model("krr-l", window=WINDOW, ridge=1e-3).fit(TRAIN)


def test_band_is_the_gaussian_quantile_for_gaussian_errors():
    std = np.linspace(1, 3, 5)[:, None] * [1, 100]
    errors = np.abs(np.random.default_rng(0).normal(0, std, (20_000, 5, 2)))
    deviations = np.ones_like(errors)
    half_widths = ConformalBand.fit(errors, deviations).compute_half_widths(deviations[:1], steps=10)[0]
    assert half_widths[:5] == pytest.approx(stats.norm.ppf(0.95) * std, rel=0.02)
    assert half_widths[9] == pytest.approx(2 * half_widths[4])


def test_band_from_nine_trajectories_covers_nine_in_ten():
    rng = np.random.default_rng(0)
    ones = np.ones((9, 1, 1))
    bounds = [ConformalBand.fit(rng.uniform(size=ones.shape), ones).compute_half_widths(ones, 1)[0] for _ in range(300)]
    assert np.mean(bounds) == pytest.approx(0.9, abs=0.02)  # a uniform error is below b with probability b


@pytest.mark.parametrize(("noise", "until"), [(0, HISTORY_END), (1e-3, HISTORY_END), (2e-4, 5)])
def test_direct_covers_fresh_systems(direct_model, noise, until):
    forecast = direct_model.forecast(TEST.until(until).with_noise(noise, seed=5), TIMES[-1], extrapolate=True)
    assert 0.85 <= qd.score(forecast, TEST).coverage <= 0.97


def test_interval_covers_fresh_systems_and_widens(linear_model):
    forecast = linear_model.forecast(TEST.until(HISTORY_END), TIMES[-1], extrapolate=True)
    assert 0.85 <= qd.score(forecast, TEST).coverage <= 0.97
    widths = forecast.upper - forecast.lower
    assert (widths[:, :WINDOW] == 0).all() and (np.diff(widths) > -1e-15).all()
    assert (widths[:, -1] > 2 * widths[:, WINDOW]).all()
    alone = linear_model.forecast(TEST[3].until(HISTORY_END), TIMES[-1], extrapolate=True)
    assert alone.upper[0] == pytest.approx(forecast.upper[3])


def test_model_that_memorizes_its_training_set_is_calibrated_on_other_trajectories():
    """Its errors on the training set are zero, and would give no coverage."""
    model = qd.from_regressor(KNeighborsRegressor(1), window=WINDOW).fit(TRAIN[:200])
    forecast = model.forecast(TEST.until(HISTORY_END), TIMES[-1], extrapolate=True)
    assert 0.85 <= qd.score(forecast, TEST).coverage <= 0.97


def test_calibration_does_not_change_the_forecast(linear_model):
    uncalibrated = linear_model.with_settings().fit(TRAIN, calibrate=False)
    expected = uncalibrated.forecast(TEST[:3].until(HISTORY_END), TIMES[-1])
    assert expected.lower is None
    np.testing.assert_array_equal(linear_model.forecast(TEST[:3].until(HISTORY_END), TIMES[-1]).values, expected.values)


def test_interval_has_the_units_of_each_signal():
    def forecast_in_units(scales):
        train, test = (
            qd.Trajectories(TIMES, np.dstack([data.values, data.values**2]) * scales) for data in (TRAIN, TEST)
        )
        model = qd.build_model("krr-l", window=WINDOW).fit(train[:30])
        forecast = model.forecast(test[:2].until(HISTORY_END), TIMES[-1], extrapolate=True)
        return (forecast.upper - forecast.lower) / np.abs(scales)

    assert forecast_in_units([-16, 1 / 64]) == pytest.approx(forecast_in_units([1, 1]), rel=1e-3)


def test_training_trajectories_of_unequal_length_and_a_long_history():
    train = qd.Trajectories(TIMES, TRAIN.values[:40], lengths=np.resize([16, 30, 50], 40))
    model = qd.build_model("krr-l", window=WINDOW, ridge=1e-3).fit(train)
    history = draw_oscillations(2, seed=2, times=0.2 * np.arange(70))
    forecast = model.forecast(history, 30, extrapolate=True)
    widths = (forecast.upper - forecast.lower)[:, 70:]
    assert np.isfinite(widths).all() and (widths > 0).all()


@pytest.mark.parametrize(("name", "count", "expected"), [("krr-l", 1, 0), ("krr-l", 2, 1), ("direct", 3, 0)])
def test_too_few_trajectories_give_no_interval(name, count, expected):
    model = qd.build_model(name, window=WINDOW, **({"ridge": 1e-3} if name == "krr-l" else {})).fit(TRAIN[:count])
    assert model.report["calibration_count"] == expected
    assert (model.forecast(TRAIN[0].until(HISTORY_END), 5, extrapolate=True).lower is None) == (expected == 0)


def test_calibration_set_sizes():
    assert [len(select_calibration_rows(count, 0)) for count in (6, 20, 450, 5000)] == [3, 9, 90, 100]


@pytest.mark.filterwarnings("ignore::qdlib.DivergenceWarning")
def test_kernel_model_trained_for_noise_does_not_diverge(train):
    training, validation = train[::3].split(0.2)
    history = validation.until(4).with_noise(1e-3, seed=5)
    model = qd.build_model("krr-g", sigma=8, rank=200)
    errors = {}
    for noise in 0, 1e-3:
        fitted = model.with_settings(training_noise=noise).fit(training, calibrate=False)
        errors[noise] = qd.score(fitted.forecast(history, 20, extrapolate=True), validation).mae
    assert errors[1e-3] < min(0.03, errors[0] / 2)


@pytest.mark.filterwarnings("ignore::qdlib.DivergenceWarning")
def test_training_noise_of_direct_is_fixed_or_disabled():
    def compute_median_errors(training_noise):
        model = qd.build_model("direct", window=WINDOW, training_noise=training_noise).fit(TRAIN[:120], calibrate=False)
        histories = (TEST.until(until).with_noise(1e-2, seed=5) for until in (HISTORY_END, 5))
        forecasts = (model.forecast(history, TIMES[-1], extrapolate=True) for history in histories)
        return np.array([np.median(qd.score(forecast, TEST).per_trajectory) for forecast in forecasts])

    automatic = compute_median_errors(None)
    assert compute_median_errors(1e-2) == pytest.approx(automatic, rel=0.3)
    assert (compute_median_errors(0) > 2 * automatic).all()


def test_comparison_scores_the_interval(linear_model):
    result = Task(linear_model, qd.Problem(TRAIN, TEST, HISTORY_END)).execute()
    forecast = linear_model.forecast(TEST.until(HISTORY_END), TIMES[-1], extrapolate=True)
    assert result.scores["holdout"].coverage == pytest.approx(qd.score(forecast, TEST).coverage)
