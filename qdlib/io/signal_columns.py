"""Selecting the signal columns of a table, which may be the elements of a density matrix."""

import re
from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np

from ..data.column_names import normalize_name
from ..data.provenance import COLUMN_MAJOR, Layout, StateLayout, UnusedErrorColumn
from ..messages import Argument, Message
from .error_columns import DetectedErrors, check_unnamed_errors, detect_error_columns
from .number_parsing import parse_number
from .table import Column, ColumnGroup, FileError, ReadOptions, Table, format_list
from .time_column import is_row_index

ALL = "all"
DEFAULT_SIGNAL_NAME = re.compile(r"value|[<⟨]?(s|σ|sigma)_?z[>⟩]?(\(t\))?|p1[-−]p2")
DECIMAL_PREFIX = re.compile(r"[-+(]?\d*\.\d++(?!\.)")  # of a cell such as 0.95mV, but not of a date
ASYMMETRY_TOLERANCE = 1e-3  # of ρ − ρ†, relative to the trace
POPULATION_TOLERANCE = 0.1  # approximate theories give populations somewhat outside [0, 1]
DIFFERENCE_TOLERANCE = 2e-3  # between P1 − P2 and its printed column, relative to P1 + P2
PAULI_EXPECTATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "sx": lambda rho: 2 * rho[:, 1, 0].real,
    "sy": lambda rho: 2 * rho[:, 1, 0].imag,
    "sz": lambda rho: (rho[:, 0, 0] - rho[:, 1, 1]).real,
}


class SignalCandidates(NamedTuple):
    """The signals of a table. Each is one column, or a whole state whose values are (t, d, d)."""

    choices: list[Column]
    all_signals: list[Column]  # what column="all" selects
    default: Column | None


class SelectedColumns(NamedTuple):
    signals: list[Column]  # a whole state is selected alone
    errors: list[Column]  # one for each signal, or none
    unused_errors: list[UnusedErrorColumn]


def _choose_layout(table: Table, group: ColumnGroup, requested: Layout | None) -> StateLayout:
    if group.has_exact_indices:
        return StateLayout(table.layout, "file")
    return StateLayout(requested, "argument") if requested else StateLayout(table.layout, "assumption")


def _assemble_state(name: str, group: ColumnGroup, layout: StateLayout) -> Column | None:
    """Return the density matrix whose elements are the columns of `group`, or None if they do not form one."""
    levels = isqrt(len(group.columns))
    if levels < 2 or levels**2 != len(group.columns):
        return None
    # Four real columns are not a flattened matrix, even if two of them are equal.
    if not (group.is_matrix or any(np.iscomplexobj(column.values) for column in group.columns)):
        return None
    rho = np.column_stack([column.values for column in group.columns]).reshape(-1, levels, levels)
    if layout.order == COLUMN_MAJOR and not group.has_exact_indices:
        rho = rho.swapaxes(1, 2)
    adjoint = rho.conj().swapaxes(1, 2)
    is_finite = np.isfinite(rho).all(axis=(1, 2))
    populations = np.diagonal(rho[is_finite], axis1=1, axis2=2).real
    traces = populations.sum(axis=1)
    is_state = (
        is_finite.any()
        and np.abs(rho[is_finite] - adjoint[is_finite]).max() < ASYMMETRY_TOLERANCE * traces.max()
        and populations.min() > -POPULATION_TOLERANCE
        and traces.max() < 1 + POPULATION_TOLERANCE
    )
    return Column(name, lambda: (rho + adjoint) / 2, aliases=group.aliases, layout=layout) if is_state else None


def _list_observables(state: Column) -> list[Column]:
    """Return the populations of `state`, and for two levels also sx, sy and sz."""
    rho = state.values
    populations = np.diagonal(rho, axis1=1, axis2=2).real
    observables = [Column(f"site{level}", population.copy) for level, population in enumerate(populations.T, 1)]
    if len(observables) == 2:
        observables += [Column(name, partial(expectation, rho)) for name, expectation in PAULI_EXPECTATIONS.items()]
    for observable in observables:
        observable.layout = state.layout
    return observables


def _has_default_name(column: Column) -> bool:
    return DEFAULT_SIGNAL_NAME.fullmatch(normalize_name(column.name)) is not None


def _find_default_signal(table: Table, columns: list[Column]) -> Column | None:
    if len(columns) == 1:
        return columns[0]
    if table.has_header:
        matches = [column for column in columns if _has_default_name(column)]
        return matches[0] if len(matches) == 1 else None
    # The files of the paper's authors have the columns t, P1, P2 and P1 − P2.
    if [column.number for column in columns] != [2, 3, 4]:
        return None
    upper, lower, difference = (column.values for column in columns)
    total = (upper + lower).real  # it may decay, through loss to other levels
    reaches_one = (np.abs(total - 1) < DIFFERENCE_TOLERANCE).any()
    is_difference = np.abs(upper - lower - difference) < DIFFERENCE_TOLERANCE * total
    return columns[-1] if reaches_one and is_difference.mean() > 0.5 else None


def _is_text(column: Column) -> bool:
    """Test whether `column` holds notes or nothing. One that looks like a signal is invalid, and is not skipped."""
    if not column.cells or _has_default_name(column) or DECIMAL_PREFIX.match(column.cells[0]):
        return False
    return all(parse_number(cell) is None for cell in column.cells)


def _list_numeric_columns(table: Table, columns: list[Column]) -> list[Column]:
    return [column for column in columns if not (is_row_index(table, column) or _is_text(column))] or columns


