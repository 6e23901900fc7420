"""A user's file to a checked DataFrame. Whatever is changed or left out on the way is said."""

from workbench.data.readers.files import as_table, read_table
from workbench.data.table import Table

__all__ = ["Table", "as_table", "read_table"]
