"""From preprocessed scans to one connectome per scan and condition."""

from neurolocus.methods.connectomes.command import connectomes
from neurolocus.methods.connectomes.result import ConnectomesResult

__all__ = ["ConnectomesResult", "connectomes"]
