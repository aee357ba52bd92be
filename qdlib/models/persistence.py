"""Serialization of models to and from the entries of a model file.

The stored keys are the file format. They are mapped explicitly, so that renaming a field does not change it.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..io.format_1 import migrate_model
from ..io.model_file import read_archive, write_archive
from ..io.paths import expand_path
from .base import Arrays, Forecaster
from .catalogue import build_model
from .conformal import Calibration
from .direct import DirectMap, DirectParameters
from .fitting import FittedState, TrainedForecaster
from .networks.keras_network import CUSTOM_NETWORK_NAME, KerasNetwork, check_builder_type
from .networks.network import Network
from .networks.preconditioner import LinearPreconditioner
from .networks.training import NetworkParameters
from .ood_detection import LandmarkDetector, OodDetector
from .ridge.krr import KernelExpansion, KernelRidge
from .scaler import Scaler

# Field of FittedState -> key in the header.
HEADER_KEYS = {
    "dt": "dt",
    "kind": "kind",
    "signal_names": "signal_names",
    "preserves_trace": "keeps_trace",
    "report": "report",
}
# Type -> field -> key of its array.
ARRAY_KEYS: dict[type, dict[str, str]] = {
    Scaler: {"offset": "units_offset", "scale": "units_scale"},
    OodDetector: {
        "trajectories": "domain_runs",
        "start_time": "domain_start",
        "value_range": "domain_limits",
        "max_validation_error": "domain_worst_error",
    },
    LandmarkDetector: {"landmarks": "domain_landmarks", "radius": "domain_reach", "value_range": "domain_limits"},
    LinearPreconditioner: {
        "mean": "frame_mean",
        "whitening": "frame_whitening",
        "skip_weights": "frame_guess",
        "residual_scale": "frame_spread",
    },
    KernelExpansion: {"centers": "centres", "coefficients": "coefficients"},
    DirectParameters: {
        "projections": "projections",
        "centers": "points",
        "coefficients": "weights",
        "history_mean": "origin",
        "future_mean": "level",
        "trajectories": "trajectories",
    },
}
WEIGHTS_KEY_PREFIX = "weights_"  # followed by the index of a network's weight array
CALIBRATION_KEY_PREFIX = "calibration_"  # followed by "rows", or by the key of a parameter
PROBE_KEY = "probe_outputs"  # of a network that is rebuilt by a function
PARAMETER_TYPES: dict[type, type] = {KernelRidge: KernelExpansion, DirectMap: DirectParameters}


def save_model(model: Forecaster, path: str | os.PathLike, overwrite: bool) -> None:
    """Write the name, the settings and any fitted state of `model` to `path`."""
    header = {"name": model.name, "settings": _serialize_settings(model)}
    arrays: Arrays = {}
    if isinstance(model, TrainedForecaster):
        state = model.fitted
        header |= {key: getattr(state, field) for field, key in HEADER_KEYS.items()}
        arrays = _serialize_fields(state.scaler) | _serialize_fields(state.detector)
        arrays |= _serialize_parameters(state.parameters)
        if state.calibration is not None:
            calibration_arrays = {"rows": state.calibration.rows} | _serialize_parameters(state.calibration.parameters)
            arrays |= {CALIBRATION_KEY_PREFIX + key: array for key, array in calibration_arrays.items()}
        if isinstance(model, KerasNetwork):
            arrays[PROBE_KEY] = model.compute_probe_outputs()
    write_archive(path, header, arrays, overwrite)


def load_model(path: str | os.PathLike, *, build: Callable[..., Any] | None = None) -> Any:
    """Load a model that `save` wrote, in this or an earlier release. Loading never runs code from the file.

    Parameters
    ----------
    path : str or path-like
        The model file.
    build : callable, optional
        For a model from `from_keras`, the function that built its network. The file holds only weights and settings.

    Returns
    -------
    Forecaster
        The model, ready to forecast.

    Raises
    ------
    OSError
        If `path` cannot be opened.
    ValueError
        If the file is corrupt, is not a model file, or has a newer format; or if `build` is missing, is not needed,
        or builds another network than the saved one.
    """
    with open(expand_path(path), "rb") as file, _report_corruption(path):
        header, arrays = read_archive(file)
        if header["format_version"] == 1:
            header, arrays = migrate_model(header, arrays)
        name = header["name"]
    _check_builder(path, name, build)
    with _report_corruption(path):
        settings = header["settings"]
        model = build_model(name, **settings) if build is None else KerasNetwork(name, build, **settings)
        if not isinstance(model, TrainedForecaster):
            return model
        state = _deserialize_state(model, header, arrays)
        if not isinstance(model, KerasNetwork):
            return model.with_state(state)
        probe_outputs = arrays[PROBE_KEY]
    try:
        return _rebuild_keras_models(model, state, probe_outputs)
    except (TypeError, ValueError) as error:
        raise ValueError(f"build does not give the network that was saved in {path}: {error}") from error


def _rebuild_keras_models(model: KerasNetwork, state: FittedState, probe_outputs: np.ndarray) -> KerasNetwork:
    attach = partial(model.attach_keras_model, signal_count=len(state.signal_names))
    calibration = state.calibration and state.calibration._replace(parameters=attach(state.calibration.parameters))
    model = model.with_state(replace(state, parameters=attach(state.parameters), calibration=calibration))
    model.check_probe_outputs(probe_outputs)
    return model


@contextmanager
def _report_corruption(path: str | os.PathLike) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # on corrupt input, zipfile, zlib and NumPy raise a dozen exception types
        reason = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise ValueError(f"{path} is not a readable qdlib model: {reason or 'it is corrupt'}") from None


def _check_builder(path: str | os.PathLike, name: str, build: Any) -> None:
    if build is None and name == CUSTOM_NETWORK_NAME:
        raise ValueError(
            f"{path} holds the weights of a network from from_keras, but not its code: "
            "open it in Python with qd.load_model(path, build=build), where build is the function that built it"
        )
    if build is not None and name != CUSTOM_NETWORK_NAME:
        raise ValueError(f"build is only for a network from from_keras, but {path} holds the built-in model {name}")
    if build is not None:
        check_builder_type(build)


def _serialize_settings(model: Forecaster) -> dict[str, Any]:
    """Return the settings as JSON values. The arguments of a user's builder may be anything, and are checked."""
    settings = {}
    for name, value in model.settings:
        settings[name] = value.item() if isinstance(value, np.generic) else value
        try:
            json.dumps(settings[name])
        except TypeError:
            raise ValueError(
                f"the setting {name} = {value!r} cannot be saved, since a model file holds only numbers, strings, "
                "and lists and dictionaries of those: set it inside build"
            ) from None
    return settings


