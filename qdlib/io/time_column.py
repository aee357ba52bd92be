"""Finding the time column of a table, and reading its times."""

import re

import numpy as np

from ..data.column_names import normalize_name
from ..data.signal_arrays import to_real_array
from ..data.trajectories import compute_step_ratio
from ..messages import Argument, Message
from .restarts import find_last_rows, index_distinct_times
from .table import Column, FileError, ReadOptions, Table
from .time_grid import MAX_STEP_DEVIATION, MAX_TIME, STEP_DEVIATION_TOLERANCE, infer_grid, is_logarithmic

NO_TIME = "none"
TIME_NAME = re.compile(r"(t|tau|times?|tlist|(?-i:ts))([^a-z0-9=][^=]*)?", re.IGNORECASE)
PARAMETER_NAME = re.compile(r"(T|[Tt]au)([^A-Za-z0-9].*)?")  # as often a temperature or a lifetime
TEMPERATURE_NAME = re.compile(r"T( *[(\[/_] *°?[mμu]?[KC][)\]]?)?")
INDEX_NAME = re.compile(r"[#ink]?|(t|time)?_?(index|idx|step|iter|iteration|row|frame)|unnamed:0")
# These names, or a unit of time, are evidence for a first column with unequal steps.
DELAY_NAME = re.compile(r".*(time|delay|wait|duration).*|.*[(\[/_]([afpnuμm]?s|sec|min)[)\]]?")
MIN_REGULAR_STEP_FRACTION = 0.75
MIN_DISTINCT_FRACTION = 0.3  # of the rows; restarts repeat fewer than a count that seldom changes does
SUM_TOLERANCE = 0.05  # of the range of the population that varies least


def _list_ordered_rows(column: Column) -> np.ndarray | None:
    """Return the last row with each value of `column`, or None unless the values increase, apart from repeats."""
    rows = np.flatnonzero(np.abs(column.values) < MAX_TIME)
    if len(rows) < 2:
        return None
    rows = rows[find_last_rows(index_distinct_times(column.values[rows].real))]
    is_ordered = len(rows) > 1 and (np.diff(rows) > 0).mean() > MIN_REGULAR_STEP_FRACTION
    return rows if is_ordered and len(rows) >= MIN_DISTINCT_FRACTION * len(column.values) else None


def _has_uniform_grid(column: Column) -> bool:
    """Test whether `column` lies on a uniform grid, which may have gaps and restarts."""
    rows = _list_ordered_rows(column)
    return rows is not None and infer_grid(column, rows) is not None


def _compute_steps(column: Column) -> np.ndarray:
    finite = column.values.real[np.abs(column.values) < MAX_TIME]
    return np.diff(finite) if len(finite) > 1 else np.zeros(1)


def _compute_median_step(column: Column) -> float:
    """The median is positive for a time column even if a few of its rows are wrong, or many are repeated."""
    steps = _compute_steps(column)
    if steps.any() and TIME_NAME.fullmatch(column.name) and not PARAMETER_NAME.fullmatch(column.name):
        steps = steps[steps != 0]
    return float(np.median(steps))


def _is_uniformly_increasing(column: Column) -> bool:
    """Test whether `column` increases in equal steps, with few exceptions."""
    step = _compute_median_step(column)
    is_regular = np.abs(_compute_steps(column) - step) < STEP_DEVIATION_TOLERANCE * step
    return step > 0 and (is_regular.mean() > MIN_REGULAR_STEP_FRACTION or _has_uniform_grid(column))


def _is_adaptive_time_grid(column: Column) -> bool:
    """Test whether `column` increases from 0 to above 1, as an adaptive solver's times do and no population does."""
    return column.values[0] == 0 and column.values[-1].real > 1 and bool((_compute_steps(column) > 0).all())


def _has_constant_sum(columns: list[Column]) -> bool:
    """Test whether `columns` are populations, in any unit, by their conserved sum."""
    values = np.array([column.values.real for column in columns])
    return bool(np.isfinite(values).all() and np.ptp(values.sum(axis=0)) < SUM_TOLERANCE * np.ptp(values, axis=1).min())


def _is_integer(column: Column) -> bool:
    return bool((column.values == column.values.round()).all())


def is_row_index(table: Table, column: Column) -> bool:
    """Test whether `column` counts the rows, by its name, which may be empty, and by its values."""
    if not INDEX_NAME.fullmatch(normalize_name(column.name)):
        return False
    if column.cells and not column.cells[0].isdecimal():
        return False
    # pandas keeps the numbers of the rows that remain after a selection.
    is_pandas_index = table.has_header and column.number == 1 and len(column.name) != 1
    return _is_integer(column) and (_has_uniform_grid(column) or (is_pandas_index and _compute_steps(column).min() > 0))


