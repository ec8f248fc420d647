"""Combinations of rows that hardly vary, as batch corrections and duplicated samples leave."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from bayeshd.core.gram import Array
from bayeshd.design import Units
from bayeshd.design.algebra import added_basis, basis
from bayeshd.linear.least_squares import NO_ROOM

# A direction is empty if its variance is this many times below both the next one's and the lower
# quartile's: that is, at under half their SD.
FAR_BELOW = 4
# What is left of an exact zero when a file keeps two or three decimals.
ROUNDING_SHARE = 1e-3


def with_dependent_directions(units: Units, gram: Array, p: int) -> Units:
    """The units with those directions among the nuisance, or the same units if there are none.

    The directions come from the null residuals' Gram matrix, and so use no labels. They would
    otherwise count as degrees of freedom, and as evidence of a nearly singular covariance.
    """
    known, m = units.nuisance.shape[1], units.df + units.q
    spreads = np.diag(gram) / (1 - np.sum(units.nuisance**2, axis=1))
    scales = np.sqrt(spreads.clip(ROUNDING_SHARE * spreads.mean()))
    scaled = gram / scales / scales[:, None]
    values = np.linalg.eigvalsh(scaled)[known:]
    rounding = ROUNDING_SHARE * np.quantile(values, 0.75)
    # With under twice as many columns as rows, chance alone gives some small eigenvalues.
    bound = np.quantile(values[values >= rounding], 0.25) / FAR_BELOW
    bound = bound if p >= 2 * m else rounding * ROUNDING_SHARE
    empty = np.flatnonzero((values[:-1] < bound) & (FAR_BELOW * values[:-1].clip(0) < values[1:]))
    # If most directions are empty, it is the columns that repeat each other.
    if not empty.size or empty[-1] + 1 > min((m + 1) // 2, units.df - 1):
        return units
    vectors = np.linalg.eigh(scaled)[1][:, : known + empty[-1] + 1] / scales[:, None]
    directions = np.linalg.svd(vectors - units.nuisance @ (units.nuisance.T @ vectors), False)[0]
    directions = directions[:, : empty[-1] + 1]
    overlap = basis(units.free).T @ directions
    for chosen in (directions, directions @ null_space(overlap, rcond=NO_ROOM)):
        wider = replace(units, covariates=np.hstack([units.covariates, chosen]))
        keeps_term = np.linalg.svd(overlap @ directions.T @ chosen, compute_uv=False).max(initial=0)
        if chosen.size and keeps_term < 1 - ROUNDING_SHARE and wider.room.min() > NO_ROOM:
            return wider
    return units
