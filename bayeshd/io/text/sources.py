"""Read text and workbooks as rows of cells."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

from bayeshd.data.names import listing, quote, require_name
from bayeshd.io import limits
from bayeshd.io.limits import check_limit
from bayeshd.io.options import Dialect
from bayeshd.io.sources import DAMAGED, Format, open_measured, optional
from bayeshd.io.text.delimited import split_lines
from bayeshd.io.text.grid import Rows
from bayeshd.io.text.numbers import JOIN


def read_rows(path: Path, form: Format, dialect: Dialect) -> Rows:
    if form == "workbook":
        return replace(_workbook_rows(path, dialect), header_line=dialect.header_line)
    if form != "text":
        raise ValueError(f"This is a {form} file, but delimited text or a workbook is needed here.")
    with open_measured(path, dialect.separator or ",;\t ") as stream:
        return text_rows(stream, dialect)


def text_rows(stream: IO[bytes], dialect: Dialect) -> Rows:
    if dialect.sheet is not None:
        raise ValueError("sheet= applies only to a workbook.")
    rows = split_lines(text_lines(stream, dialect), dialect.separator)
    return replace(rows, header_line=dialect.header_line)


def text_lines(stream: IO[bytes], dialect: Dialect) -> list[str]:
    encoding = dialect.encoding or "utf-8-sig"
    try:
        with io.TextIOWrapper(stream, encoding=encoding) as text:
            lines = []
            while chunk := text.readlines(limits.CHUNK_BYTES):
                lines += chunk
                check_limit(len(lines), limits.MOST_ROWS_OR_COLUMNS, "rows")
            return lines
    except UnicodeError:
        raise ValueError(
            f"The file is not {dialect.encoding or 'UTF-8'} text. Save it as 'CSV UTF-8' or as "
            f"xlsx, or name its encoding with {dialect.encoding_option}= (Excel's 'CSV' is often "
            "cp1252, and its 'Unicode Text' is utf-16)."
        ) from None
    except LookupError:
        raise ValueError(f"There is no text encoding {encoding!r}.") from None


def _workbook_rows(path: Path, dialect: Dialect) -> Rows:
    calamine = optional("python_calamine", "a workbook", "files")
    try:
        if zipfile.is_zipfile(path):
            _check_workbook_size(path)
        with (
            path.open("rb") as file,
            calamine.CalamineWorkbook.from_filelike(file) as book,
        ):
            visible = calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if sheet.visible == visible]
            if dialect.sheet is not None:
                names = [require_name(dialect.sheet, book.sheet_names, "sheet")]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            sheet = _first_table(sheets)
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"The file cannot be read as a workbook ({error}). {DAMAGED} Unpack it first if it is "
            "a zip archive, and remove any password."
        ) from None
    rows = Rows(unit="row")
    if sheet is None:
        return rows
    if others := [name for name in names if name != sheet.name]:
        rows.sheet_note = f"Read sheet {quote(sheet.name)}, not {listing(others)}."

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", dialect.decimal or ".")
        return cell.value if isinstance(cell, calamine.CellError) else str(cell).replace(JOIN, " ")

    margin = JOIN * sheet.start[1]
    for line, cells in enumerate(sheet.to_python(preserve_errors=True), sheet.start[0] + 1):
        rows.add(margin + JOIN.join(map(text, cells)), line)
    return rows


def _first_table(sheets: Iterator[Any]) -> Any:
    """Pass over a cover sheet, unless there is nothing else."""
    small = None
    for sheet in sheets:
        if sheet.height > 2 and sheet.width > 1:
            return sheet
        small = sheet if small is None and sheet.height else small
    return small


def _check_workbook_size(path: Path) -> None:
    """A sheet is loaded as a full rectangle, so one far-off cell makes it huge."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        check_limit(sum(m.file_size for m in members), limits.MOST_BYTES, "bytes when unpacked")
        for member in members:
            if "worksheets/" not in member.filename:
                continue
            with archive.open(member) as sheet:
                corner = re.search(rb'dimension ref="\w+:([A-Z]{1,3})(\d+)"', sheet.read(4096))
            if corner:
                width = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1]))
                check_limit(width * int(corner[2]), limits.MOST_WORKBOOK_CELLS, "cells in a sheet")
