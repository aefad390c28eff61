"""One fitted discriminant."""

from dataclasses import dataclass

import numpy as np

from neurolocus.errors import InputError
from neurolocus.models.lda.basis import Basis


def choose_shrinkage(asked: float | None, features: int, df: int, what: str) -> float:
    """None while there are two degrees of freedom per feature; beyond that ``p / (p + df)``.

    That adds the mean of the scatter's nonzero eigenvalues to each. It depends on sizes alone, so
    no label of a test scan has a say in it.
    """
    if asked is None:
        return 0.0 if df >= 2 * features else features / (features + max(df, 1))
    if not 0 <= asked < 1:
        raise InputError(f"--shrinkage must be at least 0 and below 1; it is {asked}.")
    if asked == 0 and df < features:
        raise InputError(
            f"--shrinkage 0 needs as many degrees of freedom within classes as features, but "
            f"{what} has {max(df, 0)} for {features:,}. Leave --shrinkage out, or raise it."
        )
    return asked


def class_means(points: np.ndarray, labels: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """(class, axis) means, zero for an absent class, and the classes' sizes."""
    counts = np.bincount(labels, minlength=k)
    return (labels == np.arange(k)[:, None]) @ points / np.maximum(counts, 1)[:, None], counts


def evidence(cross: np.ndarray, own: np.ndarray, counts: np.ndarray, keep: float) -> np.ndarray:
    """(..., scan, class) log-likelihoods, up to a constant per scan.

    With A the scatter plus its ridge, ``cross`` is x' A^-1 mean and ``own`` is mean' A^-1 mean.
    ``keep`` is one minus the shrinkage.
    """
    return (cross - own[..., None, :] / 2) * (counts.sum(axis=-1) / keep)[..., None, None]


def decide(likelihoods: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The most probable class. One that had no training scan is never chosen."""
    with np.errstate(divide="ignore"):
        return (likelihoods + np.log(counts)[..., None, :]).argmax(axis=-1)


@dataclass(frozen=True, eq=False)
class Discriminant:
    """``weights`` is (class, axis): each class's mean, through the inverse of the scatter."""

    means: np.ndarray
    counts: np.ndarray
    weights: np.ndarray
    ridge: float
    shrinkage: float

    @classmethod
    def fit(
        cls, basis: Basis, labels: np.ndarray, shrinkage: float, train: np.ndarray | None = None
    ) -> "Discriminant":
        rows = slice(None) if train is None else train
        points = basis.coordinates[rows]
        means, counts = class_means(points, labels[rows], labels.max() + 1)
        within = points - means[labels[rows]]
        ridge = float(basis.ridge(np.sum(within**2), shrinkage))
        if len(within) < within.shape[1]:  # Woodbury's identity, for the smaller system.
            small = within @ within.T + ridge * np.eye(len(within))
            weights = (means - np.linalg.solve(small, within @ means.T).T @ within) / ridge
        else:
            scatter = within.T @ within + ridge * np.eye(within.shape[1])
            weights = np.linalg.solve(scatter, means.T).T
        return cls(means, counts, weights, ridge, shrinkage)

    def likelihoods(self, points: np.ndarray) -> np.ndarray:
        own = np.einsum("ka,ka->k", self.means, self.weights)
        return evidence(points @ self.weights.T, own, self.counts, 1 - self.shrinkage)

    def predict(self, points: np.ndarray) -> np.ndarray:
        return decide(self.likelihoods(points), self.counts)

    def directions(self) -> tuple[np.ndarray, np.ndarray]:
        """The (class, direction) centres on the discriminant directions, and each one's share.

        The unit is the standard deviation within classes. For a model of all scans.
        """
        root = np.sqrt(self.counts / self.counts.sum())
        products = self.means @ self.weights.T * self.counts.sum() / (1 - self.shrinkage)
        power, vectors = np.linalg.eigh(products * np.outer(root, root))
        order = np.argsort(-power)[: min(len(root) - 1, self.means.shape[1])]
        power = np.maximum(power[order], 1e-300)
        centres = vectors[:, order] * np.sqrt(power) / root[:, None]
        largest = centres[np.abs(centres).argmax(axis=0), np.arange(len(order))]
        return centres * np.sign(largest), power / power.sum()


def place(likelihoods: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """(scan, direction): where scans with these likelihoods lie on the discriminant directions.

    A point y has the log-likelihood y . centre - |centre|^2 / 2, up to a constant. Solving for y
    gives the usual projection, and also places scans by what a model that never saw them says.
    """
    products = likelihoods + np.sum(centres**2, axis=1) / 2
    return products @ np.linalg.pinv(centres - centres.mean(axis=0), rtol=1e-7).T
