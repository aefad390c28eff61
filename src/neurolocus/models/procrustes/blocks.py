"""Copying between a tile's dense block, a batch of searchlights, and the sparse transform."""

import numba
import numpy as np


@numba.njit(cache=True, nogil=True)
def gather(block: np.ndarray, local: np.ndarray, out: np.ndarray) -> None:
    """``out = block[local][:, local]``, padded with a diagonal that leaves the rest's factor be."""
    n = len(local)
    for i in range(n):
        row, target = block[local[i]], out[i]
        for j in range(n):
            target[j] = row[local[j]]
    level = np.abs(out[0, :n]).max()
    for i in range(n, len(out)):
        out[i, i] = level


@numba.njit(cache=True, nogil=True)
def scatter(
    rotation: np.ndarray, weights: np.ndarray, local: np.ndarray, block: np.ndarray
) -> None:
    """``block[local][:, local] += weights[:, None] * rotation``."""
    for i in range(len(local)):
        row, source, weight = block[local[i]], rotation[i], weights[i]
        for j in range(len(local)):
            row[local[j]] += weight * source[j]


@numba.njit(cache=True, nogil=True)
def accumulate(
    block: np.ndarray, at: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> None:
    """Add a block over the locations ``at`` to the entries that a CSR matrix has there."""
    local = np.full(len(starts), -1, np.int32)
    local[at] = np.arange(len(at))
    for i, row in enumerate(at):
        for entry in range(starts[row], starts[row + 1]):
            if local[columns[entry]] >= 0:
                values[entry] += block[i, local[columns[entry]]]
