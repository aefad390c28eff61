"""Two conditions side by side: as clouds of points, as linked dots, and as distributions."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from neurolocus.plot.style import ACCENT, HIGHLIGHT, INK, MUTED, TWO_COLUMNS, Drawing, styled

Pair = tuple[np.ndarray, np.ndarray]
_COLOURS = (HIGHLIGHT, ACCENT)


def _row(count: int, height: float, *, share: bool) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(TWO_COLUMNS * min(1, 0.1 + count / 3.4), height))
    return figure, figure.subplots(1, count, sharex=share, sharey=share, squeeze=False)[0]


@styled
def clouds(panels: Mapping[str, Pair], *, labels: tuple[str, str]) -> Drawing:
    """A scatter plot per panel, with the line of equality and the share of points above it."""
    figure, row = _row(len(panels), 2.4 if len(panels) < 4 else 2.1, share=True)
    for axes, (title, (x, y)) in zip(row, panels.items(), strict=True):
        known = ~np.isnan(x + y)
        count = max(known.sum(), 1)
        look = {"s": np.clip(1500 / count, 0.6, 12), "alpha": np.clip(40 / count**0.5, 0.15, 0.7)}
        axes.scatter(x, y, color=ACCENT, linewidths=0, rasterized=True, **look)
        axes.axline((0, 0), slope=1, color=INK, linewidth=0.6, linestyle="--")
        axes.set(xlabel=labels[0], title=f"{title}\n{np.sum(y > x) / count:.0%} above the line")
    ends = (*row[0].get_xlim(), *row[0].get_ylim())
    row[0].set(xlim=(min(ends), max(ends)), ylim=(min(ends), max(ends)), ylabel=labels[1])
    return figure


@styled
def linked_dots(
    panels: Mapping[str, Pair], *, names: Sequence[str], chance: Mapping[str, float]
) -> Drawing:
    """A line per person from the first condition to the second, and a thick one for the mean."""
    figure, row = _row(len(panels), 2.3, share=False)
    for axes, (label, pair) in zip(row, panels.items(), strict=True):
        axes.plot([0, 1], np.array(pair), color=MUTED, linewidth=0.6, marker="o", markersize=2)
        axes.plot([0, 1], np.mean(pair, axis=1), color=ACCENT, linewidth=2, marker="o")
        if label in chance:
            axes.axhline(chance[label], color=INK, linewidth=0.6, linestyle=":")
        axes.set(ylabel=label, xlim=(-0.4, 1.4))
        axes.set_xticks([0, 1], names)
    return figure


@styled
def split_violins(
    panels: Mapping[str, Mapping[str, Sequence[np.ndarray]]], *, names: Sequence[str], label: str
) -> Drawing:
    """In each panel a violin per key, a side for each of the ``names``, with its quartiles."""
    figure = Figure(figsize=(TWO_COLUMNS * min(1, 0.2 + sum(map(len, panels.values())) / 7), 2.5))
    widths = [len(violins) for violins in panels.values()]
    row = figure.subplots(1, len(panels), sharey=True, squeeze=False, width_ratios=widths)[0]
    for axes, (title, violins) in zip(row, panels.items(), strict=True):
        for place, samples in enumerate(violins.values()):
            for sample, side, colour in zip(samples, ("low", "high"), _COLOURS, strict=False):
                values = sample[~np.isnan(sample)]
                if len(np.unique(values)) < 3:
                    axes.plot(np.full(len(values), place), values, "o", color=colour, markersize=4)
                    continue
                drawn = axes.violinplot(
                    values,
                    [place],
                    widths=0.9,
                    side=side if len(samples) == 2 else "both",
                    quantiles=[0.25, 0.5, 0.75],
                    showextrema=False,
                )
                drawn["bodies"][0].set(facecolor=colour, alpha=0.65)
                drawn["cquantiles"].set(color=INK, linewidth=0.6, linestyle="--")
        axes.set(title=title, xlim=(-0.6, len(violins) - 0.4))
        axes.set_xticks(range(len(violins)), violins)
    row[0].set_ylabel(label)
    handles = [Patch(color=c, alpha=0.65, label=n) for c, n in zip(_COLOURS, names, strict=False)]
    figure.legend(handles=handles, loc="outside lower center", ncols=2)
    return figure


@styled
def similarity_matrices(panels: Mapping[str, np.ndarray], *, label: str) -> Drawing:
    """Subject x subject matrices without their diagonals, each on its own scale."""
    figure = Figure(figsize=(TWO_COLUMNS * len(panels) / 4, 2.15))
    row = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, matrix) in zip(row, panels.items(), strict=True):
        image = axes.imshow(np.where(np.eye(len(matrix)), np.nan, matrix), interpolation="none")
        axes.set(title=title, xticks=[], yticks=[], ylabel="Subjects" * (axes is row[0]))
        axes.spines[:].set_visible(False)
        bar = figure.colorbar(image, location="bottom", label=label, shrink=0.8, pad=0.03)
        bar.ax.locator_params(nbins=3)
    return figure
