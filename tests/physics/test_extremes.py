"""The solver over many orders of magnitude of every parameter. Each case states whether it is solved or rejected."""

import re
import tracemalloc

import numpy as np
import pytest

import qdlib as qd
from benchmarks.solver_error import (
    FAMILIES,
    compute_precession,
    create_time_grid,
    draw_log_uniform,
    draw_problem,
    measure_error,
    solve_pure_dephasing,
)
from qdlib.physics.heom import solve_to_tolerance

# Among the first 30 seeds of each family, the problems that exceed the solver's limits.
REJECTED_SEEDS = {
    "pure dephasing": {4, 7, 8, 9, 12, 14, 19, 21},
    "static disorder": {9, 14, 17, 21, 25},
    "weak coupling": set(),
}
# Among the systems of `draw_extreme_systems`, those that are solved, by the source of their expected dynamics.
NEGLIGIBLE_BATH_INDICES = {0, 2, 4, 5, 8, 14, 17, 20, 21, 22, 25, 27, 33, 41, 42, 44, 47, 48, 51, 56, 59, 61, 64, 72}
NEGLIGIBLE_BATH_INDICES |= {76, 79, 82, 84, 88, 96, 99, 103, 110, 117}
NEGLIGIBLE_TUNNELLING_INDICES = {9, 28, 32, 66, 69, 70, 71, 87, 93}
WEAK_COUPLING_INDICES = {68, 115}
INITIAL_SPIN = (0.6, 0, 0.8)


@pytest.mark.parametrize("seed", range(30))
@pytest.mark.parametrize("family", FAMILIES)
def test_analytic_limits(family, seed):
    expected, tol = draw_problem(family, seed)
    if seed in REJECTED_SEEDS[family]:
        with pytest.raises(qd.ConvergenceError):
            measure_error(expected, tol)
    else:
        assert measure_error(expected, tol) <= tol


@pytest.mark.slow
def test_coincidental_agreement_does_not_signal_convergence():
    # The two truncations within the size limits differ by 0.7 tol, but the finer one has a true error of 1.15 tol.
    expected, _ = draw_problem("pure dephasing", 10179)
    with pytest.raises(qd.ConvergenceError, match="does not converge"):
        measure_error(expected, tol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "tol"), [(10179, 1e-5), (10352, 1e-6)])
def test_slowly_converging_cold_baths_are_solved_within_tolerance(seed, tol):
    expected, _ = draw_problem("pure dephasing", seed)
    assert measure_error(expected, tol) <= tol


def draw_extreme_systems():
    """Draw 120 pairs of a system and a time step, with values from 1e-300 to 1e300."""
    rng = np.random.default_rng(2)
    for _ in range(120):
        max_exponents = rng.choice([1, 3, 20, 300], 6)
        epsilon, delta, lam, gamma, beta, dt = (draw_log_uniform(rng, -limit, limit) for limit in max_exponents)
        epsilon, delta = rng.choice([-1, 0, 1], 2) * [epsilon, delta]
        yield qd.SpinBoson(epsilon=epsilon, delta=delta, lam=lam, gamma=gamma, beta=beta), dt


def solve_first_tier_with_qutip(system, times):
    """Solve a cold, weakly coupled system, which needs many Matsubara terms but only one tier, to within 5e-4."""
    import qutip
    from qutip.solver.heom import DrudeLorentzBath, HEOMSolver

    pauli = [qutip.sigmax(), qutip.sigmay(), qutip.sigmaz()]
    bath = DrudeLorentzBath(pauli[2], system.lam, system.gamma, T=1 / system.beta, Nk=300)
    _, terminator = bath.terminator()
    liouvillian = qutip.liouvillian(system.epsilon * pauli[2] + system.delta * pauli[0]) + terminator
    options = {"progress_bar": "", "nsteps": 10**6, "rtol": 1e-8, "atol": 1e-10}
    initial_state = (1 + sum(value * matrix for value, matrix in zip(INITIAL_SPIN, pauli, strict=True))) / 2
    solver = HEOMSolver(liouvillian, bath, max_depth=1, options=options)
    return np.real(solver.run(initial_state, times, e_ops=pauli).expect)


