"""The four statistics behind `compare_covariances`, each for one way in which matrices differ."""

import numpy as np

from bayeshd.compare.covariances.design import Design
from bayeshd.compare.covariances.pairs import EntryScan, Indices, candidate_pairs
from bayeshd.core.gram import Array
from bayeshd.core.permutations import indicators
from bayeshd.core.resampling import batch_size_for
from bayeshd.core.traces import GroupTraces
from bayeshd.covariance.checks import pooled_deviations
from bayeshd.covariance.tests.alignment import FEW_ROWS
from bayeshd.covariance.tests.equality import syk_statistic
from bayeshd.design.algebra import centre_within

WIDESPREAD, SPREAD, VARIANCES, PAIRS = (
    "widespread",
    "overall spread",
    "a few variances",
    "a few correlations",
)
MOST_LABELLINGS = 256


class Differences:
    """The aligned rows, with every column scaled to unit length over all groups together."""

    def __init__(self, design: Design, max_pairs: int) -> None:
        self.grouped = grouped = design.grouped
        self.residuals, self.residual_dfs = design.residuals()
        _require_variation(design, self.residuals)
        self.dfs, rows = np.array(grouped.sizes) - 1, design.exchangeable()
        pairs = candidate_pairs(rows, max_pairs)
        self._gram, self.scan = design.gram(rows), EntryScan(rows, *pairs)
        self._scans = [self.scan]
        if grouped.n <= FEW_ROWS:
            self._scans.append(EntryScan(design.exchangeable(by_median=False), *pairs))
        lengths = self._gram.diagonal
        blocks = np.zeros(grouped.n, np.intp) if design.blocks is None else design.blocks
        within = centre_within(blocks, lengths[:, None])[:, 0]
        # Blocks that vary more may hold more of one group, whatever the labelling.
        expected = np.bincount(grouped.codes, lengths - within)[:, None] / (self.dfs[:, None] + 1)
        self._expected_excess = expected - self.dfs @ expected / self.dfs.sum()
        self._length_variance = max(within.var(ddof=1), (1e-6 * lengths.mean()) ** 2)
        self.names = (WIDESPREAD, SPREAD, VARIANCES, PAIRS)[: 4 if grouped.p > 1 else 3]
        cells = max(4 * len(grouped.arrays) * grouped.n, 2 * grouped.p)
        self.batch_size = batch_size_for(cells, MOST_LABELLINGS)

    def sides(self, codes: Indices) -> list[Array]:
        """Each group as `members`, to be set against the rest. Of two groups, one is enough."""
        members = indicators(np.atleast_2d(codes), len(self.grouped.arrays))
        return [side.T.copy() for side in members[: 1 if len(members) == 2 else None]]

    def observed(self) -> Array:
        return self._statistics(self.grouped.codes[None], [self.scan])[0]

    def permuted(self, codes: Indices) -> Array:
        """Labellings by statistics, in the order of `names`."""
        return self._statistics(codes, self._scans)

    def _statistics(self, codes: Indices, scans: list[EntryScan]) -> Array:
        traces, sides = GroupTraces(self._gram, codes, len(self.dfs)), self.sides(codes)
        excess = traces.trace - traces.pooled_trace - self._expected_excess
        columns = [
            np.nan_to_num(syk_statistic(traces)),
            self.dfs @ excess**2 / self._length_variance,
            np.max([self.scan.variances(side).max(axis=0) for side in sides], axis=0),
        ]
        if PAIRS in self.names:
            columns.append(np.max([scan.correlations(s) for scan in scans for s in sides], axis=0))
        return np.column_stack(columns)


def _require_variation(design: Design, residuals: Array) -> None:
    grouped = design.grouped
    deviations = pooled_deviations(grouped, "compare_covariances")
    if (flat := np.flatnonzero(residuals.std(axis=0) < 1e-12 * deviations)).size:
        raise ValueError(
            f"Variable {grouped.variables(flat)[0]!r} is constant within each group of each "
            "stratum, so it has no variance to compare. Drop it."
        )
