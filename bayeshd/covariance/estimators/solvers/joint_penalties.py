"""The proximal map of the fused and group penalties, which act on each pair of variables alone."""

from typing import NamedTuple

import numpy as np

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array


class JointPenalty(NamedTuple):
    sparsity: float
    similarity: float
    fused: bool
    fuse_diagonal: bool


@jit(error_model="numpy")
def shrink(point: Array, scales: Array, penalty: JointPenalty, result: Array) -> float:
    """The proximal map, with entry (i, j) penalised scales[i] scales[j] times as heavily.

    The arrays are groups x p x p. Returns the penalty of the result, weighted likewise.
    """
    groups, p, _ = point.shape
    values, work, order = np.empty(groups), np.empty(groups), np.empty(groups, np.intp)
    total = 0.0
    for i in range(p):
        for j in range(p):
            step, largest = scales[i] * scales[j], 0.0
            sparsity = penalty.sparsity if i != j else 0.0
            coupled = i != j or (penalty.fused and penalty.fuse_diagonal)
            similarity = penalty.similarity if coupled else 0.0
            for g in range(groups):
                values[g] = point[g, i, j]
                largest = max(largest, abs(values[g]))
            if largest <= step * sparsity:
                for g in range(groups):
                    result[g, i, j] = 0.0
                continue
            shrink_values(values, step * sparsity, step * similarity, penalty.fused, work, order)
            for g in range(groups):
                result[g, i, j] = values[g]
            total += step * charge_for(values, sparsity, similarity, penalty.fused)
    return total


@jit(error_model="numpy", inline="always")
def shrink_values(
    values: Array, sparsity: float, similarity: float, fused: bool, work: Array, order: Array
) -> None:
    """The proximal map of one entry's values in the groups, in place."""
    if fused and len(values) == 2:
        middle, half = (values[0] + values[1]) / 2, (values[0] - values[1]) / 2
        half -= min(max(half, -similarity), similarity)
        values[0], values[1] = middle + half, middle - half
    elif fused and similarity > 0:
        _fuse(values, similarity, work, order)
    squares = 0.0
    for g in range(len(values)):
        values[g] -= min(max(values[g], -sparsity), sparsity)
        squares += values[g] ** 2
    if not fused and squares > 0:
        kept = max(0.0, 1 - similarity / np.sqrt(squares))
        for g in range(len(values)):
            values[g] *= kept


@jit(error_model="numpy", inline="always")
def charge_for(values: Array, sparsity: float, similarity: float, fused: bool) -> float:
    """The penalty on one entry."""
    sizes = squares = gaps = 0.0
    for g in range(len(values)):
        sizes += abs(values[g])
        squares += values[g] ** 2
        for h in range(g):
            gaps += abs(values[g] - values[h])
    return sparsity * sizes + similarity * (gaps if fused else np.sqrt(squares))


@jit(error_model="numpy", inline="always")
def _fuse(values: Array, strength: float, pulled: Array, order: Array) -> None:
    """Pull every two values together. Their order is kept, so this is an isotonic regression."""
    groups = len(values)
    # Values that are NaN all rank first, and would leave other places unset.
    for g in range(groups):
        order[g] = g
    for g in range(groups):
        rank = 0
        for h in range(groups):
            rank += values[h] < values[g] or (values[h] == values[g] and h < g)
        order[rank], pulled[rank] = g, values[g] - strength * (2 * rank - groups + 1)
    start = 0
    while start < groups:
        level, end, total = np.inf, groups, 0.0
        for rank in range(start, groups):
            total += pulled[rank]
            if total / (rank - start + 1) <= level:
                level, end = total / (rank - start + 1), rank + 1
        for rank in range(start, end):
            values[order[rank]] = level
        start = end
