"""The expansion of the bath correlation function C(t) in a few decaying modes.

In Laplace space, with a sum over the Matsubara frequencies ν = 2πk/β for k = 1, 2, …,

    C(s) = [2λ/β − iλγ + Σ g s / (s + ν)] / (s + γ),    g = 4λγ / (β (ν + γ)).

This form is not singular where γ equals a Matsubara frequency. The sum is compressed by a Galerkin projection on the
dominant singular vectors of its frequency response (proper orthogonal decomposition), which keeps every rate positive.
Times are in units of t_max, so no frequency below 1 is resolved.
"""

from typing import NamedTuple

import numpy as np

from .spin_boson import SpinBoson

QUADRATURE_ERROR = 1e-12  # the relative error of `compute_matsubara_quadrature`
QUADRATURE_GROWTH_RATE = 0.3  # that error falls as exp(−π² / QUADRATURE_GROWTH_RATE)
N_UNIFORM_NODES = 105  # and as exp(−QUADRATURE_GROWTH_RATE × N_UNIFORM_NODES)
SAMPLES_PER_DECADE = 2
MAX_FREQUENCY_FACTOR = 1e6  # times the problem's fastest rate; the effect of noise falls as its inverse square


class BathExpansion(NamedTuple):
    """C(t) = uᵀ exp(−A t) v, where A is diag(rates) plus `couplings` in its first row. Each field is (n_modes,).

    For a HEOM with a non-diagonal A, see Ikeda and Scholes, J. Chem. Phys. 152, 204101 (2020).
    """

    rates: np.ndarray
    couplings: np.ndarray  # of each mode to the first, the Drude mode
    u: np.ndarray
    v: np.ndarray
    magnitudes: np.ndarray  # each mode's contribution to |C|, from which the hierarchy's truncation is chosen


def compute_matsubara_quadrature(max_offset: float) -> tuple[np.ndarray, np.ndarray]:
    """Compute nodes and weights for the sum over k = 1, 2, … of 1 / ((k + a)(k + b)), for |a|, |b| ≤ `max_offset`.

    At large k the sum equals an integral, whose variable may be changed. So the nodes start as the integers
    and then grow geometrically, and their number is logarithmic in `max_offset`.
    """
    n_geometric_nodes = np.log(10 * max_offset / QUADRATURE_ERROR) / QUADRATURE_GROWTH_RATE
    index = np.arange(1, N_UNIFORM_NODES + n_geometric_nodes)
    geometric_term = np.exp(QUADRATURE_GROWTH_RATE * (index - N_UNIFORM_NODES))
    return index + geometric_term, 1 + QUADRATURE_GROWTH_RATE * geometric_term


class CompressedBath:
    """The Matsubara terms of the bath of `system`, in a basis ordered by decreasing effect on the system.

    `truncation_errors[r]` estimates the effect of keeping only the first r basis vectors. An error in the noise at
    the system's own frequency changes a relaxation rate, so its effect grows over `accumulation_time`.
    """

    def __init__(self, system: SpinBoson, accumulation_time: float = 0) -> None:
        self.system = system
        lam, gamma, beta = system.lam, system.gamma, system.beta
        system_frequency = system.splitting + 1
        matsubara_spacing = 2 * np.pi / beta
        max_rate = max(system_frequency, gamma, matsubara_spacing)
        nodes, weights = compute_matsubara_quadrature(max_rate / matsubara_spacing)
        nu = matsubara_spacing * nodes
        sqrt_g = np.sqrt(4 * lam * gamma * weights / (beta * (nu + gamma)))

        # Sample the response at the system's frequency, and then on a logarithmic grid.
        exponents = np.arange(0, np.log10(MAX_FREQUENCY_FACTOR * max_rate), 1 / SAMPLES_PER_DECADE)
        s = 1j * np.r_[system_frequency, 10**exponents]
        sample_weights = np.abs(s / ((s + gamma) * (s + system_frequency)))
        sample_weights[0] *= system_frequency * accumulation_time
        energy_norm_weights = np.sqrt(nu + system_frequency)[:, None]
        responses = energy_norm_weights * sqrt_g[:, None] / (s + nu[:, None]) * np.sqrt(sample_weights)
        basis, singular_values, _ = np.linalg.svd(np.hstack([responses.real, responses.imag]), full_matrices=False)

        self._nu = nu
        self._sqrt_g = sqrt_g
        self._basis = basis / energy_norm_weights
        self.truncation_errors = np.cumsum(singular_values[::-1] ** 2)[::-1]

    def build_expansion(self, rank: int) -> BathExpansion:
        """Build the expansion in the Drude mode, of rate γ, and `rank` modes that replace the Matsubara terms."""
        lam, gamma, beta = self.system.lam, self.system.gamma, self.system.beta
        basis = np.linalg.qr(self._basis[:, :rank])[0]
        # Diagonalise the projected diag(ν) by an SVD of its square root, which keeps the small eigenvalues accurate.
        _, sqrt_rates, rotation = np.linalg.svd(np.sqrt(self._nu)[:, None] * basis, full_matrices=False)
        rates = sqrt_rates**2
        g = (self._sqrt_g @ basis @ rotation.T) ** 2

        # Near γ, partial fractions would give two large terms that cancel, so such a mode couples to the Drude mode.
        is_coupled = np.abs(rates - gamma) < gamma / 2
        residues = g * rates / np.where(is_coupled, np.inf, rates - gamma)
        drude_amplitude = 2 * lam / beta - 1j * lam * gamma + np.sum(g - residues)
        amplitudes = np.r_[drude_amplitude, np.where(is_coupled, g, residues)]
        scale = np.sqrt(np.abs(amplitudes)) + 1e-100  # nonzero even if λ = 0
        return BathExpansion(
            rates=np.r_[gamma, rates],
            couplings=np.r_[0, is_coupled * rates * scale[1:] / scale[0]],
            u=scale * np.r_[True, ~is_coupled],
            v=amplitudes / scale,
            magnitudes=np.abs(amplitudes),
        )
