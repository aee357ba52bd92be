"""Spin-boson dynamics to a given tolerance, from the hierarchical equations of motion (HEOM)."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..data.paper import STEP, T_MAX
from ..data.trajectories import Trajectories, count_points
from ..threads import limit_blas_threads
from .spin_boson import SpinBoson

OBSERVABLES = ("sx", "sy", "sz")
MAX_SCALED_RATE = 1e20  # rate × t_max; rounding errors dominate far below this
MAX_SCALED_BETA = 1e40  # β / t_max; a colder bath changes no result by more than 4 λ t_max² / β, which is below 1e-19
PROPAGATOR_TOLERANCE_FRACTION = 1 / 20
MAX_SHIFT = 0.1  # of the shift-invert Arnoldi method, in units of t_max
PREVIOUS_CHANGE_WEIGHT = 1 / 4  # two solutions can agree by coincidence, and errors fall no faster than this


class ConvergenceError(RuntimeError):
    """The HEOM solver could not reach the tolerance within its size limits or within floating-point precision."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Simulation(Trajectories):
    """Simulated trajectories. `error` (n_trajectories,) is the estimated maximum error of each."""

    error: np.ndarray


class TruncatedSolution(NamedTuple):
    """The solution for one truncation of the bath expansion and of the auxiliary density operators (ADOs)."""

    n_modes: int
    n_ados: int
    spin: np.ndarray  # the Bloch vector (3, n_times)
    error: float  # estimated from the changes between solutions, the truncation, the propagation and rounding


def nondimensionalize_system(system: SpinBoson, t_max: float) -> SpinBoson:
    """Return `system` with `t_max` as its unit of time, so that the solver is independent of the caller's units."""
    rates = {name: getattr(system, name) * t_max for name in ("epsilon", "delta", "lam", "gamma")}
    for name, rate in (rates | {"1/beta": t_max / system.beta}).items():
        if abs(rate) > MAX_SCALED_RATE:
            raise ConvergenceError(
                f"{system} cannot be propagated to t_max = {t_max:g}: |{name}| × t_max is {abs(rate):.3g}, "
                f"and above {MAX_SCALED_RATE:g} rounding errors dominate the result"
            )
    rates["gamma"] = max(rates["gamma"], sys.float_info.min)  # the product can underflow
    return SpinBoson(**rates, beta=min(system.beta / t_max, MAX_SCALED_BETA))


def solve_to_tolerance(
    system: SpinBoson, dt: float, n_times: int, tol: float, initial: Sequence[float] = (0, 0, 1)
) -> list[TruncatedSolution]:
    """Solve from the Bloch vector `initial` with successively finer truncations, and return all the solutions.

    The last one's estimated error is at most `tol`; otherwise this raises `ConvergenceError`.
    """
    from .hierarchy import build_liouvillian  # SciPy is slow to import
    from .propagator import propagate_spin
    from .truncation import MAX_ADOS, generate_truncations

    t_max = float(dt) * (n_times - 1)
    scaled_system = nondimensionalize_system(system, t_max)
    initial_spin = np.array(initial, float)
    shift = min(1 / (scaled_system.splitting + 1), MAX_SHIFT)
    solutions: list[TruncatedSolution] = []
    previous_change = 0.0
    with limit_blas_threads():
        for expansion, ado_indices, truncation_error in generate_truncations(scaled_system, tol):
            liouvillian = build_liouvillian(scaled_system, expansion, ado_indices)
            spin, error = propagate_spin(liouvillian, initial_spin, n_times, shift, PROPAGATOR_TOLERANCE_FRACTION * tol)
            if not error <= tol:  # also if it is NaN
                raise ConvergenceError(
                    f"{system} cannot be propagated to t_max = {t_max:g} within tol={tol:g}: t_max spans too many "
                    "of its fastest time scales. Decrease t_max or increase tol."
                )
            if solutions:
                change = np.abs(spin - solutions[-1].spin).max()
                error += truncation_error + change + PREVIOUS_CHANGE_WEIGHT * previous_change
                previous_change = change
            else:
                error = np.inf
            solutions.append(TruncatedSolution(len(expansion.rates), len(ado_indices), spin, error))
            if error <= tol:
                return solutions
    last_estimate = f"; the last error estimate was {solutions[-1].error:.1e}" if solutions else ""
    raise ConvergenceError(
        f"{system} does not converge to tol={tol:g} within {MAX_ADOS:,} auxiliary density operators{last_estimate}. "
        "Increase tol or decrease t_max; cold, slow and strongly coupled baths need the largest hierarchies."
    )


