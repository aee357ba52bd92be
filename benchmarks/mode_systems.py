"""Random open systems whose eigenvalues and steady state are known from their generator, and histories of them.

Each `build_KIND` function draws one system from `rng`. The HEOM hierarchies are shallow, so they are not converged,
but their eigenvalues are exactly those of the trajectories that they produce.
"""

import zlib
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import qutip as qt
from numpy.random import Generator
from qutip.solver.heom import DrudeLorentzPadeBath, HEOMSolver, UnderDampedBath

import qdlib as qd
from qdlib.data.states import to_signals

from .cases import LOOSE_TOLERANCES, degrade_signals
from .zoo import KELVIN, SOLVER_OPTIONS, WAVENUMBER, sample_log_uniform, stack_states

CACHE_DIRECTORY = Path("runs/modes")
CONDITIONS = ("clean", "rounded", "loosely solved", "white noise", "correlated noise")
HISTORY_LENGTHS = (21, 81, 401)  # in points; 21 points of an exciton model are 200 fs
EXCITON_STEP = 10  # fs
STATIONARY_RATE = 1e-9  # per step; a smaller eigenvalue belongs to the steady state


class System(NamedTuple):
    """A generator that acts on column-stacked density matrices, and starts from the first basis state."""

    generator: qt.Qobj
    dimension: int  # of the density matrix at the start of the generator's vector
    dt: float
    observed_dimension: int | None = None  # of the first subsystem, if the others are traced out


def _build_heom(hamiltonian: qt.Qobj, baths: list, depth: int, dt: float) -> System:
    terminators = sum(bath.terminator()[1] for bath in baths if isinstance(bath, DrudeLorentzPadeBath))
    solver = HEOMSolver(qt.liouvillian(hamiltonian) + terminators, baths, max_depth=depth)
    return System(solver.rhs(0), hamiltonian.shape[0], dt)


def _build_excitons(rng: Generator, upper_triangle: np.ndarray, reorganization_energy: float, depth: int) -> System:
    """A Frenkel exciton model with a Drude-Lorentz bath on each site. The arguments are in 1/cm."""
    site_count = len(upper_triangle)
    hamiltonian = qt.Qobj((upper_triangle + np.triu(upper_triangle, 1).T) * WAVENUMBER)
    parameters = reorganization_energy * WAVENUMBER, 1 / rng.uniform(30, 150), rng.uniform(200, 320) * KELVIN
    baths = [DrudeLorentzPadeBath(qt.basis(site_count, i).proj(), *parameters, Nk=0) for i in range(site_count)]
    return _build_heom(hamiltonian, baths, depth, EXCITON_STEP)


def build_donor_acceptor(rng: Generator) -> System:
    """Incoherent transfer, which is much slower than the bath."""
    upper_triangle = np.array([[rng.uniform(100, 600), sample_log_uniform(rng, 20, 80)], [0, 0]])
    return _build_excitons(rng, upper_triangle, sample_log_uniform(rng, 50, 300), depth=8)


def build_dimer(rng: Generator) -> System:
    upper_triangle = np.array([[rng.uniform(30, 250), rng.uniform(50, 150)], [0, 0]])
    return _build_excitons(rng, upper_triangle, sample_log_uniform(rng, 10, 80), depth=5)


def build_trimer(rng: Generator) -> System:
    upper_triangle = np.diag(rng.uniform(0, 300, 3))
    upper_triangle[np.triu_indices(3, 1)] = rng.uniform([40, 0, 20], [120, 20, 100])
    return _build_excitons(rng, upper_triangle, rng.uniform(15, 60), depth=3)


def build_spin_boson(rng: Generator) -> System:
    parameters = [sample_log_uniform(rng, *limits) for limits in ((0.03, 0.6), (0.5, 8), (0.7, 5))]
    bath = DrudeLorentzPadeBath(qt.sigmaz(), *parameters, Nk=1)
    return _build_heom(rng.uniform(-1.5, 1.5) * qt.sigmaz() + qt.sigmax(), [bath], 6, 0.15)


def _draw_hamiltonian(rng: Generator, level_count: int) -> qt.Qobj:
    coupling = np.triu(rng.normal(0, 0.4, (level_count, level_count)), 1)
    return qt.Qobj(np.diag(rng.uniform(0, 3, level_count)) + coupling + coupling.T)


