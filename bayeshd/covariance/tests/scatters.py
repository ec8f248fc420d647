"""The groups' scatter matrices under many labellings, and the classical statistics on them.

Arrays of scatters are groups x labellings x tables x p x p, and `dfs` holds each group's rows
less one.
"""

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.gram import Array
from bayeshd.core.permutations import indicators
from bayeshd.core.resampling import batch_size_for
from bayeshd.covariance.tests.alignment import align

MOST_OUTER_CELLS = 2**22


def whiten(centred: Array) -> tuple[Array, Array]:
    """The nearest table with orthonormal columns, and the least singular value over the largest.

    The statistics here are the same for it, and medians are as precise in every direction.
    """
    left, values, right = np.linalg.svd(centred, full_matrices=False)
    return left @ right, values[..., -1] / np.maximum(values[..., 0], 1e-300)


class Scatters:
    """For a stack of whitened tables, each with its groups' rows one after another."""

    def __init__(self, whitened: Array, sizes: tuple[int, ...]) -> None:
        self._rows, self.dfs = align(whitened, sizes), np.array(sizes) - 1
        tables, n, p = whitened.shape
        self._products, cells = None, 2 * whitened.size
        if tables * n * p**2 <= MOST_OUTER_CELLS:
            self._products = np.einsum("tni,tnj->ntij", self._rows, self._rows, order="C")
            cells = len(sizes) * n
        self.batch_size = batch_size_for(cells + 3 * len(sizes) * tables * p**2)

    def __call__(self, codes: NDArray[np.intp]) -> Array:
        sizes = self.dfs + 1
        if self._products is None:
            dealt = self._rows[:, np.argsort(codes, axis=1)].swapaxes(0, 1)
            parts = np.split(dealt, np.cumsum(sizes)[:-1], axis=2)
            centred = [part - part.mean(axis=2, keepdims=True) for part in parts]
            return np.stack([part.swapaxes(2, 3) @ part for part in centred])
        members = indicators(codes, len(sizes))
        sums = np.tensordot(members / np.sqrt(sizes)[:, None, None], self._rows, axes=(2, 1))
        return np.tensordot(members, self._products, axes=1) - sums[..., None] * sums[..., None, :]


def log_likelihood_ratio(scatters: Array, counts: NDArray[np.intp]) -> Array:
    """Σ count (log det pooled - log det own), where each matrix is its scatter over its count."""
    pooled, own = (np.linalg.slogdet(s).logabsdet for s in (scatters.sum(axis=0), scatters))
    constant = scatters.shape[-1] * (counts @ np.log(counts / counts.sum()))
    with np.errstate(invalid="ignore"):
        return constant + np.tensordot(counts, pooled - own, axes=1)


def box_statistic(scatters: Array, dfs: NDArray[np.intp]) -> Array:
    p, excess = scatters.shape[-1], np.sum(1 / dfs) - 1 / dfs.sum()
    correction = excess * (2 * p**2 + 3 * p - 1) / (6 * (p + 1) * (len(dfs) - 1))
    return (1 - correction) * log_likelihood_ratio(scatters, dfs)


def wald_statistic(scatters: Array, dfs: NDArray[np.intp]) -> Array:
    """Σ df tr(S⁻¹S_g - I)² / 2."""
    p, total = scatters.shape[-1], dfs.sum()
    # A labelling that matches a two-valued variable has a singular pooled scatter.
    shares = np.linalg.inv(scatters.sum(axis=0) + 1e-14 * np.eye(p)) @ scatters
    squares = np.einsum("...ij,...ji->...", shares, shares)
    return (np.tensordot(total**2 / dfs, squares, axes=1) - total * p) / 2


def equality_df(n_groups: int, p: int) -> int:
    return (n_groups - 1) * p * (p + 1) // 2
