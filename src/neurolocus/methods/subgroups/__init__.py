"""Whether people's maps fall into subgroups or along a continuum (Hawco and colleagues)."""

from neurolocus.methods.subgroups.command import subgroups
from neurolocus.methods.subgroups.result import SubgroupsResult

__all__ = ["SubgroupsResult", "subgroups"]
