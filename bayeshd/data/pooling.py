"""The labels by which the categories of a count table are summed."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayeshd.data.lineages import has_ranks, ranks
from bayeshd.data.names import find_name, listing, quote

UNASSIGNED = "unassigned"
RANKS = ("kingdom", "phylum", "class", "order", "family", "genus", "species")
_PREFIX = re.compile(r"([a-zA-Z])(?:_(\d+))?__(.*)")


def category_labels(by: Any, names: Sequence[str], about: pd.DataFrame) -> list[str]:
    """One label for each category, from a column of `about`, a rank, or the labels themselves."""
    if isinstance(by, str | int):
        column = find_name(by, list(about.columns)) if isinstance(by, str) else None
        if column is None:
            return _at_rank(by, names, about)
        labels = about[column]
    elif isinstance(by, Mapping | pd.Series):
        labels = pd.Series(by).rename(index=str)
        if missing := [name for name in names if name not in labels.index]:
            raise ValueError(f"by has no label for {listing(missing)}.")
        labels = labels[list(names)]
    else:
        labels = pd.Series(list(by))
    if len(labels) != len(names):
        raise ValueError(f"by has {len(labels):,} labels, but there are {len(names):,} categories.")
    return [UNASSIGNED if pd.isna(label) or label == "" else str(label) for label in labels]


def _at_rank(rank: str | int, names: Sequence[str], about: pd.DataFrame) -> list[str]:
    """Whole lineages down to the rank, since one name can occur in several."""
    columns = [about[name].astype(object).fillna("").map(str).tolist() for name in about]
    is_named = [re.search("tax|lineage", str(name), re.IGNORECASE) is not None for name in about]
    sources = [column for column, named in zip(columns, is_named, strict=True) if named]
    lineages = next((text for text in [*sources, list(names)] if has_ranks(text)), None)
    word = str(rank).lower().replace("domain", "kingdom")
    if lineages is None or not (word in RANKS or (word.isdecimal() and int(word) > 0)):
        raise ValueError(
            f"Cannot sum by {quote(rank)}. Give a column of variable_metadata "
            f"({listing(about.columns) or 'there is none'}), a label for each category or, if the "
            "categories have lineages such as 'k__Bacteria;p__Firmicutes', a rank or its depth."
        )
    paths = [ranks(lineage) for lineage in lineages]
    depth = int(word) if word.isdecimal() else _depth_of(word, paths)
    labels, reached = [], False
    for path in paths:
        known = [part for part in path[:depth] if not _is_blank(part)]
        is_whole = len(path) >= depth and not _is_blank(path[depth - 1])
        labels.append(";".join(known + [UNASSIGNED] * (not is_whole)))
        reached |= is_whole
    if not reached:
        raise ValueError(f"No category's lineage reaches the rank {quote(rank)}.")
    return labels


def _is_blank(part: str) -> bool:
    return not part.strip("_") or part.endswith("__")


def _depth_of(rank: str, paths: list[tuple[str, ...]]) -> int:
    """Where the rank's letter stands or, without letters, its place among the seven ranks."""
    letters = "kd" if rank == "kingdom" else rank[0]
    found = {
        (match[1].lower(), place + 1)
        for path in paths
        for place, part in enumerate(path)
        if (match := _PREFIX.match(part)) and match[2] is None
    }
    if not found:
        return RANKS.index(rank) + 1 + all(path[0].lower() == "root" for path in paths)
    if len(depths := {depth for letter, depth in found if letter in letters}) != 1:
        problem = "stands at several depths" if depths else "is in no lineage"
        raise ValueError(f"The rank {quote(rank)} {problem}. Give a depth, or a label for each.")
    return depths.pop()
