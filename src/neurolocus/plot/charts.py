"""Plain charts: a null distribution, scores by region, and a matrix."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from neurolocus.plot.style import (
    ACCENT,
    DIVERGING,
    HIGHLIGHT,
    INK,
    MUTED,
    ONE_COLUMN,
    TWO_COLUMNS,
    Drawing,
    category_colours,
    shorten,
    styled,
)


@styled
def null_distribution(
    null: np.ndarray,
    observed: np.ndarray,
    *,
    label: str,
    names: tuple[str, str],
    threshold: float | None = None,
) -> Drawing:
    """A histogram of ``null`` above a tick for each observed score; ``names`` says what each is."""
    figure = Figure(figsize=(1.4 * ONE_COLUMN, 2.2))
    top, rug = figure.subplots(2, sharex=True, height_ratios=(6, 1))
    null = null[np.isfinite(null)]
    top.hist(null, bins=int(np.clip(len(np.unique(null)) // 4, 5, 30)), color=MUTED, label=names[0])
    rug.vlines(observed, 0, 1, color=ACCENT, linewidth=0.6, alpha=0.7, label=names[1])
    if threshold is not None:
        top.axvline(threshold, color=HIGHLIGHT, linestyle="--", label="Threshold")
        rug.axvline(threshold, color=HIGHLIGHT, linestyle="--")
    top.set_ylabel("Relabellings")
    top.tick_params(bottom=False)
    rug.set(xlabel=label, yticks=[])
    rug.spines["left"].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, columnspacing=1.2, handlelength=1.5)
    return figure


@styled
def scores_by_region(
    numbers: np.ndarray,
    scores: np.ndarray,
    *,
    label: str,
    networks: Sequence[str] | None = None,
    lines: Mapping[str, float] | None = None,
    axis: str = "Region",
) -> Drawing:
    """A dot per region, grouped by network if there are networks, with named horizontal lines."""
    figure = Figure(figsize=(TWO_COLUMNS, 2.2))
    axes = figure.add_subplot(ylabel=label)
    area = float(np.clip(2400 / len(scores), 3, 14))
    if networks is None:
        axes.scatter(numbers, scores, s=area, color=ACCENT, linewidths=0)
        axes.set_xlabel(axis)
        axes.locator_params(axis="x", integer=True)
    else:
        colours, middles, start = category_colours(networks), [], 0.0
        for network, colour in colours.items():
            own = scores[np.asarray(networks) == network]
            width = max(len(own), len(scores) / 40)
            x = start + (np.arange(len(own)) + 0.5) * width / len(own)
            axes.scatter(x, own, s=area, color=colour, linewidths=0)
            middles.append(start + width / 2)
            start += width + len(scores) / 60
        names = [shorten(network, 18) for network in colours]
        axes.set_xticks(middles, names, rotation=35, ha="right", rotation_mode="anchor")
    for (name, height), style in zip((lines or {}).items(), ("--", ":", "-."), strict=False):
        axes.axhline(height, color=INK, linestyle=style, linewidth=0.7, label=name)
    if lines:
        figure.legend(loc="outside upper right", ncols=len(lines))
    axes.margins(x=0.01)
    return figure


@styled
def matrices(
    panels: Mapping[str, np.ndarray], *, label: str, networks: Sequence[str] | None = None
) -> Drawing:
    """Titled region x region matrices on one diverging scale, sorted by network if given."""
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    width = TWO_COLUMNS if columns > 1 else 1.2 * ONE_COLUMN
    figure = Figure(figsize=(width, rows * (width - 1.4) / columns + 0.7))
    stack = np.array(list(panels.values()))
    n = stack.shape[1]
    limit = np.nanpercentile(np.abs(stack), 99) or 1
    names = list(dict.fromkeys(networks or []))
    codes = np.array([names.index(network) for network in networks or []] or np.zeros(n, int))
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    for place, (title, matrix) in enumerate(zip(panels, stack, strict=True)):
        axes = figure.add_subplot(rows, columns, place + 1, title=shorten(title, 40))
        image = axes.imshow(
            matrix[np.ix_(order, order)],
            cmap=DIVERGING,
            vmin=-limit,
            vmax=limit,
            extent=(0.5, n + 0.5, n + 0.5, 0.5),
            interpolation="none",
        )
        axes.spines[:].set_visible(True)
        if names:
            # A network too thin for its name goes without.
            wide = sizes > n * columns / 60
            middles = (sizes.cumsum() - sizes / 2 + 0.5)[wide]
            shown = [shorten(name, 14) for name in np.array(names)[wide]]
            axes.set_xticks(middles, shown, rotation=90, fontsize=5.5)
            axes.set_yticks(middles, shown, fontsize=5.5)
            axes.tick_params(length=0, labelleft=place % columns == 0)
            for border in sizes.cumsum()[:-1] + 0.5:
                axes.axhline(border, color=INK, linewidth=0.3)
                axes.axvline(border, color=INK, linewidth=0.3)
    figure.colorbar(image, ax=figure.axes, label=label, shrink=0.8 / rows, pad=0.02)
    return figure
