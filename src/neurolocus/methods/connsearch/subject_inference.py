"""The test, across people, that correlational similarity exceeds zero."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from neurolocus.methods.connsearch.subject_design import FEWEST, Layout
from neurolocus.methods.connsearch.subject_similarity import Similarity

_SAMPLED_EDGES = 5000
_CLEAR = 0.001


def family_means(scores: np.ndarray, family: np.ndarray) -> np.ndarray:
    """(family, component). Relatives are not independent, so each family counts once."""
    members = np.unique(family)[:, None] == family
    return members @ scores / members.sum(axis=1, keepdims=True)


def signed_t(scores: np.ndarray, signs: np.ndarray | None = None) -> np.ndarray:
    """The one-sample t of each column, after multiplying by each row of ``signs`` if given."""
    n = len(scores)
    mean = scores.mean(axis=0) if signs is None else signs @ scores / n
    variance = np.maximum((scores**2).mean(axis=0) - mean**2, 0) / (n - 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(mean == 0, 0, mean / np.sqrt(variance))


@dataclass(frozen=True, eq=False)
class TTest:
    """One-sided, over families. With ``t_cov``, the covariances must pass the test as well."""

    mean: np.ndarray
    t: np.ndarray
    t_cov: np.ndarray | None
    df: int
    inflation: float

    @classmethod
    def of(cls, similarity: Similarity, family: np.ndarray, *, guarded: bool) -> "TTest":
        family = family[similarity.subjects]
        scores = family_means(similarity.scores, family)
        t_cov = signed_t(family_means(similarity.covariances, family)) if guarded else None
        df = len(scores) - 1
        return cls(scores.mean(axis=0), signed_t(scores), t_cov, df, similarity.inflation)

    @property
    def p(self) -> np.ndarray:
        t = self.t if self.t_cov is None else np.minimum(self.t, self.t_cov)
        return stdtr(self.df, -t / np.sqrt(self.inflation))

    def critical(self, p: float) -> float:
        return float(-stdtrit(self.df, p) * np.sqrt(self.inflation))


def unequal_noise(values: np.ndarray, layout: Layout, edges: np.ndarray) -> list[str]:
    """A phrase for each pair of classes that clearly differ in how much edges vary by repeat.

    If noise weakens a person's stable pattern by a in one class and by b in the other, then
    within minus between is a^2 + b^2 - 2ab, which is positive without any effect of the class.
    """
    values = values.take(edges[:: -(-len(edges) // _SAMPLED_EDGES)], axis=1)
    index, names = layout.cells.index, layout.design.classes
    noise = np.full((len(index), index.shape[2]), np.nan)
    for subject, label in np.argwhere((index >= 0).sum(axis=1) > 1):
        own = index[subject, :, label]
        change = np.diff(layout.cells.means(values, own[own >= 0]), axis=0).std(axis=1).mean()
        noise[subject, label] = np.log(change) if change else np.nan
    found, pairs = [], list(itertools.combinations(range(noise.shape[1]), 2))
    for a, b in pairs:
        excess = noise[:, a] - noise[:, b]
        excess = excess[np.isfinite(excess)]
        if len(excess) < FEWEST:
            continue
        if 2 * stdtr(len(excess) - 1, -abs(signed_t(excess))) < _CLEAR / len(pairs):
            more, less = (names[a], names[b]) if excess.mean() > 0 else (names[b], names[a])
            found.append(f"{np.expm1(abs(excess.mean())):.0%} more in {more} than in {less}")
    return found
