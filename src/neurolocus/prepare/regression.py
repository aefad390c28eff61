"""One least-squares fit of everything that is to be removed from a scan.

Confounds, task and filter are fitted together, on the volumes that are kept. Done one after
another, each step would put back some of what the others removed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_RANK_TOLERANCE = 1e-7
_ROUNDING = 1e-7
_BLOCK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Projection:
    """The volumes that are kept, and on them an orthonormal basis of the regressors."""

    keep: np.ndarray
    basis: np.ndarray

    @classmethod
    def of(cls, regressors: Sequence[np.ndarray], keep: np.ndarray) -> "Projection":
        """A constant is always included. Regressors that repeat others cost nothing."""
        design = np.column_stack([np.ones(len(keep)), *regressors])[keep]
        if not len(design):
            return cls(keep, design[:, :0])
        size = np.linalg.norm(design, axis=0)
        design[:, 1:] -= design[:, 1:].mean(axis=0)
        # On one scale, a rotation in radians is not taken for rounding error beside a signal.
        spread = np.linalg.norm(design, axis=0)
        varies = spread > 1e-12 * size
        left, values, _ = np.linalg.svd(design[:, varies] / spread[varies], full_matrices=False)
        return cls(keep, left[:, values > _RANK_TOLERANCE * values[0]])

    @property
    def volumes(self) -> int:
        return self.basis.shape[0]

    @property
    def rank(self) -> int:
        return self.basis.shape[1]

    def residuals(self, series: np.ndarray, *, standardise: bool = False) -> np.ndarray:
        """The cleaned series in float32, NaN in dropped volumes and where no signal is left."""
        cleaned = np.full(series.shape, np.nan, dtype=np.float32)
        width = max(1, _BLOCK_VALUES // len(series))
        for start in range(0, series.shape[1], width):
            block = series[self.keep, start : start + width].astype(float, copy=False)
            size = np.sqrt(np.einsum("tr,tr->r", block, block))
            block[:, ~np.isfinite(size)] = 0
            block -= self.basis @ (self.basis.T @ block)
            left = np.sqrt(np.einsum("tr,tr->r", block, block))
            left[~(left > _ROUNDING * size)] = np.nan
            block *= np.sqrt(len(block)) / left if standardise else left / left
            cleaned[self.keep, start : start + width] = block
        return cleaned

    def dof(self, weights: np.ndarray | None = None) -> float:
        """The degrees of freedom of a covariance of residuals, if the noise is white.

        With weights per kept volume it is Satterthwaite's tr(M)^2 / tr(M^2). In M = W C R C' W,
        R leaves the residuals, C = I - 1u' removes the weighted mean and W applies the weights.
        """
        if weights is None:
            return float(self.volumes - self.rank)
        if not weights.any():
            return 0.0
        u, squares = weights / weights.sum(), weights**2
        # C R C' = I + V S V', with V = [1, u, CQ], so no volume x volume matrix is needed.
        v = weights[:, None] * np.column_stack([np.ones(len(u)), u, self.basis - u @ self.basis])
        s = -np.eye(v.shape[1])
        s[:2, :2] = [[u @ u, -1], [-1, 0]]
        sg = s @ (v.T @ v)
        trace = squares.sum() + np.trace(sg)
        if trace < 1e-6 * squares.sum():
            return 0.0
        second = squares @ squares + 2 * np.sum(s * ((v.T * squares) @ v)) + np.sum(sg * sg.T)
        return float(trace**2 / second)
