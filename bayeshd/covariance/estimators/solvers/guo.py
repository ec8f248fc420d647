"""Guo's joint graphical lasso."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.covariance import linalg
from bayeshd.covariance.estimators.solvers.glasso_solver import solve_graphical_lasso
from bayeshd.covariance.estimators.solvers.solution import Solution

GUO_RIDGE = 0.1
GUO_FLOOR = 1e-10


def solve_guo(
    matrices: Sequence[Array],
    weights: Array,
    penalty: float,
    start: Solution | None,
    *,
    tol: float,
    max_iter: int,
) -> Solution:
    """Guo's square-root penalty, by weighted graphical lassos on its tangent.

    An edge that has left every group never returns, so each penalty starts from ridge inverses,
    and `start` only speeds up the first lassos.
    """
    precisions = [np.linalg.inv(m + GUO_RIDGE * np.diag(m.diagonal())) for m in matrices]
    floor = GUO_FLOOR * linalg.rescaled(np.ones(()), sum(m.diagonal() for m in matrices) ** -0.5)
    fits: list[Any] = start.state if start else [None] * len(matrices)
    sizes = sum(np.abs(precision + precision.T) / 2 for precision in precisions)
    objective, gain, first, n_iter = math.inf, 1.0, None, 0
    while gain > tol and n_iter < max_iter:
        slopes = penalty / (2 * np.sqrt(np.maximum(sizes, floor)))
        inner_tol = max(0.01 * min(gain, 1.0), 0.1 * tol)
        fits = [
            solve_graphical_lasso(matrix, slopes / weight, fit, tol=inner_tol, max_iter=max_iter)
            for matrix, weight, fit in zip(matrices, weights, fits, strict=True)
        ]
        precisions, first, n_iter = [fit.matrices[0] for fit in fits], first or fits, n_iter + 1
        sizes = sum(map(np.abs, precisions))
        roots = np.sqrt(sizes)
        losses = weights @ list(map(linalg.precision_loss, precisions, matrices))
        previous, objective = objective, float(losses + penalty * (roots.sum() - roots.trace()))
        gain = max(abs(previous - objective), inner_tol)
    converged = gain <= tol and all(fit.converged for fit in fits)
    return Solution(precisions, objective, None, n_iter, converged, first)
