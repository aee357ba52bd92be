"""The variables of an HDF5 file, with the conventions of netCDF-4, MATLAB 7.3 and Julia's JLD."""

from collections.abc import Iterable, Iterator
from functools import partial
from math import ceil, prod

import h5py
import numpy as np

from .variables import (
    MAX_LOADED_BYTES,
    SIZE_PROBLEM,
    Variable,
    combine_complex_fields,
    join_path,
    list_typed_variables,
)

MATLAB_NUMERIC_CLASSES = {"double", "single"} | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
# The targets of references, and the type definitions, of MATLAB and of JLD.
INTERNAL_GROUPS = {"#refs#", "#subsystem#", "_refs", "_types"}
NETCDF_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


def _get_text_attribute(node: h5py.HLObject, name: str) -> str:
    value = node.attrs.get(name, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _check_written(dataset: h5py.Dataset) -> None:
    """Raise if part of `dataset` was never written, because HDF5 would return its fill value there."""
    if dataset.chunks:
        expected = prod(ceil(length / chunk) for length, chunk in zip(dataset.shape, dataset.chunks, strict=True))
        written = dataset.id.get_num_chunks()
        if written < expected:
            raise ValueError(f"only {written:,} of its {expected:,} chunks were written, as after an interrupted run")
    elif not dataset.id.get_storage_size():
        raise ValueError("its values were never written")


def _decode_cf(array: np.ndarray, dataset: h5py.Dataset) -> np.ndarray:
    """Mask the missing values and unpack the others, as in sections 2.5.1 and 8.1 of the CF Conventions."""
    attributes = dataset.attrs
    markers = [attributes[name] for name in ("_FillValue", "missing_value") if name in attributes]
    if "_NCProperties" in dataset.file.attrs and dataset.fillvalue:  # netCDF's default marker has no attribute
        markers.append(dataset.fillvalue)
    is_missing = np.zeros(array.shape, dtype=bool)
    for marker in markers:
        is_missing |= np.isin(array, marker)
    if array.dtype.kind == "i" and _get_text_attribute(dataset, "_Unsigned") == "true":
        array = array.view(array.dtype.str.replace("i", "u"))
    elif array.dtype.kind != "c":
        valid_range = attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)
        low, high = attributes.get("valid_range", valid_range)
        is_missing |= (array < low) | (array > high)
    if "scale_factor" in attributes or "add_offset" in attributes:
        array = array * np.float64(attributes.get("scale_factor", 1)) + np.float64(attributes.get("add_offset", 0))
    return np.where(is_missing, np.nan, array) if is_missing.any() else array


def _load_dataset(dataset: h5py.Dataset, is_column_major: bool) -> np.ndarray:
    _check_written(dataset)
    array = np.asarray(dataset[()])
    if array.dtype.kind in "iufc":
        array = _decode_cf(array, dataset)
    if "__complex__" in dataset.attrs:  # ALPS and TRIQS give the real and imaginary parts a last axis
        array = array[..., 0] + 1j * array[..., 1]
    return array.T if is_column_major else array


def _list_dataset_variables(path: str, dataset: h5py.Dataset, is_column_major: bool) -> Iterator[Variable]:
    is_empty = not dataset.size or dataset.attrs.get("MATLAB_empty")  # MATLAB then stores the shape as the data
    if is_empty or _get_text_attribute(dataset, "NAME").startswith(NETCDF_BARE_DIMENSION):
        return
    shape = dataset.shape[:-1] if "__complex__" in dataset.attrs else dataset.shape
    shape = shape[::-1] if is_column_major else shape
    matlab_class = _get_text_attribute(dataset, "MATLAB_class")
    if dataset.external or dataset.is_virtual:  # a missing source would be read as zeros
        yield Variable(path, shape, problem="takes its values from other files; read those")
    elif prod(dataset.chunks or ()) * dataset.dtype.itemsize > MAX_LOADED_BYTES:
        yield Variable(path, shape, problem=SIZE_PROBLEM)
    elif h5py.check_ref_dtype(dataset.dtype):
        yield _describe_references(path, shape, dataset, is_column_major)
    elif matlab_class and matlab_class not in MATLAB_NUMERIC_CLASSES:
        # A row of characters is one string, and an object's shape is not stored with it.
        logical_shape = {"char": shape[:1], "string": (), "function_handle": (), "logical": shape}.get(matlab_class)
        yield Variable(path, logical_shape, problem=f"is not numeric: its MATLAB class is {matlab_class}")
    else:
        yield from list_typed_variables(path, shape, dataset.dtype, partial(_load_dataset, dataset, is_column_major))


