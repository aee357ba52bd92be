"""Random open quantum systems of many kinds, on which the training-free forecaster is calibrated and measured.

Each `simulate_KIND` function draws one system from `rng`, and solves it with the QuTiP solver options `options`. The
HEOM hierarchies are shallow, so their trajectories are qualitatively physical but not converged.
"""

import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import qutip as qt
from numpy.random import Generator
from qutip.solver.heom import DrudeLorentzPadeBath, HEOMSolver, UnderDampedBath
from scipy.special import jv

import qdlib as qd

SOLVER_OPTIONS = {"progress_bar": False, "nsteps": 10**6, "atol": 1e-10, "rtol": 1e-8}
SPIN_UP = qt.basis(2, 0).proj()
WAVENUMBER = 2 * np.pi * 2.99792458e-5  # 1/cm in rad/fs
KELVIN = 0.695 * WAVENUMBER  # the thermal energy of 1 K in rad/fs
CACHE_DIRECTORY = Path("runs/zoo")


class Simulation(NamedTuple):
    """The trajectories of one system."""

    times: np.ndarray
    exact: np.ndarray  # states (trajectories, times, d, d), or real signals (trajectories, times, signals)
    noisy: np.ndarray | None = None  # the output of a stochastic solver, which then serves as the history


def sample_log_uniform(rng: Generator, low: float, high: float, size: int | None = None) -> Any:
    """One value, or `size` values, whose logarithm is uniform between those of `low` and `high`."""
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def stack_states(states: Iterable[qt.Qobj]) -> np.ndarray:
    """QuTiP's density matrices as an array (times, d, d)."""
    return np.array([state.full() for state in states])


def build_initial_states(dimension: int, all_initial_states: bool) -> list[qt.Qobj]:
    """The first basis state alone, or `dimension`² pure states that span every initial condition."""
    basis = [qt.basis(dimension, i) for i in range(dimension)]
    if not all_initial_states:
        return [basis[0].proj()]
    superpositions = [
        (basis[i] + phase * basis[j]).unit()
        for i in range(dimension)
        for j in range(i + 1, dimension)
        for phase in (1, 1j)
    ]
    return [ket.proj() for ket in basis + superpositions]


def _solve_heom(
    hamiltonian: qt.Qobj, baths: list, depth: int, times: np.ndarray, options: dict, all_initial_states: bool
) -> Simulation:
    terminators = sum(bath.terminator()[1] for bath in baths if isinstance(bath, DrudeLorentzPadeBath))
    solver = HEOMSolver(qt.liouvillian(hamiltonian) + terminators, baths, max_depth=depth, options=options)
    initial_states = build_initial_states(hamiltonian.shape[0], all_initial_states)
    return Simulation(times, np.array([stack_states(solver.run(state, times).states) for state in initial_states]))


def _build_exciton_model(
    upper_triangle: np.ndarray, reorganization_energy: float, correlation_time: float, temperature: float
) -> tuple[qt.Qobj, list]:
    """A Frenkel exciton Hamiltonian, and a Drude-Lorentz bath for each site. The arguments are in 1/cm, fs and K."""
    site_count = len(upper_triangle)
    hamiltonian = qt.Qobj((upper_triangle + np.triu(upper_triangle, 1).T) * WAVENUMBER)
    parameters = reorganization_energy * WAVENUMBER, 1 / correlation_time, temperature * KELVIN
    baths = [DrudeLorentzPadeBath(qt.basis(site_count, i).proj(), *parameters, Nk=0) for i in range(site_count)]
    return hamiltonian, baths


def _solve_expectations(
    hamiltonian: qt.Qobj,
    initial_state: qt.Qobj,
    times: np.ndarray,
    jump_operators: list[qt.Qobj],
    observables: list[qt.Qobj],
    options: dict,
) -> Simulation:
    result = qt.mesolve(hamiltonian, initial_state, times, jump_operators, e_ops=observables, options=options)
    return Simulation(times, np.real(result.expect).T[None])


def _split_complex(times: np.ndarray, signal: np.ndarray) -> Simulation:
    return Simulation(times, np.c_[signal.real, signal.imag][None])


