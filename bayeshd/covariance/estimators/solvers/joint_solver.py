"""Solvers for the joint graphical lassos."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.covariance import linalg
from bayeshd.covariance.estimators.solvers.anderson import Anderson
from bayeshd.covariance.estimators.solvers.blocks import independent_blocks, place, submatrix
from bayeshd.covariance.estimators.solvers.glasso_solver import solve_graphical_lasso
from bayeshd.covariance.estimators.solvers.joint_penalties import JointPenalty, shrink
from bayeshd.covariance.estimators.solvers.lasso import Indices
from bayeshd.covariance.estimators.solvers.solution import Solution

FIRST_STAGE = 6
GROWTH = 3
STEP = 0.5
RELAXATION = 1.6
GUO_RIDGE = 0.1
GUO_FLOOR = 1e-10


def solve_convex(
    matrices: Sequence[Array],
    weights: Array,
    penalty: JointPenalty,
    start: Solution | None,
    *,
    tol: float,
    max_iter: int,
) -> Solution:
    """The fused or group graphical lasso, to a duality gap of `tol`."""
    p, samples = len(matrices[0]), np.stack(matrices)
    # Variables are linked exactly where the penalty cannot absorb the gradient at zero.
    precisions, duals = np.empty_like(samples), np.zeros_like(samples)
    shrink(samples * weights[:, None, None], np.ones(p), penalty, precisions)
    blocks = independent_blocks(precisions.any(axis=0))
    precisions[:] = 0.0
    objective, gap, n_iter = 0.0, 0.0, 0
    for block in blocks:
        part = _blocks_of(samples, block)
        if start is None:
            point, dual = _empty_graph(part, weights, penalty)
        else:
            point, dual = _blocks_of(start.matrices, block), _blocks_of(start.state, block)
        fit = _split(part, weights, penalty, point, dual, tol * len(block) / p, max_iter)
        for g in range(len(weights)):
            place(precisions[g], block, fit.matrices[g])
            place(duals[g], block, fit.state[g])
        objective, gap = objective + (fit.objective or 0.0), gap + (fit.duality_gap or 0.0)
        n_iter = max(n_iter, fit.n_iter)
    return Solution(list(precisions), objective, max(gap, 0.0), n_iter, gap <= tol, duals)


def _blocks_of(matrices: Iterable[Array], block: Indices) -> Array:
    return np.stack([submatrix(matrix, block) for matrix in matrices])


def _empty_graph(samples: Array, weights: Array, penalty: JointPenalty) -> tuple[Array, Array]:
    """Diagonal precision matrices, and the feasible dual point nearest to their gradient."""
    identity = np.eye(samples.shape[1])
    dual, excess = weights[:, None, None] * (identity - 1) * samples, np.empty_like(samples)
    shrink(dual, np.ones(len(identity)), penalty, excess)
    return identity / np.einsum("gii->gi", samples)[:, None], dual - excess


def _split(
    samples: Array,
    weights: Array,
    penalty: JointPenalty,
    point: Array,
    dual: Array,
    tol: float,
    max_iter: int,
) -> Solution:
    """Douglas-Rachford splitting (ADMM) with Anderson acceleration.

    It runs in stages of growing length. Each rescales the variables so that the precision
    matrices have diagonals near 1, which lets one step size suit any units and penalty.
    """
    w, done, length = weights[:, None, None], 0, FIRST_STAGE
    dense, step, gap_per_residual = point, STEP / weights.mean(), 1.0
    while True:
        sizes = np.exp(np.log(np.einsum("gii->gi", dense)).mean(axis=0))
        units = np.outer(sizes**0.5, sizes**0.5)
        pull, scales = step * w * samples * units, np.sqrt(step * sizes)
        z = point / units + step * dual * units
        sparse, accelerator = np.empty_like(z), Anderson(z.size)
        for left in range(min(length, max_iter - done), 0, -1):
            charge = shrink(z, scales, penalty, sparse) / step
            dense = _likelihood_prox(2 * sparse - z - pull, step * weights)
            residual, done = dense - sparse, done + 1
            distance = float(np.vdot(residual, residual)) / step**2
            if left == 1 or distance * gap_per_residual <= tol:
                # (z - sparse)/step is a subgradient of the penalty, and so a feasible dual point.
                point, dual = sparse * units, (z - sparse) / (step * units)
                objective = charge + weights @ list(map(linalg.precision_loss, point, samples))
                gap = objective - _dual_value(samples + dual / w, weights)
                if gap <= tol or done == max_iter:
                    # Cut short, the sparse iterate may be indefinite. The dense one never is.
                    point = point if np.isfinite(objective) else dense * units
                    return Solution(list(point), objective, gap, done, state=dual)
                gap_per_residual = min(0.5 * gap / max(distance, 1e-300), 10 * gap_per_residual)
            z = accelerator.next_point(z, RELAXATION * residual)
        dense, length = dense * units, GROWTH * length


def _likelihood_prox(centres: Array, steps: Array) -> Array:
    """For each group, the Ω that minimises |Ω - centre|²/2 - step log det Ω."""
    values, vectors = np.linalg.eigh(centres)
    larger = (np.abs(values) + np.sqrt(values**2 + 4 * steps[:, None])) / 2
    vectors *= np.sqrt(np.where(values > 0, larger, steps[:, None] / larger))[:, None]
    return vectors @ vectors.swapaxes(1, 2)


def _dual_value(covariances: Array, weights: Array) -> float:
    logs = [linalg.log_determinant(linalg.cholesky(matrix)) for matrix in covariances]
    return float(weights @ logs + weights.sum() * covariances.shape[1])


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
