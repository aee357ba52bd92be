"""The variables of NumPy's .npy and .npz files."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import IO

import numpy as np

from .variables import Variable, list_typed_variables


def _list_variables(path: str, open_array: Callable[[], AbstractContextManager[IO[bytes]]]) -> Iterator[Variable]:
    def load() -> np.ndarray:
        with open_array() as file:
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)

    with open_array() as file:
        major_version, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major_version == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
    if major_version == 3 and dtype.names:  # version 2's header, but in UTF-8; NumPy has no public reader for it
        dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
    if dtype.hasobject:
        yield Variable(path, shape, problem="is not numeric: it is pickled, and loading it could run code")
    else:
        yield from list_typed_variables(path, shape, dtype, load)


def list_npy_variables(file: IO[bytes]) -> Iterator[Variable]:
    return _list_variables("", lambda: nullcontext(file))


def list_npz_variables(archive: zipfile.ZipFile) -> Iterator[Variable]:
    for name in archive.namelist():
        if name.endswith(".npy"):
            yield from _list_variables(name.removesuffix(".npy"), partial(archive.open, name))
