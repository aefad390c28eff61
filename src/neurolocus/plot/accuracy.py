"""Cross-validated scores: of several models, and over the number of features."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, ScalarFormatter

from neurolocus.plot.style import ACCENT, HIGHLIGHT, INK, MUTED, ONE_COLUMN, Drawing, styled


@styled
def scores_from_chance(scores: Mapping[str, np.ndarray], chance: float, *, label: str) -> Drawing:
    """A bar from chance to each model's mean score, and a dot for each of its repeats."""
    figure = Figure(figsize=(1.3 * ONE_COLUMN, 0.75 + 0.22 * len(scores)))
    axes = figure.add_subplot(xlabel=label)
    axes.use_sticky_edges = False
    for name, own in scores.items():
        axes.barh(name, own.mean() - chance, 0.6, chance, color=MUTED)
        axes.plot(own, [name] * len(own), "o", markersize=2.5, color=ACCENT, alpha=0.7)
    axes.axvline(chance, color=INK, linestyle=":", label="Chance")
    axes.invert_yaxis()
    low, high = axes.get_xlim()
    axes.set_xlim(min(low, chance - 0.03 * (high - low)), high)
    figure.legend(loc="outside upper right")
    return figure


@styled
def scores_by_size(
    sizes: np.ndarray, scores: np.ndarray, chosen: int, *, x: str, y: str
) -> Drawing:
    """A curve over a logarithmic axis, with a line at the ``chosen`` size."""
    figure = Figure(figsize=(ONE_COLUMN, 2.0))
    axes = figure.add_subplot(xlabel=x, ylabel=y, xscale="log")
    axes.plot(sizes, scores, "o-", markersize=2.5, color=ACCENT)
    axes.axvline(chosen, color=HIGHLIGHT, linestyle="--", label=f"Cut-off: {chosen}")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    figure.legend(loc="outside upper right")
    return figure
