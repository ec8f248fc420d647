"""Dirichlet-multinomial rows whose composition is the softmax of a linear predictor.

A zero adds nothing to the likelihood, equal counts in equal rows add the same, and exponentials
are needed only for the distinct rows of the design and for the subjects.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.gradient import disconnected_type
from pytensor.graph import Apply

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes
from bayeshd.models._dirichlet.distributions import Tensor, core
from bayeshd.models._kernels import Kernel, compiled

# From here on, five terms of Stirling's series are good to twelve digits.
STIRLING_FROM = 7.0
SMALLEST_ALPHA = 1e-290


def regression_counts(
    name: str,
    counts: Any,
    totals: Tensor,
    concentrations: Tensor,
    design: Tensor,
    coefficients: Tensor,
    subjects: Tensor,
    effects: Tensor,
) -> Tensor:
    """Row i has the mean composition softmax(design[i] @ coefficients + effects[subjects[i]])."""
    return pm.CustomDist(
        name,
        *(totals, concentrations, design, coefficients, subjects, effects),
        dist=_draw,
        logp=_logp,
        signature="(),(),(d),(d,p),(),(s,p)->(p)",
        dtype="int64",
        observed=counts,
        dims=("row", "category"),
    )


def _draw(*parameters: Tensor) -> Tensor:
    totals, concentrations, design, coefficients, subjects, effects, size = parameters
    logs = design @ core(coefficients, 2) + core(effects, 2)[subjects]
    alphas = concentrations[..., None] * pt.special.softmax(logs, axis=-1)
    return pm.DirichletMultinomial.dist(totals, pt.maximum(alphas, SMALLEST_ALPHA), size=size)


def _logp(value: Tensor, totals: Tensor, concentrations: Tensor, *predictor: Tensor) -> Tensor:
    design, coefficients, subjects, effects = predictor
    # For fixed observations, PyTensor works all this out once.
    rows, columns = pt.nonzero(value)
    counts = value[rows, columns].astype("int64")
    order = pt.argsort(columns * (pt.abs(value).max() + 1) + counts, kind="stable")
    sums = value.sum(axis=1).astype("float64")
    constant = pt.gammaln(sums + 1) - pt.gammaln(pt.abs(value) + 1.0).sum(axis=1)

    firsts, units = _Distinct()(design)
    logs = design[firsts] @ core(coefficients, 2), core(effects, 2), pt.log(concentrations)
    kernel = _Rows()(*logs, units, subjects, rows[order], columns[order], counts[order], sums)[0]
    is_valid = pt.eq(sums, totals) & (value >= 0).all(axis=1)
    return pt.where(is_valid, constant + kernel, -np.inf)


@compiled
def _distinct(design: Array) -> tuple[Codes, Codes]:
    """One row of each kind, and each row's kind."""
    n, d = design.shape
    keys, firsts, units = np.zeros(n), np.empty(n, np.int64), np.empty(n, np.int64)
    for k in range(d):
        weight = math.sin(k + 1.0)
        for i in range(n):
            keys[i] += weight * design[i, k]
    count = 0
    for row in np.argsort(keys, kind="mergesort"):
        is_new = count == 0
        for k in range(d if count else 0):
            is_new |= design[row, k] != design[firsts[count - 1], k]
        if is_new:
            firsts[count] = row
            count += 1
        units[row] = count - 1
    return firsts[:count].copy(), units


class _Distinct(Kernel):
    kernel, output_ndims, output_dtype = staticmethod(_distinct), (1, 1), "int64"

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[False, False]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        return [disconnected_type()]


@compiled
def log_rising(a: float, count: float) -> tuple[float, float]:
    """log Γ(a + count) - log Γ(a), and its derivative in log a."""
    product, derivative, x = 1.0, 0.0, a
    while count > 0 and (x < STIRLING_FROM or (count < 5 and x < 1e30)):
        product, derivative = product * x, derivative * x + product
        x, count = x + 1, count - 1
    value, slope = math.log(product), derivative / product
    if count > 0:
        u, v, gain = 1 / x, 1 / (x + count), math.log1p(count / x)
        value += (x - 0.5) * gain - count * (math.log(v) + 1) + _series(v) - _series(u)
        slope += gain + _series_slope(v) - _series_slope(u)
    return value, a * slope


@compiled
def _series(u: float) -> float:
    w = u * u
    return u * (1 / 12 - w * (1 / 360 - w * (1 / 1260 - w * (1 / 1680 - w / 1188))))


@compiled
def _series_slope(u: float) -> float:
    w = u * u
    return -u / 2 - w * (1 / 12 - w * (1 / 120 - w * (1 / 252 - w * (1 / 240 - w / 132))))


