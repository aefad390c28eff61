"""Decoding a scan's task from its features, by linear discriminant analysis."""

from neurolocus.methods.decoding.command import decode
from neurolocus.methods.decoding.result import DecodeResult

__all__ = ["DecodeResult", "decode"]
