"""A volume mask, a surface or grayordinates as a group of plain datasets in ``arrays.h5``."""

from dataclasses import fields
from typing import Any

import h5py
import numpy as np

from neurolocus.data.spaces import DenseSpace, Grayordinates, Surface, Volume

_SPACES: dict[str, Any] = {space.__name__: space for space in (Volume, Surface, Grayordinates)}


def write_space(space: DenseSpace, group: h5py.Group) -> dict[str, Any]:
    """Text is stored as positions in a list of ``words``, which goes in the entry returned."""
    values, words = {}, {}
    for field in fields(space):
        value = getattr(space, field.name)
        if not isinstance(value, np.ndarray):
            values[field.name] = value
            continue
        if value.dtype.kind in "UO":
            distinct, value = np.unique(value, return_inverse=True)
            words[field.name] = distinct.tolist()
        group.create_dataset(field.name, data=value, compression="gzip", shuffle=True)
    return {"type": "space", "space": type(space).__name__, "values": values, "words": words}


def read_space(entry: dict[str, Any], group: h5py.Group) -> DenseSpace:
    values = {name: tuple(v) if isinstance(v, list) else v for name, v in entry["values"].items()}
    values |= {name: np.asarray(dataset) for name, dataset in group.items()}
    values |= {name: np.array(words)[values[name]] for name, words in entry["words"].items()}
    return _SPACES[entry["space"]](**values)
