"""Find numbers that are no measurements: totals and sample numbers."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bayeshd.data.names import quote

FEWEST_SUSPECT_ROWS = 8
HTSEQ_TALLIES = frozenset(
    {"__no_feature", "__ambiguous", "__too_low_aQual", "__not_aligned", "__alignment_not_unique"}
)
_SUMMARY = re.compile(r"(grand |row |column )?(totals?|sums?|(?P<mean>means?|average)):?", re.I)


def is_summary(labels: Sequence[str], values: NDArray[np.float64]) -> bool:
    """Whether the last row is labelled as the total or the mean of the others, and is so."""
    match = next(filter(None, (_SUMMARY.fullmatch(label.strip()) for label in labels)), None)
    if match is None or len(values) < 3:
        return False
    others, last = values[:-1], values[-1]
    scale = np.maximum((~np.isnan(others)).sum(axis=0), 1) if match["mean"] else 1
    expected, size = np.nansum(others, axis=0) / scale, np.nansum(np.abs(others), axis=0) / scale
    # Spreadsheets save what they show, so a summary may be rounded.
    slack = 0.01 * size + (0.5 if match["mean"] else 0)
    return bool((np.isnan(last) | (np.abs(last - expected) <= slack)).all())


def check_first_column(name: str, values: NDArray[np.float64]) -> None:
    """Refuse a first column of distinct whole numbers that is sorted, or unlike all the rest."""
    first, rest = values[:, 0], values[:, 1:101]
    if len(first) < FEWEST_SUSPECT_ROWS or not rest.size:
        return
    if (first != np.floor(first)).any() or len(np.unique(first)) < len(first):
        return
    if (np.diff(first) > 0).all() or (rest != np.floor(rest)).any(axis=0).all():
        raise ValueError(
            f"The first column, {quote(name)}, holds distinct whole numbers, which could be sample "
            "numbers. Name it in id_column= if they are; to analyse it, pass id_column=False."
        )
