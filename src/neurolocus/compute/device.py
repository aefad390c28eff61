"""PyTorch, which is optional, and the GPU that is reached through it."""

import importlib
from types import ModuleType

from neurolocus.errors import InputError, require_choice


def require_extra(module: str, extra: str, needed_by: str) -> ModuleType:
    """Import an optional library, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{needed_by} needs {module}, which is not installed. In the folder of the neurolocus "
            f'source, run: python -m pip install ".[{extra}]"'
        ) from error


def require_device(device: str) -> None:
    require_choice("device", device, ("cpu", "cuda"))
    if (
        device == "cuda"
        and not require_extra("torch", "torch", "--device cuda").cuda.is_available()
    ):
        raise InputError(
            "--device cuda was asked for, but PyTorch finds no CUDA GPU. Use --device cpu, or "
            "install a CUDA build of PyTorch on a machine that has one."
        )
