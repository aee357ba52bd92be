"""The HEOM solver's true error, on random systems whose dynamics are known in closed form.

Run `python -m benchmarks.solver_error [COUNT]` after changing any constant in `qdlib/physics`.
"""

import sys
import time
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.special import digamma

import qdlib as qd
from qdlib.physics.heom import solve_to_tolerance

FIRST_SEED = 20_000  # the solver's constants were chosen on lower seeds
N_TIMES = 41
N_TALBOT_NODES = 20  # gives about twelve digits


class AnalyticSolution(NamedTuple):
    """A system, evenly spaced times (n_times,) from zero, and the true Bloch vector (3, n_times)."""

    system: qd.SpinBoson
    times: np.ndarray
    spin: np.ndarray


def draw_log_uniform(rng, min_exponent, max_exponent):
    return 10 ** rng.uniform(min_exponent, max_exponent)


def create_time_grid(t_max):
    return np.linspace(0, t_max, N_TIMES)


def compute_noise_transform(system, s):
    """Compute the Laplace transform of Re C(t) at `s`, with the Matsubara sum in closed form."""
    lam, gamma, beta = system.lam, system.gamma, system.beta
    matsubara_sum = digamma(1 + beta * s / (2 * np.pi)) - digamma(1 + beta * gamma / (2 * np.pi))
    return (2 * lam / beta + 2 * lam * gamma / np.pi * s * matsubara_sum / (s - gamma)) / (s + gamma)


def compute_decoherence_function(system, times):
    """Compute four times the double time integral of Re C at `times` > 0, by Talbot's inverse Laplace transform."""
    angles = np.pi * np.arange(1, N_TALBOT_NODES) / N_TALBOT_NODES
    cotangents = 1 / np.tan(angles)
    contour = 0.4 * N_TALBOT_NODES * np.r_[1, angles * (cotangents + 1j)]
    weights = 0.4 * np.exp(contour) * np.r_[0.5, 1 + 1j * (angles + (angles * cotangents - 1) * cotangents)]
    s = contour / times[:, None]
    return (4 * compute_noise_transform(system, s) / s**2 @ weights).real / times


def solve_pure_dephasing(system, times):
    """Solve a system with Δ = 0 from ⟨σx⟩ = 1: the coherence rotates and decays, for any bath."""
    decoherence = np.r_[0, compute_decoherence_function(system, times[1:])]
    coherence = np.exp(2j * system.epsilon * times - decoherence)
    return AnalyticSolution(system, times, np.array([coherence.real, coherence.imag, np.zeros_like(times)]))


def compute_precession(fields, times, initial=(0, 0, 1)):
    """Compute the Bloch vectors (3, n_times, n) from `initial` under H = field · σ for each of `fields` (3, n)."""
    magnitudes = np.linalg.norm(fields, axis=0)
    axes = (fields / magnitudes)[:, None]
    angles = 2 * np.outer(times, magnitudes)
    initial_spin = np.array(initial, float)[:, None, None]
    parallel = axes * np.sum(axes * initial_spin, axis=0)
    return parallel + (initial_spin - parallel) * np.cos(angles) + np.cross(axes, initial_spin, axis=0) * np.sin(angles)


def draw_pure_dephasing(rng):
    """Draw any bath with Δ = 0, and a t_max between 1/30 and 30 times the coherence time."""
    lam = draw_log_uniform(rng, -6, 3)
    gamma = draw_log_uniform(rng, -4, 7)
    beta = draw_log_uniform(rng, -5, 7)
    epsilon = rng.choice([0, draw_log_uniform(rng, -3, 2)])
    system = qd.SpinBoson(epsilon=epsilon, delta=0, lam=lam, gamma=gamma, beta=beta)
    trial_times = np.geomspace(1e-6, 1e6, 50)
    coherence_time = trial_times[np.abs(compute_decoherence_function(system, trial_times) - 1).argmin()]
    return solve_pure_dephasing(system, create_time_grid(coherence_time * draw_log_uniform(rng, -1.5, 1.5)))


