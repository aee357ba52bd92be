"""The coverage of the trained models' 90% prediction intervals, inside and outside the conditions of calibration.

Every model is trained on the paper's grid of systems, and forecasts the 50 systems of `off_grid_data` from t ≤ 4.
"""

import time
import warnings

import numpy as np

import qdlib as qd
from qdlib.data.paper import CASES, HISTORY, T_MAX
from qdlib.models.base import Forecaster

SMALL_NETWORK = {"sizes": (64, 64), "epochs": 10}
# Label -> name and settings. All but the first two are reduced, so that the benchmark takes minutes.
MODELS = {
    "direct": ("direct", {}),
    "krr-l": ("krr-l", {}),
    "krr-g": ("krr-g", {"sigma": 2, "rank": 800}),
    "krr-m2": ("krr-m2", {"sigma": 4, "rank": 800}),
    "ffnn": ("ffnn", SMALL_NETWORK),
    "ffnn, tuned": ("ffnn", SMALL_NETWORK | {"recipe": "tuned"}),
}
NOISE_LEVELS = (1e-5, 1e-3, 1e-2)
STRESSED_MODELS = ("direct", "krr-l", "ffnn, tuned")
SMALL_SET_SIZES = (6, 20)
SMALL_SET_COUNT = 5  # random training sets of each size
SHORT_T_MAX = 10.0  # the end of the truncated training trajectories


def _fit_model(label: str, train: qd.Trajectories) -> Forecaster:
    name, settings = MODELS[label]
    return qd.build_model(name, **settings).fit(train, progress=False)


def _forecast_systems(model: Forecaster, truth: qd.Trajectories, noise: float = 0.0) -> qd.Forecast:
    with warnings.catch_warnings(action="ignore", category=qd.DivergenceWarning):
        return model.forecast(truth.until(HISTORY).with_noise(noise, seed=2), T_MAX, extrapolate=True)


def _measure_coverage(model: Forecaster, truth: qd.Trajectories, noise: float = 0.0) -> dict:
    score = qd.score(_forecast_systems(model, truth, noise), truth)
    return {"coverage": score.coverage, "diverged_count": int(score.diverged.sum())}


def _measure_model(label: str, case: str) -> dict:
    train, truth = qd.paper_data(case)[0], qd.off_grid_data(case)
    start = time.perf_counter()
    model = _fit_model(label, train)
    seconds = time.perf_counter() - start
    calibration_seconds = model.report["calibration_seconds"]
    score = qd.score(_forecast_systems(model, truth), truth)
    (other_case,) = set(CASES) - {case}
    return {
        "model": label,
        "case": case,
        "mae": score.mae,
        "coverage": score.coverage,
        "half_width": score.width / 2,
        "noisy": [_measure_coverage(model, truth, noise) for noise in NOISE_LEVELS],
        "other_case": _measure_coverage(model, qd.off_grid_data(other_case)),
        "added_time": calibration_seconds / (seconds - calibration_seconds),
    }


def _measure_scarce_data(label: str, case: str) -> dict:
    """The coverage after training on few trajectories, and past the end of truncated ones."""
    train, truth = qd.paper_data(case)[0], qd.off_grid_data(case)
    rng = np.random.default_rng(0)
    small_sets = []
    for size in SMALL_SET_SIZES:
        subsets = [train[rng.choice(len(train), size, replace=False)] for _ in range(SMALL_SET_COUNT)]
        coverages = [_measure_coverage(_fit_model(label, subset), truth)["coverage"] for subset in subsets]
        small_sets.append({"mean": np.mean(coverages), "min": min(coverages)})
    row = {"model": label, "case": case, "small_sets": small_sets, "past_the_end": None}
    if label != "direct":  # it cannot forecast past its training trajectories
        forecast = _forecast_systems(_fit_model(label, train.until(SHORT_T_MAX)), truth)
        row["past_the_end"] = qd.score(forecast, truth.select_times(t_min=SHORT_T_MAX + truth.dt)).coverage
    return row


def measure_intervals() -> dict:
    """The coverage and the width of the intervals, and the time that their calibration adds to a fit."""
    return {
        "settings": {label: settings for label, (_, settings) in MODELS.items()},
        "noise_levels": NOISE_LEVELS,
        "small_set_sizes": SMALL_SET_SIZES,
        "small_set_count": SMALL_SET_COUNT,
        "short_t_max": SHORT_T_MAX,
        "models": [_measure_model(label, case) for case in CASES for label in MODELS],
        "scarce_data": [_measure_scarce_data(label, case) for case in CASES for label in STRESSED_MODELS],
    }
