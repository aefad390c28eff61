"""Individual-differences matrices, and how reliable they are."""

from neurolocus.methods.differences.command import idm
from neurolocus.methods.differences.result import IdmResult

__all__ = ["IdmResult", "idm"]
