"""One person's transform to a target: the weighted sum of a rotation per searchlight."""

from functools import partial

import numpy as np
from scipy import sparse

from neurolocus.compute import Compute
from neurolocus.models.procrustes.polar import exact_polar, polar
from neurolocus.models.searchlights import Searchlights, Tile

_BATCH_VALUES = 160_000
"""Of the matrices decomposed together: a few arrays of this size fit a core's cache."""

_SMALLEST_ITERATED = 32
"""Below this size an SVD is as quick, and rounding to float32 weighs more on each entry."""


def standardised(series: np.ndarray) -> np.ndarray:
    """Each row with mean 0 and variance 1, as a new float32 array. A flat row becomes zeros."""
    scores = np.empty(series.shape, np.float32)
    for start in range(0, len(series), 128):
        rows = series[start : start + 128].astype(np.float64, order="C")
        rows -= rows[:, :1].copy()
        rows -= rows.mean(axis=1, keepdims=True)
        spread = np.sqrt(np.vecdot(rows, rows) / rows.shape[1])
        np.divide(rows, np.where(spread > 0, spread, 1)[:, None], out=scores[start : start + 128])
    return scores


def fit_transform(
    series: np.ndarray, target: np.ndarray, lights: Searchlights, compute: Compute
) -> sparse.csr_array:
    """The (target location, own location) matrix W for which ``W @ series`` is near ``target``."""
    from neurolocus.models.procrustes.blocks import accumulate

    values, linked = np.zeros(lights.linked.nnz, np.float32), lights.linked
    blocks = compute.map(partial(_rotations, series, target, lights), lights.tiles)
    for block, tile in zip(blocks, lights.tiles, strict=True):
        accumulate(block, tile.locations, linked.indptr, linked.indices, values)
    return as_matrix(values, lights)


def as_matrix(values: np.ndarray, lights: Searchlights) -> sparse.csr_array:
    """A transform from its ``data``: all transforms of the same searchlights have one pattern."""
    linked = lights.linked
    return sparse.csr_array((values, linked.indices, linked.indptr), linked.shape)


def _rotations(
    series: np.ndarray, target: np.ndarray, lights: Searchlights, tile: Tile
) -> np.ndarray:
    """The weighted sum of the tile's rotations, over the tile's locations."""
    from neurolocus.models.procrustes.blocks import gather, scatter

    own, wanted = series[tile.locations], target[tile.locations]
    cross, precise = wanted @ own.T, None
    total = np.zeros_like(cross)
    order = tile.lights[np.argsort(lights.sizes[tile.lights], kind="stable")]
    count = max(1, _BATCH_VALUES // lights.sizes[order[-1]] ** 2)
    # A lone rotation is not averaged with others, so it gets full precision.
    hopeful = len(order) > 1
    for batch in np.array_split(order, -(-len(order) // count)):
        local = [np.searchsorted(tile.locations, lights[s]).astype(np.uint32) for s in batch]
        size = len(local[-1])
        rotations = np.zeros((len(batch), size, size), np.float32)
        done = np.zeros(len(batch), bool)
        if hopeful and _SMALLEST_ITERATED <= size < series.shape[1]:
            for members, matrix in zip(local, rotations, strict=True):
                gather(cross, members, matrix)
            rotations, done = polar(rotations)
            # Smoothed or filtered series defeat single precision everywhere, so stop trying.
            hopeful = bool(done.any())
        for light, members, rotation, trusted in zip(batch, local, rotations, done, strict=True):
            if not trusted:
                if precise is None:
                    precise = wanted.astype(float) @ own.astype(float).T
                n = len(members)
                rotation[:n, :n] = exact_polar(precise[np.ix_(members, members)])
            scatter(rotation, lights.weights[lights.span(light)], members, total)
    return total


def apply_transform(
    matrix: sparse.csr_array, series: np.ndarray, lights: Searchlights, compute: Compute
) -> np.ndarray:
    """``matrix @ series`` by dense blocks, standardised: averaging rotations shrinks variance."""
    moved = np.empty(series.shape, np.float32)
    blocks = compute.map(partial(_product, matrix, series), lights.cells)
    for block, rows in zip(blocks, lights.cells, strict=True):
        moved[rows] = block
    return moved


def _product(matrix: sparse.csr_array, series: np.ndarray, rows: np.ndarray) -> np.ndarray:
    part = matrix[rows]
    used = np.zeros(len(series), bool)
    used[part.indices] = True
    local = used.cumsum() - 1
    dense = sparse.csr_array((part.data, local[part.indices], part.indptr)).toarray()
    return standardised(dense @ series[used])
