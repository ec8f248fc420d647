"""Combine and adjust many p-values."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bayeshd.core.resampling import TIE_TOLERANCE

type Array = NDArray[np.float64]

FDR = 0.05
HUGE = 1e300


def benjamini_hochberg(pvalues: ArrayLike) -> Array:
    """p-values adjusted to hold the false discovery rate."""
    from scipy.stats import false_discovery_control

    return np.atleast_1d(false_discovery_control(pvalues))


def tail_shares(statistics: Array) -> Array:
    """For each entry, the share of its column that is as large, counting near-ties.

    An undefined entry counts as the largest.
    """
    shares = np.empty_like(statistics)
    for j, column in enumerate(np.nan_to_num(statistics.T, nan=HUGE, posinf=HUGE, neginf=-HUGE)):
        order = np.argsort(column)
        ordered = column[order]
        sizes = np.where(np.abs(ordered) < HUGE, np.abs(ordered), 0)
        threshold = ordered - TIE_TOLERANCE * (sizes + np.median(sizes))
        shares[order, j] = 1 - np.searchsorted(ordered, threshold) / len(column)
    return shares


def combine_statistics(statistics: Array, weights: Sequence[float] | None = None) -> Array:
    """One statistic from several that were computed on the same resamples.

    Row 0 is the observed data, and large values are extreme in every column. The result is minus
    log10 of the harmonic mean of the columns' resampling p-values: it follows the smallest, and
    the others break ties. Calibrate it by comparing entry 0 with the rest.
    """
    return np.log10(np.average(1 / tail_shares(statistics), axis=1, weights=weights))
