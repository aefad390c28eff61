"""Regional time series, read when they are used."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from neurolocus.data import Regions, TimeSeries
from neurolocus.data.columns import canonical
from neurolocus.errors import listing
from neurolocus.io.arrays import Stored
from neurolocus.io.limits import MOST_VOLUMES, require_within
from neurolocus.io.options import Orientation
from neurolocus.io.regional.matching import GLOBAL_SIGNAL, Columns, match_regions, take
from neurolocus.io.regional.orientation import region_axes


@dataclass(frozen=True, eq=False)
class _Loader:
    stored: Stored
    axis: int
    columns: np.ndarray | None

    def _values(self) -> np.ndarray:
        return self.stored.load() if self.axis else self.stored.load().T

    def __call__(self) -> np.ndarray:
        return np.ascontiguousarray(take(self._values(), self.columns))


@dataclass(frozen=True, eq=False)
class _LoaderWithGlobal(_Loader):
    signal: int

    def with_global_signal(self) -> tuple[np.ndarray, np.ndarray]:
        values = self._values()
        return take(values, self.columns), values[:, self.signal].astype(float)


def as_series(
    table: pd.DataFrame,
    files: Sequence[Stored],
    regions: Regions | None,
    orientation: Orientation | None,
) -> TimeSeries:
    axes = region_axes(files, None if regions is None else len(regions), orientation)
    placed = list(zip(files, axes, strict=True))
    volumes = [file.shape[1 - axis] for file, axis in placed]
    require_within("volumes", max(volumes), MOST_VOLUMES, files[volumes.index(max(volumes))].label)
    columns = [Columns(file.label, file.shape[axis], _names(file, axis)) for file, axis in placed]
    match = match_regions(columns, regions)
    signals = {names: _global_column(names) for names in {each.names for each in columns}}
    loaders = []
    for (file, axis), own, order in zip(placed, columns, match.takes, strict=True):
        signal, parts = signals[own.names], (file, axis, order)
        loaders.append(_Loader(*parts) if signal is None else _LoaderWithGlobal(*parts, signal))
    log = match.log
    turned = [Path(file.label).name for file, axis in placed if axis == 0 and file.axis is None]
    if turned and orientation is None:
        log = log.plus(notes=[f"Read as regions x time, and turned: {listing(turned, 2)}."])
    table = table.assign(volumes=volumes)
    if any(file.tr for file in files):
        stated = pd.Series([file.tr for file in files], dtype=float)
        table = table.assign(tr=table["tr"].fillna(stated) if "tr" in table else stated)
    return TimeSeries(table=table, space=match.regions, log=log, loaders=tuple(loaders))


def _names(file: Stored, axis: int) -> tuple[str, ...] | None:
    return file.names if file.names and len(file.names) == file.shape[axis] else None


def _global_column(names: tuple[str, ...] | None) -> int | None:
    found = (at for at, name in enumerate(names or ()) if GLOBAL_SIGNAL.fullmatch(canonical(name)))
    return next(found, None)
