"""Likelihood ratios between nested fits, and their null distributions."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from bayeshd.core.projections import wishart_root
from bayeshd.core.resampling import batch_size_for
from bayeshd.graphs.fitting.fit_result import GraphFit
from bayeshd.graphs.fitting.likelihood import Objective
from bayeshd.graphs.fitting.linalg import invert
from bayeshd.graphs.fitting.newton import Solution, minimise
from bayeshd.graphs.structure.partitions import Array, Labels

STATISTIC = "-2 log LR"
BOOTSTRAP = "parametric bootstrap samples"
NORMAL_ROWS = "the rows are independent and normal, and the larger model holds"


class Simulated(NamedTuple):
    """Simulated samples: their covariance matrices, their means and some of their centred rows."""

    covariances: Array
    means: Array
    rows: Array


def ratio(small: GraphFit, large: GraphFit) -> float:
    return max(0.0, 2 * (large.log_likelihood - small.log_likelihood))


def chi_squared(statistic: float, df: int) -> tuple[float, str]:
    return float(chdtrc(df, statistic)), f"chi-squared law with {df} df"


def simulator(fit: GraphFit, n_rows: int = 1) -> Callable[[np.random.Generator, int], Simulated]:
    """Simulated from the fitted model. All but `n_rows` rows are drawn as one Wishart matrix."""
    root, n, p = np.linalg.cholesky(fit._covariances[0]), fit.n, fit.p

    def draw(rng: np.random.Generator, size: int) -> Simulated:
        rows = rng.standard_normal((size, n_rows, p)) @ root.T
        rows -= rows.mean(axis=1, keepdims=True)
        scatter = rows.mT @ rows
        if n > n_rows:
            factors = root @ wishart_root(rng, size, n - n_rows, p).mT
            scatter += factors @ factors.mT
        return Simulated(scatter / n, rng.standard_normal((size, p)) @ root.T / np.sqrt(n), rows)

    return draw


def bootstrap_ratios(small: GraphFit, large: GraphFit, samples: Simulated) -> tuple[Array, Array]:
    """Each sample's ratio and null fit of K. Both models are fitted from the true parameters."""
    truth = small._family.pattern.matrices(small._entries)

    def refitted(fit: GraphFit) -> Solution:
        vertices, pattern = _vertices(small, fit), fit._family.pattern
        rows, columns = vertices[pattern.rows], vertices[pattern.columns]
        scatter, means = samples.covariances[:, rows, columns], samples.means[:, vertices]
        objective = Objective.of(fit._family, scatter, means, fit._blocks)
        return refit(objective, truth[:, rows, columns])

    null = refitted(small)
    with np.errstate(all="ignore"):
        gains, entries = null.value - refitted(large).value, small._family.entries(null.theta)
    return np.where(np.isfinite(gains), small.n * np.maximum(gains, 0), np.inf), entries


def score_spread(small: GraphFit, large: GraphFit, entries: Array, rows: Array) -> Array:
    """For each sample, the mean square of its rows' scores in the directions that H0 forbids.

    It is the null expectation of the ratio in large samples: the degrees of freedom for normal
    rows, and more for heavier tails. `entries` holds each sample's null fit of K.
    """
    precisions = small._family.pattern.matrices(entries)

    def spread(fit: GraphFit) -> Array:
        family, pattern, order = fit._family, fit._family.pattern, _vertices(small, fit)
        matrices = precisions[:, order[:, None], order]
        theta, covariances = family.parameters(pattern.entries(matrices)), invert(matrices)[0]
        inverse, total = invert(family.information(theta, covariances))[0], np.zeros(len(rows))
        fitted, height = pattern.entries(covariances), batch_size_for(len(rows) * len(pattern.rows))
        for top in range(0, rows.shape[1], height):
            surprises = pattern.outer(rows[:, top : top + height, order]) - fitted[:, None]
            repeated = theta.repeat(surprises.shape[1], axis=0)
            scores = family.gradient(repeated, surprises.reshape(len(repeated), -1))
            scores = scores.reshape(len(rows), -1, pattern.n_colors)
            total += np.vecdot(scores @ inverse, scores).sum(axis=1)
        return total / (2 * rows.shape[1])

    with np.errstate(all="ignore"):
        return spread(large) - spread(small)


def _vertices(small: GraphFit, other: GraphFit) -> Labels:
    """The number in the small graph of each vertex of the other."""
    return np.argsort(small._moments.columns)[other._moments.columns]


def randomised_ratios(small: GraphFit) -> Callable[[Array], Array]:
    """The ratio for each mean residual. The null fit is the same for every rearrangement."""
    moments, pattern = small._moments, small._family.pattern
    gap = moments.mean - small._centre
    about_null = pattern.entries(moments.covariance) + pattern.outer(gap)
    objective = Objective(small._family, about_null[None], gap[None])
    null_value = objective.at(small._family.parameters(small._entries)).value

    def ratios(gaps: Array) -> Array:
        free = replace(objective, scatter=about_null - pattern.outer(gaps), gaps=gaps)
        return small.n * np.maximum(null_value - refit(free, small._entries).value, 0)

    return ratios


def refit(objective: Objective, entries: Array) -> Solution:
    """Each sample's fit. Its value is -inf without an estimate, which counts as extreme."""
    start = np.repeat(objective.family.parameters(entries), len(objective.scatter), axis=0)
    return minimise(objective, start)
