"""Several titled maps of any space, on one colour scale."""

from collections.abc import Mapping

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from neurolocus.plot.panels import colour_key, panel_grid
from neurolocus.plot.style import DIVERGING, SEQUENTIAL, Drawing, styled
from neurolocus.plot.views import View, view_of

__all__ = ["View", "brain_maps", "view_of"]

_GAPS = (0.08, 0.15, 0.08, 0.19)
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
    width = _TALLEST * view.aspect
    figure, axes = panel_grid(list(panels), columns, width=width, aspect=view.aspect, margins=_GAPS)
    limits = limits or _limits(np.array(list(panels.values())), threshold, signed)
    scale = ScalarMappable(Normalize(*limits), DIVERGING if signed else SEQUENTIAL)
    for panel, values in zip(axes, panels.values(), strict=True):
        view.draw(panel, values, scale, threshold)
    key = colour_key(figure, scale, label)
    if threshold:
        key.axvspan(max(-threshold, limits[0]), threshold, color="0.8", linewidth=0)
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