def simulate(
    systems: SpinBoson | Iterable[SpinBoson],
    t_max: float = T_MAX,
    dt: float = STEP,
    *,
    observable: Literal["sx", "sy", "sz"] = "sz",
    tol: float = 1e-5,
    initial: Sequence[float] = (0, 0, 1),
) -> Simulation:
    """Solve the hierarchical equations of motion (HEOM) for one or more spin-boson systems.

    Parameters
    ----------
    systems : SpinBoson or iterable of SpinBoson
        The systems, each of which gives one trajectory.
    t_max : float, default 20.0
        The last time. The first is 0.
    dt : float, default 0.1
        The time step of the output.
    observable : {"sx", "sy", "sz"}, default "sz"
        The spin component to return.
    tol : float, default 1e-5
        The bound on the estimated error of all three spin components at every time, with 1e-10 ≤ tol < 1.
    initial : sequence of 3 floats, default (0, 0, 1)
        The Bloch vector (⟨σx⟩, ⟨σy⟩, ⟨σz⟩) at t = 0.

    Returns
    -------
    Trajectories
        Its ``values`` have shape (n_systems, n_times), and its ``parameters`` are those of the systems. The
        additional attribute ``error``, of shape (n_systems,), is the estimated maximum error of each trajectory.

    Raises
    ------
    ConvergenceError
        If a system cannot be solved to ``tol``.
    TypeError
        If ``systems`` is empty or holds anything but SpinBoson objects.
    ValueError
        If another argument is outside its range.

    References
    ----------
    Y. Tanimura and R. Kubo, J. Phys. Soc. Jpn. 58, 101 (1989).

    T. Ikeda and G. D. Scholes, J. Chem. Phys. 152, 204101 (2020).

    Examples
    --------
    >>> exact = simulate(SpinBoson(epsilon=1, lam=0.3, gamma=2, beta=0.5), t_max=1, dt=0.5)
    >>> exact.values.round(3)
    array([[1.   , 0.608, 0.092]])
    """
    batch = [systems] if isinstance(systems, SpinBoson) else list(systems)
    if not batch or not all(isinstance(system, SpinBoson) for system in batch):
        raise TypeError(f"systems must be a SpinBoson or a non-empty iterable of them, got {systems!r}")
    if observable not in OBSERVABLES:
        raise ValueError(f"observable must be one of {', '.join(OBSERVABLES)}, got {observable!r}")
    if not 1e-10 <= tol < 1:
        raise ValueError(f"tol must be at least 1e-10 and below 1, got {tol}")
    if np.shape(initial) != (3,) or not np.linalg.norm(initial) <= 1 + 1e-12:
        raise ValueError(f"initial must be a Bloch vector of three numbers and norm at most 1, got {initial}")
    n_times = 0 if t_max <= 0 else count_points(0, t_max, dt, len(batch))
    if n_times < 2:
        raise ValueError(f"t_max must be at least dt = {dt:g}, got {t_max:g}")

    values = np.empty((len(batch), n_times))
    errors = np.empty(len(batch))
    for row, system in enumerate(batch):
        solution = solve_to_tolerance(system, dt, n_times, tol, initial)[-1]
        values[row] = solution.spin[OBSERVABLES.index(observable)]
        errors[row] = solution.error
    parameters = tuple(map(asdict, batch))
    return Simulation(dt * np.arange(n_times), values, parameters=parameters, error=errors)  # type: ignore[arg-type]
