"""Direct multi-step forecasting: one regression from the history to the whole future, so errors cannot feed back.

It is Gaussian kernel ridge regression with one sample for each trajectory, on partly whitened principal components
of the history. The hyperparameters with the smallest leave-one-out errors form an averaged ensemble. Those errors
have a closed form (Rasmussen and Williams, Gaussian Processes for Machine Learning, section 5.4.2).
"""

import itertools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import Field

from ..data.trajectories import TIME_TOLERANCE, Trajectories
from ..progress import create_progress_bar
from .distances import bind_squared_distances
from .fitting import TrainedForecaster, TrainedSettings, TrainingResult
from .local_interpolation import estimate_excess_noise
from .ridge.kernels import GaussianKernel
from .scaler import Scaler
from .windows import add_noise, flatten_windows

MAX_COMPONENTS = 10
TRANSIENT_FRACTION = 0.08  # of the history, ignored at its start: the future does not depend on those transients
WHITENING_EXPONENTS = (0.0, 0.2, 0.4, 0.6)  # each component is divided by its singular value to this power
KERNEL_WIDTHS = (1.0, 1.4, 2.0, 2.8, 4.0, 8.0)  # relative to the RMS norm of the projected histories
RIDGES = 10.0 ** np.arange(-14, 0)
MAX_ENSEMBLE_SIZE = 6
MAX_MEMBER_ERROR_RATIO = 2  # of an ensemble member's error to that of the best
MAX_TUNING_POINTS = 40  # of each future, on which hyperparameters are compared
MAX_TUNING_TRAJECTORIES = 600
MIN_TRAJECTORIES = 3
MAX_TRAJECTORIES = 5000


class DirectParameters(NamedTuple):
    """An ensemble of regressions for one history length. The first three fields have an entry for each member."""

    projections: np.ndarray  # (members, history values, components)
    centers: np.ndarray  # (members, n, components): the projected training histories
    coefficients: np.ndarray  # (members, n, future values), divided by the number of members
    history_mean: np.ndarray
    future_mean: np.ndarray
    trajectories: np.ndarray  # (n, t, signals): the training set, for refitting to other history lengths

    def predict(self, histories: np.ndarray, steps: int) -> np.ndarray:
        """Return the next points (n, steps, signals) after `histories` (n, t, signals)."""
        value_count = steps * histories.shape[2]
        inputs = flatten_windows(histories) - self.history_mean
        futures = np.tile(self.future_mean[:value_count], (len(histories), 1))
        for projection, centers, coefficients in zip(self.projections, self.centers, self.coefficients, strict=True):
            futures += _compute_kernel_matrix(inputs @ projection, centers) @ coefficients[:, :value_count]
        return futures.reshape(len(histories), steps, -1)


class Candidate(NamedTuple):
    """Hyperparameters with their leave-one-out MAE, by which candidates sort."""

    error: float
    whitening: float
    width: float
    ridge: float


class PrincipalComponents:
    """The leading principal components of centered `inputs` (n, values), of which only those in `mask` count."""

    def __init__(self, inputs: np.ndarray, mask: np.ndarray) -> None:
        _, singular_values, axes = np.linalg.svd(inputs * mask, full_matrices=False)
        numerical_rank = int(np.sum(singular_values > 1e-10 * singular_values[0]))
        count = max(1, min(MAX_COMPONENTS, numerical_rank))
        self.inputs = inputs
        self.axes = axes[:count]
        self.singular_values = singular_values[:count]

    def build_projection(self, whitening: float, width: float) -> np.ndarray:
        """Return the matrix (values, components) after which the inputs have the RMS norm 1 / `width`."""
        projection = self.axes.T / (self.singular_values + 1e-100) ** whitening
        rms_norm = np.sqrt(np.sum((self.inputs @ projection) ** 2) / len(self.inputs))
        return projection / (width * rms_norm or 1)


