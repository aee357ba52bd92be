"""Simulate the FMO data set from QuTiP's hierarchical equations of motion (HEOM), and measure its convergence error.

    python tools/generate_fmo.py CACHE_DIRECTORY [--timeout SECONDS] [--out FILE]

Each solved hierarchy is stored in CACHE_DIRECTORY, so an interrupted run resumes. Each site has its own Drude–Lorentz
bath, expanded in the Drude term and some Padé terms, with the Ishizaki–Tanimura terminator for the remainder.

The slow Drude term needs a deep hierarchy, and the fast, weak Padé terms a shallow one. So the populations are summed
by the sparse-grid combination technique: each Padé term adds the change that it makes at its own, smaller depth.
"""

import io
import itertools
import time
from pathlib import Path

import click
import numpy as np
import qutip
from qutip.solver.heom import HEOMSolver
from scipy import constants

from qdlib.data import fmo
from qdlib.io.paths import write_atomically

# In cm⁻¹, from QuTiP's tutorial "HEOM 2: Dynamics in Fenna-Mathews-Olsen complex (FMO)", which takes it from
# Ishizaki and Fleming, PNAS 106, 17255 (2009).
HAMILTONIAN = np.array(
    [
        [200, -87.7, 5.5, -5.9, 6.7, -13.7, -9.9],
        [-87.7, 320, 30.8, 8.2, 0.7, 11.8, 4.3],
        [5.5, 30.8, 0, -53.5, -2.2, -9.6, 6.0],
        [-5.9, 8.2, -53.5, 110, -70.7, -17.0, -63.3],
        [6.7, 0.7, -2.2, -70.7, 270, 81.1, -1.3],
        [-13.7, 11.8, -9.6, -17.0, 81.1, 420, 39.7],
        [-9.9, 4.3, 6.0, -63.3, -1.3, 39.7, 230],
    ]
)
SITE_COUNT = len(HAMILTONIAN)
TIMES = fmo.STEP * np.arange(round(fmo.T_MAX / fmo.STEP) + 1)

ENERGY_UNIT = 200.0  # in cm⁻¹; in this unit, the auxiliary density operators (ADOs) of all tiers have similar norms
TIME_UNIT = constants.centi / (2 * np.pi * constants.c * ENERGY_UNIT) / constants.pico  # in ps
BOLTZMANN = constants.value("Boltzmann constant in inverse meter per kelvin") * constants.centi  # in cm⁻¹/K

DEPTHS = (7, 3, 2)  # of the hierarchies with 0, 1 and 2 Padé terms
REFERENCE_DEPTHS = (9, 4, 3, 2)
TAYLOR_TOLERANCE = 1e-10  # relative to the norm of the state
OUTPUTS_PER_STEP = 10
HOLDOUT_BATH_COUNT = 25

Bath = tuple[float, float, float]  # lam, gamma, temperature
BATHS: list[Bath] = list(itertools.product(*fmo.GRID.values()))
# The truncation errors grow with lam, so the four corners at its maximum bound them. Then the centre, and a weak bath.
REFERENCE_BATHS: list[Bath] = [*itertools.product([50], [100, 200], [200, 300]), (30, 150, 250), (10, 100, 300)]


def build_equations(bath: Bath, pade_count: int) -> tuple[qutip.Qobj, list]:
    """Return the system's Liouvillian with the terminator, and the environments as HEOMSolver takes them."""
    lam, gamma, temperature = np.array(bath) / ENERGY_UNIT
    environment = qutip.DrudeLorentzEnvironment(T=BOLTZMANN * temperature, lam=lam, gamma=gamma)
    method = "pade" if pade_count else "matsubara"
    expansion, remainder = environment.approximate(method, Nk=pade_count, compute_delta=True)
    projectors = [qutip.projection(SITE_COUNT, site, site) for site in range(SITE_COUNT)]
    terminator = sum(qutip.system_terminator(projector, remainder) for projector in projectors)
    liouvillian = qutip.liouvillian(qutip.Qobj(HAMILTONIAN / ENERGY_UNIT)) + terminator
    return liouvillian, [(expansion, projector) for projector in projectors]


