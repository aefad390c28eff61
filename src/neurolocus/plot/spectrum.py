"""The energy of signals over a graph's harmonics."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from neurolocus.plot.style import ACCENT, HIGHLIGHT, INK, TWO_COLUMNS, Drawing, styled


@styled
def split_spectrum(energy: np.ndarray, cutoff: int, bands: tuple[str, str]) -> Drawing:
    """Each harmonic's share of the energy, and the running total, coloured by band."""
    figure = Figure(figsize=(TWO_COLUMNS, 2.2))
    single, total = figure.subplots(1, 2)
    share, number = 100 * energy / energy.sum(), np.arange(1, len(energy) + 1)
    parts = zip((slice(cutoff), slice(cutoff, None)), (ACCENT, HIGHLIGHT), bands, strict=True)
    for part, colour, name in parts:
        single.plot(number[part], share[part], ".-", color=colour, markersize=2, linewidth=0.6)
        total.plot(number[part], share.cumsum()[part], ".-", color=colour, markersize=2, label=name)
    single.set(xlabel="Harmonic", ylabel="Energy (%)", yscale="log")
    single.yaxis.set_major_formatter("{x:g}")
    single.yaxis.set_minor_formatter(NullFormatter())
    if share.max() < 100 * share.min():
        single.locator_params(axis="y", subs=(1, 2, 5))
    total.set(xlabel="Harmonic", ylabel="Cumulative energy (%)", ylim=(0, 102))
    for axes in (single, total):
        axes.axvline(cutoff + 0.5, color=INK, linestyle="--", linewidth=0.6)
    total.legend(loc="lower right")
    return figure
