"""Forecasts of measured data, and towards a known steady state, against the functions that generated the data."""

import numpy as np
import pytest
import qutip
from scipy.special import jv

import qdlib as qd
from qdlib.models.prony.model import fit_system

UNIFORM_TIMES = np.linspace(0, 15, 76)


def ramsey(times):
    return 0.5 + 0.45 * np.exp(-times / 10) * np.cos(2 * times)


def score_future(forecast, function):
    """The MAE and the coverage of the forecast's first signal."""
    is_future = forecast.times > forecast.given_until[0]
    exact = function(forecast.times[is_future])
    values, lower, upper = (
        np.atleast_3d(a)[0, is_future, 0] for a in (forecast.values, forecast.lower, forecast.upper)
    )
    return np.abs(values - exact).mean(), np.mean((lower <= exact) & (exact <= upper))


SAMPLINGS = {
    "gap": lambda rng: np.delete(UNIFORM_TIMES, range(30, 45)),
    "jitter": lambda rng: UNIFORM_TIMES + rng.uniform(-0.08, 0.08, 76),
    "random": lambda rng: np.sort(rng.uniform(0, 15, 76)),
    "two steps": lambda rng: np.append(np.arange(0, 2, 0.05), np.arange(2, 15, 0.4)),
}


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_exact_values_at_any_times_give_an_exact_forecast(sampling):
    """Interpolation would leave an error of about 1e-2."""
    times = SAMPLINGS[sampling](np.random.default_rng(0))
    forecast = qd.forecast(qd.Trajectories(times, ramsey(times)), 40)
    assert forecast.times[: len(times)] == pytest.approx(times, abs=1e-14)
    assert score_future(forecast, ramsey)[0] < 1e-8 and forecast.informative_until[0] > 30


def test_logarithmic_times_resolve_decays_four_decades_apart():
    def decay(times):
        return 0.1 + 0.5 * np.exp(-100 * times) + 0.4 * np.exp(-times / 100)

    times = np.geomspace(1e-3, 200, 60)
    forecast = qd.forecast(qd.Trajectories(times, decay(times)).with_noise(1e-4), 1000)
    mae, coverage = score_future(forecast, decay)
    assert mae < 1e-3 and coverage > 0.9 and len(forecast.times) < 2000


def test_nan_a_mask_and_a_deleted_row_mean_the_same():
    values = qd.Trajectories(UNIFORM_TIMES, ramsey(UNIFORM_TIMES)).with_noise(0.01).values[0]
    is_missing = np.isin(np.arange(76), [0, 7, 8, 40])
    histories = [
        qd.Trajectories(UNIFORM_TIMES, np.where(is_missing, np.nan, values)),
        qd.Trajectories(UNIFORM_TIMES, np.ma.array(values + 99 * is_missing, mask=is_missing)),
        qd.Trajectories(UNIFORM_TIMES[~is_missing], values[~is_missing]),
    ]
    forecasts = [qd.forecast(history, 30) for history in histories]
    assert np.isnan(forecasts[0].values[0, :76]).tolist() == is_missing.tolist()
    assert score_future(forecasts[0], ramsey)[0] < 3e-3
    for forecast in forecasts[1:]:
        assert forecast.values[0, -75:] == pytest.approx(forecasts[0].values[0, -75:], abs=1e-6)


def test_signals_that_are_measured_in_turn_are_forecast():
    signals = np.c_[ramsey(UNIFORM_TIMES), np.exp(-UNIFORM_TIMES / 7)]
    signals[::2, 0] = signals[1::2, 1] = np.nan
    forecast = qd.forecast(qd.Trajectories(UNIFORM_TIMES, signals[None]), 30)
    assert forecast.values[0, -1] == pytest.approx([ramsey(30), np.exp(-30 / 7)], abs=1e-8)


def test_a_state_with_a_missing_element_keeps_its_trace():
    times = np.linspace(0, 12, 121)
    result = qutip.mesolve(qutip.sigmax(), qutip.basis(2, 0), times, [0.4 * qutip.sigmam()], options={"method": "diag"})
    truth = qd.Trajectories.from_states(times, result.states)
    values = truth.values[:, :41].copy()
    values[0, 9, 0] = np.nan
    forecast = qd.forecast(qd.Trajectories(times[:41], values, kind="state"), 12)
    assert forecast.states[0, 41:] == pytest.approx(truth.states[0, 41:], abs=1e-7)


def test_error_bars_discount_bad_points():
    rng = np.random.default_rng(0)
    errors = np.where(rng.random(76) < 0.2, 0.3, 1e-3)
    values = ramsey(UNIFORM_TIMES) + errors * rng.normal(size=76)
    weighted, unweighted = (qd.forecast(qd.Trajectories(UNIFORM_TIMES, values, errors=e), 30) for e in (errors, None))
    assert score_future(weighted, ramsey)[0] < min(5e-4, score_future(unweighted, ramsey)[0])


