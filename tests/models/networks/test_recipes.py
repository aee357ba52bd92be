"""The tuned training recipe and its preconditioner."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

import qdlib as qd
from qdlib.models.networks.preconditioner import SKIP_NOISE_STD, WHITENING_FLOOR, LinearPreconditioner
from qdlib.models.networks.recipes import RECIPES

SMALL_SETTINGS = {"sizes": (48, 48), "epochs": 8}


@pytest.fixture(scope="module")
def oscillations():
    """Damped oscillations, as three signals in very different units, one of them constant."""
    rng = np.random.default_rng(0)
    times = 0.2 * np.arange(80)
    rates = rng.uniform(0.1, 0.3, (60, 1))
    frequencies = rng.uniform(1, 2, (60, 1))
    wave = np.exp((1j * frequencies - rates) * times)
    return qd.Trajectories(times, np.stack([300 + 50 * wave.real, 1e-3 * wave.imag, 0 * wave.real + 2], axis=-1))


@pytest.fixture(scope="module")
def tuned_model(oscillations):
    return qd.build_model("ffnn", recipe="tuned", window=12, sizes=(48, 48)).fit(oscillations[:50], calibrate=False)


def test_recipe_only_sets_defaults():
    paper = qd.build_model("cgru")
    tuned = qd.build_model("cgru", recipe="tuned")
    assert paper.settings.learning_rate == 1e-4
    assert dict(tuned.settings) == dict(paper.settings) | RECIPES["tuned"] | {"recipe": "tuned"}
    assert not qd.build_model("cgru", recipe="tuned", whiten=False).with_settings(seed=1).settings.whiten
    assert paper.with_settings(recipe="tuned").settings == tuned.settings
    assert tuned.with_settings(recipe="paper").settings == paper.settings


def test_tuned_recipe_reduces_the_forecast_error(train):
    training, validation = train[::3].split(0.1)
    errors = {}
    for recipe in RECIPES:
        model = qd.build_model("ffnn", recipe=recipe, **SMALL_SETTINGS).fit(training, calibrate=False)
        errors[recipe] = qd.score(model.forecast(validation.until(4), 20, extrapolate=True), validation).mae
    assert errors["tuned"] < min(0.02, errors["paper"] / 5)


def test_every_setting_of_the_tuned_recipe_affects_training(small):
    def predict_with_settings(settings):
        model = qd.build_model("ffnn", recipe="tuned", sizes=(130, 4), epochs=3, **settings)
        return model.fit(small.until(6), calibrate=False).predict(small.values[:, :41]).tobytes()

    paper_settings = qd.build_model("ffnn").settings
    variants = [{}, *({name: getattr(paper_settings, name)} for name in RECIPES["tuned"])]
    assert len({predict_with_settings(settings) for settings in variants}) == len(variants)


def test_each_signal_is_forecast_accurately_in_its_own_units(tuned_model, oscillations):
    test = oscillations[50:]
    errors = np.abs(tuned_model.forecast(test.until(2.2), test.times[-1]).values - test.values).mean(axis=(0, 1))
    assert (errors < [1, 2e-5, 1]).all()  # 2% of the amplitudes


def test_saving_and_exporting_preserve_predictions(tuned_model, oscillations, tmp_path):
    windows = oscillations.windows(12)[0][::50]
    expected = tuned_model.predict(windows)
    tuned_model.save(tmp_path / "tuned.qd")
    loaded = qd.load_model(tmp_path / "tuned.qd")
    assert loaded.settings == tuned_model.settings
    np.testing.assert_array_equal(loaded.predict(windows), expected)
    keras_model = loaded.to_keras()
    assert sum(np.prod(variable.shape) for variable in keras_model.trainable_weights) == tuned_model.n_parameters
    assert (np.abs(keras_model(windows) - expected) < [1e-3, 1e-7, 1e-3]).all()


@pytest.mark.parametrize("recipe", RECIPES)
def test_curves_are_errors_over_all_windows_in_data_units(recipe, oscillations):
    # At this learning rate the weights are constant, so the error cannot depend on sampling or scaling.
    model = qd.build_model("ffnn", recipe=recipe, window=12, learning_rate=1e-12, **SMALL_SETTINGS)
    model.fit(oscillations, calibrate=False)
    windows, targets = oscillations.windows(12)
    residuals = model.predict(windows) - targets
    expected = dict.fromkeys(["loss", "val_loss"], np.mean(residuals**2))
    expected |= dict.fromkeys(["mae", "val_mae"], np.abs(residuals).mean())
    assert {name: np.mean(curve) for name, curve in model.report["curves"].items()} == pytest.approx(expected, rel=0.1)


def test_preconditioner_is_ridge_regression_and_floored_whitening(small):
    def compute_principal_stds(inputs):
        return np.linalg.svd(inputs - inputs.mean(axis=0), compute_uv=False) / np.sqrt(len(inputs))

    windows, targets = small.windows(41)
    preconditioner = LinearPreconditioner.fit(windows, targets[:, None], whiten=True, linear_guess=True)
    ridge = Ridge(len(windows) * SKIP_NOISE_STD**2, fit_intercept=False).fit(windows, targets - windows[:, -1])
    expected_points = windows[:, -1] + ridge.predict(windows)
    np.testing.assert_allclose(preconditioner.predict_next(windows, 0)[:, 0], expected_points, atol=1e-6)
    whitened_stds = compute_principal_stds(preconditioner.transform_inputs(windows))
    expected_stds = np.minimum(1, compute_principal_stds(windows) / WHITENING_FLOOR)
    np.testing.assert_allclose(whitened_stds, expected_stds, atol=1e-4)


def test_constant_data_give_a_constant_forecast():
    train = qd.Trajectories(np.arange(30), np.full((3, 30), 0.7))
    model = qd.build_model("ffnn", recipe="tuned", window=12, sizes=(4, 4), epochs=2).fit(train, calibrate=False)
    np.testing.assert_allclose(model.forecast(train.until(12), 29).values, 0.7, atol=1e-4)


def test_window_too_large_to_whiten_is_rejected():
    train = qd.Trajectories(np.arange(2605), np.random.default_rng(0).normal(size=(2, 2605, 2)))
    with pytest.raises(ValueError, match="5,200 values.*shorter window"):
        qd.build_model("ffnn", recipe="tuned", window=2600, sizes=(2, 2)).fit(train, calibrate=False)
