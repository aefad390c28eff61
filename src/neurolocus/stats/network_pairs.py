"""Edges grouped by the networks of their two regions, and counted by region."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from neurolocus.data.edges import edge_regions


class NetworkPairs:
    """The pairs of networks that have an edge, a network with itself included.

    Attributes
    ----------
    of_edge
        Per edge, its pair's row in ``table``.
    table
        ``network_a``, ``network_b`` and their number of ``edges``, in the order of the atlas.
    """

    def __init__(self, networks: Sequence[str]) -> None:
        codes, names = pd.factorize(np.array(networks))
        a, b = (codes[end] for end in edge_regions(len(codes)))
        keys = np.minimum(a, b) * len(names) + np.maximum(a, b)
        keys, self.of_edge, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        first, second = np.divmod(keys, len(names))
        self.table = pd.DataFrame(
            {"network_a": names[first], "network_b": names[second], "edges": sizes}
        )

    def sums(self, values: np.ndarray) -> np.ndarray:
        """A value per edge, summed within each pair."""
        return np.bincount(self.of_edge, values, len(self.table))


def pair_matrix(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """A column of a table of pairs as network x network, NaN where there is no pair."""
    names = pd.Index(pd.concat([table["network_b"], table["network_a"]]).unique())
    first = table["network_a"].iloc[0]
    names = names.drop(first).insert(0, first)
    a, b = names.get_indexer(table["network_a"]), names.get_indexer(table["network_b"])
    matrix = np.full((len(names), len(names)), np.nan)
    matrix[a, b] = matrix[b, a] = table[column].to_numpy(float)
    return pd.DataFrame(matrix, names, names)


def degrees(edges: np.ndarray, n_regions: int) -> np.ndarray:
    """How many of these edges (positions, or a mask) each region has."""
    ends = np.concatenate([end[edges] for end in edge_regions(n_regions)])
    return np.bincount(ends, minlength=n_regions)
