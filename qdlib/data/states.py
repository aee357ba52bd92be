"""Density matrices as real signals, and back.

A state of d levels has d² signals: its populations, then the real parts of ρᵢⱼ for i < j by rows, then their
imaginary parts. Every function works on the last axes, and leaves the others as they are.
"""

from math import isqrt
from typing import Any

import numpy as np

COMPLEX_NAN = complex(np.nan, np.nan)  # NumPy converts NaN to a complex number whose imaginary part is 0
HERMITIAN_TOLERANCE = 1e-5  # relative to the largest element; allows a solver's rounding
TRACE_TOLERANCE = 1e-7  # relative; a smaller drift of the trace is rounding


def count_levels(n_signals: int) -> int:
    """Return the number of levels d of a state with `n_signals` = d² signals."""
    levels = isqrt(n_signals)
    if levels < 2 or levels**2 != n_signals:
        raise ValueError(f"a state of d ≥ 2 levels has d² real signals, got {n_signals}")
    return levels


def list_element_names(levels: int) -> tuple[str, ...]:
    """Return the name of each signal, with the levels counted from 1.

    >>> list_element_names(2)
    ('rho11', 'rho22', 're_rho12', 'im_rho12')
    """
    separator = "_" if levels > 9 else ""
    populations = [f"rho{i}{separator}{i}" for i in range(1, levels + 1)]
    coherences = [f"rho{i + 1}{separator}{j + 1}" for i, j in zip(*np.triu_indices(levels, 1), strict=True)]
    return (*populations, *(f"{part}_{name}" for part in ("re", "im") for name in coherences))


def to_signals(states: np.ndarray) -> np.ndarray:
    """Return the real signals (..., d²) of the Hermitian matrices `states` (..., d, d)."""
    rows, columns = np.triu_indices(states.shape[-1], 1)
    populations = np.diagonal(states, axis1=-2, axis2=-1)
    coherences = states[..., rows, columns]
    return np.concatenate([populations.real, coherences.real, coherences.imag], axis=-1)


def to_states(signals: np.ndarray) -> np.ndarray:
    """Return the Hermitian matrices (..., d, d) with the real `signals` (..., d²)."""
    levels = count_levels(signals.shape[-1])
    diagonal = np.arange(levels)
    rows, columns = np.triu_indices(levels, 1)
    populations, real, imaginary = np.split(signals, [levels, levels + len(rows)], axis=-1)
    states = np.empty((*signals.shape[:-1], levels, levels), dtype=complex)
    states[..., diagonal, diagonal] = populations
    states[..., rows, columns] = real + 1j * imaginary
    states[..., columns, rows] = real - 1j * imaginary
    return states


def compute_trace(signals: np.ndarray) -> np.ndarray:
    """Return the trace (...) of each state in `signals` (..., d²)."""
    return signals[..., : count_levels(signals.shape[-1])].sum(axis=-1)


def has_constant_trace(signals: np.ndarray) -> np.ndarray:
    """Test whether the trace of each trajectory in `signals` (..., t, d²) is constant, up to noise and rounding."""
    traces = compute_trace(signals)
    # The increments of white noise exceed its standard deviation; those of a drift do not.
    rms_increment = np.sqrt(np.nanmean(np.diff(traces) ** 2, axis=-1))
    return np.nanstd(traces, axis=-1) <= 1.5 * rms_increment + TRACE_TOLERANCE * np.abs(traces[..., 0])


def project_onto_simplex(values: np.ndarray, totals: np.ndarray | float) -> np.ndarray:
    """Return the non-negative vectors with sums `totals` (...) that are nearest to `values` (..., n).

    All entries shift by the same amount, and are clipped at zero.
    """
    descending = -np.sort(-values)
    excess = np.cumsum(descending, axis=-1) - np.asarray(totals)[..., None]
    shift = np.max(excess / np.arange(1, values.shape[-1] + 1), axis=-1, keepdims=True)
    return np.maximum(values - shift, 0)


def project_onto_states(signals: np.ndarray, traces: np.ndarray | float | None = None) -> np.ndarray:
    """Project `signals` (..., d²) onto the positive semidefinite matrices with the given `traces` (...).

    Without `traces`, each matrix keeps its own. The eigenvalues are projected onto a simplex.
    """
    eigenvalues, vectors = np.linalg.eigh(to_states(signals))
    target_traces = np.maximum(compute_trace(signals) if traces is None else traces, 0)
    weights = project_onto_simplex(eigenvalues, target_traces)
    return to_signals((vectors * weights[..., None, :]) @ vectors.conj().swapaxes(-1, -2))


def _convert_qobj(state: Any) -> np.ndarray:
    """Return the ket (d, 1) or the density matrix (d, d) that a QuTiP object represents."""
    array = state.full()
    if state.type == "operator-ket":  # QuTiP stacks the columns
        return array.reshape(isqrt(array.size), -1, order="F")
    if state.type not in ("ket", "oper"):
        raise ValueError(f"states must be QuTiP objects of type ket, oper or operator-ket, got {state.type}")
    return array


def _to_dense(states: Any) -> Any:
    """Replace each QuTiP object in the nested lists `states` by its array."""
    if hasattr(states, "full"):
        return _convert_qobj(states)
    is_nested = isinstance(states, list | tuple) or getattr(states, "dtype", None) == np.dtype(object)
    return [_to_dense(state) for state in states] if is_nested else states


def to_density_matrices(states: Any, n_times: int) -> np.ndarray:
    """Convert the density matrices or kets of 1 or n trajectories, as arrays or QuTiP objects, to (n, t, d, d)."""
    dense = _to_dense(states)
    array = np.asarray(dense, dtype=complex)
    if np.ma.is_masked(dense):
        array = np.where(dense.mask, np.nan, array)
    shape = array.shape
    holds_matrices = array.ndim > 2 and shape[-3:] == (n_times, shape[-1], shape[-1])
    if not holds_matrices:
        kets = array[..., 0] if shape[-1:] == (1,) else array
        array = kets[..., :, None] * kets[..., None, :].conj() if kets.ndim else kets
    if array.ndim not in (3, 4) or array.shape[-3] != n_times or array.shape[-1] < 2:
        raise ValueError(
            f"states must be density matrices ({n_times}, d, d) or kets ({n_times}, d) of d ≥ 2 levels, "
            f"one for each time, or n trajectories of them; got shape {shape}"
        )
    array = np.where(np.isnan(array) | np.isnan(array).swapaxes(-1, -2), COMPLEX_NAN, array)
    finite = np.where(np.isfinite(array), array, 0)
    asymmetry = np.abs(finite - finite.conj().swapaxes(-1, -2)).max(initial=0)
    if asymmetry > HERMITIAN_TOLERANCE * np.abs(finite).max(initial=0):
        raise ValueError(f"density matrices must be Hermitian, but ρ − ρ† reaches {asymmetry:.3g}")
    return array if array.ndim == 4 else array[None]
