"""Open text, gzip, workbook and Parquet files as rows of text."""

import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import IO, Any

from bayeshd.data.names import listing, quote, require_name
from bayeshd.io import limits
from bayeshd.io.limits import check_limit
from bayeshd.io.options import Dialect
from bayeshd.io.text.delimited import split_lines
from bayeshd.io.text.grid import JOIN, Rows

GZIP, ZIP, XLS, PARQUET = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
DAMAGED = "It may be truncated or damaged: download or save it again."
PARQUET_BATCH_CELLS = 5_000_000


@contextmanager
def naming_the_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Start each message about a file with its name."""
    if not isinstance(path, str | PathLike):
        raise ValueError(
            f"Expected a file's path, not {type(path).__name__}. Pass a table that is already "
            "loaded to Samples or Counts."
        )
    try:
        yield Path(path).expanduser()
    except ValueError as error:
        raise ValueError(f"{Path(path).name}: {error}") from None


def read_rows(path: Path, dialect: Dialect) -> Rows:
    """Go by a file's first bytes, since sequencing centres often name their text files .xls."""
    signature = _signature(path)
    if dialect.sheet is not None and signature not in (ZIP, XLS):
        raise ValueError("sheet= applies only to a workbook.")
    if signature == PARQUET:
        if dialect.decimal == ",":
            raise ValueError("decimal= does not apply to Parquet, which stores numbers as such.")
        rows = split_lines(_parquet_lines(path), ",")
        return replace(rows, lines=[line - 1 for line in rows.lines], unit="row", header_line=0)
    if signature in (ZIP, XLS):
        rows = _workbook_rows(path, dialect, zipped=signature == ZIP)
    else:
        rows = split_lines(
            _text_lines(path, dialect, signature.startswith(GZIP)), dialect.separator
        )
    return replace(rows, header_line=dialect.header_line)


def _signature(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise ValueError("This is a folder or a pipe. Give the path of a file.")
    with path.open("rb") as file:
        check_limit(path.stat().st_size, limits.MOST_BYTES, "bytes")
        return file.read(4)


def _text_lines(path: Path, dialect: Dialect, packed: bool) -> list[str]:
    encoding = dialect.encoding or "utf-8-sig"
    stream: IO[bytes]
    try:
        with gzip.open(path) if packed else path.open("rb") as stream:  # type: ignore[assignment]
            if packed or path.stat().st_size > limits.MOST_CELLS:
                limits.check_stream(stream, dialect.separator or ",;\t ")
            with io.TextIOWrapper(stream, encoding=encoding) as text:
                lines = []
                while chunk := text.readlines(limits.CHUNK_BYTES):
                    lines += chunk
                    check_limit(len(lines), limits.MOST_ROWS_OR_COLUMNS, "rows")
                return lines
    except UnicodeError:
        raise ValueError(
            f"The file is not {dialect.encoding or 'UTF-8'} text. Save it as 'CSV UTF-8' or as "
            "xlsx, or name its encoding with encoding= (Excel's 'CSV' is often cp1252, and its "
            "'Unicode Text' is utf-16)."
        ) from None
    except LookupError:
        raise ValueError(f"There is no text encoding {encoding!r}.") from None
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ValueError(f"The gzip file cannot be unpacked. {DAMAGED}") from None


def _optional(module: str, kind: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(f"Reading {kind} needs an extra: pip install 'bayeshd[files]'") from None


def _workbook_rows(path: Path, dialect: Dialect, *, zipped: bool) -> Rows:
    calamine = _optional("python_calamine", "a workbook")
    try:
        if zipped:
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


def _parquet_lines(path: Path) -> list[str]:
    """Arrow writes numbers with enough digits to read back exactly, so one reader serves all."""
    arrow, parquet, csv = (_optional(f"pyarrow{m}", "Parquet") for m in ("", ".parquet", ".csv"))
    try:
        with parquet.ParquetFile(path) as file:
            size, schema = file.metadata, file.schema_arrow
            check_limit(size.num_rows, limits.MOST_ROWS_OR_COLUMNS, "rows")
            check_limit(size.num_rows * size.num_columns, limits.MOST_CELLS, "cells")
            unpacked = sum(size.row_group(i).total_byte_size for i in range(size.num_row_groups))
            check_limit(unpacked, limits.MOST_BYTES, "bytes when unpacked")
            stored = (schema.pandas_metadata or {}).get("index_columns", [])
            index = [name for name in stored if isinstance(name, str)]
            names = schema.names
            order = sorted(range(len(names)), key=lambda j: names[j] not in index)
            header = [re.sub(r"__index_level_\d+__", "", names[j]) for j in order]
            lines: list[str] = []
            written = 0
            for batch in file.iter_batches(max(1, PARQUET_BATCH_CELLS // max(1, len(names)))):
                buffer = io.BytesIO()
                options = csv.WriteOptions(include_header=not lines)
                csv.write_csv(batch.select(order).rename_columns(header), buffer, options)
                check_limit(written := written + buffer.tell(), limits.MOST_BYTES, "bytes as text")
                lines += io.StringIO(buffer.getvalue().decode(), newline=None)
            return lines
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(
            f"The file cannot be read as a flat Parquet table ({error}). {DAMAGED}"
        ) from None
