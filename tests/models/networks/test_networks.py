"""The networks' architectures, and their XLA implementation against stock Keras."""

import subprocess
import sys

import numpy as np
import pytest

import qdlib as qd
from qdlib.models.networks.architectures import FAMILIES

PAPER_PARAMETER_COUNTS = {
    "ffnn": 520_045,
    "cnn": 530_258,
    "rnn": 535_468,
    "lstm": 528_577,
    "gru": 553_453,
    "brnn": 511_959,
    "blstm": 511_809,
    "bgru": 534_991,
    "crnn": 513_673,
    "clstm": 501_965,
    "cgru": 515_806,
    "cbrnn": 508_842,
    "cblstm": 568_022,
    "cbgru": 514_860,
}
SMALL_SETTINGS = {"sizes": (4, 5), "dense_units": 6, "epochs": 2}


def assert_matches_keras(model, rng):
    """Compare parameter counts, outputs and gradients at random weights."""
    from qdlib.models.networks.backend import tf
    from qdlib.models.networks.layers import run_forward_pass

    keras_model = model.to_keras()
    keras_counts = [layer.count_params() for layer in keras_model.layers]
    assert list(filter(None, keras_counts)) == list(filter(None, model.architecture.parameter_counts))

    keras_model.set_weights([array + rng.normal(0, 0.1, array.shape) for array in keras_model.get_weights()])
    weights = [tf.constant(array) for array in keras_model.get_weights()]
    windows = tf.constant(rng.normal(size=(5, model.settings.window, 1)), tf.float32)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(weights)
        outputs = run_forward_pass(model.architecture, weights, windows)
        expected_outputs = keras_model(windows)
        loss = tf.reduce_sum((outputs - 1) ** 2)
        expected_loss = tf.reduce_sum((expected_outputs - 1) ** 2)
    np.testing.assert_allclose(outputs, expected_outputs, atol=1e-5)
    expected_gradients = tape.gradient(expected_loss, keras_model.weights)
    for actual, expected in zip(tape.gradient(loss, weights), expected_gradients, strict=True):
        assert np.abs(expected).max() > 0
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())


def test_parameter_counts_match_the_paper():
    assert {name: qd.build_model(name).n_parameters for name in FAMILIES} == PAPER_PARAMETER_COUNTS


def test_tensorflow_is_imported_only_to_run_a_network():
    code = """
import sys, qdlib as qd, qdlib.cli, qdlib.study.study
data = qd.paper_data("symmetric")[0][:3]
qd.build_model("cgru").n_parameters
qd.build_model("krr-g").fit(data).forecast(data.until(4), 5)
assert not {"tensorflow", "keras"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", FAMILIES)
def test_counts_outputs_and_gradients_match_keras(name):
    rng = np.random.default_rng(list(FAMILIES).index(name))
    window = rng.integers(11, 16)
    kernel_sizes = rng.integers(2, 5, len(FAMILIES[name].kernel_sizes)).tolist()
    sizes = rng.integers(2, 7, 2).tolist()
    assert_matches_keras(qd.build_model(name, window=window, sizes=sizes, kernel_sizes=kernel_sizes), rng)


@pytest.mark.parametrize("window", [20, 21])
def test_fourier_convolution_matches_keras(window):
    """These sizes are large enough for the second layer to use the convolution theorem."""
    model = qd.build_model("cnn", window=window, sizes=(40, 40), kernel_sizes=(3, 7), dense_units=6)
    assert_matches_keras(model, np.random.default_rng(window))


@pytest.mark.parametrize(("name", "loss"), [("cnn", "mse"), ("cbgru", "mse"), ("lstm", "mse"), ("ffnn", "mae")])
def test_compiled_training_matches_keras(name, loss, small):
    from qdlib.models.networks.backend import keras
    from qdlib.models.networks.compiled import AdamTrainer

    model = qd.build_model(name, **SMALL_SETTINGS)
    # 550 windows take 69 steps: more than one compiled call, and a partial last batch.
    windows, targets = (array[:550, ..., None].astype(np.float32) for array in small.windows(41))
    schedule = keras.optimizers.schedules.PolynomialDecay(1e-3, 69, 1e-3 if loss == "mse" else 0, power=2)
    keras_model = model.to_keras()
    keras_model.compile(keras.optimizers.Adam(schedule), loss, metrics=["mse", "mae"])
    expected_metrics = keras_model.fit(windows, targets, batch_size=8, shuffle=False, verbose=0).history

    weights = model.to_keras().get_weights()
    rates = np.array([schedule(step) for step in range(69)])
    objective = {"mse": "squared", "mae": "absolute"}[loss]
    trainer = AdamTrainer(model.architecture, weights, 2 * rates, [0.5] * len(weights), objective)
    metrics = trainer.train_epoch(windows, targets, np.ones(550), 8)[:, 0]
    assert metrics == pytest.approx([*expected_metrics["mse"], *expected_metrics["mae"]], rel=1e-3)
    for actual, expected in zip(trainer.weights, keras_model.get_weights(), strict=True):
        np.testing.assert_allclose(actual, expected, atol=1e-4)


def test_seed_determines_the_recorded_learning_curves(small, capsys):
    first, repeated, reseeded = (
        qd.build_model("cgru", seed=seed, **SMALL_SETTINGS).fit(small, calibrate=False) for seed in (3, 3, 4)
    )
    assert first.report["curves"] == repeated.report["curves"] != reseeded.report["curves"]
    curve_lengths = {name: len(curve) for name, curve in first.report["curves"].items()}
    assert curve_lengths == {"loss": 2, "mae": 2, "val_loss": 2, "val_mae": 2}
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e4, 3e4)])
def test_forecast_equals_the_rollout_of_the_exported_model(small, scale, offset):
    train = qd.Trajectories(small.times, offset + scale * small.values)
    model = qd.build_model("cnn", **SMALL_SETTINGS).fit(train, calibrate=False)
    keras_model = model.to_keras()
    expected = train.values[:3, :41]
    for _ in range(70):
        expected = np.hstack([expected, keras_model(expected[:, -41:, None])])
    np.testing.assert_allclose(model.forecast(train[:3].until(4), 11).values, expected, atol=1e-4 * scale)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("cnn", {"window": 20}, "leaves no output"),
        ("gru", {"kernel_sizes": (3,)}, "takes 0 kernel_sizes"),
        ("gru", {"epoch": 3}, "no setting 'epoch'.*epochs"),
        ("gru", {"epochs": 0}, "epochs"),
        ("gru", {"recipe": "best"}, "recipe.*'paper' or 'tuned'"),
        ("ffnn", {"sizes": (10**5, 10**5)}, "limit"),
        ("krr-l", {"sigma": 1}, "no setting 'sigma'"),
        ("perceptron", {}, "the models are: ffnn"),
    ],
)
def test_invalid_settings_are_rejected(name, settings, message):
    with pytest.raises(ValueError, match=message):
        qd.build_model(name, **settings)
