"""Functional node strength."""

import numpy as np

from neurolocus.data.edges import to_matrix
from neurolocus.data.scans import Scale


def node_strength(edges: np.ndarray, scale: Scale = "r") -> np.ndarray:
    """(..., edge) to (..., region): each region's sum of absolute correlations with the others.

    Fisher z (``scale="z"``) is turned back into r first. An edge without a value adds nothing,
    and a region that has no edge with a value is NaN.
    """
    if edges.ndim > 1:
        # Scan by scan: all the square matrices at once would take several times the edges' room.
        return np.stack([node_strength(scan, scale) for scan in edges])
    weights = to_matrix(np.abs(np.tanh(edges) if scale == "z" else edges), np.nan)
    strength = np.nansum(weights, axis=1, dtype=float)
    return np.where(np.isnan(weights).all(axis=1), np.nan, strength).astype(np.float32)