def build_lindblad(rng: Generator) -> System:
    """Four levels without memory, whose hopping rates differ by up to a hundred times."""
    pairs = [(i, j) for i in range(4) for j in range(i + 1)]
    jumps = [np.sqrt(sample_log_uniform(rng, 0.003, 0.3)) * qt.projection(4, i, j) for i, j in pairs]
    return System(qt.liouvillian(_draw_hamiltonian(rng, 4), jumps), 4, 0.3)


def build_qubit(rng: Generator) -> System:
    """The optical Bloch equations."""
    hamiltonian = rng.uniform(0, 1) * qt.sigmaz() + rng.uniform(0.3, 1.5) * qt.sigmax()
    jumps = [np.sqrt(sample_log_uniform(rng, 0.02, 0.5)) * operator for operator in (qt.sigmam(), qt.sigmaz() / 2)]
    return System(qt.liouvillian(hamiltonian, jumps), 2, 0.2)


def build_underdamped(rng: Generator) -> System:
    """A qubit beside a damped vibration."""
    shape = {"lam": rng.uniform(0.3, 0.8), "gamma": sample_log_uniform(rng, 0.2, 1), "w0": rng.uniform(1, 3)}
    bath = UnderDampedBath(qt.sigmaz(), **shape, T=sample_log_uniform(rng, 0.5, 1.5), Nk=0)
    return _build_heom(rng.uniform(0, 1) * qt.sigmaz() + qt.sigmax(), [bath], 5, 0.25)


def build_redfield(rng: Generator) -> System:
    """Three levels in an Ohmic bath, without the secular approximation."""
    coupling = sample_log_uniform(rng, 0.01, 0.1)
    environment = qt.OhmicEnvironment(T=rng.uniform(0.5, 2), alpha=coupling, wc=5, s=1)
    couplings = [(qt.basis(3, i).proj(), environment) for i in range(3)]
    generator = qt.bloch_redfield_tensor(_draw_hamiltonian(rng, 3), couplings, sec_cutoff=-1, fock_basis=True)
    return System(generator, 3, 0.4)


def build_cavity(rng: Generator) -> System:
    """A driven atom in a lossy cavity."""
    atom = qt.tensor(qt.sigmam(), qt.qeye(5))
    field = qt.tensor(qt.qeye(2), qt.destroy(5))
    exchange = rng.uniform(0.3, 1) * field.dag() * atom + rng.uniform(0, 0.4) * atom
    hamiltonian = exchange + exchange.dag() + rng.uniform(-1, 1) * atom.dag() * atom
    jumps = [np.sqrt(sample_log_uniform(rng, 0.1, 2)) * field, np.sqrt(sample_log_uniform(rng, 0.01, 0.2)) * atom]
    return System(qt.liouvillian(hamiltonian, jumps), 10, 0.25, observed_dimension=2)


def build_kinetics(rng: Generator) -> System:
    """Classical hopping along a chain of five sites."""
    pairs = [pair for i in range(4) for pair in ((i, i + 1), (i + 1, i))]
    jumps = [np.sqrt(sample_log_uniform(rng, 0.03, 1)) * qt.projection(5, i, j) for i, j in pairs]
    return System(qt.liouvillian(qt.qzero(5), jumps), 5, 0.4)


BUILDERS = {
    "donor_acceptor": build_donor_acceptor,
    "dimer": build_dimer,
    "trimer": build_trimer,
    "spin_boson": build_spin_boson,
    "lindblad": build_lindblad,
    "qubit": build_qubit,
    "underdamped": build_underdamped,
    "redfield": build_redfield,
    "cavity": build_cavity,
    "kinetics": build_kinetics,
}
HELD_OUT_KINDS = ("underdamped", "redfield", "cavity", "kinetics")  # nothing is ever fitted or chosen on these
CALIBRATION_KINDS = tuple(kind for kind in BUILDERS if kind not in HELD_OUT_KINDS)


class Solution(NamedTuple):
    """A system's signals as `level` + Σ Re(amplitude × exp(pole × step)), and as QuTiP's solver gives them."""

    poles: np.ndarray  # (modes,), without the conjugates
    amplitudes: np.ndarray  # (modes, signals)
    level: np.ndarray  # (signals,)
    signals: np.ndarray  # (points, signals)
    loose_signals: np.ndarray  # the same, at one of `LOOSE_TOLERANCES`


