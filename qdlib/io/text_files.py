"""Reading a text table: its separator, its header and its rows."""

import csv
import math
import re
import unicodedata
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.trajectories import MAX_STEPS
from ..messages import Argument, Message
from .matrix_tables import FIRST_ROW, build_transposed_table, check_orientation, get_axis_labels, is_time_row
from .number_parsing import (
    COMPLEX_PAIR,
    check_decimal_mark,
    is_data_row,
    join_complex_pairs,
    join_complex_parts,
    parse_column,
    parse_number,
    remove_grouping,
)
from .table import SPREADSHEET_ERROR, Column, FileError, ReadOptions, Table, check_column_count
from .time_column import TIME_NAME

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]
COMMENT = re.compile(
    rf"#(?!{SPREADSHEET_ERROR})|%(?![,;\t]|$)|!(?<!#DIV/0!)(?<!#NUM!)(?<!#REF!)(?<!#VALUE!)|//|@|```|&$"
)
COMMENT_MARKS = "#%!/ "
EMPTY_ROW_CHARACTERS = ',;|" \t\x1a'
QUOTED_EMPTY_CELL = '""'  # how a CSV writer prints a missing value in a single column
PROSE_WORD = re.compile(r"of|the|for|and|with|from|over|vs\.?|versus|against|.*:|[^(\[=]*=.*")
LABELLED_VALUE = re.compile(r"[^:]*: *[-+.]?\d.*")  # such as "time step: 0.25"
SIGNS = {"+", "-", "−"}
MAX_HEADER_DISTANCE = 20  # lines above the data
# Enough to show that every number is printed to the same length:
FIXED_FORMAT_ROWS = 8
FIXED_FORMAT_DECIMALS = 3


class Header(NamedTuple):
    names: list[str]
    is_certain: bool  # a title may have a word for each column by chance


def _split_cells(lines: Sequence[str], separator: str) -> list[list[str]]:
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def _detect_separator(line: str) -> str:
    unquoted = re.sub(r'"[^"]*"', "0", line)
    if match := re.search("[;|]", unquoted):
        return match[0]
    has_space_between_numbers = re.search(r"[\d.)][ \t]+[-+−.\d(]", unquoted)
    return "," if "," in unquoted and not has_space_between_numbers else " "


def _is_tab_separated(previous_line: str, line: str) -> bool:
    """Test whether tabs alone separate the cells, which may then hold spaces or be empty, or merely align them."""
    cells = [cell.strip() for cell in line.split("\t")]
    has_one_value_per_cell = all(cell and (" " not in cell or parse_number(cell) is not None) for cell in cells)
    return len(cells) == previous_line.count("\t") + 1 > 1 and has_one_value_per_cell


def _split_line(line: str) -> list[str]:
    return _split_cells([line], _detect_separator(line))[0]


def _is_time_line(line: str) -> bool:
    return is_time_row(_split_line(line)) or is_time_row(line.split("\t"))


def _has_one_number_per_line(previous_line: str, data: list[str]) -> bool:
    """Test whether lines such as "0,95" hold one number with a decimal comma, and not two integers."""
    if not all(re.fullmatch(r"[-+−]?\d+(,\d+)?([eEdD][-+]?\d+)?", line) for line in data):
        return False
    if not all(re.fullmatch(r"-?\d+,(0|[1-9]\d*)", line) for line in data):
        return True
    integer_parts = [float(line.partition(",")[0]) for line in data]
    if "," in previous_line or (np.diff(integer_parts) > 0).all():  # a header of two names, or integer times
        return False
    return bool(previous_line) or max(map(abs, integer_parts)) <= 1


def _remove_numbering(names: list[str]) -> list[str]:
    """Remove the column numbers from `names` such as 1:time and 2:current."""
    prefixes = [f"{number}:" for number in range(1, len(names) + 1)]
    if not all(map(str.startswith, names, prefixes)):
        return names
    return [name.removeprefix(prefix).strip() for name, prefix in zip(names, prefixes, strict=True)]


