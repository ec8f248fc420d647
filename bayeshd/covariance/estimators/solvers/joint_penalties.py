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
        for j in range(i + 1):
            step, largest = scales[i] * scales[j], 0.0
            sparsity = penalty.sparsity if i != j else 0.0
            coupled = i != j or (penalty.fused and penalty.fuse_diagonal)
            similarity = penalty.similarity if coupled else 0.0
            for g in range(groups):
                values[g] = point[g, i, j]
                largest = max(largest, abs(values[g]))
            if largest <= step * sparsity:
                for g in range(groups):
                    result[g, i, j] = result[g, j, i] = 0.0
                continue
            if penalty.fused and similarity > 0:
                _fuse(values, step * similarity, work, order)
            squares = 0.0
            for g in range(groups):
                values[g] -= min(max(values[g], -step * sparsity), step * sparsity)
                squares += values[g] ** 2
            charge, kept = 0.0, 1.0
            if not penalty.fused and squares > 0:
                kept = max(0.0, 1 - step * similarity / np.sqrt(squares))
                charge = similarity * kept * np.sqrt(squares)
            for g in range(groups):
                result[g, i, j] = result[g, j, i] = kept * values[g]
                charge += sparsity * kept * abs(values[g])
                for h in range(g if penalty.fused else 0):
                    charge += similarity * abs(values[g] - values[h])
            total += step * (charge if i == j else 2 * charge)
    return total


@jit(error_model="numpy", inline="always")
def _fuse(values: Array, strength: float, pulled: Array, order: Array) -> None:
    """Pull every two values together. Their order is kept, so this is an isotonic regression."""
    groups = len(values)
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
