"""The ridge regression that every ADMM step solves. It does not depend on the labels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]


@dataclass(frozen=True)
class Ridge:
    """Ridge regression with a free intercept, as linear maps of a row of targets."""

    #: The penalty, which is also ADMM's.
    rho: float
    #: Targets times these, in turn, are the fitted values: one square matrix or two thin ones.
    hat: tuple[Matrix, ...]
    #: Targets times this are the predictions for the test scans.
    predict: Matrix


def ridge(train: Matrix, test: Matrix, typical_cost: float, rho=None) -> Ridge:
    """Set up the regression on features centred on the training mean."""
    n_train, n_features = train.shape
    wide = n_features >= n_train
    gram = train @ train.T if wide else train.T @ train
    rho = rho or penalty(gram, n_train, typical_cost)
    root = np.linalg.inv(np.linalg.cholesky(gram + rho * np.eye(len(gram))))

    # Centring makes the intercept the mean of the targets: 1 / n in every entry.
    if wide:
        inverse = root.T @ root
        hat = np.eye(n_train) - rho * inverse + 1 / n_train
        return Ridge(rho, (hat,), inverse @ (train @ test.T) + 1 / n_train)

    whitened = train @ root.T
    predict = whitened @ (root @ test.T) + 1 / n_train
    if 2 * n_features >= n_train:
        return Ridge(rho, (whitened @ whitened.T + 1 / n_train,), predict)
    thin = np.column_stack([whitened, np.full(n_train, n_train**-0.5)])
    return Ridge(rho, (thin, thin.T), predict)


def penalty(gram: Matrix, n_train: int, typical_cost: float) -> float:
    """ADMM's penalty."""
    spread = np.trace(gram) / n_train
    return float(max(0.5 * np.sqrt(spread / typical_cost), 0.3 / typical_cost, 1e-6 * spread))
