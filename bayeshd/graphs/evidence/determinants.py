"""Log determinants of many matrices that share one pattern of zeros."""

import heapq

import numpy as np

from bayeshd.core.compiled import jit
from bayeshd.graphs.structure.partitions import Array, Labels
from bayeshd.graphs.structure.pattern import Pattern

LANES = 32


class LogDeterminants:
    """Sparse elimination, planned once in minimum-degree order and run on many matrices abreast.

    On a 6 by 6 lattice it takes about 400 multiplications, where a dense one takes 8,000.
    """

    def __init__(self, pattern: Pattern) -> None:
        neighbors: list[set[int]] = [set() for _ in range(pattern.p)]
        cells = np.full((pattern.p, pattern.p), -1)
        cells[pattern.rows, pattern.columns] = np.arange(len(pattern.rows))
        cells = np.maximum(cells, cells.T)
        for i, j in pattern.ends.tolist():
            neighbors[i].add(j)
            neighbors[j].add(i)
        self.size, columns = len(pattern.rows), []
        waiting = [(len(near), vertex) for vertex, near in enumerate(neighbors)]
        heapq.heapify(waiting)
        done: set[int] = set()
        while waiting:
            degree, vertex = heapq.heappop(waiting)
            if vertex in done or degree != len(neighbors[vertex]):
                continue
            done.add(vertex)
            columns.append([vertex, *sorted(neighbors[vertex])])
            for other in neighbors[vertex]:
                for filled in neighbors[vertex] - neighbors[other] - {other}:
                    if cells[other, filled] < 0:
                        cells[other, filled] = cells[filled, other] = self.size
                        self.size += 1
                neighbors[other] |= neighbors[vertex]
                neighbors[other] -= {vertex, other}
                heapq.heappush(waiting, (len(neighbors[other]), other))
        self.cells, self.members = cells, np.concatenate(columns)
        self.bounds = np.cumsum([0, *map(len, columns)])
        self.operations = sum(len(column) ** 2 for column in columns) // 2

    def __call__(self, entries: Array) -> Array:
        """One value per row of entries; -inf where the matrix is not positive definite."""
        rows = np.ascontiguousarray(entries)
        return _eliminate(rows, self.size, self.cells, self.members, self.bounds)


@jit(error_model="numpy")
def _eliminate(entries: Array, size: int, cells: Labels, members: Labels, bounds: Labels) -> Array:
    count, given = entries.shape
    logs, work = np.zeros(count), np.empty((size, LANES))
    products, ratios = np.empty(LANES), np.empty(LANES)
    for first in range(0, count, LANES):
        width = min(LANES, count - first)
        for lane in range(width):
            products[lane] = 1.0
            for cell in range(size):
                work[cell, lane] = entries[first + lane, cell] if cell < given else 0.0
        for step in range(len(bounds) - 1):
            pivot, stop = members[bounds[step]], bounds[step + 1]
            for lane in range(width):
                products[lane] *= work[pivot, lane] if work[pivot, lane] > 0 else np.nan
                # The diagonal is 1, so eight pivots cannot underflow; logarithms are slow.
                if step % 8 == 7 or step == len(bounds) - 2:
                    logs[first + lane] += np.log(products[lane])
                    products[lane] = 1.0
            for a in range(bounds[step] + 1, stop):
                left = work[cells[pivot, members[a]]]
                for lane in range(width):
                    ratios[lane] = left[lane] / work[pivot, lane]
                for b in range(a, stop):
                    target = work[cells[members[a], members[b]]]
                    right = work[cells[pivot, members[b]]]
                    for lane in range(width):
                        target[lane] -= ratios[lane] * right[lane]
    for i in range(count):
        if np.isnan(logs[i]):
            logs[i] = -np.inf
    return logs
