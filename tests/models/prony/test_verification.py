"""The forecaster's shortcuts must not change its answer: seeded property tests, and the cases that they once broke."""

import numpy as np
import pytest
import qutip

import qdlib as qd
from benchmarks.cases import make_case, make_solver_error_case
from qdlib.models.prony.model import fit_system
from qdlib.models.prony.noise import estimate_noise_std, find_residual_frequency

FURTHER_COLUMNS = {
    "smooth": lambda steps, rng: (1 + steps / 30) ** -0.7 + np.exp(-((steps / 50) ** 2)),
    "noisy": lambda steps, rng: np.exp(-steps / 40) + 0.1 * rng.normal(size=len(steps)),
    "constant up to round-off": lambda steps, rng: 1 + 1e-13 * steps,
    "on another scale": lambda steps, rng: 1e9 * np.cos(0.3 * steps + 1e-3 * steps**2),
}


def draw_signal(steps, rng):
    """A level and two damped modes, with frequencies up to Nyquist."""
    rates = rng.uniform(0.1, 1, 2) / 100
    return 0.2 + np.exp(-np.outer(steps, rates)) * np.cos(np.outer(steps, rng.uniform(0, np.pi, 2))) @ [1, 0.5]


def forecast_signals(signals, history_length):
    """The forecast of `signals` (points, signals) from their first `history_length` points, to their end."""
    return qd.forecast(qd.Trajectories(range(history_length), signals[None, :history_length]), len(signals) - 1)


@pytest.mark.parametrize(("seed", "noise_std"), [(0, 0), (1, 0), (2, 1e-6), (3, 1e-3)])
@pytest.mark.parametrize("name", FURTHER_COLUMNS)
def test_a_further_column_does_not_spoil_a_forecast(name, seed, noise_std):
    rng = np.random.default_rng(seed)
    steps = np.arange(360)
    exact = draw_signal(steps, rng)
    signals = np.c_[exact + rng.normal(0, noise_std, len(steps)), FURTHER_COLUMNS[name](steps, rng)]
    alone, together = (forecast_signals(columns, 120).signals[0, 120:, 0] for columns in (signals[:, :1], signals))
    assert np.abs(together - exact[120:]).mean() < 3 * np.abs(alone - exact[120:]).mean() + 1e-11


def test_signals_with_different_modes_are_forecast_as_well_as_alone():
    """A driven qubit's population has the even harmonics of the drive, and its coherence the odd ones."""
    case = make_case("driven", 11, 0, "clean", 1 / 4)
    history_length = len(case.history.times)
    signals = np.concatenate([case.history.signals[0], case.future[0]])
    alone = np.hstack([forecast_signals(signals[:, [index]], history_length).signals[0] for index in range(4)])
    assert np.abs(case.forecast().signals[0] - signals).mean() < 3 * np.abs(alone - signals).mean()


@pytest.mark.parametrize(
    ("history_length", "frequency"), [(300, 1.1), (300, np.pi), (3000, 2), (3000, 3.1), (100_000, 0.1)]
)
def test_a_long_history_keeps_a_mode_that_only_its_start_shows_clearly(history_length, frequency):
    steps = np.arange(history_length + 50)
    fast_mode = np.exp(-18 * steps / history_length) * np.cos(frequency * steps)
    exact = np.exp(-steps / history_length) + fast_mode
    errors = forecast_signals(exact[:, None], history_length).values[0] - exact
    assert np.abs(errors).max() < 0.1 * np.abs(fast_mode[history_length:]).max()


@pytest.mark.parametrize("seed", range(4))
def test_decimation_is_undone_for_a_short_lived_mode_under_noise(seed):
    rng = np.random.default_rng(seed)
    steps = np.arange(4000)
    slow_mode = np.exp(-steps / 1000) + rng.normal(0, 1e-3, len(steps))
    frequency = rng.uniform(0.5, np.pi)
    fast_mode = 0.1 * np.exp(-steps / 10) * np.cos(frequency * steps)
    without, with_mode = (
        fit_system(qd.Trajectories(steps, y))[0].assignments[0].estimate for y in (slow_mode, slow_mode + fast_mode)
    )
    assert without.history.block_size > 10 and with_mode.history.block_size * frequency < np.pi


