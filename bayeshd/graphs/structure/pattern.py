"""The nonzero entries of a precision matrix and their colors, as arrays."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeshd.graphs.structure.partitions import Array, Labels

DENSE_CELLS = 2**13
STACKED_CELLS = 2**24


class Pattern:
    """The p diagonal entries and then one entry per edge, sorted by color.

    Vertex colors come first, so color u stands for the paper's matrix T^u. Every method takes a
    stack, with one problem per row.
    """

    def __init__(self, vertex_colors: Labels, ends: Labels, edge_colors: Labels) -> None:
        self.p = len(vertex_colors)
        self.n_vertex_colors = int(vertex_colors[-1]) + 1
        self.vertex_colors, self.ends, self.edge_colors = vertex_colors, ends, edge_colors
        diagonal = np.arange(self.p)
        self.rows = np.concatenate([diagonal, ends[:, 0]])
        self.columns = np.concatenate([diagonal, ends[:, 1]])
        self.colors = np.concatenate([vertex_colors, edge_colors + self.n_vertex_colors])
        self.n_colors = int(self.colors[-1]) + 1
        self.firsts = np.searchsorted(self.colors, np.arange(self.n_colors))
        self.sizes = np.bincount(self.colors)
        # How often each entry occurs in the symmetric matrix.
        self.weights = 1.0 + (self.rows != self.columns)

    @cached_property
    def is_edge_regular(self) -> bool:
        joined = np.sort(self.vertex_colors[self.ends], axis=1)
        return bool((joined == joined[self.firsts[self.colors[self.p :]] - self.p]).all())

    @cached_property
    def arcs(self) -> tuple[Labels, Labels, Labels]:
        """The tail, head and edge color of each edge in each direction."""
        return self.ends.T.ravel(), self.ends[:, ::-1].T.ravel(), np.tile(self.edge_colors, 2)

    def matrices(self, entries: Array) -> Array:
        full = np.zeros((len(entries), self.p, self.p))
        full[:, self.rows, self.columns] = full[:, self.columns, self.rows] = entries
        return full

    def entries(self, matrices: Array) -> Array:
        return matrices[..., self.rows, self.columns]

    def outer(self, vectors: Array) -> Array:
        """The entries of d d'."""
        return vectors[..., self.rows] * vectors[..., self.columns]

    def sums(self, entries: Array) -> Array:
        return np.add.reduceat(entries, self.firsts, axis=-1)

    def averages(self, entries: Array) -> Array:
        return self.sums(entries) / self.sizes

    def trace_products(self, covariances: Array, first: int = 0) -> Array:
        """tr(T^u Σ T^v Σ) for every pair of colors from `first` on."""
        if self._stacked is None:
            return self._trace_products_by_entry(covariances, first)
        stacked = self._stacked
        if isinstance(stacked, np.ndarray) or len(covariances) == 1:
            products = stacked @ (covariances[0] if len(covariances) == 1 else covariances)
        else:
            products = np.array([stacked @ covariance for covariance in covariances])
        shape = (len(covariances), self.n_colors - first, self.p**2)
        products = products[..., first * self.p :, :]
        transposed = products.reshape(*shape[:2], self.p, self.p).mT.reshape(shape)
        return products.reshape(shape) @ transposed.mT

    @cached_property
    def has_few_colors(self) -> bool:
        """Whether one p by p product per color is cheaper than visiting each pair of entries."""
        cells = self.n_colors * self.p**2
        cheaper = cells * (1 + self.n_colors / 30) < len(self.rows) ** 2
        return cells <= 2**9 or (cheaper and cells <= STACKED_CELLS)

    @property
    def cells(self) -> int:
        """About how many numbers one problem holds at a time, for sizing batches."""
        work = self.n_colors * self.p**2 if self.has_few_colors else len(self.rows) ** 2
        return 2 * (work + self.p**2)

    @cached_property
    def _stacked(self) -> Any:
        """The matrices T^u on top of each other."""
        if not self.has_few_colors:
            return None
        shape = (self.n_colors * self.p, self.p)
        rows = np.concatenate([self.rows, self.ends[:, 1]])
        rows += self.p * np.concatenate([self.colors, self.colors[self.p :]])
        columns = np.concatenate([self.columns, self.ends[:, 0]])
        if shape[0] * shape[1] > DENSE_CELLS:
            return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=shape)
        dense = np.zeros(shape)
        dense[rows, columns] = 1
        return dense

    def _trace_products_by_entry(self, covariances: Array, first: int) -> Array:
        from bayeshd.graphs.structure.traces import trace_products_by_entry

        bounds = np.append(self.firsts[first:], len(self.rows))
        return trace_products_by_entry(covariances, self.rows, self.columns, bounds, self.weights)
