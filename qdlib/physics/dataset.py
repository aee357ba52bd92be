"""Generation of the shipped data set."""

import io
import itertools
import os
from functools import partial

import loky
import numpy as np

from ..data import paper
from ..io.paths import write_atomically
from ..progress import create_progress_bar
from .heom import simulate
from .spin_boson import SpinBoson

TOLERANCE = 1e-6


def draw_random_systems(count: int, epsilon: float, seed: int) -> list[SpinBoson]:
    """Draw `count` systems of bias `epsilon`, with λ, γ and β uniform within the paper's ranges."""
    lower_bounds = [min(values) for values in paper.GRID.values()]
    upper_bounds = [max(values) for values in paper.GRID.values()]
    samples = np.random.default_rng(seed).uniform(lower_bounds, upper_bounds, (count, 3)).round(4)
    return [SpinBoson(epsilon=epsilon, lam=lam, gamma=gamma, beta=beta) for lam, gamma, beta in samples]


def regenerate_dataset(path: str | os.PathLike) -> None:
    """Simulate every trajectory of the data set on all cores, and write the shipped .npz file to `path`."""
    grid = list(itertools.product((0, 1), *paper.GRID.values()))
    held_out = set(map(tuple, np.loadtxt(paper.HOLDOUT_FILE, delimiter=",", skiprows=1)))
    grid_systems = [SpinBoson(**dict(zip(paper.PARAMETERS, point, strict=True))) for point in grid]
    off_grid_systems = draw_random_systems(50, epsilon=0, seed=2022) + draw_random_systems(50, epsilon=1, seed=2023)
    systems = grid_systems + off_grid_systems
    splits = ["holdout" if point in held_out else "train" for point in grid] + ["off-grid"] * len(off_grid_systems)

    with loky.ProcessPoolExecutor() as pool:
        results = pool.map(partial(simulate, tol=TOLERANCE), systems)
        simulations = list(create_progress_bar(results, "Simulating", True, total=len(systems), unit="trajectory"))

    buffer = io.BytesIO()
    np.savez_compressed(
        buffer,
        format_version=paper.FORMAT_VERSION,
        times=simulations[0].times,
        values=np.vstack([simulation.values for simulation in simulations]),
        error=np.concatenate([simulation.error for simulation in simulations]),
        parameters=[[getattr(system, name) for name in paper.PARAMETERS] for system in systems],
        part=splits,
    )
    write_atomically(path, buffer.getvalue())
