"""Charts of how values spread: dots, histograms, intervals beside chance, and banded curves."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from neurolocus.plot.style import (
    ACCENT,
    CATEGORIES,
    INK,
    MUTED,
    ONE_COLUMN,
    Drawing,
    shorten,
    styled,
)

_WIDTH = 1.4 * ONE_COLUMN


@styled
def dots_by_row(names: Sequence[str], values: np.ndarray, *, label: str) -> Drawing:
    """A named row of dots for each row of ``values``, with a bar at its mean and a line at zero."""
    figure = Figure(figsize=(_WIDTH + 0.8, 0.7 + 0.22 * len(names)))
    axes = figure.add_subplot(xlabel=label)
    rows = np.arange(len(names))
    # Steps of the golden ratio spread the dots evenly without drawing at random.
    y = rows[:, None] + 0.5 * ((np.arange(values.shape[1]) * 0.618) % 1 - 0.5)
    area = float(np.clip(300 / values.shape[1], 2, 8))
    axes.scatter(values, y, s=area, color=ACCENT, alpha=0.6, linewidths=0)
    axes.vlines(values.mean(axis=1), rows - 0.4, rows + 0.4, color=INK, linewidth=1.4)
    axes.axvline(0, color=MUTED, linewidth=0.7, zorder=0)
    axes.set_yticks(rows, [shorten(name, 36) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    return figure


@styled
def histograms(samples: Mapping[str, np.ndarray], *, label: str) -> Drawing:
    """Named samples of any sizes, each as the percentage of its values per bin."""
    figure = Figure(figsize=(_WIDTH, 2.2))
    axes = figure.add_subplot(xlabel=label, ylabel="Share (%)")
    known = {name: values[np.isfinite(values)] for name, values in samples.items()}
    bins = np.histogram_bin_edges(np.concatenate(list(known.values())), 32)
    for (name, values), colour in zip(known.items(), CATEGORIES, strict=False):
        shares = 100 * np.histogram(values, bins)[0] / max(len(values), 1)
        axes.stairs(shares, bins, fill=True, color=colour, alpha=0.15)
        axes.stairs(shares, bins, color=colour, label=name)
    figure.legend(loc="outside upper center", ncols=len(known))
    return figure


@styled
def banded_curves(
    x: np.ndarray, curves: Mapping[str, np.ndarray], *, labels: tuple[str, str], goal: float
) -> Drawing:
    """Curves between 0 and 1 over whole numbers; each is (x, 3): its value and its two limits."""
    figure = Figure(figsize=(_WIDTH, 2.5))
    axes = figure.add_subplot(xlabel=labels[0], ylabel=labels[1], ylim=(0, 1))
    for (name, curve), colour in zip(curves.items(), CATEGORIES, strict=False):
        axes.fill_between(x, curve[:, 1], curve[:, 2], color=colour, alpha=0.15, linewidth=0)
        axes.plot(x, curve[:, 0], "o-", color=colour, markersize=2.5, label=name)
    axes.axhline(goal, color=INK, linestyle="--", linewidth=0.7, label="Goal")
    axes.locator_params(axis="x", integer=True)
    figure.legend(loc="outside upper center", ncols=len(curves) + 1, columnspacing=1.2)
    return figure


@styled
def intervals_and_chance(
    names: Sequence[str], observed: np.ndarray, chance: np.ndarray, *, label: str
) -> Drawing:
    """A row per name on a scale of 0 to 1. Both arrays are (name, 3): a value and its limits."""
    figure = Figure(figsize=(_WIDTH, 0.95 + 0.3 * len(names)))
    axes = figure.add_subplot(xlabel=label, xlim=(-0.02, 1.02))
    rows = np.arange(len(names))
    for values, shift, colour, name in [
        (observed, -0.14, ACCENT, "Observed, with 95% interval"),
        (chance, 0.14, MUTED, "Chance, with its middle 95%"),
    ]:
        axes.hlines(rows + shift, values[:, 1], values[:, 2], color=colour, linewidth=1.4)
        axes.plot(values[:, 0], rows + shift, "o", color=colour, markersize=4, label=name)
    for row in rows[np.isnan(observed[:, 0])]:
        axes.text(0, row, "nothing found in any group", va="center")
    axes.set_yticks(rows, names)
    axes.set_ylim(len(names) - 0.5, -0.5)
    figure.legend(loc="outside upper center", ncols=2)
    return figure
