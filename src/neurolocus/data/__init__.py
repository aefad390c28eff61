"""Scans, their locations, and what every result has in common."""

from neurolocus.data.log import Dropped, Log
from neurolocus.data.regions import Regions
from neurolocus.data.result import Provenance, Result
from neurolocus.data.scans import Connectomes, Maps, Scans, TimeSeries

__all__ = [
    "Connectomes",
    "Dropped",
    "Log",
    "Maps",
    "Provenance",
    "Regions",
    "Result",
    "Scans",
    "TimeSeries",
]