def _parse_names(line: str, separator: str, column_count: int) -> list[str] | None:
    """Return the names in `line`, or None unless it has one for each column and is not a sentence."""
    line = line.lstrip(COMMENT_MARKS)
    line = re.sub(r"(?<=[(\[]) +|(?<! ) (?=[(\[])", "", line)  # keeps "t (fs)" and "pop( 1)" in one piece
    aligned = re.sub("  +", "\t", line.strip())
    split_after_units = re.sub(r"\] +", "]\t", line.strip())
    attempts = (line, "\t"), (line.strip(" "), separator), (line, ","), (aligned, "\t"), (split_after_units, "\t")
    for text, mark in attempts:
        names = _remove_numbering(_split_cells([text], mark)[0])
        if len(names) == 1 and LABELLED_VALUE.fullmatch(names[0]):
            continue
        labels = [name for name in names if re.search(r"\w", name) and not name.startswith(("(", "["))]
        is_prose = any(PROSE_WORD.fullmatch(name) or _is_decimal(name) for name in names)  # such as "beta 0.5"
        if is_prose and (mark == " " or not TIME_NAME.fullmatch(names[0])):
            continue
        if len(names) >= column_count and not any(names[column_count:]) and labels:
            return names[:column_count]
    return None


def _find_header(preamble: list[str], separator: str, first_cells: Sequence[str], column_count: int) -> Header | None:
    """Return the last line of `preamble` with a name for each column, preferring one that names a time column."""
    lines = [line for line in reversed(preamble[-MAX_HEADER_DISTANCE:]) if not line.startswith("@")]  # Grace's commands
    candidates = [_parse_names(line, separator, column_count) for line in lines]
    has_row_numbers = column_count > 1 and all(cell == str(row) for row, cell in enumerate(first_cells, 1))
    if has_row_numbers and lines and not candidates[0]:  # R gives its row numbers no name
        names = _parse_names(lines[0], separator, column_count - 1)
        if names and (lines[0].startswith('"') or any(map(TIME_NAME.fullmatch, names))):
            candidates[0] = ["row", *names]
    headers = [names for names in candidates if names]
    for names in headers:
        if any(map(TIME_NAME.fullmatch, names)):
            return Header(names, is_certain=True)
    return Header(headers[0], is_certain=separator != " ") if headers else None


def _is_decimal(cell: str) -> bool:
    return parse_number(cell) is not None and re.search("[.,]", cell) is not None


def _is_damaged_row(header: str, line: str, separator: str, first_row: list[str]) -> bool:
    """Test whether the `line` just above the data is a row and not a title, by its decimals or by the `header`."""
    if parse_number(first_row[0]) == 0 and len(first_row) > 1:  # no row comes before the time 0
        return False
    header_cells, cells = (_split_cells([text], separator)[0] for text in (header, line))
    if any(map(TIME_NAME.fullmatch, cells)):
        return False
    words = [word for cell in cells for word in cell.split()]
    if len(header_cells) == len(first_row):
        return any(parse_number(word) is not None for word in words)
    return len(cells) == len(first_row) and any(map(_is_decimal, words))


def _check_truncation(path: str, cells: Sequence[str], line_number: int) -> None:
    """Raise if the last of `cells`, which no newline follows, is shorter than the fixed format of the others."""
    *other_lengths, last_length = (len(cell.lstrip("-+−0123456789")) for cell in cells)
    is_fixed_format = len(other_lengths) >= FIXED_FORMAT_ROWS and len(set(other_lengths)) == 1
    if is_fixed_format and other_lengths[0] > max(FIXED_FORMAT_DECIMALS, last_length):
        raise FileError(
            f"{path}, line {line_number}: the last number, {cells[-1]!r}, is cut short; the file is truncated"
        )


def _transpose_rows(path: str, rows: list[list[str]], line_numbers: list[int]) -> list[Sequence[str]]:
    """Return the cells of each column. Raise unless all `rows` have as many as the first."""
    if len(rows) != len(line_numbers):
        raise FileError(f"{path}: a quotation mark is never closed")
    column_count = max((number for number, cell in enumerate(rows[0], 1) if cell), default=1)
    if column_count < len(rows[0]):  # the empty cells at the end are missing values if another row fills them
        column_count = max(
            number for row in rows for number, cell in enumerate(row[: len(rows[0])], 1) if cell or number == 1
        )
    check_column_count(path, column_count)
    for line_number, row in zip(line_numbers, rows, strict=True):
        if len(row) < column_count or any(row[column_count:]):
            cause = f"{len(row)} columns, where line {line_numbers[0]} has {column_count}"
            if line_number == line_numbers[-1] and len(row) < column_count:
                cause += "; the file may be truncated"
            raise FileError(f"{path}, line {line_number}: {cause}")
    return list(zip(*(row[:column_count] for row in rows), strict=True))


