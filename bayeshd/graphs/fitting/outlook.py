"""What a move can gain at most, so that the search need fit only the moves that could win.

Let Δ be Newton's step from the fitted K to a neighboring RCON model, and Σ the inverse of K. Then
W = Σ - ΣΔΣ solves that model's likelihood equations. If W is positive definite, duality makes
log det W + p a lower bound on its -log det K + tr(KS), which is exact to second order in Δ.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeshd.covariance.linalg import cholesky, log_determinant
from bayeshd.graphs.fitting.fit_result import GraphFit
from bayeshd.graphs.fitting.moves import Move
from bayeshd.graphs.structure.partitions import Array

# The bound takes the fit for exact. This share of a log-likelihood per row covers what it is not.
ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class Outlook:
    """A log-likelihood that a move cannot pass, and the precision matrix that it should be near."""

    ceiling: float = math.inf
    guess: Array | None = None


def outlooks(fit: GraphFit, moves: Sequence[Move]) -> list[Outlook]:
    """For a converged RCON fit with free means."""
    pattern = fit._family.pattern
    precision = pattern.matrices(fit._entries)[0]
    own = log_determinant(cholesky(precision))
    found = []
    with np.errstate(all="ignore"):
        changes, freed = _newton_steps(fit, moves)
    for move, change, extra in zip(moves, changes, freed, strict=True):
        step = pattern.matrices(change.take(pattern.colors)[None])[0]
        if move.frees is not None:
            step[move.frees] = step[move.frees[::-1]] = step[move.frees] + extra
        gain = own - log_determinant(cholesky(precision - step, overwrite=True))
        ceiling = fit.log_likelihood + fit.n * (gain / 2 + ROUNDING)
        found.append(Outlook(ceiling, precision + step) if math.isfinite(gain) else Outlook())
    return found


def _newton_steps(fit: GraphFit, moves: Sequence[Move]) -> tuple[Array, Array]:
    """Each move's change in the present colors, and any further change in the entry it frees."""
    pattern, covariance = fit._family.pattern, fit._covariances[0]
    theta, inverse_hessian = fit._estimates[0], fit._estimates[1] * (fit.n / 2)
    frees = np.array([move.frees is not None for move in moves])
    i, j = np.reshape([move.frees for move in moves if move.frees], (-1, 2)).astype(np.intp).T
    counts, (left, right) = 1.0 + (i != j), (covariance[i], covariance[j])
    products = left[:, pattern.rows] * right[:, pattern.columns]
    products += left[:, pattern.columns] * right[:, pattern.rows]
    # A row is a tie's contrast, or the Hessian between a freed entry and the colors.
    rows = np.zeros((len(moves), pattern.n_colors))
    rows[frees] = pattern.sums(products * pattern.weights) * counts[:, None] / 2
    for row, move in zip(rows, moves, strict=True):
        row[list(move.ties)] = (1, -1)[: len(move.ties)]
    directions = rows @ inverse_hessian
    squares = np.vecdot(rows, directions)
    lengths = rows @ theta / squares
    curvatures = counts**2 / 2 * (covariance[i, i] * covariance[j, j] + covariance[i, j] ** 2)
    slopes = counts * (fit._moments.covariance[i, j] - covariance[i, j])
    lengths[frees] = -slopes / (curvatures - squares[frees])
    return -lengths[:, None] * directions, lengths
