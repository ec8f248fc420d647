"""Columns of numbers that are no measurements: tallies, totals, traits and sample numbers."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.data import summaries
from bayeshd.data.lineages import find_stack, is_lineage, ranks
from bayeshd.data.names import is_trait_header, label_headers, matching, quote
from bayeshd.data.tables import dense_columns, is_whole

SHORTEST_RUN = 10
EDGE_COLUMNS = 12
FEWEST_COLUMNS_OF_AN_ASSAY = 100
FEWEST_COLUMNS_OF_A_SERIES = 10
FEWEST_COLUMNS_OF_COUNTS = 4

# STAR, HTSeq (also as R renames its rows), featureCounts, HUMAnN and samtools.
TALLY = (
    r"(?:x?_+|n_)?(?:unmapped|multimapping|no_?feature|ambiguous|too_low_aqual|not_aligned|"
    r"alignment_not_unique|unintegrated|ungrouped)|x?__[a-z]\w+|\*|"
    r"unassigned_(?:unmapped|ambiguity|multi\w+|nofeatures|mappingquality|secondary|duplicate)"
)
_DEPTH = (
    r"(?:(?:grand|row|total|n|num|number|no|of|raw|mapped|aligned|seq|sequencing|read|sample)"
    r"[ _.-]{0,2})*(?:totals?|sums?|reads|depth|counts?|umis?|seqs|sequences)|"
    r"lib(?:rary)?[ _.-]?size|n(?:count|feature)_\w+"
)
_TOTAL = r"(?:grand )?(?:totals?|sums?)"
_UNASSIGNED = re.compile(r"unassigned|unclassified|unknown|unidentified|other|remainder", re.I)
_SEQUENCE_VARIANT = re.compile(r"(z?otu|asv|taxon)[ _.-]?\d+|[0-9a-f]{32}|[ACGT]{50,}", re.I)


@dataclass(frozen=True)
class Strays:
    """Positions of columns. The `doubtful` stand apart, but nothing shows what they are."""

    tallies: list[int]
    totals: list[int]
    traits: list[int]
    doubtful: list[int]


def is_feature_name(name: str) -> bool:
    """Whether this is plainly a taxon or a gene, and so no sample."""
    form = r"ENS[A-Z]*[GT]\d{6,}(\.\d+)?|(z?otu|asv)[ _.-]?\d+|[ACGT]{50,}"
    return is_lineage(name) or re.fullmatch(form, name, re.IGNORECASE) is not None


def find_strays(
    names: Sequence[str],
    values: Any,
    *,
    counts: bool,
    breaks: Sequence[int] = (),
    spared: Collection[int] = (),
) -> Strays:
    """`breaks` are the positions before which the file had a column of text."""
    series = _series(names)
    wide = len(names) >= FEWEST_COLUMNS_OF_AN_ASSAY
    assay = wide or bool(series) or (counts and len(names) >= FEWEST_COLUMNS_OF_COUNTS)
    suspects = matching(f"{TALLY}|{summaries.SUMMARY}|{_DEPTH}", names)
    hinted = {j: names[j] for j in suspects if j not in spared}
    tallies = [j for j, name in hinted.items() if re.fullmatch(TALLY, name, re.IGNORECASE)]
    if [names[j].lower() for j in tallies] == ["ambiguous"]:
        tallies = []
    traits = {*label_columns(names, values), *beside_lineages(names, counts=counts)}
    if assay:
        headed = [j for j in _edges(names) if _is_trait(names[j], values, j)]
        # A constant does harm only among counts, where it takes a share of each sample.
        traits.update(j for j in headed if counts or len(set(_known(values, j))) > 1)
    apart = _apart(len(names), breaks) if assay and len(names) >= FEWEST_COLUMNS_OF_A_SERIES else []
    traits.update(j for j in apart if series and not series.fullmatch(names[j]))
    traits.difference_update(spared, tallies)

    ignored = [*tallies, *traits]
    named = {j: name for j, name in hinted.items() if summaries.is_summary_name(name)}
    totals = summaries.named_summaries(values, named, [j for j in ignored if j not in named])
    # Among a few measurements, "depth" or "count" is one of them.
    form, edges = (_DEPTH, _edges(names) if assay else []) if counts or wide else (_TOTAL, [])
    depths = [j for j in hinted if re.fullmatch(form, names[j], re.IGNORECASE)]
    totals += _depths(depths, values, [*ignored, *totals], edges)
    for others in [ignored, list(traits)] if tallies else [ignored]:
        left_out = sorted({*others, *totals})
        totals += summaries.unnamed_total(values, left_out, fewest_parts=2 if counts else 3)
    totals = sorted(set(totals).difference(spared))

    doubtful = {*_beside_variants(names), *([] if series else apart)}
    doubtful = {j for j in doubtful if not _UNASSIGNED.search(names[j])}
    doubtful.difference_update(spared, ignored, totals)
    return Strays(tallies, totals, sorted(traits.difference(totals)), sorted(doubtful))


def refuse_strays(names: Sequence[str], values: Any, *, counts: bool) -> None:
    """In a table that the user built, nothing is left out unasked."""
    found = find_strays(names, values, counts=counts)
    for positions, cause in (
        (found.tallies, "is a tally of reads that belong to no feature"),
        (found.traits + found.doubtful, "seems to number or describe the samples"),
    ):
        _refuse(names, positions, cause)
    if stack := find_stack(names, values):
        raise ValueError(
            f"The table lists several ranks, such as {stack.example}, so it counts everything "
            "more than once. List one rank in variables=, or read the file with read_counts."
        )
    _refuse(names, found.totals, "is a total or a summary of the others")


def _refuse(names: Sequence[str], positions: Sequence[int], cause: str) -> None:
    if positions:
        raise ValueError(
            f"Column {quote(names[positions[0]])} {cause}. Drop it, name it in samples= or "
            "covariates=, or list it in variables= to analyse it."
        )


def label_columns(names: Sequence[str], values: Any) -> list[int]:
    """Whole numbers headed like `patient` or `batch`, and row numbers."""
    found = {j for j in label_headers(names) if _could_be_labels(values, j)}
    n = values.shape[0]
    if n >= SHORTEST_RUN and not sparse.issparse(values):
        first, last = values[0].astype(float), values[-1].astype(float)
        suspects = np.flatnonzero(((first == 0) | (first == 1)) & (last == first + n - 1))
        found.update(j for j in suspects.tolist() if (np.diff(values[:, j]) == 1).all())
    return sorted(found)


def _known(values: Any, j: int) -> NDArray[np.float64]:
    column = dense_columns(values, [j])[:, 0]
    return column[~np.isnan(column)]


def _could_be_labels(values: Any, j: int) -> bool:
    known = _known(values, j)
    if known.size < 2 or not is_whole(known):
        return False
    # Among counts of words, zeros mark a word, unless every value is equally frequent.
    repeats = np.unique_counts(known).counts
    balanced = len(repeats) > 1 and np.ptp(repeats) == 0
    return bool(not is_whole(values[:3]) or known.min() >= 1 or balanced)


def _edges(names: Sequence[str]) -> list[int]:
    positions = range(len(names))
    return sorted({*positions[:EDGE_COLUMNS], *positions[-EDGE_COLUMNS:]})


def _is_trait(name: str, values: Any, j: int) -> bool:
    """Among counts, "age" or "sex" may be a word instead, which most documents would lack."""
    if not is_trait_header(name):
        return False
    known = _known(values, j)
    if not is_whole(values[:3]) or not known.size:
        return True
    return bool(np.mean(known != 0) >= (0.2 if known.max() == 1 else 0.8))


def _depths(named: list[int], values: Any, ignored: list[int], edges: list[int]) -> list[int]:
    """A depth holds all that was counted, or more. At a table's edge it need only be positive."""
    if not named:
        return []
    counted = summaries.sums_without(values, sorted({*named, *ignored}))
    columns = dense_columns(values, named).T
    return [
        j
        for j, column in zip(named, columns, strict=True)
        if (counted.any() and (column >= np.abs(counted)).all())
        or (j in edges and (column > 0).all())
    ]


