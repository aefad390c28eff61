"""Confounds and motion files of fMRIPrep, XCP-D, HCP, SPM and FSL, under one set of names."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from neurolocus.data.confounds import CENSORED, FD, GLOBAL, MOTION, Confounds
from neurolocus.errors import InputError
from neurolocus.io.sidecars.censoring import censored_volumes
from neurolocus.io.sidecars.finding import Finder, sidecar_kind
from neurolocus.io.sidecars.metadata import read_json
from neurolocus.io.tables import read_table
from neurolocus.io.tables.cells import is_number

_HEAD_RADIUS = 50.0
_ALIASES = {
    **dict(zip(("x", "y", "z", "rotx", "roty", "rotz"), MOTION, strict=True)),
    **dict(zip(("transx", "transy", "transz"), MOTION, strict=False)),
    **dict.fromkeys(("framewisedisplacement", "fd", "fdpower"), FD),
    **dict.fromkeys(("globalsignal", "globsig", "global", "gs"), GLOBAL),
    **dict.fromkeys(("whitematter", "wm"), "white_matter"),
    "csf": "csf",
}
_FAMILIES = {"acompcor": "a_comp_cor_", "nonsteadystateoutlier": "non_steady_state_outlier"}
_COMPONENT = re.compile(r"([acw])_comp_cor_(\d+)")
_OLD_COMPONENTS = 6


def standard_name(name: str) -> str:
    """fMRIPrep's current name for a column, from its old ones and others that people use."""
    bare = re.sub(r"[\s_]", "", name).lower()
    family = bare.rstrip("0123456789")
    if family in _FAMILIES:
        return _FAMILIES[family] + bare.removeprefix(family)
    return _ALIASES.get(bare) or "_".join(name.lower().split())


def read_confounds(path: Path) -> Confounds:
    """A confounds or motion file, with framewise displacement wherever that can be had."""
    table = _table(path)
    if sidecar_kind(path.name) == "xcpd":
        table = _with_censoring(table, path)
    if path.name.startswith("Movement_Regressors"):
        table = _with_hcp_tissue(table, path)
    return Confounds(path.name, table, _compcor(list(table), path.with_suffix(".json")))


def mean_displacement(path: Path) -> float:
    """The mean framewise displacement in mm, or NaN if the file tells nothing of motion."""
    table = _as_written(path, only=FD)
    table = _table(path) if table is None else table
    return float(pd.to_numeric(table[FD], errors="coerce").mean()) if FD in table else np.nan


def holds_signals(path: Path) -> bool:
    """Whether a file has more to it than framewise displacement."""
    kind = sidecar_kind(path.name)
    if kind is None and path.is_file():
        return standard_name(_first_line(path)) != FD
    return kind != "fd"


def _first_line(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return next((line.strip() for line in file if line.strip()), "")
    except OSError as error:
        raise InputError(f"The confounds file {path} cannot be read: {error.strerror}.") from error


def _as_written(path: Path, only: str | None = None) -> pd.DataFrame | None:
    """The table, if it is as fMRIPrep or XCP-D wrote it: these have up to a million cells."""
    names = _first_line(path).split("\t")
    if not {FD, *MOTION} <= set(names) or len(set(names)) < len(names):
        return None
    try:
        lines = path.read_bytes().strip().split(b"\n")[1:]
        if only:
            at = names.index(only)
            lines = [line.split(b"\t", at + 1)[at] for line in lines]
        lines = [line.replace(b"n/a", b"nan") for line in lines]
        values = np.loadtxt(lines, delimiter="\t", comments=None, ndmin=2) if any(lines) else None
        return pd.DataFrame(values, columns=[only] if only else names, dtype=float)
    except (ValueError, IndexError):
        return None


def _table(path: Path) -> pd.DataFrame:
    table = _as_written(path)
    if table is not None:
        return table
    cells = re.split(r"[\s;]+|,(?=\S*[.,])", _first_line(path))
    if all(is_number(cell) or cell.lower() in ("n/a", "nan", "na") for cell in cells):
        table = _unnamed(read_table(path, header=False), path)
    else:
        table = read_table(path).rename(columns=standard_name)
        table = table.loc[:, ~table.columns.duplicated()]
        if sidecar_kind(path.name) == "fd" and table.shape[1] == 1:
            table.columns = [FD]
    if FD not in table and set(MOTION) <= set(table):
        # Power's definition: rotations count as the arc on a sphere the size of a head.
        steps = table[list(MOTION)].apply(pd.to_numeric, errors="coerce").diff().abs()
        table[FD] = steps.to_numpy() @ np.repeat([1, _HEAD_RADIUS], 3)
    return table


def _unnamed(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Name the columns of a file without a header by the conventions of the tool that wrote it."""
    width, name = table.shape[1], path.name
    if width == 1 and sidecar_kind(name) == "fd":
        return table.set_axis([FD], axis=1)
    if width in (6, 12) and "Movement_Regressors" in name:
        motion = table.iloc[:, :6].apply(pd.to_numeric, errors="coerce").set_axis(MOTION, axis=1)
        return motion * np.repeat([1, np.pi / 180], 3)
    if width == 6 and name.startswith("rp_"):
        return table.set_axis(MOTION, axis=1)
    if width == 6 and name.endswith(".par"):
        return table.set_axis([*MOTION[3:], *MOTION[:3]], axis=1)
    raise InputError(
        f"{path} has no header, so its {width} columns cannot be told apart. Add a first row of "
        f"names; motion is {' '.join(MOTION)}, in mm and radians."
    )


def _with_censoring(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    censored = censored_volumes(path, Finder())
    if censored is None:
        return table
    flags = pd.DataFrame(censored.astype(float))
    return table.assign(**{CENSORED: _beside(flags, "The run's _outliers.tsv", table, path)})


def _with_hcp_tissue(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    for tissue in ("WM", "CSF"):
        file = path.with_name(f"{path.parent.name}_{tissue}.txt")
        if file.is_file():
            signal = _beside(read_table(file, header=False), file, table, path)
            table = table.assign(**{standard_name(tissue): signal})
    return table


def _beside(extra: pd.DataFrame, file: object, table: pd.DataFrame, path: Path) -> np.ndarray:
    if len(extra) != len(table):
        raise InputError(f"{file} has {len(extra)} rows, but {path.name} has {len(table)}.")
    return extra.iloc[:, 0].to_numpy()


def _compcor(names: list[str], description: Path) -> dict[str, list[str]]:
    """Until version 21, only the JSON file says which mask an a_comp_cor column came from."""
    found = sorted((int(m[2]), m[1], name) for name in names if (m := _COMPONENT.fullmatch(name)))
    notes = read_json(description) if found and description.is_file() else {}
    kinds = [kind for _, kind, _ in found]
    combined = len(kinds) <= _OLD_COMPONENTS or set(kinds) != {"a"}
    by_name = {"w": "WM", "c": "CSF", "a": "combined" if combined else None}
    masks: dict[str, list[str]] = {}
    for _, kind, name in found:
        note = notes.get(name)
        mask = (note.get("Mask") if isinstance(note, dict) else None) or by_name[kind]
        if mask:
            masks.setdefault(mask, []).append(name)
    return masks
