"""``--regions`` for scans that have been read already."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from neurolocus.data import Connectomes, Maps, Regions, Scans, TimeSeries
from neurolocus.errors import InputError
from neurolocus.io.regional.matching import Columns, match_regions, take


def with_regions(scans: Scans, given: Regions) -> Scans:
    """The scans over the given regions, matched by name where they have names."""
    if not isinstance(scans.space, Regions):
        raise InputError(
            f"These scans have been read as {scans.space!r}. To average them within regions, "
            "give --regions together with their files."
        )
    own = scans.regions
    names = tuple(own.names) if "name" in own.table else None
    if "value" in own.table and own.names[0] == f"label {own.table['value'][0]}":
        names = tuple(map(str, own.table["value"]))
    gone = sum(entry.what == "region" for entry in scans.log.dropped)
    if names is None and len(own) + gone == len(given) >= own.numbers.max():
        given = given.take(own.numbers - 1)
    match = match_regions([Columns("The input", len(own), names)], given)
    order = match.takes[0]
    data: dict[str, Any] = {}
    if order is not None and isinstance(scans, TimeSeries):
        data["loaders"] = tuple(partial(_reordered, load, order) for load in scans.loaders)
    elif order is not None and isinstance(scans, Connectomes):
        data["values"] = scans.take_regions(order).values
    elif isinstance(scans, Maps):
        data["values"] = take(scans.values, order)
    log = scans.log.plus(dropped=match.log.dropped, notes=match.log.notes)
    return replace(scans, space=match.regions, log=log, **data)


def _reordered(load: Callable[[], np.ndarray], order: np.ndarray) -> np.ndarray:
    return take(load(), order)
