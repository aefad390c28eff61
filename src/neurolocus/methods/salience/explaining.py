"""Weighted sums of DeepLIFT's contributions. Only a few scans' own are ever held."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from neurolocus.compute.device import Device
from neurolocus.models.network.layers import Network, row_blocks
from neurolocus.stats.design import Design

Rule = Literal["reveal-cancel", "rescale"]


@dataclass(frozen=True, eq=False)
class Explainer:
    """``baseline`` is the connectome from which changes are measured."""

    values: np.ndarray
    design: Design
    baseline: np.ndarray
    rule: Rule
    device: Device

    def sums(self, network: Network, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(sum, input), for (sum, row) weights."""
        from neurolocus.models.network.deeplift import DeepLift

        lift = DeepLift(network.layers, self.baseline[network.columns], self.rule, self.device)
        weighing = lift.put(weights.astype(np.float32))
        total = weighing.new_zeros(len(weights), len(network.columns))
        for block in row_blocks(np.arange(len(rows)), len(network.columns)):
            contributions = lift.contributions(network.inputs(self.values, rows[block]))
            total.addmm_(weighing[:, block[0] : block[-1] + 1], contributions)
        return total.cpu().numpy()

    def subject_shares(self, rows: np.ndarray) -> np.ndarray:
        """Each scan's share of its subject's mean, in which the subject's tasks count equally."""
        scans = pd.DataFrame({"who": self.design.subject[rows], "task": self.design.labels[rows]})
        runs = scans.groupby(["who", "task"])["task"].transform("size")
        return (1 / runs / scans.groupby("who")["task"].transform("nunique")).to_numpy()

    def mean(self, network: Network, rows: np.ndarray) -> np.ndarray:
        """Over the subjects of these scans."""
        shares = self.subject_shares(rows)
        return self.sums(network, rows, shares[None] / shares.sum())[0]


@dataclass(frozen=True, eq=False)
class Ensemble:
    """A contrast's networks on all edges, with each one's (seed, edge) mean contributions.

    Networks differ in the scale of their logits, so each one's salience is its contributions
    over their mean absolute size: a typical edge has a salience of 1.
    """

    networks: list[Network]
    contributions: np.ndarray

    @property
    def gains(self) -> np.ndarray:
        sizes = np.abs(self.contributions).mean(axis=1, dtype=float)
        return 1 / np.where(sizes > 0, sizes, np.inf)

    @property
    def by_seed(self) -> np.ndarray:
        return self.contributions * self.gains[:, None]

    def sums(self, explainer: Explainer, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """As ``Explainer.sums``, of the salience averaged over the networks."""
        pairs = zip(self.networks, self.gains / len(self.networks), strict=True)
        return np.sum([explainer.sums(net, rows, gain * weights) for net, gain in pairs], axis=0)


def in_groups(rows: np.ndarray, owner: np.ndarray, scans: int = 128) -> list[np.ndarray]:
    """The rows in parts of about this many scans, with all of an owner's scans in one part."""
    counts = np.bincount(owner[rows])
    part = ((counts.cumsum() - counts) // scans)[owner[rows]]
    return [rows[part == number] for number in np.unique(part)]