def simulate_drude(rng: Generator, options: dict, all_initial_states: bool = False) -> Simulation:
    """A qubit in a Drude-Lorentz bath."""
    lam = sample_log_uniform(rng, 0.03, 0.6)
    gamma = sample_log_uniform(rng, 0.5, 8)
    temperature = sample_log_uniform(rng, 0.7, 5)
    bath = DrudeLorentzPadeBath(qt.sigmaz(), lam, gamma, temperature, 2)
    hamiltonian = rng.uniform(-1.5, 1.5) * qt.sigmaz() + qt.sigmax()
    return _solve_heom(hamiltonian, [bath], 8, np.linspace(0, 25, 251), options, all_initial_states)


def simulate_underdamped(rng: Generator, options: dict, all_initial_states: bool = False) -> Simulation:
    """A qubit coupled to an underdamped vibration."""
    bath = UnderDampedBath(
        qt.sigmaz(),
        lam=rng.uniform(0.3, 0.9),
        gamma=sample_log_uniform(rng, 0.1, 0.8),
        w0=rng.uniform(1, 3),
        T=sample_log_uniform(rng, 0.5, 1.5),
        Nk=1,
    )
    hamiltonian = rng.uniform(0, 1) * qt.sigmaz() + qt.sigmax()
    return _solve_heom(hamiltonian, [bath], 7, np.linspace(0, 50, 251), options, all_initial_states)


def simulate_slow(rng: Generator, options: dict, all_initial_states: bool = False) -> Simulation:
    """A qubit with weak tunnelling and a strongly coupled bath, which relaxes slowly."""
    bath = DrudeLorentzPadeBath(
        qt.sigmaz(), lam=rng.uniform(0.5, 1), gamma=rng.uniform(2, 5), T=rng.uniform(1, 2), Nk=1
    )
    hamiltonian = rng.uniform(0.3, 1.5) * qt.sigmaz() + rng.uniform(0.1, 0.3) * qt.sigmax()
    return _solve_heom(hamiltonian, [bath], 9, np.linspace(0, 60, 301), options, all_initial_states)


def simulate_trimer(rng: Generator, options: dict, all_initial_states: bool = False) -> Simulation:
    """Exciton transfer among three sites."""
    upper_triangle = np.diag(rng.uniform(0, 300, 3))
    upper_triangle[0, 1] = rng.uniform(40, 120)
    upper_triangle[1, 2] = rng.uniform(20, 100)
    upper_triangle[0, 2] = rng.uniform(0, 20)
    hamiltonian, baths = _build_exciton_model(
        upper_triangle, rng.uniform(15, 80), rng.uniform(40, 150), rng.uniform(150, 300)
    )
    return _solve_heom(hamiltonian, baths, 5, np.linspace(0, 1500, 301), options, all_initial_states)


def simulate_aggregate(rng: Generator, options: dict, all_initial_states: bool = False) -> Simulation:
    """Exciton transfer along a chain of seven sites, with weak long-range couplings."""
    upper_triangle = np.diag(rng.uniform(0, 450, 7))
    upper_triangle += np.diag(rng.uniform(30, 100, 6) * rng.choice([-1, 1], 6), 1)
    upper_triangle += np.triu(rng.normal(0, 8, (7, 7)), 2)
    hamiltonian, baths = _build_exciton_model(
        upper_triangle, rng.uniform(20, 50), rng.uniform(50, 110), rng.uniform(150, 300)
    )
    return _solve_heom(hamiltonian, baths, 3, np.linspace(0, 2000, 401), options, all_initial_states)


def simulate_funnel(rng: Generator, options: dict) -> Simulation:
    """A cold dimer with fast coherent oscillations, and slow transfer to a lower site."""
    upper_triangle = np.diag([rng.uniform(150, 300), rng.uniform(250, 400), 0])
    upper_triangle[0, 1] = rng.uniform(60, 110)
    upper_triangle[1, 2] = rng.uniform(15, 45)
    upper_triangle[0, 2] = rng.uniform(0, 10)
    hamiltonian, baths = _build_exciton_model(
        upper_triangle, rng.uniform(15, 45), rng.uniform(50, 120), rng.uniform(77, 150)
    )
    return _solve_heom(hamiltonian, baths, 4, np.linspace(0, 4000, 601), options, all_initial_states=False)


def simulate_spin_boson(rng: Generator, options: dict) -> Simulation:
    """One of the paper's training systems."""
    train, _ = qd.paper_data(("symmetric", "asymmetric")[rng.integers(2)])
    return Simulation(train.times, train.values[rng.integers(len(train))][None, :, None])


