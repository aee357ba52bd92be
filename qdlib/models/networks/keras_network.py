"""A network that a function builds from Keras layers: a user's own, or the transformer."""

import inspect
from collections.abc import Callable
from math import prod
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from ...settings import OpenSettings
from ..rollout import StepFunction
from ..scaler import Scaler
from .network import Network
from .settings import NetworkSettings
from .training import NetworkParameters, Trainer

if TYPE_CHECKING:
    import keras

CUSTOM_NETWORK_NAME = "keras"
PROBE_COUNT = 8  # windows on which a rebuilt network is compared with the saved one
PROBE_TOLERANCE = 1e-3  # relative to the largest output; it allows for the roundoff of another device


class KerasSettings(NetworkSettings, OpenSettings):
    """The undeclared settings are arguments of the builder."""


class KerasNetwork(Network[NetworkSettings]):
    """A network whose layers come from the function `build`.

    That function takes the window, and as keywords the settings that are not among those of the training.
    """

    settings_type = KerasSettings

    def __init__(self, name: str, build: Callable[..., Any], /, **settings: Any) -> None:
        check_builder_type(build)
        super().__init__(name, **settings)
        self.build = build

    def with_settings(self, **changes: Any) -> Self:
        model = self.with_state(None)
        model.settings = self.settings_type.check(self.name, self._merge_settings(changes))
        return model

    @property
    def n_parameters(self) -> int:
        keras_model = self.fitted.parameters.keras_model if self._fitted else self._build_keras_model(signal_count=1)
        return _count_trainable_parameters(keras_model)

    def attach_keras_model(self, stored: NetworkParameters, signal_count: int) -> NetworkParameters:
        """Return `stored` with a new Keras model that holds its weights. Raise ValueError if their shapes differ."""
        keras_model = self._build_keras_model(signal_count)
        shapes = [tuple(weight.shape) for weight in keras_model.weights]
        expected_shapes = [array.shape for array in stored.weights]
        if shapes != expected_shapes:
            raise ValueError(f"its weights have the shapes {shapes}, but the saved ones have {expected_shapes}")
        keras_model.set_weights(stored.weights)
        return stored._replace(keras_model=keras_model)

    def compute_probe_outputs(self) -> np.ndarray:
        """Return the fitted network's outputs for fixed inputs, which identify it."""
        from .keras_runtime import evaluate_model

        shape = (PROBE_COUNT, self.settings.window, self._signal_count)
        return evaluate_model(self.fitted.parameters.keras_model, np.sin(np.arange(prod(shape)) ** 2.0).reshape(shape))

    def check_probe_outputs(self, expected: np.ndarray) -> None:
        """Raise ValueError unless `compute_probe_outputs` gives `expected`."""
        outputs = self.compute_probe_outputs()
        scatter = np.abs(outputs - self.compute_probe_outputs()).max()  # of a network whose predictions are random
        tolerance = PROBE_TOLERANCE * np.abs(expected).max() + 10 * scatter
        if not np.allclose(outputs, expected, rtol=0, atol=tolerance, equal_nan=True):
            raise ValueError("with the saved weights it gives other outputs, so a layer or an activation differs")

    def _build_keras_model(self, signal_count: int) -> "keras.Model":
        """Call `build` with the model's seed, and check that its result predicts the next point."""
        from .backend import keras, use_keras_defaults
        from .keras_runtime import seed_initializers

        settings = self.settings
        arguments = {name: value for name, value in settings if name not in NetworkSettings.model_fields}
        if "n_signals" in inspect.signature(self.build).parameters:
            arguments.setdefault("n_signals", signal_count)
        with use_keras_defaults(), seed_initializers(settings.seed):
            keras_model = self.build(settings.window, **arguments)
            if not isinstance(keras_model, keras.Model):
                raise TypeError(f"build(window) must return a keras.Model, got {type(keras_model).__name__}")
            outputs = keras_model(np.zeros((1, settings.window, signal_count), np.float32))
        output_shape = tuple(np.shape(outputs)[1:])
        if output_shape != (signal_count,):
            raise ValueError(
                f"the network must give the next point, of shape {(signal_count,)}, but gives {output_shape}"
            )
        self._check_parameter_count(_count_trainable_parameters(keras_model))
        return keras_model

    def _create_trainer(self, signal_count: int, learning_rates: np.ndarray) -> Trainer:
        from .backend import use_keras_defaults
        from .keras_runtime import KerasTrainer

        settings = self.settings
        keras_model = self._build_keras_model(signal_count)
        if keras_model.compiled and (settings.decay or settings.layer_rates or settings.objective != "squared"):
            raise ValueError(
                "build compiles the model with its own optimizer and loss, so the settings decay, layer_rates and "
                "objective of the tuned recipe cannot apply: remove the call of compile, or use recipe='paper'"
            )
        rate_factors = self._compute_rate_factors(keras_model.trainable_weights)
        input_shape = (settings.window, signal_count)
        with use_keras_defaults():
            return KerasTrainer(keras_model, input_shape, learning_rates, rate_factors, settings.objective)

    def _export_model(self, scaler: Scaler | None, parameters: NetworkParameters | None) -> "keras.Model":
        from .keras_builder import build_keras_model

        if parameters is None:
            return self._build_keras_model(signal_count=1)
        keras_model = self.attach_keras_model(parameters, self._signal_count).keras_model
        input_shape = (self.settings.window, self._signal_count)
        return build_keras_model(keras_model, input_shape, scaler, parameters.preconditioner)

    def _build_step_function(self) -> StepFunction:
        from .keras_runtime import build_step_function

        return build_step_function(self.fitted.parameters.keras_model, self.fitted.parameters.preconditioner)


def check_builder_type(build: Any) -> None:
    if not callable(build) or hasattr(build, "layers"):
        raise TypeError(f"build must be a function that makes a new Keras model from the window, got {build!r}")


def _count_trainable_parameters(keras_model: "keras.Model") -> int:
    return sum(prod(weight.shape) for weight in keras_model.trainable_weights)


def from_keras(
    build: Callable[..., Any],
    *,
    window: int = 41,
    seed: int = 0,
    recipe: Literal["paper", "tuned"] = "paper",
    **settings: Any,
) -> Network:
    """Create a forecaster from a Keras network, which is trained as the built-in networks are.

    Parameters
    ----------
    build : callable
        Called as `build(window)`, it returns a new Keras model from (batch, window, signals) to (batch, signals).
        If it has a parameter `n_signals`, that receives the number of signals. If it compiles the model, that
        optimizer and loss replace Adam and the mean squared error, and `learning_rate` is ignored.
    window : int, default 41
        The number of points of history that the model reads.
    seed : int, default 0
        Seeds the initial weights and the sampling of windows, and seeds TensorFlow globally.
    recipe : {"paper", "tuned"}, default "paper"
        How the network is trained. The tuned recipe needs a model that is not compiled.
    **settings
        Any training setting of the built-in networks, such as `epochs` (30), `batch_size` (128), `learning_rate` or
        `window_fraction`. Other names are passed to `build`, so that `tune` can vary them.

    Returns
    -------
    Network
        An unfitted model. After `save`, open it with `load_model(path, build=build)`.

    Raises
    ------
    TypeError
        If `build` is not callable, or is itself a Keras model.
    ValueError
        If the value of a training setting is invalid.
    """
    return KerasNetwork(CUSTOM_NETWORK_NAME, build, window=window, seed=seed, recipe=recipe, **settings)
