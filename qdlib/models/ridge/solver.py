"""Solvers of (K + λI) α = y: exact for few samples, and by the Nyström method for many.

The Nyström method restricts the solution to the span of centers C that are selected among the samples. With
K(C, C) = L Lᵀ, a sample x has the features φ = L⁻¹ K(C, x), and the problem becomes ridge regression on them:

    (Σ φφᵀ + λI) w = Σ φy,    α = L⁻ᵀ w.

The sums run over all samples, block by block, so memory does not grow with their number, and one sum serves every λ.
Inputs have shape (n, d). Targets have shape (n,) for one signal, and (n, signals) for several, which share the centers.

References
----------
C. K. I. Williams and M. Seeger, "Using the Nyström method to speed up kernel machines", NIPS 13 (2001).
A. Rudi, R. Camoriano and L. Rosasco, "Less is more: Nyström computational regularization", NIPS 28 (2015).
"""

import copy
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from .center_selection import select_centers
from .kernels import Kernel, StationaryKernel
from .settings import MAX_RANK

MAX_EXACT_SAMPLES = 6000
FULL_RANK_SAMPLES = 72_000  # the size of the paper's training set; fewer samples get up to 30% fewer centers
BLOCK_SIZE = 2**24  # kernel values in memory at once
MAX_TRAILING_PIVOT_RATIO = 3e3  # among the pivots that are eliminated after summation, which squares that ratio
EPSILON = np.finfo(float).eps


class ApproximationErrors(NamedTuple):
    """Two measures of the distance of a solution from the exact one."""

    kernel_error: float = 0.0  # the mean error of the kernel matrix's diagonal
    rank_error: float = 0.0  # the RMS change of the fit due to the second half of the centers; more change it less


