"""Excel workbooks as CSV, so that title rows and numbers kept as text are handled in one place."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

from edgewarden.errors import InputError
from edgewarden.sources import Source
from edgewarden.tables.faults import UnsuitableError

ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
# A workbook is read whole. A full sheet of a million rows unpacks to about this.
MAX_WORKBOOK_BYTES = 512 << 20
# Reading takes memory for every cell up to the last row and column in use, empty or not.
MAX_EMPTY_CELLS = 4_000_000
MAX_EMPTY_PER_FILLED_CELL = 4

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]{1,3})(\d{1,9})[^<>/]*>""")


def sheets_as_csv(source: Source) -> Iterator[bytes]:
    import fastexcel

    content = source.read(MAX_WORKBOOK_BYTES)
    try:
        if content.startswith(ZIP):
            _check_size(zipfile.ZipFile(io.BytesIO(content)), source.name)
        workbook = fastexcel.read_excel(content)
        for name in workbook.sheet_names:
            sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            yield sheet.to_polars().write_csv(include_header=False).encode()
    except (fastexcel.FastExcelError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise UnsuitableError(
            f"{source.name} is an archive or a damaged workbook. Unpack it, or save it as CSV."
        ) from error


def _check_size(archive: zipfile.ZipFile, name: str) -> None:
    if sum(part.file_size for part in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise InputError(
            f"{name} unpacks to over {MAX_WORKBOOK_BYTES >> 20} MB, the limit for a workbook. "
            "Save it as CSV."
        )
    if "xl/workbook.bin" in archive.namelist():
        raise InputError(f"{name} is a binary workbook. Save it as .xlsx or CSV.")
    for part in archive.infolist():
        columns, height, filled = {b"A"}, 0, 0
        for cell in _FILLED_CELL.finditer(archive.read(part)):
            columns.add(cell[1])
            height, filled = max(height, int(cell[2])), filled + 1
        last = max(columns, key=lambda letters: (len(letters), letters))
        width = sum((letter - ord("@")) * 26**power for power, letter in enumerate(last[::-1]))
        if width * height > MAX_EMPTY_CELLS + MAX_EMPTY_PER_FILLED_CELL * filled:
            raise InputError(
                f"{name} has a stray cell far from its table: a sheet reaches column "
                f"{last.decode()} and row {height}. Delete that cell, or save the table as CSV."
            )
