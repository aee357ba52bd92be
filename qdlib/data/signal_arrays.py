"""Converting users' arrays, which may be complex or masked, to real signals and their errors."""

from typing import Any, Literal, get_args

import numpy as np

from .states import COMPLEX_NAN, count_levels, list_element_names

Kind = Literal["real", "complex", "state"]
IMAGINARY_TOLERANCE = 1e-5  # relative to a signal's magnitude; a smaller imaginary part is a solver's rounding
ROUNDOFF_TOLERANCE = 1e-12  # relative to the largest signal's magnitude


def _is_complex(signals: np.ndarray) -> bool:
    """Test whether any of `signals` (..., signals) has an imaginary part that is more than rounding."""
    if not np.iscomplexobj(signals):
        return False
    finite = np.where(np.isfinite(signals), signals, 0).reshape(-1, signals.shape[-1])
    magnitudes = np.abs(finite).max(axis=0, initial=0)
    tolerances = IMAGINARY_TOLERANCE * magnitudes + ROUNDOFF_TOLERANCE * magnitudes.max()
    return bool((np.abs(finite.imag) > tolerances).any())


def to_real_array(data: Any, name: str) -> np.ndarray:
    """Copy the argument `name` as floats. Complex `data`, such as QuTiP returns, must be real up to rounding."""
    array = fill_masked(data)
    if array.dtype.kind in "mM":  # NumPy would convert them in a unit of its own choice
        raise ValueError(f"{name} must be numbers, got the type {array.dtype}; divide durations by a unit of time")
    if _is_complex(array[..., None]):
        raise ValueError(f"{name} must be real, but the imaginary part reaches {np.nanmax(np.abs(array.imag)):.3g}")
    return np.array(array.real, dtype=float)


def squeeze_signal_axis(signals: np.ndarray) -> np.ndarray:
    """Drop the last axis of `signals` (..., signals) if there is one signal, as public arrays do."""
    return signals[..., 0] if signals.shape[-1] == 1 else signals


def describe_signals(kind: Kind, signal_names: tuple[str, ...]) -> str:
    """Return a phrase such as "2 real signals" for a message."""
    if kind == "state":
        return f"a state of {count_levels(len(signal_names))} levels"
    count = len(signal_names) // 2 if kind == "complex" else len(signal_names)
    return f"{count} {kind} signal{'s' if count > 1 else ''}"


def _make_default_names(count: int) -> tuple[str, ...]:
    return ("value",) if count == 1 else tuple(f"signal{number}" for number in range(1, count + 1))


def to_real_signals(
    signals: np.ndarray, names: tuple[str, ...], kind: Kind
) -> tuple[np.ndarray, tuple[str, ...], Kind]:
    """Return `signals` (n, t, signals) as floats, with a name for each real signal, and their kind."""
    if kind not in get_args(Kind):
        raise ValueError(f"kind must be one of {', '.join(get_args(Kind))}, got {kind!r}")
    if (kind == "real" and _is_complex(signals)) or (kind == "complex" and np.iscomplexobj(signals)):
        signals = np.where(np.isnan(signals), COMPLEX_NAN, signals)
        signals = np.concatenate([signals.real, signals.imag], axis=2)
        kind = "complex"
    count = signals.shape[2]
    names = (names,) if isinstance(names, str) else tuple(names)
    if kind == "complex" and count % 2:
        raise ValueError(f"complex signals need complex values, or real and then imaginary parts; got {count} real")
    if kind == "complex" and len(names) in (0, count // 2):
        complex_names = names or _make_default_names(count // 2)
        names = tuple(f"{part}_{name}" for part in ("re", "im") for name in complex_names)
    defaults = list_element_names(count_levels(count)) if kind == "state" else _make_default_names(count)
    if names and len(names) != count:
        raise ValueError(f"signal_names must name each of {describe_signals(kind, defaults)}, got {names}")
    return to_real_array(signals, "values"), names or defaults, kind


def fill_masked(values: Any) -> np.ndarray:
    """Return `values` as an array, with NaN for each masked entry."""
    has_masked_entry = isinstance(values, list | tuple) and any(np.ma.isMaskedArray(entry) for entry in values)
    if not (has_masked_entry or np.ma.isMaskedArray(values)):  # np.ma is slow to convert a long list
        return np.asarray(values)
    array = np.ma.asarray(values)
    if not np.ma.is_masked(array):
        return array.data
    return np.where(array.mask, COMPLEX_NAN if np.iscomplexobj(array) else np.nan, array.data)


def to_real_errors(errors: Any, given_shape: tuple[int, ...], signals_shape: tuple[int, ...]) -> np.ndarray:
    """Return the `errors` of values of `given_shape`, in the shape in which those values are stored."""
    errors = fill_masked(errors)
    if len(given_shape) == 3 and errors.shape == given_shape[1:2]:  # one for each time, which all signals share
        errors = errors[:, None]
    try:
        errors = np.atleast_3d(np.atleast_2d(np.broadcast_to(errors, given_shape)))
    except ValueError:
        raise ValueError(f"errors must have the shape {given_shape} of values, got {errors.shape}") from None
    if errors.shape != signals_shape:  # the values were complex
        errors = np.concatenate([errors.real, errors.imag if np.iscomplexobj(errors) else errors], axis=2)
    errors = to_real_array(errors, "errors")
    if (errors < 0).any():
        raise ValueError(f"errors are standard deviations, and must not be negative; got {np.nanmin(errors):g}")
    return squeeze_signal_axis(errors)
