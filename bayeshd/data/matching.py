"""Match what describes the rows to the rows: by name wherever both sides have names."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pandas as pd

from bayeshd.data.names import fold, is_label_header, listing, quote


def respell(names: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """`names`, spelt as in `wanted` where only case differs and each side has one such name."""
    exact = set(wanted)
    if exact.issubset(names):
        return list(names)
    spelling = {name.casefold(): name for name in exact}
    ours, theirs = (Counter(map(str.casefold, side)) for side in (exact, set(names)))
    folded = map(str.casefold, names)
    return [
        spelling[key] if ours[key] == theirs[key] == 1 else name
        for name, key in zip(names, folded, strict=True)
    ]


def is_numbered(index: pd.Index) -> bool:
    """Whether an index may be what is left of pandas' row numbers."""
    return index.name is None and index.dtype.kind in "iu"


def is_default(index: pd.Index) -> bool:
    return is_numbered(index) and index.equals(pd.RangeIndex(len(index)))


def align[T: (pd.Series, pd.DataFrame)](item: T, rows: pd.Index | None, n: int, role: str) -> T:
    """Put `item` in the order of the named `rows`. Unnamed rows are matched by position."""
    if rows is None:
        if len(item) != n:
            raise ValueError(
                f"{role} has {len(item):,} entries, but the data have {n:,} rows. Give one for "
                "each row. Rows are observations: transpose the table if its rows are variables."
            )
        return item
    if item.index.equals(rows):
        return item
    if not item.index.is_unique or not rows.is_unique:
        index = rows if item.index.is_unique else item.index
        raise ValueError(
            f"Cannot align {role} with the data: the sample name "
            f"{quote(index[index.duplicated()][0])} is duplicated. Give each row its own name."
        )
    positions = _spelt_like(item.index, rows).get_indexer(rows)
    if (absent := rows[positions < 0]).size:
        raise ValueError(
            f"Cannot align {role} with the data: {len(absent):,} of {n:,} samples are missing from "
            f"it ({listing(absent)}). Its index has {listing(item.index, 3)}. Index both by the "
            "same sample names, or pass an array to match by position."
        )
    return item.iloc[positions]


def _spelt_like(index: pd.Index, rows: pd.Index) -> pd.Index:
    if rows.inferred_type != "string":
        return index
    # Names from a file are text, and the same names loaded by pandas may be numbers.
    if index.dtype.kind in "iu" and not is_default(index):
        return index.astype(str)
    if index.inferred_type == "string" and not index.hasnans and not rows.hasnans:
        return pd.Index(respell(index.tolist(), rows.tolist()))
    return index


def align_table(
    frame: pd.DataFrame, rows: pd.Index | None, n: int, role: str, *, indexed: bool
) -> pd.DataFrame:
    """As `align`, but a column that holds the rows' names goes before mere row numbers."""
    if rows is None or is_default(rows) or not rows.is_unique:
        return align(frame, rows if indexed else None, n, role)
    if indexed and not is_numbered(frame.index):
        return align(frame, rows, n, role)
    if indexed and is_numbered(rows) and frame.index.equals(rows):
        return frame
    if (key := _column_of_names(frame, rows, role)) is None:
        return align(frame, rows if indexed else None, n, role)
    by_column = align(frame.set_axis(pd.Index(frame[key].tolist(), name=key)), rows, n, role)
    both_fit = indexed and is_numbered(rows) and rows.isin(frame.index).all()
    if both_fit and frame.loc[rows, key].tolist() != by_column[key].tolist():
        raise ValueError(
            f"The table's row numbers match both the index of {role} and its column {quote(key)}. "
            f"Pass {role}.set_index({quote(key)}) if they are names, or {role}.loc[table.index]."
        )
    return by_column


def _column_of_names(frame: pd.DataFrame, rows: pd.Index, role: str) -> Hashable | None:
    hits = {}
    for name, column in frame.items():
        headed = fold(name) == fold(rows.name) or is_label_header(name)
        if not headed and (rows.inferred_type != "string" or column.dtype.kind in "iufb"):
            continue
        names = _spelt_like(pd.Index(column.tolist(), name=name), rows)
        found = int(rows.isin(names).sum())
        # A subject's number repeats, and may by chance equal a row's.
        if found and (names.is_unique or 2 * found > len(rows)):
            hits[name] = found, fold(name) == fold(rows.name)
    if is_numbered(rows):
        hits = {name: hit for name, hit in hits.items() if hit[0] == len(rows)}
    tied = [name for name in hits if hits[name] == max(hits.values())]
    if any(frame[name].tolist() != frame[tied[0]].tolist() for name in tied):
        raise ValueError(
            f"The sample names match more than one column of {role}: {listing(tied)}. Make the "
            "right one its index."
        )
    return tied[0] if tied else None


def indexes_of(sides: Mapping[str, Any]) -> dict[str, pd.Index]:
    """The index of each pandas object among these, also inside a mapping of columns."""
    found = {}
    for role, side in sides.items():
        if isinstance(side, pd.Series | pd.DataFrame):
            found[role] = side.index
        elif isinstance(side, Mapping):
            found |= indexes_of({f"{role}[{quote(name)}]": side[name] for name in side})
    return found


def check_one_order(indexes: Mapping[str, pd.Index]) -> None:
    """Beside unnamed rows, refuse two indexes that put the same samples in different places."""
    seen: dict[str, pd.Index] = {}
    for role, index in indexes.items():
        for earlier, other in seen.items():
            same_kind = is_numbered(index) == is_numbered(other)
            if len(index) != len(other) or index.equals(other) or not same_kind:
                continue
            shared = index.isin(other)
            if shared.all() or (shared.any() and not is_numbered(index)):
                raise ValueError(
                    f"The table's rows have no names, and {earlier} and {role} list the samples "
                    "in different orders. Name the rows with samples=, or put both in the "
                    "table's order and pass arrays."
                )
        seen[role] = index


def is_shuffled(index: pd.Index) -> bool:
    """Whether these are row numbers out of order, so that label and position disagree."""
    return is_numbered(index) and not is_default(index) and is_default(index.sort_values())


def position_note(indexes: Mapping[str, pd.Index]) -> str:
    """Says which indexes had no say; empty if they were only row numbers in order."""
    ignored = [
        role for role, index in indexes.items() if is_shuffled(index) or not is_numbered(index)
    ]
    if not ignored:
        return ""
    return (
        f"The table's rows have no names, so they were matched to {' and '.join(ignored)} by "
        "position, not by index."
    )


def without_row_numbers(side: Any, former: pd.Index | None, rows: pd.Index | None) -> Any:
    """Give a pandas object the rows' new names, if it has the row numbers that they replaced."""
    if not isinstance(side, pd.Series) or former is None or rows is None:
        return side
    return side.set_axis(rows) if is_numbered(former) and side.index.equals(former) else side


def as_categorical(series: Any) -> pd.Categorical | None:
    """A narwhals series that declares its levels. An Enum's are in order."""
    import narwhals

    if isinstance(series.dtype, narwhals.Enum):
        return pd.Categorical(series.to_list(), series.dtype.categories, ordered=True)
    return pd.Categorical(series.to_list()) if series.dtype == narwhals.Categorical else None
