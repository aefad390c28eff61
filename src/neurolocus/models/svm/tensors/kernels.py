"""`rules` applied to (row, scan) tensors. No function here waits for the device."""

import logging
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.linalg import vector_norm

from neurolocus.models.svm import rules


def start(costs: Tensor, problem: Tensor, scale: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's bound, state and target."""
    bound = costs[problem] * scale[:, None]
    return bound, *rules.start(bound)


def step(bound: Tensor, state: Tensor, fitted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's next state and target, and its residual."""
    state, target, error = rules.update(bound, state, fitted)
    return state, target, vector_norm(error, dim=1)


def measure(
    bound: Tensor, state: Tensor, fitted: Tensor, stiffness: Tensor, group: Tensor
) -> tuple[Tensor, Tensor, Tensor, Tensor, tuple[Tensor, ...]]:
    """A `step` that also gives each row's pull, and the sums of its tally."""
    state, target, error = rules.update(bound, state, fitted)
    pull = vector_norm(rules.overshoot(bound, state, error, stiffness[group]), dim=1)
    sums = tuple(terms.sum(dim=1) for terms in rules.tally(bound, state, target))
    return state, target, vector_norm(error, dim=1), pull, sums


class Fused:
    """A function compiled to one pass over its tensors, or run as it is if that fails."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._plain = function
        self._compiled: Callable[..., Any] | None = self._compile

    def _compile(self, *tensors: Tensor) -> Any:
        self._compiled = torch.compile(self._plain, fullgraph=True)
        return self._compiled(*tensors)

    def __call__(self, *tensors: Tensor) -> Any:
        if compiled := self._compiled:
            try:
                for tensor in tensors:  # Else every number of rows is compiled anew.
                    torch._dynamo.maybe_mark_dynamic(tensor, 0)
                return compiled(*tensors)
            except torch.OutOfMemoryError:
                raise
            except Exception as error:  # No Triton, no C compiler, an old GPU, a new Python...
                self._compiled = None
                logging.getLogger(__name__).warning(
                    "torch.compile failed (%s), so the SVM runs without it, more slowly.",
                    type(error).__name__,
                )
        return self._plain(*tensors)


class Kernels(NamedTuple):
    start: Callable[..., Any]
    step: Callable[..., Any]
    measure: Callable[..., Any]


PLAIN = Kernels(start, step, measure)
FUSED = Kernels(*map(Fused, PLAIN))
