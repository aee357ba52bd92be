"""Rows that repeat earlier times, as a run writes them when it restarts from a checkpoint."""

import warnings

import numpy as np

from ..data.scatter import estimate_scatter
from ..data.trajectories import TIME_TOLERANCE
from ..messages import Argument, Message
from .table import Table

RELATIVE_TIME_TOLERANCE = 1e-6  # times that were accumulated or stored in single precision still match
# Relative to a signal's range:
IDENTICAL_TOLERANCE = 1e-6
SOLVER_TOLERANCE = 1e-3  # a restart may change a solver's steps
MAX_NOISE_RATIO = 10  # of the difference between two repeats to the scatter, which is itself a rough estimate
NOISE_CONTEXT_ROWS = 25  # on each side of a restart, since the noise may change with time
# More inexact repeats than both of these are measurements, which must not be discarded:
MAX_INEXACT_RESTARTS = 3
MAX_INEXACT_RESTART_FRACTION = 0.02  # of the distinct times


def index_distinct_times(times: np.ndarray) -> np.ndarray:
    """Return the index of each of `times` among the sorted times that differ by more than rounding."""
    order = np.argsort(times, kind="stable")
    steps = np.diff(times[order])
    typical_step = np.median(np.abs(np.diff(times))) if len(steps) else 0
    tolerance = np.minimum(RELATIVE_TIME_TOLERANCE * np.abs(times[order[1:]]), TIME_TOLERANCE * typical_step)
    indices = np.zeros(len(times), dtype=int)
    indices[order[1:]] = np.cumsum(steps > tolerance)
    return indices


def find_last_rows(indices: np.ndarray) -> np.ndarray:
    """Return the last row that has each of the time `indices`, in the order of time."""
    return len(indices) - 1 - np.unique(indices[::-1], return_index=True)[1]


def _check_order(table: Table, rows: np.ndarray, times: np.ndarray, indices: np.ndarray) -> None:
    """Raise if a time that has not occurred before is earlier than one that has."""
    first_rows = np.sort(np.unique(indices, return_index=True)[1])
    is_backward = np.diff(indices[first_rows]) < 0
    if is_backward.any():
        previous, row = first_rows[is_backward.argmax() :][:2]
        cause = f"the time {times[row]:g} is before {times[previous]:g}, and does not repeat a row as a restart would"
        advice = Message("sort the rows by time, or give ", Argument("time"), " if these are not times")
        raise table.make_row_error(rows[row], Message(f"{cause}; ", advice))


def _check_agreement(
    table: Table, rows: np.ndarray, times: np.ndarray, values: np.ndarray, indices: np.ndarray
) -> None:
    """Raise unless the `values` (rows, signals) at repeated times are those of one run."""
    last_rows = find_last_rows(indices)
    replacements = last_rows[indices]
    differences = np.abs(values - values[replacements])
    ranges = np.nanmax(np.abs(values - np.nanmean(values, axis=0)), axis=0)
    is_inexact = (differences > IDENTICAL_TOLERANCE * ranges).any(axis=1)
    if indices[0] == indices[1] != indices[2]:  # the first time is printed before and after a delta kick
        is_inexact[0] = False
    inexact_rows = np.flatnonzero(is_inexact)
    if not len(inexact_rows):
        return

    first = inexact_rows[0]
    segment_numbers = np.cumsum(np.diff(indices, prepend=-1) <= 0)
    restart_count = len(np.unique(segment_numbers[inexact_rows]))
    if restart_count > max(MAX_INEXACT_RESTARTS, MAX_INEXACT_RESTART_FRACTION * len(last_rows)) and (
        len(inexact_rows) < 2 * restart_count or indices[first] > 1
    ):
        cause = f"the time {times[first]:g} repeats with another value, as {len(inexact_rows):,} rows do in all"
        advice = "average repeated measurements into one row with an error, or print the times with more digits"
        raise table.make_row_error(rows[replacements[first]], f"{cause}; {advice}")
    returns_to_start = np.flatnonzero((np.diff(indices) < 0) & (indices[1:] == 0)) + 1
    if len(returns_to_start):
        cause = f"the time returns to its start, {times[0]:g}, with other values, so the file holds several runs"
        raise table.make_row_error(rows[returns_to_start[0]], f"{cause}; save each in its own file, or average them")

    for segment_number in np.unique(segment_numbers[inexact_rows]):
        repeated = inexact_rows[segment_numbers[inexact_rows] == segment_number]
        start, stop = indices[repeated[0]] - NOISE_CONTEXT_ROWS, indices[repeated[-1]] + NOISE_CONTEXT_ROWS
        context = last_rows[max(0, start) : stop]
        scatter = np.nan_to_num([estimate_scatter(times[context], signal) for signal in values[context].T])
        is_excessive = differences[repeated] > MAX_NOISE_RATIO * scatter + SOLVER_TOLERANCE * ranges
        if is_excessive.any():
            position, signal = np.argwhere(is_excessive)[0]
            row = repeated[position]
            raise table.make_row_error(
                rows[replacements[row]],
                f"the time {times[row]:g} repeats {table.describe_row(rows[row])}, but the values differ by "
                f"{differences[row, signal]:.2g} where the noise is {scatter[signal]:.2g}, so this is not a restart; "
                "remove the wrong rows, or save each run in its own file",
            )


def select_rows(table: Table, times: np.ndarray) -> np.ndarray:
    """Return the last row with each of `times`, in order. Raise if the order is not that of a run with restarts."""
    rows = np.flatnonzero(~np.isnan(times))
    indices = index_distinct_times(times[rows])
    _check_order(table, rows, times[rows], indices)
    if not indices.any():
        raise table.make_row_error(rows[-1], f"a trajectory needs 2 different times, but all are {times[rows[0]]:g}")
    return rows[find_last_rows(indices)]


def verify_restarts(table: Table, times: np.ndarray, values: np.ndarray) -> tuple[float, ...]:
    """Return the time of each restart. Raise unless restarts explain the `values` (rows, signals) of all repeats."""
    has_time = ~np.isnan(times)
    lacks_time = ~has_time & ~np.isnan(values).all(axis=1)
    if lacks_time.any():
        raise table.make_row_error(int(lacks_time.argmax()), "it has a value, but its time is missing")
    indices = index_distinct_times(times[has_time])
    is_restart = np.diff(indices) <= 0
    if is_restart.any():
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # extreme or missing values
            _check_agreement(table, np.flatnonzero(has_time), times[has_time], values[has_time], indices)
    return tuple(times[has_time][1:][is_restart].tolist())
