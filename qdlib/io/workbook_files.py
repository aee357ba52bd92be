"""Reading a sheet of an Excel workbook as a table."""

import unicodedata
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from typing import IO, Any

import numpy as np
import openpyxl

from ..data.trajectories import MAX_STEPS
from ..messages import Argument, Message
from .matrix_tables import FIRST_ROW, build_transposed_table, is_time_row
from .number_parsing import check_decimal_mark, is_data_row, join_complex_parts, parse_column
from .table import Column, FileError, ReadOptions, Table, format_list
from .time_column import TIME_NAME

MAX_CELLS = 20_000_000
Rows = dict[int, Sequence[Any]]  # the rows that are not empty, by their number


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _to_text(value: Any) -> str:
    return "" if value is None else unicodedata.normalize("NFKC", str(value)).strip()


def _load_sheets(path: str, file: IO[bytes], title: str | None, data_only: bool = True) -> dict[str, Rows]:
    """Load the sheet `title`, or every visible one. `data_only` gives a formula's stored result, not its text."""
    sheets: dict[str, Rows] = {}
    cell_count = 0
    with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=data_only, keep_links=False)
        titles = [sheet.title for sheet in workbook.worksheets]
        if title is not None and title not in titles:
            cause = f"{path}: no sheet is called {title!r}; choose one with "
            raise FileError(Message(cause, Argument("sheet"), f": {format_list(titles)}"))
        for sheet in workbook.worksheets:
            if sheet.title == title or (title is None and sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # some programs store wrong ones
                sheets[sheet.title] = {}
                for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                    cell_count += len(row)
                    if number > MAX_STEPS or cell_count > MAX_CELLS:
                        raise FileError(f"{path}: it exceeds the limit of {MAX_STEPS:,} rows or {MAX_CELLS:,} cells")
                    if any(map(_to_text, row)):
                        sheets[sheet.title][number] = row
    return sheets


def _list_data_row_numbers(rows: Rows, is_first_row: Callable[[list[str]], bool]) -> list[int]:
    for number, row in rows.items():
        if is_first_row([join_complex_parts(_to_text(value)) for value in row]):
            return [each for each in rows if each >= number]
    return []


def _check_formulas(path: str, file: IO[bytes], sheets: dict[str, Rows]) -> None:
    """Raise if a formula in `sheets` has no stored result, since it would be read as an empty cell."""
    for title, rows in sheets.items():
        for number, formulas in _load_sheets(path, file, title, data_only=False)[title].items():
            for formula, value in zip_longest(formulas, rows.get(number, ())):
                if formula is not None and value is None:
                    raise FileError(
                        f"{path}, row {number}: a formula has no stored result; "
                        "open the workbook in a spreadsheet program and save it"
                    )


def _find_header_number(preamble: Rows, column_indices: list[int]) -> int | None:
    """Return the number of the last row that names the columns, preferring one that names a time column."""
    names_by_number = {
        number: [_to_text(row[index]) if index < len(row) else "" for index in column_indices]
        for number, row in reversed(preamble.items())
    }
    # The first column may be an unnamed row index.
    complete = [number for number, names in names_by_number.items() if all(names[1:] or names)]
    with_time = [
        number
        for number, names in names_by_number.items()
        if any(map(TIME_NAME.fullmatch, names)) and 2 * sum(map(bool, names)) > len(names)
    ]
    without_numbers = [number for number in complete if not any(map(_is_number, preamble[number]))]
    return next(iter(with_time or without_numbers), None)


def _convert_column(values: Sequence[Any], cells: Sequence[str]) -> np.ndarray:
    """Return the numeric `values` as they are, and parse the `cells` of the others."""
    if all(map(_is_number, values)):
        return np.array(values, dtype=float)
    parsed = parse_column([join_complex_parts(cell) for cell in cells])
    return np.array([value if _is_number(value) else number for value, number in zip(values, parsed, strict=True)])


def _build_table(path: str, rows: Rows, row_numbers: list[int]) -> Table:
    all_columns = zip_longest(*(rows[number] for number in row_numbers))
    values_by_index = {index: values for index, values in enumerate(all_columns) if any(map(_to_text, values))}
    preamble = {number: row for number, row in rows.items() if number < row_numbers[0]}
    header_number = _find_header_number(preamble, list(values_by_index))
    previous_number = row_numbers[0] - 1
    is_start_of_time = len(values_by_index) > 1 and next(iter(values_by_index.values()))[0] == 0  # no row precedes it
    if (
        previous_number != header_number
        and any(map(_is_number, rows.get(previous_number, ())))
        and not is_start_of_time
    ):
        raise FileError(f"{path}, row {previous_number}: it is neither a header nor numbers")
    header = dict(enumerate(map(_to_text, rows[header_number]))) if header_number else {}

    columns = []
    for number, (index, values) in enumerate(values_by_index.items(), 1):
        cells = list(map(_to_text, values))
        columns.append(Column(header.get(index, ""), partial(_convert_column, values, cells), number, cells))
    texts = [[value if isinstance(value, str) else "" for value in values] for values in values_by_index.values()]
    check_decimal_mark(path, texts, row_numbers, separator="\t", line_term="row")
    empty_rows = (number for number in range(row_numbers[0], row_numbers[-1]) if number not in rows)
    return Table(path, columns, len(row_numbers), row_numbers, bool(header), next(empty_rows, None), line_term="row")


def read_workbook(path: str, file: IO[bytes], options: ReadOptions) -> Table:
    """Read the requested sheet, or else the only visible sheet that holds a table of numbers."""
    title = options.sheet
    is_first_row = is_time_row if options.time == FIRST_ROW else is_data_row
    sheets = _load_sheets(path, file, title)
    row_numbers = {name: _list_data_row_numbers(rows, is_first_row) for name, rows in sheets.items()}
    titles = [name for name in sheets if len(row_numbers[name]) > 1]
    if len(titles) > 1:
        cause = f"{path}: several sheets hold numbers; choose one with "
        raise FileError(Message(cause, Argument("sheet"), f": {format_list(titles)}"))
    if not titles:
        _check_formulas(path, file, sheets)
        raise FileError(
            f"{path}: {f'the sheet {title!r} does not have' if title else 'no sheet has'} 2 rows of numbers"
        )
    rows = sheets[titles[0]]
    if any(None in rows[number] for number in row_numbers[titles[0]]):
        _check_formulas(path, file, {titles[0]: rows})
    numbers = row_numbers[titles[0]]
    if options.time == FIRST_ROW:
        columns = [list(map(_to_text, values)) for values in zip_longest(*(rows[number] for number in numbers))]
        cells = [list(row) for row in zip(*filter(any, columns), strict=True)]
        return build_transposed_table(path, cells, numbers, separator=";", line_term="row")
    return _build_table(path, rows, numbers)
