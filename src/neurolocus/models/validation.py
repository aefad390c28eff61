"""Cross-validated scores of one set of features under many labellings at once."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurolocus.stats.confounds import Regression
from neurolocus.stats.folds import Folds
from neurolocus.stats.relabelling import Labellings


@dataclass(frozen=True, eq=False)
class Split:
    """One fold under every labelling.

    ``train`` and ``test`` list the scans that have that role under any labelling. The
    (labelling, train) mask ``trains`` and the (labelling, test) mask ``tests`` say under which.
    """

    train: np.ndarray
    test: np.ndarray
    trains: np.ndarray
    tests: np.ndarray
    regression: Regression | None

    def features(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The training and the test scans' rows, less what the confounds predict."""
        if self.regression is not None:
            features = self.regression.remove(features)
        return features[self.train], features[self.test]


Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""(training features, test features) to (labelling, test) predictions."""

Learner = Callable[[Split, Labellings], Predictor]
"""Does the work that depends on the labels alone, which then serves every set of features."""


class CrossValidation(ABC):
    """``score(features, repeat)`` gives one score per labelling, pooled over the repeat's folds."""

    def __init__(
        self,
        learner: Learner,
        labellings: Labellings,
        folds: Folds,
        confounds: np.ndarray | None = None,
    ) -> None:
        if confounds is not None and len(folds.assignment) > 1:
            raise ValueError("Confounds are fitted per fold, so labellings must share their folds.")
        self.learner, self.labellings, self.folds = learner, labellings, folds
        self.confounds = confounds
        self.repeats, self.n_labellings = folds.repeats, len(labellings.labels)
        self.fits = self.n_labellings * folds.n_folds

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_prepared"}

    @functools.cached_property
    def _prepared(self) -> Callable[[int], list[tuple[Split, Predictor, Any]]]:
        """Workers go through the repeats in order, so two prepared ones are enough to keep."""
        return functools.lru_cache(2)(
            lambda repeat: [
                (split, self.learner(split, self.labellings), self._truth(split))
                for split in map(self._split, self.folds.held_out(repeat))
            ]
        )

    def _split(self, held_out: np.ndarray) -> Split:
        train, test = np.flatnonzero(~held_out.all(axis=0)), np.flatnonzero(held_out.any(axis=0))
        held_out = np.broadcast_to(held_out, self.labellings.labels.shape)
        regression = None if self.confounds is None else Regression(self.confounds, train)
        return Split(train, test, ~held_out[:, train], held_out[:, test], regression)

    @abstractmethod
    def _truth(self, split: Split) -> Any:
        """What a fold's predictions are scored against."""

    @abstractmethod
    def score(self, features: np.ndarray, repeat: int) -> np.ndarray: ...


def class_shares(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Rescale (labelling, scan) weights so that each row sums to 1, equally over its classes."""
    classes = range(labels.max() + 1)
    totals = np.stack([(weights * (labels == label)).sum(axis=1) for label in classes], axis=1)
    totals *= np.count_nonzero(totals, axis=1, keepdims=True)
    return weights / np.take_along_axis(np.where(totals > 0, totals, 1), labels, axis=1)


class BalancedAccuracy(CrossValidation):
    """The mean, over classes, of the share of a class's scans that are predicted rightly."""

    @functools.cached_property
    def _shares(self) -> np.ndarray:
        return class_shares(self.labellings.labels, self.labellings.weights)

    def _truth(self, split: Split) -> tuple[np.ndarray, np.ndarray]:
        labels = self.labellings.labels.take(split.test, axis=1)
        return labels, np.ascontiguousarray(self._shares[:, split.test] * split.tests)

    def score(self, features: np.ndarray, repeat: int) -> np.ndarray:
        return np.sum(
            [
                np.einsum("ls,ls->l", predict(*split.features(features)) == labels, shares)
                for split, predict, (labels, shares) in self._prepared(repeat)
            ],
            axis=0,
        )


class Correlation(CrossValidation):
    """Pearson's r between predictions and the target, from which confounds are removed too."""

    def _truth(self, split: Split) -> np.ndarray:
        return split.features(self.labellings.labels.T)[1].T

    def score(self, features: np.ndarray, repeat: int) -> np.ndarray:
        prepared = self._prepared(repeat)
        predicted = np.hstack(
            [predict(*split.features(features)) for split, predict, _ in prepared]
        )
        truth = np.hstack([truth for *_, truth in prepared])
        predicted -= predicted.mean(axis=1, keepdims=True)
        truth -= truth.mean(axis=1, keepdims=True)
        norms = np.sqrt(np.vecdot(predicted, predicted) * np.vecdot(truth, truth))
        return np.vecdot(predicted, truth) / np.where(norms > 0, norms, 1)
