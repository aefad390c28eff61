"""The loop that drives `rules` for all rows of a batch in step, in float32.

The host waits for the device only at a check, every few steps. Once enough rows have stopped,
the rest are packed into smaller tiles.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from neurolocus.models.svm import rules
from neurolocus.models.svm.tensors.batch import Batch
from neurolocus.models.svm.tensors.kernels import Kernels
from neurolocus.models.svm.tensors.tiles import tile

_FIRST_STEPS = 12
#: Between checks pass at least this many steps, and this share of the steps so far.
_STEPS_BETWEEN, _GROWTH = 4, 0.2
#: Rows are packed again when no more than this share of those last packed are open.
_REPACK = 0.75
#: A step costs a GPU far less than it costs a core, so rows stay this many times longer.
_PATIENCE = 4
#: The host takes the last few rows, this share of all, once a check settles hardly any of them.
_LAST_FEW, _HARDLY_ANY = 0.01, 0.15


class Rows:
    """Rows in their tiles, with each tile's matrices."""

    bound: Tensor
    state: Tensor
    target: Tensor

    def __init__(self, batch: Batch, rows: Tensor, kernels: Kernels) -> None:
        self.batch, self.kernels = batch, kernels
        self._place(rows)
        scale = batch.scale[self.group]
        self.bound, self.state, self.target = kernels.start(batch.costs, self.problem, scale)

    def _place(self, rows: Tensor) -> Tensor:
        """Give each row a slot, and return the position in `rows` of each slot's row."""
        batch = self.batch
        position, counts = tile(rows // batch.n_problems)
        self.rows, self.open = rows[position.flatten()], counts.flatten()
        self.n_packed = len(rows)
        self.group, self.problem = batch.locate(self.rows)
        of_tile = self.group[:: position.shape[1]]
        self.reduce = None if batch.reduce is None else batch.reduce[of_tile]
        self.hat, self.predict = batch.hat[of_tile], batch.predict[of_tile]
        return position.flatten()

    def repack(self) -> None:
        slots = self.open.nonzero()[:, 0]
        slots = slots[self._place(self.rows[slots])]
        self.bound = self.bound.index_select(0, slots)
        self.state = self.state.index_select(0, slots)
        self.target = self.target.index_select(0, slots)

    def _apply(self, matrices: Tensor) -> Tensor:
        """One of the regression's maps, applied to every target."""
        tiles = self.target.view(len(matrices), -1, self.target.shape[1])
        if self.reduce is not None:
            tiles = torch.bmm(tiles, self.reduce)
        return torch.bmm(tiles, matrices).view(len(self.target), -1)

    def advance(self, n_steps: int, total: int) -> tuple[Tensor, Tensor, Tensor]:
        """Take two or more steps, which makes `total`, without waiting for the device.

        Returns each slot's decisions, whether it is settled, and whether it should be given up.
        """
        batch, group = self.batch, self.group
        for _ in range(n_steps - 1):
            self.state, self.target, before = self.kernels.step(
                self.bound, self.state, self._apply(self.hat)
            )
        self.state, self.target, now, pull, sums = self.kernels.measure(
            self.bound, self.state, self._apply(self.hat), batch.stiffness, group
        )
        decisions = self._apply(self.predict)
        nearest = decisions.abs().where(batch.wanted[self.problem], torch.inf).amin(dim=1)
        remainder = rules.remainder_after(before, now)
        goal, n_free = rules.goal_for(sums, batch.n_train[group], nearest / batch.reach[group])
        overdue = _PATIENCE * rules.patience(n_free, batch.rank[group]) <= total
        given_up = overdue | rules.is_hopeless(remainder, n_free)
        return decisions, rules.is_settled(remainder, pull, goal), given_up


def iterate(
    batch: Batch, rows: Tensor, kernels: Kernels, decisions: Tensor
) -> Iterator[tuple[Tensor, Tensor]]:
    """Fill `decisions` for those of the sorted `rows` that settle.

    Yields the others as they are given up, with their alpha / C.
    """
    active = Rows(batch, rows, kernels)
    n_open, n_steps, total = len(rows), _FIRST_STEPS, 0
    while n_open:
        if n_open <= _REPACK * active.n_packed:
            active.repack()
        total += n_steps
        latest, settled, given_up = active.advance(n_steps, total)
        n_steps = max(_STEPS_BETWEEN, int(_GROWTH * total))

        slots = (active.open & settled).nonzero()[:, 0]
        decisions[active.rows[slots]] = latest[slots]
        active.open &= ~settled
        n_open -= len(slots)

        given_up |= n_open <= _LAST_FEW * len(rows) and len(slots) <= _HARDLY_ANY * n_open
        slots = (active.open & given_up).nonzero()[:, 0]
        if len(slots):
            yield active.rows[slots], rules.share(active.bound[slots], active.state[slots])
            active.open &= ~given_up
            n_open -= len(slots)
