"""Decide whether the samples are rows or columns, and which column names the rows."""

from collections.abc import Collection, Sequence

from bayeshd.data.names import find_name, is_variable_header, listing, require_name
from bayeshd.data.strays import is_feature_name
from bayeshd.io.tables.columns import identifier_columns, is_row_numbers
from bayeshd.io.tables.grid import Grid
from bayeshd.io.tables.metadata import Metadata
from bayeshd.io.tables.sample_columns import families

SAMPLED_NAMES = 20


def candidates(
    grid: Grid, id_column: str | bool | None, text: Collection[int], taken: Collection[int]
) -> list[int]:
    """The column that the user chose to name the rows, or those that could."""
    if id_column is False:
        return []
    if id_column is not None:
        return [grid.header.index(str(require_name(id_column, grid.header, "column")))]
    if grid.known.identifier is not None:
        return [grid.known.identifier]
    return identifier_columns(grid, text, taken)


def orient(
    grid: Grid, found: Sequence[int], variables_in: str | None, group: object
) -> tuple[bool, int | None]:
    """Whether variables are rows, and the column of row names, from the table alone."""
    identifier = found[0] if found else None
    if variables_in is not None:
        return variables_in == "rows", identifier
    if identifier is None or (isinstance(group, str) and find_name(group, grid.header) is not None):
        return False, identifier
    group_is_row = isinstance(group, str) and find_name(group, grid.names(identifier)) is not None
    is_gct = [name.lower() for name in grid.header[:2]] == ["name", "description"]
    headed = is_gct or is_variable_header(grid.header[identifier])
    return group_is_row or headed or _names_features(grid, identifier), identifier


def _names_features(grid: Grid, identifier: int) -> bool:
    names = grid.column(identifier)
    sample = names[:: 1 + len(names) // SAMPLED_NAMES]
    return 2 * sum(is_feature_name(name.strip()) for name in sample) > len(sample)


def orient_by_metadata(
    grid: Grid, found: Sequence[int], variables_in: str | None, metadata: Metadata, *, fixed: bool
) -> tuple[bool, int | None]:
    """As `orient`, from where the metadata's sample names are found."""
    named = [j for j in found if grid.header[j] or not is_row_numbers(grid.names(j))]
    options = named or list(found) or ([] if fixed else [0])
    scores = {j: metadata.matches(grid.names(j)) for j in options if variables_in != "rows"}
    down = max(scores.values(), default=0)
    across = metadata.matches(grid.header) if variables_in != "columns" else 0
    if not down and not across and variables_in != "columns":
        across = max(map(len, families(grid.header, metadata).values()), default=0)
    if not down and not across:
        sides = [f"columns {listing(grid.header[1:], 3)}"]
        sides += [f"rows {listing(grid.names(j), 3)}" for j in found[:1]]
        raise ValueError(
            f"No sample name in {metadata.name} is found here. It starts with "
            f"{listing(next(iter(metadata.keys.values()), []), 3)}; this file has "
            f"{' and '.join(sides)}. Spell the names alike, or set id_column=."
        )
    # Numbered genes match numbered samples too, so go by the share of each side that matches.
    down_share = down / len(grid)
    across_share = across / max(1, len(grid.header) - len(found[:1]))
    if min(down_share, across_share) > 0.5:
        raise ValueError(
            f"The names in {metadata.name} match both the rows and the columns. Say which are the "
            "variables with variables_in= ('rows' or 'columns')."
        )
    if across_share > down_share:
        return True, found[0] if found else None if fixed else _whole_first_column(grid, metadata)
    return False, max(scores, key=scores.__getitem__)


def _whole_first_column(grid: Grid, metadata: Metadata) -> int | None:
    """A first column that is no sample names the variables, as Entrez numbers do."""
    inside = any(0 in family for family in families(grid.header, metadata).values())
    return None if inside or metadata.matches(grid.header[:1]) else 0
