"""Permutation tests of equal composition, for the whole table and for each category."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayeshd.compare.counts.contrast import Contrast, Estimates, Units
from bayeshd.core.multiplicity import combine_statistics
from bayeshd.core.options import check_count
from bayeshd.core.parallel import parallel_map
from bayeshd.core.permutations import permutations
from bayeshd.core.resampling import MOST_RESAMPLES, Options, batch_size_for, upper_tail
from bayeshd.counts._dirichlet.table import Array, Codes, ratio

PARTS = (
    ("Welch-type ratio test", "F"),
    ("Sum test over categories", "z"),
    ("Maximum test over categories", "largest deviance"),
)
LEAST_SUPPORT = 3
MOST_STORED = 500_000_000
ARRAYS_PER_RESAMPLE = 16


def _studentise(estimates: Estimates, pooled: Array) -> tuple[Array, Array, Array]:
    """The Welch-type ratio, the standardised sum, and each category's deviance.

    The sum is centred on each group's own variance, so its null mean does not depend on them.
    """
    squared, support = (estimates.means[1] - estimates.means[0]) ** 2, estimates.support
    caution = estimates.caution
    expected = pooled * (1 / estimates.exposures).sum(axis=0)
    variance = np.maximum(estimates.variance.sum(axis=1), expected.sum(axis=1) / 1000)
    weights = (support / (support + LEAST_SUPPORT)) ** 2
    excess = np.vecdot(weights, ratio(squared / caution - estimates.variance, expected))
    total = excess / np.sqrt(2 * np.vecdot(weights, weights))
    return squared.sum(axis=1) / variance, total, estimates.deviance / caution


@dataclass(frozen=True, eq=False)
class Permuted:
    """The three `PARTS` and then, for a single contrast, each category's deviance."""

    observed: NDArray[np.floating]
    null: NDArray[np.floating]

    @classmethod
    def of(cls, units: Units, contrasts: Sequence[Contrast], options: Options) -> "Permuted":
        """Labels move only among the units that the contrasts use."""
        n, p = units.shares.shape
        check_count("n_resamples", options.n_resamples, most=min(MOST_RESAMPLES, MOST_STORED // p))
        used = np.unique(np.concatenate([contrast.rows for contrast in contrasts]))
        codes = units.codes[used]

        def statistic(labellings: Codes) -> NDArray[np.float32]:
            sums, largest = np.zeros((2, len(labellings))), np.zeros(len(labellings))
            for contrast in contrasts:
                members = (labellings == contrast.group)[:, np.searchsorted(used, contrast.rows)]
                welch, total, deviance = _studentise(contrast.estimate(members), contrast.pooled)
                sums += [welch, total]
                largest = np.maximum(largest, deviance.max(axis=1))
            each = [deviance] if len(contrasts) == 1 else []
            return np.column_stack([*sums / len(contrasts), largest, *each]).astype(np.float32)

        draw = permutations(codes, units.strata[used])
        batch_size = batch_size_for(n + ARRAYS_PER_RESAMPLE * p)
        return cls(statistic(codes[None])[0], options.resample(statistic, draw, batch_size))

    def headline(self) -> Array:
        """The combination of the `PARTS`, and then each of them. Row 0 is the observed data."""
        parts = np.vstack([self.observed[: len(PARTS)], self.null[:, : len(PARTS)]], dtype=float)
        return np.column_stack([combine_statistics(parts), parts])

    def category_pvalues(self, n_jobs: int | None = 1) -> Array:
        """Each category's p-value, plain and by Westfall and Young's step-down maximum."""
        order = np.argsort(self.observed[len(PARTS) :])
        observed = self.observed[len(PARTS) + order]

        def reached(block: NDArray) -> Array:
            deviances = block[:, len(PARTS) + order]
            nulls = deviances, np.maximum.accumulate(deviances, axis=1)
            return np.rint([upper_tail(observed, null) * (len(null) + 1) - 1 for null in nulls])

        size = batch_size_for(len(order), most=4096)
        blocks = np.split(self.null, range(size, len(self.null), size))
        counts = np.sum(parallel_map(reached, blocks, n_jobs=n_jobs), axis=0)
        counts[1] = np.maximum.accumulate(counts[1, ::-1])[::-1]
        return (counts[:, np.argsort(order)] + 1) / (len(self.null) + 1)
