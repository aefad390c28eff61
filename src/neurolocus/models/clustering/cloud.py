"""The test of whether clusters are more stable than those of a single Gaussian cloud.

If subjects are independent draws from any one Gaussian, rotating them about their mean
(G -> Q G Q') leaves their distribution as it is, so the test is exact. A rotation keeps the
covariance between locations, and dissolves any subgroups.
"""

import functools

import numpy as np

from neurolocus.compute import Compute
from neurolocus.models.clustering.coassignment import resampled_ambiguity


def cloud_ambiguities(
    gram: np.ndarray,
    drawn: np.ndarray,
    ks: range,
    draws: int,
    rng: np.random.Generator,
    compute: Compute,
    label: str | None = None,
) -> np.ndarray:
    """(1 + draw, k): the ambiguity of the subjects themselves, then that of each rotation."""
    # Were all studies of one size to share the default seed's rotations, the luck of that one
    # draw would set their false-positive rate. Ranks tell studies apart, and survive rounding.
    own = np.random.default_rng([rng.integers(2**63), *gram.diagonal().argsort()])
    seeds = own.integers(2**63, size=draws).tolist()
    variances = np.linalg.eigvalsh(gram)[1:]
    work = functools.partial(_rotated, variances[variances > 1e-12 * variances[-1]], drawn, ks)
    return np.array(
        [resampled_ambiguity(gram, drawn, ks), *compute.blocks(work, seeds, label=label)]
    )


def _rotated(variances: np.ndarray, drawn: np.ndarray, ks: range, seed: int) -> np.ndarray:
    gram = rotated_gram(variances, drawn.shape[1], np.random.default_rng(seed))
    return resampled_ambiguity(gram, drawn, ks)


def rotated_gram(variances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Q G Q' is G with the same eigenvalues and uniformly random, centred eigenvectors."""
    normal = rng.standard_normal((count, len(variances)))
    positions = np.linalg.qr(normal - normal.mean(axis=0)).Q * np.sqrt(variances)
    return positions @ positions.T


def stability_scores(ambiguities: np.ndarray) -> np.ndarray:
    """Ambiguities along axis 0 as z scores, high where stable, so that different k compare.

    The observed row counts in the mean and the spread like any other, which keeps the test exact.
    """
    spread = ambiguities.std(axis=0)
    return (ambiguities.mean(axis=0) - ambiguities) / np.where(spread > 1e-12, spread, np.inf)
