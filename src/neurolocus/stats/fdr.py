"""The false discovery rate."""

import numpy as np


def fdr(p: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's adjustment of a 1D array; NaN stays NaN and is not a test."""
    adjusted = np.full(p.shape, np.nan)
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted[order] = np.minimum.accumulate(scaled[::-1])[::-1]
    return adjusted
