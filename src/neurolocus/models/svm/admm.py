"""ADMM on the dual problems in float32: a matrix product, then one element-wise step.

With b = y * alpha the dual is: minimise b'Kb / 2 - y'b, with sum(b) = 0 and each b_i between 0
and y_i C_i. Duals are held multiplied by rho, which puts everything in units of the margin:

    z = clip(v)                  between 0 and bound = rho y C
    target = 2z - v + y
    fitted = target @ hat        a ridge regression, the same for every labelling
    error = z - v + y - fitted   how far the regression's own dual is from z
    v += relaxation * error

The residual, |error|, never grows. If it goes on shrinking at its latest rate, the steps still to
come add up to residual / (1 - rate): the remainder. A problem is settled when its remainder is
too small to change the sign of any wanted decision.

A few problems iterate at a time, one per row (slot) of arrays that stay in cache. When one
stops, the next takes its slot.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from neurolocus.models.svm.product import ROWS, multiply, pack, padded_zeros
from neurolocus.models.svm.ridge import Matrix, Ridge

Floats = NDArray[np.float32]

#: A decision feels only the part of the error that lies along one scan, so it is expected to move
#: by at most this times remainder / sqrt(n_train). Calibrated against the exact method.
_SENSITIVITY = 3.4
#: The factor on that where scans are left out. Their duals reach zero only in the limit, and until
#: then each pulls directly on its own decision.
_LEFT_OUT = 3.0
#: The length of a column of `Ridge.predict` up to which the sensitivity holds.
_USUAL_GAIN = 2.0
#: How many remainders the free duals must be from their bounds. If all of them were to end on a
#: bound, ADMM's intercept is anywhere in an interval and not, as libsvm's is, in the middle.
_CLEARANCE = 1.5
#: Rounding error of a step, relative to |target|.
_ROUNDING = 1e-6
#: The remainder at which a problem's decisions are first computed.
_FIRST_CHECK = 0.2
_RELAXATION = np.float32(1.7)
_SLOTS = 4 * ROWS
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_REORDER = {"reassoc", "contract"}


class Operator(NamedTuple):
    """What the iteration needs to know of the features."""

    #: `Ridge`'s matrices, packed. `reduce` has no panels where there is none.
    reduce: Floats
    hat: Floats
    predict: Floats
    #: K_ii / rho.
    stiffness: Floats
    #: How much more than usual the decisions amplify an error, as those of outlying scans do.
    reach: float
    #: An upper bound on the rank of K.
    rank: int


def operator(train: Matrix, ridge: Ridge) -> Operator:
    """Lay a regression out for `iterate`."""
    hat, predict = (pack(np.ascontiguousarray(matrix)) for matrix in (ridge.hat, ridge.predict))
    gain = np.linalg.norm(ridge.predict, axis=0).max()
    return Operator(
        reduce=hat[:0] if ridge.reduce is None else pack(ridge.reduce),
        hat=hat,
        predict=predict,
        stiffness=(np.vecdot(train, train) / ridge.rho).astype(np.float32),
        reach=max(float(gain) / _USUAL_GAIN, 1.0),
        rank=min(train.shape),
    )


@njit(cache=True, nogil=True, error_model="numpy")
def iterate(
    maps: Operator,
    pattern: NDArray,
    scales: NDArray[np.float64],
    wanted: NDArray[np.bool_],
    rows: NDArray[np.intp],
    decisions: NDArray[np.float64],
    shares: Floats,
) -> NDArray[np.bool_]:
    """Iterate the problems in `rows`, and return which of them have settled signs.

    `pattern` and `scales` are those of `Problems`, with the scales multiplied by rho. `wanted` has
    no rows if every decision is wanted. A settled problem fills `decisions[rows[k]]`; any other
    leaves its alpha / C in `shares[k]`.
    """
    reduce, hat, predict, stiffness, reach, rank = maps
    n_train, n_test = pattern.shape[1], decisions.shape[1]
    bound, state = padded_zeros(_SLOTS, n_train), padded_zeros(_SLOTS, n_train)
    target, fitted = padded_zeros(_SLOTS, n_train), padded_zeros(_SLOTS, n_train)
    due_target, due_decisions = padded_zeros(_SLOTS, n_train), padded_zeros(_SLOTS, n_test)
    reduced = padded_zeros(_SLOTS, hat.shape[1])
    job, due = np.empty(_SLOTS, np.intp), np.empty(_SLOTS, np.intp)
    steps, max_steps = np.empty(_SLOTS, np.intp), np.empty(_SLOTS, np.intp)
    residual, remainder, next_check = np.empty(_SLOTS), np.empty(_SLOTS), np.empty(_SLOTS)
    settled = np.zeros(len(rows), np.bool_)
    job[:] = -1
    n_started = 0

    while True:
        n_slots = 0
        for slot in range(_SLOTS):
            if job[slot] < 0 and n_started < len(rows):
                _start(slot, bound, state, target, pattern, scales, rows[n_started])
                job[slot], steps[slot], max_steps[slot] = n_started, 0, _patience(rank)
                residual[slot], next_check[slot] = 0.0, _FIRST_CHECK
                n_started += 1
            if job[slot] >= 0:
                n_slots = slot + 1
        if n_slots == 0:
            return settled

        _apply(target, n_slots, reduce, reduced, hat, fitted)
        n_due = 0
        for slot in range(n_slots):
            if job[slot] < 0:
                continue
            before, now = residual[slot], _step(slot, bound, state, target, fitted)
            rate = now / before if now < before else 1.0
            residual[slot], remainder[slot] = now, now / max(1 - rate, 1e-4)
            steps[slot] += 1
            if remainder[slot] < next_check[slot] or steps[slot] >= max_steps[slot]:
                for i in range(target.shape[1]):
                    due_target[n_due, i] = target[slot, i]
                due[n_due] = slot
                n_due += 1
        _apply(due_target, n_due, reduce, reduced, predict, due_decisions)

        for k in range(n_due):
            slot = due[k]
            row = rows[job[slot]]
            nearest = _nearest(due_decisions, k, wanted, row, n_test) / reach
            goal, n_free = _goal(slot, bound, state, target, n_train, nearest)
            pull = _pull(slot, bound, state, fitted, stiffness)
            max_steps[slot] = _patience(min(n_free, rank))
            if remainder[slot] < goal and pull < goal:
                settled[job[slot]] = True
                for j in range(n_test):
                    decisions[row, j] = due_decisions[k, j]
                job[slot] = -1
            elif steps[slot] >= max_steps[slot] or n_free <= 1:
                for i in range(n_train):
                    u = bound[slot, i]
                    shares[job[slot], i] = _clip(state[slot, i], u) / u if u != 0 else _ZERO
                job[slot] = -1
            else:
                # The goal rests on rough decisions, so look again on the way to a distant one.
                progress = max(goal / max(remainder[slot], pull), 1 / 8)
                next_check[slot] = progress * remainder[slot]


@njit(nogil=True)
def _apply(
    target: Floats, n_rows: int, reduce: Floats, reduced: Floats, matrix: Floats, out: Floats
) -> None:
    """Apply one of the regression's maps to the first rows of `target`."""
    if len(reduce):
        multiply(target, n_rows, reduce, reduced)
    multiply(reduced if len(reduce) else target, n_rows, matrix, out)


