"""Where arrays live: in NumPy, or in PyTorch, which is optional and reaches the GPU."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any, Literal, get_args

import numpy as np

from neurolocus.errors import InputError, require_choice

Device = Literal["cpu", "cuda", "torch"]
"""``torch`` is PyTorch on the CPU: the code that a GPU runs, for checking it without one."""

Array = Any
"""A NumPy array or a PyTorch tensor. ``array_api_compat.array_namespace`` gives its functions."""


def require_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_by} needs {module}, which is not installed. In the folder of the neurolocus "
            f'source, run: python -m pip install ".[{extra}]"'
        ) from error


def require_device(device: Device) -> None:
    require_choice("device", device, get_args(Device))
    if device == "cpu":
        return
    torch = require_extra("torch", "torch", f"--device {device}")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "--device cuda was asked for, but PyTorch finds no CUDA GPU. Use --device cpu, or "
            "install a CUDA build of PyTorch on a machine that has one."
        )


def torch_device(device: Device) -> str:
    """PyTorch's name for the device."""
    return "cuda" if device == "cuda" else "cpu"


def to_device(array: np.ndarray, device: Device) -> Array:
    if device == "cpu":
        return array
    import torch

    # PyTorch takes neither negative strides nor read-only memory.
    return torch.as_tensor(np.require(array, requirements=["C", "W"]), device=torch_device(device))


def to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


@contextmanager
def full_precision(device: Device) -> Iterator[None]:
    """Products in true float32: TF32's rounding is larger than the errors that solvers watch."""
    torch = None if device == "cpu" else importlib.import_module("torch")
    if torch is None or torch.backends.cuda.matmul.fp32_precision != "tf32":
        yield
        return
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision("high")


def free_gpu_bytes() -> int:
    import torch

    cached = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return torch.cuda.mem_get_info()[0] + cached
