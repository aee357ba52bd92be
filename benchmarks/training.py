"""The networks' training time against stock Keras, with its default options and with its fastest ones."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import loky
import numpy as np

import qdlib as qd
from qdlib.models.base import FitError
from qdlib.models.catalogue import NETWORK_NAMES
from qdlib.models.networks.network import Network
from qdlib.study.timing import extrapolate_training_seconds

from .harness import (
    check_agreement,
    map_in_process_pool,
    run_in_subprocess,
    summarize_repeats,
    summarize_speedup,
    time_call,
)

SHORT_PROTOCOL = {"epochs": 4, "window_fraction": 0.2}
FULL_PROTOCOL = {"epochs": 30, "window_fraction": 1.0}
KERAS_COMPILE_OPTIONS = {"default": {}, "best": {"jit_compile": True, "steps_per_execution": 16}}
OTHER_SIZES = {
    "cgru": {"window": 21, "sizes": (16, 16)},
    "lstm": {"window": 101, "sizes": (8, 24), "batch_size": 32},
    "cnn": {"window": 81, "sizes": (64, 32), "kernel_sizes": (5, 3)},
}


def _extrapolate_to_full_protocol(measured_seconds: float, epoch_seconds: Sequence[float]) -> np.ndarray:
    """Estimates of the full protocol's time from a short run: one for each epoch after the first, which compiles."""
    total_short_epochs = FULL_PROTOCOL["epochs"] / SHORT_PROTOCOL["window_fraction"]
    return np.array(
        [
            extrapolate_training_seconds(measured_seconds, seconds, len(epoch_seconds), total_short_epochs)
            for seconds in epoch_seconds[1:]
        ]
    )


def fit_network(name: str, train: qd.Trajectories, **settings: Any) -> Network:
    """Train a network, and return it even if its forecasts diverge after so few epochs: the time is the same."""
    try:
        return qd.build_model(name, **settings).fit(train, progress=False, calibrate=False)
    except FitError as error:
        if error.model is None:
            raise
        return error.model


def _time_keras_training(name: str, settings: dict, mode: str) -> dict:
    import keras

    model = qd.build_model(name, **settings)
    train, _ = qd.paper_data("symmetric")
    windows, targets = train.windows(model.settings.window)
    window_count = round(settings["window_fraction"] * len(targets))
    indices = np.random.default_rng(0).permutation(len(targets))[:window_count][::-1]
    epoch_end_times = []

    def train_network() -> keras.callbacks.History:
        network = model.to_keras()
        network.compile(keras.optimizers.Adam(1e-4), "mse", metrics=["mae"], **KERAS_COMPILE_OPTIONS[mode])
        timer = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: epoch_end_times.append(time.perf_counter()))
        return network.fit(
            windows[indices, :, None],
            targets[indices],
            batch_size=model.settings.batch_size,
            epochs=settings["epochs"],
            validation_split=0.2,
            verbose=0,
            callbacks=[timer],
        )

    seconds, training_log = time_call(train_network)
    epoch_seconds = np.diff(epoch_end_times, prepend=np.nan)  # the first epoch's time is never used
    return {
        "seconds": seconds,
        "extrapolated_seconds": _extrapolate_to_full_protocol(seconds, epoch_seconds),
        "first_loss": training_log.history["loss"][0],
    }


def _time_qdlib_training(name: str, settings: dict) -> dict:
    train, _ = qd.paper_data("symmetric")
    seconds, model = time_call(fit_network, name, train, **settings)
    return {
        "seconds": seconds,
        "extrapolated_seconds": _extrapolate_to_full_protocol(seconds, model.report["epoch_seconds"]),
        "first_loss": model.report["curves"]["loss"][0],
    }


