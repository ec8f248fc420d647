"""Shrunken log-fold changes and their Bayes factor, by quadrature.

Given a category's total, its quasi-count in the group is binomial with log odds
`log(exposure ratio) + δ`, which removes the unknown shared composition. The log-fold changes δ
are Student t(4) with a common half-Cauchy scale, so every integral has one dimension.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import kl_div, log_expit, logsumexp

from bayeshd.compare.counts.contrast import Contrast
from bayeshd.counts._dirichlet.table import Array, ratio
from bayeshd.results.bayes import log_mean_exp

LONE_SCALE_FACTOR = 4
SENSITIVITY_FACTORS = 2.0 ** np.arange(-2, 2.5, 0.5)
LARGE_SHARE, LARGE_SCALE = 0.1, 1.0
WIDE_SCALE = 2.0
LARGEST_SCALE = 16
SCALE_STEP = math.log(2) / 2
FINE_STEPS = 32
CATEGORIES_PER_BLOCK = 256
# Nodes about a category's estimate, in standard errors.
_OFFSETS = 2 * np.sinh(np.linspace(-3.2, 3.2, 81))


def _t_mass(nodes: Array, scale: float) -> Array:
    """The t(4) probability between neighbouring nodes, none of which straddle zero."""
    distance = np.abs(nodes) / scale
    root = np.sqrt(4 + distance**2)
    rest = 4 / (root * (root + distance))
    return np.abs(np.diff(rest * rest * (3 - rest))) / 4


def _prior_masses(nodes: Array, scales: Array, large_share: float) -> Iterator[Array]:
    large = _t_mass(nodes, LARGE_SCALE) if large_share else None
    for scale in scales:
        own = _t_mass(nodes, scale)
        yield own if large is None or scale > LARGE_SCALE else own + large_share * (large - own)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """The quasi-likelihood of each category's log-fold change; Student's form if `df` is finite."""

    counts: Array
    offsets: Array
    df: float

    @classmethod
    def of(cls, contrast: Contrast, *, under_null: bool = False) -> "Likelihood":
        """`under_null` takes the variances about the common mean, as a score test does.

        A category then has the right null expectation however skewed it is, which a product over
        thousands of categories needs; but it can give only so much evidence on its own.
        """
        observed = contrast.observed
        means, exposures = observed.means[:, 0], (observed.exposures / observed.caution)[:, 0]
        counts, offsets = means * exposures, np.log(exposures[1] / exposures[0])
        if not under_null:
            return cls(counts, offsets, contrast.df)
        t_squared = ratio((means[1] - means[0]) ** 2, (means / exposures).sum(axis=0))
        return cls(counts * (contrast.df + 1) / (contrast.df + t_squared), offsets, math.inf)

    def with_empty_category(self) -> "Likelihood":
        return Likelihood(
            np.pad(self.counts, ((0, 0), (0, 1))), np.append(self.offsets, 0), self.df
        )

    @property
    def standard_errors(self) -> Array:
        return np.sqrt((1 / (self.counts + 0.5)).sum(axis=0))

    def scales(self) -> Array:
        """A grid of the prior's scale, from one that these data cannot tell from zero."""
        least = min(1, 1 / np.linalg.norm(self.standard_errors**-2.0) ** 0.5) / 32
        return np.exp(np.arange(math.log(LARGEST_SCALE), math.log(least), -SCALE_STEP))[::-1]

    def _log_density(self, part: slice, changes: Array) -> Array:
        counts, odds = self.counts[:, part, None], self.offsets[part, None] + changes
        expected = counts.sum(axis=0) * np.exp(log_expit(np.stack([-odds, odds])))
        deviance = 2 * kl_div(counts, expected).sum(axis=0)
        if math.isinf(self.df):
            return -deviance / 2
        return -(self.df + 1) / 2 * np.log1p(deviance / self.df)

    def _blocks(self, least_scale: float) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Nodes, the likelihood between them over its peak, and the log of that peak over L(0)."""
        steps = np.exp(np.arange(math.log(200), math.log(least_scale / 4), -0.25))
        about_zero = np.concatenate([[-1e9, 0, 1e9], steps, -steps])
        estimates = np.diff(np.log(self.counts + 0.5), axis=0)[0] - self.offsets
        errors = self.standard_errors
        for start in range(0, len(errors), CATEGORIES_PER_BLOCK):
            part = slice(start, start + CATEGORIES_PER_BLOCK)
            own = estimates[part, None] + errors[part, None] * _OFFSETS
            nodes = np.sort(np.hstack([own, np.tile(about_zero, (len(own), 1))]))
            logs = self._log_density(part, np.clip((nodes[:, 1:] + nodes[:, :-1]) / 2, -300, 300))
            peak = logs.max(axis=1, keepdims=True)
            yield part, nodes, np.exp(logs - peak), (peak - self._log_density(part, np.zeros(1)))

    def log_bayes_factors(self, scales: Array, large_share: float = 0.0) -> Array:
        """Each category's evidence for a change, categories by scales."""
        result = np.empty((len(self.offsets), len(scales)))
        for part, nodes, heights, peak in self._blocks(scales.min()):
            areas = [np.vecdot(heights, mass) for mass in _prior_masses(nodes, scales, large_share)]
            result[part] = np.log(areas).T + peak
        return result

    def summary(self, scales: Array, weights: Array, ci_prob: float) -> Array:
        """Each category's median and interval, given the posterior weight of each scale.

        The interval holds both that posterior's and the one under a wide prior of its own.
        """
        levels, kept = [0.5, (1 - ci_prob) / 2, (1 + ci_prob) / 2], weights > 1e-6
        result = np.empty((len(levels), len(self.offsets)))
        for part, nodes, heights, _ in self._blocks(scales.min()):
            mass = np.zeros(heights.shape)
            priors = _prior_masses(nodes, scales[kept], LARGE_SHARE)
            for prior, weight in zip(priors, weights[kept], strict=True):
                joint = heights * prior
                mass += weight * joint / joint.sum(axis=1, keepdims=True)
            median, lower, upper = _quantiles(nodes, mass, levels)
            alone = _quantiles(nodes, heights * _t_mass(nodes, WIDE_SCALE), levels[1:])
            result[:, part] = median, np.minimum(lower, alone[0]), np.maximum(upper, alone[1])
        return result


