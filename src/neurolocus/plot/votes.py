"""In how many groups each region was found, for several methods."""

from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure

from neurolocus.plot.glass import draw_scores
from neurolocus.plot.style import INK, TWO_COLUMNS, Drawing, shorten, styled

_COLOURS = "YlGnBu"


def _scale(figure: Figure, groups: int, shrink: float, aspect: float) -> BoundaryNorm:
    """A step of colour per count, with its bar beside the figure's axes."""
    norm = BoundaryNorm(np.arange(groups + 2) - 0.5, mpl.colormaps[_COLOURS].N)
    figure.colorbar(
        ScalarMappable(norm, _COLOURS),
        ax=figure.axes,
        label="Groups",
        ticks=range(0, groups + 1, 1 + groups // 6),
        shrink=shrink,
        aspect=aspect,
        pad=0.01,
    ).minorticks_off()
    return norm


@styled
def votes_by_region(
    votes: Mapping[str, np.ndarray],
    groups: int,
    numbers: np.ndarray,
    networks: Sequence[str] | None,
) -> Drawing:
    """A strip per method, with the regions in order, or by network if there are networks."""
    figure = Figure(figsize=(TWO_COLUMNS, 1.0 + 0.25 * len(votes)))
    axes = figure.add_subplot()
    codes, names = pd.factorize(np.array(networks or [""] * len(numbers)))
    strips = np.array(list(votes.values()))[:, np.argsort(codes, kind="stable")]
    norm = _scale(figure, groups, 1, 4 + 2 * len(votes))
    axes.imshow(strips, cmap=_COLOURS, norm=norm, aspect="auto", interpolation="none")
    axes.set_yticks(range(len(votes)), list(votes))
    axes.hlines(np.arange(1, len(votes)) - 0.5, -0.5, len(numbers) - 0.5, "white", linewidth=2)
    axes.spines[:].set_visible(True)
    if networks is None:
        ticks = np.unique(np.linspace(0, len(numbers) - 1, 8).astype(int))
        axes.set_xticks(ticks, numbers[ticks])
        axes.set_xlabel("Region")
        return figure
    sizes = np.bincount(codes)
    shown = [shorten(name, 18) for name in names]
    middles = sizes.cumsum() - sizes / 2 - 0.5
    axes.set_xticks(middles, shown, rotation=35, ha="right", rotation_mode="anchor")
    axes.vlines(sizes.cumsum()[:-1] - 0.5, -0.5, len(votes) - 0.5, INK, linewidth=0.6)
    return figure


@styled
def votes_on_brain(votes: Mapping[str, np.ndarray], groups: int, xyz: np.ndarray) -> Drawing:
    """A glass brain per method, with the regions that any group found."""
    figure = Figure(figsize=(TWO_COLUMNS, 1.9 * len(votes)))
    rows = figure.subplots(len(votes), squeeze=False)[:, 0]
    norm = _scale(figure, groups, 0.7 / len(votes), 12)
    for axes, (method, counts) in zip(rows, votes.items(), strict=True):
        found = np.where(counts > 0, counts, np.nan)
        draw_scores(axes, xyz, found, norm, marked=counts > 0, colours=_COLOURS)
        axes.set_title(method, loc="left")
    return figure
