"""The regressions and the problems of several folds, padded to one shape on one device.

A group is one component in one fold: its problems share a regression. Problem p of group g is
row ``g * n_problems + p`` of the batch. A padded scan has no cost and no weight, so it stays at 0.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from neurolocus.models.svm.problems import Problems, signed_costs
from neurolocus.models.svm.ridge import ridge

#: Matrix products are fastest when their sizes are multiples of this.
_ALIGNMENT = 8


class Fold(NamedTuple):
    """(component, scan, feature) tensors, and the problems to solve for every component."""

    train: Tensor
    test: Tensor
    problems: Problems


class Batch(NamedTuple):
    n_components: int
    n_problems: int
    #: `Ridge`'s fields, for each group.
    reduce: Tensor | None
    hat: Tensor
    predict: Tensor
    stiffness: Tensor
    reach: Tensor
    rank: Tensor
    n_train: Tensor
    #: For each group, what turns `costs` into bounds.
    scale: Tensor
    #: For each problem of each fold. The costs are relative to the fold's typical one.
    costs: Tensor
    wanted: Tensor
    only_class: Tensor
    two_class: Tensor

    def locate(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's group, and its place in the tables of problems."""
        group = rows // self.n_problems
        return group, group // self.n_components * self.n_problems + rows % self.n_problems

    def by_row(self, table: Tensor) -> Tensor:
        """Repeat a value per fold and problem for every component."""
        return table.view(-1, 1, self.n_problems).expand(-1, self.n_components, -1).flatten()


def assemble(folds: Sequence[Fold]) -> Batch:
    """Set up folds with centred float64 features, and as many components and problems each."""
    n_components, device = len(folds[0].train), folds[0].train.device
    labels = [fold.problems for fold in folds]
    # A fold in which no scan has a cost has nothing to solve, but keeps its place.
    units = [problems.typical_cost or 1.0 for problems in labels]
    ridges = [ridge(fold.train, fold.test, unit) for fold, unit in zip(folds, units, strict=True)]

    def sent(array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=device)

    def for_each_group(values: list[int]) -> Tensor:
        return sent(np.repeat(values, n_components).astype(np.float32))

    thin = [r.reduce for r in ridges if r.reduce is not None]
    all_thin = len(thin) == len(ridges)
    maps = [
        [m if all_thin or r.reduce is None else r.reduce @ m for m in (r.hat, r.predict)]
        for r in ridges
    ]
    costs = [signed_costs(sent(problems.pattern), sent(problems.scales)) for problems in labels]
    wanted = [
        np.ones((p.n_problems, test.shape[1]), bool) if p.wanted is None else p.wanted
        for _, test, p in folds
    ]
    two_class = [np.isin(np.arange(p.n_problems), p.two_class) for p in labels]
    return Batch(
        n_components=n_components,
        n_problems=labels[0].n_problems,
        reduce=_joined(thin) if all_thin else None,
        hat=_joined([hat for hat, _ in maps]),
        predict=_joined([predict for _, predict in maps]),
        stiffness=_joined([r.stiffness for r in ridges]),
        reach=_joined([r.reach for r in ridges]),
        rank=for_each_group([r.rank for r in ridges]),
        n_train=for_each_group([problems.n_train for problems in labels]),
        scale=_joined([r.rho * unit for r, unit in zip(ridges, units, strict=True)]),
        costs=_joined([own / unit for own, unit in zip(costs, units, strict=True)]),
        wanted=_joined([sent(own) for own in wanted], torch.bool),
        only_class=_joined([sent(problems.only_class) for problems in labels]),
        two_class=sent(np.concatenate(two_class)),
    )


def _joined(parts: Sequence[Tensor], dtype: torch.dtype = torch.float32) -> Tensor:
    """Join equally long tensors along their first axis, and pad the others with zeros."""
    sizes = zip(*(part.shape[1:] for part in parts), strict=True)
    padded = [-(-max(*size, 1) // _ALIGNMENT) * _ALIGNMENT for size in sizes]
    whole = parts[0].new_zeros((len(parts), len(parts[0]), *padded), dtype=dtype)
    for place, part in zip(whole, parts, strict=True):
        place[tuple(map(slice, part.shape))] = part
    return whole.flatten(0, 1)
