"""Listing the arrays inside NumPy, MATLAB and HDF5 files, from their headers where they allow."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from neurolocus.errors import InputError

_MATLAB_NUMBERS = ("double", "single", "logical", "sparse", "int", "uint")


@dataclass(frozen=True)
class Variable:
    """``dtype`` is None for a list of arrays, such as a MATLAB cell array of scans."""

    shape: tuple[int, ...]
    dtype: np.dtype | None
    read: Callable[[], Any]


def list_variables(path: Path, form: str) -> dict[str, Variable]:
    """Every array by name. The only array of an .npy file is called ''."""
    if form == "npy":
        with path.open("rb") as file:
            return {"": Variable(*_npy_header(file, path), partial(np.load, path))}
    if form == "npz":
        with zipfile.ZipFile(path) as archive:
            return {
                name[:-4]: Variable(
                    *_npy_header(archive.open(name), path), partial(_npz, path, name)
                )
                for name in archive.namelist()
                if name.endswith(".npy")
            }
    return dict(_matlab_variables(path)) if form == "mat" else _hdf5_variables(path)


def _npy_header(file: IO[bytes], path: Path) -> tuple[tuple[int, ...], np.dtype]:
    if file.read(1) == b"\x80":
        raise InputError(
            f"{path} is a pickle, whatever its name, and opening one can run any code. "
            "Export a plain array with numpy.save."
        )
    file.seek(0)
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(file)
    return shape, dtype


def _npz(path: Path, name: str) -> np.ndarray:
    with np.load(path) as archive:
        return archive[name]


def _hdf5_variables(path: Path) -> dict[str, Variable]:
    import h5py

    variables = {}

    def add(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            dtype = np.dtype(str) if h5py.check_string_dtype(item.dtype) else item.dtype
            variables[name] = Variable(item.shape, dtype, partial(_dataset, path, name))

    with h5py.File(path) as file:
        file.visititems(add)
    return variables


def _dataset(path: Path, name: str) -> np.ndarray:
    import h5py

    with h5py.File(path) as file:
        dataset = file[name]
        return (dataset.asstr() if h5py.check_string_dtype(dataset.dtype) else dataset)[()]


def _matlab_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    from pymatreader import whosmat

    for name, shape, kind in whosmat(path):
        if kind.startswith(_MATLAB_NUMBERS):
            yield name, Variable(tuple(shape), np.dtype(float), partial(_matlab, path, (name,)))
        elif kind in ("char", "cell", "struct"):
            yield from _nested(_matlab(path, (name,)), path, (name,))


def _matlab(path: Path, fields: tuple[str, ...]) -> Any:
    """A variable, or a field within it, with its axes in MATLAB's order."""
    from pymatreader import read_mat

    value = read_mat(path, variable_names=fields[:1])
    for field in fields:
        value = value[field]
    return value.toarray() if hasattr(value, "toarray") else value


def _nested(value: Any, path: Path, fields: tuple[str, ...]) -> Iterator[tuple[str, Variable]]:
    name, read = ".".join(fields), partial(_matlab, path, fields)
    if isinstance(value, dict):
        for field, inner in value.items():
            yield from _nested(inner, path, (*fields, field))
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield name, Variable(value.shape, value.dtype, read)
    elif isinstance(value, list | np.ndarray) and len(value):
        if all(isinstance(item, str) for item in value):
            yield name, Variable((len(value),), np.dtype(str), read)
        elif isinstance(value[0], np.ndarray):
            yield name, Variable((len(value), *value[0].shape), None, read)
