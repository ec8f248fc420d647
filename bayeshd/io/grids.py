"""Open any file that holds a table of named columns."""

import io
from pathlib import Path

from bayeshd.io.native import parquet, qiime
from bayeshd.io.options import Dialect, Request
from bayeshd.io.sources import Format, format_of
from bayeshd.io.tables.grid import Grid
from bayeshd.io.tables.signatures import recognise
from bayeshd.io.text import tools
from bayeshd.io.text.sources import read_rows, text_rows


def measurement_grid(path: Path, form: Format, request: Request) -> Grid:
    request.refuse("to a file without layers", "layer")
    grid: Grid
    if form == "Parquet":
        request.refuse("to Parquet", "separator", "header_line", "sheet", "label")
        grid = parquet.read(path)
    else:
        grid = tools.table_of(read_rows(path, form, request.dialect), request.options.get("label"))
    recognise(grid)
    return grid


def description_grid(path: Path, dialect: Dialect) -> Grid:
    form = format_of(path)
    if form == "Parquet":
        return parquet.read(path)
    if form == "QIIME 2":
        return tools.descriptions_of(text_rows(io.BytesIO(qiime.payload(path, ".tsv")), dialect))
    return tools.descriptions_of(read_rows(path, form, dialect))
