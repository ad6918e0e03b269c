"""Tables as people save them. docs/tables.md has the rules."""

from weald.tables.features import FeatureReader, read_table
from weald.tables.reading import Table
from weald.tables.source import Format
from weald.tables.writing import write_table

__all__ = ["FeatureReader", "Format", "Table", "read_table", "write_table"]
