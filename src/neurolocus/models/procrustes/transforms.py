"""One person's transform to a target: the weighted sum of a rotation per searchlight."""

import math
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from neurolocus.compute import Compute, Lazy
from neurolocus.models.patches import blocks_for, patches
from neurolocus.models.searchlights import Searchlights

_BATCH_VALUES = {"cpu": 160_000, "torch": 2**20, "cuda": 2**27}
"""Of the matrices decomposed together. On a core, a few arrays of this size fit the cache."""

_PATCH_VALUES = {"torch": 2**21, "cuda": 2**30}
"""Of the location x location products of a patch, which a device holds whole."""

# Twice what each takes, since a patch and a batch share the memory.
_BYTES_PER_BATCH_VALUE, _BYTES_PER_PATCH_VALUE = 160, 40

_SECONDS_PER_CUBE = 1.5e-10
"""A rotation of n locations takes a core about n^3 of these."""

_LAYOUTS: WeakKeyDictionary[Searchlights, dict[int, list]] = WeakKeyDictionary()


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
    from neurolocus.models.procrustes.blocks import merge
    from neurolocus.models.procrustes.rotations import Rotations

    device, batch = compute.device, _BATCH_VALUES[compute.device]
    if device != "cpu":
        batch = compute.block_size(_BYTES_PER_BATCH_VALUE, batch)
    work = Rotations(device, batch, compute.workers if device == "cuda" else 1)
    layouts = _layouts(lights, _patch_count(lights, compute))
    items = Lazy(lambda part: (part[0], series[part[1]], target[part[1]]), layouts)
    values, linked = np.zeros(lights.linked.nnz, np.float32), lights.linked
    for sums, (own, at) in zip(compute.blocks(work, items, on_device=True), layouts, strict=True):
        merge((sums, own.columns, own.starts), at, (values, linked.indices, linked.indptr))
    return as_matrix(values, lights)


def _patch_count(lights: Searchlights, compute: Compute) -> int:
    """It sets the order of a sum, so on the CPU it depends on the searchlights alone."""
    if compute.device == "cpu":
        return blocks_for(_SECONDS_PER_CUBE * np.sum(lights.sizes.astype(float) ** 3), each=0.5)
    room = compute.block_size(_BYTES_PER_PATCH_VALUE, _PATCH_VALUES[compute.device])
    share = len(lights.home) / math.sqrt(room)
    return 1 if share <= 1 else math.ceil(3 * share)  # Patches overlap at their rims.


def _layouts(lights: Searchlights, count: int) -> list:
    """Each patch's layout and locations. They serve everyone who is aligned in these lights."""
    from neurolocus.models.procrustes.rotations import Layout

    known = _LAYOUTS.setdefault(lights, {})
    if count not in known:
        layouts = []
        for patch in patches(lights, count):
            entries = patch.entries(lights)
            linked = Searchlights(*patch.own, lights.closeness[entries], patch.locations).linked
            own = patch.own, lights.weights[entries], patch.tiles, linked.indices, linked.indptr
            layouts.append((Layout(*own), patch.locations))
        known.clear()
        known[count] = layouts
    return known[count]


def as_matrix(values: np.ndarray, lights: Searchlights) -> sparse.csr_array:
    """A transform from its ``data``: all transforms of the same searchlights have one pattern."""
    linked = lights.linked
    return sparse.csr_array((values, linked.indices, linked.indptr), linked.shape)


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
