"""Writing a table, whole or not at all, in the form that its extension names."""

import gzip
from pathlib import Path

import polars as pl
import polars.selectors as cs

from edgewarden.errors import InputError
from edgewarden.output import whole_file

# A spreadsheet runs a cell that starts like this, unless an apostrophe comes first.
FORMULA_START = r"[=+\-@\t\r]"
EXTENSIONS = (".csv", ".csv.gz", ".parquet")
_ROWS_AT_ONCE = 100_000


def table_extension(path: Path) -> str:
    """The extension that picks a table's form. Call it before long work, to fail early."""
    for extension in EXTENSIONS:
        if path.name.lower().endswith(extension):
            return extension
    raise InputError(f"Cannot write a table as {path}. End its name in {', '.join(EXTENSIONS)}.")


def write_table(frame: pl.DataFrame, path: Path) -> None:
    """Write a frame. In CSV, text that looks like a formula is escaped; reading undoes that."""
    extension = table_extension(path)
    with whole_file(path) as draft, draft.open("wb") as file:
        if extension == ".parquet":
            frame.write_parquet(file)
            return
        text = cs.string(include_categorical=True) | cs.enum()
        frame = frame.with_columns(text.cast(pl.String).str.replace(f"^'*{FORMULA_START}", "'$0"))
        if extension == ".csv":
            frame.write_csv(file)
            return
        # No time stamp, so that equal tables give equal files.
        with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file, mtime=0) as packed:
            for start in range(0, max(frame.height, 1), _ROWS_AT_ONCE):
                rows = frame.slice(start, _ROWS_AT_ONCE)
                packed.write(rows.write_csv(include_header=not start).encode())