def simulate_driven(rng: Generator, options: dict) -> Simulation:
    """A decaying qubit under a periodic drive near resonance."""
    times = np.linspace(0, 80, 401)
    frequency = rng.uniform(0.8, 1.3)
    hamiltonian = [qt.sigmaz() / 2, [rng.uniform(0.1, 0.6) * qt.sigmax(), lambda t: np.cos(frequency * t)]]
    decay = np.sqrt(sample_log_uniform(rng, 0.02, 0.2)) * qt.sigmam()
    result = qt.mesolve(hamiltonian, SPIN_UP, times, [decay], options=options)
    return Simulation(times, stack_states(result.states)[None])


def simulate_cavity(rng: Generator, options: dict) -> Simulation:
    """Jaynes-Cummings collapses and revivals: the history does not determine the future, so intervals must be wide."""
    times = np.linspace(0, 40, 401)
    field = qt.tensor(qt.qeye(2), qt.destroy(14))
    atom = qt.tensor(qt.sigmam(), qt.qeye(14))
    hamiltonian = field.dag() * atom + field * atom.dag() + rng.uniform(0, 1) * atom.dag() * atom
    initial_state = qt.tensor(qt.basis(2, 0), qt.coherent(14, rng.uniform(0.7, 2)))
    decay = np.sqrt(sample_log_uniform(rng, 0.02, 0.3)) * field
    result = qt.mesolve(hamiltonian, initial_state, times, [decay], options=options)
    return Simulation(times, stack_states(state.ptrace(0) for state in result.states)[None])


def simulate_ohmic(rng: Generator, options: dict) -> Simulation:
    """Pure dephasing at zero temperature, which decays as a power of time."""
    times = np.linspace(0, 40, 201)
    phase = np.exp(1j * rng.uniform(0.5, 2) * times)
    cutoff = rng.uniform(1, 5)
    exponent = rng.uniform(0.05, 0.5)
    return _split_complex(times, phase * (1 + (cutoff * times) ** 2) ** -exponent)


def simulate_jumps(rng: Generator, options: dict) -> Simulation:
    """An average over 300 quantum-jump trajectories, whose noise is correlated in time."""
    times = np.linspace(0, 25, 251)
    hamiltonian = rng.uniform(0, 1) * qt.sigmaz() + qt.sigmax()
    decay = np.sqrt(sample_log_uniform(rng, 0.1, 0.4)) * qt.sigmam()
    seed = int(rng.integers(1e9))
    sampling_options = {"progress_bar": False, "store_states": True}
    sampled = qt.mcsolve(hamiltonian, qt.basis(2, 0), times, [decay], ntraj=300, seeds=seed, options=sampling_options)
    exact = qt.mesolve(hamiltonian, SPIN_UP, times, [decay], options=options)
    return Simulation(times, stack_states(exact.states)[None], stack_states(sampled.average_states)[None])


def simulate_lindblad(rng: Generator, options: dict) -> Simulation:
    """A Markovian four-level system, whose transition rates span a factor of up to 100."""
    times = np.linspace(0, 60, 601)
    coupling = np.triu(rng.normal(0, 0.4, (4, 4)), 1)
    hamiltonian = qt.Qobj(np.diag(rng.uniform(0, 3, 4)) + coupling + coupling.T)
    jump_operators = [
        np.sqrt(sample_log_uniform(rng, 0.003, 0.3)) * qt.projection(4, i, j) for i in range(4) for j in range(i, 4)
    ]
    result = qt.mesolve(hamiltonian, qt.projection(4, 3, 3), times, jump_operators, options=options)
    return Simulation(times, stack_states(result.states)[None])


def simulate_leak(rng: Generator, options: dict) -> Simulation:
    """The populations of a damped dimer that also decays, up to 100 times more slowly, through a trap."""
    sites = [qt.basis(4, i) for i in range(4)]
    hopping = sites[0] * sites[1].dag() + sites[1] * sites[0].dag()
    hamiltonian = rng.uniform(0, 2) * sites[1].proj() + rng.uniform(0.3, 1.2) * hopping
    jump_operators = [np.sqrt(sample_log_uniform(rng, 0.3, 3)) * sites[0].proj()]
    for source, target in (1, 2), (2, 1), (2, 3), (3, 2):
        jump_operators.append(np.sqrt(sample_log_uniform(rng, 0.005, 0.15)) * sites[target] * sites[source].dag())
    populations = [site.proj() for site in sites]
    return _solve_expectations(hamiltonian, sites[0], np.linspace(0, 100, 801), jump_operators, populations, options)