def _describe_references(path: str, shape: tuple[int, ...], dataset: h5py.Dataset, is_column_major: bool) -> Variable:
    """Describe an array of references, such as a MATLAB cell array, as the stack of their targets."""

    def get_entry_shape(reference: h5py.Reference) -> tuple[int, ...] | None:
        entry = dataset.file[reference] if reference else None
        if not isinstance(entry, h5py.Dataset) or h5py.check_ref_dtype(entry.dtype):
            return None
        variables = list(_list_dataset_variables(path, entry, is_column_major))
        return variables[0].shape if len(variables) == 1 and not variables[0].problem else None

    def load() -> np.ndarray:
        entries: list[np.ndarray] = []
        for reference in (dataset[()].T if is_column_major else dataset[()]).flat:
            if get_entry_shape(reference) != entry_shape:
                raise ValueError(f"its entry {len(entries) + 1} is not a numeric array of the first one's size")
            entries.append(combine_complex_fields(_load_dataset(dataset.file[reference], is_column_major)).ravel())
        return np.array(entries)

    entry_shape = get_entry_shape(dataset[(0,) * dataset.ndim])
    if entry_shape is None:
        return Variable(path, shape, problem="is not numeric: its first entry is not an array of numbers")
    return Variable(path, shape + entry_shape, load)


def _follow_link(group: h5py.Group, name: str) -> h5py.HLObject | None:
    """Return the member `name` of `group`, or None if its target cannot be opened."""
    try:
        node = group[name]
    except (KeyError, RuntimeError):  # a dangling or circular link
        return None
    # For a file in memory, h5py resolves an external link within that same file.
    is_misresolved = node.id.fileno != group.id.fileno and group.file.driver == "fileobj"
    return None if is_misresolved else node


def _walk_group(group: h5py.Group, path: str, visited: set[h5py.Group]) -> Iterator[tuple[str, h5py.HLObject | None]]:
    """Yield the path of each leaf under `group`, and the leaf, which is None for a broken link."""
    visited.add(group)
    for name in sorted(set(group) - INTERNAL_GROUPS):
        node = _follow_link(group, name)
        if not isinstance(node, h5py.Group) or "MATLAB_sparse" in node.attrs:
            yield join_path(path, name), node
        elif node not in visited:
            yield from _walk_group(node, join_path(path, name), visited)


def list_hdf5_variables(file: h5py.File, is_column_major: bool, requested_paths: Iterable[str]) -> Iterator[Variable]:
    """Describe each array once, however many links lead to it. A column-major writer stores the axes in reverse."""
    paths_by_dataset: dict[h5py.Dataset, list[str]] = {}
    for path, node in _walk_group(file, "", set()):
        if isinstance(node, h5py.Dataset):
            paths_by_dataset.setdefault(node, []).append(path)
        elif isinstance(node, h5py.Group):
            shape = node.attrs["MATLAB_sparse"], len(node["jc"]) - 1
            yield Variable(path, shape, problem="is a sparse matrix")
        elif node is None:
            yield Variable(path, None, problem="is a link whose target cannot be opened")
    for path in requested_paths:  # the walk enters each group by only one of its links
        if isinstance(file.get(path), h5py.Dataset):
            paths_by_dataset.get(file[path], []).append(path.strip("/"))
    for dataset, (path, *links) in paths_by_dataset.items():
        for variable in _list_dataset_variables(path, dataset, is_column_major):
            variable.links = [link + variable.path.removeprefix(path) for link in links]
            yield variable
