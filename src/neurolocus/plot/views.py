"""How each kind of space is shown: on surfaces, in slices, on a glass brain, or as a profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable

from neurolocus.data import Regions
from neurolocus.data.spaces import Grayordinates, Surface, Volume
from neurolocus.io.images import fsaverage_mesh
from neurolocus.io.images.meshes import is_fsaverage
from neurolocus.plot.fslr import FSAVERAGE5, FSLR, on_fsaverage_sphere
from neurolocus.plot.glass import GlassBrain
from neurolocus.plot.raster import Raster, Tile, slice_tiles, surface_tile
from neurolocus.plot.style import INK, MUTED

Meshes = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""For ``L`` and ``R``, the vertices and faces that ``read_mesh`` returns."""

_MOST_DOTS, _MOST_BARS = 1500, 400
_COLOURS, _SHADES, _LIGHTS = 25, 32, 12


class View(Protocol):
    """``aspect`` is width over height, and ``caption`` a sentence that says what is shown."""

    @property
    def aspect(self) -> float: ...

    @property
    def caption(self) -> str: ...

    def draw(self, axes: Axes, values: np.ndarray, scale: ScalarMappable, least: float) -> None:
        """Colour the values whose size is at least ``least``."""


def view_of(space: object, meshes: Meshes | None = None) -> View:
    """The way to show maps of this space. Make it once, and use it for every figure."""
    if isinstance(space, Volume):
        tiles = slice_tiles(space, np.arange(len(space)), 5)
        return _Picture(Raster.of(tiles, len(space)), "Axial slices, with left on the left.")
    if isinstance(space, Surface | Grayordinates) and (view := _cortical(space, meshes or {})):
        return view
    if isinstance(space, Regions | Surface) and (xyz := space.coordinates) is not None:
        return _Dots(xyz, GlassBrain("lzr"))
    if isinstance(space, Regions):
        return _Profile("Regions run from left to right, in the order of the input.")
    return _Profile("Vertices run from left to right; --surfaces would show them on the cortex.")


def _cortical(space: Surface | Grayordinates, meshes: Meshes) -> View | None:
    everywhere = np.arange(len(space))
    surface, positions, volume = space, everywhere, None
    if isinstance(space, Grayordinates):
        surface, positions, volume = space.cortex(), everywhere[space.in_cortex], space.volume()
    assert isinstance(surface, Surface)
    tiles: list[Tile] = []
    caveat = ""
    for hemi, locations in surface.to_mesh(positions, -1).items():
        if hemi in meshes and len(meshes[hemi][0]) == len(locations):
            xyz, faces = meshes[hemi]
        elif len(locations) == FSLR or is_fsaverage(surface):
            xyz, faces = _half_inflated(hemi)
            if len(locations) == FSLR:
                caveat = " fs_LR vertices are drawn on fsaverage5, to within a few mm."
            locations = locations[_on_fsaverage5(len(locations), hemi)]
        else:
            return None
        names = ("L", "") if hemi == "L" else ("", "R")
        pair = zip((-1, 1), names, strict=True)
        tiles += [surface_tile(xyz, faces, locations, side, name) for side, name in pair]
    first = "Lateral and medial views of the cortex" if tiles else ""
    if volume is not None and isinstance(space, Grayordinates):
        tiles += slice_tiles(volume, everywhere[space.in_volume], 3 if tiles else 5)
        first = f"{first}, and axial slices" if first else "Axial slices"
    if not tiles:
        return None
    return _Picture(Raster.of(tiles, len(space)), f"{first}.{caveat}")


def _half_inflated(hemi: str) -> tuple[np.ndarray, np.ndarray]:
    """Open enough to show the sulci, and folded enough to be recognised."""
    inflated, faces = fsaverage_mesh(FSAVERAGE5, hemi, "infl")
    return 0.55 * inflated + 0.45 * fsaverage_mesh(FSAVERAGE5, hemi, "white")[0], faces


def _on_fsaverage5(size: int, hemi: str) -> np.ndarray:
    """For each vertex of fsaverage5, the nearest of a standard mesh of this size."""
    from scipy.spatial import KDTree

    if size >= FSAVERAGE5 and size != FSLR:
        return np.arange(FSAVERAGE5)
    sphere = fsaverage_mesh(FSAVERAGE5, hemi, "sphere")[0] / 100
    return KDTree(on_fsaverage_sphere(hemi) if size == FSLR else sphere[:size]).query(sphere)[1]


@dataclass(frozen=True, eq=False)
class _Picture:
    raster: Raster
    caption: str

    @property
    def aspect(self) -> float:
        rows, columns = self.raster.grey.shape
        return columns / rows

    def draw(self, axes: Axes, values: np.ndarray, scale: ScalarMappable, least: float) -> None:
        sampled = self.raster.sample(values)
        shown = np.abs(sampled) >= least
        # Few distinct colours look the same, and make far smaller files.
        grey = np.round(_SHADES * np.nan_to_num(self.raster.grey, nan=1)) / _SHADES
        pixels = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
        colours = scale.cmap.resampled(_COLOURS)(scale.norm(sampled[shown]), bytes=True)[:, :3]
        pixels[shown] = colours * (np.round(_LIGHTS * self.raster.light[shown, None]) / _LIGHTS)
        axes.imshow(pixels, interpolation="none")
        axes.set_axis_off()
        for x, label in self.raster.labels:
            axes.text(x, len(pixels) + 3, label, ha="center", va="top", size=5, color=INK)


@dataclass(frozen=True, eq=False)
class _Dots:
    xyz: np.ndarray
    brain: GlassBrain
    caption = "A dot per location, seen from the left, from above and from the right."

    @property
    def aspect(self) -> float:
        return self.brain.width / self.brain.height

    def draw(self, axes: Axes, values: np.ndarray, scale: ScalarMappable, least: float) -> None:
        self.brain.draw(axes)
        order = np.argsort(np.abs(values))
        order = order[np.abs(values[order]) >= least]
        inches = axes.get_position().width * axes.figure.get_figwidth()
        axes.scatter(
            *self.brain.project(self.xyz[order]).reshape(-1, 2).T,
            c=scale.to_rgba(np.tile(values[order], len(self.brain.views))),
            s=inches**2 * np.clip(300 / len(values), 0.3, 2),
            linewidths=0.15 * (len(values) <= _MOST_DOTS),
            edgecolors=MUTED,
            rasterized=len(values) > _MOST_DOTS,
        )


@dataclass(frozen=True)
class _Profile:
    caption: str
    aspect = 4.5

    def draw(self, axes: Axes, values: np.ndarray, scale: ScalarMappable, least: float) -> None:
        """A bar per location, or for the largest value in each run of neighbours."""
        runs = np.array_split(np.nan_to_num(values), min(len(values), _MOST_BARS))
        heights = np.array([run[np.abs(run).argmax()] for run in runs])
        colours = scale.to_rgba(heights)
        colours[np.abs(heights) < least] = (0.85, 0.85, 0.85, 1)
        inches = axes.get_position().width * axes.figure.get_figwidth()
        axes.vlines(range(len(runs)), 0, heights, colours, linewidth=62 * inches / len(runs))
        axes.axhline(0, color=INK, linewidth=0.4)
        axes.set(xlim=(-0.5, len(runs) - 0.5), ylim=scale.get_clim())
        axes.set_axis_off()
