"""A Gibbs sweep for `sparse_means`, whose hyperprior step integrates the differences out."""

import math
from typing import NamedTuple

import numpy as np

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array

SPIKE_SD = 0.01
SLAB_WIDTHS = np.array([0.5, 1.0, 2.0])
LOG_SCALE_SD = 0.75
BASELINE_SD = 10.0
VARIANCE_SHAPE = 1.0

SWEEPS_PER_DRAW = 2
HYPER_STEPS = 4

compiled = jit(error_model="numpy")


class Problem(NamedTuple):
    """Each cell's count, mean and sum of squares (stratum, group, variable) in standard units."""

    counts: Array
    means: Array
    squares: Array
    signs: Array
    centres: Array
    units: Array
    variance_scales: Array
    prior_scale: float
    prior_share: Array


class Trace(NamedTuple):
    """Draws in the data's units. `hyper` is the logit of the share and the log of the scale."""

    hyper: np.ndarray
    difference: np.ndarray
    variance: np.ndarray
    baseline: np.ndarray


@compiled
def run(
    problem: Problem,
    variance: Array,
    hyper: Array,
    proposal: Array,
    rng: np.random.Generator,
    trace: Trace,
) -> None:
    """Update `variance` and `hyper` in place, and fill those arrays of `trace` that have rows."""
    strata, groups, p = problem.counts.shape
    difference, baseline = np.empty(p), np.zeros((strata, p))
    for step in range(len(trace.hyper)):
        for _ in range(SWEEPS_PER_DRAW):
            _sweep(problem, variance, hyper, proposal, rng, difference, baseline)
        trace.hyper[step, 0], trace.hyper[step, 1] = hyper[0], hyper[1]
        for j in range(p if len(trace.difference) else 0):
            unit = problem.units[j]
            trace.difference[step, j] = difference[j] * unit
            for g in range(groups):
                trace.variance[step, g, j] = variance[g, j] * unit**2
            for s in range(trace.baseline.shape[1]):
                trace.baseline[step, s, j] = problem.centres[s, j] + baseline[s, j] * unit


@compiled
def _sweep(
    problem: Problem,
    variance: Array,
    hyper: Array,
    proposal: Array,
    rng: np.random.Generator,
    difference: Array,
    baseline: Array,
) -> None:
    counts, means, squares, signs = problem.counts, problem.means, problem.squares, problem.signs
    strata, groups, p = counts.shape
    # What the data say about each difference, with the baselines integrated out.
    information, score = np.zeros(p), np.zeros(p)
    pooled = np.full((strata, p), BASELINE_SD**-2 if groups == 2 else np.inf)
    tilt, level = np.zeros((strata, p)), np.zeros((strata, p))
    for s in range(strata):
        for g in range(groups):
            for j in range(p):
                precision = counts[s, g, j] / variance[g, j]
                pooled[s, j] += precision
                tilt[s, j] += precision * signs[g]
                level[s, j] += precision * means[s, g, j]
                information[j] += precision * signs[g] ** 2
                score[j] += precision * signs[g] * means[s, g, j]
        for j in range(p):
            information[j] -= tilt[s, j] ** 2 / pooled[s, j]
            score[j] -= tilt[s, j] * level[s, j] / pooled[s, j]

    current, densities = _log_posterior(problem, hyper[0], hyper[1], information, score)
    for _ in range(HYPER_STEPS):
        first, second = rng.standard_normal(), rng.standard_normal()
        logit = hyper[0] + proposal[0, 0] * first
        log_scale = hyper[1] + proposal[1, 0] * first + proposal[1, 1] * second
        value, proposed = _log_posterior(problem, logit, log_scale, information, score)
        if value - current > -rng.standard_exponential():
            hyper[0], hyper[1], current, densities = logit, log_scale, value, proposed

    widths = _widths(hyper[1])
    for j in range(p):
        threshold, component = rng.random() * densities[-1, j], 0
        while densities[component, j] < threshold:
            component += 1
        certainty = information[j] + 1 / widths[component] ** 2
        difference[j] = score[j] / certainty + rng.standard_normal() / math.sqrt(certainty)
        for s in range(strata):
            baseline[s, j] = (level[s, j] - tilt[s, j] * difference[j]) / pooled[s, j]
            baseline[s, j] += rng.standard_normal() / math.sqrt(pooled[s, j])
        for g in range(groups):
            shape, rate = VARIANCE_SHAPE, problem.variance_scales[g]
            for s in range(strata):
                misfit = means[s, g, j] - baseline[s, j] - signs[g] * difference[j]
                shape += counts[s, g, j] / 2
                rate += (squares[s, g, j] + counts[s, g, j] * misfit**2) / 2
            variance[g, j] = rate / rng.standard_gamma(shape)


@compiled
def _widths(log_scale: float) -> Array:
    widths = np.full(1 + len(SLAB_WIDTHS), SPIKE_SD)
    for k, width in enumerate(SLAB_WIDTHS):
        widths[k + 1] = math.exp(log_scale) * width
    return widths


@compiled
def _log_posterior(
    problem: Problem, logit: float, log_scale: float, information: Array, score: Array
) -> tuple[float, Array]:
    """Also each variable's weighted likelihood, summed cumulatively over the components."""
    share, widths, p = 1 / (1 + math.exp(-logit)), _widths(log_scale), len(score)
    total = problem.prior_share[0] * math.log(share) + problem.prior_share[1] * math.log1p(-share)
    total -= ((log_scale - math.log(problem.prior_scale)) / LOG_SCALE_SD) ** 2 / 2
    # The widest component has the largest exponent, which is taken out so that none overflows.
    widest = max(widths[0], widths[-1]) ** 2
    largest, exponents, densities = np.empty(p), np.empty(p), np.empty((len(widths), p))
    for j in range(p):
        largest[j] = score[j] ** 2 / 2 * widest / (1 + widest * information[j])
    for k, width in enumerate(widths):
        weight = share / len(SLAB_WIDTHS) if k else 1 - share
        for j in range(p):
            kept = 1 / (1 + width**2 * information[j])
            exponents[j] = score[j] ** 2 / 2 * width**2 * kept - largest[j]
            densities[k, j] = weight * math.sqrt(kept)
        for j in range(p if width**2 < widest else 0):
            densities[k, j] *= math.exp(exponents[j])
        for j in range(p if k else 0):
            densities[k, j] += densities[k - 1, j]
    product = 1.0
    for j in range(p):
        total += largest[j]
        product *= densities[-1, j]
        if product < 1e-200:
            total, product = total + math.log(product), 1.0
    return total + math.log(product), densities
