"""The form that every file is read into: columns of numbers, with a row for each time."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..data.column_names import UNIT_SUFFIX, normalize_name
from ..data.provenance import MAX_NAME_LENGTH, ROW_MAJOR, ColumnLabel, Layout, StateLayout
from ..messages import Argument, Message

SPREADSHEET_ERROR = r"(?:N/A|DIV/0|NUM|REF|VALUE|NAME\?)(?=[!,;|\"\s]|$)"
MISSING_VALUE = re.compile(rf"NA|<NA>|(?i:n/a|null|none|missing|[-+]?nan(?:\(\w*\))?)|--|#{SPREADSHEET_ERROR}!?")
COMPLEX_NAN = re.compile(r"\(?[-+]?nan[-+].+j\)?")
MAX_COLUMNS = 20_000
MAX_LISTED_CHOICES = 20


class FileError(ValueError):
    """A file cannot be read as a trajectory. The message names the file, the location and the cause."""


class ReadOptions(NamedTuple):
    """The arguments of `load_trajectories`, with column numbers as strings."""

    columns: list[str]
    time: str | None
    dt: float | None
    layout: Layout | None
    sheet: str | None
    error_columns: list[str] | None  # None to detect them


@dataclass(eq=False)
class Column:
    """A column whose values are loaded on first use. One from a text file also has its `cells` as printed."""

    name: str
    load_values: Callable[[], np.ndarray]
    number: int | None = None  # counted from 1, as users select it
    cells: Sequence[str] = ()
    aliases: Sequence[str] = ()  # other names that select it, such as its full path
    layout: StateLayout | None = None  # if it comes from a density matrix
    term: str = "column"  # a transposed table has a row for each signal

    @cached_property
    def values(self) -> np.ndarray:
        """The value in each row, which is NaN if the row holds no number."""
        return self.load_values()

    @property
    def label(self) -> ColumnLabel:
        is_named_array = self.name and not self.cells
        return ColumnLabel(self.name, None if is_named_array else self.number, self.term)


class ColumnGroup(NamedTuple):
    """The `columns` of one array that has several values at each time, in row-major order."""

    columns: list[Column]
    aliases: Sequence[str] = ()
    is_matrix: bool = False
    has_exact_indices: bool = False  # the file says which index of the matrix is the row


@dataclass
class Table:
    """The columns of one file."""

    path: str
    columns: list[Column]
    row_count: int
    line_numbers: Sequence[int] = ()  # of each row of a text file
    has_header: bool = False  # the names are certainly column names, and not the words of a title
    empty_line_number: int | None = None  # the first line that may be a row without its values
    line_term: str = "line"  # a sheet has rows
    arrays: dict[str, ColumnGroup] = field(default_factory=dict)
    time_column: Column | None = None  # if it was found before the table was built
    skipped: Sequence[str] = ()  # each plausible signal that is not among the columns, with the reason
    layout: Layout = ROW_MAJOR  # in which the file's writer probably flattens a matrix

    def describe_row(self, row: int) -> str:
        return f"{self.line_term} {self.line_numbers[row]}" if self.line_numbers else f"row {row + 1}"

    def make_row_error(self, row: int, cause: str | Message) -> FileError:
        return FileError(Message(f"{self.path}, {self.describe_row(row)}: ", cause))

    def make_selection_error(self, request: str | Message, keyword: str, choices: list[Column]) -> FileError:
        """Return an error that names the skipped arrays, and lists the `choices` for the argument `keyword`."""
        skipped = f"{format_list(self.skipped, '; ')}; " if self.skipped else ""
        listed = format_list([_format_choice(column) for column in choices])
        return FileError(Message(f"{self.path}: {skipped}", request, " with ", Argument(keyword), f": {listed}"))

    def get_values(self, column: Column, role: str) -> np.ndarray:
        """Return the values of `column`, with NaN for missing ones. Messages about invalid ones call them `role`."""
        values = column.values.reshape(self.row_count, -1)
        if (is_infinite := np.isinf(values).any(axis=1)).any():
            raise self.make_row_error(int(is_infinite.argmax()), f"the {role} is infinite")
        is_missing = np.isnan(values)
        for row in np.flatnonzero(is_missing).tolist() if column.cells else ():
            cell = column.cells[row]
            if cell and not MISSING_VALUE.fullmatch(cell) and not COMPLEX_NAN.fullmatch(cell):
                cause = f"{column.term} {column.number} holds {cell[:MAX_NAME_LENGTH]!r}, which is not a number"
                raise self.make_row_error(row, cause)
        if is_missing.all():
            raise FileError(f"{self.path}: every {role} in {column.label} is missing")
        return column.values

    def find_column(self, requested: str, choices: list[Column], role: str, keyword: str) -> Column:
        """Return the one of `choices` whose name is `requested`, or else its number, or else a similar name."""
        requested = requested.strip()
        normalized = normalize_name(requested)
        matches = (
            [column for column in choices if requested == column.name]
            or [column for column in choices if requested in column.aliases]
            or [column for column in choices if normalized in _list_normalized_names(column)]
            or [column for column in choices if normalized == UNIT_SUFFIX.sub("", normalize_name(column.name))]
            or _find_nearest_label(requested, choices)
        )
        if len(matches) != 1:
            cause = f"several columns are called {requested!r}" if matches else f"no {role} is called {requested!r}"
            raise self.make_selection_error(f"{cause}; choose one", keyword, choices)
        return matches[0]


def _find_nearest_label(requested: str, choices: list[Column]) -> list[Column]:
    """Return the column whose name is the number nearest to `requested`, if the names are an axis that spans it."""
    try:
        value = float(requested)
        labeled = {float(column.name): column for column in choices if column.name}
    except ValueError:
        return []
    if len(labeled) < 2 or not min(labeled) <= value <= max(labeled):
        return []
    return [labeled[min(labeled, key=lambda label: abs(label - value))]]


def _list_normalized_names(column: Column) -> list[str]:
    return [str(column.number), *map(normalize_name, [column.name, *column.aliases])]


def format_list(items: Sequence[str], separator: str = ", ") -> str:
    """Join the first of `items` for a message."""
    text = separator.join(items[:MAX_LISTED_CHOICES])
    return text if len(items) <= MAX_LISTED_CHOICES else f"{text}{separator}…"


def _format_choice(column: Column) -> str:
    name = column.name[:MAX_NAME_LENGTH]
    if column.number and name:
        return f"{column.number} ({name})"
    return name or str(column.number)


def check_column_count(path: str, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise FileError(
            f"{path}: {column_count:,} columns exceed the limit of {MAX_COLUMNS:,}; each time needs its own row"
        )
