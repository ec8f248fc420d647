"""One label for each row, and its code."""

import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data.matching import align, as_categorical, is_shuffled, position_note
from bayeshd.data.names import fold, quote


def one_per_row(labels: Any, rows: pd.Index | None, n: int, role: str) -> pd.Series:
    """A Series or a mapping aligned by name, or a sequence taken in order."""
    if isinstance(labels, Mapping):
        labels, rows = pd.Series(labels), pd.RangeIndex(n) if rows is None else rows
    if isinstance(labels, pd.Series):
        if rows is None and is_shuffled(labels.index):
            warnings.warn(position_note({role: labels.index}), stacklevel=2)
        return align(labels, rows, n, role)
    if isinstance(labels, pd.Categorical | pd.CategoricalIndex):
        return align(pd.Series(labels), None, n, role)
    flat = getattr(labels, "ndim", 1) == 1 and not isinstance(labels, set | frozenset)
    if not flat or not pd.api.types.is_list_like(labels):
        raise ValueError(f"{role} must be a column's name, or a sequence with one label per row.")
    if not isinstance(labels, np.ndarray | list | tuple | pd.Index):
        import narwhals

        series = narwhals.from_native(labels, pass_through=True, series_only=True)
        if isinstance(series, narwhals.Series) and (levels := as_categorical(series)) is not None:
            return align(pd.Series(levels), None, n, role)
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
    """False for a constant, a date, and labels that differ in every row, such as a barcode."""
    if column.dtype.kind in "mM":
        return False
    distinct = column.nunique()
    return distinct > 1 and (pd.api.types.is_numeric_dtype(column) or distinct < column.count())
