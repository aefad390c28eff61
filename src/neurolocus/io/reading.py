"""``neurolocus.read``: any INPUT to scans."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from neurolocus.data import Connectomes, Log, Regions, Result, Scans, TimeSeries
from neurolocus.data.columns import find_column, matching
from neurolocus.data.edges import to_edges
from neurolocus.data.scans import KEYS, Missing
from neurolocus.errors import InputError
from neurolocus.io.store.record import is_result, read_contents
from neurolocus.io.tables import read_table

Source = str | Path | np.ndarray | Scans | Result


class ReadOptions(TypedDict, total=False):
    table: str | Path | pd.DataFrame | None
    regions: str | Path | pd.DataFrame | None
    where: Mapping[str, object] | Sequence[str] | str | None
    missing: Missing | None


def _table(table: Any) -> pd.DataFrame:
    if not isinstance(table, pd.DataFrame):
        table = read_table(table, text=[*KEYS, "participant_id", "id"])
    table = table.rename(columns={"participant_id": "subject", "ID": "subject"})
    table = table.astype({key: "str" for key in KEYS if key in table})
    return table.assign(subject=table["subject"].str.removeprefix("sub-"))


def _scans(table: pd.DataFrame, loaders: list[Any]) -> Scans:
    rows, n = loaders[0]().shape
    if rows != n:
        return TimeSeries(table=table, space=Regions.numbered(n), loaders=tuple(loaders))
    values = np.stack([to_edges(load()) for load in loaders]).astype(np.float32)
    return Connectomes(table=table, space=Regions.numbered(n), values=values)


def _load(path: str) -> np.ndarray:
    return np.load(path) if path.endswith(".npy") else read_table(path).to_numpy(float)


def read(source: Source, **options: Unpack[ReadOptions]) -> Scans:
    """Read any INPUT."""
    extra, regions = options.get("table"), options.get("regions")
    if isinstance(source, str | Path) and str(source).endswith(".npy"):
        source = np.load(source)
    if isinstance(source, Result):
        scans = source.contents()["scans"]
    elif isinstance(source, Scans):
        scans = source
    elif isinstance(source, np.ndarray):
        scans, extra = _scans(_table(extra), [functools.partial(np.asarray, a) for a in source]), None
    elif is_result(source := Path(source)):
        scans = read_contents(source, ["scans"])["scans"]
    else:
        if source.is_dir():
            paths = sorted(source.rglob("sub-*_timeseries.*"))
            if not paths:
                raise InputError(f"{source} has no scans.")
            names = [dict(re.findall(r"(sub|ses|task|run)-([^_.]+)", p.name)) for p in paths]
            table = pd.DataFrame(names).rename(columns={"sub": "subject", "ses": "session"})
            table["path"] = list(map(str, paths))
            if (source / "participants.tsv").exists():
                table = table.merge(_table(source / "participants.tsv"), how="left")
            if regions is None and (source / "regions.tsv").exists():
                regions = source / "regions.tsv"
        else:
            table = _table(source)
            table["path"] = [str(source.parent / path) for path in table["path"]]
        scans = _scans(table, [functools.partial(_load, path) for path in table["path"]])
    if extra is not None:
        extra = _table(extra)
        keys = [key for key in KEYS if key in extra and key in scans.table]
        own = scans.table.drop(columns=[c for c in extra if c not in keys], errors="ignore")
        scans = replace(scans, table=own.merge(extra, on=keys, how="left"))
    if regions is not None:
        found = regions if isinstance(regions, pd.DataFrame) else read_table(regions)
        found = found.rename(columns={"label": "name"}).assign(number=range(1, len(found) + 1))
        scans = replace(scans, space=Regions(found), log=Log())
    where = options.get("where") or []
    where = [where] if isinstance(where, str) else where
    pairs = where.items() if isinstance(where, Mapping) else [w.split("=", 1) for w in where]
    masks: dict[str, Any] = {}
    for name, value in pairs:
        column = find_column(scans.table, name)
        masks[column] = masks.get(column, False) | matching(scans.table[column], value)
    if masks:
        scans = scans.take(np.all(list(masks.values()), axis=0))
    return replace(scans, missing=options["missing"]) if options.get("missing") else scans
