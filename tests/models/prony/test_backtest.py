from pathlib import Path

import numpy as np
import pytest
from scipy.special import j0

import qdlib as qd
from qdlib.models.prony.backtest import (
    MAX_FOLD_ERROR,
    MAX_RELATIVE_WIDTH,
    HorizonLimit,
    backtest_forecast,
    find_horizon,
)

TIMES = np.linspace(0, 8, 81)
# Signal, end of the history, time step, t_max and noise.
NON_EXPONENTIAL = {
    "slow Gaussian": (
        lambda t: (0.55 + 0.4 * np.exp(-((t / 0.22) ** 2))) * np.exp(-((t / 9) ** 2)),
        1.5,
        0.01,
        6,
        0.02,
    ),
    "hidden Gaussian": (lambda t: np.exp(-t) * np.cos(3 * t) + np.exp(-((t / 100) ** 2)), 8, 0.1, 200, 3e-4),
    "fast Gaussian": (lambda t: (0.65 * np.exp(-(t**2)) + 0.35 * np.exp(-t / 5)) * np.cos(t), 3.5, 0.01, 14, 3e-3),
    "power law": (lambda t: (1 + t) ** -0.2, 8, 0.1, 2000, 1e-6),
    "Bessel": (lambda t: j0(t) ** 2 / 4, 10, 0.1, 400, 0),
}


def compute_horizon(values, t_max, times=TIMES):
    forecast = qd.forecast(qd.Trajectories(times, values), t_max)
    (horizon,) = forecast.horizons
    assert forecast.informative_until == [horizon.time]
    return horizon


def test_exact_modes_are_informative_to_the_end():
    horizon = compute_horizon(np.exp(-TIMES / 5) * np.cos(2 * TIMES), 400)
    assert (horizon.time, horizon.limit) == (pytest.approx(400), HorizonLimit.END)
    assert [fold.origin for fold in horizon.folds] == pytest.approx([6, 4, 2.6, 2])


@pytest.mark.parametrize("name", NON_EXPONENTIAL)
def test_the_informative_stretch_of_a_non_exponential_decay_is_right(name):
    evaluate_signal, history_end, dt, t_max, noise_std = NON_EXPONENTIAL[name]
    times = np.arange(0, history_end + dt / 2, dt)
    history = qd.Trajectories(times, evaluate_signal(times)).with_noise(noise_std)
    forecast = qd.forecast(history, t_max)
    errors = np.abs(forecast.values[0] - evaluate_signal(forecast.times)) / np.ptp(history.values)
    assert history_end < forecast.informative_until[0] < t_max
    assert errors[forecast.times <= forecast.informative_until[0]].max() < 0.25


def test_a_population_with_a_hidden_slow_transfer_is_not_informative_for_long():
    history = qd.load_trajectories(Path(__file__).with_name("trimer_200fs_P1.dat"))
    # The population is 0.655 at 200 fs and 0.560 at 1,000 fs, which differ by more than a quarter of its range.
    assert 200 < qd.forecast(history, 5000, bounds=(0, 1)).informative_until[0] < 1000


@pytest.mark.parametrize(
    ("fold_errors", "wide_from", "expected"),
    [
        ([1], 99, (12, HorizonLimit.BACKTEST, 1)),
        ([0, 0, 1], 99, (24, HorizonLimit.BACKTEST, 3)),
        ([0, 0, 0, MAX_FOLD_ERROR / 4], 99, (96, HorizonLimit.BACKTEST, 4)),
        ([0, 0], 20, (19, HorizonLimit.INTERVAL, 2)),
        ([0, 0, 0, 0], 101, (100, HorizonLimit.END, 4)),
    ],
)
def test_the_horizon_is_the_earlier_of_backtest_and_interval(fold_errors, wide_from, expected):
    times = np.arange(101)
    widths = MAX_RELATIVE_WIDTH * np.where(times[13:] >= wide_from, 1.01, 0.99)
    errors = iter(fold_errors)
    horizon = find_horizon(times, widths, False, lambda fraction: next(errors))
    assert (horizon.time, horizon.limit, len(horizon.folds)) == expected


def test_a_column_of_round_off_does_not_limit_the_horizon():
    round_off = 1e-16 * np.random.default_rng(0).normal(size=len(TIMES))
    assert compute_horizon(np.column_stack([np.cos(TIMES), round_off])[None], 40).limit is HorizonLimit.END


def test_a_pulse_in_any_signal_fails_the_backtest():
    small_pulse = 1e-3 * np.exp(-4 * (TIMES - 7) ** 2)
    horizon = compute_horizon(np.column_stack([np.cos(TIMES), small_pulse])[None], 9)
    assert horizon.time == 8 and not horizon.folds[0].passed


@pytest.mark.parametrize("values", [0 * TIMES, np.exp(-TIMES[:4])])
def test_a_history_that_cannot_be_tested_supports_nothing(values):
    times = TIMES[: len(values)]
    horizon = compute_horizon(values, times[-1] + 0.2, times)
    assert horizon.time == pytest.approx(times[-1]) and np.isnan(horizon.folds[0].error)


def test_a_trained_model_is_backtested_where_the_history_exceeds_its_window(train):
    model = qd.build_model("krr-l").fit(train[:10], progress=False)
    short, long = (backtest_forecast(model, model.forecast(train[0].until(end), 20)) for end in (4, 10))
    assert short.time == pytest.approx(4) and np.isnan(short.folds[0].error)
    assert long.time == pytest.approx(20)


@pytest.mark.slow
def test_the_notebook_takes_a_short_file_of_several_signals_and_a_trained_model(tmp_path, train):
    import papermill

    both = qd.Trajectories(train.times, np.stack([train.values, train.values**2], axis=2))[:10]
    qd.build_model("krr-l").fit(both, progress=False).save(tmp_path / "mine.qd")
    np.savetxt(tmp_path / "short.dat", np.column_stack([both.times, both.values[0]])[:41])
    parameters = {"file": "short.dat", "column": "2,3", "model": "mine.qd", "out": "long.csv"}
    source = Path(__file__).parents[3] / "notebooks" / "your_data.ipynb"
    notebook = papermill.execute_notebook(source, tmp_path / "out.ipynb", parameters, cwd=tmp_path)
    printed = str([cell.get("outputs") for cell in notebook.cells])
    assert "Informative until t = 4, as far as a backtest" in printed and f"Wrote {tmp_path / 'long.csv'}" in printed
    assert qd.load_trajectories(tmp_path / "long.csv", column="column3").times[-1] == pytest.approx(20)
