"""The wall-clock time of each command, start-up included."""

import subprocess
import sys
import tempfile
from pathlib import Path

from .harness import time_best_of

REPEAT_COUNT = 3


def measure_commands() -> dict:
    """Run the commands in order in a temporary directory, so that the forecasts read the simulated files."""
    qdlib = str(Path(sys.executable).with_name("qdlib"))
    simulate = [qdlib, "simulate", "--epsilon", "1", "--lam", "0.3", "--gamma", "2", "--beta", "0.5"]
    commands = {
        "python -c 'import qdlib'": [sys.executable, "-c", "import qdlib"],
        "qdlib models": [qdlib, "models"],
        "qdlib simulate": [*simulate, "--t-max", "4", "--out", "short.csv"],
        "qdlib simulate, 100,000 points": [*simulate, "--dt", "0.0002", "--out", "long.csv"],
        "qdlib forecast": [qdlib, "forecast", "short.csv", "--t-max", "50"],
        "qdlib forecast --plot": [qdlib, "forecast", "short.csv", "--t-max", "50", "--plot", "long.png"],
        "qdlib forecast, 100,000 points": [qdlib, "forecast", "long.csv", "--t-max", "24"],
        "qdlib study, all stored": [qdlib, "study", "--profile", "paper", "--seed", "0", "--part", "comparison"],
    }
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        for label, command in commands.items():
            seconds = time_best_of(
                REPEAT_COUNT, subprocess.run, command, cwd=directory, capture_output=True, check=True
            )
            rows.append({"label": label, "seconds": seconds})
    return {"commands": rows}
