"""How well one person's time-locked series, (location, time), agree with other people's mean."""

import numpy as np


def correlation(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each location, of series that have mean zero. A flat one gives 0."""
    norms = np.sqrt(np.vecdot(own, own) * np.vecdot(others, others))
    return np.vecdot(own, others) / np.where(norms > 0, norms, 1)


def segment_starts(lengths: list[int], size: int) -> np.ndarray:
    """Every segment of ``size`` volumes that lies within one of the pieces of these lengths."""
    offsets = np.cumsum([0, *lengths])
    return np.concatenate([np.arange(n - size + 1) + offsets[i] for i, n in enumerate(lengths)])


def rivals(starts: np.ndarray, size: int) -> np.ndarray:
    """(segment, segment): whether two have no volume in common."""
    return np.abs(starts[:, None] - starts) >= size


def segment_accuracy(own: np.ndarray, others: np.ndarray, starts: np.ndarray, size: int) -> float:
    """The share of segments that correlate more with the others' same segment than with a rival."""
    windows = starts[:, None] + np.arange(size)
    count = size * len(own)
    products = own.T @ others
    inner = sum(products[np.ix_(lag, lag)].astype(float) for lag in windows.T)
    own_sums, sums = (x.sum(axis=0, dtype=float)[windows].sum(axis=1) for x in (own, others))
    squares = np.einsum("vt,vt->t", others, others).astype(float)[windows].sum(axis=1)
    # A row's own spread is the same for all its candidates, so it is left out.
    spread = np.sqrt(np.maximum(squares - sums**2 / count, 1e-12))
    match = (inner - np.outer(own_sums, sums) / count) / spread
    return float(np.mean(match.diagonal() > np.where(rivals(starts, size), match, -np.inf).max(1)))
