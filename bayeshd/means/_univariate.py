"""One t test per variable."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtr

from bayeshd.core.gram import Array
from bayeshd.core.multiplicity import benjamini_hochberg
from bayeshd.means._columns import LEAST_VARIANCE, Differences, differences
from bayeshd.means._likeness import Likeness
from bayeshd.means._skewness import skew_shrinkage
from bayeshd.means._study import Block, Study


class CautiousT(NamedTuple):
    """One entry per usable column."""

    squared: Array
    df: Array
    size: Array


def cautious_t(
    study: Study, likeness: Likeness, block: Block, pair: tuple[int, ...]
) -> tuple[Differences, CautiousT]:
    """The weaker of the pooled and Welch t², shrunk if skewness could have inflated it.

    Welch's t alone has far too heavy a tail when a group is small or the data are skewed, and the
    tail is all that counts among thousands of variables.
    """
    gap = differences(study, block, pair, likeness.relative_variances[list(pair)])
    welch, pooled = gap.estimate**2 / gap.welch_variance, gap.estimate**2 / gap.pooled_variance
    if likeness.alike:
        return gap, CautiousT(np.minimum(welch, pooled), gap.pooled_df, gap.size)
    # Half of skewness's effect on t is through its denominator, where like skews cancel.
    products = likeness.skewness_products[np.ix_(pair, pair)]
    shared = max(np.triu(products, 1).sum(), 0) / max(products.trace(), LEAST_VARIANCE)
    typical = likeness.skewness(pair, gap.size)
    skewness = np.maximum(typical, gap.skewness * products.any()) * (1 - shared)
    welch, pooled = (t2 * skew_shrinkage(np.sqrt(t2), skewness) ** 2 for t2 in (welch, pooled))
    weaker = _squared_score(pooled, gap.pooled_df) < _squared_score(welch, gap.welch_df)
    squared, df = np.where(weaker, [pooled, gap.pooled_df], [welch, gap.welch_df])
    return gap, CautiousT(squared, df, gap.size)


def _squared_score(squared_t: Array, df: Array) -> Array:
    """Nearly the squared normal value with the same tail."""
    return (df - 0.5) * np.log1p(squared_t / df)


def univariate_table(study: Study, likeness: Likeness) -> pd.DataFrame:
    """A test for each variable of one or two groups. Variables left out have empty rows."""
    if study.n_groups > 2:
        raise ValueError(
            "A table of differences needs two groups. Choose them with data.select(groups=[...])."
        )
    table = np.full((5, study.grouped.p), np.nan)
    for block in study.blocks():
        gap, cautious = cautious_t(study, likeness, block, tuple(range(study.n_groups)))
        error = np.sqrt(gap.welch_variance)
        t = gap.estimate / error
        tails = stdtr(gap.welch_df, -np.abs(t)), stdtr(cautious.df, -np.sqrt(cautious.squared))
        pvalues = 2 * np.maximum(*tails)
        table[:4, block.columns] = gap.estimate * block.scales, error * block.scales, t, pvalues
    table[4, study.columns] = benjamini_hochberg(table[3, study.columns])
    return pd.DataFrame(
        table.T,
        index=pd.Index(study.grouped.variables(), name="variable"),
        columns=["difference", "standard_error", "t", "pvalue", "adjusted_pvalue"],
    )
