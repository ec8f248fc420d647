"""Newton's method on a stack of likelihoods at once: several starts, or many resamples."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayeshd.graphs.fitting.likelihood import Objective, Point
from bayeshd.graphs.structure.partitions import Array

MAX_ITER = 500
TOLERANCE = 1e-9
# The Hessian's condition number is the square of K's, so beyond this it is singular in doubles.
MOST_INFLATION = 1e8
MOST_HALVINGS = 60
QUADRATIC_REGION = 1e-5


class Solution(NamedTuple):
    """Where each search ended. The value is -inf where the likelihood grew without a maximum."""

    theta: Array
    value: Array
    converged: NDArray[np.bool_]
    iterations: int


def minimise(
    objective: Objective, start: Array, max_iter: int = MAX_ITER, tol: float = TOLERANCE
) -> Solution:
    """Stop each search when its squared Newton decrement, which has no units, is below `tol`."""
    theta, value = np.empty(start.shape), np.empty(len(start))
    converged, active = np.zeros(len(start), dtype=bool), np.arange(len(start))
    with np.errstate(all="ignore"):
        point = objective.at(start)
        for iteration in range(1, max_iter + 1):
            gradient, step = objective.newton_step(point)
            decrement = -np.vecdot(gradient, step)
            bounded = (inflation(point).max(axis=1) < MOST_INFLATION) & (decrement >= 0)
            going = bounded & (decrement >= tol) & (iteration < max_iter)
            if not going.all():
                done = bounded & (decrement < tol)
                converged[active] = done
                theta[active] = np.where(done[:, None], point.theta + step, point.theta)
                value[active] = np.where(bounded, point.value - done * decrement / 2, -np.inf)
                if not going.any():
                    break
                objective, point = objective.take(going), point.take(going)
                active, step, decrement = active[going], step[going], decrement[going]
            point = _line_search(objective, point, step, decrement)
    return Solution(theta, value, converged, iteration)


def inflation(point: Point) -> Array:
    """Each variable's variance over its variance given the others."""
    variances = point.covariances.diagonal(axis1=1, axis2=2)
    return variances * point.precision[:, : variances.shape[1]]


def _line_search(objective: Objective, point: Point, step: Array, decrement: Array) -> Point:
    # Close to the minimum the full step is right, and rounding could hide what it gains.
    gain = np.where(decrement < QUADRATIC_REGION, -np.inf, 0.1 * decrement)
    result = objective.at(point.theta + step)
    rows, length = np.flatnonzero(~(result.value <= point.value - gain)), 1.0
    for _ in range(MOST_HALVINGS):
        if not len(rows):
            break
        length /= 2
        trial = objective.take(rows).at(point.theta[rows] + length * step[rows])
        for whole, part in zip(result, trial, strict=True):
            if whole is not objective.scatter and whole is not objective.gaps:
                whole[rows] = part
        rows = rows[~(trial.value <= point.value[rows] - length * gain[rows])]
    return result
