"""Using PyTorch, and leaving it as it was found."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from neurolocus.compute.device import Array, Device, to_device


def as_tensor(array: np.ndarray, device: Device) -> Array:
    return to_device(array, "torch" if device == "cpu" else device)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Each worker computes on one thread, so that sums do not depend on the number of cores."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
