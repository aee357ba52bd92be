"""Selection of the Nyström centers, by residual sampling and a blocked, pivoted Cholesky factorization."""

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from .kernels import Kernel

POOL_SIZE = 24_000  # samples that each round considers; neighboring windows are nearly redundant
MIN_ROUND_SIZE = 64
MIN_PIVOT = 1e-13
MIN_RELATIVE_PIVOT = 1e-3  # the fraction of a candidate's variance that the others of its round must leave unexplained
VARIANCE_FLOOR = MIN_PIVOT / MIN_RELATIVE_PIVOT


def select_centers(
    kernel: Kernel, inputs: np.ndarray, targets: np.ndarray, rank: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return up to `rank` rows of `inputs` (n, d), and the Cholesky factor of their kernel matrix.

    Each round interpolates `targets` at the centers so far, samples candidates where the residual is large, and adds
    those that are the most linearly independent. `kernel` must be positive definite.
    """
    rng = np.random.default_rng(seed)
    rank = min(rank, len(inputs))
    selected = np.zeros(0, dtype=int)
    factor = np.zeros((0, 0))
    while True:
        requested_count = min(rank - len(selected), max(MIN_ROUND_SIZE, len(selected) // 3))
        candidates = _sample_candidates(kernel, inputs, targets, selected, factor, 2 * requested_count, rng)

        covariance = kernel(inputs[candidates], inputs[np.concatenate([selected, candidates])])
        features = linalg.solve_triangular(factor, covariance[:, : len(selected)].T, lower=True)
        schur_complement = covariance[:, len(selected) :] - features.T @ features
        pivots, new_factor = _factorize_with_pivoting(schur_complement, requested_count)

        factor = np.block([[factor, np.zeros((len(selected), len(pivots)))], [features[:, pivots].T, new_factor]])
        selected = np.concatenate([selected, candidates[pivots]])
        is_exhausted = len(pivots) <= requested_count // 50 and schur_complement.diagonal().max() < VARIANCE_FLOOR
        if len(selected) == rank or is_exhausted:
            return inputs[selected], factor


def _sample_candidates(
    kernel: Kernel,
    inputs: np.ndarray,
    targets: np.ndarray,
    selected: np.ndarray,
    factor: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample `count` indices outside `selected`, without replacement and with weights |interpolation residual|³."""
    pool = rng.permutation(np.delete(np.arange(len(inputs)), selected))[:POOL_SIZE]
    residuals = np.ones(len(pool))
    if len(selected):
        coefficients = linalg.cho_solve((factor, True), targets[selected])
        residuals = targets[pool] - kernel.bind_centers(inputs[selected], coefficients)(inputs[pool])
    max_residuals = np.abs(residuals).reshape(len(pool), -1).max(axis=1)
    # Ranking by weight ÷ an exponential variate is weighted sampling (Efraimidis and Spirakis, 2006).
    sampling_priority = max_residuals / np.cbrt(rng.exponential(size=len(pool)))
    return pool[np.argsort(-sampling_priority)[:count]]


def _factorize_with_pivoting(covariance: np.ndarray, max_rank: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of up to `max_rank` pivots of `covariance`, and the Cholesky factor of their submatrix."""
    # Pivoting on raw variances would favor outliers, and undersample the dense, slow tails where forecasts drift.
    std = np.sqrt(np.maximum(covariance.diagonal(), VARIANCE_FLOOR))
    factor, permutation, rank, _ = lapack.dpstrf(covariance / std / std[:, None], tol=MIN_RELATIVE_PIVOT, lower=True)
    rank = min(rank, max_rank) if covariance.diagonal().max() > MIN_PIVOT else 0
    pivots = permutation[:rank] - 1  # LAPACK counts from 1
    return pivots, np.tril(factor[:rank, :rank]) * std[pivots, None]
