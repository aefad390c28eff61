"""Several titled maps of any space, on one colour scale."""

from collections.abc import Mapping

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from neurolocus.plot.style import DIVERGING, SEQUENTIAL, TWO_COLUMNS, Drawing, shorten, styled
from neurolocus.plot.views import View, view_of

__all__ = ["View", "brain_maps", "view_of"]

# Inches above and below each map, and for the colour bar.
_TITLE, _BELOW, _BAR = 0.19, 0.15, 0.45
_TALLEST = 1.3


@styled
def brain_maps(
    view: View,
    panels: Mapping[str, np.ndarray],
    *,
    label: str,
    columns: int | None = None,
    threshold: float = 0,
    limits: tuple[float, float] | None = None,
    signed: bool = True,
) -> Drawing:
    """A panel for each (location,) map, row by row, under its key as the title.

    Parameters
    ----------
    view
        From ``view_of(space)``. Its ``caption`` says what the panels show.
    threshold
        Values smaller than this, and NaN, are left uncoloured.
    limits
        The ends of the colour scale. By default it holds all but the most extreme values.
    signed
        Whether the scale diverges from zero; if not, it is sequential.
    """
    columns = columns or (2 if len(panels) > 1 and view.aspect < 6.5 else 1)
    rows = -(-len(panels) // columns)
    height = min(0.97 * TWO_COLUMNS / columns / view.aspect, _TALLEST)
    width, step = height * view.aspect, height + _TITLE + _BELOW
    size = np.array([TWO_COLUMNS, rows * step + _BAR])
    figure = Figure(figsize=size, layout="none")
    limits = limits or _limits(np.array(list(panels.values())), threshold, signed)
    scale = ScalarMappable(Normalize(*limits), DIVERGING if signed else SEQUENTIAL)
    for place, (title, values) in enumerate(panels.items()):
        row, column = divmod(place, columns)
        middle, top = (column + 0.5) * TWO_COLUMNS / columns, size[1] - row * step - _TITLE
        box = np.array([(middle - width / 2, top - height), (width, height)])
        view.draw(figure.add_axes((box / size).ravel()), values, scale, threshold)
        title = shorten(title, 110 // columns)
        figure.text(*(middle, top + 0.03) / size, title, ha="center", va="bottom")
    box = np.array([(TWO_COLUMNS / 2 - 1, _BAR - 0.11), (2, 0.07)])
    bar = figure.colorbar(scale, figure.add_axes((box / size).ravel()), orientation="horizontal")
    bar.set_label(label, labelpad=1)
    if threshold:
        bar.ax.axvspan(max(-threshold, limits[0]), threshold, color="0.8", linewidth=0)
    return figure


def _limits(values: np.ndarray, threshold: float, signed: bool) -> tuple[float, float]:
    values = values[np.isfinite(values)]
    if not values.size:
        return -1, 1
    if signed:
        limit = max(float(np.percentile(np.abs(values), 99.8)), 1.5 * threshold) or 1
        return -limit, limit
    low, high = np.percentile(values, [0.2, 99.8])
    return (low, high) if high > low else (low - 0.5, low + 0.5)
