"""Parsing numbers as programs and spreadsheets print them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal

import numpy as np

from .table import MISSING_VALUE, Column, FileError

PLAIN_DECIMAL = re.compile(r"-?[0-9]+\.[0-9]+(?:e[-+][0-9]+)?")
FORTRAN_EXPONENT = re.compile(r"(?<=[\d.])(?:[dD](?=[-+]?\d)|(?=[-+]\d{3}$))")
GROUPED = {mark: re.compile(rf"[-+−]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ",."}  # 1,800 and 1.800
# Thousands that cannot be decimals: 1 800, and 1,800.5 or 1.800,5.
UNAMBIGUOUSLY_GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}(?:( \d{3})+(?:[.,]\d+)?|(,\d{3})+\.\d+|(\.\d{3})+,\d+)")
THREE_DIGIT_INTEGER = re.compile(r"[-+−]?[1-9]\d\d")
UNSIGNED = r"(?:\d++(?:\.\d*+)?|\.\d++)(?:[eEdD]?[-+]\d++|[eEdD]\d++)?"
# Julia's 1.0 + 2.0im, and MATLAB's 1+2i. With a space on one side only, a sign starts another column.
IMAGINARY_PART = re.compile(rf"(?<=[\d.])( *+)([-+])\1({UNSIGNED})\*?(?:im|[ijI])\b")
# Fortran's and C++'s (1.0,2.0), but not a name such as rho(1,2).
COMPLEX_PAIR = re.compile(rf"(?<!\w)\( *+([-+]?{UNSIGNED}) *+, *+([-+]?{UNSIGNED}) *+\)")
MAX_SAMPLED_CELLS = 200
MIN_SIGNIFICANT_DIGITS = 3  # times such as 0.2, 0.5, 1 were typed, not rounded


def _remove_unambiguous_grouping(cell: str) -> str:
    match = ("," in cell or " " in cell) and UNAMBIGUOUSLY_GROUPED.fullmatch(cell)
    if not match:
        return cell
    separator = match[match.lastindex or 0][0]
    return cell.replace(separator, "")


def _to_python_syntax(cell: str) -> str:
    return FORTRAN_EXPONENT.sub("e", _remove_unambiguous_grouping(cell).replace(",", ".").replace("−", "-"))


def join_complex_parts(text: str) -> str:
    """Rewrite each complex number such as 1 + 2im or 1+2i in `text` as one cell in Python's syntax."""
    return IMAGINARY_PART.sub(r"\2\3j", text)


def join_complex_pairs(text: str) -> str:
    """Rewrite each complex number such as (1.0,2.0) in `text` as one cell in Python's syntax."""

    def format_pair(match: re.Match) -> str:
        real, imaginary = map(_to_python_syntax, match.groups())
        sign = "" if imaginary.startswith(("+", "-")) else "+"
        return f" {real}{sign}{imaginary}j"

    return COMPLEX_PAIR.sub(format_pair, text)


def parse_number(cell: str) -> complex | None:
    """Return the number in `cell`, or None if there is none."""
    if PLAIN_DECIMAL.fullmatch(cell):  # nearly every cell, at a third of the cost
        return float(cell)
    if cell in ("j", "J") or (cell.startswith("(") and "j" not in cell):  # a spreadsheet's (0.5) is negative
        return None
    try:
        return complex(_to_python_syntax(cell))
    except ValueError:
        return None


def parse_column(cells: Sequence[str]) -> np.ndarray:
    """Return the number in each of `cells`, or NaN. The array is complex only if the cells are."""
    with suppress(ValueError):  # nearly every column, and much faster
        return np.array(cells, dtype=float)
    values = np.array([np.nan if value is None else value for value in map(parse_number, cells)])
    return values if "j" in cells[0] or values.imag.any() else values.real


def is_data_row(cells: Sequence[str]) -> bool:
    """Test whether `cells` are a row of data, and not a title or a header."""
    cells = [cell for cell in cells if cell]
    cells[1:] = [cell for cell in cells[1:] if not MISSING_VALUE.fullmatch(cell)]
    is_numeric = [parse_number(cell) is not None for cell in cells]
    is_mostly_numeric = 2 * sum(is_numeric) > len(is_numeric) and is_numeric[0]
    return is_mostly_numeric or is_numeric[:2] == [True, True] or all(map(MISSING_VALUE.fullmatch, cells))


def remove_grouping(cells: Sequence[str]) -> Sequence[str]:
    """Remove the thousands separators from `cells`. 1,800 has one if the column has an integer such as 990."""
    cells = [_remove_unambiguous_grouping(cell) for cell in cells]
    for mark, grouped in GROUPED.items():
        if all(grouped.fullmatch(cell) for cell in cells if mark in cell) and _is_thousands_separator(cells, mark):
            return [cell.replace(mark, "") for cell in cells]
    return cells


def _is_thousands_separator(cells: Sequence[str], mark: str) -> bool:
    """Test whether `mark` groups digits: 1.800 beside 990 is an unlikely decimal, but 101.325 beside 100 is not."""
    marked = [cell.lstrip("-+−") for cell in cells if mark in cell]
    if not marked or not any(map(THREE_DIGIT_INTEGER.fullmatch, cells)):
        return False
    is_fixed_format = any(cell.endswith("0") for cell in marked)  # as a decimal, 990 would then be 990.000
    return is_fixed_format or all(cell.index(mark) == 1 for cell in marked)


def check_decimal_mark(
    path: str, columns: Sequence[Sequence[str]], line_numbers: list[int], separator: str, line_term: str = "line"
) -> None:
    """Raise unless every comma in a number is unambiguously a decimal comma."""

    def find_mark(mark: str, include_grouped: bool = True) -> tuple[int, str] | None:
        """Return the line number and the text of the first number that contains `mark`."""
        for cells in columns:
            for line_number, cell in zip(line_numbers, cells, strict=True):
                is_match = mark in cell and (include_grouped or not GROUPED[mark].fullmatch(cell))
                if is_match and parse_number(cell) is not None:
                    return line_number, cell
        return None

    comma = find_mark(",")
    if comma is None:
        return
    point = find_mark(".")
    if point:
        ambiguity = f"has a comma but {point[1]!r} ({line_term} {point[0]}) has a point"
    elif separator != ";" and not find_mark(",", include_grouped=False):
        ambiguity = "may have a decimal comma or a thousands separator"
    else:
        return
    raise FileError(
        f"{path}, {line_term} {comma[0]}: {comma[1]!r} {ambiguity}, so the decimal mark is unclear; "
        "save the numbers with decimal points and no thousands separators"
    )


def estimate_print_resolution(column: Column, rows: np.ndarray) -> np.ndarray:
    """Return the unit of the last digit in these `rows`, printed with fixed decimals or fixed significant digits."""
    values = column.values[rows].real
    sample = [column.cells[row] for row in rows[:: len(rows) // MAX_SAMPLED_CELLS + 1]] if column.cells else []
    printed = [Decimal(_to_python_syntax(cell)).as_tuple() for cell in sample if "j" not in cell.lower()]
    if not printed:
        return 2 * np.finfo(np.float32).eps * np.abs(values)  # an array may have been held in single precision
    decade = 10 ** np.floor(np.log10(np.abs(values) + np.finfo(float).tiny))
    decimal_count = max(0, *(-int(digits.exponent) for digits in printed))
    significant_count = max(MIN_SIGNIFICANT_DIGITS, *(len(digits.digits) for digits in printed))
    return np.maximum(10.0**-decimal_count, decade * 10.0 ** (1 - significant_count))
