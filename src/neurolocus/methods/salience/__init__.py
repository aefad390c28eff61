"""Task-general and task-specific connections, from networks and DeepLIFT (Gupta et al. 2022)."""

from neurolocus.methods.salience.command import salience
from neurolocus.methods.salience.result import SalienceResult

__all__ = ["SalienceResult", "salience"]
