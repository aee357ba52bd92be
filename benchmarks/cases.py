"""Forecasting test cases: a system of the zoo, with all its signals or one, degraded as real data are."""

import zlib
from typing import NamedTuple

import numpy as np
import qutip as qt
from scipy.interpolate import make_interp_spline
from scipy.signal import lfilter

import qdlib as qd
from qdlib.data.states import to_signals

from . import zoo

# The name of a condition is hashed into its random seeds, so renaming one changes its cases.
CONDITIONS = ("clean", "rounded", "loosely solved", "oversampled", "white noise", "correlated noise")
OVERSAMPLING_FACTOR = 6
LOOSE_TOLERANCES = (1e-6, 1e-4)  # QuTiP's default rtol, and a much larger one
MIN_HISTORY_LENGTH = 10
INTEGRATORS = ("adams", "bdf", "lsoda", "dop853")  # the first is QuTiP's default


class Case(NamedTuple):
    """A history, and the exact future that its forecast is scored against."""

    kind: str
    condition: str
    history: qd.Trajectories  # of one system, with time counted in steps
    future: np.ndarray  # (trajectories, steps, signals)

    def forecast(self) -> qd.Forecast:
        """Run the default forecaster to the end of `future`."""
        t_max = len(self.history.times) + self.future.shape[1] - 1
        return qd.forecast(self.history, t_max, same_system=True)


def _convert_to_signals(values: np.ndarray) -> np.ndarray:
    return to_signals(values) if values.ndim == 4 else values


def degrade_signals(signals: np.ndarray, condition: str, rng: np.random.Generator) -> np.ndarray:
    """Add the rounding or the AR(1) noise of `condition` to `signals` (trajectories, times, signals)."""
    if condition == "rounded":
        return signals.round(rng.integers(3, 7))
    if condition == "oversampled":
        return signals.round(8)
    if condition not in ("white noise", "correlated noise"):
        return signals
    correlation = rng.uniform(0.6, 0.95) if condition == "correlated noise" else 0
    noise = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=signals.shape), axis=1)
    return signals + zoo.sample_log_uniform(rng, 1e-5, 1e-2) * noise


def _oversample_signals(times: np.ndarray, signals: np.ndarray) -> np.ndarray:
    fine_times = np.linspace(times[0], times[-1], OVERSAMPLING_FACTOR * (len(times) - 1) + 1)
    return make_interp_spline(times, signals, k=7, axis=1)(fine_times)


def make_case(
    kind: str,
    seed: int,
    index: int,
    condition: str,
    history_fraction: float,
    *,
    all_signals: bool = True,
    trajectory_count: int | None = 1,
    run_fraction: float = 1,
    populations_only: bool = False,
) -> Case:
    """Split system number `index` of `kind` into a history, its first `history_fraction`, and a future.

    Without `all_signals`, one signal that varies is chosen at random. `trajectory_count=None` takes the trajectories
    of all d² initial states. A `run_fraction` below 1 keeps only that much of the run, finely sampled.
    `populations_only` omits the coherences of a state.
    """
    rng = np.random.default_rng([seed, index, zlib.crc32(f"{kind} {condition} {history_fraction}".encode())])
    simulation = zoo.simulate_system(kind, seed, index, all_initial_states=trajectory_count != 1)
    exact = _convert_to_signals(simulation.exact)[:trajectory_count]
    if simulation.noisy is not None:
        observed = _convert_to_signals(simulation.noisy)
    elif condition == "loosely solved":
        observed = _convert_to_signals(zoo.simulate_system(kind, seed, index, rtol=LOOSE_TOLERANCES[index % 2]).exact)
    else:
        observed = exact

    is_state = all_signals and simulation.exact.ndim == 4
    if is_state and populations_only:
        exact, observed = (signals[..., : simulation.exact.shape[-1]] for signals in (exact, observed))
    if not all_signals:
        ranges = np.ptp(exact[0], axis=0)
        selection = [rng.choice(np.flatnonzero(ranges > 0.1 * ranges.max()))]
        exact = exact[..., selection]
        observed = observed[..., selection]
    if condition == "oversampled" or run_fraction < 1:
        exact, observed = (_oversample_signals(simulation.times, signals) for signals in (exact, observed))
        exact = exact[:, : round(run_fraction * exact.shape[1])]

    history_length = max(MIN_HISTORY_LENGTH, round(history_fraction * (exact.shape[1] - 1)) + 1)
    observed = degrade_signals(observed[:, :history_length], condition, rng)
    kind_of_signals = "state" if is_state and not populations_only else "real"
    history = qd.Trajectories(np.arange(history_length), observed, kind=kind_of_signals)
    return Case(kind, condition, history, exact[:, history_length:])


def make_solver_error_case(seed: int, index: int) -> Case:
    """A damped qubit from a random pure state, integrated at the default tolerances, against its exact future."""
    rng = np.random.default_rng([seed, index])
    times = np.linspace(0, 20, 201)
    history_length = rng.integers(30, 70)
    hamiltonian = rng.normal() * qt.sigmaz() + rng.normal() * qt.sigmax()
    initial_state = qt.rand_ket(2, seed=rng)
    jumps = [rng.uniform(0.1, 0.6) * qt.sigmam()]

    def solve_states(times: np.ndarray, method: str) -> np.ndarray:
        return zoo.stack_states(qt.mesolve(hamiltonian, initial_state, times, jumps, options={"method": method}).states)

    states = solve_states(times[:history_length], INTEGRATORS[index % len(INTEGRATORS)])
    history = qd.Trajectories.from_states(np.arange(history_length), states)
    return Case("qubit", "loosely solved", history, to_signals(solve_states(times, "diag"))[None, history_length:])