def _compute_kernel_matrix(points: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return GaussianKernel().evaluate_squared_distances(bind_squared_distances(centers)(points))


def _diagonalize_kernel_matrix(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    eigenvalues, eigenvectors = np.linalg.eigh(_compute_kernel_matrix(points, points))
    return np.abs(eigenvalues), eigenvectors


def _select_members(components: PrincipalComponents, targets: np.ndarray, progress: bool) -> list[Candidate]:
    """Return the best candidates of a grid search on a subsample of `targets` (n, steps, signals), best first."""
    rows = slice(None, None, math.ceil(len(targets) / MAX_TUNING_TRAJECTORIES))
    time_stride = math.ceil(targets.shape[1] / MAX_TUNING_POINTS)
    sampled_targets = flatten_windows(targets[rows, ::time_stride])

    candidates = []
    grid = list(itertools.product(WHITENING_EXPONENTS, KERNEL_WIDTHS))
    for whitening, width in create_progress_bar(grid, "Tuning direct", progress, unit="fit"):
        points = components.inputs[rows] @ components.build_projection(whitening, width)
        eigenvalues, eigenvectors = _diagonalize_kernel_matrix(points)
        rotated_targets = eigenvectors.T @ sampled_targets
        squared_eigenvectors = eigenvectors**2
        errors = []
        for inverse_eigenvalues in 1 / (eigenvalues + RIDGES[:, None]):
            # The leave-one-out residual of sample i is αᵢ / [(K + λI)⁻¹]ᵢᵢ.
            coefficients = eigenvectors @ (inverse_eigenvalues[:, None] * rotated_targets)
            inverse_diagonal = squared_eigenvectors @ inverse_eigenvalues
            errors.append(np.abs(coefficients / inverse_diagonal[:, None]).mean())
        candidates.append(Candidate(float(min(errors)), whitening, width, float(RIDGES[np.argmin(errors)])))

    candidates.sort()
    max_error = MAX_MEMBER_ERROR_RATIO * candidates[0].error
    return [candidate for candidate in candidates[:MAX_ENSEMBLE_SIZE] if candidate.error <= max_error]


def _fit_ensemble(trajectories: np.ndarray, histories: np.ndarray, progress: bool) -> TrainingResult[DirectParameters]:
    """Regress the rest of `trajectories` (n, t, signals) on `histories`, their possibly noisy first points."""
    trajectory_count, history_length, signal_count = histories.shape
    inputs = flatten_windows(histories)
    futures = flatten_windows(trajectories[:, history_length:])
    history_mean = inputs.mean(axis=0)
    future_mean = futures.mean(axis=0)
    inputs = inputs - history_mean
    targets = futures - future_mean

    is_past_transient = np.arange(history_length) >= int(TRANSIENT_FRACTION * history_length)
    components = PrincipalComponents(inputs, np.repeat(is_past_transient, signal_count))
    members = _select_members(components, targets.reshape(trajectory_count, -1, signal_count), progress)
    projections = np.array([components.build_projection(member.whitening, member.width) for member in members])

    coefficients = []
    leave_one_out_residuals = np.zeros_like(targets)
    for member, projection in zip(members, projections, strict=True):
        eigenvalues, eigenvectors = _diagonalize_kernel_matrix(inputs @ projection)
        eigenvalues += member.ridge
        coefficients.append(eigenvectors @ (eigenvectors.T @ targets / eigenvalues[:, None]) / len(members))
        inverse_diagonal = eigenvectors**2 @ (1 / eigenvalues)
        leave_one_out_residuals += coefficients[-1] / inverse_diagonal[:, None]

    centers = inputs @ projections
    settings = [{"whitening": member.whitening, "width": member.width, "ridge": member.ridge} for member in members]
    return TrainingResult(
        DirectParameters(projections, centers, np.array(coefficients), history_mean, future_mean, trajectories),
        report={"settings": settings},
        validation_errors=np.abs(leave_one_out_residuals).mean(axis=1),
        validation_mae=members[0].error,
    )


class DirectSettings(TrainedSettings):
    training_noise: float | None = Field(
        None, ge=0, description="Noise on the training histories; 0 for none. If left out, that of each history."
    )


class DirectMap(TrainedForecaster[DirectSettings, DirectParameters]):
    """Predicts every later point from the history, up to the end of the shortest training trajectory.

    It is Gaussian kernel ridge regression with one sample for each trajectory. The model stores its training set,
    and refits on first use for a history that is longer than `window`. Unless `training_noise` is given, it also
    refits on noisy copies of that set for a history that is noisier than they are.
    """

    settings_type = DirectSettings

    @property
    def n_parameters(self) -> int:
        return self.fitted.parameters.coefficients.size

    def _fit_parameters(self, train: Trajectories, scaler: Scaler, progress: bool) -> TrainingResult[DirectParameters]:
        if not MIN_TRAJECTORIES <= len(train) <= MAX_TRAJECTORIES:
            raise ValueError(
                f"direct needs from {MIN_TRAJECTORIES} to {MAX_TRAJECTORIES:,} trajectories, got {len(train):,}"
            )
        length = train.lengths.min()
        trajectories = train.signals[:, :length]
        result = self._fit_with_noise(
            trajectories, self.settings.window, self.settings.standardize_noise(scaler), progress
        )
        time_span = {"start": float(train.times[0]), "horizon": float(train.times[length - 1])}
        return replace(result, report=result.report | time_span)

    def _add_training_noise(self, train: Trajectories, scaler: Scaler) -> Trajectories:
        return train  # it is added for each history length, so the stored training set stays clean

    def _prepare_history(self, history: Trajectories) -> Trajectories:
        if abs(history.times[0] - self.report["start"]) > TIME_TOLERANCE * self.fitted.dt:
            raise ValueError(
                f"direct was trained on trajectories that start at t = {self.report['start']:g}, "
                f"but the history starts at t = {history.times[0]:g}"
            )
        return super()._prepare_history(history)

    def _predict_standardized(self, histories: np.ndarray, steps: int) -> np.ndarray:
        trajectories = self.fitted.parameters.trajectories
        history_length = histories.shape[1]
        if history_length + steps > trajectories.shape[1]:
            raise ValueError(
                f"direct was trained up to t = {self.report['horizon']:g} and cannot forecast past that horizon: "
                "lower t_max, or use the default forecaster"
            )
        noise_levels = np.zeros(len(histories))
        if self.settings.training_noise is None:
            noise_std = estimate_excess_noise(histories, trajectories[:, :history_length])
            # Rounded to powers of 10, so that similar histories share a refit.
            noise_levels = np.where(noise_std > 0, 10 ** np.ceil(np.log10(noise_std + 1e-300) - 0.4), 0)

        futures = np.empty((len(histories), steps, histories.shape[2]))
        for noise_level in np.unique(noise_levels):
            rows = noise_levels == noise_level
            futures[rows] = self._get_ensemble(history_length, noise_level).predict(histories[rows], steps)
        return futures

    def _get_ensemble(self, history_length: int, noise_std: float) -> DirectParameters:
        """Return the ensemble for histories of this length and noise, fitting and caching it on first use."""
        state = self.fitted
        if history_length == self.settings.window and not noise_std:
            return state.parameters
        key = ("ensemble", history_length, noise_std)
        if key not in state.cache:
            noise = noise_std or self.settings.standardize_noise(state.scaler)
            state.cache[key] = self._fit_with_noise(state.parameters.trajectories, history_length, noise).parameters
        return state.cache[key]

    def _fit_with_noise(
        self, trajectories: np.ndarray, history_length: int, noise_std: np.ndarray | float, progress: bool = False
    ) -> TrainingResult[DirectParameters]:
        histories = add_noise(trajectories[:, :history_length], noise_std, self.settings.seed)
        return _fit_ensemble(trajectories, histories, progress)
