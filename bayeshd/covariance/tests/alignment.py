"""Rows that can be permuted between groups whose means differ.

Centring on the mean ties a group's rows together and spreads each outlying cell over all of them.
Centring on the median does much less of either, and statistics centre each permuted group anew.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.gram import Array, Gram, centred_blocks
from bayeshd.core.permutations import indicators

# In this few rows, the maximum over pairs of variables is at times too small in permutations of
# rows centred on medians, and at other times on means. Each permutation then takes the larger.
FEW_ROWS = 30


def align(rows: Array, sizes: Sequence[int]) -> Array:
    """Shift the groups of a table, or of several, in place to equal medians and a mean of zero."""
    for part in np.split(rows, np.cumsum(sizes)[:-1], axis=-2):
        # Sorting is several times quicker than np.median.
        ordered, n = np.sort(part, axis=-2), part.shape[-2]
        part -= (ordered[..., [n // 2], :] + ordered[..., [(n - 1) // 2], :]) / 2
    rows -= rows.mean(axis=-2, keepdims=True)
    return rows


def aligned_blocks(arrays: Sequence[Array]) -> Iterator[Array]:
    """The stacked groups, aligned, a few columns at a time."""
    sizes = [len(array) for array in arrays]
    return (align(block, sizes) for block in centred_blocks(arrays, within=True))


def untied(gram: Gram, codes: NDArray[np.intp]) -> Gram:
    """The Gram matrix of aligned rows, with no mean inner product within or between groups.

    The error in a group's medians is common to its rows. Summed over many columns it would look
    like a factor in every permuted group. Removing it changes nothing for the true groups.
    """
    if gram.is_tall:
        return gram
    members = indicators(codes[None], int(codes.max()) + 1)[:, 0]
    sizes = members.sum(axis=1)
    totals = gram.times(members) @ members.T - np.diag(members @ gram.diagonal)
    means = totals / (np.outer(sizes, sizes) - np.diag(sizes))
    return Gram.from_matrix(gram.matrix - members.T @ means @ members)
