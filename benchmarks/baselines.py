"""Established training-free forecasters, at the most accurate settings found on the development systems (seed 0).

Each takes the real signals of a history (trajectories, times, signals), and returns `step_count` further steps.
Settings that depend on the system are selected from the history alone.
"""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import product
from math import ceil

import numpy as np
import qutip as qt
from numpy.lib.stride_tricks import sliding_window_view
from pydmd import BOPDMD, DMD
from pydmd.utils import compute_rank
from qutip.solver.nonmarkov.transfertensor import ttmsolve
from scipy.stats import norm

from qdlib.data.states import to_signals, to_states

VALIDATION_FRACTION = 0.15  # of the history, at its end
# A forecast has diverged if it exceeds the history's largest magnitude by these factors.
SIGNAL_DIVERGENCE_FACTOR = 10  # a signal that starts at zero may still be rising
STATE_DIVERGENCE_FACTOR = 2
NUMERICAL_ERRORS = (np.linalg.LinAlgError, ValueError)
RANK_TOLERANCE = 1e-12  # relative to the largest singular value
DELAY_FRACTIONS = (1 / 3, 1 / 2)  # of the history, spanned by the delays
MAX_EMBEDDING_DIMENSION = 400  # beyond this, delays are subsampled, down to MIN_DELAY_COUNT
MIN_DELAY_COUNT = 8
CANDIDATE_RANKS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 18, 22, 27, 33, 40, 50, 64, 80, 100, 128, 160, 200)
MAX_BOP_RANK = 16  # limits the time of the variable projection
BOP_RANK_OFFSETS = (-1, 0, 1, 2)  # from the noise threshold's rank
BOP_TRIAL_COUNT = 10
BOP_TRIAL_FRACTION = 0.6  # of the snapshots, PyDMD's default
BOP_SOLVER_OPTIONS = {"tol": 1e-12, "eps_stall": 1e-3, "maxiter": 12, "maxlam": 12, "lamup": 4.0, "init_lambda": 0.01}
INTERVAL_COVERAGE = 0.9
MEMORY_FRACTIONS = (1, 3 / 4, 1 / 2, 1 / 4, 1 / 8)  # of the history, spanned by the transfer tensors


class FallbackWarning(UserWarning):
    """A baseline failed or diverged at its selected settings, and returned a fallback forecast."""


def forecast_with_last_value(history: np.ndarray, step_count: int) -> np.ndarray:
    """The persistence forecast, which repeats the last point."""
    return np.repeat(history[:, -1:], step_count, axis=1)


def _has_diverged(history: np.ndarray, forecast: np.ndarray, factor: float) -> bool:
    return not np.abs(forecast).max() <= factor * np.abs(history).max()  # also true for NaN


def _select_bounded_forecast(
    history: np.ndarray, step_count: int, forecasts: Iterable[np.ndarray], factor: float
) -> np.ndarray:
    """The first of `forecasts` that has not diverged. If there is none, or one raises, the last value is repeated."""
    with suppress(*NUMERICAL_ERRORS):
        for forecast in forecasts:
            if not _has_diverged(history, forecast, factor):
                return forecast
            warnings.warn(f"the forecast exceeds {factor} times the history's magnitude", FallbackWarning, stacklevel=3)
    warnings.warn("no settings gave a bounded forecast, so the last value is repeated", FallbackWarning, stacklevel=3)
    return forecast_with_last_value(history, step_count)


