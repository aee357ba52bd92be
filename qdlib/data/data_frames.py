"""A pandas DataFrame of times by signals as arrays. pandas itself is not imported, because that is slow."""

from typing import Any

import numpy as np

from .column_names import match_error_names
from .scatter import MAX_ERROR_RATIO, compute_error_ratio
from .signal_arrays import to_real_array


def is_data_frame(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "iloc")


def get_index_times(frame: Any) -> Any:
    """Return the index of `frame`. Raise if it may be pandas' row numbers and not times."""
    if frame.index.name is None and frame.index.dtype.kind in "iu":
        raise ValueError(
            "the DataFrame's index must hold the times, but it has unnamed integers; "
            "use set_index on the time column, or give the times as the first argument"
        )
    return frame.index


def _list_columns(frame: Any, times: Any) -> tuple[list[str], list[np.ndarray]]:
    """Return the names and the values of the columns of `frame`, without the one that is `times`."""
    time_name = getattr(times, "name", None)
    columns = [
        (str(name), column)
        for name, column in frame.items()
        if not (name == time_name and np.array_equal(column, times))
    ]
    if not columns:
        raise ValueError("the DataFrame must have a column for each signal, but it has none")
    arrays = []
    for name, column in columns:
        if column.dtype.kind not in "iufc":
            raise ValueError(f"the DataFrame's column {name!r} must be numeric, got the type {column.dtype}")
        arrays.append(column.to_numpy(complex if column.dtype.kind == "c" else float, na_value=np.nan))
    return [name for name, _ in columns], arrays


def _is_consistent(times: np.ndarray, values: np.ndarray, errors: np.ndarray) -> bool:
    ratio = compute_error_ratio(times, values, errors)
    return not (errors.real < 0).any() and 1 / MAX_ERROR_RATIO < ratio < MAX_ERROR_RATIO


def unpack_data_frame(
    frame: Any, times: Any, errors: Any, signal_names: tuple[str, ...]
) -> tuple[np.ndarray, Any, tuple[str, ...]]:
    """Return the signals (1, t, signals) of `frame`, their errors and their names.

    Unless `signal_names` are given, a column that is named as another's error is not a signal. It gives the errors,
    unless `errors` does.
    """
    names, arrays = _list_columns(frame, times)
    if signal_names:
        return np.column_stack(arrays)[None], errors, signal_names
    times = to_real_array(times, "times")
    matches = match_error_names(names)
    usable = {
        match.signal_index: index
        for index, match in matches.items()
        if _is_consistent(times, arrays[match.signal_index], arrays[index])
    }
    error_indices = [index for index, match in matches.items() if not match.is_ambiguous or index in usable.values()]
    signal_indices = [index for index in range(len(names)) if index not in error_indices]
    if errors is None and error_indices:
        if not usable.keys() >= set(signal_indices):
            raise ValueError(
                f"the DataFrame's column {names[error_indices[0]]!r} is named as error bars, but not every signal has "
                "errors that match its scatter; drop it, give it as errors=, or give signal_names= if it is a signal"
            )
        errors = np.column_stack([arrays[usable[index]] for index in signal_indices])
    signals = np.column_stack([arrays[index] for index in signal_indices])
    return signals[None], errors, tuple(names[index] for index in signal_indices)
