"""Finding the columns that hold error bars, so that they give weights and are never read as signals."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..data.column_names import match_error_names
from ..data.provenance import UnusedErrorColumn
from ..data.scatter import DIFFERENCE_ORDER, MAX_ERROR_RATIO, compute_error_ratio, estimate_scatter
from ..messages import Argument, Message
from .table import Column, FileError, Table

NO_ERRORS = "none"
MAX_UNNAMED_ERROR_RATIO = 3  # without a name, the evidence must be stronger
MIN_UNNAMED_ROWS = 12
MIN_SMOOTHNESS_RATIO = 3  # of the scatter of a signal to that of its error bars
MAX_ORDER_RATIO = 2  # between the scatters at two orders of differences; it is 1 for noise


class DetectedErrors(NamedTuple):
    by_signal: dict[Column, Column]
    unused: dict[Column, tuple[Column, UnusedErrorColumn]]  # with the signal that each belongs to


def _is_nonnegative(column: Column) -> bool:
    return not ((column.values.real < 0).any() or (column.values.imag < 0).any())


def _make_ambiguity_error(table: Table, cause: str, column: Column) -> FileError:
    use = Argument("error_column", column.label.selector)
    advice = Message(
        "give ", use, " if it holds error bars, or ", Argument("error_column", NO_ERRORS), " if it is a signal"
    )
    return FileError(Message(f"{table.path}: {cause}; ", advice))


def detect_error_columns(
    table: Table, columns: list[Column], times: np.ndarray, rows: np.ndarray, is_strict: bool
) -> DetectedErrors:
    """Find the error bars among `columns` by their names, and check them against the data in `rows`.

    With `is_strict`, raise if a column could be either error bars or a signal.
    """
    detected = DetectedErrors({}, {})
    for index, (signal_index, is_ambiguous) in match_error_names([column.name for column in columns]).items():
        column, signal = columns[index], columns[signal_index]
        if not _is_nonnegative(column) and is_ambiguous:
            continue
        ratio = compute_error_ratio(times, signal.values[rows], column.values[rows])
        is_consistent = 1 / MAX_ERROR_RATIO < ratio < MAX_ERROR_RATIO
        if is_ambiguous and not is_consistent:
            if is_strict:
                cause = f"{column.label} is named like the errors of {signal.label}, but does not match its scatter"
                raise _make_ambiguity_error(table, cause, column)
        elif not _is_nonnegative(column):
            detected.unused[column] = signal, UnusedErrorColumn(column.label, "negative")
        elif not is_consistent:
            detected.unused[column] = (
                signal,
                UnusedErrorColumn(column.label, "scatter", None if np.isnan(ratio) else ratio),
            )
        elif signal in detected.by_signal:
            detected.unused[column] = signal, UnusedErrorColumn(column.label, "duplicate")
        else:
            detected.by_signal[signal] = column
    return detected


def _resembles_errors(times: np.ndarray, rows: np.ndarray, signal: Column, column: Column) -> bool:
    """Test whether `column` is as large as the white noise of `signal`, and much smoother."""
    if np.iscomplexobj(column.values) or not _is_nonnegative(column):
        return False
    ratio = compute_error_ratio(times, signal.values[rows], column.values[rows])
    if not 1 / MAX_UNNAMED_ERROR_RATIO < ratio < MAX_UNNAMED_ERROR_RATIO:
        return False
    scatter = estimate_scatter(times, signal.values[rows])
    is_noise = scatter < MAX_ORDER_RATIO * estimate_scatter(times, signal.values[rows], order=2 * DIFFERENCE_ORDER)
    return is_noise and MIN_SMOOTHNESS_RATIO * estimate_scatter(times, column.values[rows]) < scatter


def check_unnamed_errors(table: Table, signals: list[Column], times: np.ndarray, rows: np.ndarray) -> None:
    """Raise if one of `signals` looks like the error bars of another, laid out as y, e, y, e or as y, y, e, e."""
    if len(rows) < MIN_UNNAMED_ROWS:
        return
    half = len(signals) // 2
    pairs = [*pairwise(signals), *zip(signals[:half], signals[half:], strict=False)]
    for signal, column in dict.fromkeys(pairs):
        if _resembles_errors(times, rows, signal, column):
            cause = f"{column.label} is positive and as large as the noise of {signal.label}"
            raise _make_ambiguity_error(table, cause, column)


def _replace_invalid_errors(table: Table, column: Column, rows: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """A zero, such as the square root of no counts, would be an infinite weight. A missing error gets the lowest."""
    if (errors < 0).any():
        index = int((errors < 0).argmax())
        raise table.make_row_error(rows[index], f"the error {errors[index]:g} in {column.label} is negative")
    positive = errors[errors > 0]
    if not len(positive):
        raise FileError(f"{table.path}: all the errors in {column.label} are zero")
    return np.where(np.isnan(errors), positive.max(), np.maximum(errors, positive.min()))


def read_errors(
    table: Table, columns: list[Column], rows: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray | None, int]:
    """Return the errors (1, rows, signals) of `values` (rows, signals), and the number that were zero or missing."""
    if not columns:
        return None, 0
    printed = np.column_stack([table.get_values(column, "error")[rows] for column in columns])
    errors = np.empty(printed.shape, dtype=complex if printed.imag.any() else float)
    for index, column in enumerate(columns):
        errors[:, index] = _replace_invalid_errors(table, column, rows, printed[:, index].real)
        if np.iscomplexobj(errors):
            errors[:, index] += 1j * _replace_invalid_errors(table, column, rows, printed[:, index].imag)
    return errors[None], int(((errors != printed) & ~np.isnan(values)).sum())
