"""Accuracy as features are eliminated, and the spread of scores against their mean."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from neurolocus.plot.panels import legend_key, panel_grid
from neurolocus.plot.style import ACCENT, HIGHLIGHT, INK, MUTED, Drawing, styled

_MARGINS = (0.5, 0.44, 0.1, 0.2)
_LOOKS = ((ACCENT, "o-"), (HIGHLIGHT, "s-"), ("0.45", "^--"), ("#009e73", "D"))


@styled
def elimination_curves(panels: Mapping[str, pd.DataFrame], *, x: str, y: str) -> Drawing:
    """Tables of percentages, with a row per step and a line for each of up to four columns."""
    figure, axes = panel_grid(list(panels), 3, width=2.6, aspect=1.35, margins=_MARGINS)
    lowest = min(50, *(table.min(axis=None) for table in panels.values()))
    for panel, table in zip(axes, panels.values(), strict=True):
        steps = np.arange(len(table))
        for place, (name, (colour, style)) in enumerate(zip(table, _LOOKS, strict=False)):
            # Models that tie would hide each other.
            shifted = steps + 0.07 * (place - 1.5)
            panel.plot(shifted, table[name], style, color=colour, markersize=3, label=name)
        panel.axhline(50, color=INK, linestyle=":", linewidth=0.6, label="Chance")
        panel.set(xlabel=x, ylabel=y, ylim=(lowest - 4, 103))
        panel.set_xticks(steps, table.index)
    legend_key(figure, axes[0])
    return figure


@dataclass(frozen=True, eq=False)
class Scatter:
    """Points, a mask of the selected ones, and named polynomials, the constant first."""

    x: np.ndarray
    y: np.ndarray
    selected: np.ndarray
    fits: Mapping[str, np.ndarray]


@styled
def fitted_scatters(panels: Mapping[str, Scatter], *, x: str, y: str, noun: str) -> Drawing:
    figure, axes = panel_grid(list(panels), 3, width=2.6, aspect=1.1, margins=_MARGINS)
    for panel, cloud in zip(axes, panels.values(), strict=True):
        panel.plot(
            cloud.x, cloud.y, ".", color=MUTED, markersize=2, rasterized=True, label=f"All {noun}"
        )
        chosen = cloud.x[cloud.selected], cloud.y[cloud.selected]
        panel.plot(*chosen, ".", color=ACCENT, markersize=4, label="Selected")
        panel.set(xlabel=x, ylabel=y, ylim=(0, 1.08 * cloud.y.max() or 1))
        grid = np.linspace(cloud.x.min(), cloud.x.max(), 100)
        looks = ((INK, "--"), (HIGHLIGHT, "-"))
        for (name, terms), (colour, style) in zip(cloud.fits.items(), looks, strict=False):
            panel.plot(grid, np.polyval(terms[::-1], grid), style, color=colour, label=name)
        panel.locator_params(nbins=5)
    legend_key(figure, axes[0])
    return figure
