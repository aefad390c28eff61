"""How well classes are told apart: accuracies, tables of shares, and scans on discriminants."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from neurolocus.plot.panels import colour_key, legend_key, panel_grid
from neurolocus.plot.style import (
    CATEGORIES,
    INK,
    ONE_COLUMN,
    Drawing,
    category_colours,
    shorten,
    styled,
)

_MOST_NUMBERED, _MOST_NAMED = 10, 32


@styled
def accuracy_intervals(series: Mapping[str, pd.DataFrame]) -> Drawing:
    """A row for each index value of tables with ``accuracy``, ``low``, ``high`` and ``chance``."""
    first = next(iter(series.values()))
    rows = np.arange(len(first))
    figure = Figure(figsize=(1.6 * ONE_COLUMN, 0.9 + 0.3 * len(rows)))
    axes = figure.add_subplot(xlabel="Accuracy (%), with 95% interval", xlim=(0, 102))
    for place, (name, table) in enumerate(series.items()):
        y, colour = rows + 0.28 * (place - (len(series) - 1) / 2), CATEGORIES[place]
        axes.hlines(y, 100 * table["low"], 100 * table["high"], color=colour, linewidth=1.4)
        axes.plot(100 * table["accuracy"], y, "o", color=colour, markersize=4, label=name)
    axes.vlines(100 * first["chance"], rows - 0.4, rows + 0.4, INK, ":", label="Chance")
    axes.set_yticks(rows, [shorten(name, 40) for name in first.index])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    figure.legend(loc="outside upper right", ncols=3)
    return figure


@styled
def share_tables(panels: Mapping[str, pd.DataFrame], *, x: str, y: str, label: str) -> Drawing:
    """Tables of shares from 0 to 1, all of one shape, as coloured percentages."""
    first = next(iter(panels.values()))
    step = -(-max(first.shape) // _MOST_NAMED)
    rows, columns = ([shorten(str(name), 20) for name in axis[::step]] for axis in first.axes)
    left, below = (0.3 + scale * max(map(len, rows + columns)) for scale in (0.057, 0.042))
    figure, axes = panel_grid(
        list(panels),
        2,
        width=float(np.clip(0.3 * len(first.columns), 1.4, 3.2)),
        aspect=len(first.columns) / len(first),
        margins=(left, below + 0.08, 0.1, 0.22),
    )
    scale = ScalarMappable(Normalize(0, 100), "Blues")
    small = max(first.shape) <= _MOST_NUMBERED
    for panel, table in zip(axes, panels.values(), strict=True):
        percent = 100 * table.to_numpy(float)
        panel.pcolormesh(percent, cmap=scale.cmap.with_extremes(bad="0.88"), norm=scale.norm)
        for row, column in np.argwhere(~np.isnan(percent) & small):
            value = percent[row, column]
            colour = "white" if value > 55 else INK
            panel.text(column + 0.5, row + 0.5, f"{value:.0f}", ha="center", va="center", c=colour)
        across, down = (np.arange(0, size, step) + 0.5 for size in table.shape[::-1])
        panel.set_xticks(across, columns, rotation=45, ha="right", rotation_mode="anchor")
        panel.set_yticks(down, rows)
        panel.set(xlabel=x, ylabel=y, ylim=(len(table), 0))
        panel.tick_params(length=0, labelsize=7 if small else 5.5)
        panel.spines[:].set_visible(True)
    colour_key(figure, scale, label)
    return figure


@styled
def class_clouds(
    panels: Mapping[str, pd.DataFrame], labels: Sequence[str], classes: Sequence[str], columns: int
) -> Drawing:
    """A dot per scan on each table's two columns; one column is spread out by class."""
    margins = (0.48, 0.4, 0.08, 0.22)
    figure, axes = panel_grid(list(panels), columns, width=2.3, margins=margins)
    colours, code = category_colours(classes), pd.Index(classes).get_indexer(labels)
    jitter = code + np.random.default_rng(0).uniform(-0.3, 0.3, len(code))
    look = {"s": np.clip(1800 / len(code), 2, 14), "alpha": 0.75, "linewidths": 0}
    for panel, table in zip(axes, panels.values(), strict=True):
        x, y = table.iloc[:, 0].to_numpy(), np.asarray(table.iloc[:, -1])
        y = y if table.shape[1] > 1 else jitter
        for place, (name, colour) in enumerate(colours.items()):
            own = code == place
            panel.scatter(x[own], y[own], color=colour, label=shorten(name, 18), **look)
        panel.locator_params(nbins=5)
        panel.set_xlabel(table.columns[0])
        if table.shape[1] > 1:
            panel.set_ylabel(table.columns[1])
        else:
            panel.set_yticks([])
            panel.spines["left"].set_visible(False)
    legend_key(figure, axes[0])
    for handle in figure.legends[0].legend_handles:
        handle.set_sizes([16])
    return figure
