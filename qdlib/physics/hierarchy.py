"""The hierarchical equations of motion as one real, sparse Liouvillian in the Pauli basis.

An auxiliary density operator (ADO) has a multi-index n, with one occupation for each mode of the bath expansion, and
four components (1, x, y, z). With ladder operators aⱼ on n, Φ = −i[σz, ·] and Θ = {σz, ·}, the Liouvillian is

    −i[H, ·] − Σ Aⱼₖ aⱼ†aₖ + Σ (uⱼ aⱼ + Re vⱼ aⱼ†) Φ + Σ Im vⱼ aⱼ† Θ.

The tier of an ADO is Σ nⱼ, and its children are the ADOs n + eⱼ. Times are in units of t_max.
See Tanimura and Kubo, J. Phys. Soc. Jpn. 58, 101 (1989), and Ikeda and Scholes, J. Chem. Phys. 152, 204101 (2020).
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from .bath import BathExpansion
from .spin_boson import SpinBoson

MAX_MODES = 64
# The hash of a multi-index n is n · _HASH_WEIGHTS. It is linear, so a neighbour's hash takes one addition.
_HASH_WEIGHTS = np.random.default_rng(0).integers(2**54, size=MAX_MODES)

# Superoperators on the four components of one ADO, as (row, column, value).
Superoperator = Sequence[tuple[int, int, float]]
TRACE, X, Y, Z = range(4)
IDENTITY = [(component, component, 1.0) for component in range(4)]
COMMUTATOR_X = [(Y, Z, -2.0), (Z, Y, 2.0)]  # −i[σx, ·]
COMMUTATOR_Z = [(X, Y, -2.0), (Y, X, 2.0)]  # Φ
ANTICOMMUTATOR_Z = [(TRACE, Z, 2.0), (Z, TRACE, 2.0)]  # Θ
DOUBLE_COMMUTATOR_Z = [(X, X, -4.0), (Y, Y, -4.0)]  # Φ²


def _estimate_child_decay_rates(expansion: BathExpansion, ado_indices: np.ndarray) -> np.ndarray:
    """Estimate the decay rate (n_ados, n_modes) of each child. The loss to deeper tiers is a continued fraction."""
    rate = (ado_indices @ expansion.rates)[:, None] + expansion.rates + 1  # t_max cuts off any slower decay
    squared_coupling = (ado_indices @ expansion.magnitudes)[:, None] + 2 * expansion.magnitudes
    return rate / 2 + np.sqrt(rate**2 / 4 + 4 * squared_coupling)


def select_ado_indices(
    expansion: BathExpansion, threshold: float, max_ados: int, accumulation_time: float, max_rate: float
) -> tuple[np.ndarray, float] | None:
    """Select, tier by tier, the ADOs whose estimated effect exceeds `threshold`. Tier 1 is always kept.

    Discarding an ADO changes the state by its squared amplitude. It also changes a relaxation rate by that times
    its own decay rate, an error that grows over `accumulation_time`. Decay rates are capped at `max_rate`,
    above which the terminator of `build_liouvillian` compensates for the ADO.

    Return the multi-indices (n_ados, n_modes) and the total effect of the discarded ADOs, or None if there
    would be more than `max_ados`.
    """
    n_modes = len(expansion.rates)
    hash_weights = _HASH_WEIGHTS[:n_modes]
    unit_vectors = np.eye(n_modes, dtype=np.int64)
    tier = np.zeros((1, n_modes), dtype=np.int64)
    amplitudes: np.ndarray = np.ones(1)
    tiers = []
    n_ados = 0
    truncation_error = 0.0
    while len(tier):
        tiers.append(tier)
        n_ados += len(tier)
        if n_ados > max_ados:
            return None

        # A child's amplitude is the sum of the contributions of its parents.
        couplings = np.sqrt(4 * expansion.magnitudes * (tier + 1))
        contributions = amplitudes[:, None] * couplings / _estimate_child_decay_rates(expansion, tier)
        child_hashes = (tier @ hash_weights)[:, None] + hash_weights
        _, first_occurrence, child = np.unique(child_hashes, return_index=True, return_inverse=True)
        amplitudes = np.bincount(child.ravel(), contributions.ravel())

        parent, mode = np.divmod(first_occurrence, n_modes)
        rates = np.minimum((tier @ expansion.rates)[parent] + expansion.rates[mode], max_rate)
        effects = amplitudes**2 * np.maximum(1, rates * accumulation_time)
        is_kept = effects > (threshold if len(tiers) > 1 else 0)
        truncation_error += effects[~is_kept].sum()
        tier = tier[parent[is_kept]] + unit_vectors[mode[is_kept]]
        amplitudes = np.minimum(amplitudes[is_kept], 1)
    return np.vstack(tiers), truncation_error


def build_liouvillian(system: SpinBoson, expansion: BathExpansion, ado_indices: np.ndarray) -> sparse.csc_array:
    """Build the matrix L (4 n_ados, 4 n_ados) of dρ/dt = Lρ for the multi-indices `ado_indices` (n_ados, n_modes).

    The first four entries of ρ are the system's reduced density matrix.
    """
    n_ados, n_modes = ado_indices.shape
    hash_weights = _HASH_WEIGHTS[:n_modes]
    hashes = ado_indices @ hash_weights
    hash_order = np.argsort(hashes)
    entries: list[tuple[np.ndarray, ...]] = []

    def find_ados(requested_hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the row of `ado_indices` for each hash, and a mask of those that exist."""
        rows = hash_order[np.searchsorted(hashes, requested_hashes, sorter=hash_order) % n_ados]
        return rows, hashes[rows] == requested_hashes

    def add_blocks(targets: np.ndarray, sources: np.ndarray, weights: np.ndarray, operator: Superoperator) -> None:
        """Add `weights` times `operator`, acting on the ADOs `sources`, to the derivatives of the ADOs `targets`."""
        for row, column, value in operator:
            entries.append((value * weights, 4 * targets + row, 4 * sources + column))

    # Each ADO decays, and evolves under H.
    diagonal = np.arange(n_ados)
    add_blocks(diagonal, diagonal, -ado_indices @ expansion.rates, IDENTITY)
    add_blocks(diagonal, diagonal, np.full(n_ados, system.epsilon), COMMUTATOR_Z)
    add_blocks(diagonal, diagonal, np.full(n_ados, system.delta), COMMUTATOR_X)

    # Parents and children. A discarded child is eliminated adiabatically, so where the Drude mode's child is
    # discarded, a mode that couples to the Drude mode acts on the parent through it.
    child_rows, has_child = find_ados(hashes[:, None] + hash_weights)
    parents, mode = np.nonzero(has_child)
    children = child_rows[has_child]
    ladder_factors = np.sqrt(ado_indices[has_child] + 1)
    child_decay_rates = _estimate_child_decay_rates(expansion, ado_indices)
    indirect_u = -expansion.u[0] * expansion.couplings * (ado_indices[:, :1] + 1) / child_decay_rates[:, :1]
    effective_u = expansion.u + indirect_u * ~has_child[:, :1]
    add_blocks(parents, children, ladder_factors * effective_u[has_child], COMMUTATOR_Z)
    add_blocks(children, parents, ladder_factors * expansion.v.real[mode], COMMUTATOR_Z)
    add_blocks(children, parents, ladder_factors * expansion.v.imag[mode], ANTICOMMUTATOR_Z)

    # The off-diagonal part of A moves one quantum from a coupled mode to the Drude mode.
    target_rows, has_target = find_ados(hashes[:, None] - hash_weights + hash_weights[0])
    sources, mode = np.nonzero(has_target & (ado_indices * expansion.couplings != 0))
    ladder_factors = np.sqrt(ado_indices[sources, mode] * (ado_indices[sources, 0] + 1))
    add_blocks(target_rows[sources, mode], sources, -expansion.couplings[mode] * ladder_factors, IDENTITY)

    # The terminator: each eliminated child dephases its parent.
    dephasing_rates = ~has_child * (ado_indices + 1) * (expansion.u + indirect_u) * expansion.v.real / child_decay_rates
    add_blocks(diagonal, diagonal, dephasing_rates.sum(axis=1), DOUBLE_COMMUTATOR_Z)

    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    is_nonzero = values != 0
    size = 4 * n_ados
    return sparse.csc_array((values[is_nonzero], (rows[is_nonzero], columns[is_nonzero])), shape=(size, size))
