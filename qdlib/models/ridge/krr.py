"""Kernel ridge regression as a forecaster: ŷ(x) = Σᵢ αᵢ k(x, xᵢ), where (K + λI) α = y.

Hyperparameters are tuned on the error of whole forecasts, since a good one-step model can amplify its own errors.
"""

from dataclasses import fields
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data.trajectories import Trajectories, squeeze_signal_axis
from ...progress import create_progress_bar
from ..fitting import FittedState, TrainingResult
from ..rollout import AutoregressiveForecaster, StepFunction, run_autoregressive_rollout
from ..rollout_validation import compute_rollout_errors, compute_value_range, split_train_validation
from ..scaler import Scaler
from ..windows import flatten_windows, sample_windows
from . import tuning
from .kernels import KERNELS, Kernel
from .settings import RidgeSettings, build_settings_type

if TYPE_CHECKING:
    from .solver import RidgeSystem

MAX_DOWNDATE_TRAJECTORIES = 20  # the size of the validation set when nothing is tuned


class KernelExpansion(NamedTuple):
    """The function x ↦ K(x, centers) @ coefficients."""

    centers: np.ndarray  # (rank, window × signals)
    coefficients: np.ndarray  # (rank,) for one signal, and (rank, signals) for several

    def build_step_function(self, kernel: Kernel) -> StepFunction:
        evaluate = kernel.bind_centers(self.centers, self.coefficients)
        return lambda windows, max_steps: evaluate(flatten_windows(windows)).reshape(len(windows), 1, -1)


class Selection(NamedTuple):
    """A system of all training windows, with the hyperparameters for which to solve it."""

    system: "RidgeSystem"
    hyperparameters: dict[str, float]  # of the kernel, in data units
    ridge: float  # in standardized units
    validation_errors: np.ndarray | None


