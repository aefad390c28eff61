"""What a multivariate pattern is made of: its networks, its scores, and its people."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from neurolocus.plot.panels import legend_key, panel_grid
from neurolocus.plot.style import ACCENT, HIGHLIGHT, INK, MUTED, Drawing, shorten, styled

_MOST_DOTS = 200


@styled
def network_bars(panels: Mapping[str, pd.DataFrame], *, label: str) -> Drawing:
    """A row per network, from tables with ``positive``, ``negative`` and ``expected`` shares."""
    names = [shorten(str(name), 20) for name in next(iter(panels.values())).index]
    rows, columns = np.arange(len(names)), min(len(panels), 4)
    indent = 0.06 * max(map(len, names)) + 0.15
    width = min(2, (7.2 - indent) / columns - 0.2)
    figure, axes = panel_grid(
        list(panels),
        columns,
        width=width,
        aspect=width / (0.135 * len(rows) + 0.1),
        margins=(0.08, 0.38, 0.12, 0.2),
        indent=indent,
    )
    tops = (t[["share", "expected"]].max(axis=None) for t in panels.values())
    limit = 1.08 * max(tops)
    for place, (panel, table) in enumerate(zip(axes, panels.values(), strict=True)):
        panel.barh(rows, table["positive"], color=HIGHLIGHT, label="Positive")
        panel.barh(rows, table["negative"], left=table["positive"], color=ACCENT, label="Negative")
        panel.vlines(table["expected"], rows - 0.45, rows + 0.45, INK, label="By size alone")
        panel.set(xlabel=label, xlim=(0, limit), ylim=(len(rows) - 0.4, -0.6))
        panel.set_yticks(rows, names if place % columns == 0 else [""] * len(rows))
        panel.locator_params(axis="x", nbins=4)
    legend_key(figure, axes[0])
    return figure


@styled
def salience_bars(saliences: pd.Series, draws: np.ndarray, marked: np.ndarray) -> Drawing:
    """A bar per score, coloured where ``marked``, under a dot for each of its bootstrap draws."""
    rows = np.arange(len(saliences))
    figure = Figure(figsize=(5.6, 0.65 + 0.22 * len(rows)))
    axes = figure.add_subplot(xlabel="Behavioural salience", xlim=(-1.03, 1.03))
    axes.barh(rows, saliences, color=[("#f0c674" if own else MUTED) for own in marked])
    shown = draws[:, :_MOST_DOTS]
    heights = rows[:, None] + np.random.default_rng(0).uniform(-0.3, 0.3, shown.shape)
    axes.scatter(shown, heights, s=1.2, color=INK, alpha=0.45, linewidths=0)
    axes.axvline(0, color=INK, linewidth=0.6)
    axes.set_yticks(rows, [shorten(str(name), 44) for name in saliences.index])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    return figure


@styled
def scatters(panels: Mapping[str, tuple[np.ndarray, np.ndarray]], *, x: str, y: str) -> Drawing:
    """A dot per person in each panel."""
    figure = Figure(figsize=(2.5 * len(panels), 2.4))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, pair) in zip(row, panels.items(), strict=True):
        size = np.clip(1200 / len(pair[0]), 3, 16)
        axes.scatter(*pair, s=size, color=ACCENT, alpha=0.75, linewidths=0)
        axes.set(title=title, xlabel=x, ylabel=y)
        axes.locator_params(nbins=5)
    return figure
