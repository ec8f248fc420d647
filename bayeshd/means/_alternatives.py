"""The three alternatives in the headline Bayes factor."""

from dataclasses import replace
from typing import Any

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.core.resampling import Options, batch_size_for
from bayeshd.means._columns import compared_pairs
from bayeshd.means._projected import (
    best_dimension,
    critical_f,
    f_statistic,
    log_bayes_factor,
    log_mean,
    orthonormal_bases,
)
from bayeshd.means._skewness import LEAST_ROWS_FOR_SKEW, skew_shrinkage
from bayeshd.means._study import Study
from bayeshd.means._summaries import Summaries
from bayeshd.means._tail import SumOfSquares
from bayeshd.results import BayesFactor, Sensitivity
from bayeshd.results.bayes import CHOSEN, SCALE_FACTORS, log_mean_exp

WIDESPREAD_SCALE = 0.2
MOST_DIMENSIONS = 50
MOST_PROJECTED_ROWS = 200_000
LEAST_PROJECTIONS = 30


def log_widespread(z: float, dimension: float, size: float, prior_scales: Array) -> Array:
    """log BF10 for Q = f + z √(2f) ~ (1 + h s²) χ²(f), with s half-Cauchy, at each scale."""
    q = max(0.0, dimension + z * np.sqrt(2 * dimension))
    log_g = np.arange(-45, 45, 0.1)
    # In many dimensions the likelihood is a spike that the even grid would step over.
    near_peak = max(q / dimension - 1, 0) + np.linspace(-9, 9, 181) * (
        max(q / dimension, 1) * np.sqrt(2 / dimension)
    )
    log_g = np.union1d(log_g, np.log(near_peak[near_peak > 0]))
    g = np.exp(log_g)
    log_likelihood = -dimension / 2 * np.log1p(g) + q * g / (2 * (1 + g))
    ratio = np.sqrt(g / size) / (WIDESPREAD_SCALE * prior_scales[:, None])
    weights = np.gradient(log_g) / (np.pi * (ratio + 1 / ratio))
    top = log_likelihood.max()
    return top + np.log(weights @ np.exp(log_likelihood - top))


def widespread(study: Study, total: SumOfSquares, size: float, prior_scale: float) -> BayesFactor:
    z, dimension = total.equivalent_z, total.dimension
    return _component(
        study,
        "widespread",
        "all variables shift a little",
        f"standardised effects are N(0, s²), s ~ half-Cauchy({WIDESPREAD_SCALE * prior_scale:g}); "
        "the data enter through a studentised sum of squares",
        prior_scale,
        log_widespread(z, dimension, size, prior_scale * SCALE_FACTORS),
        details={"z": z, "effective dimension": dimension},
    )


def few_variables(summaries: Summaries, prior_scale: float) -> BayesFactor:
    squared, df, size = summaries.t
    r2 = squared / (squared + df)
    curve = [
        log_mean(log_bayes_factor(r2, 1, df, size * scale**2))[0]
        for scale in prior_scale * SCALE_FACTORS
    ]
    return _component(
        summaries.study,
        "a few variables",
        "one or a few variables shift a lot",
        "one variable, any with equal chance, has a standardised effect from "
        f"N(0, {prior_scale**2:g}); the data enter through its t statistic",
        prior_scale,
        np.array(curve),
    )


