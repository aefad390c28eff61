"""What each scan had left after cleaning."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from neurolocus.plot.style import ACCENT, TWO_COLUMNS, Drawing, category_colours, shorten, styled

_MOST_LABELS = 40


@styled
def per_scan(
    measures: Mapping[str, np.ndarray], subjects: Sequence[str], groups: Sequence[str] | None = None
) -> Drawing:
    """A row per measure, with a dot for each scan above its subject, coloured by group."""
    figure = Figure(figsize=(TWO_COLUMNS, 0.6 + 1.15 * len(measures)))
    rows = figure.subplots(len(measures), sharex=True, squeeze=False)[:, 0]
    places = {name: place for place, name in enumerate(dict.fromkeys(subjects))}
    x = np.array([places[subject] for subject in subjects], dtype=float)
    colours = category_colours(groups) if groups else {"": ACCENT}
    area = float(np.clip(1500 / len(x), 3, 16))
    for axes, (label, values) in zip(rows, measures.items(), strict=True):
        for number, (group, colour) in enumerate(colours.items()):
            own = np.asarray(groups or [""] * len(x)) == group
            beside = 0.6 * ((number + 0.5) / len(colours) - 0.5)
            name = shorten(group) if axes is rows[0] else None
            axes.scatter(x[own] + beside, values[own], area, colour, linewidths=0, label=name)
        axes.set(ylabel=label, ylim=(0, 1.1 * np.nanmax(values) or 1))
    shown = list(places)[:: -(-len(places) // _MOST_LABELS)]
    names = [shorten(name, 12) for name in shown]
    upright = sum(map(len, names)) + len(names) > 100
    rows[-1].set_xticks([places[name] for name in shown], names, rotation=90 * upright)
    rows[-1].set(xlabel="Subject", xlim=(-0.7, len(places) - 0.3))
    figure.align_ylabels()
    if groups:
        figure.legend(loc="outside upper right", ncols=min(len(colours), 6), handletextpad=0.1)
    return figure
