"""Recursive feature elimination (Guyon et al. 2002): refit an SVM, and drop its weakest edges."""

import numpy as np

from neurolocus.compute import Compute
from neurolocus.methods.edges.selection import EdgeSettings, Selection, top_of
from neurolocus.models.validation import class_shares
from neurolocus.stats.design import Design
from neurolocus.stats.relabelling import Labellings

_STEPS = 1000


class RFE:
    """Each step drops 0.1% of all edges. The score is an edge's rank, 1 for the best."""

    def __init__(
        self, values: np.ndarray, design: Design, settings: EdgeSettings, compute: Compute | None
    ) -> None:
        from neurolocus.models.elimination import Elimination

        self.keep, self.step = settings.keep(values.shape[1]), max(1, values.shape[1] // _STEPS)
        self.total_cost = settings.C * len(values)
        self.elimination = Elimination(values)

    def __call__(self, labellings: Labellings) -> list[Selection]:
        shares = class_shares(labellings.labels, labellings.weights)
        costs = self.total_cost * shares * (2 * labellings.labels - 1)
        orders = (self.elimination.order(row, self.keep, self.step) for row in costs)
        return [Selection(*top_of(order, self.keep)) for order in orders]
