"""A steady state as it is typed: numbers, or the path of a small file that holds them."""

import io
import re

import numpy as np

from ..messages import Argument, Message
from .number_parsing import join_complex_parts, parse_number
from .paths import expand_path
from .text_files import decode_text

MAX_FILE_BYTES = 1_000_000
CELL_SEPARATOR = re.compile(r"[\s,;\[\]]+")


def _parse_rows(text: str) -> np.ndarray | None:
    """Return the numbers in `text` as a flat array or as a matrix, or None if it holds anything else."""
    lines = (join_complex_parts(line.partition("#")[0]) for line in text.splitlines())
    rows = [[parse_number(cell) for cell in CELL_SEPARATOR.split(line) if cell] for line in lines]
    rows = [row for row in rows if row]
    if len({len(row) for row in rows}) != 1 or any(None in row for row in rows):
        return None
    values = np.atleast_1d(np.squeeze(np.array(rows, complex)))
    return values if values.imag.any() else values.real


def _load_numpy_array(content: bytes) -> np.ndarray | None:
    try:
        array = np.lib.format.read_array(io.BytesIO(content), allow_pickle=False)
    except Exception:  # a damaged header raises errors of many types
        return None
    return array if array.dtype.kind in "iufc" and array.ndim <= 2 else None


def read_steady_state(text: str | None, name: str = "steady_state") -> np.ndarray | None:
    """Return the value of the argument `name`: numbers with commas between them, or a text or .npy file.

    >>> read_steady_state("0.25, 0.75")
    array([0.25, 0.75])
    """
    if text is None:
        return None
    if (values := _parse_rows(text)) is not None:
        return values
    path = expand_path(text)
    if not path.exists():
        raise ValueError(Message(Argument(name), f" must be numbers with commas between them, or a file; got {text!r}"))
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise ValueError(Message(f"{text}: a file for ", Argument(name), f" may have {MAX_FILE_BYTES:,} bytes at most"))
    is_numpy = content.startswith(np.lib.format.MAGIC_PREFIX)
    values = _load_numpy_array(content) if is_numpy else _parse_rows(decode_text(text, content))
    if values is None:
        expected = " must hold only a row of numbers or a density matrix, as text or in NumPy's .npy format"
        raise ValueError(Message(f"{text}: a file for ", Argument(name), expected))
    return values
