"""Running blocks of work on cores, a GPU or a cluster, with progress and checkpoints."""

from neurolocus.compute.workers import Compute, Lazy

__all__ = ["Compute", "Lazy"]