def _find_empty_row(lines: list[str], line_numbers: list[int], column_count: int) -> int | None:
    """Return the number of the first of `lines` that could be a row whose values are missing."""
    is_double_spaced = len(line_numbers) > 2 and set(np.diff(line_numbers)) == {2}
    if is_double_spaced:
        return None
    for line_number in range(max(1, line_numbers[0] - 1), line_numbers[-1]):
        text = lines[line_number - 1].strip()
        blank_line_is_row = column_count == 1 and line_number > line_numbers[0]
        if not text.strip(EMPTY_ROW_CHARACTERS) and (text or blank_line_is_row):
            return line_number
    return None


def _strip_comments(lines: list[str]) -> dict[int, str]:
    """Return the content of each line that has any besides comments and separators, by its line number."""
    contents = (COMMENT.split(line, 1)[0].strip() for line in lines)
    return {number: content for number, content in enumerate(contents, 1) if content.strip(EMPTY_ROW_CHARACTERS)}


def _join_complex_numbers(contents: dict[int, str]) -> dict[int, str]:
    """Rewrite the complex numbers in `contents`, so that no separator lies within one."""
    text = "\n".join(contents.values())
    if any(letter in text for letter in "ijI"):
        text = join_complex_parts(text)
    if "(" in text:
        text = join_complex_pairs(text)
    return dict(zip(contents, map(str.strip, text.split("\n")), strict=False))


def _check_complex_numbers(path: str, lines: list[str], line_numbers: list[int], rows: list[list[str]]) -> None:
    """Raise if the data `lines` may hold complex numbers that were not recognized, or the reverse."""
    if all(SIGNS.intersection(row[1:-1]) for row in rows):
        raise FileError(f"{path}, line {line_numbers[0]}: a sign stands apart from its number; write it as in 1-2j")
    has_pair = ["(" in line and COMPLEX_PAIR.search(line) is not None for line in lines]
    if any(has_pair) and not all(has_pair):  # a spreadsheet prints -0,5 as (0,5)
        raise FileError(
            f"{path}, line {line_numbers[has_pair.index(True)]}: it has a complex or negative number in parentheses, "
            f"but line {line_numbers[has_pair.index(False)]} has none; write it as 1+2j or with a minus sign"
        )


def _choose_separator(previous_line: str, data_lines: list[str], has_dt: bool) -> str:
    is_single_column = has_dt and _has_one_number_per_line(previous_line, data_lines)
    separator = " " if is_single_column else _detect_separator(data_lines[0])
    return "\t" if separator == " " and _is_tab_separated(previous_line, data_lines[0]) else separator


def _split_rows(raw_lines: list[str], data_lines: list[str], separator: str) -> list[list[str]]:
    """Split `data_lines` into cells. If `raw_lines` have equally many tabs, these may enclose empty cells."""
    rows = _split_cells(data_lines, separator)
    if separator not in " \t" or not any("\t\t" in f"\t{line}\t" for line in raw_lines):
        return rows
    tab_rows = _split_cells([COMMENT.split(line, 1)[0] for line in raw_lines], "\t")
    patterns = {tuple(map(bool, row)) for row in tab_rows}  # tabs that only align leave the same cells empty
    is_rectangular = len(set(map(len, patterns))) == 1 and len(tab_rows[0]) >= max(map(len, rows))
    return tab_rows if is_rectangular and len(patterns) > 1 else rows


def _find_first_line(path: str, text: str, contents: dict[int, str], is_transposed: bool) -> int:
    """Return the number of the first line of the table."""
    for number, content in contents.items():
        if _is_time_line(content) if is_transposed else is_data_row(_split_line(content)):
            return number
    if any(map(_is_time_line, contents.values())):
        cause = f"{path}: no line starts with a number; if the times run along the first row, give "
        raise FileError(Message(cause, Argument("time", FIRST_ROW)))
    raise FileError(f"{path}: {'no line holds numbers' if text.strip() else 'the file is empty'}")


