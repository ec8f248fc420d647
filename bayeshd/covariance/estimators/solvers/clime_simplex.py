"""One column of CLIME by the parametric simplex method.

The column minimises |b|₁ subject to |e - Sb| ≤ λ, and its dual maximises e'y - λ|y|₁ subject to
|Sy| ≤ 1. At λ = 1 both are zero. As λ falls, b moves linearly between pivots. A basis is the
support of b and an equal number of tight constraints, and `inverse` inverts S[tight, support].
"""

from dataclasses import dataclass, field

import numpy as np

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array
from bayeshd.covariance.estimators.solvers.lasso import FAST, Indices, times

SOLVED, PAUSED, INFEASIBLE = range(3)
SUPPORT, TIGHT = range(2)
WORK_PER_CALL = 2**27
NEGLIGIBLE = 1e-9


@dataclass(eq=False)
class Basis:
    """Row SUPPORT of `members` and `signs` describes b, and row TIGHT describes y."""

    penalty: float = 1.0
    size: int = 0
    members: Indices = field(default_factory=lambda: np.zeros((2, 16), np.intp))
    signs: Array = field(default_factory=lambda: np.zeros((2, 16)))
    inverse: Array = field(default_factory=lambda: np.zeros((16, 16)))

    def with_room(self, extra: int) -> "Basis":
        """A copy that can hold `extra` more members."""
        room = len(self.inverse) + extra
        other = Basis(
            self.penalty, self.size, np.zeros((2, room), np.intp), np.zeros((2, room)), np.eye(room)
        )
        k = self.size
        other.members[:, :k], other.signs[:, :k] = self.members[:, :k], self.signs[:, :k]
        other.inverse[:k, :k] = self.inverse[:k, :k]
        return other


