"""Recursive feature elimination with a linear SVM, at the cost of a few single fits.

Dropping the features of least weight barely moves the solution, which gives three savings:

- The Gram matrix is downdated, not rebuilt.
- While the same scans lie on the margin, the duals solve a linear system, and an earlier inverse
  refines them. The exact solver of ``svm`` is called only when that is no longer optimal.
- A weight is x'b, so it moves by at most |x| |db|. Only features that this bound cannot keep out
  of the next few to go are weighed again.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from neurolocus.errors import ConvergenceError
from neurolocus.models.svm.active_set import finish

#: In units of the margin. libsvm stops at 1e-3.
_TOLERANCE = 1e-7
#: An inverse that needs more than half as many refinements is renewed.
_REFINEMENTS = 16
#: All features are weighed again once the bound is this wide against a typical weight.
_STALE = 0.1
_PIVOTS_PER_SCAN = 200
_BLOCK = 4096
_REORDER = {"reassoc", "contract"}


class _Pool(NamedTuple):
    """``order[:gone]`` lists the dropped features; the other arrays describe the rest of it."""

    order: np.ndarray
    sizes: np.ndarray
    """|weight| / norm under the duals ``weighed``."""
    norms: np.ndarray
    weighed: np.ndarray


class Elimination:
    """Holds what does not depend on the labels. ``order`` may be called from several threads."""

    def __init__(self, values: np.ndarray) -> None:
        self.rows = np.empty((values.shape[1], len(values)), np.float32)
        self.gram = np.zeros((len(values), len(values)))
        self.norms = np.empty(len(self.rows), np.float32)
        for start in range(0, len(self.rows), _BLOCK):
            part = slice(start, start + _BLOCK)
            self.rows[part] = (values[:, part] - values[:, part].mean(axis=0, dtype=float)).T
            block = self.rows[part].astype(float)
            self.gram += block.T @ block
            self.norms[part] = np.maximum(np.linalg.norm(block, axis=1), 1e-30)

    def order(self, costs: np.ndarray, keep: int, step: int) -> np.ndarray:
        """The features in the order in which they go; the last ``keep`` by their final weight.

        ``costs`` is y_i C_i for each scan.
        """
        n_features, n_scans = self.rows.shape
        gram, duals = self.gram.copy(), np.zeros(n_scans)
        sizes = np.zeros(n_features, np.float32)
        pool = _Pool(np.arange(n_features), sizes, self.norms.copy(), np.zeros(n_scans))
        jitter = 1e-11 * (gram.trace() / n_scans or 1.0)
        gone, optimal = 0, False
        while not (optimal and gone == n_features - keep):
            if not optimal:
                _solve(gram, jitter, costs, duals)
            free = np.flatnonzero((duals != 0) & (duals != costs))
            inverse = _newton_inverse(gram, jitter, free)
            gone, optimal = _follow(
                self.rows, gram, costs, duals, free, inverse, pool, gone, keep, step
            )
        kept = pool.order[gone:]
        kept[:] = kept[np.argsort(np.abs(self.rows[kept] @ duals), kind="stable")]
        return pool.order


def _solve(gram: np.ndarray, jitter: float, costs: np.ndarray, duals: np.ndarray) -> None:
    """Take the duals to the optimum. Any square root of the Gram matrix serves as features."""
    root = np.linalg.cholesky(gram + jitter * np.eye(len(gram)))
    _, intercepts = finish(root, costs[None], duals[None], _PIVOTS_PER_SCAN * len(gram))
    if not np.isfinite(intercepts[0]):
        raise ConvergenceError(
            f"The support vector machine did not converge with C up to {np.abs(costs).max():.3g}. "
            "Lower C or scale the features down."
        )


def _newton_inverse(gram: np.ndarray, jitter: float, free: np.ndarray) -> np.ndarray:
    """Maps the free scans' margin errors to the step that sums to zero and levels them."""
    if not len(free):
        return np.zeros((0, 0))
    own = gram[np.ix_(free, free)]
    inverse = np.linalg.inv(own + own.trace() / len(free) ** 2 + jitter * np.eye(len(free)))
    sums = inverse.sum(axis=0)
    return inverse - np.outer(sums, sums / sums.sum())