@njit(nogil=True)
def _patience(n_free: int) -> int:
    """The number of steps that cost about what the exact method would with a basis this large."""
    return 16 + 3 * n_free


@njit(nogil=True)
def _start(
    slot: int,
    bound: Floats,
    state: Floats,
    target: Floats,
    pattern: NDArray,
    scales: NDArray[np.float64],
    row: int,
) -> None:
    """Put a problem in a slot, with its duals part of the way into their box."""
    negative, positive = scales[row, 0], scales[row, 1]
    for i in range(pattern.shape[1]):
        bound[slot, i] = pattern[row, i] * (positive if pattern[row, i] > 0 else negative)
    for i in range(bound.shape[1]):
        u = bound[slot, i]
        v = _HALF * _clip(_sign(u), u)
        state[slot, i] = v
        target[slot, i] = v + _sign(u)


@njit(nogil=True, fastmath=_REORDER)
def _step(slot: int, bound: Floats, state: Floats, target: Floats, fitted: Floats) -> float:
    """Update a slot, replace `fitted` with the error, and return the residual.

    Scans that are left out, and padding, have y = bound = 0.
    """
    squares = _ZERO
    for i in range(bound.shape[1]):
        u, v = bound[slot, i], state[slot, i]
        y = _sign(u)
        error = _clip(v, u) - v + y - fitted[slot, i]
        v += _RELAXATION * error
        z = _clip(v, u)
        state[slot, i] = v
        target[slot, i] = z + z - v + y
        fitted[slot, i] = error
        squares += error * error
    return np.sqrt(squares)


