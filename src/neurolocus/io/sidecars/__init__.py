"""The files beside a scan: JSON sidecars, confounds and task events."""

from neurolocus.io.sidecars.columns import with_sidecars
from neurolocus.io.sidecars.describing import describe_sidecar

__all__ = ["describe_sidecar", "with_sidecars"]