def solve_symmetric(matrix: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Solve from the lower triangle of `matrix`. If it is not positive definite, return the minimum-norm solution."""
    try:
        return linalg.cho_solve(linalg.cho_factor(matrix, lower=True), rhs)
    except linalg.LinAlgError:
        eigenvalues, eigenvectors = linalg.eigh(matrix, driver="evd")
        is_nonzero = np.abs(eigenvalues) > _estimate_roundoff(eigenvalues)
        basis = eigenvectors[:, is_nonzero]
        return basis @ (rhs.T @ basis / eigenvalues[is_nonzero]).T


def _estimate_roundoff(eigenvalues: np.ndarray) -> float:
    return 4 * EPSILON * np.abs(eigenvalues).max()


class ExactSystem:
    """The full kernel matrix of a stationary kernel, in which every sample added so far is a center."""

    def __init__(self, kernel: Kernel, inputs: np.ndarray, targets: np.ndarray) -> None:
        self.kernel = kernel
        self.centers = inputs[:0]
        self._targets = targets[:0]

    @property
    def sample_count(self) -> int:
        return len(self.centers)

    def add_samples(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        self.centers = np.vstack([self.centers, inputs])
        self._targets = np.concatenate([self._targets, targets])
        self._kernel_matrix = self.kernel(self.centers, self.centers)

    def solve(self, ridge: float) -> np.ndarray:
        """Return the coefficient of each center."""
        matrix = self._kernel_matrix.copy()
        np.fill_diagonal(matrix, 1 + max(ridge, EPSILON * len(matrix)))  # k(x, x) = 1, without roundoff
        return solve_symmetric(matrix.T, self._targets)

    def estimate_approximation_errors(self, ridge: float, coefficients: np.ndarray) -> ApproximationErrors:
        return ApproximationErrors()


class NystromSystem:
    """The Nyström normal equations of the samples added so far, on up to `rank` centers selected among `inputs`."""

    def __init__(self, kernel: Kernel, inputs: np.ndarray, targets: np.ndarray, rank: int, seed: int) -> None:
        self.kernel = kernel
        self.sample_count = 0
        self.centers, factor = self._select_centers(inputs, targets, rank, seed)
        self._signature: np.ndarray | None = None  # S for an indefinite kernel, which replaces I in the penalty
        if kernel != kernel.get_positive_definite_kernel():
            factor, self._signature = _factorize_indefinite(kernel(self.centers, self.centers))
        rank = len(self.centers)
        self._factor = np.asfortranarray(factor)  # L
        self._gram = np.zeros((rank, rank), order="F")  # Σ φφᵀ, in the lower triangle
        self._rhs = np.zeros((rank, *targets.shape[1:]))  # Σ φy

    def _select_centers(
        self, inputs: np.ndarray, targets: np.ndarray, rank: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        return select_centers(self.kernel.get_positive_definite_kernel(), inputs, targets, rank, seed)

    def add_samples(self, inputs: np.ndarray, targets: np.ndarray) -> None:
        """Add the terms of these samples to both sums.

        Applying L⁻¹ to the sums rather than to each sample would halve the work, but lose all precision. So the
        leading centers, which carry the large eigenvalues, are eliminated sample by sample, and the others afterwards.
        """
        rank = len(self.centers)
        split = _count_leading_centers(self._factor)
        leading_factor = np.asfortranarray(self._factor[:split, :split])
        coupling = np.asfortranarray(self._factor[split:, :split])
        gram = np.zeros_like(self._gram)
        rhs = np.zeros_like(self._rhs)
        block_rows = BLOCK_SIZE // rank
        for start in range(0, len(inputs), block_rows):
            rows = slice(start, start + block_rows)
            block = self.kernel(self.centers, inputs[rows]).T  # Fortran order, so BLAS updates its columns in place
            leading, trailing = block[:, :split], block[:, split:]
            # leading ← leading L₁₁⁻ᵀ, then trailing ← trailing − leading L₂₁ᵀ, then gram ← gram + blockᵀ block
            blas.dtrsm(1.0, leading_factor, leading, side=1, lower=True, trans_a=True, overwrite_b=True)
            if split < rank:
                blas.dgemm(-1.0, leading, coupling, 1.0, trailing, trans_b=True, overwrite_c=True)
            gram = blas.dsyrk(1.0, block, 1.0, gram, trans=True, lower=True, overwrite_c=True)
            products = [blas.dgemv(1.0, block, signal, trans=True) for signal in np.atleast_2d(targets[rows].T)]
            rhs += np.transpose(products).reshape(rhs.shape)

        trailing_factor = np.eye(rank, order="F")
        trailing_factor[split:, split:] = self._factor[split:, split:]
        self._gram += lapack.dsygst(gram, trailing_factor, lower=True, overwrite_a=True)[0]  # T⁻¹ gram T⁻ᵀ
        self._rhs += linalg.solve_triangular(trailing_factor, rhs, lower=True)
        self.sample_count += len(inputs)

    def downdate(self, inputs: np.ndarray, targets: np.ndarray) -> Self:
        """Return a copy without these samples, at the cost of adding only them: A − B = −(−A + B)."""
        system = copy.copy(self)
        system._gram = -self._gram
        system._rhs = -self._rhs
        system.add_samples(inputs, targets)
        system._gram = -system._gram
        system._rhs = -system._rhs
        system.sample_count = self.sample_count - len(inputs)
        return system

    def solve(self, ridge: float) -> np.ndarray:
        """Return the coefficient of each center."""
        weights = self._solve_feature_weights(ridge, len(self.centers))
        return linalg.solve_triangular(self._factor, weights, lower=True, trans="T")

    def _solve_feature_weights(self, ridge: float, rank: int) -> np.ndarray:
        """Return w for the first `rank` centers."""
        matrix = self._gram[:rank, :rank].copy(order="F")
        if self._signature is None:
            matrix[np.diag_indices(rank)] += ridge
        else:
            matrix += ridge * self._signature[:rank, :rank]
        return solve_symmetric(matrix, self._rhs[:rank])

    def estimate_approximation_errors(self, ridge: float, coefficients: np.ndarray) -> ApproximationErrors:
        """Estimate how far `coefficients`, the result of `solve(ridge)`, are from the exact solution."""
        gram = self._gram
        if self._signature is None:
            kernel_trace = np.trace(gram)
        else:
            kernel_trace = np.sum((gram + np.tril(gram, -1)) * self._signature)

        half_rank = (len(self.centers) + 1) // 2
        weight_changes = (coefficients.T @ self._factor).T
        weight_changes[:half_rank] -= self._solve_feature_weights(ridge, half_rank)
        squared_changes = [
            abs(change @ blas.dsymv(1.0, gram, change, lower=True)) for change in np.atleast_2d(weight_changes.T)
        ]
        return ApproximationErrors(
            kernel_error=float(abs(1 - kernel_trace / self.sample_count)),
            rank_error=float(np.sqrt(np.mean(squared_changes) / self.sample_count)),
        )


class PrimalSystem(NystromSystem):
    """Ridge regression for the linear kernel. With the unit vectors as centers, φ = x and the solution is exact."""

    def _select_centers(
        self, inputs: np.ndarray, targets: np.ndarray, rank: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        if rank > MAX_RANK:
            raise ValueError(f"a window of the linear kernel holds {rank:,} values; the limit is {MAX_RANK:,}")
        identity = np.eye(rank)
        return identity, identity

    def estimate_approximation_errors(self, ridge: float, coefficients: np.ndarray) -> ApproximationErrors:
        return ApproximationErrors()


RidgeSystem = ExactSystem | NystromSystem


def build_system(kernel: Kernel, inputs: np.ndarray, targets: np.ndarray, rank: int | None, seed: int) -> RidgeSystem:
    """Return an empty system that suits these samples, with at most `rank` centers if that is given."""
    if not isinstance(kernel, StationaryKernel):
        return PrimalSystem(kernel, inputs, targets, inputs.shape[1], seed)
    if len(inputs) <= (rank or MAX_EXACT_SAMPLES):
        return ExactSystem(kernel, inputs, targets)
    if rank is None:
        rank = round(kernel.default_rank * np.clip(np.sqrt(len(inputs) / FULL_RANK_SAMPLES), 0.7, 1))
    return NystromSystem(kernel, inputs, targets, rank, seed)


def _factorize_indefinite(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return L and S in `matrix` = L S Lᵀ, where L is lower triangular and S has the eigenvalues ±1."""
    eigenvalues, eigenvectors = linalg.eigh(matrix, driver="evd")
    roundoff = _estimate_roundoff(eigenvalues)
    rotation, upper = linalg.qr((eigenvectors * np.sqrt(np.abs(eigenvalues) + roundoff)).T)
    signs = np.where(eigenvalues < -roundoff, -1, 1)
    return upper.T, (rotation.T * signs) @ rotation


def _count_leading_centers(factor: np.ndarray) -> int:
    """Count the centers to eliminate before the Schur complement of `factor` @ `factor`.T is well conditioned."""
    rank = len(factor)
    # Entry i of each array describes the complement that holds the last i + 1 centers.
    pivots = factor.diagonal()[::-1] ** 2
    min_pivots = np.minimum.accumulate(pivots)
    mean_diagonals = np.cumsum(np.einsum("ij,ij->j", factor, factor)[::-1]) / np.arange(1, rank + 1)
    typical_pivot = np.median(pivots[: rank // 4 + 1])
    is_well_conditioned = mean_diagonals <= MAX_TRAILING_PIVOT_RATIO * np.sqrt(min_pivots * typical_pivot)
    trailing_count = int(np.logical_and.accumulate(is_well_conditioned).sum())
    return max(1, rank - trailing_count)