@pytest.mark.parametrize("seed", range(4))
def test_a_change_of_units_changes_only_the_units(seed):
    rng = np.random.default_rng(seed)
    steps = np.arange(100)
    signals = np.c_[draw_signal(steps, rng), draw_signal(steps, rng)] + rng.normal(0, 1e-3, (100, 2))
    scales = 10 ** rng.uniform(-12, 12, 2)
    dt = 10 ** rng.uniform(-15, 15)
    expected = qd.forecast(qd.Trajectories(steps, signals[None]), 300)
    scaled = qd.forecast(qd.Trajectories(dt * steps, scales * signals[None]), 300 * dt)
    for field in "values", "lower", "upper":
        assert getattr(scaled, field) / scales == pytest.approx(getattr(expected, field), abs=1e-6)
    assert scaled.informative_until / dt == pytest.approx(expected.informative_until)


@pytest.mark.parametrize("unit", [1, 100, 1e-6])
@pytest.mark.parametrize("loss_rate", [0, 5e-4])
def test_a_sum_is_enforced_only_if_the_history_conserves_it(loss_rate, unit):
    times = np.arange(3001) / 10
    imbalance = np.exp(-times / 4) * np.cos(2 * times)
    populations = unit * np.exp(-loss_rate * times)[:, None] * np.c_[1 + imbalance, 1 - imbalance] / 2
    forecast = forecast_signals(populations.round(6 - int(np.log10(unit))), 61)
    assert forecast.values[0, -1] / unit == pytest.approx(populations[-1] / unit, abs=1e-2)
    assert (np.ptp(forecast.values[0, 61:].sum(axis=1)) / unit < 1e-12) == (loss_rate == 0)


@pytest.mark.parametrize("frequency", [0.2, 3])
def test_a_small_signal_beside_a_norm_is_not_a_population(frequency):
    steps = np.arange(400)
    signals = np.c_[np.ones(400), 1e-3 * np.exp(-steps / 500) * np.sin(frequency * steps)]
    assert forecast_signals(signals, 60).values[0] == pytest.approx(signals, abs=1e-12)


def test_a_matrix_with_a_slightly_negative_eigenvalue_is_not_projected():
    times = np.arange(201) / 10
    coherence = 0.505 * np.exp(-times / 1e4 - 2j * times)
    half = np.full(len(times), 0.5)
    truth = qd.Trajectories.from_states(times, np.moveaxis([[half, coherence], [coherence.conj(), half]], 2, 0))
    assert qd.forecast(truth.until(4), 20).states == pytest.approx(truth.states, abs=1e-8)


def test_the_interval_of_the_books_first_example_covers_the_exact_solution():
    times = np.linspace(0, 20, 201)
    system = 0.4 * qutip.sigmaz() + qutip.sigmax(), qutip.basis(2, 0)
    losses = [0.4 * qutip.sigmam()]
    history = qd.Trajectories.from_states(times[:41], qutip.mesolve(*system, times[:41], losses).states)
    exact = qd.Trajectories.from_states(times, qutip.mesolve(*system, times, losses, options={"method": "diag"}).states)
    from_solver, from_exact = (qd.score(qd.forecast(start, 20), exact) for start in (history, exact.until(4)))
    assert from_solver.coverage > 0.85 and from_solver.width < 1e-4
    assert from_exact.mae < 1e-12 and from_exact.width < 1e-7


def test_the_interval_covers_the_error_of_a_solver_at_its_default_tolerance():
    cases = [make_solver_error_case(seed=100, index=index) for index in range(12)]
    coverages = []
    for case in cases:
        predicted = np.s_[:, len(case.history.times) :]
        forecast = case.forecast()
        coverages.append(
            np.mean((forecast.lower[predicted] <= case.future) & (case.future <= forecast.upper[predicted]))
        )
    assert np.mean(coverages) > 0.85


@pytest.mark.parametrize("point_count", [40, 400, 40_000])
def test_noise_is_estimated_beneath_a_mode_at_any_frequency(point_count):
    rng = np.random.default_rng(0)
    signals = np.cos(np.outer(np.arange(point_count), [0.1, 1, 3])) + rng.normal(0, 1e-3, (point_count, 3))
    assert np.abs(np.log(estimate_noise_std(signals) / 1e-3)).max() < np.log(2)


def test_white_noise_has_no_residual_frequency():
    noise = np.random.default_rng(0).normal(size=(50, 2000, 2))
    assert not any(find_residual_frequency(residuals, 0) for residuals in noise)


def test_coverage_allows_for_the_noise_of_the_reference():
    times = np.arange(2000) / 50
    truth = qd.Trajectories(times, np.exp(-times / 3) * np.cos(4 * times)).with_noise(0.05)
    forecast = qd.forecast(truth.until(10), times[-1])
    noise_std = estimate_noise_std(truth.signals[0])
    assert qd.score(forecast, truth).coverage < 0.7 < 0.85 < qd.score(forecast, truth, noise_std=noise_std).coverage < 1
