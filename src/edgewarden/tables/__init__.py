"""The one reader and writer of tables: CSV, JSON, Parquet, Excel and data frames."""

from edgewarden.tables.columns import LINE, Column
from edgewarden.tables.faults import UnsuitableError
from edgewarden.tables.reading import Table, agree_on_dates, read_table
from edgewarden.tables.text import translate
from edgewarden.tables.writing import table_extension, write_table

__all__ = [
    "LINE",
    "Column",
    "Table",
    "UnsuitableError",
    "agree_on_dates",
    "read_table",
    "table_extension",
    "translate",
    "write_table",
]
