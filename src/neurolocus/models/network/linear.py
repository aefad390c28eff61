"""The linear baseline: one support vector machine, on more scans than can be copied.

Scans beyond the margin do not affect the solution. So libsvm gets the Gram matrix of a working
set, which grows by the scans that violate the margin until none does.
"""

from dataclasses import dataclass

import numpy as np

from neurolocus.compute.interrupts import stop_if_interrupted
from neurolocus.models.network.features import Features
from neurolocus.models.network.training import Examples

_FIRST_SET = 1024
_BLOCK = 512
_TOLERANCE = 1e-3  # libsvm's own.


@dataclass(frozen=True, eq=False)
class Hyperplane:
    features: Features
    weights: np.ndarray
    intercept: float

    def decisions(self, rows: np.ndarray) -> np.ndarray:
        blocks = (self.features.take(block) for block in self.features.blocks(rows))
        return np.concatenate([block @ self.weights for block in blocks]) + self.intercept


def fit_svm(features: Features, examples: Examples, C: float) -> Hyperplane:
    """A scan's cost is C times its share, scaled to a mean of one."""
    from sklearn.svm import SVC

    rows, signs = examples.rows, examples.signs
    costs = len(rows) * examples.shares
    # The first scans of both classes, in turn.
    turn = np.where(signs > 0, np.cumsum(signs > 0), np.cumsum(signs < 0))
    working, gram = np.argsort(turn, kind="stable")[:_FIRST_SET], np.empty((0, 0))
    while True:
        gram = _extended(gram, features, rows[working])
        svm = SVC(C=C, kernel="precomputed", tol=_TOLERANCE, cache_size=100, random_state=0)
        svm.fit(gram, signs[working], sample_weight=costs[working])
        duals, weights = svm.dual_coef_[0], np.zeros(features.width)
        for block in features.blocks(np.arange(len(duals))):
            weights += duals[block] @ features.take(rows[working[svm.support_[block]]])
        plane = Hyperplane(features, weights.astype(np.float32), float(svm.intercept_[0]))
        others = np.setdiff1d(np.arange(len(rows)), working)
        margins = signs[others] * plane.decisions(rows[others]) if len(others) else np.empty(0)
        violators = np.count_nonzero(margins < 1 - _TOLERANCE)
        if not violators:
            return plane
        worst = others[np.argsort(margins)[: min(violators, len(working) // 2 + 1)]]
        working = np.r_[working, worst]


def _extended(known: np.ndarray, features: Features, rows: np.ndarray) -> np.ndarray:
    """The Gram matrix of the rows, from that of the first ones."""
    gram = np.empty((len(rows), len(rows)), np.float32)
    gram[: len(known), : len(known)] = known
    for start in range(len(known), len(rows), _BLOCK):
        new = slice(start, start + _BLOCK)
        block = features.take(rows[new])
        gram[new, new] = block @ block.T
        for first in range(0, start, _BLOCK):
            old = slice(first, min(first + _BLOCK, start))
            gram[new, old] = block @ features.take(rows[old]).T
            gram[old, new] = gram[new, old].T
            stop_if_interrupted()
    return gram