def simulate_disorder(rng: Generator, options: dict) -> Simulation:
    """The populations of three sites, averaged over 200 draws of their energies. That average counts as exact."""
    times = np.linspace(0, 30, 301)
    coupling = np.diag(rng.uniform(0.4, 1.2, 2), 1)
    site_energies = rng.uniform(0, 2, 3) + rng.normal(0, sample_log_uniform(rng, 0.1, 1), (200, 3))
    energies, eigenvectors = np.linalg.eigh(coupling + coupling.T + site_energies[:, None] * np.eye(3))
    phases = np.exp(-1j * times[:, None] * energies[:, None])
    kets = (phases * eigenvectors[:, :1]) @ eigenvectors.swapaxes(1, 2)
    return Simulation(times, np.mean(np.abs(kets) ** 2, axis=0)[None])


def simulate_vibronic(rng: Generator, options: dict) -> Simulation:
    """Two electronic populations at a conical intersection of two undamped vibrations."""
    dimensions = [2, 18, 10]
    identities = [qt.qeye(dimension) for dimension in dimensions]
    tuning = qt.tensor(identities[0], qt.destroy(18), identities[2])
    coupling = qt.tensor(*identities[:2], qt.destroy(10))
    sigma_x, sigma_z, upper = (qt.tensor(operator, *identities[1:]) for operator in (qt.sigmax(), qt.sigmaz(), SPIN_UP))
    vibrations = tuning.dag() * tuning + rng.uniform(0.6, 1.7) * coupling.dag() * coupling
    electronic = rng.uniform(0.5, 2.5) * sigma_z
    tuning_term = rng.uniform(0.5, 1.3) * sigma_z * (tuning + tuning.dag())
    coupling_term = rng.uniform(0.2, 0.9) * sigma_x * (coupling + coupling.dag())
    hamiltonian = vibrations + electronic + (tuning_term + coupling_term)
    initial_state = qt.basis(dimensions, [0, 0, 0])
    return _solve_expectations(hamiltonian, initial_state, np.linspace(0, 60, 401), [], [upper, 1 - upper], options)


def simulate_emission(rng: Generator, options: dict) -> Simulation:
    """The dipole correlation function of a molecule with three displaced vibrations."""
    times = np.linspace(0, 60, 601)
    frequencies = sample_log_uniform(rng, 0.2, 2.5, 3)
    huang_rhys_factors = sample_log_uniform(rng, 0.05, 1, 3)
    lineshape = (1 - np.exp(-1j * np.outer(times, frequencies))) @ huang_rhys_factors
    complex_rate = sample_log_uniform(rng, 0.002, 0.1) + 1j * rng.uniform(0, 3)
    return _split_complex(times, np.exp(-lineshape - complex_rate * times))


def simulate_spin_chain(rng: Generator, options: dict) -> Simulation:
    """The magnetisation at the end of an isolated Ising chain of eight spins."""
    spin_count = 8
    dimensions = [2] * spin_count
    sigma_x = [qt.expand_operator(qt.sigmax(), dimensions, i) for i in range(spin_count)]
    sigma_z = [qt.expand_operator(qt.sigmaz(), dimensions, i) for i in range(spin_count)]
    interaction = sum(sigma_z[i] * sigma_z[i + 1] for i in range(spin_count - 1))
    hamiltonian = interaction + rng.uniform(0.4, 1.5) * sum(sigma_x) + rng.uniform(0, 0.8) * sum(sigma_z)
    initial_state = qt.basis(dimensions, list(rng.integers(2, size=spin_count)))
    return _solve_expectations(hamiltonian, initial_state, np.linspace(0, 25, 251), [], [sigma_z[0]], options)


def simulate_qubit(rng: Generator, options: dict) -> Simulation:
    """A Markovian qubit. Its three modes are resolved at once, so a loose solver's error dominates the forecast's."""
    times = np.linspace(0, 24, 241)
    hamiltonian = rng.uniform(-1, 1) * qt.sigmaz() + rng.uniform(0.3, 1.5) * qt.sigmax()
    operators = qt.sigmam(), qt.sigmaz()
    jumps = [np.sqrt(sample_log_uniform(rng, 0.01, 0.4)) * operator for operator in operators]
    if options["rtol"] == SOLVER_OPTIONS["rtol"]:
        options = {"method": "diag"}  # exact to round-off
    return Simulation(times, stack_states(qt.mesolve(hamiltonian, SPIN_UP, times, jumps, options=options).states)[None])


