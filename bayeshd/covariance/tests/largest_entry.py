"""The largest studentised difference between two groups' covariances, under many labellings.

It works in tiles that fit in the cache. The larger group's sums of products follow from the
smaller group's and the total, which all labellings share.
"""

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.compiled import jit
from bayeshd.core.permutations import Codes
from bayeshd.core.resampling import batch_size_for

type Floats = NDArray[np.floating]

WIDEST_TILE = 192
WORK_PER_BATCH = 10**10
# A variance below this share of the products' mean square is rounding error.
VARIANCE_FLOOR = 1e-5


class LargestEntry:
    """For rows whose columns have mean zero and sizes near 1. It works in their precision."""

    def __init__(self, rows: Floats, sizes: tuple[int, ...]) -> None:
        n, p = rows.shape
        count = -(-p // WIDEST_TILE)
        padded = np.pad(rows, ((0, 0), (0, -p % (16 * count))))
        self._tiles = padded.reshape(n, count, -1).swapaxes(0, 1).copy()
        self._smaller, self._m = int(np.argmin(sizes)), min(sizes)
        self.batch_size = batch_size_for(padded.size, most=min(256, WORK_PER_BATCH // (n * p**2)))

    def __call__(self, codes: Codes) -> tuple[Floats, Codes]:
        """For each labelling, the squared statistic and its two columns."""
        n, m = codes.shape[1], self._m
        dealt = self._tiles.take(np.argsort(codes != self._smaller, axis=1), axis=1)
        means = dealt[:, :, :m].mean(axis=2)
        small = dealt[:, :, :m] - means[:, :, None]
        dealt[:, :, :m] = small
        dealt[:, :, m:] += m / (n - m) * means[:, :, None]
        squares = np.square(dealt, out=dealt)
        squares /= np.repeat([m, n - m], [m, n - m]).astype(squares.dtype)[:, None]
        constants = np.array([1 / m, 1 / (n - m), VARIANCE_FLOOR, 1e-30], squares.dtype)
        largest, pairs = np.zeros(len(codes), squares.dtype), np.zeros((len(codes), 2), np.intp)
        shifts = means * (n * m / (n - m)) ** 0.5
        for strip in range(len(self._tiles)):
            _search_strip(strip, self._tiles, small, squares, shifts, constants, largest, pairs)
        return largest.astype(float), np.sort(pairs)


@jit(fastmath=True, error_model="numpy")
def _search_strip(
    strip: int,
    tiles: Floats,
    small: Floats,
    squares: Floats,
    shifts: Floats,
    constants: Floats,
    largest: Floats,
    pairs: Codes,
) -> None:
    """Raise `largest` with the entries of one strip of the upper triangle."""
    over_m, over_rest, floor, tiny = constants
    width = tiles.shape[2]
    scatter, fourth = np.empty((width, width), tiles.dtype), np.empty((width, width), tiles.dtype)
    gaps, variances = np.empty(width, tiles.dtype), np.empty(width, tiles.dtype)
    for tile in range(strip, len(tiles)):
        total = tiles[strip].T @ tiles[tile]
        for b in range(len(largest)):
            np.dot(small[strip, b].T, small[tile, b], scatter)
            np.dot(squares[strip, b].T, squares[tile, b], fourth)
            for i in range(width):
                shift, record, broken = shifts[strip, b, i], largest[b], False
                for j in range(width):
                    own = scatter[i, j] * over_m
                    rest = (total[i, j] - scatter[i, j] - shift * shifts[tile, b, j]) * over_rest
                    variance = fourth[i, j] - own * own * over_m - rest * rest * over_rest
                    gaps[j] = (own - rest) * (own - rest)
                    variances[j] = max(variance, floor * fourth[i, j] + tiny)
                    broken |= gaps[j] > record * variances[j]
                for j in range(width if broken else 0):
                    if gaps[j] > largest[b] * variances[j]:
                        largest[b] = gaps[j] / variances[j]
                        pairs[b, 0], pairs[b, 1] = strip * width + i, tile * width + j
