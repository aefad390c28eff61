"""Patterns of brain features that go with patterns of behaviour."""

from neurolocus.methods.plsc.command import plsc
from neurolocus.methods.plsc.result import PlscResult

__all__ = ["PlscResult", "plsc"]