@pytest.mark.parametrize("dt", [0.013, 0.2, 3])
def test_the_output_step_is_free(dt):
    forecast = qd.forecast(qd.Trajectories(UNIFORM_TIMES, ramsey(UNIFORM_TIMES)), 30, dt=dt)
    assert np.diff(forecast.times[75:]) == pytest.approx(dt) and 30 - dt < forecast.times[-1] < 30 + dt / 50
    assert forecast.values[0] == pytest.approx(ramsey(forecast.times), abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_few_points_at_odd_times_give_a_finite_forecast(seed):
    rng = np.random.default_rng(seed)
    times = np.cumsum(rng.lognormal(0, 2, 4 + 2 * seed))
    forecast = qd.forecast(qd.Trajectories(times, rng.normal(size=len(times))), 2 * times[-1])
    assert np.isfinite([forecast.lower, forecast.values, forecast.upper]).all()


@pytest.mark.parametrize("noise_std", [0, 0.003, 0.03])
@pytest.mark.parametrize("rise_time", [1e-9, 0.3])
def test_a_baseline_is_reported_with_a_start_that_works(rise_time, noise_std):
    times = np.arange(-10, 30, 0.25)
    values = np.exp(-times / 10) * (1 + np.tanh((times + 0.1) / rise_time)) / 2
    history = qd.Trajectories(times, values).with_noise(noise_std)
    for analyze in qd.modes, lambda history: qd.forecast(history, 60):
        with pytest.raises(ValueError, match="starts with a baseline") as raised:
            analyze(history)
    t_min = float(str(raised.value).rpartition("t_min=")[2])
    assert 0 <= t_min < 5
    assert score_future(qd.forecast(history.select_times(t_min), 60), lambda t: np.exp(-t / 10))[0] < 1e-3 + noise_std


@pytest.mark.parametrize("noise_std", [0, 0.02])
@pytest.mark.parametrize(
    "function", [lambda t: np.exp(-((t / 5) ** 4)), lambda t: jv(6, t) ** 2, lambda t: np.cos(t / 3), lambda t: 0 * t]
)
def test_a_slow_start_is_not_a_baseline(function, noise_std):
    history = qd.Trajectories(UNIFORM_TIMES, function(UNIFORM_TIMES)).with_noise(noise_std)
    assert np.isfinite(qd.forecast(history, 16).values).all()


def slow_transfer(times):
    return 0.15 + 0.7 * np.exp(-times / 40) + 0.15 * np.exp(-times) * np.cos(3 * times)


def test_a_steady_state_reveals_a_slow_decay():
    history = qd.Trajectories(UNIFORM_TIMES[:41], slow_transfer(UNIFORM_TIMES[:41])).with_noise(1e-3)
    free, known, uncertain = (
        qd.forecast(history, 300, steady_state=level, steady_state_error=error)
        for level, error in [(None, None), (0.15, None), (0.17, 0.02)]
    )
    assert score_future(known, slow_transfer)[0] < score_future(free, slow_transfer)[0] / 10
    assert min(score_future(forecast, slow_transfer)[1] for forecast in (known, uncertain)) > 0.9
    widths = [(forecast.upper - forecast.lower)[0, -1] for forecast in (known, uncertain, free)]
    assert widths == sorted(widths) and widths[1] > 2 * 1.6 * 0.02


def test_a_density_matrix_is_a_steady_state():
    times = np.linspace(0, 60, 301)
    hamiltonian, jumps = 0.3 * qutip.sigmaz() + qutip.sigmax(), [0.2 * qutip.sigmam(), 0.5 * qutip.sigmaz()]
    truth = qd.Trajectories.from_states(times, qutip.mesolve(hamiltonian, qutip.basis(2, 0), times, jumps).states)
    steady_state = qutip.steadystate(hamiltonian, jumps)
    forecast = qd.forecast(truth.until(5).with_noise(1e-3), 60, steady_state=steady_state)
    assert forecast.states[0, -1] == pytest.approx(steady_state.full(), abs=1e-4)
    assert qd.score(forecast, truth).mae < 1e-4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"steady_state": [0.2, 0.8]}, "history contradicts it"),
        ({"steady_state": 0.2}, "contradicts the bounds, the sum"),
        ({"steady_state": [0.5] * 3}, "one for each signal"),
        ({"steady_state": np.nan}, "finite"),
        ({"steady_state": np.eye(3) / 3}, "density matrix, but"),
        ({"steady_state": 0.5, "steady_state_error": -1}, "negative"),
        ({"steady_state_error": 0.1}, "needs steady_state"),
    ],
)
def test_a_wrong_steady_state_is_rejected(arguments, message):
    population = 0.5 + 0.5 * np.exp(-UNIFORM_TIMES)
    history = qd.Trajectories(UNIFORM_TIMES, np.c_[population, 1 - population][None]).with_noise(1e-4)
    with pytest.raises(ValueError, match=message):
        qd.forecast(history, 30, **arguments)


def test_counts_are_weighted_by_their_noise_without_error_bars():
    times = np.arange(200) / 25
    counts = np.random.default_rng(0).poisson(4000 * np.exp(-times / 2) * (1 + np.cos(6 * times) / 4))
    equal_noise = qd.Trajectories(times, 4000 * np.exp(-times / 2)).with_noise(30)
    weights = [
        fit_system(history)[0].assignments[0].estimate.full_fit.model_average.prefix.data.weights
        for history in (qd.Trajectories(times, counts), equal_noise)
    ]
    assert weights[0][-1] / weights[0][0] == pytest.approx(np.exp(2), rel=0.5) and weights[1] is None
