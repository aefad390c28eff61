"""From whatever the user gave to what an analysis needs."""

from neurolocus.compute import Compute
from neurolocus.data import Connectomes, Scans
from neurolocus.prepare.connectivity import as_connectomes


def connectomes_of(scans: Scans, compute: Compute) -> Connectomes:
    """Connectomes with a finite value on every edge. Scans and regions may be dropped."""
    return as_connectomes(scans, compute)
