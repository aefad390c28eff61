"""The one order of a connectome's edges.

Edges run along the rows of the lower triangle, without the diagonal: (1, 0), (2, 0), (2, 1),
(3, 0)... as ``numpy.tril_indices(n, -1)`` gives them.
"""

import functools
import math

import numpy as np


@functools.lru_cache(maxsize=8)
def edge_regions(n_regions: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of each edge's two regions, the higher first."""
    high, low = np.tril_indices(n_regions, -1)
    high.flags.writeable = low.flags.writeable = False
    return high, low


@functools.lru_cache(maxsize=8)
def _cells(n_regions: int) -> np.ndarray:
    """Each edge's place in a flattened matrix."""
    return np.ravel_multi_index(edge_regions(n_regions), (n_regions, n_regions))


def edge_index(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The position of the edge between two different regions, in either order."""
    high, low = np.maximum(a, b), np.minimum(a, b)
    return high * (high - 1) // 2 + low


def edges_among(members: np.ndarray) -> np.ndarray:
    """The positions of all edges among the regions ``members``, in the order of their triangle."""
    high, low = edge_regions(len(members))
    return edge_index(members[high], members[low])


def region_count(n_edges: int) -> int | None:
    """The number of regions that has this many edges, if there is one."""
    n = (1 + math.isqrt(1 + 8 * n_edges)) // 2
    return n if n * (n - 1) // 2 == n_edges else None


def to_edges(matrices: np.ndarray) -> np.ndarray:
    """(..., region, region) to (..., edge)."""
    n = matrices.shape[-1]
    return matrices.reshape(*matrices.shape[:-2], n * n).take(_cells(n), axis=-1)


def to_matrix(edges: np.ndarray, diagonal: float = 0) -> np.ndarray:
    """(..., edge) to symmetric (..., region, region)."""
    n = region_count(edges.shape[-1])
    if n is None:
        raise ValueError(f"{edges.shape[-1]} values are not the lower triangle of a matrix.")
    last = np.full((*edges.shape[:-1], 1), diagonal, dtype=edges.dtype)
    return np.concatenate([edges, last], axis=-1).take(_sources(n), axis=-1)


@functools.lru_cache(maxsize=2)
def _sources(n_regions: int) -> np.ndarray:
    """Each cell's edge; the diagonal's comes after the last."""
    sources = edge_index(*np.ogrid[:n_regions, :n_regions])
    np.fill_diagonal(sources, n_regions * (n_regions - 1) // 2)
    return sources
