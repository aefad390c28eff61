"""The two sums of ``cityblock`` as plain array code, which PyTorch runs on a GPU.

They take one scan against all earlier ones at a time, so no array is larger than the data.
"""

from array_api_compat import array_namespace, device

from neurolocus.compute.device import Array


def _differences(blocks: Array, scan: int) -> Array:
    """(block, earlier scan, feature)."""
    return abs(blocks[:, :scan] - blocks[:, scan : scan + 1])


def distances(blocks: Array, weights: Array) -> Array:
    xp, n = array_namespace(blocks), blocks.shape[1]
    lower = xp.zeros((n, n), dtype=xp.float64, device=device(blocks))
    for scan in range(1, n):
        by_block = _differences(blocks, scan) @ weights[..., None]
        lower[scan, :scan] = xp.sum(by_block, axis=(0, 2), dtype=xp.float64)
    return lower + lower.T


def gradient(blocks: Array, pull: Array) -> Array:
    xp, (count, n, width) = array_namespace(blocks), blocks.shape
    total = xp.zeros((count, 1, width), dtype=xp.float64, device=device(blocks))
    for scan in range(1, n):
        total += pull[scan : scan + 1, :scan] @ _differences(blocks, scan)
    return total[:, 0]
