"""Glass brains: nilearn's outlines, with several views side by side in one set of axes."""

import functools
from collections import defaultdict
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import Normalize, to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from neurolocus.plot.style import INK, SEQUENTIAL, TWO_COLUMNS, Drawing, styled

# Per view: the MNI axes shown across and up, and whether the first is mirrored.
_VIEWS = {"l": (1, 2, -1), "r": (1, 2, 1), "x": (1, 2, 1), "y": (0, 2, 1), "z": (0, 1, 1)}
_MIDLINE_MM = 3


@dataclass(frozen=True, eq=False)
class Stroke:
    path: Path
    colour: str
    width: float


@functools.cache
def _outline(view: str) -> tuple[list[Stroke], tuple[float, float, float, float]]:
    """A view's strokes in mm, merged by style because a patch for each is slow, and its bounds."""
    from nilearn.plotting.glass_brain import plot_brain_schematics

    # Real axes would work out the extent of each of the hundreds of curves.
    patches: list[Patch] = []
    axes = SimpleNamespace(
        get_facecolor=lambda: "white", transData=IdentityTransform(), add_patch=patches.append
    )
    bounds = plot_brain_schematics(axes, view)
    paths = defaultdict(list)
    for patch in patches:
        path = patch.get_transform().transform_path(patch.get_path())
        paths[to_hex(patch.get_edgecolor()), patch.get_linewidth()].append(path)
    return [Stroke(Path.make_compound_path(*p), *style) for style, p in paths.items()], bounds


class GlassBrain:
    """Views in a row, in mm: ``l`` and ``r`` (one side each), ``x``, ``y`` and ``z``."""

    def __init__(self, views: str) -> None:
        self.views = views
        self.strokes: list[Stroke] = []
        self.sides: list[tuple[float, float, str]] = []
        self._offsets = []
        self.width = self.height = 0.0
        for view in views:
            strokes, (left, right, bottom, top) = _outline("x" if view in "lr" else view)
            mirror = _VIEWS[view][2]
            offset = np.array(
                [self.width - min(mirror * left, mirror * right), -(bottom + top) / 2]
            )
            for stroke in strokes:
                path = Path(stroke.path.vertices * [mirror, 1] + offset, stroke.path.codes)
                self.strokes.append(Stroke(path, stroke.colour, 0.35 * stroke.width))
            start, self.width = self.width, self.width + right - left
            if view in "yz":
                self.sides += [(start + 12, 66, "L"), (self.width - 12, 66, "R")]
            elif view in "lr":
                self.sides.append(((start + self.width) / 2, 84, view.upper()))
            self._offsets.append(offset)
            self.height = max(self.height, top - bottom)

    def project(self, xyz: np.ndarray) -> np.ndarray:
        """(view, point, 2); NaN for a point that a one-sided view does not show."""
        projected = []
        for view, offset in zip(self.views, self._offsets, strict=True):
            across, up, mirror = _VIEWS[view]
            points = xyz[:, [across, up]] * [mirror, 1] + offset
            if view in "lr":
                points[xyz[:, 0] * mirror < -_MIDLINE_MM] = np.nan
            projected.append(points)
        return np.array(projected)

    def draw(self, axes: Axes) -> None:
        outlines = PathCollection(
            [stroke.path for stroke in self.strokes],
            facecolors="none",
            edgecolors=[stroke.colour for stroke in self.strokes],
            linewidths=[stroke.width for stroke in self.strokes],
            zorder=0,
        )
        axes.add_collection(outlines, autolim=False)
        for x, y, side in self.sides:
            axes.text(x, y, side, ha="center", va="center")
        axes.set(xlim=(0, self.width), ylim=(-self.height / 2, self.height / 2), aspect="equal")
        axes.set_axis_off()


def draw_scores(
    axes: Axes,
    xyz: np.ndarray,
    scores: np.ndarray,
    norm: Normalize,
    *,
    marked: np.ndarray | None = None,
    colours: str = SEQUENTIAL,
) -> PathCollection:
    """A dot per region on four views, the highest on top; ``marked`` ones are larger and ringed."""
    brain = GlassBrain("lyrz")
    brain.draw(axes)
    marked = np.zeros(len(xyz), dtype=bool) if marked is None else marked
    order = np.lexsort((scores, marked))
    points = brain.project(xyz[order]).reshape(-1, 2)
    scores, marked = (np.tile(values[order], len(brain.views)) for values in (scores, marked))
    shown = np.isfinite(points).all(axis=1) & np.isfinite(scores)
    points, scores, marked = points[shown], scores[shown], marked[shown]
    area = float(np.clip(3600 / len(xyz), 7, 26))
    return axes.scatter(
        *points.T,
        c=scores,
        s=np.where(marked, area, area * (0.45 if marked.any() else 1)),
        cmap=colours,
        norm=norm,
        edgecolors=INK,
        linewidths=np.where(marked, 0.45, 0),
    )


@styled
def scores_on_brain(
    xyz: np.ndarray,
    scores: np.ndarray,
    *,
    label: str,
    marked: np.ndarray | None = None,
    threshold: float | None = None,
    colours: str = SEQUENTIAL,
) -> Drawing:
    """A score per region on a glass brain, with ``threshold`` marked on the colour bar."""
    figure = Figure(figsize=(TWO_COLUMNS, 1.9))
    axes = figure.add_subplot()
    dots = draw_scores(axes, xyz, scores, Normalize(), marked=marked, colours=colours)
    bar = figure.colorbar(dots, label=label, shrink=0.8, pad=0.01, aspect=16)
    if threshold is not None and dots.get_clim()[0] < threshold < dots.get_clim()[1]:
        bar.ax.axhline(threshold, color=INK, linewidth=1.2)
    return figure
