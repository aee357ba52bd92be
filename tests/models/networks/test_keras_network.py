"""A user's Keras network and the transformer are trained, saved and exported as the paper's networks are."""

import numpy as np
import pytest

import qdlib as qd
from qdlib.models.networks.transformer import compute_positional_encoding

TIMES = 0.2 * np.arange(40)
WAVES = np.exp(np.outer(1j * np.linspace(1, 2, 12) - 0.2, TIMES))
TRAIN = qd.Trajectories(TIMES, np.stack([300 + 50 * WAVES.real, WAVES.imag], axis=-1))
WINDOWS = TRAIN.windows(8)[0][::40]
SMALL_TRANSFORMER = {"layer_count": 1, "head_units": 4, "feedforward_units": 8, "sizes": (16, 16)}


def build_network(window, n_signals, units=6, activation="tanh"):
    from qdlib.models.networks.backend import keras

    layers = keras.layers
    hidden = [layers.Dense(units, activation), layers.BatchNormalization(), layers.Dropout(0.1)]
    return keras.Sequential([keras.Input((window, n_signals)), layers.Flatten(), *hidden, layers.Dense(n_signals)])


@pytest.fixture(scope="module")
def model():
    return qd.from_keras(build_network, window=8, recipe="tuned", epochs=3, units=5).fit(TRAIN, calibrate=False)


@pytest.fixture(scope="module")
def model_path(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "mine.qd"
    model.save(path)
    return path


@pytest.mark.parametrize("recipe", [pytest.param("paper", marks=pytest.mark.slow), "tuned"])
def test_the_layers_of_a_built_in_network_train_as_it_does(recipe, small):
    """The layer of 200 units has a reduced learning rate under the tuned recipe."""
    settings = {"recipe": recipe, "epochs": 2, "window_fraction": 0.3, "seed": 1}
    built_in = qd.build_model("ffnn", sizes=(200, 8), **settings)
    custom = qd.from_keras(lambda window: built_in.with_settings().to_keras(), **settings).fit(small, calibrate=False)
    built_in.fit(small, calibrate=False)
    for name, curve in built_in.report["curves"].items():
        assert custom.report["curves"][name] == pytest.approx(curve, rel=1e-2)
    assert custom.predict(small.values[:, :41]) == pytest.approx(built_in.predict(small.values[:, :41]), abs=1e-4)
    assert custom.n_parameters == built_in.n_parameters


def test_saving_and_exporting_preserve_predictions(model, model_path):
    loaded = qd.load_model(model_path, build=build_network)
    assert dict(loaded.settings) == dict(model.settings) and loaded.report == model.report
    np.testing.assert_array_equal(loaded.predict(WINDOWS), model.predict(WINDOWS))
    np.testing.assert_allclose(loaded.to_keras()(WINDOWS), model.predict(WINDOWS), atol=1e-3)
    assert loaded.with_settings(recipe="paper").settings.learning_rate == 1e-4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (None, r"not its code.*build=build"),
        (lambda window, units: build_network(window, 2, units + 1), r"shapes \[\(16, 6\).*saved ones have \[\(16, 5\)"),
        (lambda window, units: build_network(window, 2, units, "relu"), "gives other outputs"),
        (lambda window: build_network(window, 2), "does not give the network.*'units'"),
    ],
)
def test_missing_or_wrong_builder_is_rejected(model_path, build, message):
    with pytest.raises(ValueError, match=message):
        qd.load_model(model_path, build=build)


def test_builder_for_a_built_in_model_is_rejected(tmp_path):
    qd.build_model("last").save(tmp_path / "last.qd")
    with pytest.raises(ValueError, match="holds the built-in model last"):
        qd.load_model(tmp_path / "last.qd", build=build_network)


def test_builder_argument_that_is_code_cannot_be_saved(tmp_path):
    with pytest.raises(ValueError, match="the setting activation = .* cannot be saved"):
        qd.from_keras(build_network, activation=np.tanh).save(tmp_path / "mine.qd")


def test_compiled_network_keeps_its_optimizer_and_rejects_the_tuned_recipe():
    from qdlib.models.networks.backend import keras

    def build_compiled_network(window):
        output = keras.layers.Dense(2, kernel_initializer="zeros")
        network = keras.Sequential([keras.Input((window, 2)), keras.layers.Flatten(), output])
        network.compile(keras.optimizers.SGD(0.1), "mse", metrics=["mae"])
        return network

    model = qd.from_keras(build_compiled_network, window=8, epochs=5, learning_rate=1e-12)
    losses = model.fit(TRAIN, calibrate=False).report["curves"]["val_loss"]
    assert losses[-1] < losses[0] / 2
    with pytest.raises(ValueError, match="remove the call of compile"):
        model.with_settings(recipe="tuned").fit(TRAIN)


def test_transformer_has_the_parameters_of_its_layers():
    attention = 2 * (64 + 1) * 128 + (64 + 1) * 64 + (64 + 1) * 64
    encoder_layer = attention + (64 + 1) * 1920 + (1920 + 1) * 64 + 2 * 2 * 64
    head = (41 * 64 + 1) * 128 + (128 + 1) * 448 + 448 + 1
    assert qd.build_model("transformer").n_parameters == 2 * 64 + 2 * encoder_layer + head
    assert "transformer" not in qd.PAPER_MODEL_NAMES
    assert compute_positional_encoding(3, 4)[2] == pytest.approx(
        [np.sin(2), np.cos(2), np.sin(2 / 1000**0.5), np.cos(2 / 1000**0.5)]
    )


@pytest.mark.slow
def test_transformer_learns_and_loads_without_a_builder(tmp_path):
    from qdlib.models.networks.backend import keras

    model = qd.build_model("transformer", window=8, recipe="tuned", epochs=20, batch_size=32, **SMALL_TRANSFORMER)
    assert model.settings.learning_rate == 1e-3
    errors = model.fit(TRAIN, calibrate=False).report["curves"]["val_mae"]
    assert errors[-1] < 0.9 * errors[0]
    model.save(tmp_path / "transformer.qd")
    loaded = qd.load_model(tmp_path / "transformer.qd")
    np.testing.assert_array_equal(loaded.predict(WINDOWS), model.predict(WINDOWS))
    loaded.to_keras().save(tmp_path / "exported.keras")
    exported = keras.saving.load_model(tmp_path / "exported.keras")
    np.testing.assert_allclose(exported(WINDOWS), model.predict(WINDOWS), atol=1e-3)