def compute_expected_spin(index, system, times):
    """Compute the Bloch vector (3, n_times) of the extreme system number `index`, without qdlib's solver."""
    if index in NEGLIGIBLE_BATH_INDICES:
        t_max = times[-1]
        field = np.array([system.delta * t_max, 0, system.epsilon * t_max + 1e-100])  # nonzero, so it has an axis
        return compute_precession(field[:, None], times / t_max, INITIAL_SPIN)[..., 0]
    if index in NEGLIGIBLE_TUNNELLING_INDICES:
        x, y, _ = INITIAL_SPIN[0] * solve_pure_dephasing(system, times).spin
        return np.array([x, y, np.full_like(times, INITIAL_SPIN[2])])
    return solve_first_tier_with_qutip(system, times)


@pytest.mark.filterwarnings("error")
def test_extreme_parameters():
    solved_indices = NEGLIGIBLE_BATH_INDICES | NEGLIGIBLE_TUNNELLING_INDICES | WEAK_COUPLING_INDICES
    for index, (system, dt) in enumerate(draw_extreme_systems()):
        if index in solved_indices:
            spin = solve_to_tolerance(system, dt, 9, 1e-3, INITIAL_SPIN)[-1].spin
            assert np.abs(spin - compute_expected_spin(index, system, dt * np.arange(9))).max() <= 1e-3, index
            assert np.linalg.norm(spin, axis=0).max() <= 1 + 1e-3, index
        else:
            with pytest.raises(qd.ConvergenceError, match=re.escape(str(system))):
                solve_to_tolerance(system, dt, 9, 1e-3, INITIAL_SPIN)


@pytest.mark.parametrize("seed", range(4))
def test_cold_baths_converge_to_the_zero_temperature_limit(seed):
    rng = np.random.default_rng(seed)
    bath = {"lam": draw_log_uniform(rng, -4, -1.5), "gamma": draw_log_uniform(rng, 0, 3)}
    epsilon = draw_log_uniform(rng, -2, 1)
    systems = [qd.SpinBoson(epsilon=epsilon, beta=beta, **bath) for beta in (1e300, 1e12, 1e6, 1e3, 1)]
    coldest, *cold, warm = qd.simulate(systems, tol=1e-4).values
    assert np.abs(cold - coldest).max() < 1e-4 < np.abs(warm - coldest).max()


def test_zero_temperature_is_solved_at_the_default_tolerance():
    simulation = qd.simulate(qd.SpinBoson(epsilon=1, lam=0.05, gamma=2, beta=1e6), t_max=50)
    assert simulation.values[0, -1] == pytest.approx(-np.sqrt(0.5), abs=0.05)  # close to the ground state of H


@pytest.mark.parametrize("beta", [0.5, 1e6, 1e300])
def test_weak_coupling_relaxes_to_the_thermal_state(beta):
    simulation = qd.simulate(qd.SpinBoson(epsilon=1, lam=1e-4, gamma=2, beta=beta), t_max=3e5, dt=1e4, tol=1e-3)
    assert simulation.values[0, -1] == pytest.approx(-np.tanh(beta * np.sqrt(2)) / np.sqrt(2), abs=1e-3)


@pytest.mark.parametrize(("gamma", "beta"), [(1e6, 1), (1e6, 1e6), (3, 1e6)])
def test_dephasing_by_fast_and_cold_baths(gamma, beta):
    system = qd.SpinBoson(epsilon=1, delta=0, lam=0.05 * max(1, gamma / 100), gamma=gamma, beta=beta)
    assert measure_error(solve_pure_dephasing(system, create_time_grid(20)), tol=1e-3) < 1e-3


def test_slow_decay_is_resolved_among_fast_modes():
    system = qd.SpinBoson(epsilon=26, lam=1.3e-3, gamma=0.04, beta=1e-3)
    expected = qd.simulate(system, t_max=4800, dt=120, tol=1e-7).values[0, -1]
    for dt in 120, 4800:
        assert qd.simulate(system, t_max=4800, dt=dt, tol=1e-4).values[0, -1] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("t_max", [1e13, 1e18, 1e308])
def test_phase_lost_to_rounding_is_rejected(t_max):
    with pytest.raises(qd.ConvergenceError, match="cannot be propagated to t_max"):
        qd.simulate(qd.SpinBoson(epsilon=1, lam=0, gamma=1, beta=1), t_max, dt=t_max / 10)


def test_peak_memory_of_a_million_steps_is_proportional_to_the_result():
    system = qd.SpinBoson(epsilon=1, lam=1, gamma=1, beta=0.1)
    coarse = qd.simulate(system)
    tracemalloc.start()
    fine = qd.simulate(system, dt=2e-5)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.abs(fine.values[:, ::5000] - coarse.values).max() < 1e-5
    assert peak_bytes < 25 * fine.values.nbytes
