"""Tables in files."""

from weald.tables.reading import read_table

__all__ = ["read_table"]
