"""A measure of the scans, such as their length, beside their conditions."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from neurolocus.plot.style import ACCENT, INK, ONE_COLUMN, Drawing, shorten, styled

_GOLDEN = 0.618


@styled
def measures_by_class(measures: Mapping[str, np.ndarray], classes: np.ndarray) -> Drawing:
    """A panel per measure, with a row of dots per class and a bar at its mean."""
    names = sorted(set(classes))
    figure = Figure(figsize=(ONE_COLUMN * len(measures), 0.7 + 0.4 * len(names)))
    panels = figure.subplots(1, len(measures), sharey=True, squeeze=False)[0]
    for axes, (label, values) in zip(panels, measures.items(), strict=True):
        for row, name in enumerate(names):
            own = values[(classes == name) & np.isfinite(values)]
            heights = row + 0.5 * ((np.arange(len(own)) * _GOLDEN + 0.5) % 1 - 0.5)
            axes.scatter(own, heights, s=7, color=ACCENT, alpha=0.6, linewidths=0)
            if len(own):
                axes.vlines(own.mean(), row - 0.35, row + 0.35, color=INK)
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        axes.locator_params(axis="x", integer=not np.nan_to_num(values % 1).any())
        axes.set_yticks(range(len(names)), [shorten(name) for name in names])
    return figure
