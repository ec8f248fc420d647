"""Closed forms of log I(δ, D), the integral of det(K)^((δ-2)/2) exp(-tr(K D)/2) over the colors."""

import math

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from bayeshd.graphs.structure.partitions import Array, class_averages
from bayeshd.graphs.structure.pattern import Pattern

MOST_PEIRCE_CONSTANT = 8


def closed_form(pattern: Pattern, delta: float, scale: Array) -> float | None:
    """None if there is none. `scale` holds the entries of D."""
    if not pattern.is_edge_regular:
        return None
    # With unit variances, eigenvectors do not mix variables of very different sizes.
    variances = class_averages(scale[None, : pattern.p], pattern.vertex_colors)[0]
    units = pattern.outer(np.sqrt(variances))
    standard = pattern.matrices(pattern.averages(scale / units)[None, pattern.colors])[0]
    formula = _decomposable if pattern.n_colors == len(pattern.rows) else _symmetric_cones
    if (value := formula(pattern, delta, standard)) is None:
        return None
    return value - (delta - 2) / 2 * np.log(variances).sum() - np.log(units[pattern.firsts]).sum()


def _decomposable(pattern: Pattern, delta: float, scale: Array) -> float | None:
    """An uncolored chordal graph: a ratio of Wishart constants for each vertex."""
    adjacent = pattern.matrices(np.ones((1, len(pattern.rows))))[0] > 0
    visited, total = np.zeros(pattern.p, dtype=bool), 0.0
    counts = np.zeros(pattern.p)
    for _ in range(pattern.p):
        # In maximum cardinality search, a graph is chordal just if these parents form cliques.
        vertex = int(np.argmax(np.where(visited, -1, counts)))
        parents = np.flatnonzero(adjacent[vertex] & visited)
        if not adjacent[np.ix_(parents, parents)].all():
            return None
        clique = np.append(parents, vertex)
        logs = np.log(np.linalg.cholesky(scale[np.ix_(clique, clique)]).diagonal())
        shape = (delta + len(parents)) / 2
        total += gammaln(shape) + shape * (math.log(2) - 2 * logs[-1])
        total += len(parents) / 2 * math.log(2 * math.pi) - logs[:-1].sum()
        visited[vertex] = True
        counts += adjacent[vertex]
    return float(total)


def _symmetric_cones(pattern: Pattern, delta: float, scale: Array) -> float | None:
    """A model that is closed under squaring, as a complete graph under any group is.

    It is then a Jordan algebra, and its cone is a product of real, complex or quaternion Wishart
    cones. The eigenspaces of a generic member, and how other members link them, give the factors.
    """
    from scipy.sparse.csgraph import connected_components

    generic = np.random.default_rng(0).normal(size=(MOST_PEIRCE_CONSTANT + 1, pattern.n_colors))
    first = pattern.matrices(generic[:1, pattern.colors])[0]
    square = first @ first
    projected = pattern.matrices(pattern.averages(pattern.entries(square))[None, pattern.colors])
    if np.abs(square - projected[0]).max() > 1e-9 * np.abs(square).max():
        return None
    values, vectors = np.linalg.eigh(first)
    spaces = np.cumsum(np.diff(values, prepend=-np.inf) > 1e-9 * np.abs(values).max()) - 1
    others = vectors.T @ pattern.matrices(generic[1:, pattern.colors]) @ vectors
    linked = (np.abs(others).max(axis=0) > 1e-6) | (spaces == spaces[:, None])
    factors = connected_components(sparse.csr_array(linked))[1]
    total, dimensions = -np.log(pattern.sums(pattern.weights)).sum() / 2, 0
    for factor in range(factors.max() + 1):
        own = np.unique(spaces[factors == factor])
        basis, rank = vectors[:, factors == factor], len(own)
        repeats = basis.shape[1] / rank
        between = others[:, spaces == own[0]][:, :, spaces == own[-1]]
        peirce = np.linalg.matrix_rank(between.reshape(len(others), -1), tol=1e-6)
        size = rank + peirce * rank * (rank - 1) // 2
        shape = repeats * (delta - 2) / 2 + size / rank
        log_scale = np.linalg.slogdet(basis.T @ scale @ basis)[1] / repeats
        total += gammaln(shape - peirce * np.arange(rank) / 2).sum()
        total += (size - rank) / 2 * math.log(2 * math.pi) + size / 2 * math.log(repeats)
        total -= shape * (log_scale + rank * math.log(repeats / 2))
        dimensions += size
    return float(total) if dimensions == pattern.n_colors else None
