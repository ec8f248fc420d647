"""Split a problem into sets of variables that its solution does not connect."""

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array
from bayeshd.covariance.estimators.solvers.lasso import Indices

SMALL_BLOCK = 48


def independent_blocks(linked: NDArray[np.bool_], least: int = 1) -> list[Indices]:
    """The connected components of at least this size, with small ones packed to save calls."""
    order, ends = _components(linked)
    sizes = np.diff(ends, prepend=0)
    order = order[np.argsort(np.repeat(sizes, sizes), kind="stable")]
    start = previous = int(sizes[sizes < least].sum())
    blocks = []
    for end in (start + np.cumsum(np.sort(sizes[sizes >= least]))).tolist():
        if end - start > SMALL_BLOCK and previous > start:
            blocks.append(order[start:previous])
            start = previous
        previous = end
    return [np.sort(block) for block in (*blocks, order[start:]) if len(block)]


def submatrix(matrix: Array, block: Indices) -> Array:
    """The rows and columns of a block; the matrix itself, not a copy, if that is all of them."""
    if len(block) == len(matrix):
        return matrix
    values = np.empty((len(block), len(block)))
    _gather(matrix, block, values)
    return values


@jit()
def _gather(source: Array, block: Indices, values: Array) -> None:
    for a in range(len(block)):
        for b in range(len(block)):
            values[a, b] = source[np.uintp(block[a]), np.uintp(block[b])]


@jit()
def place(target: Array, block: Indices, values: Array) -> None:
    """target[np.ix_(block, block)] = values, several times faster."""
    for a in range(len(block)):
        for b in range(len(block)):
            target[np.uintp(block[a]), np.uintp(block[b])] = values[a, b]


@jit()
def _components(linked: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    """Breadth-first search on a dense matrix, which SciPy would first have to make sparse."""
    p = len(linked)
    order, ends = np.arange(p), np.empty(p, np.intp)
    found = count = 0
    for head in range(p):
        found = max(found, head + 1)
        row = linked[order[head]]
        for at in range(found, p):
            if row[order[at]]:
                order[found], order[at] = order[at], order[found]
                found += 1
        if found == head + 1:
            ends[count] = found
            count += 1
    return order, ends[:count]
