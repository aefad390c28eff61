"""From one row per file to one row per scan, all on one grid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from neurolocus.data.scans import KEYS
from neurolocus.data.spaces import DenseSpace, Grayordinates, Surface, Volume
from neurolocus.errors import InputError, listing
from neurolocus.io.images.hemispheres import without_hemisphere
from neurolocus.io.images.image import Image
from neurolocus.io.images.opening import open_image

_SAME_PLACE_MM = 1e-2


def open_scans(table: pd.DataFrame) -> tuple[pd.DataFrame, list[tuple[Image, ...]]]:
    """A row for each scan, and its one file or its left and right files."""
    paths = [Path(path) for path in table["path"]]
    listed = set(paths)
    # An Analyze image is two files, and a search finds both.
    second = [path.suffix == ".hdr" and path.with_suffix(".img") in listed for path in paths]
    table = table[~np.array(second)].reset_index(drop=True)
    sides = table["hemi"] if "hemi" in table else [None] * len(table)
    files = list(zip(map(Path, table["path"]), sides, strict=True))
    opened = {file: open_image(*file) for file in dict.fromkeys(files)}
    images = [opened[file] for file in files]
    if labels := [image.path.name for image in images if image.kind == "labels"]:
        raise InputError(f"{listing(labels)} holds labels, not scans. Give it as --regions.")
    if not all(isinstance(image.grid, Surface) for image in images):
        return table, [(image,) for image in images]
    groups = _pairs(table, images)
    scans = [tuple(images[row] for row in rows) for rows in groups]
    for first, *others in scans:
        if others and others[0].frames != first.frames:
            raise InputError(
                f"{first.path.name} has {first.frames} volumes and {others[0].path.name} has "
                f"{others[0].frames}. The hemispheres of a scan must be equally long."
            )
    table = table.iloc[[rows[0] for rows in groups]].drop(columns="hemi", errors="ignore")
    return table.reset_index(drop=True), scans


def _side(image: Image) -> str:
    return next(iter(image.grid.sizes)) if isinstance(image.grid, Surface) else ""


def _pairs(table: pd.DataFrame, images: list[Image]) -> list[list[int]]:
    """The rows of each scan, left first: by their keys or, if those repeat, also by file name."""
    keys = table[[key for key in KEYS if key in table]].astype("str").fillna("")
    scans = [tuple(row) for row in keys.to_numpy().tolist()]
    sides = [_side(image) for image in images]
    if len(set(zip(scans, sides, strict=True))) < len(scans):
        stems = [without_hemisphere(image.path) for image in images]
        scans = [(*scan, stem) for scan, stem in zip(scans, stems, strict=True)]
    groups: dict[tuple[str, ...], list[int]] = {}
    for row, scan in enumerate(scans):
        groups.setdefault(scan, []).append(row)
    for rows in groups.values():
        rows.sort(key=sides.__getitem__)
        if [sides[row] for row in rows] != sorted(set(sides)):
            raise InputError(
                f"Each scan needs one file for hemisphere {' and '.join(sorted(set(sides)))}, but "
                f"one has {listing(images[row].path.name for row in rows)}. Add the missing file, "
                "or leave that scan out."
            )
    return list(groups.values())


def joint_grid(images: Sequence[Image]) -> DenseSpace:
    """The locations of one scan's files, end to end."""
    surfaces = [image.grid for image in images if isinstance(image.grid, Surface)]
    if len(surfaces) < 2:
        return images[0].grid
    sizes = {**surfaces[0].sizes, **surfaces[1].sizes}
    return replace(Surface.whole(sizes), format=surfaces[0].format)


def describe_grid(grid: DenseSpace) -> str:
    if isinstance(grid, Volume):
        steps = " x ".join(f"{mm:.3g}" for mm in np.linalg.norm(grid.affine[:3, :3], axis=0))
        corner = ", ".join(f"{mm:.5g}" for mm in grid.affine[:3, 3])
        return f"{' x '.join(map(str, grid.shape))} voxels of {steps} mm, the first at ({corner})"
    if isinstance(grid, Surface):
        return " and ".join(f"{size:,} vertices ({hemi})" for hemi, size in grid.sizes.items())
    voxels = int(grid.in_volume.sum())
    return f"{grid!r} ({len(grid) - voxels:,} vertices, {voxels:,} voxels)"


def _same_grid(a: DenseSpace, b: DenseSpace) -> bool:
    if a is b:
        return True
    if isinstance(a, Surface) or isinstance(b, Surface):
        return isinstance(a, Surface) and isinstance(b, Surface) and a.sizes == b.sizes
    if isinstance(a, Grayordinates) and isinstance(b, Grayordinates):
        lists = ((a.structures, b.structures), (a.vertices, b.vertices), (a.voxels, b.voxels))
        if a.sizes != b.sizes or not all(np.array_equal(*pair) for pair in lists):
            return False
    if a.affine is None or b.affine is None:
        return a.affine is b.affine
    # An error in a voxel's size adds up along the axis.
    reach = np.array([*(a.shape or (1, 1, 1)), 1])
    close = (np.abs(a.affine - b.affine) @ reach).max() <= _SAME_PLACE_MM
    return type(a) is type(b) and a.shape == b.shape and bool(close)


def require_alike(scans: list[tuple[Image, ...]]) -> None:
    """Refuse files that differ from most of the others in their grid, or in being series."""
    for images in zip(*scans, strict=True):
        kinds: list[Image] = []
        like = []
        for image in images:
            match = next((kind for kind in kinds if _same_grid(kind.grid, image.grid)), None)
            kinds += [] if match else [image]
            like.append(match or image)
        usual = Counter(like).most_common(1)[0][0]
        if odd := [image for image, kind in zip(images, like, strict=True) if kind is not usual]:
            raise InputError(
                f"The scans are on different grids. {usual.path.name} has "
                f"{describe_grid(usual.grid)}, but {odd[0].path.name} has "
                f"{describe_grid(odd[0].grid)}. Resample to one grid, or leave out "
                f"{listing(image.path.name for image in odd)}."
            )
    series = [image.path.name for scan in scans for image in scan if image.kind == "series"]
    maps = [image.path.name for scan in scans for image in scan if image.kind != "series"]
    if series and maps:
        raise InputError(
            f"Some files are time series ({listing(series, 3)}) and others are maps "
            f"({listing(maps, 3)}). Give one sort, in a folder or a table of its own."
        )
