"""Seeded tests of what must hold for every history, with frequencies up to the Nyquist frequency."""

import numpy as np
import pytest

import qdlib as qd
from qdlib.models.prony import order_selection


def make_signal(point_count, poles, noise_std, seed=0):
    modes = 0.5 * np.exp(np.outer(np.arange(point_count), poles)).real
    return 0.1 + modes.sum(axis=1) + noise_std * np.random.default_rng(seed).normal(size=point_count)


def fit_columns(*columns):
    return qd.modes(qd.Trajectories(np.arange(len(columns[0])), np.column_stack(columns)[None]))


def get_rate_error(result, pole):
    """Return the error of the mode at `pole`, which must lie within two half-widths."""
    index = np.argmin(np.abs(1j * result.frequencies - result.rates - pole))
    assert abs(result.rates[index] + pole.real) <= 2 * result.rate_errors[index] + 1e-10
    assert abs(result.frequencies[index] - pole.imag) <= 2 * result.frequency_errors[index] + 1e-10
    return result.rate_errors[index]


@pytest.mark.parametrize(
    ("pole", "noise_std"),
    [(-0.1 + 0.6j, 0), (-0.05 + 3.1j, 1e-6), (-0.2 + 2j, 1e-3), (-0.03 + 1.2j, 2e-2), (-0.02 + np.pi * 1j, 1e-3)],
)
def test_a_longer_history_keeps_a_fast_mode(pole, noise_std):
    signal = make_signal(100_000, [pole, -1e-3], noise_std)
    errors = [get_rate_error(fit_columns(signal[:count]), pole) for count in (100, 3000)]
    result = fit_columns(signal)
    assert max(errors[1], get_rate_error(result, pole)) < 3 * errors[0] + 1e-10
    assert get_rate_error(result, -1e-3) < 1e-4 and len(result.rates) == 2 and result.unresolved_fraction < 1e-2


def test_a_fast_oscillation_below_the_noise_is_found():
    steps = np.arange(10_000)
    signal = make_signal(10_000, [-1e-3], 1e-2) + 2e-3 * np.cos(2.9 * steps)
    assert get_rate_error(fit_columns(signal), 2.9j) < 3e-4


FURTHER_COLUMNS = {
    "gaussian": lambda x, rng: np.exp(-9 * x**2),
    "power law": lambda x, rng: (1 + 9 * x) ** -0.5,
    "noise": lambda x, rng: 1e6 * rng.normal(size=len(x)),
    "random walk": lambda x, rng: rng.normal(size=len(x)).cumsum(),
    "round-off": lambda x, rng: 1 + 1e-14 * rng.normal(size=len(x)),
    "drift": lambda x, rng: 1 + 1e-13 * np.arange(len(x)),
    "another scale": lambda x, rng: 1e9 * np.exp(-x) * np.cos(20 * x),
}


@pytest.mark.parametrize("name", FURTHER_COLUMNS)
@pytest.mark.parametrize(("point_count", "noise_std"), [(100, 0), (300, 1e-2)])
def test_a_further_column_does_not_spoil_the_modes(name, point_count, noise_std):
    rng = np.random.default_rng(point_count)
    poles = [-5 / point_count + 1j * rng.uniform(0.3, np.pi), -3 / point_count]
    signal = make_signal(point_count, poles, noise_std)
    alone = fit_columns(signal)
    joint = fit_columns(signal, FURTHER_COLUMNS[name](np.linspace(0, 1, point_count), rng))
    for pole in poles:
        assert get_rate_error(joint, pole) < 3 * get_rate_error(alone, pole) + 1e-10


@pytest.mark.parametrize("seed", range(3))
def test_a_change_of_units_changes_only_the_units(seed):
    rng = np.random.default_rng(seed)
    poles = [-0.03 + 1j * rng.uniform(0.3, np.pi), -0.01]
    signals = np.column_stack([make_signal(400, poles, 1e-3, seed), make_signal(400, poles[:1], 1e-2, seed + 9)])
    time_unit, *units = 10 ** rng.uniform(-15, 15, 3)
    expected = qd.modes(qd.Trajectories(np.arange(400), signals[None]))
    actual = qd.modes(qd.Trajectories((7 + np.arange(400)) * time_unit, (signals[None] + 3) * units))
    for name in "rates", "rate_errors", "frequencies", "frequency_errors":
        assert getattr(actual, name) * time_unit == pytest.approx(getattr(expected, name), rel=1e-5)
    for name in "amplitudes", "amplitude_errors", "level_error":
        assert getattr(actual, name) / units == pytest.approx(getattr(expected, name), rel=1e-5)
    assert actual.level / units - 3 == pytest.approx(expected.level, rel=1e-5)


@pytest.mark.parametrize("point_count", [400, 2000, 20_000])
def test_noise_that_falls_with_time_adds_no_modes(point_count):
    t = np.linspace(0, 32, point_count)
    counts = np.random.default_rng(0).poisson(4000 * np.exp(-t / 2.2) * (1 + 0.15 * np.exp(-0.15 * t) * np.cos(6 * t)))
    result = qd.modes(qd.Trajectories(t, counts))
    assert len(result.rates) == 2
    assert get_rate_error(result, -1 / 2.2) < 0.02 and get_rate_error(result, -1 / 2.2 - 0.15 + 6j) < 0.2


@pytest.mark.parametrize("point_count", [8, 30, 200])
@pytest.mark.filterwarnings("error")
def test_degenerate_histories_give_finite_results(point_count):
    steps = np.arange(point_count)
    x = steps / point_count
    for signal in (
        steps == 0,
        steps == 3,
        steps == steps[-1],
        steps > point_count - 4,
        x,
        x**2,
        np.exp(40 * x),
        1e200 * np.exp(-x),
    ):
        assert np.isfinite(fit_columns(signal.astype(float)).table().select_dtypes("number")).all(axis=None)


def test_the_modes_are_found_when_esprit_fails(monkeypatch):
    def raise_error(*args, **kwargs):
        raise np.linalg.LinAlgError("SVD did not converge")

    monkeypatch.setattr(order_selection, "compute_realisations", raise_error)
    result = fit_columns(make_signal(300, [-0.02 + 1j, -0.01], 1e-3))
    assert get_rate_error(result, -0.02 + 1j) < 1e-3 and get_rate_error(result, -0.01) < 1e-3
