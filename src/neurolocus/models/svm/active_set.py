"""An exact float64 active-set method for the problems that ADMM leaves open.

The dual is: minimise |X'b|^2 / 2 - y'b, with sum(b) = 0 and each b_i between 0 and y_i C_i. The
method keeps b feasible and a basis of scans that may move. It takes Newton steps on the basis,
drops a scan that meets a bound, and adds the scan that most violates the optimality conditions.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

#: The largest violation of the optimality conditions, in units of the margin.
TOLERANCE = 1e-9
#: Added to the Newton matrix, relative to its diagonal. Where the basis is linearly dependent
#: the step then runs along the flat direction to a bound. The gradient is not changed, so
#: neither is the solution.
_DAMPING = 1e-12
#: A dual this close to a bound, relative to the largest dual, is at the bound.
_AT_BOUND = 1e-10
_REORDER = {"reassoc", "contract"}


@njit(cache=True, nogil=True, error_model="numpy")
def finish(x: Array, costs: Array, duals: Array, max_steps: int) -> tuple[Array, NDArray[np.bool_]]:
    """Solve each row of `costs`, starting from that row of `duals`, which is overwritten.

    `x` is centred. Returns the intercepts, and which problems converged.
    """
    n_train, n_features = x.shape
    columns = np.empty((n_features, n_train))
    spread = 0.0
    for i in range(n_train):
        for k in range(n_features):
            columns[k, i] = x[i, k]
            spread += x[i, k] ** 2 / n_train
    capacity = min(n_train, n_features + 2)
    factor = np.empty((capacity, capacity))
    intercepts = np.zeros(len(costs))
    converged = np.zeros(len(costs), np.bool_)
    for p in range(len(costs)):
        _balance(costs[p], duals[p])
        intercepts[p], converged[p] = _solve(
            x, columns, spread if spread > 0 else 1.0, costs[p], duals[p], factor, max_steps
        )
    return intercepts, converged


@njit(cache=True, nogil=True, error_model="numpy")
def _balance(cost: Array, b: Array) -> None:
    """Make sum(b) = 0 within the box, moving scans off their bounds only if that is not enough."""
    excess = 0.0
    for i in range(len(b)):
        excess += b[i]
    for sweep in range(2):
        for i in range(len(b)):
            if b[i] != 0 and (b[i] != cost[i] or sweep == 1):
                moved = min(max(b[i] - excess, min(cost[i], 0.0)), max(cost[i], 0.0))
                excess -= b[i] - moved
                b[i] = moved


@njit(cache=True, nogil=True, error_model="numpy")
def _solve(
    x: Array, columns: Array, spread: float, cost: Array, b: Array, factor: Array, max_steps: int
) -> tuple[float, bool]:
    n_train, n_features = x.shape
    capacity = len(factor)
    basis = np.empty(capacity, np.intp)
    step, level = np.empty(capacity), np.empty(capacity)
    gap = np.empty(n_train)  # y - Xw: the intercept that would put each scan on its margin
    w = np.zeros(n_features)
    size = 0
    for i in range(n_train):
        _add_row(w, b[i], x, i, 0, n_features)
        if b[i] != 0 and b[i] != cost[i] and size < capacity - 1:
            _append(x, spread, factor, basis, size, i, step)
            size += 1

    intercept = 0.0
    for _ in range(max_steps):
        worst = 0.0
        for k in range(size):
            step[k] = np.sign(cost[basis[k]]) - _dot_row(x, basis[k], w) - intercept
            worst = max(worst, abs(step[k]))

        if worst > TOLERANCE / 2:
            # G step + shift = gradient, with the shift of the intercept keeping sum(step) = 0.
            for k in range(size):
                level[k] = 1.0
            _forward(factor, size, step)
            _forward(factor, size, level)
            along, norm = 0.0, 0.0
            for k in range(size):
                along += step[k] * level[k]
                norm += level[k] ** 2
            shift = along / norm
            for k in range(size):
                step[k] -= shift * level[k]
            _backward(factor, size, step)
            # Rounding must not move a lone scan, or let the sum drift.
            step[0] = 0.0
            for k in range(1, size):
                step[0] -= step[k]

            length, blocker, stop = 1.0, -1, 0.0
            for k in range(size):
                i = basis[k]
                limit = cost[i] if step[k] * cost[i] > 0 else 0.0
                if abs(limit - b[i]) < length * abs(step[k]):
                    length, blocker, stop = abs((limit - b[i]) / step[k]), k, limit
            for k in range(size):
                b[basis[k]] += length * step[k]
                _add_row(w, length * step[k], x, basis[k], 0, n_features)
            intercept += length * shift
            if blocker >= 0:
                b[basis[blocker]] = stop
                _remove(factor, basis, size, blocker)
                size -= 1
            continue

        largest = 0.0
        for i in range(n_train):
            gap[i] = np.sign(cost[i])
            largest = max(largest, abs(b[i]))
        for k in range(n_features):
            _add_row(gap, -w[k], columns, k, 0, n_train)
        # A dual that can rise needs intercept >= gap, and one that can fall intercept <= gap.
        low, high, rising, falling = -np.inf, np.inf, -1, -1
        for i in range(n_train):
            if gap[i] > low and max(cost[i], 0.0) - b[i] > _AT_BOUND * largest:
                low, rising = gap[i], i
            if gap[i] < high and b[i] - min(cost[i], 0.0) > _AT_BOUND * largest:
                high, falling = gap[i], i
        if low - high <= 2 * TOLERANCE:
            return (low + high) / 2, True
        if size == capacity:
            size -= 1
        entering = rising if low - intercept > intercept - high else falling
        _append(x, spread, factor, basis, size, entering, step)
        size += 1
    return intercept, False


@njit(cache=True, nogil=True, error_model="numpy")
def _append(
    x: Array, spread: float, factor: Array, basis: Indices, size: int, scan: int, work: Array
) -> None:
    """Add a scan to the basis, and a column to the upper Cholesky factor of its Newton matrix.

    The matrix is XX' + spread. The constant changes no step that sums to zero, and makes the
    matrix definite whenever the step is unique.
    """
    basis[size] = scan
    row = x[scan]
    for k in range(size + 1):
        work[k] = _dot_row(x, basis[k], row) + spread
    _forward(factor, size, work)
    floor = _DAMPING * work[size]
    for k in range(size):
        factor[k, size] = work[k]
        work[size] -= work[k] ** 2
    factor[size, size] = np.sqrt(max(work[size], floor))


@njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)
def _remove(factor: Array, basis: Indices, size: int, position: int) -> None:
    """Delete a scan's column, and rotate the factor back to triangular form."""
    for k in range(size):
        for j in range(np.uintp(max(position, k - 1)), np.uintp(size - 1)):
            factor[k, j] = factor[k, j + np.uintp(1)]
    for k in range(position, size - 1):
        basis[k] = basis[k + 1]
        radius = np.sqrt(factor[k, k] ** 2 + factor[k + 1, k] ** 2)
        cos, sin = factor[k, k] / radius, factor[k + 1, k] / radius
        for j in range(np.uintp(k), np.uintp(size - 1)):
            upper, lower = factor[k, j], factor[k + 1, j]
            factor[k, j] = cos * upper + sin * lower
            factor[k + 1, j] = cos * lower - sin * upper


@njit(cache=True, nogil=True, error_model="numpy")
def _forward(factor: Array, size: int, vector: Array) -> None:
    """Solve factor' result = vector in place."""
    for k in range(size):
        vector[k] /= factor[k, k]
        _add_row(vector, -vector[k], factor, k, k + 1, size)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=_REORDER)
def _backward(factor: Array, size: int, vector: Array) -> None:
    """Solve factor result = vector in place."""
    for k in range(size - 1, -1, -1):
        known = 0.0
        for j in range(np.uintp(k + 1), np.uintp(size)):
            known += factor[k, j] * vector[j]
        vector[k] = (vector[k] - known) / factor[k, k]


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _dot_row(matrix: Array, row: int, vector: Array) -> float:
    total = 0.0
    for j in range(len(vector)):
        total += matrix[row, j] * vector[j]
    return total


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _add_row(vector: Array, weight: float, matrix: Array, row: int, start: int, stop: int) -> None:
    # Unsigned indices spare numba's test for negative ones, which prevents vectorising.
    for j in range(np.uintp(start), np.uintp(stop)):
        vector[j] += weight * matrix[row, j]
