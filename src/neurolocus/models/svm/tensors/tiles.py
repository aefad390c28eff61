"""Packing the open rows of all groups into equal tiles, so that one product serves them all."""

import numpy as np
import torch
from torch import Tensor

_WIDTHS = np.array([8, 16, 24, 32, 48, *range(64, 256, 32), *range(256, 1025, 64)])
#: Reading a tile's matrices costs about as much as this many rows do.
_TILE_COST = 32


def tile(group: Tensor) -> tuple[Tensor, Tensor]:
    """Deal rows, sorted by their group, to tiles that each hold rows of a single group.

    Returns two (tile, slot) tensors: the position of each slot's row, and whether the slot counts.
    Spare slots repeat the last row of their group.
    """
    counts = torch.unique_consecutive(group, return_counts=True)[1].cpu().numpy()
    needed = -(-counts // _WIDTHS[:, None])
    best = np.argmin(needed.sum(axis=1) * (_WIDTHS + _TILE_COST))
    width, n_tiles = int(_WIDTHS[best]), needed[best]

    ends = counts.cumsum()
    nth = np.arange(n_tiles.sum()) - (n_tiles.cumsum() - n_tiles).repeat(n_tiles)
    limits = np.stack([(ends - counts).repeat(n_tiles) + nth * width, ends.repeat(n_tiles)])
    first, end = torch.as_tensor(limits, device=group.device)[:, :, None]
    position = first + torch.arange(width, device=group.device)
    return torch.minimum(position, end - 1), position < end