def _list_signal_candidates(
    table: Table, others: list[Column], signals: list[Column], has_time: bool, layout: Layout | None
) -> SignalCandidates:
    """`others` are all columns but time, and `signals` are those of them that hold neither errors nor row numbers."""
    is_unnamed_table = bool(signals) and not table.arrays and not table.has_header
    arrays = {"rho": ColumnGroup(signals)} if is_unnamed_table else table.arrays
    matrices = (_assemble_state(name, group, _choose_layout(table, group, layout)) for name, group in arrays.items())
    states = [state for state in matrices if state]
    if len(states) != 1:
        return SignalCandidates(states + others, signals, _find_default_signal(table, signals))

    state = states[0]
    observables = _list_observables(state)
    default = observables[-1] if state.values.shape[1] == 2 else state
    if is_unnamed_table and has_time and not table.line_numbers:  # in QD3SET-1's layout, a number selects a population
        others = []
        for number, observable in enumerate(observables, 1):
            observable.number = number
    other_names = {column.name for column in set(signals) - set(arrays[state.name].columns)}
    observables = [observable for observable in observables if observable.name not in other_names]
    return SignalCandidates([state, *observables, *others], [state], None if other_names else default)


def _find_array(table: Table, name: str) -> ColumnGroup | None:
    normalized = normalize_name(name)
    matches = [group for group in table.arrays.values() if normalized in map(normalize_name, group.aliases)]
    return table.arrays.get(name) or (matches[0] if len(matches) == 1 else None)


def _choose_signals(table: Table, time: Column | None, candidates: SignalCandidates, names: list[str]) -> list[Column]:
    """Return the columns with these `names`, or the evident signal if there are none."""
    if not candidates.choices:
        skipped = f": {format_list(table.skipped, '; ')}" if table.skipped else ""
        raise FileError(f"{table.path}: it has times, but no signal with a value for each{skipped}")
    skipped_request = "to read the rest, choose signals by name"
    if not names:
        default = candidates.default
        if default is None:
            request = "there are several signals; choose some, or all,"
            raise table.make_selection_error(request, "column", candidates.choices)
        if table.skipped and not (default.layout or _has_default_name(default)):
            raise table.make_selection_error(skipped_request, "column", candidates.choices)
        return [default]
    selected = []
    choice_names = {column.name for column in candidates.choices}
    states = [column for column in candidates.choices if column.layout and column.name in table.arrays]
    for name in names:
        array = None if name in choice_names else _find_array(table, name)
        if name == ALL and name not in choice_names:
            if table.skipped and not candidates.all_signals[0].layout:
                raise table.make_selection_error(skipped_request, "column", candidates.choices)
            selected += candidates.all_signals
        elif array and not any(table.arrays[state.name] is array for state in states):
            selected += [column for column in array.columns if column is not time]
        else:
            selected.append(table.find_column(name, candidates.choices, "signal", "column"))
    selected = list(dict.fromkeys(selected))
    if len(selected) > 1 and any(column.values.ndim > 1 for column in selected):
        raise FileError(Message(f"{table.path}: a whole state is read alone, with no other ", Argument("column")))
    return selected


def _find_error_columns(table: Table, choices: list[Column], names: list[str]) -> list[Column]:
    columns = []
    for name in names:
        array = None if any(column.name == name for column in choices) else _find_array(table, name)
        columns += array.columns if array else [table.find_column(name, choices, "column", "error_column")]
    return columns


def _check_error_count(table: Table, signals: list[Column], errors: list[Column]) -> None:
    argument = Argument("error_column")
    if signals[0].values.ndim > 1:
        raise FileError(Message(f"{table.path}: a whole state takes no ", argument, "; choose its populations"))
    if both := [signal for signal in signals if signal in errors]:
        raise FileError(Message(f"{table.path}: {both[0].label} is given both as a signal and as ", argument))
    if len(errors) != len(signals):
        counts = f"{len(errors)} for {len(signals)}: {format_list([str(each.label) for each in signals], ' | ')}"
        raise FileError(Message(f"{table.path}: give one ", argument, f" for each signal, got {counts}"))


def _attach_detected_errors(signals: list[Column], detected: DetectedErrors) -> SelectedColumns:
    """Pair `signals` with their errors, which give weights only if every signal has some."""
    errors = [detected.by_signal[signal] for signal in signals if signal in detected.by_signal]
    signals = [signal for signal in signals if signal not in errors]
    unused = [each for column, (signal, each) in detected.unused.items() if signal in signals and column not in signals]
    if len(errors) < len(signals):
        return SelectedColumns(signals, [], unused + [UnusedErrorColumn(each.label, "incomplete") for each in errors])
    return SelectedColumns(signals, errors, unused)


def select_columns(
    table: Table, time: Column | None, times: np.ndarray, rows: np.ndarray, options: ReadOptions
) -> SelectedColumns:
    """Return the requested or evident signals and their errors. These `rows` are read, at these `times`."""
    others = [column for column in table.columns if column is not time]
    numeric = _list_numeric_columns(table, others)
    selects_all = ALL in options.columns
    errors = _find_error_columns(table, others, options.error_columns or [])
    detected = DetectedErrors({}, {})
    if options.error_columns is None:
        detected = detect_error_columns(table, numeric, times, rows, is_strict=selects_all)
    excluded = {*errors, *detected.by_signal.values(), *detected.unused}
    remaining = [column for column in numeric if column not in excluded] or numeric
    candidates = _list_signal_candidates(table, others, remaining, time is not None, options.layout)
    signals = _choose_signals(table, time, candidates, options.columns)
    if errors:
        _check_error_count(table, signals, errors)
        return SelectedColumns(signals, errors, [])
    if selects_all and options.error_columns is None:
        check_unnamed_errors(table, signals, times, rows)
    return _attach_detected_errors(signals, detected)
