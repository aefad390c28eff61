"""A result's fields as files. ``result.json`` says, under ``contents``, what each field is."""

import functools
import re
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from neurolocus.data import Connectomes, Log, Regions, Scans, TimeSeries
from neurolocus.data.scans import KEYS
from neurolocus.io.store.tsv import read_table, write_table

_ARRAYS = "arrays.h5"
_ENTITIES = dict(zip(KEYS, ("sub", "ses", "task", "run"), strict=True))

Entry = dict[str, Any]


def write_fields(fields: dict[str, Any], folder: Path) -> dict[str, Entry]:
    """Write each field, and return the entries from which ``read_field`` restores them."""
    (folder / "tables").mkdir()
    with h5py.File(folder / _ARRAYS, "w") as arrays:
        return {name: _write(name, value, folder, arrays) for name, value in fields.items()}


def _write(name: str, value: Any, folder: Path, arrays: h5py.File) -> Entry:
    if isinstance(value, pd.DataFrame):
        return {"type": "table", "columns": write_table(value, folder / "tables" / f"{name}.tsv")}
    if isinstance(value, np.ndarray):
        # HDF5 has no plain boolean type.
        arrays[name] = value.astype(np.uint8) if value.dtype == bool else value
        return {"type": "array", "dtype": value.dtype.name}
    if isinstance(value, Regions):
        return _write(name, value.table, folder, arrays) | {"type": "regions"}
    if isinstance(value, Scans):
        return _write_scans(name, value, folder, arrays)
    return {"type": "value", "value": value}


def _write_scans(name: str, scans: Scans, folder: Path, arrays: h5py.File) -> Entry:
    table = scans.table.rename(columns={"path": "source"})
    table = table.loc[:, ~table.columns.duplicated(keep="last")]
    entry: Entry
    if isinstance(scans, TimeSeries):
        (folder / name).mkdir()
        files = [f"{name}/{stem}_timeseries.npy" for stem in _stems(table)]
        for scan, file in enumerate(files):
            np.save(folder / file, scans[scan])
        table = table.assign(path=[f"../{file}" for file in files])
        entry = {"type": "series"}
    elif isinstance(scans, Connectomes):
        arrays[name] = scans.values
        entry = {"type": "connectomes", "scale": scans.scale}
    else:
        raise TypeError(f"{scans!r} cannot be stored.")
    return entry | {
        "table": _write(name, table, folder, arrays),
        "space": _write(_space_name(name), scans.space, folder, arrays),
    }


def _space_name(name: str) -> str:
    return "regions" if name == "scans" else f"{name}_regions"


def _stems(table: pd.DataFrame) -> list[str]:
    """A BIDS-style file name for each scan; numbered when the keys do not tell scans apart."""
    stems = [
        "_".join(
            f"{entity}-{re.sub(r'[^A-Za-z0-9]', '', str(row[key]))}"
            for key, entity in _ENTITIES.items()
            if pd.notna(row.get(key))
        )
        for row in table.to_dict("records")
    ]
    if len({stem.casefold() for stem in stems}) == len(stems):
        return stems
    return [f"{stem}_scan-{number}" for number, stem in enumerate(stems, 1)]


def read_field(name: str, entry: Entry, folder: Path) -> Any:
    """The value of one stored field."""
    kind = entry["type"]
    if kind == "value":
        return entry["value"]
    if kind in ("table", "regions"):
        table = read_table(folder / "tables" / f"{name}.tsv", entry["columns"])
        return table if kind == "table" else Regions(table)
    if kind == "array":
        return _read_array(name, folder).astype(entry["dtype"], copy=False)
    table = read_field(name, entry["table"], folder)
    space = read_field(_space_name(name), entry["space"], folder)
    if kind == "connectomes":
        log = Log(files=(folder / _ARRAYS, folder / "tables" / f"{name}.tsv"))
        values = _read_array(name, folder)
        return Connectomes(table=table, space=space, log=log, values=values, scale=entry["scale"])
    paths = [(folder / "tables" / path).resolve() for path in table["path"]]
    loaders = tuple(functools.partial(np.load, path) for path in paths)
    return TimeSeries(table=table.assign(path=list(map(str, paths))), space=space, loaders=loaders)


def _read_array(name: str, folder: Path) -> np.ndarray:
    with h5py.File(folder / _ARRAYS) as arrays:
        return np.asarray(arrays[name])
