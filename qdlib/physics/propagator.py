"""exp(Lt)ρ₀ at evenly spaced times from 0 to 1, by the shift-invert Arnoldi method with one sparse LU factorisation.

The Krylov subspace of (1 − hL)⁻¹, where h is the shift, resolves the slow modes first. So the cost depends neither on
the stiffness of L nor on the number of time steps.
See van den Eshof and Hochbruck, SIAM J. Sci. Comput. 27, 1438 (2006).
"""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

MAX_KRYLOV_DIMENSION = 400
FIRST_CHECK_DIMENSION = 16  # where convergence is first tested
RESIDUAL_DIVISOR = 10  # most of the residual never reaches the reduced density matrix
TIME_BLOCK_SIZE = 256
BREAKDOWN_TOLERANCE = 1e-13  # a new Arnoldi vector of smaller norm is rounding error: the subspace is invariant
MACHINE_EPSILON = np.finfo(float).eps


def propagate_spin(
    liouvillian: sparse.csc_array, initial_spin: np.ndarray, n_times: int, shift: float, tol: float
) -> tuple[np.ndarray, float]:
    """Return the Bloch vector (3, n_times) that starts at `initial_spin` (3,), and its estimated error.

    The error exceeds `tol` if MAX_KRYLOV_DIMENSION or rounding prevents convergence.
    """
    size = liouvillian.shape[0]
    shifted = sparse.eye_array(size, format="csc") - shift * liouvillian
    lu = splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.01, options={"SymmetricMode": True})
    basis = np.empty((MAX_KRYLOV_DIMENSION + 1, size))
    hessenberg = np.zeros((MAX_KRYLOV_DIMENSION + 1, MAX_KRYLOV_DIMENSION))
    initial_norm = np.sqrt(1 + initial_spin @ initial_spin)
    basis[0] = np.r_[1, initial_spin, np.zeros(size - 4)] / initial_norm
    spin = np.full((3, n_times), np.inf)
    next_check = FIRST_CHECK_DIMENSION
    for dimension in range(1, MAX_KRYLOV_DIMENSION + 1):
        vector = lu.solve(basis[dimension - 1])
        for _ in range(2):  # Gram–Schmidt with reorthogonalisation
            overlaps = basis[:dimension] @ vector
            vector -= overlaps @ basis[:dimension]
            hessenberg[:dimension, dimension - 1] += overlaps
        norm = np.linalg.norm(vector)
        hessenberg[dimension, dimension - 1] = norm
        is_invariant = norm < BREAKDOWN_TOLERANCE
        if is_invariant or dimension == next_check:
            previous_spin = spin
            output_matrix = initial_norm * basis[:dimension, 1:4].T
            with np.errstate(all="ignore"):  # a spurious growing mode overflows, and then fails the convergence test
                spin, residual, rounding_error = _propagate_in_subspace(
                    output_matrix, hessenberg[: dimension + 1, :dimension], shift, n_times
                )
                change = 0 if is_invariant else np.abs(spin - previous_spin).max()
            # The change alone can stagnate while one slow mode among many is still unresolved.
            error = change + residual / RESIDUAL_DIVISOR
            next_check += max(6, dimension // 5)
            if is_invariant or error < tol or next_check > MAX_KRYLOV_DIMENSION:
                break
        basis[dimension] = vector / norm
    return spin, error + rounding_error


def _propagate_in_subspace(
    output_matrix: np.ndarray, hessenberg: np.ndarray, shift: float, n_times: int
) -> tuple[np.ndarray, float, float]:
    """Propagate the first basis vector of the Krylov subspace whose Arnoldi matrix is `hessenberg` (m + 1, m).

    Return `output_matrix` (3, m) times the state (m, n_times), the time integral of the residual's norm, and an
    estimate of the rounding error.
    """
    inverse = np.linalg.inv(hessenberg[:-1])
    projected_liouvillian = (np.eye(len(inverse)) - inverse) / shift
    residual_row = inverse[-1] * hessenberg[-1, -1] / shift
    dt = 1 / (n_times - 1)

    # Reach a long step by scaling and squaring, so that the residual before the first output time counts too.
    n_squarings = max(0, int(np.log2(dt / shift)))
    propagator = linalg.expm(projected_liouvillian * dt / 2**n_squarings)
    residual = 0.0
    for n_remaining in range(n_squarings, 0, -1):
        residual += abs(residual_row @ propagator[:, 0]) * dt / 2**n_remaining
        propagator = propagator @ propagator

    outputs = _compute_outputs(np.vstack([output_matrix, residual_row]), propagator, n_times)
    residual += np.abs(outputs[-1, 1:]).sum() * dt
    rounding_error = MACHINE_EPSILON * (np.linalg.norm(projected_liouvillian, 1) + 1 / shift)
    return outputs[:-1], residual, rounding_error


def _compute_outputs(output_matrix: np.ndarray, propagator: np.ndarray, n_times: int) -> np.ndarray:
    """Compute `output_matrix` (n_outputs, m) times the first column of `propagator`ᵏ (m, m), for k < `n_times`.

    The times are processed in blocks, so that memory grows only with the result (n_outputs, n_times).
    """
    states = np.eye(len(propagator), 1)
    while states.shape[1] < min(n_times, TIME_BLOCK_SIZE):
        states = np.hstack([states, propagator @ states])
        propagator = propagator @ propagator
    blocks = []
    for _ in range(0, n_times, states.shape[1]):
        blocks.append(output_matrix @ states)
        output_matrix = output_matrix @ propagator
    return np.hstack(blocks)[:, :n_times]
