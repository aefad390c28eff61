"""Linear kernel ridge regression, read through the transform of Haufe et al. (2014)."""

import numpy as np

from neurolocus.compute import Compute
from neurolocus.methods.edges.selection import EdgeSettings, Selection, edge_blocks
from neurolocus.models.validation import class_shares
from neurolocus.stats.design import Design
from neurolocus.stats.relabelling import Labellings


class Haufe:
    """The score is an edge's correlation with the model's predictions for the training scans.

    Classes count equally in the correlation. The edges with the largest, of either sign, are kept.
    """

    def __init__(
        self, values: np.ndarray, design: Design, settings: EdgeSettings, compute: Compute | None
    ) -> None:
        self.continuous, self.keep = design.continuous, settings.keep(values.shape[1])
        self.centred = values - values.mean(axis=0, dtype=float).astype(values.dtype)
        blocks = (block.astype(float) for block in edge_blocks(self.centred))
        gram = sum(block @ block.T for block in blocks)
        self.hat = np.linalg.solve(gram + settings.penalty * np.eye(len(values)), gram)

    def __call__(self, labellings: Labellings) -> list[Selection]:
        labels, weights = labellings.labels, labellings.weights
        shares = weights / labels.shape[1] if self.continuous else class_shares(labels, weights)
        predicted = (labels - labels.mean(axis=1, keepdims=True)) @ self.hat
        predicted -= np.vecdot(predicted, shares)[:, None]
        spread = np.vecdot(predicted**2, shares)[:, None]
        parts = []
        for block in edge_blocks(self.centred):
            block = block.astype(float)
            product = spread * (shares @ block**2 - (shares @ block) ** 2)
            parts.append((shares * predicted) @ block / np.sqrt(np.where(product > 0, product, 1)))
        return [Selection(r, self._largest(np.abs(r))) for r in np.hstack(parts)]

    def _largest(self, sizes: np.ndarray) -> np.ndarray:
        selected = np.zeros(len(sizes), dtype=bool)
        selected[np.argpartition(sizes, -self.keep)[-self.keep :]] = True
        return selected