def _series(names: Sequence[str]) -> re.Pattern[str] | None:
    """The form of most names, if they are a stem and a number, as t1, t2 and so on."""
    match = re.fullmatch(r"(\D+)\d+", names[len(names) // 2])
    if match is None:
        return None
    form = re.compile(rf"{re.escape(match[1])}\d+")
    sample = names[:: 1 + len(names) // 200]
    members = sum(form.fullmatch(name) is not None for name in sample)
    return form if members >= FEWEST_COLUMNS_OF_A_SERIES and 3 * members > 2 * len(sample) else None


def _apart(width: int, breaks: Sequence[int]) -> list[int]:
    """The few columns that a column of text cuts off from the many."""
    start, stop = max(pairwise([0, *breaks, width]), key=lambda run: run[1] - run[0])
    others = [*range(start), *range(stop, width)]
    return others if len(others) <= EDGE_COLUMNS and 3 * len(others) <= stop - start else []


def _outside(members: Sequence[int], names: Sequence[str]) -> list[int]:
    ends = [*range(members[0]), *range(members[-1] + 1, len(names))]
    return [j for j in ends if not _UNASSIGNED.search(names[j])]


def beside_lineages(names: Sequence[str], *, counts: bool) -> list[int]:
    """QIIME 2's bar plots export the metadata after the taxa."""
    if not any(map(is_lineage, [*names[:3], names[len(names) // 2]])):
        return []
    members = [j for j, name in enumerate(names) if is_lineage(name)]
    unbroken = members[-1] - members[0] < len(members) + 2 and len(ranks(names[members[0]])) > 1
    if 2 * len(members) <= len(names) and not (counts and unbroken):
        return []
    roots = {ranks(names[j])[0] for j in members}
    return [j for j in _outside(members, names) if names[j] not in roots]


def _beside_variants(names: Sequence[str]) -> list[int]:
    if not _SEQUENCE_VARIANT.fullmatch(names[len(names) // 2]):
        return []
    ends = [j for j in _edges(names) if _SEQUENCE_VARIANT.fullmatch(names[j])]
    outside = _outside(ends, names) if ends else []
    return outside if len(outside) <= EDGE_COLUMNS and 2 * len(outside) < len(names) else []
