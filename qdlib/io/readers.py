"""Loading trajectories from users' files."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np

from ..data.column_names import normalize_name
from ..data.provenance import Layout, Provenance
from ..data.trajectories import Trajectories
from ..messages import Argument, Message
from .error_columns import NO_ERRORS, read_errors
from .file_formats import open_table
from .matrix_tables import FIRST_ROW
from .paths import PathLike
from .restarts import select_rows, verify_restarts
from .signal_columns import select_columns
from .stacking import LoadedFile, stack_files
from .table import Column, FileError, ReadOptions, Table
from .time_column import NO_TIME, find_time_column, get_printed_times, read_times
from .time_grid import MAX_TIME

ColumnSelection = str | int | Iterable[str | int] | None
# For the detection of zero padding:
PADDING_CONTEXT_ROWS = 10
MIN_JUMP_RATIO = 3  # to the signal's roughness
MIN_JUMP_FRACTION = 1e-3  # of the signal's magnitude
# The names that QD3SET-1 and the authors' files give the parameters.
PARAMETER_NAMES = {
    "epsilon": "epsilon",
    "wda": "epsilon",
    "Delta": "delta",
    "gda": "delta",
    "lambda": "lam",
    "gamma": "gamma",
    "wc": "gamma",
    "beta": "beta",
    "temp": "temperature",
}
PARAMETER = re.compile(r"(?:^|_)([A-Za-z]+)-(-?\d+(?:\.\d+)?(?:e-?\d+)?)")


def find_files(files: PathLike | Iterable[PathLike]) -> list[str]:
    """Expand a path, a glob pattern or several of these to a list of distinct files."""
    paths: dict[str, str] = {}
    patterns = [files] if isinstance(files, str | os.PathLike) else files
    for pattern in map(os.path.expanduser, patterns):
        matches = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
        if not matches:
            raise FileNotFoundError(f"{pattern}: no such file")
        paths |= {os.path.realpath(path): path for path in matches}
    if not paths:
        raise ValueError("files is empty")
    return list(paths.values())


def _make_signal_names(signals: list[Column]) -> tuple[str, ...]:
    """Return the names of `signals`, or their column numbers if any name is empty or repeated."""
    names = tuple(signal.name for signal in signals)
    if all(names) and len(set(names)) == len(names):
        return names
    return tuple(signal.name if signal.number is None else f"column{signal.number}" for signal in signals)


def _parse_parameters(path: str) -> dict[str, float]:
    """Return the physical parameters in a file name such as `epsilon-1.0_beta-0.5.npy`."""
    matches = PARAMETER.findall(Path(path).name)
    return {PARAMETER_NAMES[name]: float(value) for name, value in matches if name in PARAMETER_NAMES}


def _check_zero_padding(table: Table, rows: np.ndarray, values: np.ndarray) -> None:
    """Raise if the signals `values` (t, signals) jump to zero and stay there, as a preallocated array does."""
    is_complete = ~np.isnan(values).any(axis=1)
    rows, values = rows[is_complete], values[is_complete]
    length = int(np.flatnonzero(values.any(axis=1)).max(initial=-1)) + 1
    if not PADDING_CONTEXT_ROWS <= length < len(values) - 1:
        return
    written = values[:length]
    steps = np.abs(np.diff(written, axis=0))
    resolution = steps.min(axis=0, where=steps > 0, initial=np.inf)  # rounded values reach zero by a jump of this size
    roughness = np.abs(np.diff(written[-PADDING_CONTEXT_ROWS:], 2, axis=0)).max(axis=0)
    min_jump = MIN_JUMP_RATIO * np.maximum(roughness, resolution) + MIN_JUMP_FRACTION * np.abs(written).max(axis=0)
    extrapolated = 2 * written[-1] - written[-2]
    crosses_zero = (extrapolated * written[-1].conj()).real <= 0  # as a signal that is clipped at zero does
    if ((np.abs(extrapolated) > min_jump) & ~crosses_zero).any():
        cause = "the signal jumps to zero and stays there, as after an interrupted run; remove this row and all later"
        raise table.make_row_error(rows[length], cause)


def _check_time_axis(table: Table) -> None:
    """Raise if an array without times has more columns than rows."""
    if not table.line_numbers and len(table.columns) > table.row_count:
        cause = f"{table.path}: with {table.row_count} rows and {len(table.columns)} columns, time may run either way"
        raise FileError(
            Message(f"{cause}; save a row for each time, or give ", Argument("time", NO_TIME), " if it has that")
        )


def _read_table(table: Table, options: ReadOptions) -> LoadedFile:
    time_column = find_time_column(table, options.time, options.dt)
    if time_column:
        printed_times = get_printed_times(table, time_column)
        rows = select_rows(table, printed_times)
        times = read_times(table, time_column, rows, options)
    else:
        assert options.dt is not None
        rows = np.arange(table.row_count)
        times = printed_times = options.dt * rows
    signals, error_columns, unused_errors = select_columns(table, time_column, times, rows, options)
    all_values = np.column_stack([table.get_values(each, "value").reshape(table.row_count, -1) for each in signals])
    restart_times = verify_restarts(table, printed_times, all_values)
    values = all_values[rows]
    with np.errstate(over="ignore", invalid="ignore"):
        _check_zero_padding(table, rows, values)

    is_state = signals[0].values.ndim > 1
    errors, replaced_error_count = read_errors(table, error_columns, rows, values)
    if is_state:
        trajectory = Trajectories.from_states(times, signals[0].values[rows])
    else:
        if options.time is None and time_column is None:
            _check_time_axis(table)
        trajectory = Trajectories(times, values[None], errors=errors, signal_names=_make_signal_names(signals))
    provenance = Provenance(
        time=time_column.label if time_column else None,
        dt=None if time_column else options.dt,
        signals=tuple(signal.label for signal in signals),
        state_levels=signals[0].values.shape[1] if is_state else None,
        layout=next((signal.layout for signal in signals if signal.layout), None),
        errors=tuple(column.label for column in error_columns),
        unused_errors=tuple(unused_errors),
        replaced_error_count=replaced_error_count,
        has_unequal_steps=not trajectory.is_uniform,
        missing_count=int(np.isnan(values).sum()),
        repeated_row_count=int(np.isfinite(printed_times).sum()) - len(rows),
        restart_times=restart_times,
    )
    path = table.path
    trajectory = replace(trajectory, names=(path,), parameters=(_parse_parameters(path),), provenance=(provenance,))
    names = [normalize_name(signal.name) for signal in signals]
    may_be_title = not table.has_header and bool(options.columns) and all(map(str.isdecimal, options.columns))
    return LoadedFile(trajectory, [] if is_state or may_be_title or not all(names) else names, table.has_header)


def _read_file(path: str, options: ReadOptions) -> LoadedFile:
    with open_table(path, options) as table:
        return _read_table(table, options)


def _list_column_names(selection: ColumnSelection) -> list[str]:
    names = selection if isinstance(selection, Iterable) and not isinstance(selection, str) else [selection]
    return [str(name) for name in names if name is not None]


def load_trajectories(
    files: PathLike | Iterable[PathLike],
    *,
    column: str | int | Iterable[str | int] | None = None,
    error_column: str | int | Iterable[str | int] | None = None,
    time: str | int | None = None,
    dt: float | None = None,
    layout: Layout | None = None,
    sheet: str | None = None,
) -> Trajectories:
    """Read one trajectory from each file.

    Parameters
    ----------
    files : path or iterable of paths
        Paths, or patterns such as `runs/*.dat`. A file is a text table, an `.xlsx` workbook, or arrays in a `.npy`,
        `.npz`, `.mat`, HDF5 or JSON file. It may be compressed with gzip.
    column : str, int or iterable of these, optional
        The signals, by name or by number from 1. "all" selects every signal, or the whole state. By default it is
        the only signal, or the one called `value`, `sz` or `P1-P2`.
    error_column : str, int or iterable of these, optional
        The standard deviations of the values: a name or a number for each signal. By default they are the columns
        with names such as `P1_err`, if these match the scatter of the signals. With "none" there are no errors, and
        such columns are signals.
    time : str or int, optional
        The time column, by name or by number. It is "none" if the file has no times, and "first-row" if the table has
        a row for each signal. By default it is detected. The steps may be unequal.
    dt : float, optional
        The time step of files that have no time column.
    layout : {"row-major", "column-major"}, optional
        The order of a density matrix's elements, in files that do not record it. By default it is column-major in
        MATLAB's and JLD files, and row-major in all others.
    sheet : str, optional
        The sheet of a workbook. By default it is the only one that holds a table of numbers.

    Returns
    -------
    Trajectories
        Its `names` are the paths, and its `provenance` records which columns were read, and which rows were
        dropped because a restart repeats them. Missing values are NaN.

    Raises
    ------
    FileNotFoundError
        If a path or a pattern matches no file.
    ValueError
        If a file is invalid or ambiguous, or the files differ in their time grids or signals.
    """
    if dt is not None and not 1 / MAX_TIME < dt < MAX_TIME:
        raise ValueError(f"dt must be a positive number between {1 / MAX_TIME:g} and {MAX_TIME:g}, got {dt}")
    if layout not in (None, *get_args(Layout)):
        raise ValueError(f"layout must be one of {', '.join(get_args(Layout))}, got {layout!r}")
    if time is not None:
        time = normalize_name(str(time)) if normalize_name(str(time)) in (NO_TIME, FIRST_ROW) else str(time)
    error_columns = _list_column_names(error_column) or None
    if error_columns and list(map(normalize_name, error_columns)) == [NO_ERRORS]:
        error_columns = []
    options = ReadOptions(_list_column_names(column), time, dt, layout, sheet, error_columns)
    return stack_files([_read_file(path, options) for path in find_files(files)])
