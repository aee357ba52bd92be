"""Kernel ridge regression against scikit-learn's dense solve, on more data, and at higher Nyström ranks."""

import os
from functools import cache
from unittest.mock import patch

import numpy as np

import qdlib as qd
from qdlib.models.rollout import run_autoregressive_rollout

from .harness import check_agreement, run_in_subprocess, time_call

KERNEL_SETTINGS = {
    "krr-g": {"sigma": 1.0, "ridge": 1e-6},
    "krr-m2": {"sigma": 2.0, "ridge": 1e-8},
    "krr-m1": {"sigma": 8.0, "ridge": 1e-8},
    "krr-e": {"sigma": 8.0, "ridge": 1e-7},
}
WIDE_GAUSSIAN_SETTINGS = {"sigma": 3.0, "ridge": 1e-6}
WINDOW = 41
WINDOWS_PER_TRAJECTORY = 160
DENSE_TRAJECTORY_COUNT = 100  # limited by the memory of the dense kernel matrix
FULL_TRAJECTORY_COUNT = 450
MAX_MAE_CHANGE = 0.1  # relative to the dense solve


def _make_dataset(trajectory_count: int) -> tuple[qd.Trajectories, qd.Trajectories]:
    """`trajectory_count` training trajectories, and 45 for validation.

    Beyond the 405 that are available, the training trajectories are convex combinations of two neighbours.
    """
    train, validation = qd.paper_data("asymmetric")[0].split(0.1)
    rng = np.random.default_rng(0)
    indices = rng.integers(len(train) - 1, size=trajectory_count)
    weights = rng.random((trajectory_count, 1))
    combinations = weights * train.values[indices] + (1 - weights) * train.values[indices + 1]
    values = np.vstack([rng.permutation(train.values), combinations])[:trajectory_count]
    return qd.Trajectories(train.times, values), validation


def _time_qdlib_fit(name: str, trajectory_count: int, settings: dict) -> dict:
    train, validation = _make_dataset(trajectory_count)
    seconds, model = time_call(qd.build_model(name, **settings).fit, train, progress=False, calibrate=False)
    forecast = model.forecast(validation.until(4), 20, extrapolate=True)
    return {
        "kernel": name,
        "window_count": trajectory_count * WINDOWS_PER_TRAJECTORY,
        "rank": model.report["rank"],
        "seconds": seconds,
        "mae": qd.score(forecast, validation).mae,
    }


def _time_sklearn_fit(name: str, trajectory_count: int) -> dict:
    from sklearn.gaussian_process.kernels import Matern
    from sklearn.kernel_ridge import KernelRidge

    train, validation = _make_dataset(trajectory_count)
    windows, targets = train.windows(WINDOW)
    sigma = KERNEL_SETTINGS[name]["sigma"]
    is_matern = name == "krr-m2"  # which KernelRidge takes only as a precomputed matrix
    matern = Matern(sigma * np.sqrt(5), nu=2.5)
    model = KernelRidge(
        KERNEL_SETTINGS[name]["ridge"], kernel="precomputed" if is_matern else "rbf", gamma=0.5 / sigma**2
    )

    def predict_step(queries: np.ndarray, _: int) -> np.ndarray:
        return model.predict(matern(queries, windows) if is_matern else queries)[:, None]

    seconds, _ = time_call(lambda: model.fit(matern(windows) if is_matern else windows, targets))
    future = run_autoregressive_rollout(predict_step, validation.values[:, :WINDOW], WINDOWS_PER_TRAJECTORY)
    mae = np.abs(future - validation.values[:, WINDOW:]).mean()
    return {"kernel": name, "rank": None, "seconds": seconds, "mae": mae}


@cache
def _time_full_size_fit(name: str) -> dict:
    return run_in_subprocess(_time_qdlib_fit, name, FULL_TRAJECTORY_COUNT, KERNEL_SETTINGS[name])


def _compare_with_sklearn() -> dict:
    # The dense solve can crash in OpenBLAS's AVX-512 routines at this size, so both libraries use AVX2.
    environment = {"OPENBLAS_CORETYPE": "Haswell"} if os.uname().machine == "x86_64" else {}
    comparisons = []
    fits = []
    for name in "krr-g", "krr-m2":
        with patch.dict(os.environ, environment):
            qdlib_fit = run_in_subprocess(_time_qdlib_fit, name, DENSE_TRAJECTORY_COUNT, KERNEL_SETTINGS[name])
            sklearn_fit = run_in_subprocess(_time_sklearn_fit, name, DENSE_TRAJECTORY_COUNT)
        mae_change = qdlib_fit["mae"] / sklearn_fit["mae"] - 1
        check_agreement(abs(mae_change) < MAX_MAE_CHANGE, f"the MAE of {name} differs by {mae_change:+.0%}")
        fits += [sklearn_fit | {"library": "scikit-learn"}, qdlib_fit | {"library": "qdlib"}]
        comparisons.append(
            {
                "kernel": name,
                "time_ratio": sklearn_fit["seconds"] / qdlib_fit["seconds"],
                "memory_ratio": sklearn_fit["peak_gb"] / qdlib_fit["peak_gb"],
                "mae_change": mae_change,
            }
        )
    return {
        "comparison_window_count": DENSE_TRAJECTORY_COUNT * WINDOWS_PER_TRAJECTORY,
        "comparisons": comparisons,
        "comparison_fits": fits,
    }


def measure_ridge() -> dict:
    """Fit 16,000 windows beside scikit-learn, and then 72,000 and 720,000."""
    comparison = _compare_with_sklearn()
    fits = [_time_full_size_fit(name) for name in KERNEL_SETTINGS]
    fits.append(run_in_subprocess(_time_qdlib_fit, "krr-g", FULL_TRAJECTORY_COUNT, {}) | {"tuned": True})
    for trajectory_count in FULL_TRAJECTORY_COUNT, 10 * FULL_TRAJECTORY_COUNT:
        fit = run_in_subprocess(_time_qdlib_fit, "krr-g", trajectory_count, WIDE_GAUSSIAN_SETTINGS)
        fits.append(fit | {"sigma": WIDE_GAUSSIAN_SETTINGS["sigma"]})
    return comparison | {"large_fits": fits}


def measure_rank_sensitivity() -> dict:
    """The change of the validation MAE when the rank is raised by a third."""
    rows = []
    for name, settings in KERNEL_SETTINGS.items():
        default_fit = _time_full_size_fit(name)
        higher_rank = round(4 / 3 * default_fit["rank"])
        larger_fit = run_in_subprocess(_time_qdlib_fit, name, FULL_TRAJECTORY_COUNT, settings | {"rank": higher_rank})
        rows.append(
            {
                "kernel": name,
                "rank": default_fit["rank"],
                "mae": default_fit["mae"],
                "higher_rank": larger_fit["rank"],
                "higher_rank_mae": larger_fit["mae"],
                "mae_change": larger_fit["mae"] / default_fit["mae"] - 1,
            }
        )
    return {"window_count": FULL_TRAJECTORY_COUNT * WINDOWS_PER_TRAJECTORY, "kernels": rows}
