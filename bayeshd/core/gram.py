"""Inner products between rows. Every trace statistic comes from them, so none needs p x p."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float64]

BLOCK_CELLS = 2**16
LEAST_BLOCK_WIDTH = 256
MOST_ROWS_FOR_MATRIX = 1000
STRIP_CELLS = 2**23
RANK_TOLERANCE = 1e-11


def centred_blocks(arrays: Sequence[Array], *, within: bool = False) -> Iterator[Array]:
    """The stacked groups a few columns at a time, centred on the grand mean or on their own.

    A block fits in the cache, and the caller may overwrite it. A constant column is exactly zero.
    """
    n, p = sum(map(len, arrays)), arrays[0].shape[1]
    width, ones = max(LEAST_BLOCK_WIDTH, BLOCK_CELLS // n), np.ones(n)
    edges = np.cumsum([len(array) for array in arrays])[:-1]
    for start in range(0, p, width):
        block = np.empty((n, min(width, p - start)))
        parts = np.split(block, edges)
        for array, part in zip(arrays, parts, strict=True):
            part[:] = array[:, start : start + width]
        for part in parts if within else [block]:
            mean = ones[: len(part)] @ part / len(part)
            # The mean of equal numbers may round to another number.
            suspects = np.flatnonzero(part[0] == part[-1])
            constant = suspects[(part[:, suspects] == part[0, suspects]).all(axis=0)]
            mean[constant] = part[0, constant]
            part -= mean
        yield block


class Gram:
    """G = Z Z', accumulated over blocks of Z's columns.

    Tall data, with more rows than columns and than `most_rows`, keep Z itself, since there G would
    be the larger of the two.
    """

    def __init__(self, blocks: Iterable[Array], most_rows: int | None = None) -> None:
        self._matrix: Array | None = None
        held: list[Array] = []
        width = 0
        for block in blocks:
            self.n, width = len(block), width + block.shape[1]
            held.append(block)
            if self.n <= max(most_rows or MOST_ROWS_FOR_MATRIX, width):
                if self._matrix is None:
                    self._matrix = np.zeros((self.n, self.n))
                while held:
                    part = held.pop()
                    self._matrix += part @ part.T
        self._rows = np.hstack(held) if held else np.empty((self.n, 0))

    @classmethod
    def of(cls, arrays: Sequence[Array], *, within: bool = False) -> "Gram":
        """The Gram matrix of the stacked groups, centred on the grand mean or on their own."""
        return cls(centred_blocks(arrays, within=within))

    @classmethod
    def from_matrix(cls, matrix: Array) -> "Gram":
        gram = cls([np.empty((len(matrix), 0))])
        gram._matrix = matrix
        return gram

    @property
    def is_tall(self) -> bool:
        return self._matrix is None

    @property
    def matrix(self) -> Array:
        """G itself, n x n even for tall data."""
        return self._rows @ self._rows.T if self._matrix is None else self._matrix

    @cached_property
    def diagonal(self) -> Array:
        """The rows' squared lengths."""
        if self._matrix is None:
            return np.einsum("ij,ij->i", self._rows, self._rows)
        return np.diag(self._matrix)

    def times(self, weights: Array) -> Array:
        """weights @ G."""
        if self._matrix is None:
            return (weights @ self._rows) @ self._rows.T
        return weights @ self._matrix

    def forms(self, weights: Array) -> Array:
        """w' G w for each w along the last axis of `weights`."""
        if self._matrix is None:
            return np.square(weights @ self._rows).sum(axis=-1)
        return np.einsum("...i,...i->...", weights @ self._matrix, weights)

    def squares_times(self, weights: Array) -> Array:
        """weights @ (G * G), the product with the squared entries."""
        if self._matrix is not None:
            return weights @ self._matrix**2
        rows, flat = self._rows, weights.reshape(-1, self.n)
        if len(flat) * rows.shape[1] < self.n / 2:
            forms = [np.einsum("ij,ij->i", rows @ ((rows.T * w) @ rows), rows) for w in flat]
            return np.reshape(forms, weights.shape)
        result, step = np.empty(flat.shape), max(1, STRIP_CELLS // self.n)
        for start in range(0, self.n, step):
            strip = rows[start : start + step] @ rows.T
            result[:, start : start + step] = flat @ np.square(strip, out=strip).T
        return result.reshape(weights.shape)

    @cached_property
    def sum_of_squares(self) -> float:
        """tr G²."""
        small = self._rows.T @ self._rows if self._matrix is None else self._matrix
        return float(np.vdot(small, small))

    def square_forms(self, weights: Array) -> Array:
        """w' (G * G) w for each row w of `weights`."""
        width = self._rows.shape[1]
        if self._matrix is not None or width**2 > self.n:
            return np.einsum("bi,bi->b", self.squares_times(weights), weights)
        # The form is also |Z' diag(w) Z|², whose entries are linear in w.
        forms = np.zeros(len(weights))
        for j in range(width):
            entries = weights @ (self._rows[:, j:] * self._rows[:, j, None])
            forms += 2 * np.einsum("bi,bi->b", entries, entries) - entries[:, 0] ** 2
        return forms

    @cached_property
    def spectrum(self) -> tuple[Array, Array]:
        """The positive eigenvalues, largest first, and their eigenvectors as columns."""
        small = self._rows.T @ self._rows if self._matrix is None else self._matrix
        values, vectors = np.linalg.eigh(small)
        kept = np.flatnonzero(values > RANK_TOLERANCE * values[-1])[::-1]
        values, vectors = values[kept], vectors[:, kept]
        # LAPACK's signs turn on rounding, and would change what a seed projects onto.
        vectors *= np.sign(np.cos(np.arange(len(vectors))) @ vectors + 1e-300)
        return values, self._rows @ (vectors / np.sqrt(values)) if self.is_tall else vectors

    @property
    def factor(self) -> Array:
        """L with L L' = G, and as many columns as G has rank."""
        values, vectors = self.spectrum
        return vectors * np.sqrt(values)
