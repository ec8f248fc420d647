"""Tables for spreadsheets, in which text stays text."""

import csv
import io
import math
import re
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

MOST_WORKBOOK_ROWS = 1_048_576

# A spreadsheet set to another separator starts new cells inside ours, so look there too.
_FORMULA = re.compile(r"^(?=\s*[=+\-@])|(?<=[,;\t\r\n])(?=[=@]|[+\-][^\d.\s])")
_NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")

type Rows = list[list[Any]]


def table_encoder(path: str | PathLike[str]) -> Callable[[pd.DataFrame], bytes]:
    """The function that gives a table's bytes, in the format that the file's name asks for."""
    suffix = Path(path).suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        return lambda table: _delimited(_rows(table), "," if suffix == ".csv" else "\t")
    if suffix != ".xlsx":
        raise ValueError(f"Cannot write {path}: end its name with .csv, .tsv or .xlsx.")
    try:
        import openpyxl
    except ImportError:
        raise ImportError("Writing xlsx needs an extra: pip install 'bayeshd[files]'") from None
    return lambda table: _workbook(_rows(table), openpyxl)


def _rows(table: pd.DataFrame) -> Rows:
    """The header and rows, with the index if it says anything, and None for a missing cell."""
    if any(table.index.names) or table.index.dtype.kind != "i":
        table = table.reset_index(allow_duplicates=True)
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return [[_plain(cell) for cell in row] for row in [table.columns.tolist(), *cells]]


def _plain(cell: object) -> object:
    return cell if cell is None or pd.api.types.is_number(cell) else str(cell)


def _delimited(rows: Rows, separator: str) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator).writerows(
        [_FORMULA.sub("'", cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    text = buffer.getvalue()
    # Without a byte-order mark, Excel garbles accents and Greek letters.
    return text.encode("utf-8" if text.isascii() else "utf-8-sig")


def _workbook(rows: Rows, openpyxl: Any) -> bytes:
    if len(rows) > MOST_WORKBOOK_ROWS:
        raise ValueError(f"A sheet holds {MOST_WORKBOOK_ROWS:,} rows at most. Write a .csv file.")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("bayeshd")

    def typed(value: object) -> object:
        if not isinstance(value, str) and not (isinstance(value, float) and math.isinf(value)):
            return value
        cell = openpyxl.cell.WriteOnlyCell(sheet, _NOT_IN_XML.sub("\ufffd", str(value)))
        cell.data_type = "s"
        return cell

    for row in rows:
        sheet.append([typed(value) for value in row])
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()
