"""The file format of a study result: a record in NAME.json, and its arrays, if any, in NAME.npz."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np

from .format_1 import migrate_result
from .paths import write_atomically

FORMAT_VERSION = 2
NON_FINITE_STRINGS = ("inf", "-inf", "nan")  # JSON has no such numbers, so they are stored as these strings
NUMERIC_KEYS = ("scores", "report")  # only here are those strings numbers: a label may be "nan"

Record = dict[str, Any]


def compute_digest(content: Any) -> str:
    """Return 16 hexadecimal digits of the SHA-256 hash of `content`: bytes, or a JSON-serialisable value."""
    data = content if isinstance(content, bytes) else json.dumps(content, sort_keys=True).encode()
    return hashlib.sha256(data).hexdigest()[:16]


def _encode_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _encode_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode_non_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not np.isfinite(value) else value


def _decode_non_finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _decode_non_finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_decode_non_finite(item) for item in value]
    return float(value) if value in NON_FINITE_STRINGS else value


def write_result_file(path: Path, record: Record, arrays: dict[str, np.ndarray]) -> None:
    """Write `record` to the JSON file `path` and `arrays` beside it, each with a checksum."""
    record = _encode_non_finite(record) | {"format_version": FORMAT_VERSION, "arrays": None}
    if arrays:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, allow_pickle=False, **arrays)
        write_atomically(path.with_suffix(".npz"), buffer.getvalue())
        record["arrays"] = compute_digest(buffer.getvalue())
    record["checksum"] = compute_digest(record)
    # The record is written last, so its presence implies that the arrays are complete.
    write_atomically(path, json.dumps(record, indent=1).encode())


def _read_record(path: Path) -> Record:
    record = json.loads(path.read_bytes())
    version = record["format_version"]
    if version == 1:
        return migrate_result(record)
    if version != FORMAT_VERSION:
        raise ValueError(f"it has format version {version}, and this qdlib reads up to {FORMAT_VERSION}")
    checksum = record.pop("checksum")
    if checksum != compute_digest(record):
        raise ValueError("its checksum is wrong")
    return record


def read_result_file(path: Path, with_arrays: bool = True) -> tuple[Record, dict[str, np.ndarray]]:
    """Return the record and the arrays of the result at `path`, in any released format.

    Raises ValueError if either file is missing or corrupt.
    """
    try:
        record = _read_record(path)
        array_checksum = record.pop("arrays")
        arrays = {}
        if array_checksum and with_arrays:
            content = path.with_suffix(".npz").read_bytes()
            if record["format_version"] > 1 and compute_digest(content) != array_checksum:
                raise ValueError("the checksum of its arrays is wrong")
            arrays = dict(np.load(io.BytesIO(content), allow_pickle=False))
        record |= {key: _decode_non_finite(record[key]) for key in NUMERIC_KEYS if key in record}
    except Exception as error:  # corrupt bytes can make the decoders raise almost anything
        raise ValueError(f"{path} is not a readable result: {error}") from None
    return record, arrays
