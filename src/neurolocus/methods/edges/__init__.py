"""Methods that judge single edges, behind one call.

    require_design("rfe", design)      # before the long work
    selection = select_edges("rfe", connectomes.values, design)
    selection.score, selection.selected

``SELECTORS`` choose edges from the data and the labels alone. ``TESTS`` need relabellings too.
"""

from collections.abc import Callable

import numpy as np

from neurolocus.compute import Compute
from neurolocus.errors import InputError, listing, require_choice
from neurolocus.methods.edges.cpm import CPM
from neurolocus.methods.edges.haufe import Haufe
from neurolocus.methods.edges.nbs import nbs
from neurolocus.methods.edges.ncfs import NCFS
from neurolocus.methods.edges.rfe import RFE
from neurolocus.methods.edges.selection import EdgeSettings, Selection, Selector
from neurolocus.methods.edges.ttest import ttest
from neurolocus.stats.design import Design
from neurolocus.stats.relabelled_t import RelabelledT
from neurolocus.stats.relabelling import relabel

__all__ = ["METHODS", "EdgeSettings", "Selection", "require_design", "select_edges"]

SELECTORS: dict[str, Callable[[np.ndarray, Design, EdgeSettings, Compute | None], Selector]] = {
    "rfe": RFE,
    "ncfs": NCFS,
    "cpm": CPM,
    "haufe": Haufe,
}
TESTS = {"ttest": ttest, "nbs": nbs}
METHODS = (*SELECTORS, *TESTS)
FOR_CLASSES = ("rfe", "ncfs")
"""The methods that cannot take a continuous target."""

_DEFAULTS = EdgeSettings()


def require_design(method: str, design: Design) -> None:
    """Refuse a design on which the method cannot run."""
    require_choice("method", method, METHODS)
    if len(design.classes) > 2:
        raise InputError(
            f"The edge methods compare two classes, and '{design.target}' has "
            f"{listing(design.classes)}. Choose two with --classes."
        )
    if design.continuous and method in FOR_CLASSES:
        raise InputError(
            f"{method} tells two classes apart, and '{design.target}' is continuous. Leave the "
            "method out, or choose two values with --classes."
        )
    if design.n_families < 2 or RelabelledT(design).df < 1:
        raise InputError(
            f"{len(design.subjects)} subjects in {design.n_families} families are too few to test "
            f"edges against '{design.target}'. Add subjects."
        )


def select_edges(
    method: str,
    values: np.ndarray,
    design: Design,
    settings: EdgeSettings = _DEFAULTS,
    *,
    permutations: int = 1000,
    seed: int = 0,
    compute: Compute | None = None,
) -> Selection:
    """Run one method on ``Connectomes.values``. Only ``TESTS`` use the permutations and the seed.

    Leave ``compute`` out inside an item of ``Compute.map``. The result is the same without it.
    """
    require_design(method, design)
    labellings = relabel(design, permutations * (method in TESTS), np.random.default_rng(seed))
    if method in TESTS:
        return TESTS[method](values, design, labellings, settings, compute)
    return SELECTORS[method](values, design, settings, compute)(labellings)[0]
