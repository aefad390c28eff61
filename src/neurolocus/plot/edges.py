"""Sets of edges, summed by region and by pair of networks."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize, TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch, Wedge
from matplotlib.path import Path

from neurolocus.data import Regions
from neurolocus.plot.glass import draw_scores
from neurolocus.plot.panels import colour_key, panel_grid
from neurolocus.plot.style import (
    ACCENT,
    DIVERGING,
    INK,
    TWO_COLUMNS,
    Drawing,
    category_colours,
    shorten,
    styled,
)

_ROW, _CHORD = 1.45, 1.9
"""Inches: the height of a row, and the width of its chord diagram."""


@dataclass(frozen=True, eq=False)
class EdgeSummary:
    """A value per region (NaN: not drawn), what it is, and network x network weights."""

    values: np.ndarray
    label: str
    pairs: pd.DataFrame | None

    @property
    def counts(self) -> bool:
        return bool((np.nan_to_num(self.values) % 1 == 0).all())


@styled
def regions_and_chords(rows: Mapping[str, EdgeSummary], regions: Regions) -> Drawing:
    """A titled row for each: its regions on a glass brain, or as dots, and a chord diagram."""
    height = _ROW * len(rows)
    figure = Figure(figsize=(TWO_COLUMNS, height), layout="none")
    chords = any(row.pairs is not None for row in rows.values())
    width = TWO_COLUMNS - _CHORD * chords
    colours = category_colours(regions.networks or [])
    for place, (title, row) in enumerate(rows.items()):
        floor = height - _ROW * (place + 1)

        def add(left: float, up: float, across: float, tall: float, floor: float = floor) -> Axes:
            box = np.array([left, floor + up, across, tall])
            return figure.add_axes(box / np.tile([TWO_COLUMNS, height], 2))

        figure.text(0.005, (floor + _ROW - 0.14) / height, title, size=8, weight="bold")
        if regions.coordinates is None:
            _draw_stems(add(0.55, 0.36, width - 0.65, _ROW - 0.6), regions, row, colours)
        else:
            brain, bar = add(0, 0, width - 0.6, _ROW - 0.2), add(width - 0.55, 0.2, 0.06, 0.9)
            _draw_brain(brain, bar, regions.coordinates, row)
        if row.pairs is not None:
            _draw_chord(add(width, 0, _CHORD, _ROW), row.pairs, colours)
    return figure


def _draw_stems(axes: Axes, regions: Regions, row: EdgeSummary, colours: dict[str, str]) -> None:
    shades = [colours[network] for network in regions.networks or []] or ACCENT
    area = float(np.clip(1200 / len(regions), 2, 10))
    axes.scatter(regions.numbers, row.values, s=area, c=shades, linewidths=0)
    axes.set(xlabel="Region", ylabel=row.label, xlim=(0, regions.numbers.max() + 1))
    axes.locator_params(axis="x", integer=True)
    axes.locator_params(axis="y", nbins=4, integer=row.counts)
    if row.counts:
        axes.set_ylim(0, 1.1 * np.nanmax(row.values))


def _draw_brain(axes: Axes, bar: Axes, xyz: np.ndarray, row: EdgeSummary) -> None:
    scale = Normalize(0 if row.counts else None)
    dots = draw_scores(axes, xyz, row.values, scale)
    axes.figure.colorbar(dots, bar, label=row.label)
    dots.set_sizes(dots.get_sizes() * (0.1 + 0.9 * scale(dots.get_array())))
    for text in axes.texts:
        text.set_size(5.5)
    bar.locator_params(axis="y", nbins=4, integer=row.counts)


def _draw_chord(axes: Axes, pairs: pd.DataFrame, colours: dict[str, str]) -> None:
    """A pair's arc is as wide as its weight; a network's own edges make a loop."""
    weights, n = np.nan_to_num(pairs.to_numpy()), len(pairs)
    angles = np.pi / 2 - 2 * np.pi * (np.arange(n) + 0.5) / n
    points = np.c_[np.cos(angles), np.sin(angles)]
    a, b = np.nonzero(np.triu(weights))
    for i, j in sorted(zip(a, b, strict=True), key=lambda pair: weights[pair]):
        side = points[i, ::-1] * [1, -1] * np.sin(0.6 * np.pi / max(n, 4))
        start, end = (points[i] + side, points[i] - side) if i == j else points[[i, j]]
        bend = 0.45 if i == j else 0.3
        arc = Path([0.95 * start, bend * start, bend * end, 0.95 * end], [1, 4, 4, 4])
        share = weights[i, j] / weights.max()
        shade = colours[pairs.index[i]] if i == j else INK
        style = {"linewidth": 0.2 + 4 * share, "alpha": 0.12 + 0.7 * share}
        axes.add_patch(PathPatch(arc, fill=False, edgecolor=shade, **style))
    for name, angle, (x, y) in zip(pairs.index, np.degrees(angles), points, strict=True):
        span = angle - 170 / n, angle + 170 / n
        axes.add_patch(Wedge((0, 0), 1.05, *span, width=0.12, color=colours[name], linewidth=0))
        across = "center" if abs(x) < 0.1 else "left" if x > 0 else "right"
        size = 5.5 if n <= 10 else 4
        lift = 1.16 + 0.2 * (n > 10) * y**8
        axes.text(
            1.12 * x,
            lift * y,
            shorten(name, 11 if n <= 10 else 15),
            ha=across,
            va="center",
            size=size,
        )
    reach = 2.1 if n <= 10 else 2.3
    axes.set(xlim=(-reach, reach), ylim=(-1.6, 1.6), aspect="equal")
    axes.set_axis_off()


@styled
def pair_matrices(
    panels: Mapping[str, pd.DataFrame],
    *,
    label: str,
    centre: float,
    marked: Mapping[str, pd.DataFrame] | None = None,
    numbers: bool = False,
    most: float = np.inf,
) -> Drawing:
    """Titled symmetric tables on one scale that diverges at ``centre``, with stars or numbers.

    The scale ends no further than ``most`` from its centre, and NaN is grey.
    """
    first = next(iter(panels.values()))
    names, n = [shorten(str(name), 18) for name in first.index], len(first)
    room = 0.055 * max(map(len, names)) + 0.1
    columns = min(len(panels), 4 if n <= 10 else 3)
    figure, axes = panel_grid(
        list(panels), columns, width=2.2, margins=(0.06, room, 0.06, 0.22), indent=room
    )
    values = np.array(list(panels.values()), dtype=float)
    reach = min(np.nanmax(np.abs(values - centre), initial=0) or 1, most)
    low = centre - reach if centre == 0 else 0
    scale = ScalarMappable(TwoSlopeNorm(centre, low, centre + reach), DIVERGING)
    size = min(6, 75 / n)
    for place, (panel, title, matrix) in enumerate(zip(axes, panels, values, strict=True)):
        panel.pcolormesh(matrix, cmap=scale.cmap, norm=scale.norm)
        panel.set(ylim=(n, 0), yticks=[], facecolor="0.75")
        panel.set_xticks(np.arange(n) + 0.5, names, rotation=90, size=size)
        if place % columns == 0:
            panel.set_yticks(np.arange(n) + 0.5, names, size=size)
        panel.tick_params(length=0)
        panel.spines[:].set_visible(True)
        written = np.isfinite(matrix) if numbers else marked[title] == 1 if marked else []
        for i, j in np.argwhere(np.asarray(written)):
            ink = "white" if abs(scale.norm(matrix[i, j]) - 0.5) > 0.3 else INK
            text = f"{matrix[i, j]:.2f}" if numbers else "★"
            panel.text(j + 0.5, i + 0.5, text, ha="center", va="center", color=ink, size=size)
    ticks = [low, centre, centre + reach]
    colour_key(figure, scale, label).set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
    return figure
