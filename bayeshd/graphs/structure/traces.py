"""The Hessian of -log det K over many colors. Importing this loads numba."""

import numpy as np

from bayeshd.core.compiled import jit
from bayeshd.graphs.structure.partitions import Array, Labels


@jit(fastmath={"reassoc", "contract"})
def trace_products_by_entry(
    covariances: Array, rows: Labels, columns: Labels, bounds: Labels, weights: Array
) -> Array:
    """tr(T^u Σ T^v Σ), where color u is the entries from bounds[u] to bounds[u + 1]."""
    count, first = len(bounds) - 1, bounds[0]
    total, sums = np.empty((len(covariances), count, count)), np.empty(len(rows))
    for b, covariance in enumerate(covariances):
        for u in range(count):
            sums[: bounds[u + 1]] = 0.0
            for e in range(bounds[u], bounds[u + 1]):
                left, right = covariance[rows[e]], covariance[columns[e]]
                for f in range(np.uintp(first), np.uintp(bounds[u + 1])):
                    i, j = np.uintp(rows[f]), np.uintp(columns[f])
                    sums[f] += left[i] * right[j] + left[j] * right[i]
            for v in range(u + 1):
                value = 0.0
                for f in range(np.uintp(bounds[v]), np.uintp(bounds[v + 1])):
                    value += sums[f]
                value *= weights[bounds[u]] * weights[bounds[v]] / 2
                total[b, u, v] = total[b, v, u] = value
    return total