def _compare_with_keras(name: str, settings: dict) -> tuple[dict, dict]:
    """qdlib's result, and for each mode of Keras the ratio of its time to qdlib's."""
    qdlib_result = run_in_subprocess(_time_qdlib_training, name, settings, preload_tensorflow=True)
    ratios = {}
    for mode in KERAS_COMPILE_OPTIONS:
        keras_result = run_in_subprocess(_time_keras_training, name, settings, mode, preload_tensorflow=True)
        loss_ratio = qdlib_result["first_loss"] / keras_result["first_loss"]
        check_agreement(0.5 < loss_ratio < 2, f"the first epoch's loss of {name} is {loss_ratio:.3g} times Keras's")
        time_ratios = keras_result["extrapolated_seconds"] / qdlib_result["extrapolated_seconds"]
        ratios[f"{mode}_keras_ratio"] = summarize_repeats(time_ratios)
    return qdlib_result, ratios


def measure_training() -> dict:
    """Train one network at a time, on all cores."""
    rows = []
    for name in NETWORK_NAMES:
        result, ratios = _compare_with_keras(name, SHORT_PROTOCOL)
        seconds = np.median(result["extrapolated_seconds"])
        rows.append({"network": name, "seconds": seconds, "peak_gb": result["peak_gb"], **ratios})
    return {
        "default_keras_speedup": summarize_speedup([row["default_keras_ratio"]["median"] for row in rows]),
        "best_keras_speedup": summarize_speedup([row["best_keras_ratio"]["median"] for row in rows]),
        "networks": rows,
    }


def measure_parallel_training() -> dict:
    """Train all fourteen networks, one on each core at a time, with qdlib and then with Keras."""
    models = [qd.build_model(name, **SHORT_PROTOCOL) for name in NETWORK_NAMES]
    train, _ = qd.paper_data("symmetric")
    unscored_problem = qd.Problem(train, {}, history=4)
    wall_seconds, table = time_call(qd.compare, models, unscored_problem, folder=None, progress=False)
    remaining_seconds = sum(_extrapolate_to_full_protocol(0, run.report["epoch_seconds"]) for run in table["result"])
    qdlib_seconds = wall_seconds + remaining_seconds / loky.cpu_count()

    jobs = [(name, SHORT_PROTOCOL, "best") for name in NETWORK_NAMES]
    wall_seconds, results = time_call(map_in_process_pool, _time_keras_training, jobs)
    remaining_seconds = sum(result["extrapolated_seconds"] - result["seconds"] for result in results)
    keras_seconds = wall_seconds + remaining_seconds / loky.cpu_count()
    return {
        "qdlib_seconds": np.median(qdlib_seconds),
        "keras_seconds": np.median(keras_seconds),
        "ratio": summarize_repeats(keras_seconds / qdlib_seconds),
    }


def measure_other_sizes() -> dict:
    """Train networks of sizes for which qdlib was not optimised."""
    rows = []
    for name, settings in OTHER_SIZES.items():
        _, ratios = _compare_with_keras(name, SHORT_PROTOCOL | settings)
        rows.append({"network": name, "settings": settings, **ratios})
    return {"networks": rows}


def measure_extrapolation_error() -> dict:
    """Compare a short run's extrapolated time with the full protocol's measured time, for both recipes."""
    name = "ffnn"

    def time_both_protocols(label: str, time_training: Callable[..., dict], recipe: str, *args: str) -> dict:
        short, full = (
            run_in_subprocess(time_training, name, protocol | {"recipe": recipe}, *args, preload_tensorflow=True)
            for protocol in (SHORT_PROTOCOL, FULL_PROTOCOL)
        )
        return {
            "label": label,
            "extrapolated_seconds": np.median(short["extrapolated_seconds"]),
            "measured_seconds": full["seconds"],
        }

    rows = [
        time_both_protocols("Keras at its best", _time_keras_training, "paper", "best"),
        time_both_protocols("qdlib", _time_qdlib_training, "paper"),
        time_both_protocols("qdlib, tuned recipe", _time_qdlib_training, "tuned"),
    ]
    return {"network": name, "epochs": FULL_PROTOCOL["epochs"], "runs": rows}