def _deserialize_state(model: TrainedForecaster, header: dict[str, Any], arrays: Arrays) -> FittedState:
    fields = {field: header[key] for field, key in HEADER_KEYS.items()}
    fields["dt"] = float(fields["dt"])
    fields["signal_names"] = tuple(fields["signal_names"])
    has_landmarks = ARRAY_KEYS[LandmarkDetector]["landmarks"] in arrays
    return FittedState(
        scaler=_deserialize_fields(Scaler, arrays),
        detector=_deserialize_fields(LandmarkDetector if has_landmarks else OodDetector, arrays),
        parameters=_deserialize_parameters(model, arrays),
        calibration=_deserialize_calibration(model, arrays),
        **fields,
    )


def _deserialize_calibration(model: TrainedForecaster, arrays: Arrays) -> Calibration | None:
    """Return None for a file of format 1 or 2, and for a model that was not calibrated."""
    prefix = CALIBRATION_KEY_PREFIX
    arrays = {key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)}
    return Calibration(arrays["rows"], _deserialize_parameters(model, arrays)) if arrays else None


def _serialize_parameters(parameters: Any) -> Arrays:
    if not isinstance(parameters, NetworkParameters):
        return _serialize_fields(parameters)
    arrays = {f"{WEIGHTS_KEY_PREFIX}{index}": array for index, array in enumerate(parameters.weights)}
    if parameters.preconditioner is not None:
        arrays |= _serialize_fields(parameters.preconditioner)
    return arrays


def _deserialize_parameters(model: TrainedForecaster, arrays: Arrays) -> Any:
    if not isinstance(model, Network):
        return _deserialize_fields(PARAMETER_TYPES[type(model)], arrays)
    array_count = sum(key.startswith(WEIGHTS_KEY_PREFIX) for key in arrays)
    weights = [arrays[f"{WEIGHTS_KEY_PREFIX}{index}"] for index in range(array_count)]
    preconditioner = _deserialize_fields(LinearPreconditioner, arrays) if model.settings.uses_preconditioner else None
    return NetworkParameters(weights, preconditioner)


def _serialize_fields(record: Any) -> Arrays:
    return {key: getattr(record, field) for field, key in ARRAY_KEYS[type(record)].items()}


def _deserialize_fields(record_type: type, arrays: Arrays) -> Any:
    return record_type(**{field: arrays[key] for field, key in ARRAY_KEYS[record_type].items()})
