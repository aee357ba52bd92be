"""Successively finer truncations of the bath expansion and the hierarchy. Times are in units of t_max."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from .bath import QUADRATURE_ERROR, BathExpansion, CompressedBath
from .hierarchy import MAX_MODES, select_ado_indices
from .spin_boson import SpinBoson

MAX_ADOS = 8000
MAX_TRUNCATIONS = 7
MAX_INITIAL_TOLERANCE = 1e-3  # a larger tol starts here too, since coarser solutions give unreliable error estimates
# These trade speed against the reliability of the error estimate, which `python -m benchmarks.solver_error` measures.
ADO_THRESHOLD_FRACTION = 0.01  # of tol, for each of the many discarded ADOs
ACCUMULATION_TIME_FRACTION = 0.06  # of the relaxation time; an error in a rate accumulates for this long
MAX_ADO_ERROR_FRACTION = 0.7  # of tol; a truncation that discards more is unlikely to converge, so it is not solved
ADO_REFINEMENT_FACTOR = 20  # each refinement divides the ADO threshold by this
BATH_REFINEMENT_FACTOR = 5  # and the error of the bath expansion by at least this


class Truncation(NamedTuple):
    """A bath expansion, the multi-indices (n_ados, n_modes) of the kept ADOs, and the estimated error of both."""

    expansion: BathExpansion
    ado_indices: np.ndarray
    error: float


def estimate_relaxation_time(system: SpinBoson) -> float:
    """Estimate how long an error in a rate can accumulate: the longer golden-rule decay time, and at most 1."""
    frequencies = np.array([1, system.splitting + 1])
    spectral_density = 2 * system.lam * system.gamma * frequencies / (frequencies**2 + system.gamma**2)
    dephasing_rate, transition_rate = 2 * spectral_density / np.tanh(system.beta * frequencies / 2)
    mixing = (2 * system.delta / frequencies[1]) ** 2  # the fraction of σz that is off-diagonal in the eigenbasis of H
    coherence_time = 1 / (1 + mixing * transition_rate / 2 + (1 - mixing) * dephasing_rate)
    population_time = mixing / (1 + mixing * transition_rate)
    return max(coherence_time, population_time)


def _generate_refinements(system: SpinBoson, tol: float) -> Iterator[Truncation]:
    """Yield successively finer truncations, until one would exceed MAX_MODES, MAX_ADOS or MAX_TRUNCATIONS."""
    accumulation_time = ACCUMULATION_TIME_FRACTION * estimate_relaxation_time(system)
    max_rate = 2 * (system.gamma + system.splitting)  # two quanta of the Drude mode and of the system
    bath = CompressedBath(system, accumulation_time)
    ado_threshold = ADO_THRESHOLD_FRACTION * tol
    bath_tolerance = tol
    for refinement in range(MAX_TRUNCATIONS):
        rank = max(1, int(np.sum(bath.truncation_errors > bath_tolerance)))
        if rank >= min(MAX_MODES, len(bath.truncation_errors)):
            return
        expansion = bath.build_expansion(rank)
        bath_error = bath.truncation_errors[rank]
        while True:
            selection = select_ado_indices(expansion, ado_threshold, MAX_ADOS, accumulation_time, max_rate)
            if selection is None:
                return
            ado_indices, ado_error = selection
            if refinement == 0 or ado_error <= MAX_ADO_ERROR_FRACTION * tol:
                break
            ado_threshold /= 2
        yield Truncation(expansion, ado_indices, ado_error + bath_error + QUADRATURE_ERROR)
        ado_threshold /= ADO_REFINEMENT_FACTOR
        bath_tolerance = bath_error / BATH_REFINEMENT_FACTOR


def generate_truncations(system: SpinBoson, tol: float) -> Iterator[Truncation]:
    """Yield the truncations within the size limits, or none if there is only one: an error estimate needs two."""
    refinements = _generate_refinements(system, min(tol, MAX_INITIAL_TOLERANCE))
    first_two = list(islice(refinements, 2))
    if len(first_two) == 2:
        yield from first_two
        yield from refinements
