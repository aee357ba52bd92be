"""The time of the HEOM solver against QuTiP's, at the same accuracy."""

import re
from functools import cache
from math import comb
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import qdlib as qd
from qdlib.physics.dataset import draw_random_systems
from qdlib.physics.heom import solve_to_tolerance

from .harness import check_agreement, run_in_subprocess, summarize_speedup, time_best_of, time_call

REFERENCE_DIRECTORY = Path(__file__).parents[1] / "tests" / "physics" / "qutip-reference"
TIMES = np.linspace(0, 20, 201)
TOLERANCE = 1e-4
REFERENCE_TOLERANCE = 1e-6
REPEAT_COUNT = 3
# The search for QuTiP's truncation stops at these limits.
MAX_ADO_COUNT = 800
MAX_PADE_TERMS = 8


class QutipRun(NamedTuple):
    """A truncation of QuTiP's hierarchy, and the largest error and the time of its solution."""

    depth: int
    pade_terms: int
    error: float
    seconds: float


def parse_system_from_filename(path: Path) -> qd.SpinBoson:
    """The system of a reference file such as epsilon=1_lam=0.3_gamma=2_beta=0.5.csv."""
    return qd.SpinBoson(**dict(re.findall(r"([a-z]+)=([\d.]*\d)", path.name)))


def solve_with_qutip(
    system: qd.SpinBoson, depth: int, pade_terms: int, times: np.ndarray = TIMES, **solver_options: Any
) -> np.ndarray:
    """The Bloch vector (3, times) from QuTiP's HEOM solver, with a Padé expansion of the bath and its terminator."""
    import qutip
    from qutip.solver.heom import DrudeLorentzPadeBath, HEOMSolver

    pauli = [qutip.sigmax(), qutip.sigmay(), qutip.sigmaz()]
    bath = DrudeLorentzPadeBath(pauli[2], system.lam, system.gamma, 1 / system.beta, pade_terms)
    liouvillian = qutip.liouvillian(system.epsilon * pauli[2] + system.delta * pauli[0]) + bath.terminator()[1]
    solver = HEOMSolver(liouvillian, bath, depth, options={"progress_bar": "", "nsteps": 10**6} | solver_options)
    return np.real(solver.run(qutip.fock_dm(2, 0), times, e_ops=pauli).expect)


def _count_ados(depth: int, pade_terms: int) -> int:
    """The number of auxiliary density operators of a truncation."""
    return comb(depth + pade_terms + 1, depth)


def _find_cheapest_qutip_run(system: qd.SpinBoson, reference: np.ndarray) -> QutipRun:
    """Search greedily for the smallest hierarchy within `TOLERANCE` of the Bloch vector `reference`.

    If the search reaches its limits, it returns its last run, whose time is then a lower bound.
    """

    @cache
    def run_qutip(depth: int, pade_terms: int) -> QutipRun:
        seconds, bloch_vector = time_call(solve_with_qutip, system, depth, pade_terms)
        return QutipRun(depth, pade_terms, np.nan_to_num(np.abs(bloch_vector - reference).max(), nan=np.inf), seconds)

    # Raise the parameter that reduces the error most.
    best = run_qutip(3, 1)
    while best.error > TOLERANCE:
        larger = [(best.depth + max(1, best.depth // 3), best.pade_terms), (best.depth, best.pade_terms + 1)]
        runs = [
            run_qutip(depth, pade_terms)
            for depth, pade_terms in larger
            if _count_ados(depth, pade_terms) <= MAX_ADO_COUNT and pade_terms <= MAX_PADE_TERMS
        ]
        if not runs:
            break
        best = min(runs, key=lambda run: run.error)

    # Lower either parameter while the error stays within the tolerance.
    while True:
        smaller = [(best.depth, best.pade_terms - 1), (best.depth - 1, best.pade_terms)]
        runs = [run_qutip(*truncation) for truncation in smaller if min(truncation) >= 0]
        accurate_runs = [run for run in runs if run.error <= TOLERANCE]
        if not accurate_runs:
            return best
        best = min(accurate_runs, key=lambda run: _count_ados(run.depth, run.pade_terms))


def _compare_with_qutip(system: qd.SpinBoson) -> dict:
    reference = solve_to_tolerance(system, TIMES[1], len(TIMES), REFERENCE_TOLERANCE)[-1].spin
    qutip_run = _find_cheapest_qutip_run(system, reference)
    qdlib_seconds = time_best_of(REPEAT_COUNT, qd.simulate, system, tol=TOLERANCE)
    error = np.abs(qd.simulate(system, tol=TOLERANCE).values - reference[2]).max()
    check_agreement(error <= TOLERANCE, f"the error for {system} is {error:.1e}, above {TOLERANCE:g}")
    return {
        "epsilon": system.epsilon,
        "lam": system.lam,
        "gamma": system.gamma,
        "beta": system.beta,
        "qutip_depth": qutip_run.depth,
        "qutip_pade_terms": qutip_run.pade_terms,
        "qutip_error": qutip_run.error,
        "qutip_ms": 1e3 * qutip_run.seconds,
        "qdlib_ms": 1e3 * qdlib_seconds,
        "ratio": qutip_run.seconds / qdlib_seconds,
    }


def _compare_systems(systems: list[qd.SpinBoson]) -> dict:
    rows = [_compare_with_qutip(system) for system in systems]
    return {"tolerance": TOLERANCE, "speedup": summarize_speedup([row["ratio"] for row in rows]), "systems": rows}


def measure_heom() -> dict:
    """Time both solvers on the tests' reference systems, and on eight random ones."""
    systems = [parse_system_from_filename(path) for path in sorted(REFERENCE_DIRECTORY.glob("*.csv"))]
    systems += draw_random_systems(4, 0, seed=1) + draw_random_systems(4, 1, seed=2)
    return run_in_subprocess(_compare_systems, systems)
