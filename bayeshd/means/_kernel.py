"""Chen and Qin's statistic for any design, as a quadratic form in the rows' inner products."""

from collections.abc import Iterator
from itertools import combinations_with_replacement

import numpy as np

from bayeshd.core.gram import Array, Gram
from bayeshd.core.permutations import Codes
from bayeshd.means._study import Study, centre_within, sums_by
from bayeshd.means._tail import SumOfSquares, skew_dimension, welch_df


class Kernel:
    """Inner products of distinct rows, cleared of everything that the rows' own lengths explain.

    With that U-centring (Székely and Rizzo 2014), c'Gc has mean zero under equal means whatever
    each row's covariance, and for two groups it is proportional to Chen and Qin's numerator.
    `strata` is None when the rows are not centred, as for one group.
    """

    def __init__(self, gram: Gram, strata: Codes | None) -> None:
        self.gram, self._strata = gram, strata
        lengths, offsets = gram.diagonal, np.zeros(gram.n)
        if strata is not None:
            n, totals = np.bincount(strata)[strata], np.bincount(strata, lengths)[strata]
            # For a pair any offsets that add up to its squared length cancel the product.
            offsets = np.where(n > 2, lengths - totals / (2 * np.maximum(n - 1, 1)), lengths / 2)
            offsets /= np.maximum(n - 2, 1)
        self._offsets, self._own_terms = offsets, lengths + 2 * offsets
        if gram.is_tall:
            self._row_squares = gram.squares_times(np.ones(gram.n)) - lengths**2
        else:
            self._squares = self._products() ** 2

    def _products(self) -> Array:
        """The U-centred products, scaled so that their squares are unbiased."""
        products, strata = self.gram.matrix.copy(), self._strata
        if strata is not None:
            n = np.bincount(strata)[strata]
            within = products + self._offsets + self._offsets[:, None]
            within *= np.sqrt(np.where(n > 3, (n - 1) / np.maximum(n - 3, 1), 0))
            products *= np.sqrt(np.outer(n / (n - 1), n / (n - 1)))
            np.copyto(products, within, where=strata == strata[:, None])
        np.fill_diagonal(products, 0)
        return products

    @classmethod
    def of(cls, study: Study, most_rows: int | None = None) -> "Kernel":
        return cls(Gram(_columns(study), most_rows), study.strata if study.n_groups > 1 else None)

    def whitened(self) -> "Kernel":
        """The kernel after a ridge-regularised whitening, which uses no labels.

        It sees what random projections see, differences that strong correlations would hide,
        without their sensitivity to unequal spread.
        """
        values, vectors = self.gram.spectrum
        ridge = np.median(values)
        if not self.gram.is_tall:
            # Noisy rows would be damped more than quiet ones, which reads as a group difference.
            # So every row first gets the same length apart from what the other rows explain.
            strata = self._strata
            room = 1.0 if strata is None else 1 - 1 / np.bincount(strata)[strata]
            noise = ridge / (1 - vectors**2 @ (values / (values + ridge)) / room)
            excess = np.diag(noise - noise.mean())
            if strata is not None:
                excess = centre_within(strata, centre_within(strata, excess).T)
            values, vectors = Gram.from_matrix(self.gram.matrix - excess).spectrum
        return Kernel(Gram([vectors * np.sqrt(values / (values + ridge))]), self._strata)

    def z(self, contrasts: Array) -> Array:
        """The studentised statistic for each labelling."""
        return self._excess(contrasts) / np.sqrt(self._variance(contrasts))

    def against_noise(self, study: Study) -> SumOfSquares:
        """z for the study's own labels, and the degrees of freedom of its law.

        The fitted difference is taken out of the variance first. Otherwise z would level off as
        the difference grows, which a permutation test tolerates but a Bayes factor does not.
        """
        contrasts = study.contrasts(study.observed_labels)
        excess, noise = self._excess(contrasts)[0], self
        if excess > 0 and not self.gram.is_tall:
            hat = contrasts[:, 0].T @ np.linalg.pinv(contrasts[:, 0].T, rtol=1e-9)
            fitted = hat @ self.gram.matrix @ hat
            own = Kernel(Gram.from_matrix(fitted), self._strata)._excess(contrasts)[0]
            remainder = self.gram.matrix - fitted * excess / max(own, excess)
            noise = Kernel(Gram.from_matrix(remainder), self._strata)
        variance = max(noise._variance(contrasts)[0], self._least_variance)
        shares = np.bincount(study.codes, (contrasts**2).sum(axis=(0, 1)) * noise.gram.diagonal)
        dfs = np.array(study.grouped.sizes) - 1.0
        dfs *= 1 - study.strata.max() / dfs.sum()
        return SumOfSquares(
            float(excess / np.sqrt(variance)),
            float(2 * shares.sum() ** 2 / variance),
            noise._skew_dimension(contrasts[:, 0], max(1, study.n_groups - 1)),
            welch_df(np.maximum(shares, np.sqrt(self._least_variance)), dfs),
        )

    def _skew_dimension(self, contrasts: Array, rank: int) -> float:
        if self.gram.is_tall:
            values = self.gram.spectrum[0]
            return rank * float(np.sum(values**2) ** 3 / np.sum(values**3) ** 2)
        hat = contrasts.T @ contrasts
        return rank * skew_dimension(self._products(), hat - np.diag(np.diag(hat)))

    def _excess(self, contrasts: Array) -> Array:
        return (self.gram.forms(contrasts) - contrasts**2 @ self._own_terms).sum(axis=0)

    @property
    def _least_variance(self) -> float:
        # Mutually orthogonal rows leave only rounding error in both parts of z.
        return float(1e-6 * self.gram.diagonal.mean()) ** 2

    def _variance(self, contrasts: Array) -> Array:
        variance = np.zeros(contrasts.shape[1])
        for g, h in combinations_with_replacement(range(len(contrasts)), 2):
            variance += (2 if g == h else 4) * self._square_forms(contrasts[g] * contrasts[h])
        return np.maximum(variance, self._least_variance)

    def _square_forms(self, weights: Array) -> Array:
        if not self.gram.is_tall:
            return np.einsum("bi,bi->b", weights @ self._squares, weights)
        # Shuffled labels are unrelated to so many rows, so the squares' margins suffice. The
        # data's own get no less, or a small group's z would vary more than the shuffled ones.
        forms = (weights @ self._row_squares) ** 2 / self._row_squares.sum()
        if len(weights) > 1:
            return forms
        exact = self.gram.square_forms(weights) - weights**2 @ self.gram.diagonal**2
        return np.maximum(forms, exact)


def _columns(study: Study) -> Iterator[Array]:
    """The study's columns, and one more for each that has missing cells.

    Centring makes the observed cells of a column negatively correlated, which U-centring undoes
    only if they are the same cells in every column. The extra column cancels that correlation, and
    its random signs keep it from linking strata.
    """
    rng, strata = np.random.default_rng(0), study.strata
    for block in study.blocks():
        yield block.values
        if block.observed is not None and study.n_groups > 1:
            counts = sums_by(strata, block.observed)
            loadings = rng.choice([-1, 1], counts.shape) / np.sqrt(np.maximum(counts - 1, 1))
            yield centre_within(strata, block.observed * loadings[strata])
