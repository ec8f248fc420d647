"""The tables of the correlations and variances that differ most between groups."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtr, ndtri

from bayeshd.compare.covariances.statistics import Differences
from bayeshd.core.gram import Array, centred_blocks
from bayeshd.core.resampling import TIE_TOLERANCE

PAIRS_LISTED = 200


def pair_table(differences: Differences, null_maxima: Array, ci_prob: float) -> pd.DataFrame:
    """The pairs of largest z. Intervals are Zou's (2007), from the two Fisher intervals."""
    grouped, scan = differences.grouped, differences.scan
    z, group = np.empty(0), np.empty(0, np.intp)
    if len(scan.first):
        z, group = _strongest_group(differences, lambda side: scan.correlations(side, by_pair=True))
    top = np.argsort(-z, kind="stable")[:PAIRS_LISTED]
    z, group, first, second = z[top], group[top], scan.first[top], scan.second[top]
    x, y = (
        np.vstack([array[:, columns] - array[:, columns].mean(axis=0) for array in grouped.arrays])
        for columns in (first, second)
    )

    def correlation(rows: Array) -> Array:
        xy, xx, yy = (np.sum(rows * product, axis=0) for product in (x * y, x**2, y**2))
        return np.clip(xy / np.maximum(np.sqrt(xx) * np.sqrt(yy), 1e-300), -1, 1)

    def reach(r: Array, df: Array) -> tuple[Array, Array]:
        half = np.tanh(ndtri((1 + ci_prob) / 2) / np.sqrt(df - 2))
        return r - (r - half) / (1 - r * half), (r + half) / (1 + r * half) - r

    codes, dfs = grouped.codes[:, None], differences.dfs
    own, rest = correlation(codes == group), correlation(codes != group)
    (own_down, own_up), (rest_down, rest_up) = (
        reach(own, dfs[group]),
        reach(rest, dfs.sum() - dfs[group]),
    )
    return pd.DataFrame(
        {
            "variable_1": grouped.variables(first),
            "variable_2": grouped.variables(second),
            **{f"r[{label}]": correlation(codes == g) for g, label in enumerate(grouped.labels)},
            **_group_column(differences, group),
            "estimate": own - rest,
            "lower": own - rest - np.hypot(own_down, rest_up),
            "upper": own - rest + np.hypot(own_up, rest_down),
            **_significance(differences, z, null_maxima),
        }
    )


def variance_table(differences: Differences, null_maxima: Array, ci_prob: float) -> pd.DataFrame:
    """Every variable's ratio of standard deviations, with the interval from the F law."""
    grouped, dfs = differences.grouped, differences.dfs
    z, group = _strongest_group(differences, lambda side: differences.scan.variances(side)[:, 0])
    blocks, starts = (
        centred_blocks(grouped.arrays, within=True),
        np.cumsum((0, *grouped.sizes[:-1])),
    )
    scatters = np.hstack([np.add.reduceat(block**2, starts) for block in blocks])
    deviations = np.sqrt(scatters / dfs[:, None])
    is_own, rest_dfs = np.arange(len(dfs))[:, None] == group, dfs.sum() - dfs
    with np.errstate(divide="ignore"):
        ratio = (
            (scatters * is_own).sum(axis=0)
            / (scatters * ~is_own).sum(axis=0)
            * (rest_dfs / dfs)[group]
        )
    return pd.DataFrame(
        {
            **{f"sd[{label}]": sd for label, sd in zip(grouped.labels, deviations, strict=True)},
            **_group_column(differences, group),
            "estimate": np.sqrt(ratio),
            "lower": np.sqrt(ratio / fdtri(dfs, rest_dfs, (1 + ci_prob) / 2)[group]),
            "upper": np.sqrt(ratio / fdtri(dfs, rest_dfs, (1 - ci_prob) / 2)[group]),
            **_significance(differences, z, null_maxima),
        },
        index=pd.Index(grouped.variables(), name="variable"),
    )


def _strongest_group(differences: Differences, z_of: Callable[[Array], Array]) -> tuple[Array, Any]:
    by_group = np.array([z_of(side) for side in differences.sides(differences.grouped.codes)])
    return by_group.max(axis=0), by_group.argmax(axis=0)


def _group_column(differences: Differences, group: Any) -> dict[str, list[Any]]:
    labels = differences.grouped.labels
    return {"group": [labels[g] for g in group]} if len(labels) > 2 else {}


def _significance(differences: Differences, z: Array, null_maxima: Array) -> dict[str, Array]:
    """The adjusted p-value is the share of permutations whose largest z reaches this one."""
    n_sides = len(differences.sides(differences.grouped.codes))
    below = np.searchsorted(np.sort(null_maxima), z - TIE_TOLERANCE * (1 + z))
    pvalues = np.minimum(1, 2 * n_sides * ndtr(-z))
    return {"z": z, "pvalue": pvalues, "adjusted_pvalue": 1 - below / (1 + len(null_maxima))}
