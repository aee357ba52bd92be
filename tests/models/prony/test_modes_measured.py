"""Tests of `qd.modes` on nonuniform times, error bars, counts and a known steady state."""

import os
from pathlib import Path

import numpy as np
import pytest
import qutip as qt
from scipy.optimize import curve_fit

import qdlib as qd
from benchmarks import mode_traces, zoo
from qdlib.models.prony.observations import Observations
from qdlib.models.prony.order_selection import select_modes
from qdlib.models.prony.samples import NoiseModel, build_samples

EXPERIMENT_DIRECTORY = Path(os.environ.get("QDLIB_PUBLISHED_DATA", "missing")) / "experiments"
POLES = np.array([-0.1 + 1.5j, -0.25 + 4j, -0.5])
AMPLITUDES = np.array([0.5, 0.3j, -0.4])
GRIDS = {
    "gaps": lambda count, rng: np.sort(rng.choice(np.linspace(0, 20, 2 * count), count, replace=False)),
    "jittered": lambda count, rng: 20 * (np.arange(count) + rng.uniform(0, 0.6, count)) / count,
    "random": lambda count, rng: np.sort(rng.uniform(0, 20, count)),
    "piecewise": lambda count, rng: np.append(np.linspace(0, 1.9, count // 2), np.linspace(2, 20, count // 2)),
    "logarithmic": lambda count, rng: np.geomspace(0.01, 20, count),
}


def evaluate_signal(times, poles=POLES, amplitudes=AMPLITUDES, level=0.2):
    return mode_traces.evaluate_model(times - times[0], np.array(poles), np.array(amplitudes), level)


def get_poles(result):
    return 1j * result.frequencies - result.rates


@pytest.mark.parametrize("grid", GRIDS)
def test_exact_values_at_any_times_give_exact_modes(grid):
    times = GRIDS[grid](200, np.random.default_rng(0))
    result = qd.modes(qd.Trajectories(times, evaluate_signal(times)))
    assert get_poles(result) == pytest.approx(POLES, abs=1e-9)
    assert result.amplitudes * np.exp(1j * result.phases) == pytest.approx(AMPLITUDES, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("grid", GRIDS)
def test_a_long_nonuniform_history_uses_all_its_points(grid):
    rng = np.random.default_rng(0)
    times = GRIDS[grid](50_000, rng)
    result = qd.modes(qd.Trajectories(times, rng.normal(evaluate_signal(times), 0.01)))
    assert get_poles(result) == pytest.approx(POLES, abs=3e-3)


def test_block_means_of_modes_are_exact_for_any_times_and_weights():
    rng = np.random.default_rng(0)
    times = np.append(0, rng.exponential(size=4999).cumsum())
    pole = np.array([-1e-3 + 0.05j])
    noise = NoiseModel(np.ones(1), rng.uniform(1, 9, 5000), np.zeros(1))
    samples = build_samples(Observations(times, np.exp(np.outer(times, pole)).real), noise, pole, np.array([np.inf]))
    assert len(samples.times) < 500 and samples.evaluate_modes(pole).real == pytest.approx(samples.values, abs=1e-13)


def test_a_fit_predicts_between_and_beyond_its_times():
    times = np.append(0, np.random.default_rng(0).exponential(0.2, 99).cumsum())
    fit = select_modes(Observations(times, evaluate_signal(times)[:, None]), np.array([1e-13]))
    new_times = np.append(0, np.geomspace(1e-3, 50, 3000))
    assert fit.predict(new_times)[:, 0] == pytest.approx(evaluate_signal(new_times), abs=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_rates_over_four_decades(seed):
    times = np.geomspace(1e-4, 30, 200)
    rates = np.array([0.1, 2, 40, 1000])
    values = np.random.default_rng(seed).normal(evaluate_signal(times, -rates, [0.3, 0.3, -0.2, 0.3]), 0.003)
    assert qd.modes(qd.Trajectories(times, values)).rates == pytest.approx(rates, rel=0.1)


def test_random_times_resolve_a_frequency_above_the_mean_nyquist_frequency():
    rng = np.random.default_rng(0)
    times = np.sort(rng.uniform(0, 100, 100))
    result = qd.modes(qd.Trajectories(times, rng.normal(evaluate_signal(times, [-0.02 + 5j], [1j]), 0.02)))
    assert get_poles(result) == pytest.approx([-0.02 + 5j], abs=2e-3)


def test_amplitudes_refer_to_the_first_time_even_if_its_value_is_missing():
    times = np.linspace(0, 20, 101)
    values = np.column_stack([evaluate_signal(times), evaluate_signal(times, [-0.3 + 2j], [0.7j])])
    values[:3] = values[50:, 1] = np.nan
    result = qd.modes(qd.Trajectories(times, values[None]))
    expected = np.array([[0.5, 0], [0.3j, 0], [0, 0.7j], [-0.4, 0]])
    assert result.amplitudes * np.exp(1j * result.phases) == pytest.approx(expected, abs=1e-8)


def test_error_bars_are_used_unless_the_residuals_contradict_them():
    rng = np.random.default_rng(0)
    times = np.linspace(0, 10, 300)
    exact = evaluate_signal(times, [-0.4], [1])
    errors = rng.choice([1e-3, 1e-1], 300)
    weighted = qd.modes(qd.Trajectories(times, rng.normal(exact, errors), errors=errors))
    assert weighted.rates == pytest.approx([0.4], abs=1e-3) and weighted.rate_errors < 2e-3

    values = rng.normal(exact, 0.01)
    mislabelled = qd.modes(qd.Trajectories(times, values, errors=errors))
    assert mislabelled.rates == pytest.approx(qd.modes(qd.Trajectories(times, values)).rates, abs=5e-4)


@pytest.mark.parametrize("grid", ["gaps", "logarithmic"])
def test_the_noise_of_counts_is_inferred(grid):
    rng = np.random.default_rng(0)
    times = GRIDS[grid](200, rng)
    expected_counts = evaluate_signal(times, [-0.3], [1e4], 20)
    observations = Observations(times - times[0], rng.poisson(expected_counts)[:, None] / 1e4)
    fit = select_modes(observations, np.array([1e-13]))
    assert len(fit.poles) == 1
    assert 1e4 * fit.noise_std * fit.samples.noise.profile == pytest.approx(np.sqrt(expected_counts), rel=0.35)


@pytest.mark.slow
def test_rates_are_as_accurate_as_a_fit_of_the_true_model():
    scores = mode_traces.measure_traces(seed=5, trace_count=10)["traces"][0]
    assert scores["listed"] > 0.9 and scores["error_ratio"] < 1.3 and 0.85 < scores["coverage"] < 0.99


def make_decay(rate, noise_std, seed=0):
    times = np.linspace(0, 1, 100)
    values = evaluate_signal(times, [-rate, -8 + 40j], [0.6, 0.2])
    return qd.Trajectories(times, np.random.default_rng(seed).normal(values, noise_std))


def test_a_known_level_tightens_a_slow_rate():
    history = make_decay(0.7, 3e-3)
    free, uncertain, exact = (
        qd.modes(history, steady_state=level, steady_state_error=error)
        for level, error in ((None, None), (0.2, 0.005), (0.2, None))
    )
    assert abs(exact.rates[0] - 0.7) < exact.rate_errors[0] < uncertain.rate_errors[0] < free.rate_errors[0] / 2
    assert exact.level == pytest.approx(0.2, abs=1e-6) and 0.002 < uncertain.level_error < 0.02


def test_a_contradicted_steady_state_is_rejected_unless_its_error_covers_the_difference():
    history = make_decay(10, 3e-3)
    with pytest.raises(ValueError, match=r"steady_state.* is 0\.3, but the history contradicts it"):
        qd.modes(history, steady_state=0.3)
    assert qd.modes(history, steady_state=0.3, steady_state_error=0.1).level == pytest.approx(0.2, abs=0.005)


@pytest.mark.parametrize(("rate", "noise_std"), [(0.01, 0), (0.03, 1e-3), (0.1, 1e-2)])
def test_a_hidden_slow_decay_does_not_contradict_the_steady_state(rate, noise_std):
    assert qd.modes(make_decay(rate, noise_std), steady_state=0.2).rates[0] == pytest.approx(rate, rel=0.3)


def test_a_constant_signal_must_equal_its_steady_state():
    history = make_decay(10, 0)
    values = np.column_stack([history.values[0], np.ones(100)])
    with pytest.raises(ValueError, match="contradicts it: it settles at 1 "):
        qd.modes(qd.Trajectories(history.times, values[None]), steady_state=0.2)


def test_a_density_matrix_as_the_steady_state():
    times, hamiltonian, jumps = np.linspace(0, 6, 41), 0.4 * qt.sigmaz() + qt.sigmax(), [0.3 * qt.sigmam()]
    states = qt.mesolve(hamiltonian, zoo.SPIN_UP, times, jumps, options=zoo.SOLVER_OPTIONS).states
    result = qd.modes(qd.Trajectories.from_states(times, states), steady_state=qt.steadystate(hamiltonian, jumps))
    eigenvalues = np.sort(np.linalg.eigvals(qt.liouvillian(hamiltonian, jumps).full()).real)
    assert result.rates[0] == pytest.approx(-eigenvalues[-2], rel=1e-4)


def test_a_gaussian_envelope_is_not_listed_as_a_doublet():
    times = np.linspace(0, 20, 101)
    exact = 0.5 + 0.45 * np.exp(-((times / 10) ** 2)) * np.cos(2 * times)
    result = qd.modes(qd.Trajectories(times, np.random.default_rng(0).normal(exact, 0.02)))
    assert len(result.rates) < 2 and result.unresolved_fraction > 0


def fit_directly(history, poles):
    """Return the poles that `curve_fit` reaches from `poles`, which are in units of one over the history's length."""
    times = (history.times - history.times[0]) / np.ptp(history.times)
    values = history.signals[0] / np.ptp(history.signals[0], axis=0)
    is_oscillating = np.imag(poles) != 0

    def to_poles(parameters):
        return parameters[: len(poles)] + 1j * is_oscillating * parameters[-len(poles) :]

    def evaluate(times, *parameters):
        modes = np.exp(np.outer(times, np.append(0, to_poles(np.array(parameters)))))
        columns = np.hstack([modes.real, modes.imag])
        return (columns @ np.linalg.lstsq(columns, values)[0]).ravel()

    start = np.append(np.real(poles), np.imag(poles)[is_oscillating])
    return to_poles(curve_fit(evaluate, times, values.ravel(), start)[0]) / np.ptp(history.times)


# The options of each file, the start of its free evolution, and poles that can be read off a plot.
EXPERIMENTS = {
    "qudi_nv_rabi.dat": ({}, 0, [-0.1 + 15j]),
    "qibocal_ramsey18.npz": ({"column": "i"}, 0, [-0.5 + 15j]),
    "deer_droplets.npy": ({}, 0.2, [-0.1, -30]),
    "ta_rudppz_acn.SIA": ({"column": [450, 600]}, 1.5, [-20, -300]),
    "streak_fluorescence.ascii": ({"time": "first-row", "column": [690, 720]}, -78, [-4, -25]),
}


@pytest.mark.slow
@pytest.mark.skipif(not EXPERIMENT_DIRECTORY.is_dir(), reason="QDLIB_PUBLISHED_DATA has no directory experiments")
@pytest.mark.parametrize("name", EXPERIMENTS)
def test_experiments_agree_with_a_direct_fit(name):
    options, t_min, start = EXPERIMENTS[name]
    history = qd.load_trajectories(EXPERIMENT_DIRECTORY / name, **options).select_times(t_min=t_min)
    result = qd.modes(history)
    distances = np.abs(get_poles(result)[:, None] - fit_directly(history, start)).min(axis=1)
    assert len(distances) and (distances < np.hypot(result.rate_errors, result.frequency_errors)).all()
