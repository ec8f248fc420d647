"""The steps from what any file gives to a table that a container takes."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from bayeshd.data.counts import lost_totals
from bayeshd.data.labels import could_be_covariate
from bayeshd.data.lineages import has_ranks
from bayeshd.data.names import find_name, listing, quote, require_name
from bayeshd.data.strays import find_strays
from bayeshd.data.tables import dense_columns, is_whole
from bayeshd.data.terms import code_note, doubt, holds_codes, settle
from bayeshd.io.options import Dialect, Request
from bayeshd.io.tables.descriptions import Descriptions, Style
from bayeshd.io.tables.extract import Extract, find_all, require_all
from bayeshd.io.tables.grid import tidy
from bayeshd.io.tables.metadata import Metadata
from bayeshd.io.tables.ranks import unstack


def select(table: Extract, request: Request, also_known: list[str]) -> None:
    """Apply the options that name variables or samples, where the file was read whole."""
    samples = [] if table.rows is None else table.rows.tolist()
    known = [*map(str, table.described.columns), *filter(None, also_known)]
    wanted = [name for name in request.roles if find_name(name, known) is None]
    excluded = find_all([name for name in request.names("exclude") if name in wanted], samples)
    for name in [*wanted, *request.names("include")]:
        if not find_all([name], table.names) and not find_all(
            [name], [samples[i] for i in excluded]
        ):
            require_name(name, list(dict.fromkeys([*known, *table.names])), "column")
    if len(excluded) == table.cells.shape[0]:
        raise ValueError("No rows are left to analyse.")
    if excluded:
        table.keep_rows(np.delete(np.arange(len(samples)), excluded).tolist())
    _set_aside(table, find_all(wanted, table.names), request)
    if (chosen := request.options.get("variables")) is not None:
        table.keep(require_all(chosen, table.names))


def keep_described(
    table: Extract, request: Request, metadata: Metadata, *, whole_run: bool
) -> None:
    """Leave out the samples that the metadata lacks, if asked to.

    A native file holds a `whole_run` and cannot be edited by hand, so there the metadata chooses
    the samples by default, if it has no row left over that could be a misspelling.
    """
    asked = request.options.get("described_only")
    if table.rows is None or not (whole_run if asked is None else asked):
        return
    samples = table.rows.tolist()
    found = metadata.rows_of(metadata.key(samples, str(table.rows.name or "")), samples, "sample")
    rows = [i for i, row in enumerate(found) if row is not None]
    if 0 < len(rows) < len(samples) and (asked or len(rows) == len(metadata.grid)):
        absent = [name for name, row in zip(samples, found, strict=True) if row is None]
        table.notes.append(
            f"{len(absent):,} of {len(samples):,} samples are not in {metadata.name}, and are not "
            f"analysed: {listing(absent, 3)}."
        )
        table.keep_rows(rows)


def screen(table: Extract, request: Request) -> None:
    """Leave out the variables that are no measurements, unless the user chose the variables."""
    if request.options.get("variables") is not None or not table.names:
        request.refuse("together with variables=, or to unnamed variables", "rank")
        return
    rank = None if table.one_rank else request.options.get("rank")
    if rank is not None or has_ranks(table.names):
        # Under a stack of ranks, a total is not the sum of all the other rows.
        _drop_strays(table, request, totals=False)
        unstack(table, rank, find_all(request.names("include"), table.names))
    _drop_strays(table, request, totals=True)


def _drop_strays(table: Extract, request: Request, *, totals: bool) -> None:
    names, spared = table.names, find_all(request.names("include"), table.names)
    found = find_strays(
        names, table.cells, counts=request.counts, breaks=table.breaks, spared=spared
    )
    if found.doubtful:
        raise ValueError(
            f"{listing(names[j] for j in found.doubtful)} stand apart from the other variables, "
            "and may describe the samples. List each in exclude= or covariates= if it does, and "
            "in include= if it is a measurement."
        )
    kinds = {
        "Tallies of unassigned reads, not analysed": found.tallies,
        "Totals and summaries, not analysed": found.totals if totals else [],
        "Kept as metadata, not analysed": found.traits,
    }
    for kind, positions in kinds.items():
        if positions:
            table.notes.append(f"{kind}: {listing((names[j] for j in positions), 12)}.")
    _set_aside(table, sorted(j for positions in kinds.values() for j in positions), request)


def _set_aside(table: Extract, positions: list[int], request: Request) -> None:
    """Make these variables columns of the metadata."""
    if not positions:
        return
    if len(positions) == len(table.names):
        raise ValueError("No variables are left to analyse. Choose them with variables=.")
    for j, values in zip(positions, dense_columns(table.cells, positions).T, strict=True):
        name, column = table.names[j], pd.Series(values)
        labels = holds_codes(name, column) or find_all(request.group_names, [name])
        cells = ["" if np.isnan(x) else repr(x).removesuffix(".0") for x in values.tolist()]
        table.described.add(
            name, cells if labels else column, table.where, Style(Dialect(decimal="."))
        )
    table.drop(positions)


def repair(table: Extract, request: Request) -> None:
    """Fill in zeros and round estimates, on request."""
    is_sparse = sparse.issparse(table.cells)
    cells = table.cells.data if is_sparse else table.cells
    if cells.dtype.kind != "f":
        return
    if request.options.get("missing_as_zero") and (blank := np.isnan(cells)).any():
        cells = np.where(blank, 0, cells)
        table.notes.append(f"Missing cells read as zero: {blank.sum():,}.")
    if request.options.get("round_counts") and not is_whole(cells):
        if cause := lost_totals(table.cells if is_sparse else cells):
            raise ValueError(f"These values cannot be rounded to counts. {cause}")
        table.notes.append(f"Estimated counts rounded: {(cells > np.floor(cells)).sum():,}.")
        cells = np.where(cells < 0, cells, np.rint(cells))
    if is_sparse:
        table.cells.data = cells
    else:
        table.cells = cells


def annotate(table: Extract, request: Request, metadata: Metadata | None) -> list[str]:
    """Join the side tables, and return the metadata's columns that can be covariates."""
    if (source := request.options.get("variable_metadata")) is not None:
        if not table.names:
            raise ValueError("variable_metadata= needs the variables to have names.")
        given = Metadata.load(source, replace(request.metadata_dialect, sheet=None)).annotate(
            table.names
        )
        table.variable_metadata = table.about().assign(**{str(n): c for n, c in given.items()})
    own, usable = table.described, []
    if metadata is not None:
        if table.rows is None:
            raise ValueError(f"The samples have no names to find in {metadata.name}.")
        theirs = metadata.describe(table.rows.tolist(), str(table.rows.name or ""), request)
        _merge(own, theirs, table.rows, metadata.name)
        excluded = request.names("exclude")
        for name, column in theirs.columns.items():
            column = settle(name, column)
            clear = name not in theirs.doubts and not doubt(name, column)
            if clear and could_be_covariate(column) and not find_all(excluded, [str(name)]):
                usable.append(str(name))
        if request.covariates is None and (both := sorted(set(usable).intersection(table.names))):
            table.notes.append(f"Also in {metadata.name}, so not analysed: {listing(both, 12)}.")
    table.annotations = pd.DataFrame(own.columns, index=range(table.cells.shape[0]))
    table.doubts = own.doubts
    table.notes += [*own.notes, code_note(list(dict.fromkeys(own.coded)))]
    return usable


def _merge(own: Descriptions, theirs: Descriptions, samples: pd.Index, source: str) -> None:
    for name, column in theirs.columns.items():
        twin = find_name(name, list(own.columns))
        if twin is not None and find_all(own.request.roles, [str(name)]):
            one, other = (np.array(list(map(_text, c))) for c in (own.columns[twin], column))
            if (differs := one != other).any():
                raise ValueError(
                    f"Column {quote(name)} is here and in {source}, and they differ for sample "
                    f"{quote(samples[differs.argmax()])}. Correct or remove one."
                )
        own.columns.pop(twin, None)
        own.doubts.pop(twin, None)
        own.columns[name] = column
    own.doubts |= theirs.doubts
    own.coded += theirs.coded
    own.notes += theirs.notes


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else tidy(str(cell)).removesuffix(".0")
