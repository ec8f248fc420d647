"""Tests and Bayes factors for one alpha against one per group, from the documents' scores."""

import numpy as np

from bayeshd.compare.corpora.design import Units
from bayeshd.core.permutations import Codes, indicators
from bayeshd.counts._topics.corpus import Array
from bayeshd.results.bayes import log_mean_exp

ALTERNATIVES = {
    "all topics": "every topic's alpha differs a little",
    "one topic": "one topic's alpha differs",
    "concentration": "documents mix topics more evenly in some groups, with the same mean shares",
}
# Equally likely values of a standard half-Cauchy variable.
_SCALES = np.tan(np.pi / 2 * (np.arange(64) + 0.5) / 64)
_LEAST_VARIANCE = 1e-12


class Scores:
    """Documents' scores for log alpha, averaged by unit and centred within strata."""

    def __init__(self, scores: Array, units: Units) -> None:
        self._units, self._centred = units, units.centre(units.average(scores))
        n_strata = len(units.codes) - units.df
        self._covariance = _covariance(self._centred, units.df, units.df)
        by_document = units.centre(scores, documents=True)
        self._information = _covariance(by_document, len(scores) - n_strata, units.df)
        self._precision = np.linalg.inv(self._covariance)

    def statistics(self, codes: Codes) -> Array:
        """For each labelling, the score statistic of all topics and the largest of one topic."""
        sums = self._units.contrast_sums(self._centred, codes)
        quadratic = np.vecdot(sums @ self._precision, sums).sum(axis=0)
        largest = ((sums**2).sum(axis=0) / np.diag(self._covariance)).max(axis=1)
        return np.column_stack([quadratic, largest])

    def log_bayes_factors(self, prior_scales: Array) -> Array:
        """Alternatives by prior scales.

        If log alpha differs by δ, a contrast of size c is about N(√c J δ, V), where J is one
        document's information and V the covariance of a unit's scores. Each group's δ is normal
        about a shared value, so that the difference between two has a half-Cauchy scale.
        """
        sizes = self._units.contrasts[0][:, None]
        sums = self._units.contrast_sums(self._centred, self._units.codes[None])[:, 0]
        projector = self._precision @ self._information
        gradient, curvature = np.sqrt(sizes) * sums @ projector, self._information @ projector
        eigenvalues, vectors = np.linalg.eigh(curvature)
        scales = np.multiply.outer(prior_scales, _SCALES)

        def terms(slopes: Array, bends: Array | float, spread: Array) -> Array:
            variance = spread[..., None, None] ** 2 / 2
            gain = variance * sizes * np.maximum(bends, 0)
            return (variance * slopes**2 / (1 + gain) - np.log1p(gain)).sum(axis=-2) / 2

        by_scale = [
            terms(gradient @ vectors, eigenvalues, scales / 2).sum(axis=-1),
            log_mean_exp(terms(gradient, np.diag(curvature), scales), axis=-1),
            terms(gradient.sum(axis=1, keepdims=True), curvature.sum(), scales)[..., 0],
        ]
        return log_mean_exp(np.array(by_scale), axis=-1)


def _covariance(centred: Array, df: int, independent: int) -> Array:
    """Shrunk towards its diagonal, so that it has an inverse with more topics than documents."""
    covariance, n_topics = centred.T @ centred / df, centred.shape[1]
    weight = n_topics / (n_topics + independent)
    return (1 - weight) * covariance + np.diag(weight * np.diag(covariance) + _LEAST_VARIANCE)


def share_statistics(centred: Array, codes: Codes, n_groups: int, baseline: int) -> Array:
    """Welch's t² against the baseline: labellings by other groups and then topics."""
    members = indicators(codes, n_groups)
    sizes = members.sum(axis=2, keepdims=True)
    means = members @ centred / sizes
    variances = np.maximum(members @ centred**2 / sizes - means**2, 0) / (sizes - 1)
    squares = (means - means[baseline]) ** 2 / (variances + variances[baseline] + _LEAST_VARIANCE)
    return np.hstack(list(np.delete(squares, baseline, axis=0)))
