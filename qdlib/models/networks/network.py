"""Neural networks as forecasters: what all of them share, and the paper's fourteen."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from ...data.trajectories import Trajectories
from ..fitting import TrainingResult
from ..rollout import AutoregressiveForecaster, StepFunction
from ..scaler import Scaler
from .architectures import FAMILIES, Architecture, build_architecture
from .recipes import RECIPES, compute_layer_rate_factors
from .settings import NetworkSettings, PaperNetworkSettings
from .training import NetworkParameters, Trainer, train_network

if TYPE_CHECKING:
    import keras

MAX_PARAMETERS = 200_000_000

SettingsT = TypeVar("SettingsT", bound=NetworkSettings)


class Network(AutoregressiveForecaster[SettingsT, NetworkParameters]):
    """A neural network, trained with Adam on the error of the next point.

    `recipe="paper"` trains as the paper does. `recipe="tuned"` is far more accurate with the same layers and epochs.

    After `fit`, `report["curves"]` holds, for each epoch and in the units of the data, the mean squared errors
    `loss` and `val_loss` and the mean absolute errors `mae` and `val_mae`, whichever error was minimized.
    """

    validate_by_refit = False

    def with_settings(self, **changes: Any) -> Self:
        """Return an unfitted copy with some settings changed. A new `recipe` resets the settings that it controls."""
        return type(self)(self.name, **self._merge_settings(changes))

    def to_keras(self) -> "keras.Model":
        """Export the network as a new Keras model. Those of the built-in networks have only stock layers.

        Returns
        -------
        keras.Model
            A model from windows (batch, window, signals) to the next points (batch, signals), both in the units of
            the data. It has the trained weights after `fit`, and the initial weights for one signal before.
        """
        if self._fitted is None:
            return self._export_model(None, None)
        return self._export_model(self.fitted.scaler, self.fitted.parameters)

    @property
    def _signal_count(self) -> int:
        return len(self._fitted.signal_names) if self._fitted else 1

    def _merge_settings(self, changes: dict[str, Any]) -> dict[str, Any]:
        settings = dict(self.settings)
        if changes.get("recipe", self.settings.recipe) != self.settings.recipe:
            settings = {name: value for name, value in settings.items() if name not in RECIPES["tuned"]}
        return settings | changes

    def _check_parameter_count(self, count: int) -> None:
        if count > MAX_PARAMETERS:
            raise ValueError(f"{self.name} would have {count:,} parameters; the limit is {MAX_PARAMETERS:,}")

    def _compute_rate_factors(self, weights: Sequence[Any]) -> list[float]:
        return compute_layer_rate_factors(weights) if self.settings.layer_rates else [1.0] * len(weights)

    def _fit_parameters(self, train: Trajectories, scaler: Scaler, progress: bool) -> TrainingResult[NetworkParameters]:
        create_trainer = partial(self._create_trainer, train.n_signals)
        return train_network(self.name, create_trainer, self.settings, train, scaler, progress)

    @abstractmethod
    def _create_trainer(self, signal_count: int, learning_rates: np.ndarray) -> Trainer:
        """Return a trainer with new weights, which takes one step at each of `learning_rates`."""

    @abstractmethod
    def _export_model(self, scaler: Scaler | None, parameters: NetworkParameters | None) -> "keras.Model":
        """Return the result of `to_keras`. Both arguments are None before `fit`."""


class PaperNetwork(Network[PaperNetworkSettings]):
    """One of the paper's fourteen networks, trained with Adam on the error of the next point.

    `recipe="paper"` trains as the paper does. `recipe="tuned"` is far more accurate with the same layers and epochs.

    References
    ----------
    L. E. Herrera Rodríguez et al., Mach. Learn.: Sci. Technol. 3, 045016 (2022), arXiv:2207.02417.
    """

    settings_type = PaperNetworkSettings

    def __init__(self, name: str, /, **settings: Any) -> None:
        family = FAMILIES[name]
        defaults = {key: getattr(family, key) for key in ("sizes", "kernel_sizes", "dense_units", "batch_size")}
        super().__init__(name, **defaults | settings)
        if len(self.settings.kernel_sizes) != len(family.kernel_sizes):
            raise ValueError(f"{name} takes {len(family.kernel_sizes)} kernel_sizes, got {self.settings.kernel_sizes}")
        self._build_architecture(signal_count=1)  # rejects infeasible sizes before training

    @property
    def architecture(self) -> Architecture:
        """The layers, for the signals of the training set, or for one signal before `fit`."""
        return self._build_architecture(self._signal_count)

    @property
    def n_parameters(self) -> int:
        return self.architecture.n_parameters

    def _build_architecture(self, signal_count: int) -> Architecture:
        settings = self.settings
        architecture = build_architecture(
            self.name, settings.window, settings.sizes, settings.kernel_sizes, settings.dense_units, signal_count
        )
        self._check_parameter_count(architecture.n_parameters)
        return architecture

    def _build_keras_model(self, architecture: Architecture, *fixed_maps: Any) -> "keras.Model":
        from .keras_builder import apply_layers, build_keras_model

        apply_network = partial(apply_layers, architecture, self.settings.seed)
        return build_keras_model(apply_network, architecture.input_shape, *fixed_maps)

    def _create_trainer(self, signal_count: int, learning_rates: np.ndarray) -> Trainer:
        from .compiled import AdamTrainer

        architecture = self._build_architecture(signal_count)
        weights = self._build_keras_model(architecture).get_weights()
        rate_factors = self._compute_rate_factors(weights)
        return AdamTrainer(architecture, weights, learning_rates, rate_factors, self.settings.objective)

    def _export_model(self, scaler: Scaler | None, parameters: NetworkParameters | None) -> "keras.Model":
        if parameters is None:
            return self._build_keras_model(self.architecture)
        model = self._build_keras_model(self.architecture, scaler, parameters.preconditioner)
        for variable, values in zip(model.trainable_weights, parameters.weights, strict=True):
            variable.assign(values)
        return model

    def _build_step_function(self) -> StepFunction:
        from .compiled import build_step_function

        parameters = self.fitted.parameters
        return build_step_function(self.architecture, parameters.weights, parameters.preconditioner)
