"""Trained models on several signals, on states, and in any units."""

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

import qdlib as qd
from qdlib.models.scaler import Scaler

TIMES = 0.2 * np.arange(50)
NETWORK_SETTINGS = {"sizes": (32, 32), "epochs": 60, "learning_rate": 3e-3, "batch_size": 32}


def simulate_amplitude_damping(rates):
    """Return the exact states of a qubit that starts at 45° to its axis and relaxes at each of `rates`."""
    decay = np.exp(-np.outer(rates, TIMES))
    population = np.cos(np.pi / 8) ** 2 * decay
    coherence = np.sqrt(decay / 8) * np.exp(-1j * TIMES)
    rho = np.array([[population, coherence], [coherence.conj(), 1 - population]])
    return qd.Trajectories.from_states(TIMES, np.moveaxis(rho, (0, 1), (2, 3)))


TRAIN_STATES = simulate_amplitude_damping(np.linspace(0.2, 0.6, 12))
TEST_STATES = simulate_amplitude_damping([0.27, 0.51])


@pytest.mark.parametrize(
    ("name", "settings", "max_mae"),
    [
        ("krr-l", {}, 1e-3),
        ("krr-g", {}, 1e-3),
        ("krr-dp", {"rank": 150}, 1e-3),
        ("direct", {}, 1e-3),
        ("ffnn", NETWORK_SETTINGS, 3e-2),
    ],
)
def test_forecast_states_are_valid_density_matrices(name, settings, max_mae, tmp_path):
    qd.build_model(name, window=10, **settings).fit(TRAIN_STATES).save(tmp_path / "model.qd")
    forecast = qd.load_model(tmp_path / "model.qd").forecast(TEST_STATES.until(1.8), TIMES[-1])
    assert forecast.values.shape == (2, 50, 4)
    assert forecast.signal_names == TRAIN_STATES.signal_names
    mae = qd.score(forecast, TEST_STATES).mae
    assert mae == pytest.approx(np.abs(forecast.values - TEST_STATES.values)[:, 10:].mean())
    assert mae < max_mae
    assert np.linalg.eigvalsh(forecast.states).min() > -1e-12
    assert np.trace(forecast.states, axis1=2, axis2=3) == pytest.approx(1, abs=1e-12)


def test_trace_that_decays_in_training_decays_in_the_forecast():
    decay = np.exp(-TIMES / 9)[:, None, None]
    train = qd.Trajectories.from_states(TIMES, TRAIN_STATES.states * decay)
    test = qd.Trajectories.from_states(TIMES, TEST_STATES.states * decay)
    forecast = qd.build_model("direct", window=10).fit(train).forecast(test.until(1.8), TIMES[-1])
    assert forecast.states == pytest.approx(test.states, abs=2e-3)


@pytest.mark.parametrize("rank", [None, 200])
def test_several_signals_match_scikit_learn(rank):
    train = qd.Trajectories(TIMES, TRAIN_STATES.values[..., ::2])
    test_windows = TEST_STATES.windows(10)[0][..., ::2]
    scaler = Scaler.fit(train)
    windows, targets = map(scaler.transform, train.windows(10))
    reference = KernelRidge(1e-4, kernel="rbf", gamma=0.5 / 2**2).fit(windows.reshape(len(windows), -1), targets)
    test_inputs = scaler.transform(test_windows).reshape(len(test_windows), -1)
    expected = scaler.inverse_transform(reference.predict(test_inputs))
    model = qd.build_model("krr-g", window=10, sigma=2, ridge=1e-4, rank=rank).fit(train)
    assert model.predict(test_windows) == pytest.approx(expected, abs=1e-5)


def test_signals_of_different_magnitude_and_a_signal_of_roundoff():
    def build_signals(states):
        noise = np.random.default_rng(len(states)).normal(0, 1e-17, states.values.shape[:2])
        return qd.Trajectories(TIMES, np.dstack([1e6 * states.values[..., 0], states.values[..., 2], noise]))

    test = build_signals(TEST_STATES)
    forecast = qd.build_model("krr-g", window=10).fit(build_signals(TRAIN_STATES)).forecast(test.until(1.8), TIMES[-1])
    assert (np.abs(forecast.values - test.values).max(axis=(0, 1)) < [1e4, 1e-2, 1e-9]).all()


def test_signals_that_differ_from_training_are_rejected():
    train = qd.Trajectories(TIMES, TRAIN_STATES.values, signal_names=tuple("abcd"))
    model = qd.build_model("direct", window=10).fit(train)
    for history, message in [
        (TRAIN_STATES, "a state of 2 levels, but .* has 4 real signals"),
        (qd.Trajectories(TIMES, TRAIN_STATES.values[..., 0]), "1 real signal, but"),
        (qd.Trajectories(TIMES, TRAIN_STATES.values, signal_names=tuple("bacd")), "order b, a, c, d"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.forecast(history.until(2), 5)
        with pytest.raises(ValueError, match=message):
            qd.score(model.forecast(train.until(2), 5), history)


@pytest.mark.parametrize("case", ["symmetric", "asymmetric"])
def test_scaler_is_the_identity_on_the_paper_data(case):
    train, _ = qd.paper_data(case)
    rng = np.random.default_rng(0)
    for subset in [train, *train, *(train[rng.choice(450, size)] for size in range(2, 100))]:
        assert np.ravel(Scaler.fit(subset)).tolist() == [0, 1]


@pytest.mark.filterwarnings("ignore::qdlib.DivergenceWarning")
@pytest.mark.parametrize(("offset", "scale"), [(10, 1), (1, -1), (0.83, 1 / 16), (-3e-12, 4.0**-20)])
@pytest.mark.parametrize("name", ["krr-l", "krr-g", "direct", "ffnn"])
def test_forecast_is_equivariant_under_offset_sign_and_scale(name, offset, scale):
    def forecast_in_units(offset, scale):
        train = qd.Trajectories(TIMES, offset + scale * 2 * TRAIN_STATES.values[..., 2])
        test = qd.Trajectories(TIMES, offset + scale * 2 * TEST_STATES.values[..., 2])
        settings = {"ffnn": NETWORK_SETTINGS | {"epochs": 2}, "krr-g": {"sigma": 2 * abs(scale)}}.get(name, {})
        model = qd.build_model(name, window=10, **settings).fit(train, calibrate=False)
        return (model.forecast(test.until(1.8), TIMES[-1]).values - offset) / scale

    assert forecast_in_units(offset, scale) == pytest.approx(forecast_in_units(0, 1), abs=2e-5)


def test_fit_raises_if_the_loss_is_not_finite():
    with pytest.raises(ValueError, match="not finite in epoch 1: lower its learning_rate"):
        qd.build_model("ffnn", window=10, **NETWORK_SETTINGS | {"learning_rate": 1e30}).fit(TRAIN_STATES)
