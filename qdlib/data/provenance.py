"""The record of which columns and rows of a file were read, and as what."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ..messages import Argument, Message

Layout = Literal["row-major", "column-major"]
ROW_MAJOR: Layout = "row-major"
COLUMN_MAJOR: Layout = "column-major"
MAX_DESCRIBED_ITEMS = 8
MAX_NAME_LENGTH = 40  # characters of a column's name in a message


@dataclass(frozen=True)
class ColumnLabel:
    """A column's `name`, which may be empty, and its `number` from 1, which is None for a named array."""

    name: str
    number: int | None = None
    term: str = "column"  # a transposed table has a row for each signal

    @property
    def selector(self) -> str | int:
        """The value of an argument that selects the column."""
        return self.name if self.number is None else self.number

    def __str__(self) -> str:
        if self.number is None:
            return self.name
        position = f"{self.term} {self.number}"
        return f"{position}, {self.name[:MAX_NAME_LENGTH]}" if self.name else position


@dataclass(frozen=True)
class StateLayout:
    """The `order` in which a density matrix's elements were read, and whether that was known or assumed."""

    order: Layout
    source: Literal["file", "argument", "assumption"]

    def describe(self) -> Message:
        if self.source == "file":
            return Message("layout: as the file indexes the matrix")
        if self.source == "argument":
            return Message(f"layout: {self.order}")
        other = COLUMN_MAJOR if self.order == ROW_MAJOR else ROW_MAJOR
        return Message(f"layout: assumed {self.order}, and ", Argument("layout", other), " transposes the state")


@dataclass(frozen=True)
class UnusedErrorColumn:
    """A `column` that is named as error bars but gives no weights, and its `ratio` to the signal's scatter."""

    column: ColumnLabel
    reason: Literal["negative", "scatter", "duplicate", "incomplete"]
    ratio: float | None = None

    def __str__(self) -> str:
        reasons = {
            "negative": "it has negative values",
            "scatter": "it cannot be compared with the scatter",
            "duplicate": "its signal has other errors",
            "incomplete": "another signal has none",
        }
        reason = reasons[self.reason] if self.ratio is None else f"it is {self.ratio:.2g} times the signal's scatter"
        return f"{self.column}, since {reason}"


def _join_items(items: Sequence[object], separator: str = " | ") -> str:
    text = separator.join(map(str, items[:MAX_DESCRIBED_ITEMS]))
    omitted_count = len(items) - MAX_DESCRIBED_ITEMS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Provenance:
    """How one trajectory was read from its file.

    Attributes
    ----------
    time : ColumnLabel or None
        The time column, or None if the times come from `dt`.
    dt : float or None
        The time step that was given for a file without a time column.
    signals : tuple of ColumnLabel
        The signal columns, or the one array that holds a state.
    state_levels : int or None
        The number of levels, if a whole state was read.
    layout : StateLayout or None
        The order of the matrix elements, if the signals come from a density matrix.
    errors : tuple of ColumnLabel
        The column of error bars for each signal, if there are any.
    unused_errors : tuple of UnusedErrorColumn
        The columns that are named as error bars, but were read neither as those nor as signals.
    replaced_error_count : int
        The number of errors that were zero or missing, and became the column's smallest or largest.
    has_unequal_steps : bool
        Whether the times are nonuniform.
    missing_count : int
        The number of missing values.
    repeated_row_count : int
        The number of rows that were dropped because a later row has the same time.
    restart_times : tuple of float
        The time at which each repeated stretch starts.
    """

    time: ColumnLabel | None
    dt: float | None
    signals: tuple[ColumnLabel, ...]
    state_levels: int | None = None
    layout: StateLayout | None = None
    errors: tuple[ColumnLabel, ...] = ()
    unused_errors: tuple[UnusedErrorColumn, ...] = ()
    replaced_error_count: int = 0
    has_unequal_steps: bool = False
    missing_count: int = 0
    repeated_row_count: int = 0
    restart_times: tuple[float, ...] = ()

    def __str__(self) -> str:
        return str(self.describe())

    def describe(self) -> Message:
        time = f"time: {self.time}" if self.time else f"no time column, step {self.dt:g}"
        time += ", in unequal steps" if self.has_unequal_steps else ""
        text = "; ".join([time, self._describe_signals(), *self._describe_errors(), *self._describe_rows()])
        return Message(f"{text}; ", self.layout.describe()) if self.layout else Message(text)

    def _describe_errors(self) -> Iterator[str]:
        if self.errors:
            yield f"weights from the errors in {_join_items(self.errors)}"
        if self.replaced_error_count:
            yield f"{_format_count(self.replaced_error_count, 'zero or missing error')} replaced"
        if self.unused_errors:
            yield f"errors not used: {_join_items(self.unused_errors)}"

    def _describe_rows(self) -> Iterator[str]:
        if self.missing_count:
            yield _format_count(self.missing_count, "missing value")
        if self.repeated_row_count:
            times = _join_items([f"{time:g}" for time in self.restart_times], ", ")
            yield f"dropped {_format_count(self.repeated_row_count, 'row')} repeated from t = {times}"

    def _describe_signals(self) -> str:
        if self.state_levels:
            return f"signals: the whole {self.state_levels}-level state {self.signals[0]}"
        if len(self.signals) == 1:
            return f"signal: {self.signals[0]}"
        return f"signals: {_join_items(self.signals)}"