def _split_history(history: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The training points and the validation points of `history`."""
    validation_length = max(2, round(VALIDATION_FRACTION * history.shape[1]))
    return history[:, :-validation_length], history[:, -validation_length:]


def _compute_mae(forecast: np.ndarray, expected: np.ndarray) -> float:
    return np.nan_to_num(np.abs(forecast - expected).mean(), nan=np.inf)


# Dynamic mode decomposition (DMD)


def _embed_delays(signals: np.ndarray, delay_span: int) -> np.ndarray:
    """The snapshots (delays × signals, windows) of `signals` (times, signals). The last rows are the latest point."""
    stride = ceil(delay_span * signals.shape[1] / MAX_EMBEDDING_DIMENSION)
    stride = max(1, min(stride, delay_span // MIN_DELAY_COUNT))
    window_length = (delay_span - 1) // stride * stride + 1
    windows = sliding_window_view(signals, window_length, axis=0)[:, :, ::stride]
    return windows.T.reshape(-1, len(windows))


class _HankelDMD:
    """PyDMD's `DMD` of a time-delay embedding of `signals` (times, signals), at every rank up to `max_rank`.

    With `centered`, the snapshots' means are subtracted, which models a constant level: S. M. Hirsh et al., SIAM J.
    Appl. Dyn. Syst. 19, 1920 (2020).
    """

    def __init__(self, signals: np.ndarray, delay_fraction: float, centered: bool) -> None:
        self.signals = signals
        self.centered = centered
        snapshots = _embed_delays(signals, max(2, int(delay_fraction * len(signals))))
        inputs, outputs = snapshots[:, :-1], snapshots[:, 1:]
        if centered:
            inputs = inputs - inputs.mean(axis=1, keepdims=True)
            outputs = outputs - outputs.mean(axis=1, keepdims=True)
        numerical_rank = np.linalg.matrix_rank(inputs, tol=RANK_TOLERANCE * np.linalg.norm(snapshots))
        self.max_rank = int(np.clip(numerical_rank, 1, CANDIDATE_RANKS[-1]))
        with warnings.catch_warnings(action="ignore"):  # about the condition number, which delays always make large
            self.noise_rank = min(int(compute_rank(inputs)), self.max_rank)  # Gavish and Donoho's hard threshold
            self.operator = DMD(svd_rank=self.max_rank).fit(inputs, outputs).operator.as_numpy_array

    def list_ranks(self) -> list[int]:
        """The candidate ranks, from the noise threshold's to the numerical rank."""
        intermediate_ranks = [rank for rank in CANDIDATE_RANKS if self.noise_rank < rank < self.max_rank]
        return sorted({self.noise_rank, *intermediate_ranks, self.max_rank})

    def compute_eigenvalues(self, rank: int) -> np.ndarray:
        """The discrete-time eigenvalues at `rank`, whose operator is a leading block of that at `max_rank`."""
        return np.linalg.eigvals(self.operator[:rank, :rank]).astype(complex)

    def forecast(self, rank: int, step_count: int) -> np.ndarray:
        """The next steps (1, `step_count`, signals), with amplitudes fitted to all points by least squares."""
        eigenvalues = self.compute_eigenvalues(rank)
        growth = np.maximum(1, np.abs(eigenvalues))
        # Growing modes are clipped to the unit circle, or reflected in it where the level has its own mode.
        eigenvalues = np.append(eigenvalues / growth**2, 1) if self.centered else eigenvalues / growth
        time_count = len(self.signals)
        powers = np.vander(eigenvalues, time_count + step_count, increasing=True).T
        amplitudes = np.linalg.lstsq(powers[:time_count], self.signals)[0]
        return (powers[time_count:] @ amplitudes).real[None]


def _sort_hankel_settings(history: np.ndarray) -> list[tuple[float, bool, int]]:
    """The candidate (delay fraction, centered, rank) for the first trajectory, by increasing validation MAE."""
    training, validation = _split_history(history[:1])
    errors = {}
    for delay_fraction, centered in product(DELAY_FRACTIONS, (False, True)):
        with suppress(*NUMERICAL_ERRORS):
            model = _HankelDMD(training[0], delay_fraction, centered)
            for rank in model.list_ranks():
                # The numerical rank grows with the history, so the final fit recomputes it.
                final_rank = CANDIDATE_RANKS[-1] if rank == model.max_rank else rank
                forecast = model.forecast(rank, validation.shape[1])
                errors[delay_fraction, centered, final_rank] = _compute_mae(forecast, validation)
    return sorted(errors, key=errors.get)


def forecast_with_hankel_dmd(history: np.ndarray, step_count: int) -> np.ndarray:
    """PyDMD's DMD of a time-delay embedding of the first trajectory.

    The delays, the centering and the rank are those with the lowest MAE on the validation points. If the forecast
    diverges, the next best are used.
    """
    fit_model = cache(partial(_HankelDMD, history[0]))
    forecasts = (
        fit_model(delay_fraction, centered).forecast(rank, step_count)
        for delay_fraction, centered, rank in _sort_hankel_settings(history)
    )
    return _select_bounded_forecast(history[:1], step_count, forecasts, SIGNAL_DIVERGENCE_FACTOR)


def _constrain_eigenvalues(eigenvalues: np.ndarray) -> np.ndarray:
    """PyDMD's "stable" constraint. It also zeroes round-off in the imaginary parts, by which the trials are sorted."""
    frequencies = np.where(np.abs(eigenvalues.imag) < 1e-8, 0, eigenvalues.imag)
    return np.minimum(eigenvalues.real, 0) + 1j * frequencies


def _constrain_eigenvalues_with_level(eigenvalues: np.ndarray) -> np.ndarray:
    """As `_constrain_eigenvalues`, with the last eigenvalue fixed at zero, which models a constant level."""
    return np.append(_constrain_eigenvalues(eigenvalues[:-1]), 0)


def _fit_bop_dmd(initial_model: _HankelDMD, rank: int, trial_count: int = 0) -> BOPDMD:
    """PyDMD's `BOPDMD`, started from the eigenvalues of `initial_model` at `rank`, with the fewest possible delays."""
    eigenvalues = np.log(initial_model.compute_eigenvalues(rank))
    if initial_model.centered:
        eigenvalues = np.append(eigenvalues, 0)
    signals = initial_model.signals
    snapshots = _embed_delays(signals, ceil(len(eigenvalues) / signals.shape[1]))
    model = BOPDMD(
        svd_rank=len(eigenvalues),
        init_alpha=eigenvalues,
        num_trials=trial_count,
        trial_size=BOP_TRIAL_FRACTION,
        eig_sort="imag",
        eig_constraints=_constrain_eigenvalues_with_level if initial_model.centered else _constrain_eigenvalues,
        varpro_opts_dict=BOP_SOLVER_OPTIONS,
    )
    with warnings.catch_warnings(action="ignore"):  # that the residual is above `tol`, as it is with any noise
        return model.fit(snapshots, np.arange(snapshots.shape[1]))


def _extrapolate_bop_dmd(model: BOPDMD, signal_count: int, step_count: int) -> np.ndarray:
    """The forecast (1, `step_count`, `signal_count`) from the fitted, or for a bagged `model` the mean, parameters."""
    dynamics = np.exp(np.outer(len(model.time) + np.arange(step_count), model.eigs)) * model.amplitudes
    return (dynamics @ model.modes[-signal_count:].T).real[None]


def _sort_bop_settings(history: np.ndarray) -> list[tuple[bool, int]]:
    """The candidate (centered, rank) for the first trajectory, by increasing validation MAE × number of modes."""
    training, validation = _split_history(history[:1])
    errors = {}
    for centered in False, True:
        with suppress(*NUMERICAL_ERRORS):
            model = _HankelDMD(training[0], DELAY_FRACTIONS[0], centered)
            max_rank = min(model.max_rank, MAX_BOP_RANK)
            ranks = {int(np.clip(model.noise_rank + offset, 1, max_rank)) for offset in BOP_RANK_OFFSETS}
            for rank in sorted(ranks | {max_rank}):
                forecast = _extrapolate_bop_dmd(_fit_bop_dmd(model, rank), history.shape[2], validation.shape[1])
                errors[centered, rank] = (rank + centered) * _compute_mae(forecast, validation)
    return sorted(errors, key=errors.get)


def _compute_bagged_std(initial_model: _HankelDMD, rank: int, step_count: int) -> np.ndarray:
    """The standard deviation (1, `step_count`, signals) of the forecast of PyDMD's bagged `BOPDMD`."""
    random_state = np.random.get_state()
    np.random.seed(0)  # PyDMD draws from NumPy's global generator
    try:
        model = _fit_bop_dmd(initial_model, rank, BOP_TRIAL_COUNT)
        with np.errstate(all="ignore"):  # PyDMD samples eigenvalues without the stability constraint
            _, variance = model.forecast(len(model.time) + np.arange(step_count))
    finally:
        np.random.set_state(random_state)
    return np.sqrt(variance[-initial_model.signals.shape[1] :].T[None])


def forecast_with_bop_dmd(history: np.ndarray, step_count: int) -> tuple[np.ndarray, np.ndarray]:
    """PyDMD's bagging, optimized DMD of the first trajectory: the forecast, and its interval's half-widths.

    The forecast is that of the fit to all points, which is more accurate than the mean over the trials. The interval
    is Gaussian with the bagged variance, and its half-width is at most the largest magnitude in the history. The
    fallback is Hankel DMD, with each signal's range as the half-width.

    D. Sashidhar and J. N. Kutz, Phil. Trans. R. Soc. A 380, 20210199 (2022).
    """
    for centered, rank in _sort_bop_settings(history)[:1]:
        with suppress(*NUMERICAL_ERRORS):
            initial_model = _HankelDMD(history[0], DELAY_FRACTIONS[0], centered)
            forecast = _extrapolate_bop_dmd(_fit_bop_dmd(initial_model, rank), history.shape[2], step_count)
            if not _has_diverged(history[0], forecast, SIGNAL_DIVERGENCE_FACTOR):
                half_widths = norm.ppf((1 + INTERVAL_COVERAGE) / 2) * _compute_bagged_std(
                    initial_model, rank, step_count
                )
                return forecast, np.fmin(half_widths, np.abs(history[0]).max())
    warnings.warn("BOP-DMD failed or diverged, so Hankel DMD is used", FallbackWarning, stacklevel=2)
    forecast = forecast_with_hankel_dmd(history, step_count)
    return forecast, np.broadcast_to(np.ptp(history[0], axis=0), forecast.shape)


def forecast_with_threshold_bop_dmd(history: np.ndarray, step_count: int) -> np.ndarray:
    """PyDMD's optimized DMD of the first trajectory, at the noise threshold's rank and without a constant level.

    It is less accurate than `forecast_with_bop_dmd` overall, but more so for a noisy signal that decays to zero.
    """

    def generate_forecasts() -> Iterable[np.ndarray]:
        initial_model = _HankelDMD(history[0], DELAY_FRACTIONS[0], centered=False)
        model = _fit_bop_dmd(initial_model, min(initial_model.noise_rank, MAX_BOP_RANK))
        yield _extrapolate_bop_dmd(model, history.shape[2], step_count)

    return _select_bounded_forecast(history[:1], step_count, generate_forecasts(), SIGNAL_DIVERGENCE_FACTOR)


# Dynamical maps, which need the trajectories of d² linearly independent initial states


def _solve_transfer_tensors(history: np.ndarray, memory_length: int, step_count: int) -> np.ndarray:
    """The `step_count` steps after `history`, from `ttmsolve` with the maps of its first `memory_length` points."""
    states = to_states(history)
    trajectory_count, time_count, dimension, _ = states.shape
    # QuTiP vectorises a matrix by columns.
    vectorized = states.transpose(1, 3, 2, 0).reshape(time_count, dimension**2, trajectory_count)
    dims = [[[dimension], [dimension]]] * 2
    maps = [qt.Qobj(matrix, dims=dims) for matrix in vectorized[:memory_length] @ np.linalg.inv(vectorized[0])]
    # The d² vectorised initial states have the shape of a superoperator, so one call propagates them all.
    result = ttmsolve(maps, qt.Qobj(vectorized[0], dims=dims), np.arange(time_count + step_count))
    future = np.array([state.full() for state in result.states[time_count:]])
    return to_signals(future.reshape(step_count, dimension, dimension, trajectory_count).transpose(3, 0, 2, 1))


def forecast_with_transfer_tensors(history: np.ndarray, step_count: int) -> np.ndarray:
    """QuTiP's transfer tensor method, with a memory as long as `history`, shortened only if the forecast diverges.

    J. Cerrillo and J. Cao, Phys. Rev. Lett. 112, 110401 (2014).
    """
    memory_lengths = (max(2, round(fraction * history.shape[1])) for fraction in MEMORY_FRACTIONS)
    forecasts = (_solve_transfer_tensors(history, length, step_count) for length in memory_lengths)
    return _select_bounded_forecast(history, step_count, forecasts, STATE_DIVERGENCE_FACTOR)


def _repeat_one_step_map(history: np.ndarray, time_index: int, step_count: int) -> np.ndarray:
    """Continue `history` with the map from `time_index` to the next time, with eigenvalues clipped to the unit disc."""
    one_step_map = np.linalg.lstsq(history[:, time_index], history[:, time_index + 1])[0]  # acts on row vectors
    eigenvalues, eigenvectors = np.linalg.eig(one_step_map)
    eigenvalues = eigenvalues / np.maximum(1, np.abs(eigenvalues))
    one_step_map = (eigenvectors * eigenvalues @ np.linalg.pinv(eigenvectors)).real
    states = [history[:, -1]]
    for _ in range(step_count):
        states.append(states[-1] @ one_step_map)
    return np.stack(states[1:], axis=1)


def forecast_with_time_local_map(history: np.ndarray, step_count: int) -> np.ndarray:
    """Repeat the one-step map E(n + 1) E(n)⁻¹, where E(n) is the dynamical map to time index n.

    The index n is the one with the lowest MAE on the validation points. M. Cygorek and E. M. Gauger, arXiv:2505.21017.
    """
    training, validation = _split_history(history)
    last_index = training.shape[1] - 2
    time_indices = sorted(
        range(last_index + 1),
        key=lambda index: _compute_mae(_repeat_one_step_map(training, index, validation.shape[1]), validation),
    )
    if time_indices[0] == last_index:  # the maps are still converging, so the history's last one comes first
        time_indices.insert(0, history.shape[1] - 2)
    forecasts = (_repeat_one_step_map(history, index, step_count) for index in time_indices)
    return _select_bounded_forecast(history, step_count, forecasts, STATE_DIVERGENCE_FACTOR)
