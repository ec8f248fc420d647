"""The headline of `compare_counts`: do the mean shares depend on the tested term?"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeshd.compare.counts.evidence import weigh_shares
from bayeshd.compare.counts.statistics import PARTS, ShareStatistics
from bayeshd.core.gram import Array
from bayeshd.core.multiplicity import combine_statistics
from bayeshd.core.resampling import Options
from bayeshd.counts.responses import CountResponse, CountStudy
from bayeshd.design import Design, Scheme
from bayeshd.design.algebra import without
from bayeshd.linear.headline import resampled_result
from bayeshd.results import BayesFactor, TestResult


@dataclass(frozen=True, eq=False)
class ShareQuestion:
    """A table's shares and totals, ready to be asked about any design on its rows."""

    shares: Any
    totals: Array
    options: Options
    prior_scale: float

    def ask(self, design: Design) -> tuple[TestResult, BayesFactor, float]:
        """The test, the Bayes factor and the share of the variance that is explained."""
        constant = design.units.reduce(np.ones((design.rows.n, 1)))
        if np.abs(without(design.units.nuisance, constant)).max() > 1e-6:
            raise ValueError(
                "Shares are never zero on average, so compare_counts needs an intercept that is "
                "not tested. Remove '0 +' or '- 1' from the formula, or test a difference."
            )
        study = CountStudy(
            design, CountResponse((self.shares,)), *design.clauses("mean composition")
        )
        statistics = ShareStatistics(design, self.shares, self.totals)
        # Random numbers follow the rows' contents, not their positions.
        lengths = statistics.lengths(design.units.nuisance, statistics.weights[0])
        order = np.lexsort(np.round([design.units.room, lengths / (lengths.max() or 1)], 9))
        scheme = replace(design.scheme, order=order)
        test = self._test(study, statistics, scheme)
        if design.scheme.is_too_coarse:
            note = (
                "With so few units no rearrangement of them could reach the 5% level, so the "
                "p-value comes from rotations, which assume Gaussian rows. From "
                f"{test.source}, {test.pvalue_text()}."
            )
            rotated = self._test(study, statistics, replace(scheme, kind="rotations"))
            details = {**rotated.details, "enumerated p-value": test.pvalue}
            test = replace(rotated, notes=(note,), details=details)
        return test, weigh_shares(study, statistics, self.prior_scale), statistics.r_squared

    def _test(self, study: CountStudy, statistics: ShareStatistics, scheme: Scheme) -> TestResult:
        def result(values: Array, method: str, name: str, **fields: Any) -> TestResult:
            return resampled_result(study, scheme, self.options, values, method, name, **fields)

        columns, is_plain = (
            statistics.resampled(scheme, self.options),
            study.design.scheme.is_too_coarse,
        )
        parts = {
            part: result(values, f"Test for {part}", "sum of squares" if is_plain else PARTS[part])
            for part, values in columns.items()
        }
        combined = combine_statistics(np.column_stack(list(columns.values())))
        return result(
            combined, "Combined test of shares", "combined score", details={"parts": parts}
        )
