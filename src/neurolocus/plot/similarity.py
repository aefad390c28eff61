"""How alike subjects are: matrices of co-assignment, and clouds of points in three dimensions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_hex, to_rgba_array
from matplotlib.lines import Line2D

from neurolocus.plot.panels import colour_key, label_rows, panel_grid
from neurolocus.plot.style import CATEGORIES, INK, MUTED, SEQUENTIAL, Drawing, styled

_SHARES = ScalarMappable(Normalize(0, 1), SEQUENTIAL)
_LEVELS, _STEPS = "coolwarm", 32
_TURN, _TILT = np.radians([-32, 22])
# Rows: across, up, and towards the viewer.
_CAMERA = np.array(
    [
        [np.cos(_TURN), -np.sin(_TURN), 0],
        [np.sin(_TURN) * np.sin(_TILT), np.cos(_TURN) * np.sin(_TILT), np.cos(_TILT)],
        [-np.sin(_TURN) * np.cos(_TILT), -np.cos(_TURN) * np.cos(_TILT), np.sin(_TILT)],
    ]
)


@dataclass(frozen=True, eq=False)
class Cloud:
    """(point, 3) ``xyz``, coloured by ``values``: clusters counted from 1, or a level."""

    title: str
    xyz: np.ndarray
    values: np.ndarray
    axis: str = "PC"


def point_colours(values: np.ndarray) -> list[str]:
    """By category for whole numbers; otherwise by rank, from blue to red."""
    if values.dtype.kind == "i":
        return [CATEGORIES[(value - 1) % len(CATEGORIES)] for value in values]
    ranks = values.argsort().argsort()
    shades = list(map(to_hex, ScalarMappable(cmap=_LEVELS).to_rgba(np.arange(_STEPS))))
    return [shades[step] for step in ranks * _STEPS // len(ranks)]


@styled
def share_matrices(
    panels: Sequence[tuple[str, np.ndarray]], columns: int, label: str, rows: Sequence[str] = ()
) -> Drawing:
    """Titled matrices of values from 0 to 1; ``rows`` names the rows of panels."""
    titles = [title for title, _ in panels]
    margins = (0.03, 0.03, 0.03, 0.19)
    figure, axes = panel_grid(titles, columns, width=2.2, margins=margins, indent=0.3 * bool(rows))
    for panel, (_, matrix) in zip(axes, panels, strict=True):
        _draw_shares(panel, matrix)
    if rows:
        label_rows(axes, rows)
    colour_key(figure, _SHARES, label)
    return figure


def _draw_shares(axes: Axes, matrix: np.ndarray) -> None:
    """Averaged down to what print can show, which keeps files small."""
    pixels = int(150 * axes.get_position().width * axes.figure.get_figwidth())
    if len(matrix) > pixels:
        starts = np.arange(pixels) * len(matrix) // pixels
        sizes = np.diff(starts, append=len(matrix))
        matrix = np.add.reduceat(np.add.reduceat(matrix, starts), starts, 1) / np.outer(
            sizes, sizes
        )
    colours = _SHARES.to_rgba(np.round(20 * matrix) / 20, bytes=True)
    axes.imshow(colours, interpolation="none", extent=(0, 1, 1, 0))
    axes.set_axis_off()


@styled
def shares_with_scores(panels: Mapping[str, tuple[np.ndarray, np.ndarray]], label: str) -> Drawing:
    """Each matrix above a trace for each column of its (subject, component) scores."""
    margins = (0.35, 0.03, 0.05, 0.19)
    figure, axes = panel_grid(list(panels), 3, width=2.2, aspect=1 / 1.45, margins=margins)
    for panel, (matrix, scores) in zip(axes, panels.values(), strict=True):
        _draw_shares(panel, matrix)
        edges = np.linspace(0, 1, len(scores) + 1)
        for number, trace in enumerate(scores.T, 1):
            base = 0.95 + 0.14 * number
            heights = base - 0.06 * trace / (np.abs(trace).max() or 1)
            panel.stairs(heights, edges, baseline=base, fill=True, color=INK, linewidth=0)
            panel.hlines(base, 0, 1, MUTED, linewidth=0.4)
            panel.text(-0.02, base, f"PC{number}", ha="right", va="center")
        panel.set(xlim=(0, 1), ylim=(1.45, 0))
    colour_key(figure, _SHARES, label)
    return figure


@styled
def clouds(panels: Sequence[Cloud], columns: int, level: str, rows: Sequence[str] = ()) -> Drawing:
    """Points in a box, seen from above a corner. ``level`` names the continuous colours."""
    titles = [cloud.title for cloud in panels]
    width = 2.2 if len(panels) <= 2 * columns else 1.6
    counts = [cloud.values.max() for cloud in panels if cloud.values.dtype.kind == "i"]
    numbers = np.arange(1, min(max(counts, default=1), len(CATEGORIES)) + 1)
    indent, key_rows = 0.3 * bool(rows), -(-len(numbers) // 9)
    figure, axes = panel_grid(
        titles, columns, width=width, aspect=1.12, indent=indent, key_rows=key_rows
    )
    for panel, cloud in zip(axes, panels, strict=True):
        _draw_cloud(panel, cloud)
    if rows:
        label_rows(axes, rows)
    if counts:
        dots = [Line2D([], [], color=c, marker="o", ms=3, ls="") for c in point_colours(numbers)]
        figure.legend(
            dots,
            map(str, numbers),
            title="Cluster",
            ncols=-(-len(dots) // key_rows),
            loc="lower center",
            bbox_to_anchor=(0.5 if len(counts) == len(panels) else 0.27, 0),
            columnspacing=0.4,
            handletextpad=0,
        )
    if len(counts) < len(panels):
        scale = ScalarMappable(Normalize(0, 100), _LEVELS)
        colour_key(figure, scale, f"{level} (percentile)", 0.73 if counts else 0.5)
    return figure


def in_unit_box(xyz: np.ndarray) -> np.ndarray:
    """One scale for all axes, so that a component with little variance looks flat."""
    low, high = xyz.min(axis=0), xyz.max(axis=0)
    return (2 * xyz - low - high) / ((high - low).max() or 1)


def _draw_cloud(axes: Axes, cloud: Cloud) -> None:
    corners = np.array(list(product((-1, 1), repeat=3)))
    nearest = corners[(corners @ _CAMERA[2]).argmax()]
    back = [corner for corner in corners if (corner != nearest).any()]
    edges = np.array([(a, b) for a, b in product(back, back) if sorted(b - a) == [0, 0, 2]])
    axes.add_collection(LineCollection(edges @ _CAMERA[:2].T, colors=MUTED, linewidths=0.4))
    places = np.array([(0, -1.5, -1.1), (1.55, 0, -1.1), (-1.15, -1.15, 0)]) @ _CAMERA[:2].T
    for number, place in enumerate(places, 1):
        name, angle = f"{cloud.axis}{number}", 90 * (number == 3)
        axes.text(*place, name, ha="center", va="center", size=5.5, rotation=angle)
    seen = in_unit_box(cloud.xyz) @ _CAMERA.T
    order = seen[:, 2].argsort()
    colours, which = np.unique(point_colours(cloud.values), return_inverse=True)
    axes.scatter(
        *seen[order, :2].T,
        c=to_rgba_array(colours)[which[order]],
        s=np.clip(1200 / len(seen), 1.5, 9),
        linewidths=0,
        rasterized=len(seen) > 150,
        zorder=3,
    )
    axes.set(xlim=(-1.75, 1.75), ylim=(-1.6, 1.52))
    axes.set_axis_off()
