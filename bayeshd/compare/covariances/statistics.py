"""The four statistics behind `compare_covariances`, each for one way in which matrices differ."""

import numpy as np

from bayeshd.compare.covariances.pairs import EntryScan, Indices
from bayeshd.core.gram import Array, Gram
from bayeshd.core.permutations import indicators
from bayeshd.core.resampling import batch_size_for
from bayeshd.core.traces import GroupTraces
from bayeshd.covariance._alignment import aligned_blocks, untied
from bayeshd.covariance._checks import pooled_deviations
from bayeshd.covariance._equality import syk_statistic
from bayeshd.data import Grouped

WIDESPREAD, SPREAD, VARIANCES, PAIRS = (
    "widespread",
    "overall spread",
    "a few variances",
    "a few correlations",
)
MOST_LABELLINGS = 256


class Differences:
    """The aligned rows, with every column scaled to unit length over all groups together."""

    def __init__(self, grouped: Grouped, max_pairs: int) -> None:
        pooled_deviations(grouped, "compare_covariances")
        self.grouped, self.dfs = grouped, np.array(grouped.sizes) - 1
        rows = np.hstack(list(aligned_blocks(grouped.arrays)))
        rows /= np.linalg.norm(rows, axis=0)
        self._gram, self.scan = untied(Gram([rows]), grouped.codes), EntryScan(rows, max_pairs)
        lengths = self._gram.diagonal
        self._length_variance = max(lengths.var(ddof=1), (1e-6 * lengths.mean()) ** 2)
        self.names = (WIDESPREAD, SPREAD, VARIANCES, PAIRS)[: 4 if grouped.p > 1 else 3]
        cells = max(4 * len(grouped.arrays) * grouped.n, 2 * grouped.p)
        self.batch_size = batch_size_for(cells, MOST_LABELLINGS)

    def sides(self, codes: Indices) -> list[Array]:
        """Each group as `members`, to be set against the rest. Of two groups, one is enough."""
        members = indicators(np.atleast_2d(codes), len(self.grouped.arrays))
        return [side.T.copy() for side in members[: 1 if len(members) == 2 else None]]

    def __call__(self, codes: Indices) -> Array:
        """Labellings by statistics, in the order of `names`."""
        traces, sides = GroupTraces(self._gram, codes, len(self.dfs)), self.sides(codes)
        columns = [
            np.nan_to_num(syk_statistic(traces)),
            self.dfs @ (traces.trace - traces.pooled_trace) ** 2 / self._length_variance,
            np.max([self.scan.variances(side).max(axis=0) for side in sides], axis=0),
        ]
        if PAIRS in self.names:
            columns.append(np.max([self.scan.correlations(side) for side in sides], axis=0))
        return np.column_stack(columns)
