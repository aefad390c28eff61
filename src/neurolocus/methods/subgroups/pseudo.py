"""The paper's four pseudo-simulations: which features of the maps shape the similarity space."""

import numpy as np
import pandas as pd

from neurolocus.compute import Compute
from neurolocus.methods.subgroups.clustering import fill_undrawn, numbered
from neurolocus.methods.subgroups.result import PCS
from neurolocus.models.clustering.coassignment import coassignment
from neurolocus.models.clustering.embedding import principal_components
from neurolocus.models.clustering.gram import gram_matrix
from neurolocus.models.clustering.ward import ward_labels

FEWEST_LOCATIONS = 10


def pseudo_grams(
    values: np.ndarray, gram: np.ndarray, rng: np.random.Generator, compute: Compute
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For each alteration of the maps, their Gram matrix and the activity that orders them.

    ``values`` is shuffled in place. Only that needs new inner products; the rest is algebra.
    """
    count, width = values.shape
    means = values.mean(axis=1, dtype=float)
    of_means = width * np.outer(means - means.mean(), means - means.mean())
    shuffled = gram_matrix(rng.permuted(values, axis=1, out=values), compute)

    # After shuffling, any tenth of the locations is a random one.
    size, rising = width // 10, np.arange(1, count + 1) / count
    weights = rng.permuted(np.c_[rising, -rising, np.linspace(-1, 1, count)], axis=0)
    weights *= np.sqrt(np.mean([row.var(dtype=float) for row in values]))
    sums = values[:, : 3 * size].reshape(count, 3, size).sum(axis=2, dtype=float)
    sums -= size * means[:, None]
    centred = weights - weights.mean(axis=0)
    cross = (sums - sums.mean(axis=0)) @ centred.T
    added = cross + cross.T + size * centred @ centred.T
    return {
        "demeaned": (gram - of_means, means),
        "shuffled": (shuffled, means),
        "both": (shuffled - of_means, means),
        "networks": (shuffled - of_means + added, weights.sum(axis=1) * size / width),
    }


def pseudo_simulations(
    grams: dict[str, tuple[np.ndarray, np.ndarray]],
    subjects: np.ndarray,
    drawn: np.ndarray,
    k: int,
    compute: Compute,
) -> pd.DataFrame:
    """Each subject's cluster and components under each alteration."""
    tables = []
    for name, (gram, activity) in grams.items():
        labels = numbered(ward_labels(gram, k)[-1:], activity)
        shares = coassignment(gram, drawn, range(k, k + 1), compute, f"Simulation: {name}")
        fill_undrawn(shares, labels)
        scores = dict(zip(PCS, principal_components(shares[0], activity).scores.T, strict=True))
        columns = {"simulation": name, "subject": subjects, "cluster": labels[0]}
        tables.append(pd.DataFrame(columns | scores | {"activity": activity}))
    return pd.concat(tables)
