"""The tail of the variables' statistics under other arrangements of the rows, pooled over them.

The t and F laws fail in the far tail for sparse or skewed variables in a small group, and among
thousands of variables the far tail is all that counts.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from bayeshd.core.gram import Array

# Scores are counted in bins of equal width in their square root, from the nominal 20% point on.
FIRST_TAIL = 0.2
BIN_WIDTH = 0.01
N_BINS = 4000
# Beyond the point that this many draws reach, the tail is extrapolated.
LEAST_COUNT = 10


@dataclass(frozen=True, eq=False)
class PooledNull:
    """Log tail shares at rising χ² scores. It starts at score 0, with share 1."""

    scores: Array
    logs: Array

    @classmethod
    def of(cls, tiles: Iterable[Array], q: int) -> "PooledNull":
        first, counts, total = float(chdtri(q, FIRST_TAIL)), np.zeros(N_BINS), 0
        for scores in tiles:
            roots = np.sqrt(scores[scores > first]) - first**0.5
            bins = np.minimum(roots / BIN_WIDTH, N_BINS - 1).astype(np.intp)
            counts += np.bincount(bins, minlength=N_BINS)
            total += scores.size
        reaching = np.cumsum(counts[::-1])[::-1]
        known = np.flatnonzero(reaching >= LEAST_COUNT)
        edges = (first**0.5 + BIN_WIDTH * known) ** 2
        return cls(edges, np.log(reaching[known] / max(total, 1)))

    def log_tail(self, scores: Array) -> Array:
        """Minus infinity where the draws say nothing."""
        if not len(self.scores):
            return np.full(len(scores), -np.inf)
        # A score is compared with the lower edge of its bin, so that its ties count.
        place = np.searchsorted(self.scores, scores, side="right") - 1
        logs = np.where(place < 0, -np.inf, self.logs[place])
        return np.where(place == len(self.scores) - 1, logs * scores / self.scores[-1], logs)
