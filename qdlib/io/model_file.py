"""The model file: a NumPy archive of arrays, with a JSON header. Nothing in it is pickled."""

import io
import json
import os
import zipfile
from typing import IO, Any

import numpy as np

from ..messages import Argument, Message
from .paths import check_output_path, expand_path, write_atomically

FORMAT_VERSION = 3  # adds to 2 the calibration model, the setting training_noise, and networks with a builder
MAX_UNCOMPRESSED_BYTES = 8 * 2**30


def check_model_path(path: str | os.PathLike, overwrite: bool) -> None:
    """Raise unless a model can be written to `path`. An existing file requires `overwrite`."""
    check_output_path(path)
    if expand_path(path).exists() and not overwrite:
        raise FileExistsError(
            Message(f"{path} exists: choose another name, or replace it with ", Argument("overwrite", True))
        )


def write_archive(path: str | os.PathLike, header: dict[str, Any], arrays: dict[str, Any], overwrite: bool) -> None:
    """Write `header` and `arrays` to `path` atomically. The header gains the versions and the keys of the arrays."""
    from importlib.metadata import version  # slow to import

    check_model_path(path, overwrite)
    metadata = {"format_version": FORMAT_VERSION, "qdlib_version": version("qdlib"), "arrays": list(arrays)}
    encoded_header = json.dumps(metadata | header).encode()
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, header=np.array(encoded_header), **arrays)
    write_atomically(path, buffer.getvalue())


def read_archive(file: IO[bytes]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Return the header and the arrays of `file`, after checking its size, checksums, version and completeness."""
    archive = zipfile.ZipFile(file)
    if sum(entry.file_size for entry in archive.infolist()) > MAX_UNCOMPRESSED_BYTES:
        raise ValueError(f"its uncompressed size exceeds {MAX_UNCOMPRESSED_BYTES >> 30} GB")
    corrupt_entry = archive.testzip()  # if a shape is corrupt, NumPy stops reading before the checksum
    if corrupt_entry:
        raise ValueError(f"its entry {corrupt_entry!r} is corrupt")

    file.seek(0)
    arrays = dict(np.load(file, allow_pickle=False))
    header = json.loads(arrays.pop("header").item())
    version = header["format_version"]
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"it has format version {version}, and this qdlib reads up to {FORMAT_VERSION}: upgrade")
    for key in header.get("arrays", []):
        if key not in arrays:
            raise KeyError(key)
    return header, arrays