def _find_named_time(table: Table, columns: list[Column]) -> Column | None:
    named = [column for column in columns if TIME_NAME.fullmatch(column.name)]
    increasing = [column for column in named if _compute_median_step(column) > 0]
    if len(increasing) > 1:
        raise table.make_selection_error("several columns could be time; choose one", "time", increasing)
    # Decreasing times are an error to report, but a title such as "elapsed time" names no column.
    invalid = [column for column in named if column.number == 1 and not PARAMETER_NAME.fullmatch(column.name)]
    return next(iter(increasing or invalid), None)


def _is_unnamed_time(table: Table, first: Column, others: list[Column], dt: float | None) -> bool:
    """Test whether the `first` column is time. Raise if one of the `others` is as likely."""
    step = _compute_median_step(first)
    if not others or step <= 0:
        return False
    if dt not in (None, 1) and not first.name and (first.values == np.arange(1, table.row_count + 1)).all():
        return False  # row numbers
    may_be_row_index = len(others) > 1 and _is_integer(first)
    if may_be_row_index and not _has_constant_sum(others):
        candidates = [other for other in others if _is_uniformly_increasing(other) or _is_adaptive_time_grid(other)]
        if candidates:
            request = "several columns increase, and could be time; choose one"
            raise table.make_selection_error(request, "time", [first, *candidates])
    # With dt given, an increasing population is a signal. Times that contradict dt are an error.
    return dt is None or abs(step - dt) < MAX_STEP_DEVIATION * dt or _is_uniformly_increasing(first)


def _detect_time_column(table: Table, dt: float | None) -> Column | None:
    columns = table.columns
    # Without any names, a column of integers is as likely to be time as to count rows.
    if any(column.name for column in columns):
        columns = [column for column in columns if not is_row_index(table, column)]
    named = _find_named_time(table, columns)
    if named is None and columns and _is_unnamed_time(table, columns[0], columns[1:], dt):
        return columns[0]
    return named


def find_time_column(table: Table, time: str | None, dt: float | None) -> Column | None:
    """Return the column that `time` selects, or else the evident one. None means that `dt` gives the times."""
    column: Column | None
    if table.time_column:
        column = table.time_column
    elif time is None:
        column = _detect_time_column(table, dt)
    elif time == NO_TIME:
        column = None
    else:
        column = table.find_column(time, table.columns, "column", "time")
    if column is None and dt is None:
        request = Message(
            "no column is evidently time; give the time step with ", Argument("dt"), ", or choose the column"
        )
        raise table.make_selection_error(request, "time", table.columns)
    if column is None and table.empty_line_number:
        raise FileError(
            f"{table.path}, {table.line_term} {table.empty_line_number}: the row is empty, and without a time column "
            "that leaves the later times unknown; fill it in or remove it"
        )
    return column


def get_printed_times(table: Table, column: Column) -> np.ndarray:
    """Return the time in each row, which is NaN if it is missing."""
    times = to_real_array(table.get_values(column, "time"), f"{table.path}: the time")
    if np.nanmax(np.abs(times)) > MAX_TIME:
        raise FileError(f"{table.path}: its times exceed {MAX_TIME:g}; give them in a larger unit")
    return times


def _check_nonuniform_time(table: Table, column: Column, rows: np.ndarray) -> None:
    """Raise unless the name or the spacing of the detected `column` tells it from a signal that only increases."""
    is_named = TIME_NAME.fullmatch(column.name) or DELAY_NAME.fullmatch(normalize_name(column.name))
    if (is_named and not TEMPERATURE_NAME.fullmatch(column.name)) or is_logarithmic(column, rows):
        return
    cause = f"{table.path}: {column.label} increases in unequal steps, so it could be time or a signal; give "
    otherwise = Message("or else ", Argument("time", NO_TIME), " and ", Argument("dt"))
    raise FileError(Message(cause, Argument("time", column.label.selector), " if it is time, ", otherwise))


def read_times(table: Table, column: Column, rows: np.ndarray, options: ReadOptions) -> np.ndarray:
    """Return the times of these increasing `rows`, without their rounding if they lie on a uniform grid."""
    times = column.values[rows].real
    if np.diff(times).min() < 1 / MAX_TIME:
        raise FileError(f"{table.path}: its time step is below {1 / MAX_TIME:g}; give the times in a smaller unit")
    grid = infer_grid(column, rows)
    if grid is None and options.time is None:
        _check_nonuniform_time(table, column, rows)
    if options.dt is not None and (grid is None or compute_step_ratio(options.dt, grid[0]) != 1):
        actual = f"the step {grid[0]:g}" if grid else "unequal steps"
        cause = f"{table.path}: its times ({column.label}) have {actual}, not the {options.dt:g} given"
        advice = Message("leave out ", Argument("dt"), ", or give ", Argument("time", NO_TIME))
        raise FileError(Message(f"{cause}; ", advice, " if these are not times"))
    return times[0] + grid[0] * grid[1] if grid else times
