"""The look of every figure: journal widths, small type, colours that survive colour blindness."""

import functools
import io
import warnings
from collections.abc import Callable, Sequence
from typing import ParamSpec, TypeAlias

import matplotlib as mpl
import matplotlib.style
from matplotlib.figure import Figure

Drawing: TypeAlias = Figure
P = ParamSpec("P")

ONE_COLUMN, TWO_COLUMNS = 3.5, 7.2
"""Widths in inches."""

SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
INK, MUTED, ACCENT, HIGHLIGHT = "#1c2430", "#b4bcc6", "#0072b2", "#d55e00"
# Okabe and Ito's palette, continued with colours from Paul Tol's.
CATEGORIES = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#332288", "#f0e442"),
    *("#882255", "#999933", "#44aa99", "#aa4499", "#117733", "#ddcc77", "#661100", "#6699cc"),
    *("#cc6677", "#333333"),
)

_STYLE = [
    "default",
    {
        "font.size": 7,
        "axes.titlesize": 8,
        "axes.linewidth": 0.6,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": mpl.cycler(color=CATEGORIES),
        "xtick.major.width": 0.6,
        "ytick.major.width": 0.6,
        "lines.linewidth": 1.0,
        "legend.frameon": False,
        "figure.constrained_layout.use": True,
        "savefig.dpi": 300,
        "text.parse_math": False,  # A dollar sign in a user's label is a dollar sign.
        "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
        "svg.fonttype": "none",  # Text stays editable.
        "svg.hashsalt": "neurolocus",
    },
]


def styled(draw: Callable[P, Drawing]) -> Callable[P, Drawing]:
    """Draw in our style, whatever the user's own matplotlib settings, and leave those alone."""

    @functools.wraps(draw)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Drawing:
        with matplotlib.style.context(_STYLE):
            return draw(*args, **kwargs)

    return wrapper


def export(drawing: Drawing, suffix: str) -> bytes:
    """The figure as ``svg`` or ``png``; the same bytes each time."""
    buffer = io.BytesIO()
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        drawing.savefig(buffer, format=suffix, metadata={"Date": None})
    # The layout is settled now, and working it out again would double the time of the next format.
    drawing.set_layout_engine("none")
    return buffer.getvalue()


def category_colours(labels: Sequence[str]) -> dict[str, str]:
    """A colour for each distinct label, in order of first appearance; grey for ``none``."""
    named = [label for label in dict.fromkeys(labels) if label != "none"]
    colours = {label: CATEGORIES[i % len(CATEGORIES)] for i, label in enumerate(named)}
    return colours | ({"none": MUTED} if "none" in labels else {})


def shorten(label: str, longest: int = 24) -> str:
    """Cut the middle of a long label: its ends are what tell it from its neighbours."""
    half = (longest - 1) // 2
    return label if len(label) <= longest else f"{label[:half]}…{label[-half:]}"
