"""The variables of a MAT-file of version 5 to 7. Version 7.3 is HDF5."""

import io
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

from scipy.io import loadmat, whosmat

from .variables import MAX_LOADED_BYTES, SIZE_PROBLEM, Variable, list_nested_variables

# From MathWorks, "MAT-File Format": a header, then one data element for each variable.
HEADER_BYTES = 128
TAG_BYTES = 8
COMPRESSED_TYPE = 15
PREFIX_BYTES = 4096  # of an element; enough for its class, shape and name
NON_NUMERIC_CLASSES = ("logical", "sparse", "object", "function", "unknown")


def _list_elements(file: IO[bytes], header: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the offset, the stored size and the uncompressed size of each variable, which SciPy does not give."""
    tag_format = "<II" if header.endswith(b"IM") else ">II"
    file_size = file.seek(0, io.SEEK_END)
    offset = HEADER_BYTES
    while offset < file_size:
        file.seek(offset)
        data_type, stored_size = struct.unpack(tag_format, file.read(TAG_BYTES))
        if offset + TAG_BYTES + stored_size > file_size:
            raise ValueError("the file ends inside a variable")
        size = stored_size
        if data_type == COMPRESSED_TYPE:
            _, size = struct.unpack(tag_format, zlib.decompressobj().decompress(file.read(PREFIX_BYTES), TAG_BYTES))
        yield offset, TAG_BYTES + stored_size, size
        offset += TAG_BYTES + stored_size


def list_mat_variables(file: IO[bytes]) -> Iterator[Variable]:
    """Describe each variable. Structs and cell arrays are loaded for that, as long as they fit within the limit."""
    header = file.read(HEADER_BYTES)

    def extract_element(offset: int, size: int) -> io.BytesIO:
        file.seek(offset)
        return io.BytesIO(header + file.read(size))

    def load(name: str, offset: int, stored_size: int) -> Any:
        return loadmat(extract_element(offset, stored_size), simplify_cells=True)[name]

    loaded_bytes = 0
    for offset, stored_size, size in _list_elements(file, header):
        try:
            ((name, shape, matlab_class),) = whosmat(extract_element(offset, min(stored_size, PREFIX_BYTES)))
        except TypeError:  # SciPy cannot list an opaque object
            name, shape, matlab_class = "", None, "opaque"
        is_container = matlab_class in ("struct", "cell")
        if name.startswith("__"):  # MATLAB's own data on objects and functions
            continue
        if matlab_class == "opaque":
            yield Variable("an object", None, problem="is a table, a string or the like, which only MATLAB can read")
        elif matlab_class == "char":
            yield Variable(name, shape, problem="is not numeric: it holds text")
        elif matlab_class in NON_NUMERIC_CLASSES:
            yield Variable(name, shape, problem=f"is not a dense array of numbers: its MATLAB class is {matlab_class}")
        elif loaded_bytes * is_container + size > MAX_LOADED_BYTES:
            yield Variable(name, None if is_container else shape, problem=SIZE_PROBLEM)
        elif is_container:
            loaded_bytes += size
            yield from list_nested_variables(name, load(name, offset, stored_size))
        else:
            yield Variable(name, shape, partial(load, name, offset, stored_size))
