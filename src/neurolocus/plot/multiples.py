"""Small charts side by side: curves with bands, stacked bars, radars and coloured tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.patches import Rectangle

from neurolocus.plot.panels import colour_key, legend_key, panel_grid
from neurolocus.plot.style import DIVERGING, INK, MUTED, Drawing, shorten, styled

_AXES = (0.55, 0.44, 0.08, 0.2)


@dataclass(frozen=True, eq=False)
class Curve:
    """A line, with the (2, point) ``band`` round it and a dot wherever it is ``marked``."""

    label: str
    x: np.ndarray
    y: np.ndarray
    colour: str
    style: str = "-"
    band: np.ndarray | None = None
    marked: np.ndarray | None = None


@styled
def curves(
    panels: Mapping[str, Sequence[Curve]],
    *,
    x: str,
    y: str,
    spans: Mapping[str, float] | None = None,
    columns: int = 3,
) -> Drawing:
    """A panel of curves for each title. ``spans`` shades a panel from 0 to the value given."""
    rows = -(-max(map(len, panels.values())) // (4 if min(columns, len(panels)) > 1 else 2))
    figure, axes = panel_grid(
        list(panels), columns, width=3, aspect=1.5, margins=_AXES, key_rows=rows
    )
    for panel, (title, lines) in zip(axes, panels.items(), strict=True):
        if spans:
            panel.axvspan(0, spans[title], color="0.93", linewidth=0)
            panel.axhline(0, color=MUTED, linewidth=0.5)
        for line in lines:
            if line.band is not None and len(line.x) > 1:
                panel.fill_between(line.x, *line.band, color=line.colour, alpha=0.22, linewidth=0)
            elif line.band is not None:
                panel.vlines(line.x, *line.band, color=line.colour, alpha=0.22, linewidth=12)
            panel.plot(line.x, line.y, line.style, color=line.colour, label=line.label)
            if line.marked is not None:
                faces = np.where(line.marked, line.colour, "white")
                panel.scatter(line.x, line.y, 14, faces, edgecolors=line.colour, zorder=3)
        panel.set(xlabel=x, ylabel=y)
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
        panel.locator_params(axis="y", nbins=4)
        panel.ticklabel_format(axis="y", scilimits=(-2, 3))
    legend_key(figure, axes[0], rows)
    return figure


@styled
def stacked_bars(panels: Mapping[str, pd.DataFrame], *, x: str, y: str) -> Drawing:
    """A bar of percentages for each row of each table, with a layer for each column."""
    figure, axes = panel_grid(list(panels), 3, width=3, aspect=1.5, margins=_AXES)
    for panel, table in zip(axes, panels.values(), strict=True):
        for name, below in (table.cumsum(axis=1) - table).items():
            panel.bar(table.index, table[name], bottom=below, label=name)
        panel.set(xlabel=x, ylabel=y, ylim=(0, 100), yticks=(0, 50, 100))
        panel.locator_params(axis="x", integer=True, min_n_ticks=1)
    legend_key(figure, axes[0])
    return figure


@styled
def radars(panels: Mapping[str, pd.DataFrame]) -> Drawing:
    """A spoke for each row, clockwise from the top, and an outline for each column."""
    margins = (0.58, 0.58, 0.58, 0.76)
    figure, axes = panel_grid(list(panels), 3, width=2, margins=margins, polar=True)
    for panel, table in zip(axes, panels.values(), strict=True):
        angles = 2 * np.pi * (np.arange(len(table) + 1) + 0.5) / len(table)
        limit = 1.1 * table.abs().max(axis=None) or 1
        for name, values in table.items():
            panel.plot(angles, [*values, values.iloc[0]], label=name)
        panel.plot(np.linspace(0, 2 * np.pi, 90), np.zeros(90), ":", color=INK, linewidth=0.6)
        panel.vlines(angles, -limit, limit, MUTED, linewidth=0.3)
        for angle, name in zip(angles, table.index, strict=False):
            left = angle > np.pi
            panel.text(
                angle,
                1.08 * limit,
                shorten(name, 15),
                size=5,
                rotation=90 - np.degrees(angle) + 180 * left,
                rotation_mode="anchor",
                ha="right" if left else "left",
                va="center",
            )
        panel.text(0, 0.86 * limit, f"+{limit:.2g}", size=5, ha="center", va="center")
        panel.set(theta_offset=np.pi / 2, theta_direction=-1, ylim=(-limit, limit))
        panel.set(xticks=[], yticks=[])
        panel.spines["polar"].set(color=MUTED)
    legend_key(figure, axes[0])
    return figure


@styled
def coloured_tables(
    panels: Mapping[str, pd.DataFrame],
    marked: Mapping[str, pd.DataFrame],
    *,
    x: str,
    label: str,
    signed: bool,
) -> Drawing:
    """Tables with the same rows and columns, coloured by value, and pale unless ``marked``."""
    first = next(iter(panels.values()))
    names = [shorten(str(name), 26) for name in first.index]
    rows, columns = first.shape
    across = min(len(panels), 6 if columns <= 4 else 3)
    indent = 0.062 * max(map(len, names)) + 0.1
    width = min(0.34 * columns, (7.2 - indent) / across - 0.1)
    figure, axes = panel_grid(
        list(panels),
        across,
        width=width,
        aspect=width / (0.15 * rows),
        margins=(0.05, 0.38, 0.05, 0.2),
        indent=indent,
    )
    limit = max(table.abs().max(axis=None) for table in panels.values())
    limit = limit if limit > 0 else 1
    scale = ScalarMappable(Normalize(-limit * signed, limit), DIVERGING if signed else "YlOrRd")
    for place, (panel, (title, table)) in enumerate(zip(axes, panels.items(), strict=True)):
        passed = marked[title].to_numpy(bool)
        panel.pcolormesh(scale.to_rgba(table.to_numpy(float)))
        panel.pcolormesh(np.dstack([np.ones((rows, columns, 3)), 0.75 * ~passed]))
        panel.scatter(*np.argwhere(passed).T[::-1] + 0.5, 6, "white", edgecolors=INK, lw=0.4)
        panel.hlines(range(1, rows), 0, columns, "0.9", linewidth=0.4)
        panel.vlines(range(1, columns), 0, rows, "0.9", linewidth=0.4)
        panel.add_patch(Rectangle((0, 0), columns, rows, fill=False, lw=0.6, clip_on=False))
        panel.set(xlim=(0, columns), ylim=(rows, 0), xlabel=x, yticks=[])
        step = -(-columns // 12)
        panel.set_xticks(np.arange(0, columns, step) + 0.5, table.columns[::step])
        if place % across == 0:
            panel.set_yticks(np.arange(rows) + 0.5, names)
        panel.tick_params(length=0)
    colour_key(figure, scale, label)
    return figure
