"""Tables whose first row is an axis: the times, or a label for each signal such as its wavelength."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..messages import Argument, Message
from .number_parsing import check_decimal_mark, parse_column, parse_number
from .table import Column, FileError, Table, check_column_count

FIRST_ROW = "first-row"
MIN_AXIS_LENGTH = 3
MIN_TRANSPOSED_LENGTH = 10  # without a corner cell, fewer numbers may increase by chance
MIN_LABEL_DISTANCE = 10  # between labels and the values beside them, relative to the range of the values
SAMPLED_ROW_COUNT = 100


def _parse_real(cells: Sequence[str]) -> np.ndarray:
    return parse_column(cells).real if cells else np.zeros(0)


def _is_monotonic(values: np.ndarray) -> bool:
    return bool((np.diff(values) > 0).all() or (np.diff(values) < 0).all())


def _are_outliers(labels: np.ndarray, rows: Sequence[Sequence[str]]) -> bool:
    """Test whether all `labels` are far from the values in `rows`, whose first cells do not count."""
    stride = len(rows) // SAMPLED_ROW_COUNT + 1
    values = _parse_real([cell for row in rows[::stride] for cell in row[1:]])
    values = values[np.isfinite(values)]
    if len(values) < 2 or not np.ptp(values):
        return False
    return bool((np.abs(labels - np.median(values)) > MIN_LABEL_DISTANCE * np.ptp(values)).all())


def is_time_row(cells: Sequence[str]) -> bool:
    """Test whether `cells` could be the times, after an optional corner cell. Invalid ones are reported later."""
    is_numeric = [parse_number(cell) is not None for cell in cells[1:] if cell]
    return sum(is_numeric) > max(1, len(is_numeric) / 2)


def _remove_trailing_cells(row: list[str]) -> list[str]:
    return row[: max((number for number, cell in enumerate(row, 1) if cell), default=0)]


def get_axis_labels(rows: list[list[str]]) -> list[str] | None:
    """Return the first of `rows`, with a corner cell, if it is evidently an axis and not values."""
    if len(rows) < 2:
        return None
    first = _remove_trailing_cells(rows[0])
    lacks_corner = len(rows[0]) + 1 == len(rows[1]) == len(rows[-1])
    labels = ["", *first] if lacks_corner else first
    axis = _parse_real(labels[1:])
    if len(axis) < MIN_AXIS_LENGTH or not _is_monotonic(axis):
        return None
    return ["", *labels[1:]] if not labels[0] or _are_outliers(axis, rows[1:]) else None


def check_orientation(path: str, rows: list[list[str]], line_number: int, line_term: str = "line") -> None:
    """Raise if the first of `rows` is an axis, which may be time or not."""
    first_row = [cell for cell in rows[0] if cell]
    is_wide = len(first_row) > max(len(rows), MIN_TRANSPOSED_LENGTH)
    if get_axis_labels(rows) or (is_wide and (np.diff(_parse_real(first_row[1:])) > 0).all()):
        cause = f"{path}, {line_term} {line_number}: its {len(first_row):,} numbers are ordered like an axis"
        advice = Message(Argument("time", FIRST_ROW), " if they are the times, or ", Argument("time", 1))
        raise FileError(
            Message(f"{cause}, so the table may be transposed; give ", advice, " if the first column holds those")
        )


def _has_row_labels(path: str, rows: list[list[str]], location: str) -> bool:
    """Test whether the first cell of each of `rows` is a label, and not the value at the first time."""
    corner, first_time = _parse_real(rows[0][:2])
    if not corner < first_time:
        return True
    labels = _parse_real([row[0] for row in rows[1:]])
    if _are_outliers(labels, rows[1:]) or all(row[0] and parse_number(row[0]) is None for row in rows[1:]):
        return True
    if len(labels) >= MIN_TRANSPOSED_LENGTH and _is_monotonic(labels):
        raise FileError(
            f"{path}, {location}: the first column is ordered like an axis, so {rows[0][0]!r} may be a time or a "
            "corner cell; start each row with a label, and leave the corner empty"
        )
    return False


def build_transposed_table(
    path: str, rows: list[list[str]], line_numbers: Sequence[int], separator: str, line_term: str = "line"
) -> Table:
    """Return the table whose times are the first of `rows`. Each other row is a signal, after an optional label."""
    if len(rows) < 2:
        raise FileError(f"{path}: no row of times is followed by a row of values")
    check_column_count(path, len(rows))
    times = _remove_trailing_cells(rows[0])
    if max(len(_remove_trailing_cells(row)) for row in rows) == len(times) + 1:
        times = ["", *times]
    for line_number, row in zip(line_numbers[1:], rows[1:], strict=True):
        if len(row) < len(times) or any(row[len(times) :]):
            cause = f"{len(row):,} columns, where {line_term} {line_numbers[0]} has {len(rows[0]):,}"
            raise FileError(f"{path}, {line_term} {line_number}: {cause}")
    rows = [times, *(row[: len(times)] for row in rows[1:])]
    check_decimal_mark(path, list(zip(*rows, strict=True)), list(line_numbers), separator, line_term)
    start = int(_has_row_labels(path, rows, f"{line_term} {line_numbers[0]}"))
    names = [row[0] if start else "" for row in rows]
    if parse_number(names[0]) is not None:
        names[0] = ""
    columns = [
        Column(name, partial(parse_column, row[start:]), number, row[start:], term="row")
        for number, (name, row) in enumerate(zip(names, rows, strict=True), 1)
    ]
    positions = range(start + 1, len(times) + 1)
    return Table(path, columns, len(positions), positions, bool(start), line_term="column", time_column=columns[0])
