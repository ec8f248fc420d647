"""Permutation tests of equal composition, for the whole table and for each category."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayeshd.compare.counts.contrast import Contrast, Estimates, Units
from bayeshd.core.multiplicity import combine_statistics
from bayeshd.core.options import check_count
from bayeshd.core.permutations import permutations
from bayeshd.core.resampling import MOST_RESAMPLES, batch_size_for, resample, upper_tail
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


@dataclass(frozen=True)
class Permuter:
    """Runs the permutations of one call."""

    units: Units
    n_resamples: int
    seed: int
    n_jobs: int | None
    progressbar: bool

    def __post_init__(self) -> None:
        most = min(MOST_RESAMPLES, MOST_STORED // self.units.shares.shape[1])
        check_count("n_resamples", self.n_resamples, most=most)

    def statistics(self, contrasts: Sequence[Contrast]) -> NDArray[np.floating]:
        """The three `PARTS` and then, for a single contrast, each category's deviance.

        Row 0 is the observed data. Labels move only among the units that the contrasts use.
        """
        used = np.unique(np.concatenate([contrast.rows for contrast in contrasts]))
        codes = self.units.codes[used]

        def statistic(labellings: Codes) -> NDArray[np.float32]:
            sums, largest = np.zeros((2, len(labellings))), np.zeros(len(labellings))
            for contrast in contrasts:
                members = labellings[:, np.searchsorted(used, contrast.rows)] == contrast.group
                welch, total, deviance = _studentise(contrast.estimate(members), contrast.pooled)
                sums += [welch, total]
                largest = np.maximum(largest, deviance.max(axis=1))
            each = [deviance] if len(contrasts) == 1 else []
            return np.column_stack([*sums / len(contrasts), largest, *each]).astype(np.float32)

        n, p = self.units.shares.shape
        null = resample(
            statistic,
            permutations(codes, self.units.strata[used]),
            n_resamples=self.n_resamples,
            rng=self.seed,
            batch_size=batch_size_for(n + ARRAYS_PER_RESAMPLE * p),
            n_jobs=self.n_jobs,
            progressbar=self.progressbar,
        )
        return np.vstack([statistic(codes[None]), null])


def headline_statistics(statistics: NDArray[np.floating]) -> Array:
    """The combination of the `PARTS`, and then each of them."""
    parts = statistics[:, : len(PARTS)].astype(float)
    return np.column_stack([combine_statistics(parts), parts])


def category_pvalues(statistics: NDArray) -> tuple[Array, Array]:
    """Each category's p-value, plain and by Westfall and Young's step-down maximum."""
    deviances = statistics[:, len(PARTS) :]
    order = np.argsort(deviances[0])
    maxima = deviances[1:, order]
    np.maximum.accumulate(maxima, axis=1, out=maxima)
    adjusted = np.empty(len(order))
    adjusted[order[::-1]] = np.maximum.accumulate(upper_tail(deviances[0, order], maxima)[::-1])
    return upper_tail(deviances[0], deviances[1:]), adjusted
