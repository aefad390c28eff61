"""``read_images``: a table of image files to time series or maps."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from neurolocus.data import Log, Maps, Regions, Scans, TimeSeries
from neurolocus.data.atlas import Atlas
from neurolocus.data.spaces import DenseSpace, Grayordinates, Surface, Volume
from neurolocus.errors import InputError, listing
from neurolocus.io.images import maps, masks, membership
from neurolocus.io.images.image import Image, locate
from neurolocus.io.images.loading import ImageLoader
from neurolocus.io.images.membership import Members
from neurolocus.io.images.meshes import mesh_files, placed
from neurolocus.io.images.pairing import joint_grid, open_scans, require_alike
from neurolocus.io.limits import MOST_VALUES, require_within

_OWN_SPACE = re.compile(r"_space-(T1w|T2w|anat|func|boldref|native|individual)[_.]")


def read_images(
    table: pd.DataFrame,
    *,
    regions: Regions | None = None,
    radius: float | None = None,
    mask: str | Path | None = None,
    mesh: str | Path | Sequence[str | Path] | None = None,
) -> Scans:
    """The scans in a table that has one row per file. Series are read only when they are used.

    Parameters
    ----------
    table
        ``path``, the keys, and ``hemi`` for surface files whose names do not give it. If all rows
        name one file, they stand for its maps in turn.
    regions
        Average within the labels of an atlas, or within spheres round coordinates.
    radius
        Of the spheres, in mm (5 by default). With an atlas, spheres round its centroids.
    mask
        An image of the locations to keep, or ``cortex``.
    mesh
        The surface files that place the vertices. fsaverage needs none.
    """
    table, scans = open_scans(table)
    require_alike(scans)
    grid, meshes = joint_grid(scans[0]), mesh_files(mesh) if mesh else []
    kept, mask_files = masks.read_mask(mask, grid)
    others = [image.path for scan in scans for image in scan[1:]]
    log = Log(notes=_orientation_notes(scans), files=(*others, *mask_files, *meshes))
    stacked = maps.is_stack(scans)
    is_series = scans[0][0].kind == "series" and not stacked
    if is_series:
        table, log = _with_timing(table, scans, log)
    else:
        table, scans = (table, scans[:1]) if stacked else (maps.row_per_map(table, scans), scans)
    if regions is not None:
        _require_shared_space(table)
        regions, members, log = _parcellate(regions, radius, grid, kept, meshes, log)
        if is_series:
            loaders = tuple(ImageLoader(scan, members) for scan in scans)
            return TimeSeries(table=table, space=regions, log=log, loaders=loaders)
        values = maps.regional_means(maps.each_map(scans), members)
        return Maps(table=table, space=regions, log=log, values=values)
    if radius is not None:
        raise InputError("--sphere-radius needs --regions, to give the centres of the spheres.")
    # Without a mask, a volume's empty voxels go; and the cortex is a surface less its medial wall.
    trim = mask is None if isinstance(grid, Volume) else mask == masks.CORTEX
    trim &= not isinstance(grid, Grayordinates)
    if is_series:
        positions = masks.in_order(masks.with_signal(scans) if trim else kept, grid)
        longest = max((scan[0] for scan in scans), key=lambda image: image.frames)
        require_within("values", longest.frames * len(positions), MOST_VALUES, longest.path)
        loaders = tuple(ImageLoader(scan, positions) for scan in scans)
        space = _space(grid, positions, meshes)
        return TimeSeries(table=table, space=space, log=log, loaders=loaders)
    require_within("values", len(table) * int(kept.sum()), MOST_VALUES, "The set of maps")
    positions = masks.in_order(kept, grid)
    values, positions = maps.at_locations(maps.each_map(scans), len(table), positions, trim=trim)
    return Maps(table=table, space=_space(grid, positions, meshes), log=log, values=values)


def _space(grid: DenseSpace, positions: np.ndarray, meshes: list[Path]) -> DenseSpace:
    if not len(positions):
        raise InputError("The images hold nothing but zeros and NaN. Check how they were made.")
    space = locate(grid, positions)
    return placed(space, meshes) if meshes and isinstance(space, Surface) else space


def _orientation_notes(scans: list[tuple[Image, ...]]) -> tuple[str, ...]:
    unoriented = dict.fromkeys(scan[0].path.name for scan in scans if not scan[0].oriented)
    note = (
        f"The headers of {listing(unoriented, 2)} do not say which side is left. As in SPM, the "
        "first axis was taken to run from right to left."
    )
    return (note,) if unoriented else ()


def _with_timing(
    table: pd.DataFrame, scans: list[tuple[Image, ...]], log: Log
) -> tuple[pd.DataFrame, Log]:
    """Add ``volumes``, and the headers' ``tr`` where the table has none."""
    table = table.assign(volumes=[scan[0].frames for scan in scans])
    headers = pd.Series([scan[0].tr for scan in scans], dtype=float)
    given = table["tr"] if "tr" in table else headers * np.nan
    if (used := headers[given.isna()].dropna()).empty:
        return table, log
    seconds = ", ".join(f"{tr:g}" for tr in sorted(used.unique()))
    note = f"The TR of {len(used)} scans was taken from their image headers: {seconds} s."
    return table.assign(tr=given.fillna(headers)), log.plus(notes=[note])


def _require_shared_space(table: pd.DataFrame) -> None:
    own = [name for path in table["path"] if _OWN_SPACE.search(name := Path(path).name)]
    if own and table["subject"].nunique() > 1:
        raise InputError(
            f"{own[0]} is in that person's own space, where one set of regions cannot fit "
            "everyone. Use the scans in a template space, such as MNI152."
        )


def _parcellate(
    regions: Regions,
    radius: float | None,
    grid: DenseSpace,
    kept: np.ndarray,
    meshes: list[Path],
    log: Log,
) -> tuple[Regions, Members, Log]:
    if isinstance(regions, Atlas) and radius is None:
        members, absent = membership.atlas_members(regions, grid)
        log = log.plus(files=regions.files)
    else:
        radius = membership.DEFAULT_RADIUS if radius is None else radius
        members = membership.sphere_members(regions, radius, grid, meshes)
        absent = np.zeros(len(regions), bool)
        log = log.plus(notes=[f"Regions are spheres of {radius:g} mm radius."])
    inside = members.where(kept[members.location])
    if not len(inside.location):
        raise InputError(
            "No region overlaps the scans, or their mask. Check that the regions and the scans "
            "are in the same space, and that coordinates are in mm."
        )
    reasons = {
        "in a part of the brain that the scans do not hold": absent,
        "outside the mask": (members.sizes() > 0) & (inside.sizes() == 0),
    }
    regions, inside, dropped = membership.without(regions, inside, reasons)
    notes = [f"Left out {m.sum()} regions that lie {why}." for why, m in reasons.items() if m.any()]
    if empty := np.flatnonzero(inside.sizes() == 0).tolist():
        names = listing(map(regions.describe, empty))
        notes.append(f"No voxel or vertex of the scans lies in region {names}.")
    return regions, inside, log.plus(dropped=dropped, notes=notes)
