"""How far coefficients stray by chance, beyond what a likelihood of independent columns expects.

Real columns vary together, and some vary more than the likelihood allows. Any two sets of rows then
differ along those directions, and the likelihood takes that for an effect. Giving each row its own
deviation would cure that at the cost of a parameter for each cell. Only the regression of those
deviations on the design can pass for an effect, so that alone is kept: a normal `drift` of the
coefficients, which a model and its null both have. Its covariance is the part of White's (1982)
sandwich that exceeds the inverse information.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes
from bayeshd.design.algebra import basis, centre_within, membership, without

ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Drift:
    """Coefficients by columns, as a linear map of standard normal sources.

    Attributes
    ----------
    spreads : ndarray
        What each column has alone.
    within, between : ndarray
        Factors by columns, for rows within a subject and for subjects.
    roots : ndarray
        For each of those three, a root of its covariance among the coefficients.
    """

    spreads: Array
    within: Array
    between: Array
    roots: Array

    @property
    def n_sources(self) -> int:
        return int(np.count_nonzero(self.spreads)) + len(self.within) + len(self.between)

    def of(self, sources: Any) -> Any:
        """`sources` is coefficients by sources, as an array or a tensor."""
        loose = self.spreads > 0
        total, start = 0 * self.roots[0][:, :1] * self.spreads, int(loose.sum())
        if start:
            own = sources[:, np.maximum(np.cumsum(loose) - 1, 0)] * self.spreads
            total = total + self.roots[0] @ own
        for root, loadings in zip(self.roots[1:], (self.within, self.between), strict=True):
            if len(loadings):
                total = total + root @ sources[:, start : start + len(loadings)] @ loadings
            start += len(loadings)
        return total


def estimate_drift(
    scores: Array, information: Array, design: Array, subjects: Codes | None = None
) -> Drift:
    """From each cell's score, a row's information in each column, and a design with an intercept.

    Only residuals from the design enter, so a real effect does not widen the drift.
    """
    n, subjects = len(design), np.arange(len(design)) if subjects is None else subjects
    per_score = np.divide(1, information, out=np.zeros(len(information)), where=information > 0)
    variances = _variances(without(basis(design), scores), n - design.shape[1])
    spreads = np.sqrt(np.maximum(variances - information, 0)) * per_score

    means = membership(subjects) / np.sqrt(np.bincount(subjects))[:, None]
    inner, outer = centre_within(subjects, design), means @ design
    lengths, span = np.linalg.norm(design, axis=0), basis(design)
    # A direction that lies mostly within subjects costs the subjects' means no freedom.
    directions, shares, _ = np.linalg.svd(means @ span, full_matrices=False)
    outer_span, inner_span = directions[:, shares**2 > 0.5], basis(inner, lengths)
    inner_df = n - len(outer) - inner_span.shape[1]
    within = excess_factors(without(inner_span, centre_within(subjects, scores)), inner_df)
    residuals = without(outer_span, means @ without(span, scores))
    between = excess_factors(residuals, len(outer) - outer_span.shape[1])

    inverse = np.linalg.inv(design.T @ design)[1:]
    roots = [_root(inverse @ part.T @ part @ inverse.T) for part in (design, inner, outer)]
    return Drift(spreads, within * per_score, between * per_score, np.array(roots))


def _variances(residuals: Array, df: int) -> Array:
    return np.sum(residuals**2, axis=0) / max(df, 1)


def excess_factors(residuals: Array, df: int) -> Array:
    """Loadings for what each eigenvalue of the correlations has above Marchenko and Pastur's edge.

    Independent columns reach that edge, so they get none.
    """
    sd = np.sqrt(_variances(residuals, df))
    varies = sd > ROUNDING * sd.max()
    if df < 2 or not varies.any():
        return np.empty((0, len(sd)))
    standard = residuals / np.where(varies, sd, np.inf) / np.sqrt(df)
    _, values, vectors = np.linalg.svd(standard, full_matrices=False)
    excess = values**2 - (1 + np.sqrt(varies.sum() / df)) ** 2
    loadings = np.sqrt(excess[excess > 0])[:, None] * vectors[excess > 0] * sd
    # The sign of a singular vector differs between machines, and saved draws depend on it.
    largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1)[:, None], axis=1)
    return loadings * np.sign(largest)


def _root(covariance: Array) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T
