"""Turn users' arguments (pairs, clusters, strata, a null mean) into a `Study`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes, design_codes
from bayeshd.data import Grouped, Samples, as_groups
from bayeshd.means._study import Study, sums_by

LEAST_ROWS = 3
SAME_MEAN = "the groups have the same mean"
MEANS_DIFFER = "the groups' means differ"
REPLICATES = (
    "For several rows per subject and group, pass the subjects as strata= and a label for each "
    "subject and group as clusters=."
)


def plain_study(grouped: Grouped, method: str) -> Study:
    """Two or more groups of independent rows."""
    strata = np.zeros(grouped.n, dtype=np.intp)
    return Study(grouped, strata, grouped.shape, SAME_MEAN, MEANS_DIFFER).require_variation(method)


def as_study(
    data: Sequence[Any],
    method: str,
    *,
    paired: Any = False,
    mu: Any = None,
    strata: Any = None,
    clusters: Any = None,
) -> Study:
    """Validate a task-named function's data and design. Missing cells are allowed."""
    is_paired = paired is not False and paired is not None
    labelled = len(data) == 1 and isinstance(data[0], Samples) and bool(data[0].groups)
    grouped = as_groups(
        data,
        method,
        min_groups=2 if is_paired or (labelled and mu is None) else 1,
        max_groups=2 if is_paired else None,
        min_rows=LEAST_ROWS,
        allow_missing=True,
    )
    shape, one_group = grouped.shape, len(grouped.arrays) == 1
    if is_paired and (strata is not None or clusters is not None):
        raise ValueError(
            "paired= cannot be combined with strata= or clusters=. Pairing already removes batch "
            f"effects. {REPLICATES}"
        )
    if one_group and strata is not None:
        raise ValueError("strata= needs two or more groups. For related rows, use clusters=.")
    if mu is not None and not (one_group or is_paired):
        raise ValueError("mu= is the null mean of one group or of paired differences.")
    notes = tuple(note for table in data if isinstance(table, Samples) for note in table.notes)
    stratum_codes = np.zeros(grouped.n, dtype=np.intp)
    if is_paired:
        grouped = _differences(data, grouped, paired)
    elif strata is not None or clusters is not None:
        grouped, stratum_codes, unit_notes = _independent_units(data, grouped, strata, clusters)
        notes += unit_notes
        if len(grouped.arrays) == 2 and grouped.n == 2 * (stratum_codes.max() + 1):
            # Only as differences can pairs be checked for skewness.
            is_paired, (first, second) = True, np.split(stratum_codes, 2)
            x, y = grouped.arrays[0][first.argsort()], grouped.arrays[1][second.argsort()]
            grouped = _subtract(x, y, grouped)
    if len(grouped.arrays) > 1:
        null, alternative = SAME_MEAN, MEANS_DIFFER
    else:
        subject = "the mean paired difference" if is_paired else "the mean"
        target = (
            "zero"
            if mu is None
            else "the given vector"
            if np.ndim(mu) or isinstance(mu, dict)
            else str(mu)
        )
        stratum_codes = np.zeros(grouped.n, dtype=np.intp)
        null, alternative = f"{subject} is {target}", f"{subject} is not {target}"
        if mu is not None:
            shifted = grouped.arrays[0] - _null_mean(mu, grouped)
            grouped = Grouped((shifted,), grouped.labels, grouped.names)
    return Study(grouped, stratum_codes, shape, null, alternative, notes).require_variation(method)


def _null_mean(mu: Any, grouped: Grouped) -> Array:
    if isinstance(mu, pd.Series | dict) and grouped.names is not None:
        mu = pd.Series(mu).rename(str).reindex(grouped.names)
    values = np.asarray(mu, dtype=float)
    if values.shape not in ((), (grouped.p,)) or not np.isfinite(values).all():
        raise ValueError(f"mu must be one number, or one for each of the {grouped.p} variables.")
    return values


def _row_labels(data: Sequence[Any], grouped: Grouped) -> tuple[Samples, Codes]:
    """A container that can code row labels, and the order that stacks its rows by group."""
    if len(data) == 1 and isinstance(data[0], Samples):
        return data[0], np.argsort(data[0].codes, kind="stable")
    rows = pd.DataFrame({"row": np.zeros(grouped.n)})
    if len(data) == 1 and isinstance(data[0], pd.DataFrame):
        rows.index = data[0].index
    return Samples(rows, group=grouped.codes), np.arange(grouped.n)


