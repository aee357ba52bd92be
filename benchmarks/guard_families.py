"""Families of open quantum systems on which the out-of-distribution guard is measured."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import expm

import qdlib as qd

TIMES = 0.1 * np.arange(161)
MIN_SHIFT_FRACTION = 0.03  # the size of a shift is log-uniform from this to 1, since small shifts are hardest to detect
ParameterRanges = dict[str, tuple[float, float]]


class Family(NamedTuple):
    """A model is trained on `train_count` systems within `train_ranges`. Shifted systems lie within `shift_ranges`."""

    simulate: Callable[..., np.ndarray]
    train_ranges: ParameterRanges
    shift_ranges: ParameterRanges
    train_count: int
    window: int
    noise: float = 0.0  # the standard deviation on the training trajectories and on every history
    kind: str = "real"

    def _sample_parameters(self, rng: np.random.Generator, shifted: bool) -> dict[str, float]:
        parameters = {name: rng.uniform(*bounds) for name, bounds in self.train_ranges.items()}
        if shifted:
            fraction = MIN_SHIFT_FRACTION ** rng.random()
            names = rng.permutation(list(self.shift_ranges))
            shifted_count = rng.integers(1, len(names) + 1)
            for name in names[:shifted_count]:
                parameters[name] += fraction * (rng.uniform(*self.shift_ranges[name]) - parameters[name])
        return parameters

    def sample_trajectories(self, count: int, rng: np.random.Generator, shifted: bool = False) -> qd.Trajectories:
        """Simulate `count` random systems. If `shifted`, some parameters move towards a point of `shift_ranges`."""
        values = [self.simulate(**self._sample_parameters(rng, shifted)) for _ in range(count)]
        if self.kind == "state":
            return qd.Trajectories.from_states(TIMES, values)
        return qd.Trajectories(TIMES, values)


def simulate_spin_boson(**parameters: float) -> np.ndarray:
    """The population difference of `qd.SpinBoson(**parameters)`."""
    return qd.simulate(qd.SpinBoson(**parameters), TIMES[-1], tol=1e-4).values[0]


def simulate_two_modes(frequency: float, damping: float, relaxation: float, steady_state: float) -> np.ndarray:
    """The sum of an exponential relaxation and a damped oscillation."""
    decay = (0.6 - steady_state) * np.exp(-relaxation * TIMES)
    oscillation = 0.4 * np.exp(-damping * TIMES) * np.cos(frequency * TIMES)
    return steady_state + decay + oscillation


def _solve_lindblad(hamiltonian: np.ndarray, jump_operators: list[np.ndarray]) -> np.ndarray:
    """The density matrices (times, d, d) of a system that starts in its first basis state."""
    identity = np.eye(len(hamiltonian))
    effective_hamiltonian = hamiltonian - 0.5j * sum(jump.conj().T @ jump for jump in jump_operators)
    liouvillian = -1j * (np.kron(effective_hamiltonian, identity) - np.kron(identity, effective_hamiltonian.conj()))
    liouvillian += sum(np.kron(jump, jump.conj()) for jump in jump_operators)
    propagator = expm(liouvillian * TIMES[1])
    states = [np.outer(identity[0], identity[0]).ravel()]
    for _ in TIMES[1:]:
        states.append(propagator @ states[-1])
    return np.reshape(states, (len(TIMES), *identity.shape))


def simulate_driven_qubit(drive: float, detuning: float, decay: float, dephasing: float) -> np.ndarray:
    """The density matrices of a driven qubit in the rotating frame."""
    hamiltonian = np.array([[detuning, drive], [drive, -detuning]]) / 2
    return _solve_lindblad(hamiltonian, [np.sqrt(decay) * np.eye(2, k=-1), np.sqrt(dephasing) * np.diag([1, -1])])


def simulate_trimer(gap: float, coupling_12: float, coupling_23: float, dephasing: float) -> np.ndarray:
    """The populations of three sites with local dephasing."""
    hamiltonian = np.array([[gap, coupling_12, 0], [coupling_12, 0, coupling_23], [0, coupling_23, -gap]])
    states = _solve_lindblad(hamiltonian, [np.sqrt(dephasing) * np.diag(site) for site in np.eye(3)])
    return np.diagonal(states, axis1=1, axis2=2).real


def simulate_lossy_cavity(coupling: float, loss: float, detuning: float) -> np.ndarray:
    """The excited population of an atom in a lossy cavity."""
    hamiltonian = np.array([[detuning, coupling, 0], [coupling, 0, 0], [0, 0, 0]])
    return _solve_lindblad(hamiltonian, [np.sqrt(loss) * np.outer([0, 0, 1], [0, 1, 0])])[:, 0, 0].real


def simulate_ohmic(frequency: float, cutoff: float, strength: float) -> np.ndarray:
    """A coherence that decays as a power of time."""
    return np.exp(1j * frequency * TIMES) * (1 + (cutoff * TIMES) ** 2) ** -strength


ONE_BATH = {"epsilon": (1, 1), "lam": (0.1, 0.6), "gamma": (2, 2), "beta": (0.5, 0.5)}
MANY_BATHS = {"epsilon": (1, 1), "lam": (0.1, 0.6), "gamma": (2, 8), "beta": (0.25, 1)}
ANY_BATH = {"epsilon": (0, 2), "lam": (0.02, 0.9), "gamma": (1, 10), "beta": (0.1, 2)}

# The guard's constants are chosen on these.
DEVELOPMENT_FAMILIES = {
    "spin-boson, one bath": Family(simulate_spin_boson, ONE_BATH, ANY_BATH, train_count=15, window=31),
    "spin-boson, many baths": Family(simulate_spin_boson, MANY_BATHS, ANY_BATH, train_count=80, window=41),
    "spin-boson, noisy": Family(simulate_spin_boson, MANY_BATHS, ANY_BATH, train_count=40, window=41, noise=1e-3),
    "two modes": Family(
        simulate_two_modes,
        {"frequency": (1.8, 2.2), "damping": (0.2, 0.5), "relaxation": (0.2, 0.2), "steady_state": (-0.3, -0.3)},
        {"frequency": (1, 3), "damping": (0.05, 1), "relaxation": (0.03, 0.6), "steady_state": (-0.6, 0.3)},
        train_count=30,
        window=21,
    ),
}
# These are used only to measure its error rates.
HELD_OUT_FAMILIES = {
    "driven qubit, state": Family(
        simulate_driven_qubit,
        {"drive": (1.5, 2), "detuning": (0.5, 0.5), "decay": (0.1, 0.4), "dephasing": (0.05, 0.05)},
        {"drive": (0.5, 3), "detuning": (-1, 2), "decay": (0.02, 1), "dephasing": (0, 0.3)},
        train_count=25,
        window=21,
        kind="state",
    ),
    "trimer, 3 populations": Family(
        simulate_trimer,
        {"gap": (0.5, 1), "coupling_12": (0.8, 1), "coupling_23": (0.5, 0.5), "dephasing": (0.3, 1)},
        {"gap": (0, 2), "coupling_12": (0.3, 1.5), "coupling_23": (0.1, 1.2), "dephasing": (0.05, 3)},
        train_count=50,
        window=31,
    ),
    "lossy cavity, noisy": Family(
        simulate_lossy_cavity,
        {"coupling": (0.6, 1), "loss": (0.3, 0.8), "detuning": (0, 0)},
        {"coupling": (0.1, 2), "loss": (0.05, 3), "detuning": (0, 2)},
        train_count=30,
        window=31,
        noise=1e-4,
    ),
    "ohmic dephasing, complex": Family(
        simulate_ohmic,
        {"frequency": (1, 1), "cutoff": (2, 2), "strength": (0.1, 0.4)},
        {"frequency": (0.5, 2), "cutoff": (0.5, 5), "strength": (0.02, 1)},
        train_count=10,
        window=21,
    ),
}
