"""How far the methods point to the same edges and regions.

They all saw the same scans, so they agree on noise too. These are descriptions, without p-values.
"""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd

from neurolocus.methods.connsearch.components import Components

LEADING = 0.1
"""The share of the regions that count as a method's leading ones."""

_COLUMNS = ["method_a", "method_b", "shared_edges", "dice", "dice_uniform", "region_rho"]


def mean_component_score(parts: Components, scores: np.ndarray, n_regions: int) -> np.ndarray:
    """Per region, the mean score of the components that hold it; NaN if none does."""
    members = np.concatenate(parts.members)
    of_member = pd.Series(np.repeat(scores, [len(own) for own in parts.members]))
    return of_member.groupby(members).mean().reindex(range(n_regions)).to_numpy()


def leading(strength: np.ndarray, selected: np.ndarray) -> np.ndarray:
    """The strongest of the regions that have a selected edge, ties included."""
    rank = pd.Series(strength).where(selected > 0).rank(method="min", ascending=False)
    return (rank <= np.ceil(LEADING * len(rank))).to_numpy()


def agreement(selected: Mapping[str, np.ndarray], regions: pd.DataFrame) -> pd.DataFrame:
    """A row per two methods, from each one's mask of edges and its ``strength`` per region."""
    rho = regions.pivot(index="region", columns="method", values="strength").corr("spearman")
    rows = []
    for (a, first), (b, second) in itertools.combinations(selected.items(), 2):
        shared, total = (first & second).sum(), first.sum() + second.sum()
        uniform = first.mean() * second.sum()
        dice = [2 * count / total if uniform else np.nan for count in (shared, uniform)]
        rows.append((a, b, shared, *dice, rho.loc[a, b]))
    return pd.DataFrame(rows, columns=_COLUMNS)
