"""The lasso in Gram form, solved on a small working set that is contiguous in memory."""

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array

type Indices = NDArray[np.intp]

FAST = {"reassoc", "contract", "nsz", "arcp"}
MOST_ROUNDS = 200
MOST_NEWTON_STEPS = 50
LEAST_ADMITTED = 12


@jit(fastmath=FAST)
def solve_lasso(
    gram: Array, target: Array, penalty: Array, beta: Array, skip: int, tol: float, fitted: Array
) -> None:
    """Minimise β'Gβ/2 - target'β + Σ penalty |β| in place, with β[skip] = 0; fitted becomes Gβ."""
    p = len(beta)
    active, excess = np.empty(p, np.intp), np.empty(p)
    size = 0
    for i in range(p):
        if beta[i] != 0:
            active[size] = i
            size += 1
    for _ in range(MOST_ROUNDS):
        size = _solve_working_set(gram, target, penalty, beta, active[:size], tol)
        combine_rows(gram, beta, active[:size], fitted)
        violations = 0
        for i in range(p):
            excess[i] = abs(target[i] - fitted[i]) - penalty[i]
            violations += (excess[i] > tol) & (beta[i] == 0) & (i != skip)
        if violations == 0:
            return
        end = size
        for i in range(p):
            if excess[i] > tol and beta[i] == 0 and i != skip:
                active[end] = i
                end += 1
        size += keep_worst(active[size:end], excess, max(LEAST_ADMITTED, size))


@jit(fastmath=FAST)
def combine_rows(gram: Array, beta: Array, active: Indices, fitted: Array) -> None:
    """Four rows at a time, since the loop is bound by loads and stores of `fitted`."""
    fitted[:] = 0.0
    whole = len(active) - len(active) % 4
    for at in range(0, whole, 4):
        a, b, c, d = active[at], active[at + 1], active[at + 2], active[at + 3]
        wa, wb, wc, wd = beta[a], beta[b], beta[c], beta[d]
        for i in range(len(fitted)):
            fitted[i] += wa * gram[a, i] + wb * gram[b, i] + wc * gram[c, i] + wd * gram[d, i]
    for a in active[whole:]:
        wa = beta[a]
        for i in range(len(fitted)):
            fitted[i] += wa * gram[a, i]


@jit()
def keep_worst(candidates: Indices, excess: Array, most: int) -> int:
    """Move about `most` of the worst violators to the front, without sorting, and count them."""
    count = len(candidates)
    while count > most:
        mean = 0.0
        for i in candidates[:count]:
            mean += excess[i] / count
        kept = 0
        for at in range(count):
            if excess[candidates[at]] >= mean:
                candidates[kept] = candidates[at]
                kept += 1
        if kept == 0 or kept == count:
            break
        count = kept
    return count


@jit(fastmath=FAST)
def _solve_working_set(
    gram: Array, target: Array, penalty: Array, beta: Array, active: Indices, tol: float
) -> int:
    """Solve over `active`, move the nonzero coefficients to its front, and count them."""
    size = len(active)
    block, vectors = np.empty((size, size)), np.empty((3, size))
    x, slope, bound = vectors[0], vectors[1], vectors[2]
    for a in range(size):
        x[a], bound[a] = beta[active[a]], penalty[active[a]]
    for a in range(size):
        row = gram[active[a]]
        for b in range(size):
            block[a, b] = row[np.uintp(active[b])]
    for a in range(size):
        total = target[active[a]]
        for b in range(size):
            total -= block[a, b] * x[b]
        slope[a] = total
    for _ in range(MOST_NEWTON_STEPS):
        if _descend(block, x, slope, bound, tol, 30 + size // 2):
            break
        _newton_step(block, x, slope, bound)
    kept = 0
    for a in range(size):
        beta[active[a]] = x[a]
        if x[a] != 0:
            active[kept] = active[a]
            kept += 1
    return kept


@jit(fastmath=FAST, error_model="numpy")
def _descend(block: Array, x: Array, slope: Array, bound: Array, tol: float, passes: int) -> bool:
    """Cyclic coordinate descent; `slope` is kept equal to target - block @ x."""
    for _ in range(passes):
        largest = 0.0
        for a in range(len(x)):
            pull = slope[a] + block[a, a] * x[a]
            new = (pull - min(max(pull, -bound[a]), bound[a])) * (1 / block[a, a])
            step = new - x[a]
            if step != 0:
                x[a] = new
                largest = max(largest, abs(step) * block[a, a])
                for b in range(len(x)):
                    slope[b] -= step * block[a, b]
        if largest <= tol:
            return True
    return False


@jit(fastmath=FAST, error_model="numpy")
def _newton_step(block: Array, x: Array, slope: Array, bound: Array) -> None:
    """Head for the minimum with the present signs, by conjugate gradients, until one changes.

    Coordinate descent alone crawls when p > n and the penalty is small.
    """
    size = len(x)
    residual, direction, image = np.zeros(size), np.zeros(size), np.empty(size)
    norm, previous, first = 0.0, np.inf, 0.0
    for _ in range(2 * size):
        norm = 0.0
        for a in range(size):
            residual[a] = 0.0 if x[a] == 0 else slope[a] - np.copysign(bound[a], x[a])
            norm += residual[a] ** 2
        first = max(first, norm)
        if norm <= 1e-16 * first:
            return
        for a in range(size):
            direction[a] = residual[a] + norm / previous * direction[a]
        curvature = descent = 0.0
        for a in range(size):
            total = 0.0
            for b in range(size):
                total += block[a, b] * direction[b]
            image[a] = total
            curvature += total * direction[a]
            descent += residual[a] * direction[a]
        if curvature <= 0 or descent <= 0:
            return
        step, blocking, previous = descent / curvature, -1, norm
        for a in range(size):
            if x[a] * direction[a] < 0 and -x[a] / direction[a] < step:
                step, blocking = -x[a] / direction[a], a
        for a in range(size):
            x[a] += step * direction[a]
            slope[a] -= step * image[a]
        if blocking >= 0:
            x[blocking], previous = 0.0, np.inf


@jit(fastmath=FAST)
def times(matrix: Array, vector: Array) -> Array:
    """The leading square of the matrix, as large as the vector, times the vector."""
    result = np.empty(len(vector))
    for a in range(len(vector)):
        total = 0.0
        for b in range(len(vector)):
            total += matrix[a, b] * vector[b]
        result[a] = total
    return result
