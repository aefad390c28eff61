"""The ridge regression that every ADMM step solves. It does not depend on the labels."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Ridge:
    """Ridge regression with a free intercept, as linear maps of a row of targets."""

    #: The penalty, which is also ADMM's.
    rho: float
    #: With many more scans than features, the targets are first multiplied by this thin matrix.
    reduce: Matrix | None
    #: From the (reduced) targets to the fitted values.
    hat: Matrix
    #: From the (reduced) targets to the predictions for the test scans.
    predict: Matrix


def ridge(train: Matrix, test: Matrix, typical_cost: float) -> Ridge:
    """Set up the regression, for features centred on the training mean."""
    n_train, n_features = train.shape
    wide = n_features >= n_train
    gram = train @ train.T if wide else train.T @ train
    rho = _penalty(gram, n_train, n_features, typical_cost)
    identity = np.eye(len(gram))
    # root' root = (gram + rho I)^-1
    root = _invert_lower(np.linalg.cholesky(gram + rho * identity))

    # With centred features the intercept is the mean target, which adds 1 / n to every entry.
    mean = 1 / n_train
    if wide:
        inverse = root.T @ root
        hat = identity - rho * inverse + mean
        return Ridge(rho, None, hat, inverse @ (train @ test.T) + mean)

    # Whitened features and a constant: both maps are products of these.
    thin, thin_test = (
        np.column_stack([x @ root.T, np.full(len(x), np.sqrt(mean))]) for x in (train, test)
    )
    if 2 * n_features < n_train:
        return Ridge(rho, thin, thin.T, thin_test.T)
    return Ridge(rho, None, thin @ thin.T, thin @ thin_test.T)


def _penalty(gram: Matrix, n_train: int, n_features: int, cost: float) -> float:
    """A penalty that suits the scale of K and C. It affects the speed, not the solution.

    The constants were fitted to step counts on real and simulated connectomes. Every term grows
    as K does when C shrinks in proportion, which leaves the problem the same.
    """
    trace = gram.trace()
    # K's mean eigenvalue, less the few dominant ones that make up most of its Frobenius norm.
    bulk = max(trace - np.linalg.norm(gram), 0.0) / n_train
    # rho C is the width of the box in units of the margin, and should stay near 1.
    soft_margin = min(max(np.sqrt(bulk * cost), 0.5), 3.0) / cost
    # With this many features most labellings are separable, and a large C stops mattering.
    ratio = n_features / n_train
    hard_margin = 0.1 * bulk * min(ratio, 2.0) if ratio >= 0.5 else 0.0
    well_conditioned = 1e-9 * trace
    return float(max(soft_margin, hard_margin, well_conditioned))


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _invert_lower(lower: NDArray) -> Matrix:
    """Invert a lower triangular matrix, without the general solve that NumPy would use."""
    inverse = np.zeros(lower.shape)
    row = np.empty(len(lower))
    for i in range(len(lower)):
        row[:] = 0.0
        row[i] = 1.0
        for k in range(i):
            weight = lower[i, k]
            # Past the diagonal the entries are zero; whole vectors spare a scalar remainder.
            for j in range(min((k | 31) + 1, len(row))):
                row[j] -= weight * inverse[k, j]
        scale = 1 / lower[i, i]
        for j in range(i + 1):
            inverse[i, j] = row[j] * scale
    return inverse