def _solve_system(system: System, loose_rtol: float) -> Solution:
    dimension = system.dimension
    observed = system.observed_dimension or dimension

    def observe(vectors: np.ndarray) -> np.ndarray:
        """Return the signals of the Hermitian parts of the density matrices in `vectors` (count, size)."""
        shape = (-1, observed, dimension // observed, observed, dimension // observed)
        states = np.einsum("njaia->nij", vectors[:, : dimension**2].reshape(shape))
        return to_signals((states + states.conj().swapaxes(1, 2)) / 2)

    matrix = system.generator.full()
    start = qt.basis(len(matrix), 0)

    def integrate(rtol: float) -> np.ndarray:
        options = SOLVER_OPTIONS | {"rtol": rtol, "atol": rtol / 100, "normalize_output": False}
        times = system.dt * np.arange(max(HISTORY_LENGTHS))
        # The Schrödinger solver integrates any linear equation, with the integrator of mesolve and HEOMSolver.
        result = qt.sesolve(qt.Qobj(1j * matrix).to("csr"), start, times, options=options)
        return observe(stack_states(result.states)[..., 0])

    poles, eigenvectors = np.linalg.eig(matrix * system.dt)
    components = (eigenvectors * np.linalg.solve(eigenvectors, start.full()[:, 0])).T
    amplitudes = observe(components) - 1j * observe(1j * components)
    is_stationary = np.abs(poles) < STATIONARY_RATE
    poles.imag[np.abs(poles.imag) < STATIONARY_RATE] = 0
    is_listed = ~is_stationary & (poles.imag >= 0)
    return Solution(
        poles[is_listed],
        (amplitudes * np.where(poles.imag > 0, 2, 1)[:, None])[is_listed],
        amplitudes[is_stationary].sum(axis=0).real,
        integrate(SOLVER_OPTIONS["rtol"]),
        integrate(loose_rtol),
    )


def solve_system(kind: str, seed: int, index: int) -> Solution:
    """System number `index` of `kind`. It is cached: delete `CACHE_DIRECTORY` after changing a builder."""
    path = CACHE_DIRECTORY / f"{kind}-{seed}-{index}.npz"
    if not path.exists():
        rng = np.random.default_rng([seed, zlib.crc32(kind.encode()), index])
        system = BUILDERS[kind](rng)
        while np.linalg.eigvals(system.generator.full()).real.max() * system.dt > STATIONARY_RATE:
            system = BUILDERS[kind](rng)  # a truncated hierarchy can be unstable
        CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
        np.savez(path, *_solve_system(system, LOOSE_TOLERANCES[index % 2]))
    with np.load(path) as arrays:
        return Solution(*arrays.values())


class ModalCase(NamedTuple):
    """A history and its true modes."""

    kind: str
    condition: str
    history: qd.Trajectories
    poles: np.ndarray
    amplitudes: np.ndarray
    level: np.ndarray


def generate_cases(
    kinds: Sequence[str], seed: int, system_count: int, lengths: Sequence[int] = HISTORY_LENGTHS
) -> Iterator[ModalCase]:
    """Yield each system at each of `lengths`, as one signal and as a whole state. The conditions rotate."""
    for kind, index in product(kinds, range(system_count)):
        solution = solve_system(kind, seed, index)
        rng = np.random.default_rng([seed, index, zlib.crc32(f"{kind} histories".encode())])
        for number, (point_count, is_state) in enumerate(product(lengths, (False, True))):
            condition = CONDITIONS[(index + number) % len(CONDITIONS)]
            signals = (solution.loose_signals if condition == "loosely solved" else solution.signals)[:point_count]
            ranges = np.ptp(signals, axis=0)
            # Every other system shows its first population, which is what most users would take.
            column = rng.choice(np.flatnonzero(ranges > 0.1 * ranges.max())) if index % 2 else 0
            columns = slice(None) if is_state else [column]
            values = degrade_signals(signals[None][..., columns], condition, rng)
            history = qd.Trajectories(np.arange(point_count), values, kind="state" if is_state else "real")
            yield ModalCase(
                kind, condition, history, solution.poles, solution.amplitudes[:, columns], solution.level[columns]
            )
