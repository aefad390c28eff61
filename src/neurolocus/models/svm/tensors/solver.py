"""Run ADMM on the device, then the exact method on the host for the rows that it leaves open."""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from neurolocus.compute import Compute, Lazy
from neurolocus.compute.device import full_precision, to_numpy
from neurolocus.models.svm.problems import Problems
from neurolocus.models.svm.solver import centred, exact_decisions
from neurolocus.models.svm.tensors.batch import Batch, Fold, assemble
from neurolocus.models.svm.tensors.iteration import iterate
from neurolocus.models.svm.tensors.kernels import FUSED, PLAIN

#: The most duals (rows x scans) that iterate at once, on a GPU and on PyTorch's CPU device.
_MOST_DUALS = {"cuda": 2**29, "cpu": 2**20}
#: Memory per dual while it iterates, with the temporaries of kernels that are not fused.
_BYTES_PER_DUAL = 80
#: From this many duals on, a GPU's kernels are worth compiling.
_WORTH_FUSING = 2**25


def decide_together(
    folds: Sequence[tuple[Tensor, Tensor, Problems]], cores: int = 1
) -> list[Tensor]:
    """`decide` for every component of every fold, on the device that holds the features.

    Parameters
    ----------
    folds : (train, test, problems) for each fold
        The features are (component, scan, feature). Folds may differ only in their scans.
    cores : how many of the host's cores run the exact method

    Returns
    -------
    (component, problem, test scan) float32 decisions for each fold.
    """
    ready = [Fold(*centred(x.double(), z.double(), p, ndim=3), p) for x, z, p in folds]
    batch = assemble(ready)
    n_train, n_test = batch.costs.shape[1], batch.wanted.shape[1]
    decisions = batch.by_row(batch.only_class)[:, None].repeat(1, n_test)
    rows = batch.by_row(batch.two_class).nonzero()[:, 0]

    compute = Compute(jobs=cores, device="cuda" if rows.is_cuda else "torch")
    size = compute.block_size(_BYTES_PER_DUAL * n_train, _MOST_DUALS[rows.device.type] // n_train)
    kernels = FUSED if rows.is_cuda and len(rows) * n_train >= _WORTH_FUSING else PLAIN
    with full_precision("torch"):
        for first in range(0, len(rows), size):
            if left := list(iterate(batch, rows[first : first + size], kernels, decisions)):
                open_rows, shares = map(torch.cat, zip(*left, strict=True))
                open_rows, order = open_rows.sort()
                exact = _finish(ready, batch, to_numpy(open_rows), to_numpy(shares[order]), compute)
                decisions[open_rows] = torch.as_tensor(exact, device=rows.device)

    by_fold = decisions.view(len(folds), batch.n_components, batch.n_problems, n_test)
    return [own[..., : fold.test.shape[1]] for own, fold in zip(by_fold, ready, strict=True)]


def _finish(
    folds: Sequence[Fold], batch: Batch, rows: np.ndarray, shares: np.ndarray, compute: Compute
) -> np.ndarray:
    """The exact, padded decisions of some sorted rows."""
    groups, starts = np.unique(rows // batch.n_problems, return_index=True)
    parts = [slice(*ends) for ends in zip(starts, [*starts[1:], len(rows)], strict=True)]
    fold_of, component_of = np.divmod(groups, batch.n_components)

    @functools.lru_cache(1)
    def features(fold: int) -> list[np.ndarray]:
        """One copy from the device for all of a fold's components that have open rows."""
        needed = torch.as_tensor(component_of[fold_of == fold], device=batch.hat.device)
        return [to_numpy(x[needed].contiguous()) for x in (folds[fold].train, folds[fold].test)]

    def fetch(k: int) -> tuple[np.ndarray, ...]:
        fold, own = int(fold_of[k]), parts[k]
        problems, nth = folds[fold].problems, k - fold_of.searchsorted(fold)
        train, test = features(fold)
        costs = problems.costs(rows[own] % batch.n_problems)
        return train[nth], test[nth], costs, shares[own, : problems.n_train]

    decisions = np.zeros((len(rows), batch.wanted.shape[1]), np.float32)
    answers = compute.map(lambda item: exact_decisions(*item), Lazy(fetch, range(len(groups))))
    for part, exact in zip(parts, answers, strict=True):
        decisions[part, : exact.shape[1]] = exact
    return decisions
