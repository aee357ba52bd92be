"""The variables of an array file as a table: those that share the time axis become its columns."""

import re
from collections import Counter
from functools import partial
from math import prod

import numpy as np

from ..data.column_names import ELEMENT_SUFFIX, is_possible_error_name, normalize_name
from ..data.provenance import Layout
from ..messages import Argument, Message
from .matrix_tables import FIRST_ROW
from .signal_columns import ALL, DEFAULT_SIGNAL_NAME
from .table import (
    MAX_COLUMNS,
    Column,
    ColumnGroup,
    FileError,
    ReadOptions,
    Table,
    check_column_count,
    format_list,
)
from .time_column import NO_TIME, PARAMETER_NAME, TIME_NAME
from .variables import MAX_LOADED_BYTES, SIZE_PROBLEM, Variable

STATE_NAME = re.compile(r"rhos?(_?t)?|states?")
MIN_SERIES_LENGTH = 10  # a shorter array beside a longer time axis is taken for a list of parameters


class ArrayLoader:
    """Loads each variable of the file `path` at most once, in double precision and within the size limit."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.arrays: dict[Variable, np.ndarray] = {}
        self.loaded_bytes = 0

    def load(self, variable: Variable) -> np.ndarray:
        if variable in self.arrays:
            return self.arrays[variable]
        assert variable.load is not None
        try:
            array = np.reshape(variable.load(), _get_shape(variable))
        except Exception as error:  # each library has its own exceptions
            raise FileError(f"{self.path}: {_get_label(variable)} is truncated or unreadable: {error}") from None
        dtype = np.dtype(complex if np.iscomplexobj(array) else float)
        self.loaded_bytes += array.size * dtype.itemsize
        if self.loaded_bytes > MAX_LOADED_BYTES:
            raise FileError(f"{self.path}: with {_get_label(variable)}, the data to load {SIZE_PROBLEM}")
        self.arrays[variable] = np.asarray(array, dtype)
        return self.arrays[variable]

    def load_column(self, variable: Variable, time_axis: int, index: tuple[int, ...]) -> np.ndarray:
        return np.moveaxis(self.load(variable), time_axis, -1)[index]


def _get_shape(variable: Variable) -> tuple[int, ...]:
    return variable.shape or ()


def _get_label(variable: Variable) -> str:
    return variable.path or "the array"


def _get_base_name(path: str) -> str:
    """Return the last part of `path`. Octave stores the times as t/value."""
    parts = path.split("/")
    return parts[-2] if parts[-1] == "value" and len(parts) > 1 and TIME_NAME.fullmatch(parts[-2]) else parts[-1]


def _list_names(variable: Variable) -> list[str]:
    """Return every name by which `variable` can be selected."""
    paths = [variable.path, *variable.links]
    return [*paths, *(f"/{path}" for path in paths), *map(_get_base_name, paths)] if variable.path else []


def _has_name(variable: Variable, pattern: re.Pattern) -> bool:
    return any(pattern.fullmatch(_get_base_name(path)) for path in (variable.path, *variable.links))


def _may_hold_errors(variable: Variable) -> bool:
    return is_possible_error_name(_get_base_name(variable.path))


def _is_scalar(variable: Variable) -> bool:
    return variable.shape is not None and prod(variable.shape) <= 1


def _find_variable(path: str, variables: list[Variable], name: str, keyword: str) -> Variable | None:
    """Return the array that `name` selects, as a whole or by one of its columns. Raise if it cannot be read."""
    name = name.strip()
    for candidate in name, ELEMENT_SUFFIX.sub("", name):
        normalized = normalize_name(candidate)
        matches = (
            [each for each in variables if candidate and candidate in (each.path, *each.links)]
            or [each for each in variables if candidate in _list_names(each)]
            or [each for each in variables if normalized in map(normalize_name, _list_names(each))]
        )
        matches = [each for each in matches if not _is_scalar(each) or each.problem]
        if len(matches) > 1:
            choices = format_list([each.path for each in matches])
            cause = f"{path}: several arrays are called {name!r}; choose one with "
            raise FileError(Message(cause, Argument(keyword), f": {choices}"))
        if matches and matches[0].problem:
            raise FileError(f"{path}: {matches[0].path} {matches[0].problem}")
        if matches:
            return matches[0]
    return None


def _detect_time_variable(loader: ArrayLoader, arrays: list[Variable], signals: list[Variable]) -> Variable | None:
    """Return the array whose name says that it holds the times of the requested `signals`, if there is one."""

    def is_increasing(variable: Variable) -> bool:
        return not variable.problem and bool(np.median(np.diff(loader.load(variable).real)) > 0)

    def has_signal_length(variable: Variable) -> bool:
        others = signals or [each for each in arrays if each is not variable]
        return any(set(_get_shape(variable)) & set(_get_shape(each)) for each in others)

    named = [each for each in arrays if _has_name(each, TIME_NAME) and len(_get_shape(each)) <= 1]
    # T and tau are as often a temperature or a lifetime.
    candidates = [each for each in named if not _has_name(each, PARAMETER_NAME) and each not in signals] or [
        each for each in named if each not in signals and has_signal_length(each) and is_increasing(each)
    ]
    signal_groups = {each.path.rpartition("/")[0] for each in signals}
    tie_breakers = (
        lambda each: each.path.rpartition("/")[0] in signal_groups,
        lambda each: each.shape != (2,),  # a time span
        lambda each: bool(signals) and has_signal_length(each),
        lambda each: bool(each.problem) or is_increasing(each),
    )
    for is_preferred in tie_breakers:
        if len(candidates) > 1:
            candidates = list(filter(is_preferred, candidates)) or candidates
    if len(candidates) > 1:
        cause = f"{loader.path}: several arrays could be time; choose one with "
        raise FileError(Message(cause, Argument("time"), f": {format_list([each.path for each in candidates])}"))
    if candidates and candidates[0].problem:
        cause = f"{loader.path}: the time {candidates[0].path} {candidates[0].problem}; to do without it, give "
        raise FileError(Message(cause, Argument("time", NO_TIME), " and ", Argument("dt")))
    return candidates[0] if candidates else None


def _count_times(loader: ArrayLoader, variable: Variable) -> int:
    """Return the length of the first axis, unless the array is like `np.array([t, y])` or like MATLAB's (d, d, t)."""
    shape = _get_shape(variable)
    if len(shape) == 2 and shape[1] > shape[0] and (np.diff(loader.load(variable)[0].real) > 0).all():
        return shape[1]
    return shape[2] if len(shape) == 3 and shape[0] == shape[1] else shape[0]


