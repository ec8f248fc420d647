"""Read containers from files."""

from os import PathLike
from typing import Any, Unpack

from bayeshd.data.annotations import covariate_note
from bayeshd.data.container import Container
from bayeshd.data.counts import Counts
from bayeshd.data.names import as_list, listing
from bayeshd.data.samples import Samples
from bayeshd.io.options import Dialect, ReadOptions
from bayeshd.io.sources import naming_the_file, read_rows
from bayeshd.io.text.assemble import Assembly
from bayeshd.io.text.grid import Rows
from bayeshd.io.text.layout import lay_out


def read_samples(
    path: str | PathLike[str],
    group: Any = None,
    covariates: Any = None,
    **options: Unpack[ReadOptions],
) -> Samples:
    """Read continuous measurements from delimited text (also gzipped), a workbook or Parquet.

    The separator, decimal mark, header and column of names are found from the file. What could be
    read two ways is refused, and the result's `notes` tell what was set aside.

    Parameters
    ----------
    path : str or path
    group : str, Series or sequence, optional
        A column of the file or of `metadata`, or one label per sample.
    covariates : list of str, or table, optional
        Such columns, or a table of them. By default, the usable columns of `metadata`.
    metadata : path or table, optional
        Describes the samples, one a row. It is joined by sample name, in any order.
    variables_in : {"columns", "rows"}, optional
        By default this follows from where the names in `metadata` match.
    id_column : str or False, optional
        The column that names the file's rows, or False if none does.
    variables : list of str, optional
        The variables to analyse.
    exclude : list of str, optional
        Columns or rows to leave out. Such a column can still be named in `strata=` or `clusters=`.
    missing : list of str, optional
        More marks of a missing value, such as ``"-999"``.
    decimal : {".", ","}, optional
    separator : str, optional
    header_line : int, optional
        The line that holds the column names, counted from 1.
    sheet, metadata_sheet : str, optional
        By default, a workbook's first visible sheet that holds a table.
    encoding : str, optional
        By default UTF-8, with or without a byte-order mark.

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
    """Read counts, also as QIIME, BIOM's text export, mothur and featureCounts write them.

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
    if unknown := options.keys() - ReadOptions.__annotations__.keys():
        known = listing(ReadOptions.__annotations__, 20)
        raise TypeError(f"There is no option {listing(unknown)}. The options are {known}.")
    dialect = Dialect(
        separator=options.get("separator"),
        decimal=options.get("decimal"),
        header_line=options.get("header_line"),
        sheet=options.get("sheet"),
        encoding=options.get("encoding"),
        missing=tuple(str(mark).strip() for mark in as_list(options.get("missing"))),
    )
    with naming_the_file(path) as file:
        rows = read_rows(file, dialect)
        try:
            return _build(kind, rows, dialect, group, covariates, options)
        except ValueError as error:
            if not rows.sheet_note:
                raise
            raise ValueError(f"{error} {rows.sheet_note} Choose with sheet=.") from None


def _build[C: Container](
    kind: type[C], rows: Rows, dialect: Dialect, group: Any, covariates: Any, options: ReadOptions
) -> C:
    grid = lay_out(rows)
    names = as_list(covariates) if isinstance(covariates, str | list | tuple) else []
    assembly = Assembly(grid, dialect, group, [n for n in names if isinstance(n, str)], options)
    table = assembly.table()
    data = kind(table, group, assembly.default_covariates if covariates is None else covariates)
    if covariates is None and len(data.covariates.columns):
        grid.notes.append(covariate_note(data.covariates))
    data.notes = tuple(filter(None, [rows.sheet_note, *grid.notes]))
    return data.unadjusted() if covariates is None else data
