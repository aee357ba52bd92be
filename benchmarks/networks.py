"""The time of the networks' forecasts against stock Keras, and their memory use."""

from collections.abc import Callable

import numpy as np
import psutil

import qdlib as qd
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.models.rollout import run_autoregressive_rollout

from .harness import (
    check_agreement,
    get_peak_memory_gb,
    run_in_subprocess,
    summarize_repeats,
    summarize_speedup,
    time_call,
)
from .training import fit_network

REPEAT_COUNT = 3
TRAJECTORY_COUNT = 50  # every ninth training trajectory
STEP_COUNT = 160  # from t = 4 to t = 20
PREDICT_CALL_COUNT = 16  # `predict` is too slow to time in full
MAX_DIFFERENCE = 2e-5  # between a step of qdlib and a step of Keras
FORECAST_WORKLOADS = {  # the number of trajectories, and t_max
    "1 trajectory, 160 steps": (1, 20),
    "10,000 trajectories, 16 steps": (10_000, 5.6),
    "1 trajectory, 100,000 steps": (1, 10_004),
}
WARMUP_FIT_COUNT = 20
FIT_COUNT = 200


def _time_forecasts(name: str) -> dict:
    import tensorflow as tf

    train, _ = qd.paper_data("symmetric")
    model = fit_network(name, train, epochs=1, window_fraction=0.1)
    history = train[:: len(train) // TRAJECTORY_COUNT].until(4)
    keras_network = model.to_keras()
    compiled_network = tf.function(keras_network, jit_compile=True)

    def step_compiled(windows: np.ndarray, _: int) -> np.ndarray:
        return compiled_network(windows.astype(np.float32)).numpy()[:, None]

    def step_with_predict(windows: np.ndarray, _: int) -> np.ndarray:
        return keras_network.predict(windows, verbose=0)[:, None]

    def time_rollout(step: Callable, signals: np.ndarray, step_count: int) -> float:
        return time_call(run_autoregressive_rollout, step, signals, step_count)[0]

    first_seconds, forecast = time_call(model.forecast, history, 20, extrapolate=True)
    warm_seconds = np.array([time_call(model.forecast, history, 20, extrapolate=True)[0] for _ in range(REPEAT_COUNT)])

    # Keras compiles during its first step, which is not counted.
    time_rollout(step_compiled, history.signals, 1)
    time_rollout(step_with_predict, history.signals[:1], 1)
    compiled_seconds = [time_rollout(step_compiled, history.signals, STEP_COUNT) for _ in range(REPEAT_COUNT)]
    predict_seconds = time_rollout(step_with_predict, history.signals[:1], PREDICT_CALL_COUNT)
    predict_seconds *= TRAJECTORY_COUNT * STEP_COUNT / PREDICT_CALL_COUNT

    # Each step is compared from the same window, since a rollout amplifies rounding errors.
    windows, qdlib_values = (array[..., None] for array in forecast.windows(model.settings.window))
    batches = np.split(windows, STEP_COUNT)  # of the shape that is compiled
    compiled_values = np.vstack([step_compiled(batch, 1) for batch in batches])[:, 0]
    predict_values = step_with_predict(windows[:PREDICT_CALL_COUNT], 1)[:, 0]
    difference = max(
        np.abs(compiled_values - qdlib_values).max(),
        np.abs(predict_values - qdlib_values[:PREDICT_CALL_COUNT]).max(),
    )
    check_agreement(difference < MAX_DIFFERENCE, f"the steps of {name} differ by {difference:.1e}")
    return {
        "network": name,
        "first_seconds": first_seconds,
        "warm_seconds": np.median(warm_seconds),
        "predict_ratio": np.median(predict_seconds / warm_seconds),
        "compiled_ratio": summarize_repeats(compiled_seconds / warm_seconds),
    }


def _time_workloads() -> dict:
    """The time and the memory growth of forecasts of other shapes, and of many fits in one process."""
    train, _ = qd.paper_data("symmetric")
    model = fit_network("cgru", train, epochs=1, window_fraction=0.05)
    rows = []
    for label, (trajectory_count, t_max) in FORECAST_WORKLOADS.items():
        history = train[np.arange(trajectory_count) % len(train)].until(4)
        model.forecast(history, 4.1, extrapolate=True)  # compiles
        initial_gb = get_peak_memory_gb()
        seconds, _ = time_call(model.forecast, history, t_max, extrapolate=True)
        growth_mb = 1024 * (get_peak_memory_gb() - initial_gb)
        rows.append({"label": f"cgru forecast: {label}", "seconds": seconds, "memory_growth_mb": growth_mb})

    def fit_repeatedly(fit_count: int) -> None:
        for seed in range(fit_count):
            fit_network("cgru", train[:1], epochs=1, seed=seed)

    fit_repeatedly(WARMUP_FIT_COUNT)
    initial_bytes = psutil.Process().memory_info().rss
    seconds, _ = time_call(fit_repeatedly, FIT_COUNT)
    growth_mb = (psutil.Process().memory_info().rss - initial_bytes) / 2**20
    label = f"{FIT_COUNT} cgru fits, each 1 epoch on 1 trajectory"
    rows.append({"label": label, "seconds": seconds, "memory_growth_mb": growth_mb})
    return {"rows": rows}


def measure_network_forecasts() -> dict:
    """Time each network's rollout beside a compiled Keras call for each step, and beside `predict`."""
    rows = [run_in_subprocess(_time_forecasts, name, preload_tensorflow=True) for name in NETWORK_NAMES]
    return {
        "step_count": STEP_COUNT,
        "trajectory_count": TRAJECTORY_COUNT,
        "predict_speedup": summarize_speedup([row["predict_ratio"] for row in rows]),
        "compiled_speedup": summarize_speedup([row["compiled_ratio"]["median"] for row in rows]),
        "networks": rows,
        "workloads": run_in_subprocess(_time_workloads, preload_tensorflow=True)["rows"],
    }
