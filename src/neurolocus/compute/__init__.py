"""Running blocks of work on the available cores, with progress."""

from neurolocus.compute.workers import Compute

__all__ = ["Compute"]
