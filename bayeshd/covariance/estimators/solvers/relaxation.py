"""Successive over-relaxation for the sweeps of a coordinate ascent."""

import math

SETTLING_SWEEPS = 3
MOST_MOMENTUM = 0.9


class Relaxation:
    """How far past its best value to move each column, from how slowly the sweeps converge.

    This is Young's optimal factor for a linear iteration, less 1. Entries on their bounds do not
    move, so near the solution the step stays feasible.
    """

    def __init__(self) -> None:
        self.momentum = 0.0
        self._changes: list[float] = []

    def observe(self, change: float) -> None:
        """Take in the squared length of a sweep's steps."""
        self._changes.append(change)
        if len(self._changes) < SETTLING_SWEEPS or not 0 < change < self._changes[-2]:
            return
        rate = math.sqrt(change / self._changes[-2])
        # At or past the best factor the rate is the momentum itself, and says nothing more.
        if rate > self.momentum**0.75:
            jacobi = min(1.0, (rate + self.momentum) ** 2 / (rate * (1 + self.momentum) ** 2))
            self.momentum = min(2 / (1 + math.sqrt(1 - jacobi)) - 1, MOST_MOMENTUM)
            self._changes.clear()
