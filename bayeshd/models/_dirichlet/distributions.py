"""Distributions that the Dirichlet-multinomial builders share.

The likelihood compresses whatever value it is given, so it stays right under `pm.observe`.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Constant
from scipy.special import gammaln

type Tensor = Any


def log_alpha_prior(
    name: str, weight: float, median: float, sigma: float, start: Any, dims: tuple[str, ...]
) -> Tensor:
    """log(concentration x composition), for a log-normal and a symmetric Dirichlet.

    NUTS moves far better on log alpha than on the two factors. `start` is the initial point.
    """
    return pm.CustomDist(
        name,
        weight,
        math.log(median),
        sigma,
        pt.as_tensor(start),
        dist=_draw_log_alpha,
        logp=_log_alpha_logp,
        support_point=_start,
        signature="(),(),(),(p)->(p)",
        dims=dims,
    )


def _draw_log_alpha(
    weight: Tensor, mu: Tensor, sigma: Tensor, start: Tensor, size: Tensor
) -> Tensor:
    composition = pm.Dirichlet.dist(weight[..., None] * pt.ones_like(start), size=size)
    scale = pm.Normal.dist(mu, sigma, size=composition.shape[:-1])
    return pt.log(pt.maximum(composition, 1e-300)) + scale[..., None]


def _log_alpha_logp(value: Tensor, weight: Tensor, mu: Tensor, sigma: Tensor, _: Tensor) -> Tensor:
    p, log_sum = value.shape[-1], pt.logsumexp(value, axis=-1)
    simplex = (
        weight * (value.sum(axis=-1) - p * log_sum)
        + pt.gammaln(p * weight)
        - p * pt.gammaln(weight)
    )
    return simplex + pm.logp(pm.Normal.dist(mu, sigma), log_sum)


def _start(rv: Tensor, size: Tensor, *parameters: Tensor) -> Tensor:
    return pt.broadcast_to(parameters[-1], rv.shape)


def mixed_counts(name: str, counts: Any, totals: Tensor, alphas: Tensor, weights: Tensor) -> Tensor:
    """Rows that are Dirichlet-multinomial with a row of `alphas` picked by `weights`."""
    return pm.CustomDist(
        name,
        totals,
        alphas,
        weights,
        dist=_draw_mixed,
        logp=_mixed_logp,
        signature="(),(k,p),(k)->(p)",
        dtype="int64",
        observed=counts,
        dims=("row", "category"),
    )


def _draw_mixed(totals: Tensor, alphas: Tensor, weights: Tensor, size: Tensor) -> Tensor:
    picks = pm.Categorical.dist(weights, size=size)
    return pm.DirichletMultinomial.dist(totals, core(alphas, 2)[picks], size=size)


def _mixed_logp(value: Tensor, totals: Tensor, alphas: Tensor, weights: Tensor) -> Tensor:
    alphas = core(alphas, 2)
    if isinstance(value, Constant) and value.ndim == 2:
        is_valid = pt.eq(totals, value.data.sum(axis=1)) & (value.data >= 0).all(axis=1)
        each = pt.where(is_valid[:, None], _rows_logp(np.abs(value.data), alphas.T), -np.inf)
    else:
        each = pm.logp(pm.DirichletMultinomial.dist(totals[..., None], alphas), value[..., None, :])
    return pt.logsumexp(each + pt.log(weights), axis=-1)


def core(parameter: Tensor, ndim: int) -> Tensor:
    """Without the leading axes of length one that PyMC adds for broadcasting."""
    return parameter[(0,) * (parameter.ndim - ndim)]


def _rows_logp(counts: Any, alphas: Tensor) -> Tensor:
    """Rows by components, from `alphas` as categories by components.

    A zero adds nothing, and equal counts in one category add the same.
    """
    counts, (rows, columns) = counts.astype(np.int64), np.nonzero(counts)
    cells, totals = _log_rising(alphas, columns, counts[rows, columns]), counts.sum(axis=1)
    constant = gammaln(totals + 1.0) - gammaln(counts + 1.0).sum(axis=1)
    result = constant[:, None] - _log_rising(alphas.sum(axis=0)[None], 0 * totals, totals)
    return result + pt.zeros((len(counts), alphas.shape[1]))[rows].inc(cells)


def _log_rising(a: Tensor, slots: Any, counts: Any) -> Tensor:
    (slot, count), inverse = np.unique([slots, counts], axis=1, return_inverse=True)
    return (pt.gammaln(a[slot] + count[:, None].astype(float)) - pt.gammaln(a)[slot])[
        inverse.ravel()
    ]
