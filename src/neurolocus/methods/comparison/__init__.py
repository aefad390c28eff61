"""Edge-wise methods beside ConnSearch."""

from neurolocus.methods.comparison.analysis import compare
from neurolocus.methods.comparison.result import ComparisonResult

__all__ = ["ComparisonResult", "compare"]
