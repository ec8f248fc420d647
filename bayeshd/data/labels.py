"""What is known about each row: matching it to the rows, and coding labels."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data.names import fold, listing, quote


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
    # Names from a file are text, and the same names loaded by pandas may be numbers.
    numbered = item.index.dtype.kind in "iu" and not isinstance(item.index, pd.RangeIndex)
    as_text = numbered and rows.inferred_type == "string"
    positions = (item.index.astype(str) if as_text else item.index).get_indexer(rows)
    if (absent := rows[positions < 0]).size:
        raise ValueError(
            f"Cannot align {role} with the data: {len(absent):,} of {n:,} samples are missing from "
            f"it ({listing(absent)}). Its index has {listing(item.index, 3)}. Index both by the "
            "same sample names, or pass an array to match by position."
        )
    return item.iloc[positions]


def one_per_row(labels: Any, rows: pd.Index | None, n: int, role: str) -> pd.Series:
    """A Series or a mapping aligned by name, or a sequence taken in order."""
    if isinstance(labels, Mapping):
        labels, rows = pd.Series(labels), pd.RangeIndex(n) if rows is None else rows
    if isinstance(labels, pd.Series):
        return align(labels, rows, n, role)
    if isinstance(labels, pd.Categorical):
        return align(pd.Series(labels), None, n, role)
    flat = getattr(labels, "ndim", 1) == 1 and not isinstance(labels, set | frozenset)
    if not flat or not pd.api.types.is_list_like(labels):
        raise ValueError(f"{role} must be a column's name, or a sequence with one label per row.")
    labels = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    return align(pd.Series(labels, dtype=object), None, n, role)


def code_labels(
    labels: pd.Series, role: str, where: Callable[[int], str]
) -> tuple[NDArray[np.intp], tuple[Hashable, ...]]:
    """Each row's position among the distinct labels, and those labels.

    They follow an ordered Categorical, and otherwise their first appearance.
    """
    ordered = isinstance(labels.dtype, pd.CategoricalDtype) and labels.dtype.ordered
    codes, distinct = pd.factorize(labels, sort=bool(ordered))
    levels = tuple(x.item() if isinstance(x, np.generic) else x for x in distinct.tolist())
    folded = [fold(level) for level in levels]
    missing = (codes < 0) | np.isin(codes, [i for i, text in enumerate(folded) if not text])
    if missing.any():
        raise ValueError(
            f"The {role} label is missing in {where(int(missing.argmax()))}"
            f"{f' and {missing.sum() - 1:,} more' if missing.sum() > 1 else ''}. Give every row a "
            "label, or remove the rows that have none."
        )
    seen: dict[str, int] = {}
    for code, text in enumerate(folded):
        if (first := seen.setdefault(text, code)) != code:
            one, other = (
                f"{quote(levels[c])} ({where(int((codes == c).argmax()))})" for c in (first, code)
            )
            raise ValueError(
                f"The {role} labels {one} and {other} differ only in case or spacing, or by a "
                "full stop. Spell them alike, or rename one if they really are different."
            )
    codes.flags.writeable = False
    return codes, levels


def row_name(samples: pd.Index | None, row: int) -> str:
    """A row for a message: its position counted from 1, and its name if it has one."""
    if samples is None or samples.equals(pd.RangeIndex(len(samples))):
        return f"row {row + 1}"
    return f"row {row + 1}, sample {quote(samples[row])}"


def could_be_covariate(column: pd.Series) -> bool:
    """False for a constant, and for text that differs in every row, such as a barcode."""
    distinct = column.nunique()
    return distinct > 1 and (pd.api.types.is_numeric_dtype(column) or distinct < column.count())
