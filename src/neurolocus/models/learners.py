"""The models that ``validation`` can cross-validate."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from neurolocus.models.validation import Predictor, Split, class_shares
from neurolocus.stats.relabelling import Labellings


@dataclass(frozen=True)
class LinearSVM:
    """libsvm's C-SVC with balanced class weights, one class against one.

    A tie in the votes goes to the class whose name sorts first, as in scikit-learn.
    """

    classes: tuple[str, ...]
    C: float = 1.0

    def __call__(self, split: Split, labellings: Labellings) -> Predictor:
        from neurolocus.models.svm import Problems, decide

        labels = labellings.labels.take(split.train, axis=1)
        shares = class_shares(labels, labellings.weights[:, split.train] * split.trains)
        costs = self.C * split.trains.sum(axis=1, keepdims=True) * shares
        order = np.argsort(self.classes).astype(labels.dtype)
        pairs = list(itertools.combinations(range(len(order)), 2))
        signed = [costs * (labels == order[j]) - costs * (labels == order[i]) for i, j in pairs]
        wanted = None if split.tests.all() else np.tile(split.tests, (len(pairs), 1))
        problems = Problems(np.concatenate(signed), wanted)

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            second_wins = decide(train, test, problems).reshape(len(pairs), -1, len(test)) >= 0
            if len(pairs) == 1:
                return second_wins[0] if order[1] else ~second_wins[0]
            votes = np.zeros((len(order), *second_wins.shape[1:]), dtype=np.int16)
            for (i, j), won in zip(pairs, second_wins, strict=True):
                votes[i] += ~won
                votes[j] += won
            return order[votes.argmax(axis=0)]

        return predict


@dataclass(frozen=True)
class Ridge:
    """Least squares plus ``penalty`` times the squared weights, with a free intercept."""

    penalty: float = 1.0

    def __call__(self, split: Split, labellings: Labellings) -> Predictor:
        targets = split.features(labellings.labels.T)[0]
        means = targets.mean(axis=0)
        centred = np.ascontiguousarray((targets - means).T)

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            # Predictions are linear in the targets, so one solve serves every labelling.
            centre = train.mean(axis=0, dtype=float)
            train, test = train - centre, test - centre
            wide = train.shape[1] > len(train)
            gram = train @ train.T if wide else train.T @ train
            gram.flat[:: len(gram) + 1] += self.penalty
            if wide:
                hat = np.linalg.solve(gram, train @ test.T)
            else:
                hat = train @ np.linalg.solve(gram, test.T)
            return centred @ hat + means[:, None]

        return predict


@dataclass(frozen=True)
class Estimator:
    """A scikit-learn classifier, fitted anew under each labelling."""

    classes: tuple[str, ...]
    classifier: Any

    def __call__(self, split: Split, labellings: Labellings) -> Predictor:
        from sklearn.base import clone

        order = np.argsort(self.classes)
        # Codes in the order of the names, which is how scikit-learn would number them.
        labels = order.argsort()[labellings.labels[:, split.train]]

        def predict(train: np.ndarray, test: np.ndarray) -> np.ndarray:
            predictions = np.zeros(split.tests.shape, dtype=int)
            for row, (trains, tests) in enumerate(zip(split.trains, split.tests, strict=True)):
                known = labels[row, trains]
                if (known == known[0]).all():
                    predictions[row] = known[0]
                else:
                    fitted = clone(self.classifier).fit(train[trains], known)
                    predictions[row, tests] = fitted.predict(test[tests])
            return order[predictions]

        return predict