def follow_path(
    matrix: Array, column: int, penalty: float, start: Basis | None
) -> tuple[int, Basis, Array, Array]:
    """The status, basis, b and y at `penalty`, or at the least feasible one above it.

    PAUSED means that ties made the method cycle.
    """
    p, status, pivots = len(matrix), PAUSED, 0
    basis = Basis() if start is None or start.penalty < penalty else start.with_room(0)
    primal, dual = np.zeros(p), np.zeros(p)
    while status == PAUSED and pivots < 100 * (p + 10):
        if basis.size == len(basis.inverse):
            basis = basis.with_room(basis.size)
        budget = max(1, min(10 * p, WORK_PER_CALL // (p * len(basis.inverse))))
        status, basis.penalty, basis.size, done = _pivot_until(
            matrix, column, penalty, basis.penalty, basis.size, basis.members, basis.signs,
            basis.inverse, budget, primal, dual,
        )  # fmt: skip
        pivots += done
    return status, basis, primal, dual


@jit(fastmath=FAST, error_model="numpy")
def _pivot_until(
    matrix: Array,
    column: int,
    goal: float,
    penalty: float,
    k: int,
    members: Indices,
    signs: Array,
    inverse: Array,
    budget: int,
    primal: Array,
    dual: Array,
) -> tuple[int, float, int, int]:
    """Lower the penalty toward `goal`; returns the status, penalty, size and pivots made."""
    for pivots in range(budget):
        if k == len(inverse):
            return PAUSED, penalty, k, pivots
        support, tight = members[SUPPORT, :k], members[TIGHT, :k]
        b_rate, b, y = times(inverse, signs[TIGHT, :k]), np.empty(k), np.zeros(k)
        for a in range(k):
            b[a] = -penalty * b_rate[a]
            for c in range(k):
                b[a] += inverse[a, c] * (tight[c] == column)
                y[c] += inverse[a, c] * signs[SUPPORT, a]
        residual = -_combine(matrix, support, b)
        residual[column] += 1
        residual_rate = -_combine(matrix, support, b_rate)
        for i in tight:
            residual_rate[i] = np.nan
        fall, leaving, row, side = _first_event(
            b, b_rate, signs[SUPPORT], residual, residual_rate, penalty, 1.0
        )
        if fall >= penalty - goal:
            for a in range(k):
                primal[support[a]], dual[tight[a]] = b[a] + (penalty - goal) * b_rate[a], y[a]
            return SOLVED, goal, k, pivots
        penalty -= fall
        k = _exchange(matrix, k, members, signs, inverse, y, leaving, row, side)
        if k < 0:
            return INFEASIBLE, penalty, 0, pivots
    return PAUSED, penalty, k, budget


@jit(fastmath=FAST, error_model="numpy")
def _exchange(
    matrix: Array,
    k: int,
    members: Indices,
    signs: Array,
    inverse: Array,
    y: Array,
    leaving: int,
    row: int,
    side: float,
) -> int:
    """Pivot after coefficient `leaving` vanished or `row` became tight; -1 if y is unbounded."""
    support, tight = members[SUPPORT, :k], members[TIGHT, :k]
    across = np.zeros(k)
    for a in range(k):
        weight = matrix[row, support[a]] if leaving < 0 else 1.0 * (a == leaving)
        for c in range(k):
            across[c] += weight * inverse[a, c]
    sign = side if leaving < 0 else signs[SUPPORT, leaving]
    y_rate = across * -sign
    rate, magnitude = _combine(matrix, tight, y_rate), 0.0
    for c in range(k):
        magnitude += abs(y_rate[c]) * np.sqrt(matrix[tight[c], tight[c]])
    if leaving < 0:
        magnitude += np.sqrt(matrix[row, row])
        for i in range(len(rate)):
            rate[i] += side * matrix[row, i]
    for i in range(len(rate)):
        if abs(rate[i]) < NEGLIGIBLE * magnitude * np.sqrt(matrix[i, i]):
            rate[i] = 0.0
    for c in range(k):
        if abs(y_rate[c]) * np.sqrt(matrix[tight[c], tight[c]]) < NEGLIGIBLE * magnitude:
            y_rate[c] = 0.0
    for a in range(k):
        if a != leaving:
            rate[support[a]] = np.nan
    step, freed, entering, entering_sign = _first_event(
        y, y_rate, signs[TIGHT], _combine(matrix, tight, y), rate, 1.0, 0.0
    )
    if step == np.inf:
        return -1
    # Border the basis, so that each of the four kinds of pivot is one elimination.
    down, pivot = np.zeros(k), 0.0
    if freed >= 0:
        for a in range(k):
            down[a] = inverse[a, freed]
        pivot = across[freed]
    else:
        entries = np.empty(k)
        for c in range(k):
            entries[c] = matrix[entering, tight[c]]
            pivot += across[c] * entries[c]
        down = times(inverse, entries)
        pivot -= matrix[row, entering] if leaving < 0 else 0.0
    for a in range(k):
        for c in range(k):
            inverse[a, c] -= down[a] / pivot * across[c]
    new_row, new_column = k if leaving < 0 else leaving, k if freed < 0 else freed
    if freed < 0:
        members[SUPPORT, new_row], signs[SUPPORT, new_row] = entering, entering_sign
        for c in range(k):
            inverse[new_row, c] = across[c] / pivot
    if leaving < 0:
        members[TIGHT, new_column], signs[TIGHT, new_column] = row, side
        for a in range(k):
            inverse[a, new_column] = down[a] / pivot
    if leaving < 0 and freed < 0:
        inverse[k, k] = -1 / pivot
        return k + 1
    if leaving < 0 or freed < 0:
        return k
    k -= 1
    members[SUPPORT, leaving], signs[SUPPORT, leaving] = members[SUPPORT, k], signs[SUPPORT, k]
    members[TIGHT, freed], signs[TIGHT, freed] = members[TIGHT, k], signs[TIGHT, k]
    for c in range(k + 1):
        inverse[leaving, c] = inverse[k, c]
    for a in range(k):
        inverse[a, freed] = inverse[a, k]
    return k


@jit(error_model="numpy")
def _first_event(
    x: Array, x_rate: Array, signs: Array, z: Array, z_rate: Array, bound: float, closing: float
) -> tuple[float, int, int, float]:
    """When an entry of x first reaches zero, or one of z a bound that closes at this rate.

    Returns the time, the entry of x or -1, the entry of z or -1, and the side of the bound.
    Entries of z with a NaN rate are passed over.
    """
    time, vanishing, reaching, side = np.inf, -1, -1, 0.0
    for a in range(len(x)):
        speed, distance = -signs[a] * x_rate[a], max(signs[a] * x[a], 0.0)
        if speed > 0 and distance < time * speed:
            time, vanishing = distance / speed, a
    for i in range(len(z)):
        for sign in (1.0, -1.0):
            speed, distance = sign * z_rate[i] + closing, max(bound - sign * z[i], 0.0)
            if distance < time * speed and speed > NEGLIGIBLE * closing:
                time, vanishing, reaching, side = distance / speed, -1, i, sign
    return time, vanishing, reaching, side


@jit(fastmath=FAST)
def _combine(matrix: Array, rows: Indices, weights: Array) -> Array:
    result = np.zeros(len(matrix))
    for a in range(len(rows)):
        row, weight = matrix[rows[a]], weights[a]
        for i in range(len(result)):
            result[i] += weight * row[i]
    return result