def projected(summaries: Summaries, prior_scale: float, options: Options) -> BayesFactor:
    """`options.n_resamples` is the most projections to average."""
    study, factor = summaries.study, summaries.kernel.gram.factor
    pairs, generator = compared_pairs(study), np.random.default_rng(options.rng)
    affordable = max(LEAST_PROJECTIONS, MOST_PROJECTED_ROWS // study.grouped.n)
    count = max(2, min(options.n_resamples, affordable) // len(pairs))
    options = replace(options, n_resamples=count, rng=generator)
    draws, dimensions = [], set()
    for pair in pairs:
        df = sum(len(rows[0]) for rows in _rows_by_stratum(study, pair)) - 1
        if df < 1:
            continue
        k = min(best_dimension(df), factor.shape[1], MOST_DIMENSIONS)
        r2 = _reduced_r_squared(study, pair, factor, k, options)
        if max(study.grouped.sizes) >= LEAST_ROWS_FOR_SKEW or not summaries.likeness.alike:
            size = 1 / sum(1 / study.grouped.sizes[code] for code in pair)
            r2 = _allowing_for_skew(r2, k, df, summaries.likeness.skewness(pair, size))
        eta = (critical_f(k, df) - 1) * (prior_scale * SCALE_FACTORS) ** 2
        draws.append(log_bayes_factor(r2[:, None], k, df, eta))
        dimensions.add(k)
    logs = np.vstack(draws) if draws else np.zeros((1, len(SCALE_FACTORS)))
    return _component(
        study,
        "projected",
        "the shift shows in random projections",
        f"Zoh's default prior, scaled by {prior_scale:g}, on {len(logs):,} Gaussian "
        f"projections to at most {max(dimensions, default=0)} dimensions, after Scheffé's "
        "reduction to one sample",
        prior_scale,
        log_mean_exp(logs),
        error=log_mean(logs[:, CHOSEN])[1],
        details={"by_projection": logs[:, CHOSEN]},
    )


def _allowing_for_skew(r2: Array, k: int, df: int, skewness: Array) -> Array:
    """R² once the part of Hotelling's statistic above its null value is shrunk as a t² would be."""
    f = f_statistic(np.minimum(r2, 1 - 1e-15), k, df)
    excess = np.maximum(f - 1, 0)
    f -= excess * (1 - skew_shrinkage(np.sqrt(k * excess), skewness) ** 2)
    return f / (f + (df + 1 - k) / k)


def _rows_by_stratum(study: Study, pair: tuple[int, ...]) -> list[list[Any]]:
    """For each stratum that holds the pair, each group's rows, the smaller group first."""
    strata = (
        [np.flatnonzero((study.strata == stratum) & (study.codes == code)) for code in pair]
        for stratum in range(study.strata.max() + 1)
    )
    return [sorted(rows, key=len) for rows in strata if min(map(len, rows))]


def _reduced_r_squared(
    study: Study, pair: tuple[int, ...], factor: Array, k: int, options: Options
) -> Array:
    """The one-sample R² of each projection, after Scheffé's (1943) reduction.

    Each row of the smaller group is set against the larger group's mean and one of its rows, in
    such proportions that Gaussian rows come out independent and alike whatever the covariances.
    """
    strata = _rows_by_stratum(study, pair)

    def draw(generator: np.random.Generator, size: int) -> Array:
        tables = factor @ generator.standard_normal((size, factor.shape[1], k))
        if len(pair) == 1:
            return tables
        reduced = []
        for few, many in strata:
            chosen = generator.permuted(np.tile(many, (size, 1)), axis=1)[:, : len(few)]
            partners = tables[np.arange(size)[:, None], chosen]
            partners -= partners.mean(axis=1, keepdims=True)
            rows = tables[:, few] - tables[:, many].mean(axis=1, keepdims=True)
            rows -= np.sqrt(len(few) / len(many)) * partners
            reduced.append(rows if study.codes[few[0]] == pair[0] else -rows)
        return np.concatenate(reduced, axis=1)

    def r_squared(tables: Array) -> Array:
        sums = orthonormal_bases(tables).sum(axis=1)
        return np.minimum((sums**2).sum(axis=1) / tables.shape[1], 1)

    return options.resample(r_squared, draw, batch_size_for(study.grouped.n * k, most=250))


def _component(
    study: Study,
    name: str,
    alternative: str,
    prior: str,
    prior_scale: float,
    curve: Array,
    **fields: Any,
) -> BayesFactor:
    return BayesFactor(
        method=f"Bayes factor ({name})",
        log_bf10=curve[CHOSEN],
        null_hypothesis=study.null_hypothesis,
        alternative=alternative,
        shape=study.shape,
        priors={name: prior},
        sensitivity=Sensitivity("prior scale", prior_scale * SCALE_FACTORS, {name: curve}),
        **fields,
    )
