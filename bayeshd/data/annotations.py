"""Gather the columns that describe the rows, from the table itself and from beside it."""

from collections.abc import Hashable, Mapping, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.data.labels import could_be_covariate, one_per_row
from bayeshd.data.matching import align_table, is_numbered, without_row_numbers
from bayeshd.data.names import as_list, check_distinct, find_name, listing, quote, require_name
from bayeshd.data.tables import Table, unpack
from bayeshd.data.terms import code_note, doubt, settle, slope_note


@dataclass(frozen=True)
class Annotations:
    """The describing columns in the table's row order. Those in `doubts` can only be labels."""

    frame: pd.DataFrame
    covariates: list[Hashable]
    doubts: dict[Hashable, str]
    notes: list[str]


def take_annotations(
    table: Table, group: Any, covariates: Any, metadata: Any, former: pd.Index | None
) -> Annotations:
    """Columns that `group` or `covariates` name are taken out of the table.

    `former` is the index that the table had before `samples=` named its rows.
    """
    known = {} if table.annotations is None else _arrays(table.annotations)
    offered: list[Hashable] = []
    if metadata is not None:
        offered = list(given := _columns(metadata, table, former, "metadata"))
        known |= given
    own_group = _locate(group, table, known) if isinstance(group, str | int | np.integer) else None
    names: list[Hashable] = []
    if _are_names(covariates, table):
        names = [_locate(name, table, known) for name in as_list(covariates)]
    elif covariates is not None:
        names = list(given := _columns(covariates, table, former, "covariates"))
        known |= given
    wanted = dict.fromkeys([own_group, *names] if own_group is not None else names)
    own = table.pop([name for name in wanted if name in (table.columns or ())])
    for name in own.keys() & known.keys():
        if not pd.Series(own[name], dtype=object).equals(pd.Series(known[name], dtype=object)):
            raise ValueError(
                f"Column {quote(name)} is both in the table and among the covariates or metadata, "
                "with different contents. Rename or remove one."
            )
    before = {name: pd.Series(column) for name, column in (known | own).items()}
    after = {name: c if name == own_group else settle(name, c) for name, c in before.items()}
    causes = {name: table.doubts.get(name) or doubt(name, after[name]) for name in after}
    doubts = {name: cause for name, cause in causes.items() if cause and name != own_group}
    if refused := [name for name in names if name in doubts]:
        raise ValueError(doubts[refused[0]])
    if covariates is None:
        names = [name for name in offered if name not in doubts and could_be_covariate(after[name])]
    coded = [name for name in after if after[name].dtype == "category" != before[name].dtype]
    notes = [code_note(coded), slope_note({n: after[n] for n in names if n != own_group})]
    if doubts:
        notes.append(f"Unusable until corrected or declared categorical: {listing(doubts, 12)}.")
    rows = pd.RangeIndex(table.cells.shape[0]) if table.rows is None else table.rows
    frame = pd.DataFrame({name: column.array for name, column in after.items()}, index=rows)
    return Annotations(frame, list(dict.fromkeys(names)), doubts, notes)


def covariate_note(covariates: pd.DataFrame) -> str:
    return f"Covariates, for regressions: {listing(covariates.columns, 12)}."


def _are_names(covariates: Any, table: Table) -> bool:
    if isinstance(covariates, str):
        return True
    if not isinstance(covariates, list | tuple | pd.Index):
        return False
    one_value_per_row = len(covariates) == table.cells.shape[0]
    if all(isinstance(name, str) for name in covariates):
        return not one_value_per_row or len(set(covariates)) == len(covariates)
    return not one_value_per_row and all(isinstance(name, int) for name in covariates)


def _locate(name: Hashable, table: Table, known: Mapping[Hashable, Any]) -> Hashable:
    if name in known:
        return name
    if table.columns is None and not known:
        raise ValueError(
            f"There is no column {quote(name)}, since this table's columns have no names. Pass "
            "the values themselves, one per row."
        )
    if (found := find_name(name, list(known))) is not None:
        return found
    return require_name(name, [*known, *(table.columns or ())], "column")


def _columns(source: Any, table: Table, former: pd.Index | None, role: str) -> dict[Hashable, Any]:
    """Copies of a side table's columns, in the order of the table's rows."""
    n, rows = table.cells.shape[0], table.rows
    if isinstance(source, Mapping):
        if any(isinstance(column, pd.Series | Mapping) for column in source.values()):
            length, order = n, rows
        else:
            sizes = (len(column) for column in source.values() if isinstance(column, Sized))
            length, order = max(sizes, default=n), None
        columns = {
            name: one_per_row(
                without_row_numbers(column, former, rows), order, length, f"{role}[{quote(name)}]"
            ).array
            for name, column in source.items()
        }
        frame, indexed = pd.DataFrame(columns, index=range(length)), False
    else:
        side = unpack(source, None, vector_is_row=False)
        names = side.columns or [f"x{j + 1}" for j in range(side.cells.shape[1])]
        check_distinct(names, "covariate", "columns")
        frame, indexed = pd.DataFrame(side.cells).set_axis(names, axis=1), side.rows is not None
        if former is not None and is_numbered(former) and frame.index.equals(former):
            indexed = False
    return _arrays(align_table(frame, rows, n, role, indexed=indexed))


def _arrays(frame: pd.DataFrame) -> dict[Hashable, Any]:
    check_distinct(frame.columns.tolist(), "covariate", "columns")
    return {name: column.infer_objects().array.copy() for name, column in frame.items()}
