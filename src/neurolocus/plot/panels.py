"""Grids of equal panels. They are laid out by arithmetic, which stays quick with dozens of them."""

import textwrap
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure

from neurolocus.plot.style import TWO_COLUMNS, shorten

_KEY = 0.45


def panel_grid(
    titles: Sequence[str],
    columns: int,
    *,
    width: float,
    aspect: float = 1,
    margins: tuple[float, float, float, float] = (0.05, 0.05, 0.05, 0.2),
    indent: float = 0,
    polar: bool = False,
    key_rows: int = 1,
) -> tuple[Figure, list[Axes]]:
    """A titled panel for each title, row by row, above a strip that is left for a key.

    Panels are at most ``width`` inches wide. ``margins`` are the inches to the left of, below, to
    the right of and above each, and ``indent`` is further room on the left of the figure.
    """
    left, below, right, above = margins
    columns = min(columns, len(titles))
    rows = -(-len(titles) // columns)
    across = min(width + left + right, (TWO_COLUMNS - indent) / columns)
    panel = np.array([1, 1 / aspect]) * (across - left - right)
    down = panel[1] + below + above
    size = np.array(
        [max(columns * across + indent, 3.5), rows * down + _KEY + 0.15 * (key_rows - 1)]
    )
    figure, start = Figure(figsize=size, layout="none"), (size[0] - columns * across + indent) / 2
    for place, title in enumerate(titles):
        row, column = divmod(place, columns)
        corner = np.array([start + column * across + left, size[1] - (row + 1) * down + below])
        figure.add_axes(np.r_[corner / size, panel / size], polar=polar)
        middle = np.add(corner, (panel[0] / 2, panel[1] + above - 0.14)) / size
        figure.text(*middle, shorten(title, max(int(17 * across), 8)), ha="center")
    return figure, figure.axes


def colour_key(figure: Figure, scale: ScalarMappable, label: str, middle: float = 0.5) -> Axes:
    """A colour bar in the strip at the foot of the figure."""
    width, height = figure.get_size_inches()
    box = (middle - 0.9 / width, (_KEY - 0.11) / height, 1.8 / width, 0.07 / height)
    bar = figure.colorbar(scale, figure.add_axes(box), orientation="horizontal")
    bar.set_label(label, labelpad=1)
    return bar.ax


def legend_key(figure: Figure, axes: Axes, rows: int = 1) -> None:
    """The legend of one panel, in the strip at the foot of the figure."""
    handles, labels = axes.get_legend_handles_labels()
    columns = -(-len(labels) // rows)
    figure.legend(handles, labels, loc="lower center", ncols=columns, columnspacing=1.2)


def label_rows(axes: Sequence[Axes], labels: Sequence[str]) -> None:
    """Name each row on the left of its first panel."""
    for first, label in zip(axes[:: len(axes) // len(labels)], labels, strict=True):
        inches = first.get_position().height * first.figure.get_figheight()
        text = textwrap.fill(label, max(int(17 * inches), 8), max_lines=2, placeholder="…")
        first.text(
            -0.03, 0.5, text, rotation=90, ha="right", va="center", transform=first.transAxes
        )
