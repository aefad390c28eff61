"""Find where in the brain a task state or a difference between people shows in fMRI."""

import importlib
from typing import Any

from neurolocus.api.commands import COMMANDS, python_name

# Names load on first use, so that importing the package costs nothing.
_HOMES = {
    "read": "io.reading",
    "save": "api.results",
    "load": "api.results",
    "TimeSeries": "data",
    "Connectomes": "data",
    "Maps": "data",
    "Regions": "data",
    "Result": "data",
    "InputError": "errors",
    "ConvergenceError": "errors",
} | {python_name(name): command.module for name, command in COMMANDS.items()}

_COMPUTING = set(map(python_name, COMMANDS)) - {"inspect", "report"}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'neurolocus' has no attribute '{name}'")
    found = getattr(importlib.import_module(f"neurolocus.{_HOMES[name]}"), name)
    if name in _COMPUTING:
        found = importlib.import_module("neurolocus.compute.blas").on_one_blas_thread(found)
        found.__module__, globals()[name] = __name__, found  # So that pickle finds it.
    return found


def __dir__() -> list[str]:
    return __all__
