"""Subjects as points in three dimensions, from their co-assignment."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

COMPONENTS = 3
_BLOCK, _STEPS, _MOST_RESTARTS = 8, 5, 40
_TOLERANCE = 2e-6


@dataclass(frozen=True, eq=False)
class Embedding:
    """(subject, component) ``scores``, and each component's share of the variance."""

    scores: np.ndarray
    explained: np.ndarray


def principal_components(shares: np.ndarray, towards: np.ndarray) -> Embedding:
    """PCA of the column-centred matrix, each score signed so as to rise with ``towards``."""
    # With H for centring, the scores are eigenvectors of (H P)(H P)'.
    variances, vectors = _leading(lambda x: shares @ (shares @ x), len(shares))
    means = shares.mean(axis=0, dtype=float)
    total = np.einsum("ij,ij->i", shares, shares).sum(dtype=float) - len(shares) * means @ means
    signs = np.where(towards @ vectors < 0, -1, 1)
    return Embedding(vectors * signs * np.sqrt(variances), variances / total)


def scaling(shares: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Classical MDS of the dissimilarities 1 - p, turned so as to face the scores ``like``."""
    squares = 1 - shares
    squares *= squares
    variances, vectors = _leading(lambda x: -0.5 * (squares @ x), len(shares))
    points = vectors * np.sqrt(variances)
    left, _, right = np.linalg.svd(points.T @ like)
    return points @ left @ right


def _leading(
    multiply: Callable[[np.ndarray], np.ndarray], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, and their vectors, of H A H for a symmetric A in single precision.

    A block Krylov method: unlike ARPACK, it is safe with the repeated eigenvalues that equal
    clusters give. Eigenvalues too small to tell from rounding are returned as 0.
    """

    def centred(x: np.ndarray) -> np.ndarray:
        product = multiply((x - x.mean(axis=0)).astype(np.float32)).astype(float)
        return product - product.mean(axis=0)

    # Any start gives the same answer, so it need not follow the user's seed.
    block = np.random.default_rng(0).standard_normal((count, min(_BLOCK, count)))
    for _ in range(_MOST_RESTARTS):
        basis = images = np.empty((count, 0))
        for _ in range(_STEPS):
            fresh = np.linalg.qr(np.c_[basis, block]).Q[:, basis.shape[1] :]
            block = centred(fresh)
            basis, images = np.c_[basis, fresh], np.c_[images, block]
        values, mixes = np.linalg.eigh(basis.T @ images)
        values, mixes = values[::-1][:_BLOCK], mixes[:, ::-1][:, :_BLOCK]
        block = basis @ mixes
        errors = np.linalg.norm(images @ mixes - block * values, axis=0)
        if errors[:COMPONENTS].max() <= _TOLERANCE * values[0]:
            break
    values, vectors = values[:COMPONENTS], block[:, :COMPONENTS]
    return np.where(values > 1e-6 * values[0], values, 0), vectors - vectors.mean(axis=0)