@compiled
def _scaled_exp(logs: Array) -> Array:
    values = np.empty(logs.shape)
    for i in range(len(logs)):
        top = logs[i].max()
        for j in range(logs.shape[1]):
            values[i, j] = math.exp(logs[i, j] - top)
    return values


@compiled
def _twins(units: Codes, subjects: Codes, log_concentrations: Array) -> Codes:
    """For each row, the first of its unit if that has the same law, and otherwise itself."""
    twins, firsts = np.arange(len(units)), np.full(len(units), -1)
    for i in range(len(units)):
        first = firsts[units[i]]
        if first < 0:
            firsts[units[i]] = i
        elif subjects[i] == subjects[first] and log_concentrations[i] == log_concentrations[first]:
            twins[i] = first
    return twins


@compiled
def _rows(
    by_unit: Array,
    by_subject: Array,
    log_concentrations: Array,
    units: Codes,
    subjects: Codes,
    rows: Codes,
    columns: Codes,
    counts: Codes,
    totals: Array,
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Each row's log-likelihood without its multinomial coefficient, then what the gradient needs.

    The cells are sorted by column and count.
    """
    n, twins = len(units), _twins(units, subjects, log_concentrations)
    if n != len(totals) or subjects.min() < 0 or subjects.max() >= len(by_subject):
        raise ValueError("The model's Data do not describe the rows of the observed counts.")
    left, right = _scaled_exp(by_unit), _scaled_exp(by_subject)
    result, total_slopes, sums, factors = np.empty(n), np.empty(n), np.zeros(n), np.empty(n)
    for i in range(n):
        if twins[i] == i:
            unit, subject, total = left[units[i]], right[subjects[i]], 0.0
            for j in range(len(unit)):
                total += unit[j] * subject[j]
            sums[i] = total
        sums[i], concentration = sums[twins[i]], math.exp(log_concentrations[i])
        value, total_slopes[i] = log_rising(max(concentration, SMALLEST_ALPHA), totals[i])
        result[i], factors[i] = -value, concentration / sums[i]
    slopes, seen, pair = np.empty(len(rows)), np.full(n, -1), 0
    last_value, last_slope = np.empty(n), np.empty(n)
    for c in range(len(rows)):
        i, j = twins[rows[c]], columns[c]
        if c and (j != columns[c - 1] or counts[c] != counts[c - 1]):
            pair += 1
        if seen[i] != pair:
            alpha = max(left[units[i], j] * right[subjects[i], j] * factors[i], SMALLEST_ALPHA)
            last_value[i], last_slope[i] = log_rising(alpha, float(counts[c]))
            seen[i] = pair
        result[rows[c]] += last_value[i]
        slopes[c] = last_slope[i]
    return result, left, right, sums, slopes, total_slopes


@compiled
def _reverse(
    weights: Array,
    left: Array,
    right: Array,
    sums: Array,
    slopes: Array,
    total_slopes: Array,
    log_concentrations: Array,
    units: Codes,
    subjects: Codes,
    rows: Codes,
    columns: Codes,
) -> tuple[Array, Array, Array]:
    d_left, d_right, pulls = np.zeros(left.shape), np.zeros(right.shape), np.zeros(len(units))
    for c in range(len(rows)):
        i, j = rows[c], columns[c]
        slope = weights[i] * slopes[c]
        d_left[units[i], j] += slope
        d_right[subjects[i], j] += slope
        pulls[i] += slope
    twins, pooled = _twins(units, subjects, log_concentrations), np.zeros(len(units))
    for i, twin in enumerate(twins):
        pooled[twin] += pulls[i] / sums[i]
    for row in np.flatnonzero(pooled):
        unit, subject, pull = left[units[row]], right[subjects[row]], pooled[row]
        d_unit, d_subject = d_left[units[row]], d_right[subjects[row]]
        for j in range(len(unit)):
            share = pull * unit[j] * subject[j]
            d_unit[j] -= share
            d_subject[j] -= share
    return d_left, d_right, pulls - weights * total_slopes


class _ReverseRows(Kernel):
    kernel, output_ndims = staticmethod(_reverse), (2, 2, 1)


class _Rows(Kernel):
    kernel, output_ndims = staticmethod(_rows), (1, 2, 2, 1, 1, 1)

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[True] + [False] * 5] * 3 + [[False] * 6] * 6

    def infer_shape(self, node: Apply, shapes: Any) -> list[Any]:
        return [shapes[3], shapes[0], shapes[1], shapes[3], shapes[5], shapes[3]]

    def pullback(self, inputs: Any, outputs: Any, cotangents: Any) -> list[Any]:
        slopes = _ReverseRows()(cotangents[0], *outputs[1:], *inputs[2:7])
        shaped = [pt.specify_shape(s, x.type.shape) for s, x in zip(slopes, inputs, strict=False)]
        return [*shaped, *(disconnected_type() for _ in range(6))]