def simulate_kubo(rng: Generator, options: dict) -> Simulation:
    """A coherence under Gaussian frequency noise, from the motionally narrowed to the static, Gaussian, limit.

    A fraction of the ensemble may decay exponentially instead.
    """
    times = np.linspace(0, 30, 301)
    frequency_std = sample_log_uniform(rng, 0.05, 0.6)
    correlation_time = sample_log_uniform(rng, 1, 300)
    scaled_times = times / correlation_time
    envelope = np.exp(-((frequency_std * correlation_time) ** 2) * (np.expm1(-scaled_times) + scaled_times))
    homogeneous_fraction = max(0, rng.uniform(-0.5, 0.5))
    envelope += homogeneous_fraction * (np.exp(-sample_log_uniform(rng, 0.02, 0.2) * times) - envelope)
    coherence = envelope * np.exp(1j * (rng.uniform(0, 2) * times + rng.uniform(0, 2 * np.pi)))
    return Simulation(times, np.c_[coherence.real, coherence.imag][None])


def simulate_stretched(rng: Generator, options: dict) -> Simulation:
    """A fast partial decay on a slow one, each a stretched or compressed exponential, as in a spin echo."""
    times = np.linspace(0, 30, 401)
    fast = np.exp(-((times / sample_log_uniform(rng, 0.5, 4)) ** rng.uniform(0.6, 2)))
    slow = np.exp(-((times / sample_log_uniform(rng, 10, 80)) ** rng.uniform(0.6, 2)))
    depth = rng.uniform(0.2, 0.9)
    return Simulation(times, ((1 - depth + depth * fast) * slow)[None, :, None])


def simulate_lattice_walk(rng: Generator, options: dict) -> Simulation:
    """The population of one site of an infinite chain, in a quantum walk: a Bessel function with a power-law tail."""
    times = np.linspace(0, 40, 401)
    amplitude = jv(rng.integers(3), sample_log_uniform(rng, 0.5, 2) * times)
    return Simulation(times, amplitude[None, :, None] ** 2)


def simulate_band_edge(rng: Generator, options: dict) -> Simulation:
    """The amplitude of an emitter at the end of a long waveguide, which may have a bound state."""
    times = np.linspace(0, 60, 301)
    hopping = np.r_[rng.uniform(0.2, 0.9), np.ones(198)]
    site_energies = np.r_[rng.uniform(0.5, 2.3), np.zeros(199)]
    energies, eigenvectors = np.linalg.eigh(np.diag(hopping, -1) + np.diag(site_energies))
    return _split_complex(times, np.exp(-1j * np.outer(times, energies)) @ eigenvectors[0] ** 2)


def simulate_superradiance(rng: Generator, options: dict) -> Simulation:
    """Driven atoms that decay collectively."""
    spin = rng.integers(2, 7)
    spin_x, spin_y, spin_z = qt.jmat(spin)
    decay = np.sqrt(sample_log_uniform(rng, 0.2, 1) / spin) * qt.jmat(spin, "-")
    hamiltonian = rng.uniform(0.2, 2) * spin_x
    initial_state = qt.spin_state(spin, spin)
    observables = [spin_y / spin, spin_z / spin]
    return _solve_expectations(hamiltonian, initial_state, np.linspace(0, 25, 301), [decay], observables, options)


def simulate_kerr(rng: Generator, options: dict) -> Simulation:
    """The quadratures of a driven, damped and anharmonic oscillator."""
    field = qt.destroy(14)
    hamiltonian = rng.uniform(-1, 1) * qt.num(14)
    hamiltonian += rng.uniform(0.05, 0.3) * field.dag() ** 2 * field**2
    hamiltonian += rng.uniform(0, 0.4) * (field + field.dag())
    initial_state = qt.coherent(14, rng.uniform(0.5, 1.5))
    decay = np.sqrt(sample_log_uniform(rng, 0.04, 0.4)) * field
    quadratures = [qt.position(14), qt.momentum(14)]
    return _solve_expectations(hamiltonian, initial_state, np.linspace(0, 50, 401), [decay], quadratures, options)