@njit(cache=True, nogil=True, error_model="numpy")
def _follow(
    rows: np.ndarray,
    gram: np.ndarray,
    costs: np.ndarray,
    duals: np.ndarray,
    free: np.ndarray,
    inverse: np.ndarray,
    pool: _Pool,
    gone: int,
    keep: int,
    step: int,
) -> tuple[int, bool]:
    """Drop features while ``inverse`` keeps the duals optimal, and say whether they still are."""
    while gone < len(rows) - keep:
        count = min(step, len(rows) - keep - gone)
        _bring_forward_weakest(rows, duals, pool, gone, count)
        dropped = np.empty((count, len(gram)))
        for k in range(count):
            for i in range(len(gram)):
                dropped[k, i] = rows[pool.order[gone + k], i]
        loss = dropped.T @ dropped
        for i in range(len(gram)):
            for j in range(len(gram)):
                gram[i, j] -= loss[i, j]
        gone += count
        optimal, refinements = _refine(gram, costs, duals, free, inverse)
        if not optimal or refinements > _REFINEMENTS // 2:
            return gone, optimal
    return gone, True


@njit(nogil=True, error_model="numpy")
def _refine(
    gram: np.ndarray, costs: np.ndarray, duals: np.ndarray, free: np.ndarray, inverse: np.ndarray
) -> tuple[bool, int]:
    """Move the free duals within their bounds; say whether that reached the optimum, and when."""
    errors = np.empty(len(free))
    for refinement in range(_REFINEMENTS):
        gaps = gram @ duals
        # Optimal means that one intercept suits every dual that could rise, and that could fall.
        low, high = -np.inf, np.inf
        for i in range(len(duals)):
            gaps[i] = np.sign(costs[i]) - gaps[i]
            if duals[i] < max(costs[i], 0.0):
                low = max(low, gaps[i])
            if duals[i] > min(costs[i], 0.0):
                high = min(high, gaps[i])
        if low - high <= _TOLERANCE:
            return True, refinement
        if len(free) < 2:
            break
        for k in range(len(free)):
            errors[k] = gaps[free[k]] - gaps[free[0]]
        change = inverse @ errors
        for k in range(len(free)):
            if not 0 < (duals[free[k]] + change[k]) / costs[free[k]] < 1:
                return False, refinement
        for k in range(len(free)):
            duals[free[k]] += change[k]
    return False, _REFINEMENTS


@njit(nogil=True, fastmath=_REORDER)
def _weight(rows: np.ndarray, feature: int, duals: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(duals)):
        total += rows[feature, i] * duals[i]
    return abs(total)


@njit(nogil=True, error_model="numpy")
def _bring_forward_weakest(
    rows: np.ndarray, duals: np.ndarray, pool: _Pool, gone: int, count: int
) -> None:
    """Move the ``count`` features of least weight to the front of the rest, the least first."""
    order, sizes, norms = pool.order[gone:], pool.sizes[gone:], pool.norms[gone:]
    single = duals.astype(np.float32)
    # duals = scale * weighed + a remainder, whose length is the drift.
    scale = abs(duals @ pool.weighed) / max(pool.weighed @ pool.weighed, 1e-300)
    drift = np.sqrt(np.sum((duals - scale * pool.weighed) ** 2))
    if drift * np.sqrt(len(duals)) >= _STALE * np.sqrt(duals @ duals):
        for k in range(len(order)):
            sizes[k] = _weight(rows, order[k], single) / norms[k]
        pool.weighed[:] = duals
        scale, drift = 1.0, 0.0
    least, places = np.full(count, np.inf), np.zeros(count, np.intp)
    for k in range(len(order)):
        if (scale * sizes[k] - drift) * norms[k] < least[-1]:
            weight, slot = _weight(rows, order[k], single), count - 1
            if weight < least[slot]:
                while slot and least[slot - 1] > weight:
                    least[slot], places[slot] = least[slot - 1], places[slot - 1]
                    slot -= 1
                least[slot], places[slot] = weight, k
    for slot in range(count):
        k = places[slot]
        while k < slot:  # An earlier swap moved it.
            k = places[k]
        order[slot], order[k] = order[k], order[slot]
        sizes[slot], sizes[k] = sizes[k], sizes[slot]
        norms[slot], norms[k] = norms[k], norms[slot]
        places[slot] = k
