"""Searchlight hyperalignment."""

from neurolocus.methods.alignment.command import align
from neurolocus.methods.alignment.model import Alignment
from neurolocus.methods.alignment.result import AlignResult

__all__ = ["AlignResult", "Alignment", "align"]
