"""How far a sample's total variance may lie from the true one, when the tails are unknown.

A small sample from a heavy-tailed law usually misses the tail, and so has both too little variance
and too little kurtosis to show it. Each draw therefore has a shape of its own (a fiducial draw):
take fresh normal scores z, and find the shifted lognormal a + b (exp(gz) - 1) / g that gives them
the first three L-moments of the rows' squared lengths. That law's mean is known, tail included.
"""

import numpy as np

from bayeshd.core.gram import Array

# Lengths have no long left tail, so g is not negative.
SHAPES = 0.0, 5.0
HALVINGS = 15


def variance_ratios(lengths: Array, rng: np.random.Generator, size: int) -> Array:
    """Draws of the mean of these squared lengths over the mean of their law."""
    weights = _l_moment_weights(len(lengths))
    mean, spread, skew = np.sort(lengths) @ weights
    scores = np.sort(rng.standard_normal((size, len(lengths))))
    low, high = (np.full(size, end) for end in SHAPES)
    for _ in range(HALVINGS):
        shape = (low + high) / 2
        means, spreads, skews = (np.expm1(shape[:, None] * scores) @ weights).T / shape
        too_even = skews * spread < skew * spreads
        low, high = np.where(too_even, shape, low), np.where(too_even, high, shape)
    unseen = spread / spreads * (np.expm1(shape**2 / 2) / shape - means)
    # In very few rows, a fitted law can have a negative mean.
    return 1 / np.maximum(1 + unseen / mean, 1e-9)


def _l_moment_weights(n: int) -> Array:
    """Hosking's unbiased weights on the order statistics, as three columns."""
    below = np.arange(n) / (n - 1)
    pairs_below = below * (np.arange(n) - 1) / (n - 2)
    return np.column_stack([np.ones(n), 2 * below - 1, 6 * pairs_below - 6 * below + 1]) / n