def draw_static_disorder(rng):
    """Draw a hot, static bath, which is equivalent to a Gaussian distribution of ε with variance 2λ/β."""
    epsilon = draw_log_uniform(rng, -3, 2)
    disorder_std = draw_log_uniform(rng, -5, 2)
    beta = draw_log_uniform(rng, -13, -11)
    times = create_time_grid(min(draw_log_uniform(rng, -2, 0.5) / disorder_std, 1e4))
    gamma = draw_log_uniform(rng, -30, -15)
    system = qd.SpinBoson(epsilon=epsilon, lam=disorder_std**2 * beta / 2, gamma=gamma, beta=beta)
    nodes = np.linspace(-8, 8, 8001)
    fields = np.array([np.ones_like(nodes), np.zeros_like(nodes), epsilon + disorder_std * nodes])
    spin = np.average(compute_precession(fields, times), axis=-1, weights=np.exp(-(nodes**2) / 2))
    return AnalyticSolution(system, times, spin)


def draw_weak_coupling(rng):
    """Draw a bath so weak that the excited eigenstate of H relaxes by the golden rule, to within about 1e-7."""
    epsilon = draw_log_uniform(rng, -2, 1)
    gamma = draw_log_uniform(rng, -1, 3)
    beta = draw_log_uniform(rng, -2, 6)
    times = create_time_grid(draw_log_uniform(rng, 2, 6))
    lam = 1e-8 * min(1, gamma) * min(1, beta * gamma, beta)
    system = qd.SpinBoson(epsilon=epsilon, lam=lam, gamma=gamma, beta=beta)
    energy = np.hypot(epsilon, 1)
    spectral_density = 4 * lam * gamma * energy / (4 * energy**2 + gamma**2)
    equilibrium = -np.tanh(beta * energy)
    relaxation_rate = -2 * spectral_density / (energy**2 * equilibrium)
    polarization = equilibrium + (1 - equilibrium) * np.exp(-relaxation_rate * times)
    return AnalyticSolution(system, times, np.outer([1 / energy, 0, epsilon / energy], polarization))


FAMILIES = {
    "pure dephasing": draw_pure_dephasing,
    "static disorder": draw_static_disorder,
    "weak coupling": draw_weak_coupling,
}


def draw_problem(family, seed):
    """Draw an analytic solution from the family named `family`, and a tolerance from 1e-6 to 1e-3."""
    rng = np.random.default_rng(seed)
    expected = FAMILIES[family](rng)
    return expected, 10.0 ** -rng.integers(3, 7)


def measure_error(expected, tol):
    """Return the solver's maximum error against the analytic solution `expected`, or raise `qd.ConvergenceError`."""
    system, times, spin = expected
    solution = solve_to_tolerance(system, times[1], len(times), tol, spin[:, 0])[-1]
    return np.abs(solution.spin - spin).max()


def measure_family(family, problem_count):
    """Return the error / tol of each solved problem, and the maximum CPU time of any problem in seconds."""
    error_ratios = []
    max_seconds = 0
    for seed in range(FIRST_SEED, FIRST_SEED + problem_count):
        start_time = time.process_time()
        expected, tol = draw_problem(family, seed)
        with suppress(qd.ConvergenceError):
            error_ratios.append(measure_error(expected, tol) / tol)
        max_seconds = max(max_seconds, time.process_time() - start_time)
    return error_ratios, max_seconds


def main(problem_count):
    print("| Family | Solved | Rejected | Above `tol` | Largest error / `tol` | Slowest (s) |")
    print("|---|---|---|---|---|---|")
    for family in FAMILIES:
        error_ratios, max_seconds = measure_family(family, problem_count)
        solved_count = len(error_ratios)
        violation_count = sum(not ratio <= 1 for ratio in error_ratios)  # NaN counts too
        print(
            f"| {family} | {solved_count} | {problem_count - solved_count} | {violation_count} "
            f"| {max(error_ratios):.2f} | {max_seconds:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 600)
