"""Output paths, and atomic writes: a crash leaves the old file or the new one."""

import errno
import os
import shutil
import stat
import tempfile
import uuid
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

PathLike = str | os.PathLike
STANDARD_DESCRIPTORS = (1, 2)  # standard output and standard error


def expand_path(path: PathLike) -> Path:
    """Expand ~ in `path` to the home directory."""
    return Path(os.path.expanduser(path))


def _find_open_descriptor(target: Path) -> int | None:
    """Return the open file descriptor that a `target` such as /dev/stdout or /dev/fd/3 refers to, if any."""
    is_numbered = target.name.isdecimal() and target.parent.resolve() == Path("/dev/fd").resolve()
    for descriptor in [int(target.name)] if is_numbered else STANDARD_DESCRIPTORS:
        with suppress(OSError):  # the target is new, or the stream is closed
            if os.path.samestat(target.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _replace_file(target: Path, content: bytes) -> None:
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with open(temporary_path, "xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, temporary_path)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: PathLike, content: bytes) -> None:
    """Replace the file at `path` by `content`, keeping its mode. A stream, a device or a pipe is written directly."""
    target = expand_path(path)
    try:
        descriptor = _find_open_descriptor(target)
        if descriptor is not None:
            with open(descriptor, "wb", closefd=False) as stream:
                stream.write(content)
        elif target.exists() and not target.is_file():
            target.write_bytes(content)
        else:
            _replace_file(Path(os.path.realpath(target)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return os.path.realpath(first) == os.path.realpath(second)


def check_output_path(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise if `path` cannot be written, or would replace one of `inputs`, which are files and not patterns."""
    target = expand_path(path)
    try:
        mode = target.stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        mode = stat.S_IFREG
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, "this is a directory, not a file", str(path))
    directory = Path(os.path.realpath(target)).parent if target.is_symlink() else target.parent
    if stat.S_ISREG(mode) and not directory.is_dir():
        raise FileNotFoundError(f"{path}: there is no directory {directory}")
    if any(_is_same_file(target, expand_path(other)) for other in inputs if other):
        raise ValueError(f"{path} is already an input or output of this run: choose another name")
    if _find_open_descriptor(target) is not None:
        return
    if target.exists() and not os.access(target, os.W_OK):  # replacing it would bypass its permissions
        raise PermissionError(errno.EACCES, "the file is read-only", str(path))
    if stat.S_ISREG(mode):
        check_writable_directory(directory)


def check_writable_directory(directory: Path) -> None:
    """Raise unless a file can be created in `directory`."""
    try:
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        cause = f"no file can be created in this directory ({error.strerror})"
        raise OSError(error.errno, cause, str(directory)) from None


def _is_model_file(target: Path) -> bool:
    """Every version of the model format is a ZIP archive with this member."""
    if not target.is_file():
        return False
    try:
        with zipfile.ZipFile(target) as archive:
            return "header.npy" in archive.namelist()
    except (zipfile.BadZipFile, PermissionError):
        return False


def check_export_path(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Like `check_output_path`, for a table, a plot or a data set, which must not replace a model either."""
    check_output_path(path, inputs)
    if _is_model_file(expand_path(path)):
        raise FileExistsError(f"{path} is a model file, which only another model may replace: choose another name")
