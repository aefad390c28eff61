"""The loop that drives `rules` on one core, in float32.

A few problems iterate at a time, one per row (slot) of arrays that stay in cache. When one
stops, the next takes its slot.
"""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from neurolocus.models.svm import rules
from neurolocus.models.svm.arithmetic import least
from neurolocus.models.svm.product import ROWS, multiply, pack, padded_zeros
from neurolocus.models.svm.ridge import Ridge

Floats = NDArray[np.float32]

_SLOTS = 4 * ROWS
_ZERO = np.float32(0)
_REORDER = {"reassoc", "contract"}


class Operator(NamedTuple):
    """What the iteration needs to know of the features."""

    #: `Ridge`'s fields, with its matrices packed. `reduce` has no panels where there is none.
    reduce: Floats
    hat: Floats
    predict: Floats
    stiffness: Floats
    reach: float
    rank: int


def operator(ridge: Ridge) -> Operator:
    """Lay a regression out for `iterate`."""
    hat, predict = (pack(np.ascontiguousarray(matrix)) for matrix in (ridge.hat, ridge.predict))
    return Operator(
        reduce=hat[:0] if ridge.reduce is None else pack(ridge.reduce),
        hat=hat,
        predict=predict,
        stiffness=ridge.stiffness.astype(np.float32),
        reach=float(ridge.reach),
        rank=ridge.rank,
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
                job[slot], steps[slot], max_steps[slot] = n_started, 0, rules.patience(rank, rank)
                residual[slot], next_check[slot] = 0.0, rules.FIRST_CHECK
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
            residual[slot], remainder[slot] = now, rules.remainder_after(before, now)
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
            max_steps[slot] = rules.patience(int(n_free), rank)
            if rules.is_settled(remainder[slot], pull, goal):
                settled[job[slot]] = True
                for j in range(n_test):
                    decisions[row, j] = due_decisions[k, j]
                job[slot] = -1
            elif steps[slot] >= max_steps[slot] or rules.is_hopeless(remainder[slot], n_free):
                for i in range(n_train):
                    shares[job[slot], i] = rules.share(bound[slot, i], state[slot, i])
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
def _start(
    slot: int,
    bound: Floats,
    state: Floats,
    target: Floats,
    pattern: NDArray,
    scales: NDArray[np.float64],
    row: int,
) -> None:
    """Put a problem in a slot."""
    negative, positive = scales[row, 0], scales[row, 1]
    for i in range(pattern.shape[1]):
        bound[slot, i] = pattern[row, i] * (positive if pattern[row, i] > 0 else negative)
    for i in range(bound.shape[1]):
        state[slot, i], target[slot, i] = rules.start(bound[slot, i])


@njit(nogil=True, fastmath=_REORDER)
def _step(slot: int, bound: Floats, state: Floats, target: Floats, fitted: Floats) -> float:
    """Update a slot, replace `fitted` with the error, and return the residual."""
    squares = _ZERO
    for i in range(bound.shape[1]):
        v, aim, error = rules.update(bound[slot, i], state[slot, i], fitted[slot, i])
        state[slot, i] = v
        target[slot, i] = aim
        fitted[slot, i] = error
        squares += error * error
    return np.sqrt(squares)


@njit(nogil=True, error_model="numpy", fastmath=_REORDER)
def _goal(
    slot: int, bound: Floats, state: Floats, target: Floats, n_train: int, nearest: float
) -> tuple[float, float]:
    room = n_free = total = widths = n_used = squares = _ZERO
    for i in range(bound.shape[1]):
        terms = rules.tally(bound[slot, i], state[slot, i], target[slot, i])
        room += terms[0]
        n_free += terms[1]
        total += terms[2]
        widths += terms[3]
        n_used += terms[4]
        squares += terms[5]
    return rules.goal_for((room, n_free, total, widths, n_used, squares), n_train, nearest)


@njit(nogil=True, fastmath=_REORDER)
def _pull(slot: int, bound: Floats, state: Floats, error: Floats, stiffness: Floats) -> float:
    squares = _ZERO
    for i in range(len(stiffness)):
        move = rules.overshoot(bound[slot, i], state[slot, i], error[slot, i], stiffness[i])
        squares += move * move
    return np.sqrt(squares)


@njit(nogil=True)
def _nearest(values: Floats, k: int, wanted: NDArray[np.bool_], row: int, n_test: int) -> float:
    """The smallest wanted |decision|."""
    nearest = np.float32(np.inf)
    for j in range(n_test):
        distance = abs(values[k, j])
        nearest = least(distance if len(wanted) == 0 or wanted[row, j] else nearest, nearest)
    return float(nearest)
