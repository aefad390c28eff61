"""Identifying people from their scans."""

from neurolocus.methods.fingerprinting.command import fingerprint
from neurolocus.methods.fingerprinting.result import FingerprintResult

__all__ = ["FingerprintResult", "fingerprint"]
