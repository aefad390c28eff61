"""An epoch of Adam through PyTorch, on any device."""

import numpy as np
import torch

from neurolocus.compute.device import Device
from neurolocus.data.edges import to_matrix
from neurolocus.models.network.features import Features
from neurolocus.models.network.layers import Shapes, affine, log_odds, unflatten
from neurolocus.models.network.runtime import as_tensor


class TorchLearner:
    """With ``convolve``, the first layer filters each row of the connectome's matrix.

    The second then spans all rows, which makes it a filter along the column.
    """

    def __init__(
        self,
        features: Features,
        weights: np.ndarray,
        shapes: Shapes,
        rate: float,
        device: Device,
        convolve: bool = False,
    ):
        self.features, self.device = features, device
        self.layers = [self._put(layer).requires_grad_() for layer in unflatten(weights, shapes)]
        self.adam = torch.optim.Adam(self.layers, lr=rate, fused=True)
        # Each cell's edge; the diagonal reads a zero that is put after the last edge.
        cells = to_matrix(np.arange(features.width), features.width) if convolve else None
        self.cells = None if cells is None else self._put(cells.ravel())

    def _put(self, array: np.ndarray) -> torch.Tensor:
        return as_tensor(array, self.device)

    def _log_odds(self, rows: np.ndarray, dropout: torch.Tensor | None = None) -> torch.Tensor:
        x, layers = self._put(self.features.take(rows)), self.layers
        if self.cells is not None:
            cells = torch.nn.functional.pad(x, (0, 1)).gather(1, self.cells.expand(len(x), -1))
            filtered = affine(cells.view(-1, layers[0].shape[1] - 1), layers[0]).relu()
            x, layers = filtered.view(len(x), -1), layers[1:]
        return log_odds(x, layers, dropout)

    def epoch(
        self,
        rows: np.ndarray,
        signs: np.ndarray,
        costs: np.ndarray,
        dropout: np.ndarray,
        batch: int,
    ) -> torch.Tensor:
        sign, cost, kept = self._put(signs), self._put(costs), self._put(dropout)
        total = sign.new_zeros(())
        with torch.enable_grad():
            for start in range(0, len(rows), batch):
                now = slice(start, start + batch)
                margins = sign[now] * self._log_odds(rows[now], kept[now])
                losses = cost[now] * torch.nn.functional.softplus(-margins)
                self.adam.zero_grad()
                losses.mean().backward()
                self.adam.step()
                total += losses.detach().sum()
        return total / len(rows)

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            return self._log_odds(rows).cpu().numpy()

    def weights(self) -> np.ndarray:
        return torch.cat([layer.detach().ravel() for layer in self.layers]).cpu().numpy()

    def restore(self, weights: np.ndarray) -> None:
        shapes = [(len(layer), layer.shape[1]) for layer in self.layers]
        for layer, values in zip(self.layers, unflatten(weights, shapes), strict=True):
            layer.detach().copy_(self._put(values))
