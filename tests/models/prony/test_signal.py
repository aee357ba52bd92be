from pathlib import Path

import numpy as np
import pytest

import qdlib as qd
from benchmarks import zoo
from qdlib.physics.dataset import draw_random_systems

SIGNALS = {
    "undamped": lambda t: np.cos(2 * t),
    "drift": lambda t: 0.1 * t,
    "offset": lambda t: 300 + np.exp(-t / 5) * np.cos(2 * t),
    "two modes": lambda t: 0.5 * np.exp(-t / 9) + np.exp(-t / 3) * np.sin(7 * t) - 0.2,
    "growing": lambda t: np.exp(t / 5) * np.cos(2 * t),
}
# Curves whose start suggests another future than the one they have, and the time at which each history ends.
MISLEADING = {
    "fmo3_77K_P1": 300,
    "fmo3_77K_P3": 400,
    "underdamped_Re01": 8,
    "driven_P1": 4,
    "two_rates_6digits": 7,
    "slow_tail": 5,
    "population_above_one": 5,
}


def load_misleading_curve(name):
    with np.load(Path(__file__).with_name("misleading.npz")) as curves:
        return qd.Trajectories(*curves[name].T)


def score_forecast(signal, t, until, noise=0):
    truth = qd.Trajectories(t, signal(t))
    return qd.score(qd.forecast(truth.until(until).with_noise(noise), t[-1]), truth)


@pytest.mark.parametrize("n", [21, 41, 1003])
@pytest.mark.parametrize("name", SIGNALS)
def test_exact_on_exponentials(name, n):
    t = np.linspace(0, 4, n)
    result = qd.forecast(qd.Trajectories(t, SIGNALS[name](t)), 20)
    assert result.values[0] == pytest.approx(SIGNALS[name](result.times), abs=1e-6)
    assert (result.lower <= result.values).all() and (result.upper - result.lower).max() < 1e-3
    # A third of 21 points is too few to resolve these modes, so that fold of the backtest may fail.
    assert result.informative_until > 0.999 * (8 if n == 21 else result.times[-1])


@pytest.mark.parametrize("count", [12, 25])
def test_many_modes(count):
    frequencies, rates = np.linspace(1, 25, count), np.linspace(0.01, 0.08, count)

    def signal(t):
        return np.mean(np.exp(-np.outer(t, rates)) * np.cos(np.outer(t, frequencies)), axis=1)

    assert score_forecast(signal, np.arange(600) / 10, 30).mae < 1e-10


@pytest.mark.parametrize(("noise", "error"), [(0, 1e-12), (1e-3, 3e-3)])
def test_alternating(noise, error):
    assert score_forecast(lambda n: (-1.0) ** n * np.exp(-n / 200), np.arange(80), 40, noise).mae < error


def test_growth_is_detected_under_noise():
    assert score_forecast(SIGNALS["growing"], np.arange(161) / 10, 8, 1e-3).mae < 0.03


@pytest.mark.parametrize(("seed", "until"), [(5, 10), (7, 15)])
def test_a_revival_is_not_extrapolated_as_growth(seed, until):
    simulation = zoo.simulate_emission(np.random.default_rng(seed), {})  # never larger than 1
    history = qd.Trajectories(simulation.times, simulation.exact[..., 1]).until(until)
    assert np.abs(qd.forecast(history, 60).values).max() < 2


def test_divergence_is_marked():
    t = np.arange(41) / 10
    with pytest.warns(qd.DivergenceWarning):
        assert qd.forecast(qd.Trajectories(t, np.exp(t)), 2000).diverged.all()


def test_a_longer_history_lowers_the_error():
    def signal(t):
        return np.exp(-t / 1000) + 0.3 * np.exp(-t / 3000) * np.cos(7 * t)

    short, long = (score_forecast(signal, np.arange(30_001) / 10, until, 0.01) for until in (300, 1000))
    assert long.mae < min(short.mae, 5e-3) and min(short.coverage, long.coverage) > 0.9


@pytest.mark.parametrize("name", MISLEADING)
def test_interval_covers_a_misleading_curve(name):
    truth = load_misleading_curve(name)
    result = qd.forecast(truth.until(MISLEADING[name]), truth.times[-1])
    is_covered = ((result.lower <= truth.values) & (truth.values <= result.upper))[0]
    assert is_covered[len(is_covered) // 2 :].all() and qd.score(result, truth).coverage > 0.7


@pytest.mark.parametrize("noise", [0, 1e-5, 1e-3])
def test_interval_covers_spin_boson_systems(noise):
    truth = qd.simulate(draw_random_systems(12, 0, seed=40) + draw_random_systems(12, 1, seed=41))
    score = qd.score(qd.forecast(truth.until(4).with_noise(noise), 20), truth)
    assert score.coverage > 0.8 and score.width < 80 * score.mae + 1e-5  # the tolerance of `simulate`


def test_forecast_does_not_depend_on_t_max(damped):
    history = damped.with_noise(1e-3)
    short, long = qd.forecast(history, 9), qd.forecast(history, 4000)
    assert long.until(9).upper == pytest.approx(short.upper, abs=1e-12)


def test_forecast_is_invariant_under_a_change_of_units(damped):
    noisy = damped.with_noise(1e-4)
    scaled = qd.forecast(qd.Trajectories(100 + 1e3 * noisy.times, 1e-9 * noisy.values), 100 + 2e4)
    assert 1e9 * scaled.upper == pytest.approx(qd.forecast(noisy, 20).upper, abs=1e-6)


@pytest.mark.parametrize("level", [0, 0.3])
def test_a_constant_history_is_not_informative(level):
    result = qd.forecast(qd.Trajectories(range(6), [level] * 6), 11)
    assert (result.values == level).all() and result.upper[0, -1] > level + 0.1
    assert result.informative_until == [5]


@pytest.mark.parametrize("n", [4, 5, 9, 41, 500])
def test_noise_spikes_and_steps_give_finite_forecasts(n):
    t = np.arange(n)
    noise = np.random.default_rng(n).normal(size=(3, n))
    histories = np.vstack([noise, t == 0, t == max(1, n - 9), t == n - 1, t > max(2, n - 9), np.cumsum(noise[0]) / n])
    result = qd.forecast(qd.Trajectories(t, histories), 3 * n)
    assert np.abs(result.values).max() < 100
    assert (result.upper > result.lower)[:, n:].all() and np.isfinite(result.upper).all()


@pytest.mark.parametrize("bounds", [(0, 1), (-np.inf, 1)])
def test_bounds_confine_the_interval(bounds, tmp_path):
    history = load_misleading_curve("population_above_one").until(5)
    assert qd.forecast(history, 20).upper.max() > 1
    qd.build_model("prony", bounds=bounds).save(tmp_path / "bounded.qd")
    result = qd.load_model(tmp_path / "bounded.qd").forecast(history, 20)
    assert bounds[0] <= result.lower.min() and result.upper.max() == 1
    assert (result.lower <= result.values).all() and (result.values <= result.upper).all()


@pytest.mark.parametrize(
    ("bounds", "message"), [((1, 0), "less than the upper"), ((0, np.nan), "less than"), ((0, 1), "runs from -0")]
)
def test_invalid_bounds_are_rejected(bounds, message):
    t = np.arange(41) / 10
    with pytest.raises(ValueError, match=message):
        qd.forecast(qd.Trajectories(t, np.cos(t)), 20, bounds=bounds)
