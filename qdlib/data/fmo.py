"""The shipped data set of the Fenna–Matthews–Olson (FMO) complex: the populations of its seven sites."""

from pathlib import Path

import numpy as np

from .trajectories import Trajectories

CASE = "fmo"
DATA_FILE = Path(__file__).with_name("fmo.npz")
FORMAT_VERSION = 1
PARAMETERS = ("lam", "gamma", "temperature", "initial_site")

# Times are in picoseconds. As in the paper, a model sees 41 points of each trajectory, and forecasts it to 201.
STEP = 0.005
HISTORY = 0.2
T_MAX = 1.0
GRID = {
    "lam": (10, 20, 30, 40, 50),  # the reorganisation energy, in cm⁻¹
    "gamma": (100, 125, 150, 175, 200),  # the cut-off frequency, in cm⁻¹
    "temperature": (200, 225, 250, 275, 300),  # in K
}
INITIAL_SITES = (1, 6)


def load_split() -> tuple[Trajectories, Trajectories]:
    """Return the training and the held-out trajectories. `tools/generate_fmo.py` writes their file."""
    with np.load(DATA_FILE) as archive:
        parameters = tuple(dict(zip(PARAMETERS, row, strict=True)) for row in archive["parameters"].tolist())
        values = archive["values"]
        signal_names = tuple(f"P{index + 1}" for index in range(values.shape[-1]))
        data = Trajectories(archive["times"], values, parameters=parameters, signal_names=signal_names)
        return data[archive["part"] == "train"], data[archive["part"] == "holdout"]