def simulate_central_spin(rng: Generator, options: dict) -> Simulation:
    """A qubit that exchanges its excitation with three decaying spins."""
    times = np.linspace(0, 50, 301)
    lowering = [qt.expand_operator(qt.sigmam(), [2] * 4, i) for i in range(4)]
    qubit, *bath_spins = lowering
    hamiltonian = rng.uniform(0.1, 0.6) * qubit + sum(rng.uniform(0.1, 0.5) * qubit.dag() * spin for spin in bath_spins)
    hamiltonian += hamiltonian.dag() + sum(rng.normal(0, 0.6) * spin.dag() * spin for spin in lowering)
    jump_operators = [np.sqrt(sample_log_uniform(rng, 0.03, 0.5)) * spin for spin in bath_spins]
    result = qt.mesolve(hamiltonian, qt.basis([2] * 4, [0, 1, 1, 1]), times, jump_operators, options=options)
    return Simulation(times, stack_states(state.ptrace(0) for state in result.states)[None])


# The name of a kind is hashed into its random seeds, so renaming one changes its systems.
SIMULATORS = {
    "drude": simulate_drude,
    "underdamped": simulate_underdamped,
    "slow": simulate_slow,
    "trimer": simulate_trimer,
    "aggregate": simulate_aggregate,
    "funnel": simulate_funnel,
    "spin_boson": simulate_spin_boson,
    "driven": simulate_driven,
    "cavity": simulate_cavity,
    "ohmic": simulate_ohmic,
    "jumps": simulate_jumps,
    "lindblad": simulate_lindblad,
    "leak": simulate_leak,
    "disorder": simulate_disorder,
    "vibronic": simulate_vibronic,
    "emission": simulate_emission,
    "spin_chain": simulate_spin_chain,
    "qubit": simulate_qubit,
    "kubo": simulate_kubo,
    "stretched": simulate_stretched,
    "lattice_walk": simulate_lattice_walk,
    "band_edge": simulate_band_edge,
    "superradiance": simulate_superradiance,
    "kerr": simulate_kerr,
    "central_spin": simulate_central_spin,
}
# Nothing is ever fitted or chosen on these.
HELD_OUT_KINDS = ("lattice_walk", "band_edge", "superradiance", "kerr", "central_spin")
CALIBRATION_KINDS = tuple(kind for kind in SIMULATORS if kind not in HELD_OUT_KINDS)
SMALL_HEOM_KINDS = ("drude", "underdamped", "slow", "trimer")  # cheap enough to solve from all initial states
# These have a decay that is much slower than their initial dynamics.
SLOW_DECAY_KINDS = ("slow", "trimer", "aggregate", "funnel", "lindblad", "leak", "stretched")
KIND_GROUPS = {
    "baths with memory": ("drude", "underdamped", "slow", "trimer", "aggregate", "funnel", "spin_boson"),
    "Markovian": ("driven", "jumps", "lindblad", "leak", "qubit"),
    "non-exponential decays": ("ohmic", "disorder", "kubo", "stretched"),
    "revivals": ("cavity", "vibronic", "emission", "spin_chain"),
    "held-out kinds": HELD_OUT_KINDS,
}


def get_group(kind: str) -> str:
    return next(group for group, kinds in KIND_GROUPS.items() if kind in kinds)


def simulate_system(
    kind: str, seed: int, index: int, *, rtol: float = SOLVER_OPTIONS["rtol"], all_initial_states: bool = False
) -> Simulation:
    """System number `index` of `kind`. It is cached: delete `CACHE_DIRECTORY` after changing a simulator.

    Only `SMALL_HEOM_KINDS` and "aggregate" support `all_initial_states`.
    """
    suffix = "-complete" if all_initial_states else ""
    path = CACHE_DIRECTORY / f"{kind}-{seed}-{index}-{rtol:g}{suffix}.npz"
    if not path.exists():
        rng = np.random.default_rng([seed, zlib.crc32(kind.encode()), index])
        options = SOLVER_OPTIONS | {"rtol": rtol, "atol": rtol / 100}
        simulate = SIMULATORS[kind]
        simulation = simulate(rng, options, all_initial_states=True) if all_initial_states else simulate(rng, options)
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.savez(path, *(array for array in simulation if array is not None))
    with np.load(path) as arrays:
        return Simulation(*arrays.values())
