"""The clusters of one task, their stability, and the similarity space that follows."""

import functools
import math
from dataclasses import dataclass

import numpy as np

from neurolocus.compute import Compute
from neurolocus.errors import InputError, listing
from neurolocus.models.clustering.coassignment import coassignment
from neurolocus.models.clustering.embedding import Embedding, principal_components, scaling
from neurolocus.models.clustering.kmeans import kmeans_labels
from neurolocus.models.clustering.leaf_order import optimal_order
from neurolocus.models.clustering.ward import MOST_SUBJECTS, ward_labels

SHARE = 0.75
_FEWEST_SUBJECTS = 6


@dataclass(frozen=True, kw_only=True, eq=False)
class Clustering:
    """Arrays have k on their first axis. Clusters are numbered from 1, by rising ``activity``.

    ``guessed`` counts the pairs that were never drawn together, and ``order`` holds positions of
    the subjects that are shown.
    """

    activity: np.ndarray
    ward: np.ndarray
    kmeans: np.ndarray
    shares: np.ndarray
    guessed: int
    order: np.ndarray
    components: list[Embedding]
    scaled: list[np.ndarray]

    @functools.cached_property
    def stability(self) -> np.ndarray:
        """(k, subject): mean co-assignment with the rest of one's cluster; NaN if alone in it."""
        rows = []
        for shares, labels in zip(self.shares, self.ward, strict=True):
            members = np.eye(labels.max() + 1, dtype=np.float32)[labels]
            total = (shares @ members)[np.arange(len(labels)), labels] - 1
            others = np.bincount(labels)[labels] - 1
            rows.append(total / np.where(others > 0, others, np.nan))
        return np.array(rows)


def require_room(ks: range, count: int, who: str = "subjects") -> None:
    """Refuse a k that a resample cannot be cut into."""
    size = math.ceil(SHARE * count)
    if not _FEWEST_SUBJECTS <= count <= MOST_SUBJECTS:
        raise InputError(
            f"Subgroups need from {_FEWEST_SUBJECTS} to {MOST_SUBJECTS:,} {who}; there are {count}."
        )
    if ks[-1] >= size:
        raise InputError(
            f"--k goes up to {ks[-1]}, but a resample of {count} {who} holds only {size}. "
            f"Use --k {min(ks[0], size - 1)} {size - 1} at most."
        )


def require_distinct(values: np.ndarray, gram: np.ndarray, subjects: list[str], task: str) -> None:
    """A map that is there twice would always share a cluster with itself."""
    order = np.argsort(gram.diagonal())
    lengths = gram.diagonal()[order]
    twins = [
        " and ".join(subjects[at] for at in sorted((order[first], order[second])))
        for first, end in enumerate(np.searchsorted(lengths, lengths * (1 + 1e-9) + 1e-30, "right"))
        for second in range(first + 1, min(end, first + 50))
        if np.array_equal(values[order[first]], values[order[second]])
    ]
    if twins:
        raise InputError(
            f"Subjects {listing(twins, 4)} have identical maps{task}. Check that no file was "
            "listed or copied twice, and keep one of each."
        )


def cluster(
    gram: np.ndarray,
    activity: np.ndarray,
    drawn: np.ndarray,
    shown: np.ndarray,
    ks: range,
    rng: np.random.Generator,
    compute: Compute,
    label: str,
) -> Clustering:
    ward = numbered(ward_labels(gram, ks[-1])[ks[0] - 2 :], activity)
    shares = coassignment(gram, drawn, ks, compute, label)
    guessed = fill_undrawn(shares, ward)
    work = functools.partial(_at_one_k, gram, activity, shown)
    items = list(zip(ks, shares, rng.spawn(len(ks)), strict=True))
    found = compute.blocks(work, items, label="Components")
    kmeans, order, components, scaled = zip(*found, strict=True)
    return Clustering(
        activity=activity,
        ward=ward,
        kmeans=numbered(np.array(kmeans), activity),
        shares=shares,
        guessed=guessed,
        order=np.array(order),
        components=list(components),
        scaled=list(scaled),
    )


def _at_one_k(
    gram: np.ndarray,
    activity: np.ndarray,
    shown: np.ndarray,
    item: tuple[int, np.ndarray, np.random.Generator],
) -> tuple[np.ndarray, np.ndarray, Embedding, np.ndarray]:
    k, shares, rng = item
    components = principal_components(shares, activity)
    order = shown[optimal_order(shares[shown])]
    # Either direction is as short; this one runs from deactivating to activating.
    if np.linspace(-1, 1, len(order)) @ activity[order] < 0:
        order = order[::-1]
    return kmeans_labels(gram, k, rng), order, components, scaling(shares, components.scores)


def numbered(labels: np.ndarray, activity: np.ndarray) -> np.ndarray:
    """Each row's clusters renumbered from 1, the most deactivating first."""
    means = [np.bincount(row, activity) / np.bincount(row) for row in labels]
    ranks = [np.argsort(mean, kind="stable").argsort() + 1 for mean in means]
    return np.array([rank[row] for rank, row in zip(ranks, labels, strict=True)])


def fill_undrawn(shares: np.ndarray, labels: np.ndarray) -> int:
    """Give the pairs that no resample held the answer of the whole sample, and count them."""
    first, second = np.nonzero(np.isnan(shares[0]))
    shares[:, first, second] = labels[:, first] == labels[:, second]
    return int(np.sum(first < second))