def _read_transposed(path: str, lines: list[str], line_numbers: list[int], data_lines: list[str]) -> Table:
    raw_lines = [lines[number - 1] for number in line_numbers]
    separator = _detect_separator(data_lines[0])
    if separator == " " and len({line.strip().count("\t") for line in raw_lines} - {0}) == 1:
        separator = "\t"  # a label may hold spaces
    return build_transposed_table(path, _split_rows(raw_lines, data_lines, separator), line_numbers, separator)


def _parse_table(path: str, text: str, options: ReadOptions) -> Table:
    lines = unicodedata.normalize("NFKC", text).splitlines()
    if options.dt is not None and QUOTED_EMPTY_CELL in lines:
        lines = ["nan" if line == QUOTED_EMPTY_CELL else line for line in lines]
    contents = _strip_comments(lines)
    joined = _join_complex_numbers(contents)
    first = _find_first_line(path, text, joined, options.time == FIRST_ROW)
    titles = {content for number, content in contents.items() if number < first}  # a restart may print them again
    line_numbers = [number for number, content in contents.items() if number >= first and content not in titles]
    data_lines = [joined[number] for number in line_numbers]
    if options.time == FIRST_ROW:
        return _read_transposed(path, lines, line_numbers, data_lines)
    previous_line = contents.get(first - 1, "")

    separator = _choose_separator(previous_line, data_lines, options.dt is not None)
    rows = _split_rows([lines[number - 1] for number in line_numbers], data_lines, separator)
    _check_complex_numbers(path, [contents[number] for number in line_numbers], line_numbers, rows)
    preamble = lines[: first - 1]
    header = _find_header(preamble, separator, [], len(rows[0]))
    labels = None
    if not (header and header.is_certain):
        if options.time is None:
            check_orientation(path, rows, first)
        elif labels := get_axis_labels(rows):
            rows, line_numbers, previous_line = rows[1:], line_numbers[1:], ""
    cells = _transpose_rows(path, rows, line_numbers)
    if _is_damaged_row(contents.get(first - 2, ""), previous_line, separator, rows[0]):
        raise FileError(f"{path}, line {first - 1}: {previous_line[:40]!r} is neither a header nor numbers")
    if line_numbers[-1] == len(lines) and text[-1] not in "\r\n":
        _check_truncation(path, cells[-1], line_numbers[-1])

    header = (
        (Header(labels, is_certain=True) if labels else None)
        or _find_header(preamble, separator, cells[0], len(cells))
        # A header may also name empty columns at the end, as that of a forecast without an interval does.
        or _find_header(preamble, separator, cells[0], len(rows[0]))
        or Header([""] * len(cells), is_certain=False)
    )
    cells = [remove_grouping(column) for column in cells]
    check_decimal_mark(path, cells, line_numbers, separator)
    columns = [
        Column(name, partial(parse_column, column), number, column)
        for number, (name, column) in enumerate(zip(header.names, cells, strict=False), 1)
    ]
    empty_line_number = _find_empty_row(lines, line_numbers, len(columns))
    return Table(path, columns, len(line_numbers), line_numbers, header.is_certain, empty_line_number)


def decode_text(path: str, content: bytes) -> str:
    """Decode `content`, as UTF-8 if it is valid as that."""
    from charset_normalizer import from_bytes

    matches = from_bytes(content, threshold=math.inf, cp_isolation=ENCODINGS, preemptive_behaviour=False)
    best = max(matches, key=lambda match: "utf_8" in match.could_be_from_charset, default=None)
    if best is None or "\0" in str(best):
        raise FileError(
            f"{path}: this is not a text table, as it has binary content, nor .npy, .npz, .xlsx, HDF5 or MAT 5 or later"
        )
    return str(best).lstrip("\ufeff")


def read_text(path: str, text: str, options: ReadOptions) -> Table:
    """Parse the `text` of a file. With `options.dt` it needs no time column, so "0,95" may be one number."""
    if max(text.count("\n"), text.count("\r")) > MAX_STEPS:
        raise FileError(f"{path}: the file is longer than the limit of {MAX_STEPS:,} lines")
    try:
        return _parse_table(path, text, options)
    except csv.Error as error:
        raise FileError(f"{path}: this is not a table of numbers ({error})") from None
