"""A standardised sum of squares that stays unbiased for groups of unequal spread or shape.

Dividing a column by its own SD ties its weight to its mean difference when the groups differ
in spread or skewness. The bias is small, but it adds up over the columns. Here the rows are dealt
into folds, and the product of two folds' differences is scaled by the variance of the other rows.
"""

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes
from bayeshd.means._columns import LEAST_VARIANCE
from bayeshd.means._study import Block, Study, centre_within, sums_by

MOST_FOLDS = 12
N_DEALS = 8


class CrossFit:
    """Several deals of a design's rows into folds. They are the same on every call."""

    def __init__(self, study: Study) -> None:
        rng = np.random.default_rng(0)
        deals = [_deal(study, rng) for _ in range(N_DEALS)]
        self._n_folds = n_folds = deals[0].max() + 1
        self._members = np.array([np.eye(n_folds)[folds].T for folds in deals])
        self._parts = [study.strata * n_folds + folds for folds in deals]
        contrasts = [study.contrasts(study.observed_labels, parts) for parts in self._parts]
        self._contrasts = np.array(contrasts) * self._members[:, None]
        self._pairs = np.triu_indices(n_folds, 1)
        self._others = 1 - self._members[:, self._pairs[0]] - self._members[:, self._pairs[1]]

    def z(self, study: Study) -> float:
        """The statistic of a study with this design, over its null standard deviation."""
        products = np.zeros((N_DEALS, self._n_folds, self._n_folds))
        (first, second), rare = self._pairs, np.zeros(2)
        for block in study.blocks():
            if study.n_groups == 1:
                rare += _rare_event_counts(block)
            for deal, others in enumerate(self._others):
                values, observed = block.values, block.observed
                counts = others.sum(1, keepdims=True) if observed is None else others @ observed
                counts = np.maximum(counts, 1)
                variances = others @ values**2 / counts
                if study.n_groups > 1:
                    variances -= (others @ values / counts) ** 2
                    if observed is not None:
                        # A fold's contrast no longer adds up to zero, and would see the centring.
                        values = centre_within(self._parts[deal], values, observed)
                variances[variances < LEAST_VARIANCE] = np.inf
                for shifts in self._contrasts[deal] @ values:
                    terms = np.einsum("ij,ij->i", shifts[first] / variances, shifts[second])
                    products[deal, first, second] += terms
        variance = _null_variance(products + products.swapaxes(1, 2)).mean()
        # A rare event that no row shows moves every product at once, and U-centring misses that.
        # Constant columns are taken for such only as far as others show an event just once.
        variance += rare.min() * (study.grouped.n * (1 - 1 / self._n_folds) / 2) ** 2
        return float(products.sum() / N_DEALS / np.sqrt(variance)) if variance > 0 else 0.0


def _rare_event_counts(block: Block) -> Array:
    """How many columns have no odd value out, and how many have exactly one."""
    odd = block.values != np.median(block.values, axis=0)
    counts = (odd if block.observed is None else odd * block.observed).sum(axis=0)
    return np.array([np.sum(counts == 0), np.sum(counts == 1)])


def _deal(study: Study, rng: np.random.Generator) -> Codes:
    """A fold for each row, such that a fold holds all of a stratum's groups or none."""
    sizes = sums_by(study.strata, np.eye(study.n_groups)[study.codes])
    reach = np.where(sizes > 0, sizes, np.inf).min(axis=1).clip(max=MOST_FOLDS).astype(np.intp)
    turn = rng.permutation(len(reach))
    starts = np.empty_like(reach)
    starts[turn] = np.cumsum(reach[turn]) - reach[turn]
    order = np.lexsort((rng.random(study.grouped.n), study.cells))
    position = np.empty_like(order)
    position[order] = np.arange(len(order))
    return (starts[study.strata] + position % reach[study.strata]) % MOST_FOLDS


def _null_variance(products: Array) -> Array:
    """The variance of the sum over pairs of folds, after U-centring removes any true difference."""
    n = products.shape[1]
    squares = (products**2).sum(axis=(1, 2))
    if n < 4:
        return squares / 2
    rows = products.sum(axis=2)
    centred = squares - 2 * (rows**2).sum(axis=1) / (n - 2) + rows.sum(1) ** 2 / ((n - 1) * (n - 2))
    return centred * (n - 1) / (n - 3) / 2
