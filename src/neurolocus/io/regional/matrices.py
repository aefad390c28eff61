"""Connectomes from square matrices or from their triangles. Values are never transformed."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from neurolocus.data import Connectomes, Regions
from neurolocus.data.edges import to_edges, to_matrix
from neurolocus.data.scans import Scale
from neurolocus.errors import InputError, listing
from neurolocus.io.arrays import Stored
from neurolocus.io.limits import MOST_MATRIX_REGIONS, MOST_VALUES, require_within
from neurolocus.io.options import ReadOptions
from neurolocus.io.regional.matching import Columns, match_regions, take_both

Form = Literal["symmetric", "triangular", "asymmetric"]

_ROUNDING = 1e-4
# Fisher z of a correlation that is 1 but for rounding, and a z that measured signals seldom reach.
_SAME_SIGNAL_Z = 8.4
_HIGH_Z = 4
_NAMED_Z = re.compile(
    r"(?i)fisher.?z|(?<![a-z0-9])(?<!sub-)(r2|f)?z(mat|corr|scores?)?(?![a-z0-9])"
)
_NAMED_OTHER = re.compile(r"(?i)covariance|tangent|precision")


def symmetric(matrix: np.ndarray) -> tuple[np.ndarray, Form]:
    """The edges of a matrix, mirrored if it is a triangle and averaged if it is asymmetric."""
    lower, upper = to_edges(matrix), to_edges(matrix.T)
    if np.array_equal(lower, upper, equal_nan=True):
        return lower, "symmetric"
    for blank, edges in ((upper, lower), (lower, upper)):
        if not np.nan_to_num(blank).any():
            return edges, "triangular"
    finite = np.isfinite(lower) & np.isfinite(upper)
    gap, size = np.abs(lower[finite] - upper[finite]), np.abs(lower[finite])
    alike = gap.max(initial=0) <= _ROUNDING * size.max(initial=0)
    with np.errstate(invalid="ignore"):
        return (lower + upper) / 2, "symmetric" if alike else "asymmetric"


def is_structural(matrix: np.ndarray) -> bool:
    """Whether a matrix looks like streamline counts: large, never negative, often absent."""
    edges = np.nan_to_num(matrix[~np.eye(len(matrix), dtype=bool)], posinf=0)
    sparse = not np.nan_to_num(matrix.diagonal()).any() or (edges == 0).mean() > 0.1
    return bool(sparse and edges.min(initial=0) >= 0 and edges.max(initial=0) > 20)


def as_connectomes(
    table: pd.DataFrame, files: Sequence[Stored], regions: Regions | None, options: ReadOptions
) -> Connectomes:
    for file in files:
        if not file.square or file.shape[0] < 2:
            raise InputError(
                f"{file.label} is {file.size}, but a connectome is square. Correct the file, or "
                "add --holds series if the files are time series."
            )
        require_within("regions", file.shape[0], MOST_MATRIX_REGIONS, file.label)
    match = match_regions(
        [Columns(file.label, file.shape[0], file.names) for file in files], regions
    )
    n_edges = len(match.regions) * (len(match.regions) - 1) // 2
    require_within("values", len(files) * n_edges, MOST_VALUES, "The set of connectomes")
    values = np.empty((len(files), n_edges), np.float32)
    forms: dict[Form, list[str]] = {"symmetric": [], "triangular": [], "asymmetric": []}
    for row, file, order in zip(values, files, match.takes, strict=True):
        matrix = file.load()
        # A triangle must be mirrored before its regions change places.
        edges, form = symmetric(matrix)
        if form == "asymmetric" and not (options.get("symmetrize") or is_structural(matrix)):
            raise InputError(
                f"{file.label} is {file.size} but not symmetric, as with gPPI or other directed "
                "measures. Add --symmetrize to average the two directions, or --holds series if "
                "the files are time series."
            )
        row[:] = edges if order is None else to_edges(take_both(to_matrix(edges), order))
        forms[form].append(Path(file.label).name)
    scale, notes = _scale(values, files, options.get("scale"))
    if forms["triangular"]:
        notes.append(f"Mirrored the triangle of {listing(forms['triangular'], 2)}.")
    if forms["asymmetric"]:
        notes.append(f"Averaged the two directions of {listing(forms['asymmetric'], 2)}.")
    space, log = match.regions, match.log.plus(notes=notes)
    if regions is None and files[0].xyz is not None and match.takes[0] is None:
        space = Regions(space.table.assign(**dict(zip("xyz", files[0].xyz.T, strict=True))))
    for row in values:
        _mark_same_signal(row, scale)
    return Connectomes(table=table, space=space, log=log, values=values, scale=scale)


def _mark_same_signal(edges: np.ndarray, scale: Scale) -> None:
    """Rounding hides r = 1 as a large finite z. It is infinite, and later steps look for that."""
    if scale == "z":
        edges[np.abs(edges) > _SAME_SIGNAL_Z] = np.inf


def _scale(
    values: np.ndarray, files: Sequence[Stored], stated: Scale | None
) -> tuple[Scale, list[str]]:
    """Whether the edges are r or z. Names may be wrong, and the diagonal must not matter."""
    sizes = (np.abs(row[np.isfinite(row)]) for row in values)
    largest, high, ones, total = np.array(
        [(s.max(initial=0), (s > _HIGH_Z).sum(), (s == 1).sum(), len(s)) for s in sizes]
    ).T
    beyond_r = largest.max() > 1 + _ROUNDING
    other = high.sum() > 0.05 * total.sum() or ones.sum() > max(2 * len(files), total.sum() / 20)
    label, name = files[largest.argmax()].label, Path(files[0].label).name
    if (stated == "r" and beyond_r) or (stated == "z" and other):
        raise InputError(
            f"--scale is {stated}, but {label} has values up to {largest.max():.3g}. "
            "Leave the option out, or check the files."
        )
    if stated is not None:
        return stated, []
    if other or largest.max() > 40 or _NAMED_OTHER.search(name):
        return "unknown", []
    named = {bool(f.scale == "z" or _NAMED_Z.search(Path(f.label).name)): f.label for f in files}
    if len(named) > 1:
        raise InputError(
            f"{named[True]} is named as Fisher z and {named[False]} is not, and the two scales "
            "cannot be mixed. If the files are all on one scale, say which with --scale."
        )
    if True in named:
        return "z", []
    if beyond_r:
        return "z", [f"Values reach {largest.max():.2f}, so they were recorded as Fisher z, not r."]
    return "r", []
