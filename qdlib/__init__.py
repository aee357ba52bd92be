"""Forecast the dynamics of an open quantum system from its start."""

from importlib import metadata

from .data.datasets import load_dataset
from .data.paper import off_grid_data, paper_data
from .data.trajectories import Forecast, Trajectories
from .io.readers import load_trajectories
from .models.adapters import from_regressor
from .models.base import DivergenceWarning, FitError, NotFittedError
from .models.catalogue import MODEL_NAMES, PAPER_MODEL_NAMES, build_model
from .models.networks.keras_network import from_keras
from .models.ood_detection import OutsideTrainingData, RejectionWarning
from .models.persistence import load_model
from .models.prony import Convergence, Modes, Spectrum, check_convergence, compute_spectrum, forecast, modes
from .physics.heom import ConvergenceError, simulate
from .physics.spin_boson import SpinBoson
from .scoring import Score, score
from .search.swarm import Range
from .study.comparison import compare, load_results, tune
from .study.leaderboard import build_leaderboard
from .study.problem import Problem

__version__ = metadata.version("qdlib")

__all__ = [
    "MODEL_NAMES",
    "PAPER_MODEL_NAMES",
    "Convergence",
    "ConvergenceError",
    "DivergenceWarning",
    "FitError",
    "Forecast",
    "Modes",
    "NotFittedError",
    "OutsideTrainingData",
    "Problem",
    "Range",
    "RejectionWarning",
    "Score",
    "Spectrum",
    "SpinBoson",
    "Trajectories",
    "build_leaderboard",
    "build_model",
    "check_convergence",
    "compare",
    "compute_spectrum",
    "forecast",
    "from_keras",
    "from_regressor",
    "load_dataset",
    "load_model",
    "load_results",
    "load_trajectories",
    "modes",
    "off_grid_data",
    "paper_data",
    "score",
    "simulate",
    "tune",
]
