"""The paper's protocol, and the shipped data set: its 1,000 trajectories, and 100 from between its grid points."""

from functools import cache
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from .trajectories import Trajectories

Case = Literal["symmetric", "asymmetric"]
CASES: tuple[Case, ...] = get_args(Case)
PARAMETERS = ("epsilon", "lam", "gamma", "beta")
DATA_FILE = Path(__file__).with_name("spin_boson.npz")
HOLDOUT_FILE = Path(__file__).with_name("holdout.csv")
FORMAT_VERSION = 1

# The paper's protocol: a model sees each trajectory up to HISTORY, and forecasts it to T_MAX.
STEP = 0.1
HISTORY = 4.0
T_MAX = 20.0
WINDOW = round(HISTORY / STEP) + 1
GRID = {
    "lam": tuple(tenths / 10 for tenths in range(1, 11)),
    "gamma": tuple(map(float, range(1, 11))),
    "beta": (0.1, 0.25, 0.5, 0.75, 1.0),
}


@cache
def _load_arrays() -> dict[str, np.ndarray]:
    with np.load(DATA_FILE) as archive:
        return dict(archive)


def _load_subset(case: str, subset: str) -> Trajectories:
    if case not in CASES:
        raise ValueError(f"case must be one of {', '.join(CASES)}, got {case!r}")
    data = _load_arrays()
    epsilon = CASES.index(case)
    rows = (data["part"] == subset) & (data["parameters"][:, 0] == epsilon)
    parameters = tuple(dict(zip(PARAMETERS, row, strict=True)) for row in data["parameters"][rows].tolist())
    return Trajectories(data["times"], data["values"][rows], parameters=parameters)


def paper_data(case: str) -> tuple[Trajectories, Trajectories]:
    """Load the paper's ⟨σz⟩ trajectories of the spin-boson model.

    Parameters
    ----------
    case : {"symmetric", "asymmetric"}
        The bias is ε = 0 in the symmetric case, and ε = 1 in the asymmetric one.

    Returns
    -------
    train, test : Trajectories
        The 450 training and the 50 held-out trajectories, each of 201 points.

    Raises
    ------
    ValueError
        If `case` is unknown.

    Examples
    --------
    >>> paper_data("symmetric")[1]
    <Trajectories: 50 × 201 points, t = 0 to 20 in steps of 0.1>
    """
    return _load_subset(case, "train"), _load_subset(case, "holdout")


def off_grid_data(case: str) -> Trajectories:
    """Load 50 more held-out trajectories, with λ, γ and β drawn at random within the paper's ranges.

    Parameters
    ----------
    case : {"symmetric", "asymmetric"}
        As for `paper_data`.

    Returns
    -------
    Trajectories
        50 trajectories of ⟨σz⟩, each of 201 points.
    """
    return _load_subset(case, "off-grid")
