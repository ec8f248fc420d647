"""Count each read once in a table that lists several taxonomic ranks."""

import re
from collections.abc import Collection

import numpy as np
from scipy import sparse

from bayeshd.data.lineages import at_rank, find_stack
from bayeshd.data.names import fold, listing, quote
from bayeshd.io.options import Request
from bayeshd.io.tables.extract import Extract, find_all
from bayeshd.io.tables.grid import Grid

_RANK_HEADER = re.compile(r"(tax(on(omy)?)?[ _.-]?)?(rank|level|lvl)", re.IGNORECASE)
_RANK = re.compile(
    r"(super|sub)?(domain|kingdom|phylum|class|order|family|genus|species)|[RDKPCOFGS]\d?", re.I
)


def rows_at_rank(grid: Grid, request: Request) -> list[int] | None:
    """The rows of the chosen rank, if a column gives each row's rank."""
    rank, excluded = request.options.get("rank"), find_all(request.names("exclude"), grid.header)
    for j, name in enumerate(grid.header):
        if j in excluded or not _RANK_HEADER.fullmatch(name):
            continue
        cells = grid.names(j)
        levels = list(dict.fromkeys(filter(None, cells)))
        if not name.lower().startswith("tax") and 2 * sum(
            map(bool, map(_RANK.fullmatch, cells))
        ) <= len(cells):
            continue
        if rank is None and len(levels) <= 1:
            return None
        if rank is None or fold(rank) not in map(fold, levels):
            raise ValueError(
                f"Column {quote(name)} lists the ranks {listing(levels, 9)}. Choose one with "
                "rank=; or, if no row includes another's reads, list that column in exclude=."
            )
        grid.notes.append(f"Read the rows whose {quote(name)} is {quote(rank)}.")
        return [i for i, cell in enumerate(cells) if fold(cell) == fold(rank)]
    return None


def unstack(table: Extract, rank: str | int | None, spared: Collection[int]) -> None:
    """Keep the chosen rank, or else the lowest of each lineage and what the higher ones add."""
    names = table.names
    if rank is not None:
        table.keep(at_rank(names, rank))
        table.notes.append(f"Read the {len(table.names):,} lineages that end at {quote(rank)}.")
        return
    if (stack := find_stack(names, table.cells, spared)) is None:
        return
    unresolved = np.flatnonzero(stack.remainders.any(axis=0))
    mark = "|" if any("|" in name for name in names) else ";"
    added = [f"{names[stack.parents[k]]}{mark}unresolved" for k in unresolved]
    table.drop(stack.parents)
    note = (
        f"Ranks are stacked, as {stack.example}. The {len(table.names):,} lowest are analysed, "
        f"not the {len(stack.parents):,} that contain them."
    )
    if added:
        parts = [table.cells, stack.remainders[:, unresolved]]
        stacked = sparse.issparse(table.cells)
        about = table.variable_metadata
        table.variable_metadata = (
            None if about is None else table.about().reindex(range(len(table.names) + len(added)))
        )
        table.cells = sparse.hstack(parts, format="csr") if stacked else np.hstack(parts)
        table.columns = [*table.names, *added]
        table.origins[1] = np.append(table.origins[1], [-1] * len(added))
        note += f" What {len(added):,} of those hold beyond them is kept as 'unresolved'."
    table.notes.append(note)
