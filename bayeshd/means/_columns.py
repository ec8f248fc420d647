"""Moments and t statistics of single variables, under many labellings at once."""

from typing import NamedTuple

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes, indicators
from bayeshd.data import Grouped
from bayeshd.means._study import Block, Study, centre_within, sums_by

# Columns have unit mean square, so a variance below this is rounding error.
LEAST_VARIANCE = 1e-12
LABELLINGS_PER_BATCH = 128


class Moments(NamedTuple):
    """Groups by labellings by columns. `squares` are sums of squares about the group's mean."""

    counts: Array
    means: Array
    squares: Array

    @property
    def variances(self) -> Array:
        return np.maximum(self.squares / np.maximum(self.counts - 1, 1), LEAST_VARIANCE)


def group_sums(members: Array, values: Array) -> Array:
    """members @ values, with the last group's sums found by subtraction."""
    sums = np.empty((*members.shape[:2], values.shape[1]))
    np.matmul(members[:-1], values, out=sums[:-1])
    np.subtract(values.sum(axis=0), sums[0] if len(sums) == 2 else sums[:-1].sum(0), out=sums[-1])
    return sums


def moments(block: Block, members: Array) -> Moments:
    if block.observed is None:
        counts = members.sum(axis=2, keepdims=True)
    else:
        counts = group_sums(members, block.observed)
    sums = group_sums(members, block.values)
    means = sums / np.maximum(counts, 1)
    return Moments(counts, means, group_sums(members, block.values**2) - sums * means)


def squared_pooled_t(block: Block, codes: Codes) -> Array:
    """Labellings by columns, on the observed cells; zero where a group has none."""
    first = (codes == 0).astype(float)
    total = len(block.values) if block.observed is None else block.observed.sum(axis=0)
    n = first.sum(axis=1, keepdims=True) if block.observed is None else first @ block.observed
    explained = np.square(first @ block.values)
    explained /= np.maximum(n * (total - n), 1)
    return (total - 2) * explained / np.maximum(1 - explained, LEAST_VARIANCE)


def squared_welch_t(block: Block, codes: Codes) -> tuple[Array, Array]:
    """t² and its Welch-Satterthwaite degrees of freedom, labellings by columns."""
    groups = moments(block, indicators(codes, 2))
    parts = groups.variances / np.maximum(groups.counts, 1)
    variance = parts[0] + parts[1]
    df = variance**2 / (parts**2 / np.maximum(groups.counts - 1, 1)).sum(axis=0)
    return (groups.means[0] - groups.means[1]) ** 2 / variance, df


def require_variation_within_groups(study: Study, method: str) -> None:
    for block in study.blocks():
        squares = moments(block, indicators(study.observed_labels, 2)).squares.sum(axis=0)[0]
        check_not_separated(squares / len(block.values), block.columns, study.grouped, method)


def check_not_separated(shares: Array, columns: Codes, grouped: Grouped, method: str) -> None:
    """Refuse a column whose share of variance within the groups is nil."""
    if shares.min(initial=1) < LEAST_VARIANCE:
        name = grouped.variables([columns[shares.argmin()]])[0]
        raise ValueError(
            f"{method} divides by each variable's variance within the groups, but {name!r} has "
            "none: it separates them perfectly. Remove it if it is a label, or use compare_means."
        )


class Differences(NamedTuple):
    """Per usable column: first group minus second in the block's units, and its precision."""

    estimate: Array
    welch_variance: Array
    welch_df: Array
    pooled_variance: Array
    pooled_df: Array
    size: Array
    skewness: Array


def differences(study: Study, block: Block, pair: tuple[int, ...], spreads: Array) -> Differences:
    """Two groups' difference adjusted for strata, or one group's mean, on the observed cells.

    Each group's variance is its residual sum of squares over its share of the residual degrees of
    freedom. Without strata that is Welch's t, and with pairs as strata the paired t. The pooled
    variance takes the groups' variances to be proportional to `spreads`.
    """
    rows = np.isin(study.codes, pair)
    values, strata, first = block.values[rows], study.strata[rows], study.codes[rows] == pair[0]
    observed = np.ones((len(values), 1)) if block.observed is None else block.observed[rows]
    contrast, leverage = first[:, None] * observed, np.zeros(1)
    if len(pair) == 2:
        contrast = centre_within(strata, contrast, observed)
        values = centre_within(strata, values, observed)
        leverage = observed / np.maximum(sums_by(strata, observed), 1)[strata]
    size = np.maximum((contrast**2).sum(axis=0), LEAST_VARIANCE)
    estimate = (contrast * values).sum(axis=0) / size
    members = np.array([first, ~first][: len(pair)], dtype=float)
    residuals = values - contrast * estimate
    squares, influences = members @ residuals**2, contrast * residuals
    second, third = (np.einsum("ij,ij->j", influences, x) for x in (influences, influences**2))
    df = np.maximum(members @ (observed - leverage - contrast**2 / size), LEAST_VARIANCE)
    # Discrete variables are sometimes constant within groups by chance, which is not certainty.
    # They get their variance over all rows, which is 1. One group may just have missed an event.
    flat = squares.sum(axis=0) < LEAST_VARIANCE * len(values)
    squares = np.where(flat, df, squares)
    skewness = np.where(flat, len(pair) == 1, np.abs(third) / (second**1.5 + LEAST_VARIANCE))
    weights = members @ contrast**2 / size**2
    parts = np.maximum(squares / df, LEAST_VARIANCE) * weights
    variance = np.maximum(parts.sum(axis=0), LEAST_VARIANCE**2)
    common = np.maximum((1 / spreads) @ squares / df.sum(axis=0), LEAST_VARIANCE)
    pooled = np.maximum(common * (spreads @ weights), LEAST_VARIANCE**2)
    welch_df = variance**2 / np.maximum((parts**2 / df).sum(axis=0), variance**2 / df.sum(axis=0))
    return Differences(
        *np.broadcast_arrays(estimate, variance, welch_df, pooled, df.sum(axis=0), size, skewness)
    )


def compared_pairs(study: Study) -> list[tuple[int, ...]]:
    """The pairs of groups that share a stratum, or the only group."""
    if study.n_groups == 1:
        return [(0,)]
    present = sums_by(study.strata, np.eye(study.n_groups)[study.codes]) > 0
    together = np.triu(present.T @ present, 1)
    return [tuple(pair) for pair in np.argwhere(together).tolist()]