def solve_hierarchy(bath: Bath, pade_count: int, depth: int) -> np.ndarray:
    """Return the populations (initial site, time, site), by a Taylor series of the propagator.

    The system's Liouvillian acts on all ADOs as one dense product, which is several times faster than HEOMSolver.run.
    """
    liouvillian, environments = build_equations(bath, pade_count)
    bath_generator = HEOMSolver(0 * liouvillian, environments, depth).rhs(0).data_as("csr_matrix")
    shift = bath_generator.diagonal().real.min() / 2  # centring the spectrum shortens the series
    size = SITE_COUNT**2
    system_generator = liouvillian.full().T - shift * np.eye(size)
    diagonal = np.arange(0, size, SITE_COUNT + 1)

    # The equations are linear and populations are real, so one complex state carries both initial sites.
    state = np.zeros(bath_generator.shape[0], complex)
    state[diagonal[np.array(fmo.INITIAL_SITES) - 1]] = 1, 1j
    step = OUTPUTS_PER_STEP * fmo.STEP / TIME_UNIT
    fractions = np.arange(1, OUTPUTS_PER_STEP + 1) / OUTPUTS_PER_STEP
    blocks = [state[None, diagonal]]
    for _ in range((len(TIMES) - 1) // OUTPUTS_PER_STEP):
        term = state.copy()
        coefficients = [term[diagonal]]
        while np.vdot(term, term).real > TAYLOR_TOLERANCE**2 * np.vdot(state, state).real:
            derivative = bath_generator @ term
            derivative += (term.reshape(-1, size) @ system_generator).ravel()
            term = np.multiply(derivative, step / len(coefficients), out=derivative)
            state += term
            coefficients.append(term[diagonal])
        state *= np.exp(shift * step)
        blocks.append((np.exp(shift * step * fractions) * np.polynomial.polynomial.polyval(fractions, coefficients)).T)
    populations = np.vstack(blocks)
    return np.stack([populations.real, populations.imag])


class Simulator:
    """Combines hierarchies, and caches each in `cache_directory`. Starts none after `timeout` seconds."""

    def __init__(self, cache_directory: Path, timeout: float = np.inf) -> None:
        self.cache_directory = cache_directory
        self.deadline = time.monotonic() + timeout

    def load_or_solve(self, bath: Bath, pade_count: int, depth: int) -> np.ndarray:
        path = self.cache_directory / ("-".join(f"{value:g}" for value in (*bath, pade_count, depth)) + ".npy")
        if not path.exists():
            if time.monotonic() > self.deadline:
                raise click.ClickException(f"timeout before {path.stem}; run the command again to resume")
            buffer = io.BytesIO()
            np.save(buffer, solve_hierarchy(bath, pade_count, depth))
            write_atomically(path, buffer.getvalue())
        return np.load(path)

    def compute_populations(self, bath: Bath, depths: tuple[int, ...]) -> np.ndarray:
        """Return the populations (initial site, time, site), with Padé term k resolved to `depths[k]`."""
        populations = self.load_or_solve(bath, 0, depths[0])
        for pade_count, depth in enumerate(depths[1:], start=1):
            populations += self.load_or_solve(bath, pade_count, depth) - self.load_or_solve(bath, pade_count - 1, depth)
        return populations


def build_arrays(simulator: Simulator) -> dict[str, np.ndarray]:
    """Return the arrays of the data file. Both trajectories of a bath are on the same side of the split."""
    references = np.array([simulator.compute_populations(bath, REFERENCE_DEPTHS) for bath in REFERENCE_BATHS])
    populations = np.array([simulator.compute_populations(bath, DEPTHS) for bath in BATHS])
    errors = np.abs(populations[[BATHS.index(bath) for bath in REFERENCE_BATHS]] - references)
    is_held_out = np.random.default_rng(0).permutation(len(BATHS)) < HOLDOUT_BATH_COUNT
    return {
        "format_version": np.array(fmo.FORMAT_VERSION),
        "times": TIMES,
        "values": np.concatenate(populations),
        "parameters": np.array([(*bath, site) for bath in BATHS for site in fmo.INITIAL_SITES], float),
        "part": np.where(is_held_out, "holdout", "train").repeat(len(fmo.INITIAL_SITES)),
        "reference_baths": np.array(REFERENCE_BATHS, float),
        "max_error": errors.max(axis=(1, 2, 3)),
        "mean_error": errors.mean(axis=(1, 2, 3)),
    }


@click.command(help=__doc__)
@click.argument("cache_directory", type=click.Path(file_okay=False, path_type=Path))
@click.option("--timeout", default=np.inf, help="Start no further hierarchy after this many seconds.")
@click.option("--out", default=fmo.DATA_FILE, type=click.Path(dir_okay=False, path_type=Path), help="The data file.")
def generate_dataset(cache_directory: Path, timeout: float, out: Path) -> None:
    cache_directory.mkdir(parents=True, exist_ok=True)
    arrays = build_arrays(Simulator(cache_directory, timeout))
    buffer = io.BytesIO()
    np.savez_compressed(buffer, allow_pickle=False, **arrays)
    write_atomically(out, buffer.getvalue())
    for bath, max_error, mean_error in zip(REFERENCE_BATHS, arrays["max_error"], arrays["mean_error"], strict=True):
        click.echo(f"lam, gamma, temperature = {bath}: max error {max_error:.1e}, mean error {mean_error:.1e}")


if __name__ == "__main__":
    generate_dataset()
