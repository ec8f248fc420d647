"""Checks of whether the groups are alike apart from their means."""

from dataclasses import dataclass

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.core.multiplicity import combine_statistics
from bayeshd.core.permutations import Codes, indicators
from bayeshd.core.resampling import batch_size_for, resample, upper_tail
from bayeshd.means._columns import LEAST_VARIANCE, moments
from bayeshd.means._skewness import LEAST_ROWS_FOR_SKEW, skewness_products, skewnesses
from bayeshd.means._study import Study
from bayeshd.results import TestResult

# A false alarm costs power, and a difference too small to raise one does the combined test no harm.
ALARM_LEVEL = 0.02
N_CHECK_RESAMPLES = 199


@dataclass(frozen=True, eq=False)
class Likeness:
    """The outcome of the checks. They use fixed seeds, so it depends on the data alone."""

    spread: TestResult | None
    sizes: tuple[int, ...]
    skewness_products: Array
    reason: str

    @property
    def alike(self) -> bool:
        """Whether relabelling the rows can be trusted."""
        return not self.reason

    @property
    def notes(self) -> tuple[str, ...]:
        caution = (
            f"{self.reason}, which can mimic a difference in means. The results therefore use "
            "forms that allow for this, at some cost in power."
        )
        return () if self.alike else (caution,)

    @property
    def relative_variances(self) -> Array:
        """Each group's typical variance, up to a common factor."""
        if self.spread is None:
            return np.ones(1)
        return np.square(list(self.spread.details["sd_ratios"].values()))

    def skewness(self, pair: tuple[int, ...], size: Array | float) -> Array:
        """The typical skewness of the pair's difference in means, at the effective `size`."""
        n, variances = np.take(self.sizes, pair), self.relative_variances[list(pair)]
        shares = variances / n / np.sum(variances / n)
        weights = shares**1.5 / np.sqrt(n) * [1, -1][: len(pair)]
        square = weights @ self.skewness_products[np.ix_(pair, pair)] @ weights
        return np.sqrt(square / np.sum(1 / n) / size)


def check_likeness(study: Study) -> Likeness:
    sizes, products = study.grouped.sizes, skewness_products(study)
    skewed = bool(products.any())
    if study.n_groups == 1:
        few = study.grouped.n < LEAST_ROWS_FOR_SKEW
        reason = "So few rows cannot rule out skewness" if few else "The variables are skewed"
        return Likeness(None, sizes, products, reason if skewed else "")

    def statistics(codes: Codes) -> Array:
        return _shape_statistics(study, codes, skewed)

    null = resample(
        statistics,
        study.relabellings,
        n_resamples=N_CHECK_RESAMPLES,
        rng=0,
        batch_size=batch_size_for(study.grouped.n * study.n_groups, most=50),
    )
    table = np.vstack([statistics(study.observed_labels), null])
    shares, shapes, gaps = table[:, :-3], table[:, -3:-1], table[:, -1]
    spread = _spread_test(study, shares)
    reason = "The groups' spreads differ" if spread.pvalue <= ALARM_LEVEL else ""
    if study.has_missing and upper_tail(gaps[0], gaps[1:]) <= ALARM_LEVEL:
        reason = "The groups differ in which cells are missing"
    if skewed and not reason:
        combined = combine_statistics(shapes)
        if upper_tail(combined[0], combined[1:]) <= ALARM_LEVEL:
            reason = "The variables are skewed, and their shapes differ between the groups"
    return Likeness(spread, sizes, products, reason)


def _shape_statistics(study: Study, codes: Codes, skewed: bool) -> Array:
    """Each group's mean share of a column's variance; then how unequal three things are.

    Those are the shares, the skews and the rates of missing cells.
    """
    members = indicators(codes, study.n_groups)
    totals = np.zeros((study.n_groups + 3, len(codes)))
    for block in study.blocks():
        groups = moments(block, members)
        variances = groups.variances
        shares = variances / variances.sum(axis=0)
        totals[:-3] += shares.sum(axis=2)
        if skewed:
            skews = skewnesses(block, members, groups)
            skews -= skews.mean(axis=0)
            totals[-3] += np.einsum("gbj,gbj->b", shares, shares)
            totals[-2] += np.einsum("gbj,gbj->b", skews, skews)
        if block.observed is not None:
            totals[-1] += np.sum(groups.counts**2 / members.sum(axis=2, keepdims=True), axis=(0, 2))
    return totals.T / len(study.columns)


def _spread_test(study: Study, shares: Array) -> TestResult:
    gaps = np.sqrt((shares - shares.mean(axis=0)) ** 2 @ study.grouped.sizes / study.grouped.n)
    ratios = _typical_sd_ratios(study)
    return TestResult(
        method="Check of equal spread",
        statistic=gaps[0],
        statistic_name="gap in variance share",
        pvalue=float(upper_tail(gaps[0], gaps[1:])),
        calibration=study.relabelling_name,
        null_distribution=gaps[1:],
        null_hypothesis="the groups have the same spread",
        alternative="the groups' spreads differ",
        shape=study.shape,
        details={"sd_ratios": dict(zip(study.grouped.labels, ratios.tolist(), strict=True))},
    )


def _typical_sd_ratios(study: Study) -> Array:
    """The median over columns of each group's SD over the first's, corrected for group size."""
    members, logs = indicators(study.observed_labels, study.n_groups), []
    for block in study.blocks():
        groups = moments(block, members)
        median_of_chi_squared = (1 - 2 / (9 * (groups.counts - 1))) ** 3
        varies = (groups.variances[:, 0] > LEAST_VARIANCE).all(axis=0)
        logs.append(np.log(groups.variances / median_of_chi_squared)[:, 0, varies])
    table = np.hstack(logs)
    return np.exp(np.median(table - table[0], axis=1) / 2) if table.size else np.ones(len(table))
