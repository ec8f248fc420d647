"""The fused and group graphical lassos: sweeps over the variables, then splitting if they stall."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.covariance import linalg
from bayeshd.covariance.estimators.solvers.blocks import independent_blocks, place, submatrix
from bayeshd.covariance.estimators.solvers.joint_columns import update_columns
from bayeshd.covariance.estimators.solvers.joint_penalties import JointPenalty, shrink
from bayeshd.covariance.estimators.solvers.joint_splitting import certify, split
from bayeshd.covariance.estimators.solvers.lasso import Indices
from bayeshd.covariance.estimators.solvers.relaxation import Relaxation
from bayeshd.covariance.estimators.solvers.solution import Solution

CELLS_PER_CALL = 2**19
INNER_SHARE = 0.05
LEAST_INNER_TOLERANCE = 1e-28
PATIENCE = 20
# Copying out a block costs more than carrying a few idle variables along.
NEARLY_ALL = 0.85


@dataclass(frozen=True, eq=False)
class _Iterate:
    """Each group's Ω, and a W that is feasible for `penalty`."""

    precisions: Array
    covariances: Array
    penalty: JointPenalty | None = None
    is_connected: bool = False


def solve_convex(
    matrices: Sequence[Array],
    weights: Array,
    penalty: JointPenalty,
    start: Solution | None,
    *,
    tol: float,
    max_iter: int,
    rough: bool = False,
) -> Solution:
    """Solve to a duality gap of `tol`. `start` is a solution at a larger penalty, and is used up.

    A `rough` solution is only positive definite, and its last sweep moved it by less than `tol`.
    """
    samples = np.asarray(matrices)
    p, whole = samples.shape[1], start.state if start else _empty_graph(samples)
    if not (whole.precisions.flags.writeable and whole.covariances.flags.writeable):
        # A worker process gets large arrays as read-only maps.
        copies = np.array(whole.precisions), np.array(whole.covariances)
        whole = _Iterate(*copies, whole.penalty, whole.is_connected)
    blocks = [np.arange(p)] if whole.is_connected else _blocks(samples, weights, penalty)
    fits = []
    for block in blocks:
        parts = (_part(array, block) for array in (whole.precisions, whole.covariances))
        iterate, share = _Iterate(*parts, whole.penalty), tol * len(block) / p  # type: ignore[call-arg, arg-type]
        fits.append(
            _solve_block(_part(samples, block), weights, penalty, iterate, share, max_iter, rough)
        )
        for g in range(len(weights) if len(block) < p else 0):
            place(whole.precisions[g], block, iterate.precisions[g])
            place(whole.covariances[g], block, iterate.covariances[g])
    gap = sum(fit.duality_gap or 0.0 for fit in fits)
    return Solution(
        list(whole.precisions),
        None if rough else sum(fit.objective or 0.0 for fit in fits),
        None if rough else max(gap, 0.0),
        max(fit.n_iter for fit in fits),
        gap <= tol,
        _Iterate(whole.precisions, whole.covariances, penalty, len(blocks) == 1),
        np.sum([fit.log_determinants for fit in fits], axis=0),
    )


def _empty_graph(samples: Array) -> _Iterate:
    precisions, covariances = np.zeros((2, *samples.shape))
    _diagonals(covariances)[:] = _diagonals(samples)
    _diagonals(precisions)[:] = 1 / _diagonals(samples)
    return _Iterate(precisions, covariances)


def _diagonals(matrices: Array) -> Array:
    return np.einsum("gii->gi", matrices)


def _blocks(samples: Array, weights: Array, penalty: JointPenalty) -> list[Indices]:
    """Variables are linked exactly where the penalty cannot absorb the gradient at zero."""
    p, excess = samples.shape[1], samples * weights[:, None, None]
    shrink(excess, np.ones(p), penalty, excess)
    blocks = independent_blocks(excess.any(axis=0))
    return [np.arange(p)] if max(map(len, blocks)) > NEARLY_ALL * p else blocks


