"""Data with planted effects, for demos, tests and benchmarks."""

from typing import Any

from neurolocus.errors import require_choice
from neurolocus.simulation.result import Simulation
from neurolocus.simulation.timeseries import simulate_timeseries

_KINDS = {"timeseries": simulate_timeseries}


def simulate(kind: str = "timeseries", **options: Any) -> Simulation:
    """Make data of this kind; the options are those of ``simulate_<kind>``.

    The result's ``scans`` go into any analysis, and so does the folder that it is saved to.
    """
    require_choice("kind", kind, _KINDS)
    return _KINDS[kind](**options)


__all__ = ["Simulation", "simulate"]