def _differences(data: Sequence[Any], grouped: Grouped, paired: Any) -> Grouped:
    x, y = grouped.arrays
    if paired is not True:
        rows, order = _row_labels(data, grouped)
        codes, names = rows.factorize(paired, "paired")
        y = y[_partners(np.split(pd.Index(names)[codes[order]].to_numpy(), [len(x)]), grouped)]
    elif len(data) == 2 and (subjects := _shared_row_names(data)):
        y = y[_partners(subjects, grouped)]
    elif len(x) != len(y):
        raise ValueError(
            f"Paired groups need the same number of rows, but {grouped.labels[0]!r} has {len(x)} "
            f"and {grouped.labels[1]!r} has {len(y)}. Pass each row's subject as paired= to see "
            "which lack a partner."
        )
    return _subtract(x, y, grouped)


def _subtract(x: Array, y: Array, grouped: Grouped) -> Grouped:
    return Grouped((x - y,), (" - ".join(map(str, grouped.labels)),), grouped.names)


def _shared_row_names(tables: Sequence[Any]) -> list[pd.Index]:
    """The two tables' row names, if they have any in common and so can identify the pairs."""
    names: list[Any] = [
        t.samples if isinstance(t, Samples) else getattr(t, "index", None) for t in tables
    ]
    if all(isinstance(index, pd.Index) for index in names) and names[0].isin(names[1]).any():
        return names
    return []


def _partners(subjects: Sequence[Any], grouped: Grouped) -> Codes:
    first, second = map(pd.Index, subjects)
    for own, other, label in zip((first, second), (second, first), grouped.labels, strict=True):
        if own.has_duplicates:
            raise ValueError(
                f"Subject {own[own.duplicated()].tolist()[0]!r} has several rows in group "
                f"{label!r}. {REPLICATES}"
            )
        if unpaired := own.difference(other, sort=False).tolist():
            raise ValueError(
                f"{len(unpaired)} row(s) of group {label!r} have no partner, starting with subject "
                f"{unpaired[0]!r}. Remove them."
            )
    return second.get_indexer(first)


def _independent_units(
    data: Sequence[Any], grouped: Grouped, strata: Any, clusters: Any
) -> tuple[Grouped, Codes, tuple[str, ...]]:
    """Average each cluster, and keep the strata that hold several groups."""
    rows, order = _row_labels(data, grouped)
    stratum_codes, cluster_codes, notes = design_codes(rows, strata, clusters)
    parts = np.zeros(grouped.n, dtype=np.intp) if stratum_codes is None else stratum_codes[order]
    values, codes = np.vstack(grouped.arrays), grouped.codes
    if cluster_codes is not None:
        units = cluster_codes[order]
        with np.errstate(invalid="ignore"):
            values = sums_by(units, np.nan_to_num(values)) / sums_by(units, 1.0 - np.isnan(values))
        first_rows = np.unique(units, return_index=True)[1]
        codes, parts = codes[first_rows], parts[first_rows]
        notes += (f"The {grouped.n:,} rows were averaged within {len(values):,} clusters.",)
    if stratum_codes is not None:
        mixed = (pd.Series(codes).groupby(parts).transform("nunique") > 1).to_numpy()
        values, codes, parts = values[mixed], codes[mixed], pd.factorize(parts[mixed])[0]
        notes += (f"Groups were compared within {parts.max() + 1:,} strata.",)
    arrays = tuple(values[codes == code] for code in range(len(grouped.arrays)))
    for label, array in zip(grouped.labels, arrays, strict=True):
        if len(array) < LEAST_ROWS:
            raise ValueError(
                f"Group {label!r} has only {len(array)} independent unit(s) once clusters are "
                f"averaged and one-group strata set aside; {LEAST_ROWS} are needed."
            )
    return (
        Grouped(arrays, grouped.labels, grouped.names),
        parts[np.argsort(codes, kind="stable")],
        notes,
    )
