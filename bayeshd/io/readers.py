"""Read containers from files."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from bayeshd.data import Container, Counts, Samples
from bayeshd.data.annotations import covariate_note
from bayeshd.io import finish
from bayeshd.io.grids import measurement_grid
from bayeshd.io.options import ReadOptions, Request
from bayeshd.io.sources import Format, format_of, naming_the_file, seekable
from bayeshd.io.tables.assemble import Assembly
from bayeshd.io.tables.extract import Extract
from bayeshd.io.tables.grid import Grid
from bayeshd.io.tables.long import read_long
from bayeshd.io.tables.metadata import Metadata


def read_samples(
    path: str | PathLike[str],
    group: Any = None,
    covariates: Any = None,
    **options: Unpack[ReadOptions],
) -> Samples:
    """Read continuous measurements from a file.

    It may be delimited text (also gzipped), a workbook, Parquet, h5ad, BIOM, a QIIME 2 artifact or
    Matrix Market. The separator, decimal mark, header and column of names are found from the file.
    What could be read two ways is refused, and the result's `notes` tell what was set aside.

    Parameters
    ----------
    path : str or path
        A file, or a folder of 10x's matrix and names.
    group : str, Series or sequence, optional
        A column of the file or of `metadata`, or one label per sample.
    covariates : list of str, or table, optional
        Such columns, or a table of them. By default, the usable columns of `metadata`.
    metadata, variable_metadata : path or table, optional
        They describe the samples and the variables, one a row, and are joined by name.
    described_only : bool, optional
        Leave out the samples that `metadata` lacks. By default they are refused, unless the file
        is h5ad, BIOM, QIIME 2's or Matrix Market and every row of `metadata` is found in it.
    variables_in : {"columns", "rows"}, optional
        By default this follows from the format, or from where the names in `metadata` match.
    id_column : str or False, optional
        The column that names the file's rows, or False if none does. In h5ad, BIOM and Matrix
        Market, the annotation that names the variables.
    long : three str, or False, optional
        The columns of samples, variables and values in a long table; False if it is not one.
    variables : list of str, optional
        The variables to analyse.
    exclude : list of str, optional
        Columns or rows to leave out. Such a column can still be named in a design.
    include : list of str, optional
        Columns or rows to analyse although they look like totals, tallies or traits.
    categorical, numeric : list of str, optional
        Columns that describe the samples, and are factors or slopes.
    quantity : str, optional
        Which columns to read where each sample has several, such as ``"LFQ intensity"``; or which
        type of 10x's features.
    rank : str or int, optional
        The taxonomic rank to read, such as ``"genus"``, or its depth.
    label : str, optional
        The table to read from mothur's shared file.
    layer : str, optional
        The layer of an h5ad file to read in place of `X`, or ``"raw"``.
    missing : list of str, optional
        More marks of a missing value, such as ``"-999"``.
    missing_as_zero : bool
        Read blank and missing measurements as 0.
    round_counts : bool
        In `read_counts`, round estimated counts, such as salmon's.
    decimal : {".", ","}, optional
    separator : str, optional
    header_line : int, optional
        The line that holds the column names, counted from 1.
    sheet, metadata_sheet : str, optional
        By default, a workbook's first visible sheet that holds a table.
    encoding, metadata_encoding : str, optional
        By default UTF-8, with or without a byte-order mark. The second defaults to the first.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> read_samples(bhd.datasets.path("golub"), group="Class")
    Samples: n = 38 (ALL: 27, AML: 11), p = 3,051
    """
    return _read(Samples, path, group, covariates, options)


def read_counts(
    path: str | PathLike[str],
    group: Any = None,
    covariates: Any = None,
    **options: Unpack[ReadOptions],
) -> Counts:
    """Read counts from a file. Those that it stores sparsely stay sparse.

    The arguments are those of `read_samples`.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> read_counts(bhd.datasets.path("mite"), "Topo", exclude=["SubsDens", "WatrCont"])
    Counts: n = 70 (Hummock: 26, Blanket: 44), p = 35
    """
    return _read(Counts, path, group, covariates, options)


def _read[C: Container](
    kind: type[C], path: str | PathLike[str], group: Any, covariates: Any, options: ReadOptions
) -> C:
    request = Request(kind is Counts, group, covariates, options)
    source = options.get("metadata")
    with naming_the_file(path) as file:
        if file.is_dir():
            from bayeshd.io.native.market import matrix_in

            file = matrix_in(file)
        form = format_of(file)
        metadata = None if source is None else Metadata.load(source, request.metadata_dialect)
        if form not in ("text", "workbook", "Matrix Market") and metadata is None:
            request.refuse(f"to this {form} file", "decimal", "encoding")
        is_grid = form in ("text", "workbook", "Parquet")
        if is_grid:
            table = _from_grid(measurement_grid(file, form, request), request, metadata)
        else:
            table = _from_matrix(file, form, request)
            finish.select(table, request, [] if metadata is None else metadata.grid.header)
        with _offering(table.choice):
            if metadata is not None:
                finish.keep_described(table, request, metadata, whole_run=not is_grid)
            finish.screen(table, request)
            finish.repair(table, request)
            usable = finish.annotate(table, request, metadata)
            data = kind(table, group, usable if covariates is None else covariates)
    notes = [table.choice and table.choice[0], *table.notes, *data.notes]
    if covariates is None and len(data.covariates.columns):
        notes.append(covariate_note(data.covariates))
    data.notes = tuple(dict.fromkeys(filter(None, notes)))
    return data.unadjusted() if covariates is None else data


def _from_grid(grid: Grid, request: Request, metadata: Metadata | None) -> Extract:
    choice = (grid.sheet_note, "sheet") if grid.sheet_note else None
    with _offering(choice):
        text, empty = grid.text_columns(request.dialect.missing)
        if (table := read_long(grid, text, empty, request, metadata)) is None:
            table = Assembly(grid, request, metadata).extract(text, empty)
        else:
            beside = [] if metadata is None else metadata.grid.header
            finish.select(table, request, [*grid.header, *beside])
    table.choice = choice
    return table


def _from_matrix(path: Path, form: Format, request: Request) -> Extract:
    """The libraries behind these formats load only when one is met."""
    request.refuse(f"to this {form} file", "separator", "header_line", "sheet", "label", "long")
    if form == "Matrix Market":
        from bayeshd.io.native import market

        return market.read(path, request)
    from bayeshd.io.native import biom, hdf5, qiime

    if form == "JSON":
        return biom.read_json(path, request)
    source = io.BytesIO(qiime.payload(path, ".biom")) if form == "QIIME 2" else seekable(path)
    return hdf5.read(source, request)


@contextmanager
def _offering(choice: tuple[str, str] | None) -> Iterator[None]:
    """An error may come of reading the wrong one of a file's tables."""
    try:
        yield
    except ValueError as error:
        if choice is None:
            raise
        raise ValueError(f"{error} {choice[0]} Choose with {choice[1]}=.") from None
