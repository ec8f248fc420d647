"""The fused and group lassos by splitting: p³ operations a step, but sure at tiny penalties."""

from dataclasses import replace

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.covariance import linalg
from bayeshd.covariance.checks import check_size
from bayeshd.covariance.estimators.solvers.anderson import Anderson
from bayeshd.covariance.estimators.solvers.joint_penalties import JointPenalty, shrink
from bayeshd.covariance.estimators.solvers.solution import Solution

FIRST_STAGE = 6
GROWTH = 3
STEP = 0.5
RELAXATION = 1.6
WORKING_COPIES = 36
SECONDS_PER_CUBE = 2e-8


def certify(
    samples: Array, weights: Array, penalty: JointPenalty, precisions: Array, covariances: Array
) -> Solution:
    """One proximal step from Ω and W, which gives a feasible pair and so a duality gap."""
    scales = np.einsum("gii->gi", precisions).mean(axis=0) / np.sqrt(weights.mean())
    steps, w = np.outer(scales, scales), weights[:, None, None]
    dual = covariances - samples
    dual *= w
    dual *= steps
    dual += precisions
    point = np.empty_like(dual)
    shrink(dual, scales, penalty, point)
    dual -= point
    dual /= steps
    return _bounds(samples, weights, point, dual)


def _bounds(samples: Array, weights: Array, point: Array, dual: Array) -> Solution:
    """The objective and its gap, given a subgradient of the penalty at `point`."""
    covariances = dual / weights[:, None, None]
    covariances += samples
    logs, dual_logs = (
        np.array([linalg.log_determinant(linalg.cholesky(matrix)) for matrix in matrices])
        for matrices in (point, covariances)
    )
    # A penalty of degree one equals its subgradient times the point.
    objective = float(weights @ (np.einsum("gij,gij->g", covariances, point) - logs))
    gap = objective - float(weights @ (dual_logs + samples.shape[1]))
    return Solution(list(point), objective, gap, state=covariances, log_determinants=logs)


def _empty_graph(samples: Array, weights: Array, penalty: JointPenalty) -> tuple[Array, Array]:
    """Diagonal precision matrices, and the feasible dual point nearest to their gradient."""
    identity = np.eye(samples.shape[1])
    dual, excess = weights[:, None, None] * (identity - 1) * samples, np.empty_like(samples)
    shrink(dual, np.ones(len(identity)), penalty, excess)
    return identity / np.einsum("gii->gi", samples)[:, None], dual - excess


def split(
    samples: Array,
    weights: Array,
    penalty: JointPenalty,
    point: Array,
    covariances: Array,
    tol: float,
    max_iter: int,
) -> Solution:
    """Douglas-Rachford splitting (ADMM) with Anderson acceleration.

    It runs in stages of growing length. Each rescales the variables so that the precision
    matrices have diagonals near 1, which lets one step size suit any units and penalty.
    """
    (groups, p, _), w, done, length = samples.shape, weights[:, None, None], 0, FIRST_STAGE
    seconds = SECONDS_PER_CUBE * groups * p**3
    check_size(
        "joint_graphical_lasso", p, WORKING_COPIES * groups, seconds, ", or raise the first penalty"
    )
    if np.isfinite(point).all() and all(linalg.cholesky(part) is not None for part in point):
        dual = w * (covariances - samples)
    else:
        point, dual = _empty_graph(samples, weights, penalty)
    dense, step, gap_per_residual = point, STEP / weights.mean(), 1.0
    while True:
        sizes = np.exp(np.log(np.einsum("gii->gi", dense)).mean(axis=0))
        units = np.outer(sizes**0.5, sizes**0.5)
        pull, scales = step * w * samples * units, np.sqrt(step * sizes)
        z = point / units + step * dual * units
        sparse, accelerator = np.empty_like(z), Anderson(z.size)
        for left in range(min(length, max_iter - done), 0, -1):
            shrink(z, scales, penalty, sparse)
            dense = _likelihood_prox(2 * sparse - z - pull, step * weights)
            residual, done = dense - sparse, done + 1
            distance = float(np.vdot(residual, residual)) / step**2
            if left == 1 or distance * gap_per_residual <= tol:
                # (z - sparse)/step is a subgradient of the penalty, and so a feasible dual point.
                point, dual = sparse * units, (z - sparse) / (step * units)
                fit = _bounds(samples, weights, point, dual)
                if (gap := fit.duality_gap or 0.0) <= tol or done == max_iter:
                    # Cut short, the sparse iterate may be indefinite. The dense one never is.
                    point = point if fit.objective != np.inf else dense * units
                    return replace(fit, matrices=list(point), n_iter=done)
                gap_per_residual = min(0.5 * gap / max(distance, 1e-300), 10 * gap_per_residual)
            z = accelerator.next_point(z, RELAXATION * residual)
        dense, length = dense * units, GROWTH * length


def _likelihood_prox(centres: Array, steps: Array) -> Array:
    """For each group, the Ω that minimises |Ω - centre|²/2 - step log det Ω."""
    values, vectors = np.linalg.eigh(centres)
    larger = (np.abs(values) + np.sqrt(values**2 + 4 * steps[:, None])) / 2
    vectors *= np.sqrt(np.where(values > 0, larger, steps[:, None] / larger))[:, None]
    return vectors @ vectors.swapaxes(1, 2)
