"""The fused and group lassos, one variable at a time: block coordinate ascent on their dual.

As in the graphical lasso, the rest of each covariance estimate W is held fixed. Variable j's
entries ω and diagonal θ of the precision matrices then minimise, summed over the groups' weights,
ω'Wω/θ + 2s'ω + s_jj θ - log θ, plus the penalty. Only a few entries of ω are not zero, so a sweep
costs p² times their number, where a decomposition of the matrices would cost p³.
"""

import numpy as np

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array
from bayeshd.covariance.estimators.solvers.joint_penalties import (
    JointPenalty,
    charge_for,
    shrink_values,
)
from bayeshd.covariance.estimators.solvers.lasso import (
    FAST,
    LEAST_ADMITTED,
    Indices,
    combine_rows,
    keep_worst,
)

MOST_ROUNDS = 20
MOST_PASSES = 200

kernel = jit(fastmath=FAST, error_model="numpy")


@kernel
def update_columns(
    samples: Array,
    weights: Array,
    penalty: JointPenalty,
    covariances: Array,
    precisions: Array,
    diagonals: Array,
    first: int,
    last: int,
    tol: float,
    momentum: float,
) -> tuple[float, float]:
    """Update these variables in place; returns the squared changes in W and Ω, free of units."""
    groups, p, _ = samples.shape
    columns, slopes = (
        np.empty((groups, p), covariances.dtype),
        np.empty((groups, p), covariances.dtype),
    )
    active, excess, change = np.empty(p, np.intp), np.empty(p), 0.0
    before, drift = np.empty((groups, p)), 0.0
    held, theta = np.zeros(p, np.bool_), np.empty(groups)
    for j in range(first, min(last, p)):
        held[:] = False
        for g in range(groups):
            theta[g] = diagonals[g, j]
            for i in range(p):
                before[g, i] = precisions[g, j, i]
                held[i] |= before[g, i] != 0
        held[j], size = True, 0
        for i in range(p):
            if held[i] and i != j:
                active[size] = i
                size += 1
        for _ in range(MOST_ROUNDS):
            size = _solve_working_set(
                samples,
                weights,
                penalty,
                covariances,
                precisions,
                j,
                active[:size],
                theta,
                held,
                tol,
            )
            for g in range(groups):
                for i in active[:size]:
                    slopes[g, i] = -precisions[g, j, i] / theta[g]
                combine_rows(covariances[g], slopes[g], active[:size], columns[g])
            found = _violators(
                samples, weights, penalty, columns, diagonals, j, held, tol, active[size:], excess
            )
            if found == 0:
                break
            admitted = keep_worst(active[size : size + found], excess, max(LEAST_ADMITTED, size))
            for i in active[size : size + admitted]:
                held[i] = True
                slopes[:, i] = 0.0
            size += admitted
        for g in range(groups):
            # This variance keeps W positive definite, however rough the solution.
            column, variance, moved = columns[g], 1 / theta[g], 0.0
            for i in active[:size]:
                variance += slopes[g, i] * column[i]
                precisions[g, i, j] = precisions[g, j, i]
                step = precisions[g, j, i] - before[g, i]
                drift += weights[g] * step * step / (theta[g] * diagonals[g, i])
            drift += weights[g] * (before[g, j] / theta[g] - 1) ** 2
            column[j], precisions[g, j, j], diagonals[g, j] = variance, theta[g], theta[g]
            for i in range(p):
                step = column[i] - covariances[g, j, i]
                moved += step * step * diagonals[g, i]
                column[i] += momentum * step
                covariances[g, j, i] = column[i]
            for i in range(p):
                covariances[g, i, j] = column[i]
            change += weights[g] * theta[g] * moved
    return change, drift


@kernel
def _violators(
    samples: Array,
    weights: Array,
    penalty: JointPenalty,
    columns: Array,
    diagonals: Array,
    j: int,
    held: Array,
    tol: float,
    found: Indices,
    excess: Array,
) -> int:
    """List the zeros of ω whose gradient the penalty cannot absorb, and count them."""
    groups, p = columns.shape
    values, work, order = np.empty(groups), np.empty(groups), np.empty(groups, np.intp)
    excess[:] = 0.0
    for g in range(groups):
        for i in range(p):
            excess[i] = max(excess[i], weights[g] * abs(columns[g, i] - samples[g, j, i]))
    count = 0
    for i in range(p):
        if excess[i] > penalty.sparsity and not held[i]:
            for g in range(groups):
                values[g] = weights[g] * (columns[g, i] - samples[g, j, i])
            shrink_values(values, penalty.sparsity, penalty.similarity, penalty.fused, work, order)
            gain = 0.0
            for g in range(groups):
                gain += values[g] ** 2 * diagonals[g, i] * diagonals[g, j] / weights[g]
            if gain > tol:
                found[count], excess[i] = i, np.sqrt(gain)
                count += 1
    return count