def _find_problem(variable: Variable, row_count: int, time: Variable | None) -> str | None:
    """Return the reason why `variable` cannot be part of a table of `row_count` rows, if there is one."""
    shape = _get_shape(variable)
    if variable.problem:
        return variable.problem
    if row_count not in shape:
        size = f"{shape[0]:,} points" if len(shape) == 1 else f"the shape {shape}"
        return f"has {size}, but {time.path if time else 'another array'} has {row_count:,}"
    if time and time is not variable and shape == (row_count, row_count):
        return f"has the shape {shape}, so either axis could be time"
    if prod(shape) > row_count * MAX_COLUMNS:
        return f"has {prod(shape) // row_count:,} values at each time, and the limit is {MAX_COLUMNS:,}"
    return None


def _is_plausible_signal(variable: Variable, row_count: int, must_be_near_length: bool) -> bool:
    """Test whether the user may have meant `variable`, although it is not part of the table."""
    shape = variable.shape
    if shape is None:
        return True
    if len(shape) == 2 and shape[0] == shape[1] != row_count:  # an operator
        return False
    if _has_name(variable, DEFAULT_SIGNAL_NAME) or _has_name(variable, STATE_NAME):
        return True
    if must_be_near_length:
        return any(row_count / 2 <= length <= 2 * row_count for length in shape)
    return max(shape, default=0) >= min(MIN_SERIES_LENGTH, row_count / 2 + 1)


