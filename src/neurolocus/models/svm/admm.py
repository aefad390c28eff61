"""ADMM on the dual problems in float32: a matrix product, then one element-wise step."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from neurolocus.models.svm.product import ROWS, multiply, padded_zeros

Floats = NDArray[np.float32]

_SLOTS = 4 * ROWS
_ZERO = np.float32(0)
_ONE = np.float32(1)
_REORDER = {"reassoc", "contract", "nsz"}


@njit(cache=True, nogil=True)
def iterate(
    rows,
    pattern,
    scales,
    wanted,
    rho,
    first,
    second,
    predict,
    max_steps,
    decisions,
    duals,
    params,
    used,
):
    n_train = pattern.shape[1]
    relax, safety, first_check, start = (
        np.float32(params[0]),
        params[1],
        params[2],
        np.float32(params[3]),
    )
    bound = padded_zeros(_SLOTS, n_train)
    state = padded_zeros(_SLOTS, n_train)
    target = padded_zeros(_SLOTS, n_train)
    fitted = padded_zeros(_SLOTS, n_train)
    inner = padded_zeros(_SLOTS, second.shape[1])
    checked = padded_zeros(_SLOTS, n_train)
    predicted = padded_zeros(_SLOTS, decisions.shape[1])
    job = np.full(_SLOTS, -1)
    steps = np.zeros(_SLOTS, np.intp)
    due = np.zeros(_SLOTS, np.intp)
    residual = np.zeros(_SLOTS)
    goal = np.zeros(_SLOTS)
    settled = np.zeros(len(rows), np.bool_)
    n_started = 0
    while True:
        n_slots = 0
        for slot in range(_SLOTS):
            if job[slot] < 0 and n_started < len(rows):
                row = rows[n_started]
                negative, positive = (
                    np.float32(rho * scales[row, 0]),
                    np.float32(rho * scales[row, 1]),
                )
                for i in range(n_train):
                    p = np.float32(pattern[row, i])
                    u = p * (positive if p > 0 else negative)
                    bound[slot, i] = u
                    v = start * _sign(u)
                    state[slot, i] = v
                    z = _clip(v, u)
                    target[slot, i] = z + z - v + _sign(u)
                job[slot], steps[slot], goal[slot] = n_started, 0, first_check
                n_started += 1
            if job[slot] >= 0:
                n_slots = slot + 1
        if n_slots == 0:
            return settled

        if len(second):
            multiply(target, n_slots, first, inner)
            multiply(inner, n_slots, second, fitted)
        else:
            multiply(target, n_slots, first, fitted)

        n_due = 0
        for slot in range(n_slots):
            if job[slot] < 0:
                continue
            residual[slot] = _step(slot, bound, fitted, state, target, relax)
            steps[slot] += 1
            if residual[slot] < goal[slot] or steps[slot] >= max_steps:
                for i in range(target.shape[1]):
                    checked[n_due, i] = target[slot, i]
                due[n_due] = slot
                n_due += 1
        multiply(checked, n_due, predict, predicted)

        for k in range(n_due):
            slot = due[k]
            row = rows[job[slot]]
            nearest = np.float32(np.inf)
            for j in range(decisions.shape[1]):
                decisions[row, j] = predicted[k, j]
                if len(wanted) == 0 or wanted[row, j]:
                    nearest = min(nearest, abs(predicted[k, j]))
            room, size = _room(slot, bound, state)
            noise = 1e-6 * size
            goal[slot] = min(nearest / safety, room / params[4]) - noise
            used[row, 1] += 1
            if residual[slot] < goal[slot]:
                settled[job[slot]] = True
            elif steps[slot] >= max_steps or residual[slot] < 10 * noise or room == 0:
                for i in range(n_train):
                    v, u = state[slot, i], bound[slot, i]
                    duals[job[slot], i] = _clip(v, u) / u if u != 0 else _ZERO
            else:
                goal[slot] = max(goal[slot], residual[slot] / 4)
                continue
            used[row, 0] = steps[slot]
            job[slot] = -1


@njit(inline="always")
def _sign(u):
    return (_ONE if u > 0 else _ZERO) - (_ONE if u < 0 else _ZERO)


@njit(inline="always")
def _clip(v, u):
    return min(max(v, min(u, _ZERO)), max(u, _ZERO))


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _step(slot, bound, fitted, state, target, relax):
    total = _ZERO
    for i in range(bound.shape[1]):
        u, v = bound[slot, i], state[slot, i]
        y = _sign(u)
        error = _clip(v, u) - v + y - fitted[slot, i]
        v += relax * error
        z = _clip(v, u)
        state[slot, i] = v
        target[slot, i] = z + z - v + y
        total += error * error
    return np.sqrt(total)


@njit(cache=True, nogil=True, fastmath=_REORDER)
def _room(slot, bound, state):
    room, size = _ZERO, _ZERO
    for i in range(bound.shape[1]):
        u, v = bound[slot, i], state[slot, i]
        z = _clip(v, u)
        gap = min(abs(z), abs(u - z))
        room += gap * gap
        size += v * v
    return np.sqrt(room), np.sqrt(size)
