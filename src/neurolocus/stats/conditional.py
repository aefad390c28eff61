"""Relabellings that go with the confounds as closely as the observed classes do.

Removing a confound from the features is not enough for a valid test: the observed classes are
tied to the confound and freely shuffled ones are not, so their scores vary differently. The
conditional permutation test draws each labelling with the probability that a logistic model of
class given confounds assigns to it.
"""

import numpy as np
from scipy.special import expit, log_expit

from neurolocus.stats.exchanges import Exchanges

_SWEEPS = 60
_RIDGE = 0.01

Pairings = list[tuple[np.ndarray, np.ndarray]]


def conditional_shuffle(
    exchanges: Exchanges,
    labels: np.ndarray,
    confounds: np.ndarray,
    n: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """(n, slot): labellings given the (slot, confound) values, by random swaps of pairs."""
    pairings = [pair for _ in range(_SWEEPS) for pair in exchanges.pairings(rng)]
    affinity = confounds @ _fit(labels, confounds, pairings)
    # Walking back from the data to a hub, and out from the hub n times, makes the observed
    # labelling exchangeable with the drawn ones even if the walk is too short to mix.
    hub = _walk(labels[None].copy(), affinity, pairings[::-1], rng)
    return _walk(np.repeat(hub, n, axis=0), affinity, pairings, rng)


def _walk(
    labels: np.ndarray, affinity: np.ndarray, pairings: Pairings, rng: np.random.Generator
) -> np.ndarray:
    for a, b in pairings:
        of_a, of_b = labels[:, a], labels[:, b]
        gain = affinity[a, of_b] + affinity[b, of_a] - affinity[a, of_a] - affinity[b, of_b]
        swap = (rng.random(gain.shape[:2]) < expit(gain.sum(axis=2)))[..., None]
        labels[:, a], labels[:, b] = np.where(swap, of_b, of_a), np.where(swap, of_a, of_b)
    return labels


def _fit(labels: np.ndarray, confounds: np.ndarray, pairings: Pairings) -> np.ndarray:
    """(confound, class) slopes, from the odds of each pair's labels against their swap.

    Intercepts of subjects and sites cancel in those odds, so they need no estimate.
    """
    from scipy.optimize import minimize

    one_hot = np.eye(labels.max() + 1)[labels]
    contrasts = np.concatenate(
        [
            np.einsum("pmc,pmk->pck", confounds[a] - confounds[b], one_hot[a] - one_hot[b])
            for a, b in pairings
        ]
    )
    x = contrasts.reshape(len(contrasts), -1)

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        odds = x @ slopes
        value = -log_expit(odds).sum() / _SWEEPS + _RIDGE * slopes @ slopes / 2
        return value, -expit(-odds) @ x / _SWEEPS + _RIDGE * slopes

    slopes = minimize(loss, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
    return slopes.reshape(contrasts.shape[1:])
