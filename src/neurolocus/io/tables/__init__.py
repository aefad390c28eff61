"""Tables as people save them, and joining them by key."""

from neurolocus.io.tables.table import read_table

__all__ = ["read_table"]
