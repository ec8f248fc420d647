"""Find which rows belong to one subject."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.permutations import Codes
from bayeshd.data.names import listing, quote
from bayeshd.design.rows import Rows

_SUBJECT_HEADER = re.compile(
    r"(host[ _.-]?)?(subj(ect)?|patient|participant|individual|person|donor|volunteer|infant|child|"
    r"animal|mouse|rat|pair|family|household|litter|cage|plot|pid)"
    r"([ _.-]?(id|name|no|nr|num|number|code|#))?\.?",
    re.IGNORECASE,
)


def subject_columns(rows: Rows) -> list[Hashable]:
    """The metadata columns that are headed like subjects, and have a few that recur."""
    named = (name for name in rows.metadata if _SUBJECT_HEADER.fullmatch(str(name).strip()))
    columns = {name: rows.metadata[name] for name in named if name != rows.group_name}
    return [name for name, column in columns.items() if 2 < column.nunique() < column.count()]


def pair_codes(rows: Rows, paired: Any, within: Codes | None) -> tuple[Codes, str]:
    """Each row's subject, and how it was found. Each subject must have every level of `within`."""
    how = "the labels given"
    if paired is True:
        if within is None:
            raise ValueError("paired=True needs groups. Name the subjects, as in paired='subject'.")
        paired, how = _find_subjects(rows, within)
    if names := rows.columns_in(paired):
        how = ", ".join(map(str, names))
    codes, subjects = rows.factorize(paired, "paired")
    if within is not None:
        _require_one_of_each(codes, subjects, within, rows)
    return codes, how


def _find_subjects(rows: Rows, within: Codes) -> tuple[Any, str]:
    def pairs_up(labels: Any) -> bool:
        codes = pd.factorize(labels)[0]
        cells = np.bincount(codes.clip(0) * (within.max() + 1) + within)
        return bool(codes.min() >= 0 and len(cells) == rows.n and (cells == 1).all())

    labelled = [name for name in rows.metadata if pairs_up(rows.metadata[name])]
    headed = subject_columns(rows)
    candidates = [name for name in headed if name in labelled] or headed or labelled
    if len({pd.factorize(rows.metadata[name])[0].tobytes() for name in candidates}) > 1:
        raise ValueError(
            f"paired=True could pair the rows by any of {listing(candidates)}. Name one, as in "
            f"paired={candidates[0]!r}."
        )
    if candidates:
        return rows.metadata[candidates[0]].to_numpy(), str(candidates[0])
    if rows.names is not None and rows.names.has_duplicates:
        return rows.names.to_numpy(), "their names"
    if rows.names is not None and pairs_up(stems := _stems(rows.names, within)):
        return stems, "their names"
    if len(set(sizes := np.bincount(within).tolist())) > 1:
        raise ValueError(
            f"Paired groups need the same number of rows, but they have {listing(sizes)}. Pass "
            "each row's subject as paired= to see which lack a partner."
        )
    return pd.Series(within).groupby(within).cumcount().to_numpy(), "position"


def _stems(names: pd.Index, within: Codes) -> Any:
    """Names such as P1_before, without the words that all the rows of their group share."""
    words = [re.findall(r"\d+|[^\W\d_]+", str(name)) for name in names]
    stems = np.empty(len(names), dtype=object)
    for code in range(within.max() + 1):
        own = np.flatnonzero(within == code)
        varying = [j for j in range(max(map(len, words))) if _varies(words, own, j)]
        stems[own] = [" ".join(words[i][j] for j in varying if j < len(words[i])) for i in own]
    return stems


def _varies(words: list[list[str]], rows: Codes, position: int) -> bool:
    return len({tuple(words[row][position : position + 1]) for row in rows}) > 1


def _require_one_of_each(
    codes: Codes, subjects: tuple[Hashable, ...], within: Codes, rows: Rows
) -> None:
    counts = np.zeros((len(subjects), within.max() + 1), dtype=int)
    np.add.at(counts, (codes, within), 1)
    if (repeated := counts[codes, within] > 1).any():
        row = int(repeated.argmax())
        raise ValueError(
            f"Subject {quote(subjects[codes[row]])} has several rows in one group, starting with "
            f"{rows.where(row)}. For replicates, pass the subjects as clusters= instead."
        )
    if (lone := np.flatnonzero(counts.sum(axis=1) == 1)).size:
        raise ValueError(
            f"{len(lone):,} row(s) have no partner, starting with subject "
            f"{quote(subjects[lone[0]])}. Remove them, or pass the subjects as clusters=."
        )
