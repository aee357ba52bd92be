"""Recognizing a file's format by its content, and reading it as a table. A new format is added here."""

import gzip
import io
import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from ..data.provenance import COLUMN_MAJOR, ROW_MAJOR
from ..data.trajectories import MAX_STEPS
from .array_files import build_array_table
from .numpy_files import list_npy_variables, list_npz_variables
from .table import FileError, ReadOptions, Table
from .text_files import decode_text, read_text
from .variables import list_nested_variables

MAX_BYTES = 200 * 2**20  # of anything that must be read whole
SIGNATURE_BYTES = 64
HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
COLUMN_MAJOR_HDF5_SIGNATURES = (b"MATLAB 7.3 MAT-file", b"HDF5-based Julia Data Format", b"Julia data file (HDF5)")
UNSUPPORTED_FORMATS = {
    rb"\xd0\xcf\x11\xe0": "an .xls or encrypted workbook; save it as .xlsx without a password",
    rb"\x80[\x02-\x05]": "a pickle, and loading it could run code; save the arrays with numpy.savez",
    rb"CDF[\x01\x02\x05]": "a netCDF-3 file; convert it to netCDF-4",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|\x1f\x8b": "compressed other than once with gzip; decompress it",
}
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*([\[{]|-?[\d.]+\s*,))')
JSON_TITLE = re.compile(r"\s*[\[{].*[\]}][ \t]*[\r\n]\s*[^\s\[\]{},]")  # one line of metadata above a text table


@contextmanager
def _report_corruption(path: str, subject: str) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except Exception as error:  # each library has its own exceptions
        raise FileError(f"{path}: {subject} truncated or corrupt: {error}") from None


def _check_size(path: str, byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise FileError(f"{path}: its content is larger than the limit of {MAX_BYTES >> 20} MB")


def _read_whole(path: str, stream: IO[bytes] | gzip.GzipFile) -> bytes:
    content = stream.read(MAX_BYTES + 1)
    _check_size(path, len(content))
    return content


def _read_signature(file: IO[bytes], offset: int = 0) -> bytes:
    file.seek(offset)
    content = file.read(SIGNATURE_BYTES)
    file.seek(0)
    return content


def _is_hdf5(file: IO[bytes]) -> bool:
    """The signature follows an optional user block of 512, 1024, 2048, ... bytes."""
    offsets = [0, *(2**power for power in range(9, 31))]
    return any(_read_signature(file, offset).startswith(HDF5_SIGNATURE) for offset in offsets)


def _read_hdf5(path: str, file: IO[bytes], options: ReadOptions, stack: ExitStack) -> Table:
    import h5py

    from .hdf5_files import list_hdf5_variables

    is_column_major = _read_signature(file).startswith(COLUMN_MAJOR_HDF5_SIGNATURES)
    # External links are relative to the file's path.
    hdf5_file = stack.enter_context(h5py.File(file if isinstance(file, io.BytesIO) else path, "r"))
    requested_paths = filter(None, [*options.columns, *(options.error_columns or ()), options.time])
    variables = list(list_hdf5_variables(hdf5_file, is_column_major, requested_paths))
    layout = COLUMN_MAJOR if is_column_major else ROW_MAJOR
    return build_array_table(path, variables, options, layout, has_exact_indices=is_column_major)


def _read_zip(path: str, file: IO[bytes], options: ReadOptions) -> Table:
    archive = zipfile.ZipFile(file)
    names = archive.namelist()
    if any(re.fullmatch(r"xl/workbook\d*\.xml", name) for name in names):
        from .workbook_files import read_workbook

        _check_size(path, sum(entry.file_size for entry in archive.infolist()))
        with _report_corruption(path, "the workbook is"):
            return read_workbook(path, file, options)
    if not any(name.endswith(".npy") for name in names):
        raise FileError(f"{path}: this ZIP archive is neither .npz nor .xlsx; extract it, or export it as CSV")
    return build_array_table(path, list(list_npz_variables(archive)), options, ROW_MAJOR, has_exact_indices=True)


def _read_json(path: str, text: str, options: ReadOptions) -> Table:
    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
            raise FileError(f"{path}: the name {name!r} occurs more than once in one JSON object")
        return members

    with _report_corruption(path, "its JSON is"):
        variables = list(list_nested_variables("", json.loads(text, object_pairs_hook=build_object)))
    return build_array_table(path, variables, options, ROW_MAJOR, has_exact_indices=False)


def _read_content(path: str, file: IO[bytes], options: ReadOptions, stack: ExitStack) -> Table:
    signature = _read_signature(file)
    with _report_corruption(path, "its arrays are"):
        if signature.startswith(b"\x93NUMPY"):
            return build_array_table(path, list(list_npy_variables(file)), options, ROW_MAJOR, has_exact_indices=True)
        if signature.startswith(b"MATLAB 5.0 MAT-file"):
            from .matlab_files import list_mat_variables

            variables = list(list_mat_variables(file))
            return build_array_table(path, variables, options, COLUMN_MAJOR, has_exact_indices=True)
    if signature.startswith(b"PK\x03\x04"):
        with _report_corruption(path, "its arrays or sheets are"):
            return _read_zip(path, file, options)
    if _is_hdf5(file):
        with _report_corruption(path, "its arrays are"):
            return _read_hdf5(path, file, options, stack)
    for pattern, description in UNSUPPORTED_FORMATS.items():
        if re.match(pattern, signature):
            raise FileError(f"{path}: this is {description}")

    _check_size(path, file.seek(0, io.SEEK_END))
    file.seek(0)
    text = decode_text(path, _read_whole(path, file))
    if JSON_START.match(text) and not JSON_TITLE.match(text):
        return _read_json(path, text, options)
    return read_text(path, text, options)


@contextmanager
def open_table(path: str, options: ReadOptions) -> Iterator[Table]:
    """Open the file `path` as a table, whose columns can be loaded until the context ends."""
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(open(path, "rb"))
        if not file.seekable():  # a pipe
            file = io.BytesIO(_read_whole(path, file))
        if _read_signature(file).startswith(b"\x1f\x8b"):
            with _report_corruption(path, "its gzip data are"):
                file = io.BytesIO(_read_whole(path, gzip.GzipFile(fileobj=file, mode="rb")))
        table = _read_content(path, file, options, stack)
        if not 2 <= table.row_count <= MAX_STEPS:
            raise FileError(
                f"{path}: a trajectory needs from 2 to {MAX_STEPS:,} rows, and this has {table.row_count:,}"
            )
        yield table