@njit(nogil=True, error_model="numpy", fastmath=_REORDER)
def _goal(
    slot: int, bound: Floats, state: Floats, target: Floats, n_train: int, nearest: float
) -> tuple[float, int]:
    """The remainder below which a slot is settled, and the number of its free duals."""
    room = n_free = total = widths = n_used = squares = _ZERO
    for i in range(bound.shape[1]):
        u = bound[slot, i]
        z = _clip(state[slot, i], u)
        gap = _least(abs(z), abs(u - z))
        room += gap
        n_free += _sign(gap)
        total += z
        widths += abs(u)
        n_used += abs(_sign(u))
        squares += target[slot, i] * target[slot, i]

    sensitivity = _SENSITIVITY / np.sqrt(n_used) * (1.0 if n_used == n_train else _LEFT_OUT)
    # In a box narrower than the margin, an error counts relative to the box.
    keeps_signs = nearest * min(float(widths / n_used), 1.0) / sensitivity
    # Restoring sum(z) = 0 may use up some of the room.
    stays_free = (room - 2 * abs(total)) / (_CLEARANCE * np.sqrt(max(n_free, _ONE)))
    return min(keeps_signs, stays_free) - _ROUNDING * np.sqrt(squares), int(n_free)


@njit(nogil=True, fastmath=_REORDER)
def _pull(slot: int, bound: Floats, state: Floats, error: Floats, stiffness: Floats) -> float:
    """How far the fit could move as the duals that overshoot a bound are brought back to it.

    An overshoot of error / rho moves the scan's own fit by K_ii times that. Where K_ii is far
    above rho this happens too slowly to show in the rate.
    """
    squares = _ZERO
    for i in range(len(stiffness)):
        v = state[slot, i]
        move = stiffness[i] * error[slot, i]
        squares += move * move if _clip(v, bound[slot, i]) != v else _ZERO
    return np.sqrt(squares)


@njit(nogil=True)
def _nearest(values: Floats, k: int, wanted: NDArray[np.bool_], row: int, n_test: int) -> float:
    """The smallest wanted |decision|."""
    nearest = np.float32(np.inf)
    for j in range(n_test):
        distance = abs(values[k, j])
        nearest = _least(distance if len(wanted) == 0 or wanted[row, j] else nearest, nearest)
    return float(nearest)


@njit(nogil=True)
def _sign(u: np.float32) -> np.float32:
    return _ONE if u > 0 else (-_ONE if u < 0 else _ZERO)


@njit(nogil=True)
def _clip(v: np.float32, u: np.float32) -> np.float32:
    """The value nearest to v between 0 and u."""
    return _least(_most(v, _least(u, _ZERO)), _most(u, _ZERO))


# One instruction each, where min and max spend several on NaN.
@njit(nogil=True)
def _least(a: np.float32, b: np.float32) -> np.float32:
    return a if a < b else b


@njit(nogil=True)
def _most(a: np.float32, b: np.float32) -> np.float32:
    return a if a > b else b
