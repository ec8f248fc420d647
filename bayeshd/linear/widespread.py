"""The widespread alternative as one model of the whole table, and the evidence for it."""

from functools import cached_property

import numpy as np

from bayeshd.core.gram import Array, Gram
from bayeshd.core.scale_priors import LikelihoodCurve
from bayeshd.design.algebra import without
from bayeshd.linear.least_squares import Regression
from bayeshd.linear.matrix_t import LOG_SCALE_SD, FixedRows, FreeRows, Posterior, laplace
from bayeshd.linear.products import ROW_SD, RowProducts
from bayeshd.linear.row_variances import SLOPE_SD, spread_columns

# The median of the half-Cauchy prior on the size of the standardised effects.
WIDESPREAD_SCALE = 0.2
# Each step of the full fit costs n³. With more rows, their relative variances are known well
# enough to be plugged in.
MOST_FREE_ROWS = 300


class WidespreadModel:
    """The ingredients of the matrix-t regression, for the closed form and for PyMC alike.

    Attributes
    ----------
    tested : ndarray
        The tested columns, scaled so that their coefficients are exchangeable.
    offset, columns, sds : ndarray
        log v = offset + columns @ eta, where eta has independent normal priors with these SDs.
        The first column is constant.
    """

    def __init__(self, products: RowProducts, regression: Regression) -> None:
        self.products, self._regression = products, regression
        units, self.p = products.study.units, products.study.p
        self.tested, self.offset = units.free @ units.prior_root, np.zeros(units.n)
        self.columns, self.sds = np.ones((units.n, 1)), np.array([LOG_SCALE_SD])
        if units.n > MOST_FREE_ROWS:
            self.offset = np.log(regression.variances)
            return
        # A few variables cannot tell a noisy row from an extreme one, and weighing skewed rows
        # down would change the question from the mean to another centre.
        own = np.eye(units.n)[:, : units.n * (self.p > units.df + units.q)]
        slopes = spread_columns(units)
        self.columns = np.hstack([self.columns, slopes, own])
        self.sds = np.repeat([LOG_SCALE_SD, SLOPE_SD, ROW_SD], [1, slopes.shape[1], own.shape[1]])

    @cached_property
    def floor(self) -> float:
        """What standardising adds to the effects' variance under both hypotheses."""
        if self.products.clean is None:
            return 0.0
        regression = self._regression
        precise = without(regression.nuisance, self.tested * regression.weights)
        estimators = precise * regression.weights
        excess = np.vdot(estimators, self.products.self_influence @ estimators) / self.p
        return max(0.0, float(excess / np.sum((precise.T @ precise) ** 2)))

    def _posterior(self) -> Posterior:
        gram, units = self.products.gram, self.products.study.units
        if units.n <= MOST_FREE_ROWS:
            fixed = gram.matrix, self.p, units.nuisance
            return FreeRows(*fixed, self.tested, self.columns, self.sds)
        nuisance, weights = self._regression.nuisance, self._regression.weights
        whitened = Gram([without(nuisance, gram.factor * weights)])
        tested = without(nuisance, self.tested * weights)
        return FixedRows(*whitened.spectrum, units.df + units.q, self.p, tested)

    @cached_property
    def curve(self) -> LikelihoodCurve:
        """The log likelihood ratio against H0, as a function of the effects' size."""
        posterior = self._posterior()
        theta, null = laplace(posterior, self.floor, posterior.start)
        modes = {-np.inf: theta}

        def log_ratio(log_size: float) -> float:
            start = modes[min(modes, key=lambda known: abs(known - log_size))]
            modes[log_size], value = laplace(posterior, self.floor + np.exp(2 * log_size), start)
            return value - null

        # The effects begin to show where they add a standard error to the sum of squares.
        showing = -np.log(np.sum(self.tested**2) * np.sqrt(self.p / self.tested.shape[1])) / 2
        return LikelihoodCurve.trace(log_ratio, float(showing))

    def log_bf10(self, prior_scales: Array) -> Array:
        return self.curve.under_half_cauchy(WIDESPREAD_SCALE * prior_scales)
