"""Readers, and the result store."""
