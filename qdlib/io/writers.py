"""Writing results as CSV, and the formats for plots."""

import csv
import io
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.trajectories import Forecast
from ..messages import Argument, Message
from .paths import PathLike, check_export_path, write_atomically

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_DIGITS = 6
MAX_DIGITS = 15
MAX_FIXED_DECIMALS = 6
FORMULA_PREFIXES = ("=", "+", "-", "@")
PLOT_FORMATS = ("png", "pdf", "svg", "eps", "ps", "jpg", "jpeg", "tif", "tiff", "webp")


def escape_formula(name: str) -> str:
    """Escape `name` so that a spreadsheet does not evaluate it as a formula."""
    return f"'{name}" if name.startswith(FORMULA_PREFIXES) else name


def format_times(times: np.ndarray) -> list[str]:
    """Format `times` without their floating-point error, so that 0.3 is not 0.30000000000000004."""
    return [f"{time:.14g}" for time in times]


def count_significant_digits(value: float, error: float) -> int:
    """Count the significant digits of `value` that reach the second digit of its `error`.

    >>> count_significant_digits(-0.43217, 0.0012)
    4
    """
    if not error:
        return DEFAULT_DIGITS
    return min(MAX_DIGITS, 2 + int(np.log10(max(abs(value) / error, 1))))


def format_with_error(value: float, error: float) -> str:
    """Format `value` to the second digit of its `error`. A value that is NaN has not been resolved.

    >>> format_with_error(0.5, 0.0123), format_with_error(-3e-6, 0.02), format_with_error(1.23456e-7, 2e-10)
    ('0.500 ± 0.012', '0.000 ± 0.020', '1.2346e-07 ± 2e-10')
    """
    if np.isnan(value):
        return "unresolved"
    if not 0 < error < np.inf:
        return f"{value + 0:.{DEFAULT_DIGITS}g}" + (f" ± {error}" if error else "")
    decimals = 1 - int(np.floor(np.log10(error)))
    if abs(decimals) <= MAX_FIXED_DECIMALS:
        return " ± ".join(f"{round(number, decimals):z.{max(decimals, 0)}f}" for number in (value, error))
    digits = count_significant_digits(value, error) + 1
    return f"{round(value, decimals):z.{min(digits, MAX_DIGITS)}g} ± {error:.2g}"


def write_csv(path: PathLike | None, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table in UTF-8, at full precision, to `path`, or to standard output if that is None."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(escape_formula, header))
    writer.writerows(rows)
    content = text.getvalue().encode()
    if path:
        check_export_path(path)
        write_atomically(path, content)
    else:
        sys.stdout.flush()
        sys.stdout.buffer.write(content)  # the stream's own encoding may lack a signal's name
        sys.stdout.buffer.flush()


def _list_forecast_arrays(forecast: Forecast) -> dict[str, np.ndarray]:
    """Return the cells (n, t, signals) of each signal's columns, by the suffix of the column's name."""
    bounds = {"_lower": forecast.lower, "_upper": forecast.upper}
    arrays = {"": forecast.signals}
    for suffix, bound in bounds.items():
        arrays[suffix] = np.full(forecast.signals.shape, None) if bound is None else np.atleast_3d(bound)
    if forecast.errors is not None:
        arrays["_error"] = np.atleast_3d(forecast.errors)
    return arrays


def _generate_rows(forecast: Forecast, arrays: list[np.ndarray]) -> Iterator[list[Any]]:
    times = format_times(forecast.times)
    for index in range(len(forecast)):
        cells = np.stack([array[index] for array in arrays], axis=2).reshape(len(times), -1)
        run_number = [index + 1] if len(forecast) > 1 else []
        for time, row in zip(times, cells, strict=True):
            yield [*run_number, time, *row.tolist()]


def write_forecast(path: PathLike | None, forecast: Forecast) -> None:
    """Write t,value,lower,upper, and value_error if the history has errors.

    Several signals each have these columns, and trajectories follow one another. A missing value is written as nan.
    """
    arrays = _list_forecast_arrays(forecast)
    header = ["t", *(name + suffix for name in forecast.signal_names for suffix in arrays)]
    if forecast.n_signals == 1:
        header = ["t", "value", "lower", "upper", "value_error"][: len(header)]
    if len(forecast) > 1:
        header.insert(0, "run")
    write_csv(path, header, _generate_rows(forecast, list(arrays.values())))


def write_spectrum(path: PathLike, frequencies: np.ndarray, names: Sequence[str], *arrays: np.ndarray) -> None:
    """Write frequency,value,lower,upper from the three `arrays`. Several signals each have the last three columns."""
    header = [name + suffix for name in names for suffix in ("", "_lower", "_upper")]
    cells = np.column_stack([frequencies, np.stack(arrays, axis=-1).reshape(len(frequencies), -1)])
    write_csv(path, ["frequency", *(header if len(names) > 1 else ["value", "lower", "upper"])], cells.tolist())


def write_table(path: PathLike, table: "pd.DataFrame") -> None:
    """Write a `table` of results, whose column "signal" holds names."""
    escaped = table.assign(signal=table["signal"].map(escape_formula))
    write_csv(path, list(escaped), escaped.itertuples(index=False))


def get_plot_format(path: Path) -> str:
    """Return the image format that the suffix of `path` names, which is PNG if it has none."""
    plot_format = path.suffix.removeprefix(".").lower() or "png"
    if plot_format not in PLOT_FORMATS:
        formats = ", ".join(PLOT_FORMATS)
        raise ValueError(Message(Argument("plot"), f" cannot write .{plot_format} files; it takes {formats}"))
    return plot_format
