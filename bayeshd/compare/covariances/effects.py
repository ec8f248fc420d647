"""The tables of the correlations and variances that differ most between groups.

The Gaussian intervals are far too narrow for heavy tails, so each is widened by the ratio of its
estimate's sampling variance, as the rows' fourth moments give it, to the Gaussian one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtri, ndtr, ndtri

from bayeshd.compare.covariances.statistics import Differences
from bayeshd.core.gram import Array
from bayeshd.core.resampling import TIE_TOLERANCE

PAIRS_LISTED = 200
MOST_LEVERAGE = 0.75


def pair_table(differences: Differences, null_maxima: Array, ci_prob: float) -> pd.DataFrame:
    """The pairs of largest z. Intervals are Zou's (2007), from the two Fisher intervals."""
    grouped, scan = differences.grouped, differences.scan
    z, group = np.empty(0), np.empty(0, np.intp)
    if len(scan.first):
        z, group = _strongest_group(differences, lambda side: scan.correlations(side, by_pair=True))
    top = np.argsort(-z, kind="stable")[:PAIRS_LISTED]
    z, group, first, second = z[top], group[top], scan.first[top], scan.second[top]
    x, y = differences.residuals[:, first], differences.residuals[:, second]

    def correlation(rows: Array) -> Array:
        return np.clip(np.sum(_unit(x, rows) * _unit(y, rows), axis=0), -1, 1)

    def inflation(rows: Array) -> Array:
        u, v, r = _unit(x, rows), _unit(y, rows), correlation(rows)
        scores = u * v - r / 2 * (u**2 + v**2)
        # A row's leverage in the pair is the share of its score that the fit has hidden.
        unexplained = np.maximum(1 - r**2, 1e-6)
        leverage = np.minimum((u**2 + v**2 - 2 * r * u * v) / unexplained / 2, MOST_LEVERAGE)
        return np.sum(scores**2 / (1 - leverage) ** 2, axis=0) * rows.sum(axis=0) / unexplained**2

    def reach(r: Array, df: Any, widening: Array) -> tuple[Array, Array]:
        half = np.tanh(ndtri((1 + ci_prob) / 2) * np.sqrt(np.maximum(widening, 1) / (df - 2)))
        half = np.minimum(half, 1 - 1e-12)
        return r - (r - half) / (1 - r * half), (r + half) / (1 + r * half) - r

    codes, dfs = grouped.codes[:, None], differences.residual_dfs
    own, rest = correlation(codes == group), correlation(codes != group)
    widening = inflation(codes == group), inflation(codes != group)
    own_down, own_up = reach(own, dfs[group], widening[0])
    rest_down, rest_up = reach(rest, dfs.sum() - dfs[group], widening[1])
    return pd.DataFrame(
        {
            "variable_1": grouped.variables(first),
            "variable_2": grouped.variables(second),
            **{f"r[{label}]": correlation(codes == g) for g, label in enumerate(grouped.labels)},
            **_group_column(differences, group),
            "estimate": own - rest,
            "lower": own - rest - np.hypot(own_down, rest_up),
            "upper": own - rest + np.hypot(own_up, rest_down),
            **_significance(differences, z, np.maximum(np.mean(widening, axis=0), 1), null_maxima),
        }
    )


def variance_table(differences: Differences, null_maxima: Array, ci_prob: float) -> pd.DataFrame:
    """Every variable's ratio of standard deviations, with the interval from the F law."""
    grouped, dfs = differences.grouped, differences.residual_dfs
    z, group = _strongest_group(differences, lambda side: differences.scan.variances(side)[:, 0])
    squares, starts = differences.residuals**2, np.cumsum((0, *grouped.sizes[:-1]))
    scatters = np.add.reduceat(squares, starts)
    shares = squares / np.maximum(scatters, 1e-300)[grouped.codes]
    # As for a correlation, with a row's share of its group's scatter as its leverage.
    sizes = np.array(grouped.sizes)[grouped.codes, None]
    scores = (sizes * shares - 1) / (1 - np.minimum(shares, MOST_LEVERAGE))
    widening = np.maximum(np.mean(scores**2, axis=0) / 2, 1)
    deviations = np.sqrt(scatters / dfs[:, None])
    is_own, rest_dfs = np.arange(len(dfs))[:, None] == group, dfs.sum() - dfs
    with np.errstate(divide="ignore"):
        ratio = (
            (scatters * is_own).sum(axis=0)
            / (scatters * ~is_own).sum(axis=0)
            * (rest_dfs / dfs)[group]
        )
    upper, lower = (
        fdtri(dfs[group] / widening, rest_dfs[group] / widening, (1 + sign * ci_prob) / 2)
        for sign in (1, -1)
    )
    return pd.DataFrame(
        {
            **{f"sd[{label}]": sd for label, sd in zip(grouped.labels, deviations, strict=True)},
            **_group_column(differences, group),
            "estimate": np.sqrt(ratio),
            "lower": np.sqrt(ratio / upper),
            "upper": np.sqrt(ratio / lower),
            **_significance(differences, z, widening, null_maxima),
        },
        index=pd.Index(grouped.variables(), name="variable"),
    )


def _unit(columns: Array, rows: Array) -> Array:
    """The columns on these rows and zero elsewhere, scaled to unit length."""
    return rows * columns / np.maximum(np.linalg.norm(rows * columns, axis=0), 1e-300)


def _strongest_group(differences: Differences, z_of: Callable[[Array], Array]) -> tuple[Array, Any]:
    by_group = np.array([z_of(side) for side in differences.sides(differences.grouped.codes)])
    return by_group.max(axis=0), by_group.argmax(axis=0)


def _group_column(differences: Differences, group: Any) -> dict[str, list[Any]]:
    labels = differences.grouped.labels
    return {"group": [labels[g] for g in group]} if len(labels) > 2 else {}


def _significance(
    differences: Differences, z: Array, widening: Array, null_maxima: Array
) -> dict[str, Array]:
    """The adjusted p-value is the share of permutations whose largest z reaches this one."""
    n_sides = len(differences.sides(differences.grouped.codes))
    below = np.searchsorted(np.sort(null_maxima), z - TIE_TOLERANCE * (1 + z))
    adjusted = 1 - below / (1 + len(null_maxima))
    pvalues = np.minimum(adjusted, 2 * n_sides * ndtr(-z / np.sqrt(widening)))
    return {"z": z, "pvalue": pvalues, "adjusted_pvalue": adjusted}