@kernel
def _solve_working_set(
    samples: Array,
    weights: Array,
    penalty: JointPenalty,
    covariances: Array,
    precisions: Array,
    j: int,
    active: Indices,
    theta: Array,
    held: Array,
    tol: float,
) -> int:
    """Solve over `active`, move the entries that some group keeps to its front, and count them."""
    groups, size = len(weights), len(active)
    block, vectors = np.empty((groups, size, size)), np.empty((3, groups, size))
    omega, image, target = vectors[0], vectors[1], vectors[2]
    for g in range(groups):
        for a in range(size):
            omega[g, a], target[g, a] = precisions[g, j, active[a]], samples[g, j, active[a]]
        for a in range(size):
            row, total = covariances[g, active[a]], 0.0
            for b in range(size):
                block[g, a, b] = row[np.uintp(active[b])]
            for b in range(size):
                total += block[g, a, b] * omega[g, b]
            image[g, a] = total
    _descend(block, omega, image, target, samples[:, j, j], theta, weights, penalty, tol)
    kept = 0
    for a in range(size):
        i = active[a]
        held[i] = False
        for g in range(groups):
            precisions[g, j, i] = omega[g, a]
            held[i] |= omega[g, a] != 0
        if held[i]:
            active[kept] = i
            kept += 1
        else:
            precisions[:, i, j] = 0.0
    return kept


@kernel
def _descend(
    block: Array,
    omega: Array,
    image: Array,
    target: Array,
    variances: Array,
    theta: Array,
    weights: Array,
    penalty: JointPenalty,
    tol: float,
) -> None:
    """Proximal steps on each entry in all groups at once; `image` is kept equal to block @ ω."""
    groups, size = omega.shape
    scratch, order = np.empty((4, groups)), np.empty(groups, np.intp)
    values, work, rates, squares = scratch[0], scratch[1], scratch[2], scratch[3]
    sparsity, similarity, fused, fuse_diagonal = penalty
    diagonal_similarity = similarity if fused and fuse_diagonal else 0.0
    for _ in range(MOST_PASSES):
        gain = cost = 0.0
        for g in range(groups):
            rates[g] = weights[g] / theta[g]
        for a in range(size):
            curvature = 0.0
            for g in range(groups):
                curvature = max(curvature, rates[g] * block[g, a, a])
            length = 1 / curvature
            for g in range(groups):
                slope = rates[g] * image[g, a] + weights[g] * target[g, a]
                values[g] = omega[g, a] - length * slope
            shrink_values(values, length * sparsity, length * similarity, fused, work, order)
            cost += 2 * charge_for(values, sparsity, similarity, fused)
            for g in range(groups):
                step = values[g] - omega[g, a]
                if step != 0:
                    omega[g, a], gain = values[g], max(gain, curvature * step * step)
                    for b in range(size):
                        image[g, b] += step * block[g, a, b]
        curvature = 0.0
        for g in range(groups):
            square = linear = 0.0
            for a in range(size):
                square += omega[g, a] * image[g, a]
                linear += omega[g, a] * target[g, a]
            squares[g], inverse = square, 1 / theta[g]
            cost += 2 * weights[g] * linear
            values[g] = weights[g] * (variances[g] - inverse - square * inverse**2)
            # The second bound keeps a step from taking more than half of θ.
            own = weights[g] * inverse**2 * (1 + 2 * square * inverse)
            curvature = max(curvature, own, 2 * values[g] * inverse)
        for g in range(groups):
            values[g] = theta[g] - values[g] / curvature
        shrink_values(values, 0.0, diagonal_similarity / curvature, True, work, order)
        cost += charge_for(values, 0.0, diagonal_similarity, True)
        total = 0.0
        for g in range(groups):
            gain = max(gain, curvature * (values[g] - theta[g]) ** 2)
            cost += weights[g] * (squares[g] / values[g] + variances[g] * values[g])
            total += weights[g]
        # Steps on ω and on θ crawl along their common scale, which has a closed form.
        scale = total / cost if cost > 0 else 1.0
        for g in range(groups):
            theta[g] = scale * values[g]
            for a in range(size):
                omega[g, a] *= scale
                image[g, a] *= scale
        if not max(gain, total * (scale - 1) ** 2) > tol:
            return