def _quantiles(nodes: Array, mass: Array, levels: Sequence[float]) -> Array:
    """Levels by categories, from the mass between each category's nodes."""
    below = np.pad(mass.cumsum(axis=1), ((0, 0), (1, 0)))
    curves = zip(below / below[:, -1:], nodes, strict=True)
    return np.transpose([np.interp(levels, *curve) for curve in curves])


def _joint_over_scale(scales: Array, curve: Array, prior_scale: float) -> tuple[Array, Array]:
    """A finer grid of log scales, and the log of half-Cauchy mass times likelihood at each."""
    logs = np.log(scales)
    fine = np.linspace(logs[0], logs[-1], FINE_STEPS * len(scales))
    edges = np.concatenate([[0], np.exp((fine[1:] + fine[:-1]) / 2), [np.inf]])
    mass = np.diff(np.arctan(edges / prior_scale)) / (math.pi / 2)
    return fine, CubicSpline(logs, curve)(fine) + np.log(mass)


def _overlap(contrasts: Sequence[Contrast]) -> float:
    """How many times the contrasts of each group with the rest count the same difference."""
    labels = np.zeros((len(contrasts), max(contrast.rows[-1] for contrast in contrasts) + 1))
    for row, contrast in zip(labels, contrasts, strict=True):
        row[contrast.rows] = contrast.residual_labels / np.linalg.norm(contrast.residual_labels)
    return float(np.sum((labels @ labels.T) ** 2) / len(contrasts))


def log_bf_many(contrasts: Sequence[Contrast], prior_scales: Array) -> Array:
    """log BF10 for changes in all categories, at each scale of the half-Cauchy prior.

    Categories are correlated, so their product is raised to the power that counts each
    independent piece of evidence once.
    """
    likelihoods = [Likelihood.of(contrast, under_null=True) for contrast in contrasts]
    scales = max((likelihood.scales() for likelihood in likelihoods), key=len)
    curves = [
        likelihood.log_bayes_factors(scales).sum(axis=0) / contrast.redundancy
        for likelihood, contrast in zip(likelihoods, contrasts, strict=True)
    ]
    curve = np.sum(curves, axis=0) / _overlap(contrasts)
    return np.array([logsumexp(_joint_over_scale(scales, curve, s)[1]) for s in prior_scales])


def log_bf_one(contrasts: Sequence[Contrast], prior_scales: Array) -> Array:
    """log BF10 for a change in one category, picked in proportion to its share."""
    each = [
        logsumexp(
            Likelihood.of(contrast).log_bayes_factors(LONE_SCALE_FACTOR * prior_scales),
            b=contrast.pooled[:, None],
            axis=0,
        )
        for contrast in contrasts
    ]
    return log_mean_exp(each)


def fold_changes(contrast: Contrast, prior_scale: float, ci_prob: float) -> Array:
    """The posterior median and interval of each log-fold change; last, of an empty category's.

    The prior of the Bayes factor shrinks too much, so here the scale's density falls to zero at
    zero, and a tenth of the categories may change a lot whatever the scale. Even so, a prior that
    is learnt from all categories covers only on average over them: it misses the few that changed.
    """
    likelihood = Likelihood.of(contrast).with_empty_category()
    scales = likelihood.scales()
    curve = likelihood.log_bayes_factors(scales, LARGE_SHARE).sum(axis=0) / contrast.redundancy
    fine, joint = _joint_over_scale(scales, curve, prior_scale)
    joint += np.minimum(fine, math.log(prior_scale))
    nearness = np.maximum(1 - np.abs(np.log(scales)[:, None] - fine) / SCALE_STEP, 0)
    weights = nearness @ np.exp(joint - logsumexp(joint))
    return likelihood.summary(scales, weights, ci_prob)
