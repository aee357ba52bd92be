"""The variables of an array file, described without loading them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from math import prod
from typing import Any

import numpy as np

MAX_LOADED_BYTES = 2**30
SIZE_PROBLEM = f"is larger than the limit of {MAX_LOADED_BYTES >> 30} GB"
# HDF5 1.x has no complex type, so each program stores a pair of fields.
COMPLEX_FIELDS = {("real", "imag"), ("real", "imaginary"), ("re", "im"), ("r", "i")}


@dataclass(eq=False)
class Variable:
    """One array of a file. It has either a function to `load` it, or the `problem` that prevents that."""

    path: str  # such as group/name; empty for the only array of a file that has no names
    shape: tuple[int, ...] | None  # None if unknown
    load: Callable[[], np.ndarray] | None = None
    problem: str | None = None  # completes a sentence that starts with the path
    links: list[str] = field(default_factory=list)  # other paths to the same array

    def __post_init__(self) -> None:
        if self.shape is not None:
            self.shape = tuple(int(length) for length in self.shape if length != 1)
            if not self.problem and prod(self.shape) * np.dtype(float).itemsize > MAX_LOADED_BYTES:
                self.problem = SIZE_PROBLEM


def join_path(group: str, name: str) -> str:
    return f"{group}/{name}" if group else name


def _is_complex_pair(dtype: np.dtype) -> bool:
    return tuple(name.lower() for name in dtype.names or ()) in COMPLEX_FIELDS


def combine_complex_fields(array: np.ndarray) -> np.ndarray:
    """Return a record `array` of real and imaginary parts as complex numbers, and any other unchanged."""
    if not _is_complex_pair(array.dtype):
        return array
    real, imaginary = array.dtype.names or ()
    return array[real] + 1j * array[imaginary]


def list_typed_variables(
    path: str, shape: tuple[int, ...], dtype: np.dtype, load: Callable[[], np.ndarray]
) -> Iterator[Variable]:
    """Describe an array of this `shape` and `dtype`. A record array gives a variable for each field."""
    shape += dtype.shape
    dtype = dtype.base
    if prod(shape) * dtype.itemsize > MAX_LOADED_BYTES:
        yield Variable(path, shape, problem=SIZE_PROBLEM)
    elif dtype.kind in "iufc" or _is_complex_pair(dtype):
        yield Variable(path, shape, lambda: combine_complex_fields(load()))
    elif dtype.names:
        load_records = cache(load)
        for name in dtype.names:
            yield from list_typed_variables(join_path(path, name), shape, dtype[name], _bind_field(load_records, name))
    else:
        content = "text" if dtype.kind in "SU" else f"values of type {dtype.name}"
        yield Variable(path, shape, problem=f"is not numeric: it holds {content}")


def _bind_field(load_records: Callable[[], np.ndarray], name: str) -> Callable[[], np.ndarray]:
    return lambda: load_records()[name]


def list_nested_variables(path: str, value: Any) -> Iterator[Variable]:
    """Describe the arrays in a loaded `value`: a JSON document, or a MATLAB struct or cell array.

    A list of equal arrays is stacked, and a list of records gives an array for each field.
    """
    if isinstance(value, np.ndarray) and value.dtype == object:
        value = value.tolist()
    if isinstance(value, list) and value and isinstance(value[0], dict):
        if not all(isinstance(record, dict) and record.keys() == value[0].keys() for record in value):
            yield Variable(path, (len(value),), problem="has records whose fields differ")
            return
        value = {name: [record[name] for record in value] for name in value[0]}

    if isinstance(value, dict):
        for name, member in value.items():
            yield from list_nested_variables(join_path(path, name), member)
    elif isinstance(value, np.ndarray):
        yield from list_typed_variables(path, value.shape, value.dtype, lambda: value)
    elif isinstance(value, list):
        yield _stack_list(path, value)
    else:
        yield Variable(path, getattr(value, "shape", ()), problem="is not a dense array of numbers")


def _stack_list(path: str, entries: list) -> Variable:
    try:
        array = np.array(entries, dtype=complex)  # None becomes NaN
    except (ValueError, TypeError, OverflowError):
        length = max(len(entries), *(len(entry) for entry in entries if isinstance(entry, list)), 0)
        return Variable(path, (length,), problem="is not numeric, or its entries differ in size")
    is_real = not np.nan_to_num(array.imag).any()
    return Variable(path, array.shape, lambda: array.real if is_real else array)
