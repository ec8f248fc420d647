"""What a solver returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayeshd.core.gram import Array


class InfeasiblePenaltyError(ValueError):
    """The problem has no solution at this penalty, nor at any smaller one."""


@dataclass(frozen=True, eq=False)
class Solution:
    """One estimate per matrix, and in `state` whatever the solver needs for a warm start."""

    matrices: Sequence[Array]
    objective: float | None = None
    duality_gap: float | None = None
    n_iter: int = 0
    converged: bool = True
    state: Any = None
    log_determinants: Any = None
