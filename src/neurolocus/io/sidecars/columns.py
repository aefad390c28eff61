"""The columns that the files beside the scans add to their table."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from neurolocus.errors import InputError
from neurolocus.io.sidecars import metadata
from neurolocus.io.sidecars.confounds import mean_displacement
from neurolocus.io.sidecars.finding import Finder, sidecar_kind


def with_sidecars(table: pd.DataFrame) -> pd.DataFrame:
    """Add ``tr``, ``confounds``, ``mean_fd`` and ``denoised``, where any scan has them.

    Values that the table already has stay. A file that cannot be read adds nothing here: it is
    reported by whatever comes to need it.
    """
    if "path" not in table:
        return table
    finder, read_json = Finder(), functools.cache(metadata.read_json)

    def tr(path: Path) -> float | None:
        files = [(file, read_json(file)) for file in finder.json(path)]
        return metadata.seconds(files, "RepetitionTime")

    def denoiser(path: Path) -> str | None:
        if finder.per_volume(path, "xcpd"):
            return "XCP-D"
        named, description = metadata.denoiser_in_name(path.name), finder.description(path)
        with contextlib.suppress(InputError):
            if description:
                return metadata.denoiser_in_description(read_json(description)) or named
        return named

    def confounds(path: Path) -> str | None:
        return str(file) if (file := finder.confounds(path)) else None

    paths = _paths(table["path"])
    for name, find in {"tr": tr, "confounds": confounds, "denoised": denoiser}.items():
        table = _filled(table, name, paths, find)
    if "confounds" in table:
        table = _filled(table, "mean_fd", _paths(table["confounds"]), mean_displacement)
    return table


def has_raw_confounds(table: pd.DataFrame) -> np.ndarray:
    """Which scans come with the confounds of a pipeline that leaves denoising to its users."""
    files = _paths(table.get("confounds", pd.Series([None] * len(table))))
    return np.array(
        [bool(file and sidecar_kind(file.name) not in ("fd", "xcpd")) for file in files]
    )


def _paths(column: pd.Series) -> list[Path | None]:
    return [Path(cell) if isinstance(cell, str | Path) else None for cell in column]


def _filled(
    table: pd.DataFrame, name: str, paths: list[Path | None], find: Callable[[Path], Any]
) -> pd.DataFrame:
    """The table with the gaps of one column filled by ``find(path)``."""

    @functools.cache
    def attempt(path: Path) -> Any:
        try:
            return find(path)
        except InputError:
            return None

    gaps = table[name].isna() if name in table else np.ones(len(table), bool)
    values = [
        attempt(path) if path and gap else None for path, gap in zip(paths, gaps, strict=True)
    ]
    found = pd.Series(values, index=table.index)
    if found.isna().all():
        return table
    if name in table:
        found = table[name].astype(object).where(~gaps, found).infer_objects()
    return table.assign(**{name: found})