def _add_columns(table: Table, loader: ArrayLoader, variable: Variable, name: str, has_exact_indices: bool) -> None:
    shape = _get_shape(variable)
    time_axis = shape.index(table.row_count)
    element_shape = shape[:time_axis] + shape[time_axis + 1 :]
    names = _list_names(variable)
    columns = []
    for number, index in enumerate(np.ndindex(element_shape), len(table.columns) + 1):
        suffix = "".join(f"_{position + 1}" for position in index) if name else ""
        load_values = partial(loader.load_column, variable, time_axis, index)
        columns.append(Column(name + suffix, load_values, number, aliases=[alias + suffix for alias in names]))
    table.columns.extend(columns)
    if len(element_shape) > (0 if name else 1):
        is_matrix = len(element_shape) == 2 and element_shape[0] == element_shape[1]
        table.arrays[name or "rho"] = ColumnGroup(columns, names, is_matrix, is_matrix and has_exact_indices)


def build_array_table(
    path: str, variables: list[Variable], options: ReadOptions, layout: Layout, has_exact_indices: bool
) -> Table:
    """Build the table of a file with these `variables`.

    `layout` is the order in which the file's writer flattens a matrix. `has_exact_indices` says that the format
    fixes which axis of an array is the first.
    """
    if options.time == FIRST_ROW:
        cause = " is for text tables and workbooks; the length of the times tells the time axis of an array"
        raise FileError(Message(f"{path}: ", Argument("time", FIRST_ROW), cause))
    loader = ArrayLoader(path)
    requested = [_find_variable(path, variables, name, "column") for name in options.columns]
    signals = [each for each in requested if each]
    errors = [_find_variable(path, variables, name, "error_column") for name in options.error_columns or ()]
    arrays = [each for each in variables if not _is_scalar(each)]
    time = None
    if options.time is None:
        time = _detect_time_variable(loader, arrays, signals)
    elif options.time != NO_TIME:
        time = _find_variable(path, variables, options.time, "time")

    readable = [each for each in arrays if not each.problem]
    if not readable:
        problems = format_list([f"{_get_label(each)} {each.problem}" for each in variables if each.problem], "; ")
        raise FileError(f"{path}: it holds no readable array of numbers" + (f": {problems}" if problems else ""))
    vectors = [each for each in signals if len(_get_shape(each)) == 1]
    row_count = max(_count_times(loader, each) for each in ([time] if time else vectors or signals or readable))

    problems_by_variable = {
        each: _find_problem(each, row_count, time) for each in variables if each.problem or not _is_scalar(each)
    }
    for each in filter(None, [time, *signals, *errors]):
        if problems_by_variable[each]:
            raise FileError(f"{path}: {each.path} {problems_by_variable[each]}")
    included = [each for each in readable if not problems_by_variable[each]]
    if signals and all(requested + errors) and (time or options.time == NO_TIME):  # nothing else needs to be loaded
        included = [each for each in included if each in (time, *signals, *errors) or _may_hold_errors(each)]
    check_column_count(path, sum(prod(_get_shape(each)) // row_count for each in included))

    must_be_near_length = time is not None and ALL in options.columns
    skipped = [
        f"{_get_label(each)} {problem}"
        for each, problem in problems_by_variable.items()
        if problem and _is_plausible_signal(each, row_count, must_be_near_length)
    ]
    has_header = any(each.path for each in variables)
    table = Table(path, [], row_count, has_header=has_header, skipped=skipped, layout=layout)
    name_counts = Counter(_get_base_name(each.path) for each in included)
    for each in included:
        base_name = _get_base_name(each.path)
        _add_columns(table, loader, each, base_name if name_counts[base_name] == 1 else each.path, has_exact_indices)
        if each is time and len(_get_shape(each)) == 1:
            table.time_column = table.columns[-1]
    return table