class KernelRidge(AutoregressiveForecaster[RidgeSettings, KernelExpansion]):
    """Kernel ridge regression on every training window.

    The solve is exact for up to 6,000 windows, and uses the Nyström approximation for more. If `rank` is given, it is
    that limit too. Settings that are left out are tuned on the forecast error of a validation set.

    After `fit`, `report` holds the `settings` used, the `rank`, the distance from the exact solve (`kernel_error`,
    `rank_error`), and the `validation_mae` and `validation_worst`.

    References
    ----------
    C. K. I. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines", NIPS 13 (2001).
    """

    def __init__(self, name: str, /, **settings: Any) -> None:
        self.kernel_type = KERNELS[name]
        self.settings_type = build_settings_type(self.kernel_type)  # type: ignore[misc]
        super().__init__(name, **settings)

    @property
    def n_parameters(self) -> int:
        return len(self.coefficients)

    @property
    def coefficients(self) -> np.ndarray:
        """The weight of each center, of shape (rank,), or (rank, signals) for several signals.

        For the linear kernel, these are the regression weights β, one for each value of the window.
        """
        return self.fitted.parameters.coefficients

    def _build_step_function(self) -> StepFunction:
        return self.fitted.parameters.build_step_function(self._restore_kernel(self.fitted))

    def _restore_kernel(self, state: FittedState) -> Kernel:
        hyperparameters = {item.name: state.report["settings"][item.name] for item in fields(self.kernel_type)}
        return self._build_kernel(hyperparameters, state.scaler)

    def _refit_parameters(self, state: FittedState, train: Trajectories, progress: bool) -> KernelExpansion:
        """Solve again with the hyperparameters of `state`, without tuning them."""
        system = self._build_full_system(self._restore_kernel(state), train)
        ridge = state.report["settings"]["ridge"] / self.kernel_type.compute_ridge_unit(state.scaler.max_scale)
        return KernelExpansion(system.centers, system.solve(ridge))

    def _build_full_system(self, kernel: Kernel, train: Trajectories) -> "RidgeSystem":
        from .solver import build_system  # SciPy is slow to import

        samples = self._extract_samples(train)
        system = build_system(kernel, *samples, self._rank, self.settings.seed)
        system.add_samples(*samples)
        return system

    def _fit_parameters(self, train: Trajectories, scaler: Scaler, progress: bool) -> TrainingResult[KernelExpansion]:
        hyperparameters = {item.name: getattr(self.settings, item.name) for item in fields(self.kernel_type)}
        ridge_unit = self.kernel_type.compute_ridge_unit(scaler.max_scale)
        ridge = None if self.settings.ridge is None else self.settings.ridge / ridge_unit
        if ridge is None or None in hyperparameters.values():
            selection = self._fit_with_tuning(train, scaler, hyperparameters, ridge, progress)
        else:
            selection = self._fit_without_tuning(train, scaler, hyperparameters, ridge)

        system = selection.system
        coefficients = system.solve(selection.ridge)
        approximation = system.estimate_approximation_errors(selection.ridge, coefficients)
        report = {
            "settings": selection.hyperparameters | {"ridge": selection.ridge * ridge_unit},
            "rank": len(system.centers),
            "n_windows": system.sample_count,
            "kernel_error": approximation.kernel_error,
            "rank_error": approximation.rank_error,
        }
        return TrainingResult(KernelExpansion(system.centers, coefficients), report, selection.validation_errors)

    def _fit_without_tuning(
        self, train: Trajectories, scaler: Scaler, hyperparameters: dict[str, float], ridge: float
    ) -> Selection:
        from .solver import NystromSystem  # SciPy is slow to import

        system = self._build_full_system(self._build_kernel(hyperparameters, scaler), train)
        errors = None  # an exact system is small enough for `fit` to validate it by refitting
        if len(train) > 1 and isinstance(system, NystromSystem):
            _, validation = split_train_validation(train, self.settings.seed, MAX_DOWNDATE_TRAJECTORIES)
            downdated = system.downdate(*self._extract_samples(validation))
            errors = self._compute_forecast_errors(downdated, ridge, validation)
        return Selection(system, hyperparameters, ridge, errors)

    def _fit_with_tuning(
        self, train: Trajectories, scaler: Scaler, given: dict[str, Any], ridge: float | None, progress: bool
    ) -> Selection:
        """Tune `ridge` and the hyperparameters in `given` that are None, then add the validation set to the system."""
        from .solver import build_system  # SciPy is slow to import

        if len(train) < 2:
            required = ", ".join([*given, "ridge"])
            raise ValueError(f"tuning {self.name} needs 2 trajectories or more; for one, set {required}")
        seed = self.settings.seed
        training, validation = split_train_validation(train, seed)
        all_inputs, all_targets = self._extract_samples(train)
        inputs, targets = self._extract_samples(training)
        value_range = compute_value_range(training)
        ridge_grid = self.kernel_type.compute_max_ridge(all_inputs) * tuning.RIDGE_GRID
        ridges = ridge_grid.tolist() if ridge is None else [ridge]

        def select_ridge(system: "RidgeSystem") -> tuple[float, np.ndarray]:
            """Add the training samples to the empty `system`, and return the best ridge with its validation errors."""
            system.add_samples(inputs, targets)
            errors = {ridge: self._compute_forecast_errors(system, ridge, validation, value_range) for ridge in ridges}
            progress_bar.update()
            best_ridge = min(errors, key=lambda ridge: errors[ridge].mean())
            return best_ridge, errors[best_ridge]

        def compute_error(**hyperparameters: float) -> float:
            kernel = self._build_kernel(hyperparameters, scaler)
            _, errors = select_ridge(build_system(kernel, inputs, targets, tuning.SEARCH_RANK, seed))
            return errors.mean()

        suggested = self.kernel_type.suggest_hyperparameters(scaler.max_scale * tuning.compute_rms_distance(inputs))
        free_names = [name for name, value in given.items() if value is None]
        initial = given | {name: float(f"{suggested[name]:.2g}") for name in free_names}  # two significant digits
        with create_progress_bar(None, f"Tuning {self.name}", progress, unit=" fits") as progress_bar:
            hyperparameters = tuning.run_coordinate_search(compute_error, initial, free_names)
            kernel = self._build_kernel(hyperparameters, scaler)
            system = build_system(kernel, all_inputs, all_targets, self._rank, seed)
            best_ridge, errors = select_ridge(system)
            system.add_samples(*self._extract_samples(validation))
        return Selection(system, hyperparameters, best_ridge, errors)

    @property
    def _rank(self) -> int | None:
        return getattr(self.settings, "rank", None)  # the linear kernel has no such setting

    def _build_kernel(self, hyperparameters: dict[str, float], scaler: Scaler) -> Kernel:
        """Return the kernel on standardized windows, for `hyperparameters` in data units."""
        return self.kernel_type(**hyperparameters).standardize(scaler.max_scale)

    def _extract_samples(self, trajectories: Trajectories) -> tuple[np.ndarray, np.ndarray]:
        """Return all windows (n, window × signals), and their targets (n,) or (n, signals)."""
        windows, targets = sample_windows(trajectories, self.settings.window)
        return flatten_windows(windows), squeeze_signal_axis(targets)

    def _compute_forecast_errors(
        self, system: "RidgeSystem", ridge: float, validation: Trajectories, value_range: np.ndarray | None = None
    ) -> np.ndarray:
        """Solve `system` for `ridge`, and return the MAE of its forecast of each `validation` trajectory."""
        predict_next = KernelExpansion(system.centers, system.solve(ridge)).build_step_function(system.kernel)
        predict = partial(run_autoregressive_rollout, predict_next)
        return compute_rollout_errors(predict, validation, self.settings.window, value_range)