def _part(matrices: Array, block: Indices) -> Array:
    if len(block) == matrices.shape[1]:
        return matrices
    return np.stack([submatrix(matrix, block) for matrix in matrices])


def _solve_block(
    samples: Array,
    weights: Array,
    penalty: JointPenalty,
    iterate: _Iterate,
    tol: float,
    max_iter: int,
    rough: bool,
) -> Solution:
    """Leaves the solution in `iterate`."""
    done, gap_per_change, fit = 0, 0.1, None
    for change, moved in _sweeps(samples, weights, penalty, iterate, max_iter - 1):
        done += 1
        if rough and moved <= tol:
            logs = [linalg.log_determinant(linalg.cholesky(part)) for part in iterate.precisions]
            if np.isfinite(logs).all():
                return Solution([], n_iter=done, log_determinants=logs)
        # The gap costs four factorisations, so wait until the sweep's change predicts success.
        elif not rough and change * gap_per_change <= tol:
            fit = certify(samples, weights, penalty, iterate.precisions, iterate.covariances)
            if (gap := fit.duality_gap or 0.0) <= tol:
                break
            gap_per_change = min(gap / max(change, 1e-300), 30 * gap_per_change)
    else:
        fit = split(
            samples, weights, penalty, iterate.precisions, iterate.covariances, tol, max_iter - done
        )
    iterate.precisions[:], iterate.covariances[:] = fit.matrices, fit.state
    return Solution(
        [], fit.objective, fit.duality_gap, done + fit.n_iter, log_determinants=fit.log_determinants
    )


def _sweeps(
    samples: Array, weights: Array, penalty: JointPenalty, iterate: _Iterate, most: int
) -> Iterator[tuple[float, float]]:
    """How far each sweep moved W and Ω. They end early if they fail, or if they crawl."""
    if not (kept := _feasible_share(samples, weights, penalty, iterate.penalty)):
        return
    covariances, precisions, p = iterate.covariances, iterate.precisions, samples.shape[1]
    covariances -= samples
    covariances *= kept
    covariances += samples
    diagonals, width = _diagonals(precisions).copy(), max(1, CELLS_PER_CALL // p)
    reach = _reach(penalty, len(weights)) / float(weights @ _diagonals(samples).max(axis=1))
    inner_tol, relaxation, changes = (2 * INNER_SHARE * min(reach, 1.0)) ** 2, Relaxation(), []
    for _ in range(most):
        arrays = samples, weights, penalty, covariances, precisions, diagonals
        steps = [
            update_columns(*arrays, j, j + width, inner_tol, relaxation.momentum)
            for j in range(0, p, width)
        ]
        change, moved = map(float, np.sum(steps, axis=0))
        if not math.isfinite(change):
            return
        yield change, moved
        changes.append(change)
        if len(changes) > PATIENCE and not change < changes[-PATIENCE] / 2:
            return
        relaxation.observe(change)
        inner_tol = max(min(inner_tol, INNER_SHARE**2 * change / p**2), LEAST_INNER_TOLERANCE)


def _reach(penalty: JointPenalty, groups: int) -> float:
    """A gradient that the penalty absorbs in all groups at once, whatever its signs."""
    return penalty.sparsity + (0.0 if penalty.fused else penalty.similarity / math.sqrt(groups))


def _feasible_share(
    samples: Array, weights: Array, penalty: JointPenalty, previous: JointPenalty | None
) -> float:
    """How much of W - S can stay. A mixture of W and S is positive definite if that is not zero."""
    if previous is None:
        largest = max(weights * list(map(linalg.largest_off_diagonal, samples)))
        return min(1.0, _reach(penalty, len(weights)) / largest) if largest else 1.0
    pairs = zip(penalty[:2], previous[:2], strict=True)
    return min([1.0, *(new / old for new, old in pairs if old)])
