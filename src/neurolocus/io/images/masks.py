"""``--mask``: the locations to keep."""

from itertools import islice
from pathlib import Path

import numpy as np

from neurolocus.data.spaces import DenseSpace, Grayordinates, Surface, Volume
from neurolocus.errors import InputError
from neurolocus.io.images.hemispheres import both_hemispheres
from neurolocus.io.images.image import Image, count_locations, locate
from neurolocus.io.images.membership import labels_on
from neurolocus.io.images.opening import open_image
from neurolocus.io.images.pairing import joint_grid

CORTEX = "cortex"


def open_halves(path: Path) -> list[Image]:
    """An image, with the other hemisphere if it is a surface and that file lies beside it."""
    image = open_image(path)
    if not isinstance(image.grid, Surface):
        return [image]
    return [image if half == path else open_image(half) for half in both_hemispheres(path)]


def read_mask(mask: str | Path | None, grid: DenseSpace) -> tuple[np.ndarray, list[Path]]:
    """Which locations of the scans' files are kept, and the files that said so."""
    if mask is None or (mask == CORTEX and isinstance(grid, Surface)):
        return np.ones(count_locations(grid), bool), []
    if mask == CORTEX:
        if not isinstance(grid, Grayordinates) or not grid.in_cortex.any():
            raise InputError(
                "--mask cortex needs surfaces, and these scans hold only voxels. "
                "Give --mask an image of the cortex."
            )
        return grid.in_cortex, []
    images = open_halves(Path(mask))
    if images[0].frames > 1:
        raise InputError(f"The mask {mask} holds {images[0].frames} maps. Give a single one.")
    values = np.nan_to_num(np.concatenate([next(image.each_frame()) for image in images]))
    levels = np.unique(values[values != 0])
    if len(levels) > 1 and (np.abs(levels - np.rint(levels)) > 1e-3).any():
        raise InputError(
            f"The mask {mask} has graded values, from {levels[0]:.3g} to {levels[-1]:.3g}. "
            "Threshold it, so that it is 1 inside and 0 outside."
        )
    inside = np.flatnonzero(values > 1e-3)
    source = locate(joint_grid(images), inside)
    ones = np.ones(len(inside), np.int8)
    kept = labels_on(grid, source, ones, f"The mask {Path(mask).name}") > 0 if len(ones) else ones
    if not kept.any():
        raise InputError(
            f"The mask {mask} covers no part of the scans. Check that it is in their space."
        )
    return kept, [image.path for image in images]


def with_signal(scans: list[tuple[Image, ...]]) -> np.ndarray:
    """The locations that are neither 0 nor NaN as some scan begins."""
    seen = np.zeros(sum(image.size for image in scans[0]), bool)
    for scan in scans:
        try:
            for halves in islice(zip(*(image.each_frame() for image in scan), strict=True), 3):
                values = np.concatenate(halves)
                seen |= np.isfinite(values) & (values != 0)
        except InputError:
            # A damaged scan is named when it is loaded, and should not hold up the others.
            if scan is scans[-1] and not seen.any():
                raise
    return seen


def in_order(kept: np.ndarray, grid: DenseSpace) -> np.ndarray:
    """The positions in the files of the kept locations; voxels as ``image[mask]`` orders them."""
    positions = np.arange(len(kept))
    if isinstance(grid, Volume):
        return positions.reshape(grid.shape, order="F")[kept.reshape(grid.shape, order="F")]
    return positions[kept]
