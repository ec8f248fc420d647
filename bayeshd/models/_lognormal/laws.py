"""The priors on the covariance of the Poisson log-normal model's latent rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from bayeshd.models._lognormal.transforms import SoftFloor, UnitRows

LOADING_SHAPE = 4.0
SD_KNEE = 0.2
PAIR = ("first", "second")


@dataclass(frozen=True)
class Law:
    """The latent law in the forms that the sampler and the integral need."""

    scale: Any
    loadings: Any
    specific: Any


def full_law(
    model: pm.Model,
    order: NDArray[np.intp],
    tracked: NDArray[np.intp],
    prior_sd_scale: float,
    eta: float,
) -> Law:
    p, position = len(order), np.argsort(order)
    sd = half_normal("sd", prior_sd_scale)
    model.add_coord("by_prevalence", [model.coords["category"][j] for j in order])
    model.add_coord("factor", range(p))
    root = pm.LKJCorr(
        "correlation_factor",
        n=p,
        eta=eta,
        dims=("by_prevalence", "factor"),
        default_transform=UnitRows(p),
    )
    rows = root[position[tracked]]
    # The diagonal is exactly 1, lest its rounding errors be taken for draws.
    correlation = pt.where(pt.eye(len(tracked)), 1.0, rows @ rows.T)
    correlation = pm.Deterministic("correlation", correlation, dims=PAIR)
    covariance = pm.Deterministic(
        "covariance", sd[tracked, None] * correlation * sd[tracked], dims=PAIR
    )
    scale = sd[order][:, None] * root
    if len(tracked) == p:
        # The same factor, by way of the matrix, so that pm.do on it reaches the counts.
        places = np.argsort(tracked)[order]
        scale = pt.linalg.cholesky(covariance[places][:, places])
    inverse = pt.linalg.solve_triangular(scale, np.eye(p)[:, position[tracked]], lower=True)
    _add_partial_correlation(inverse.T @ inverse)
    return Law(scale, scale[position], np.empty(0))


def factor_law(model: pm.Model, rank: int, tracked: NDArray[np.intp], prior_sd_scale: float) -> Law:
    if rank == 0:
        sd = half_normal("sd", prior_sd_scale)
        own = sd[tracked] ** 2
        none = np.empty((len(model.coords["category"]), 0))
        _add_summaries(pt.diag(own), pt.diag(1 / own))
        return Law(sd[None, :], none, sd**2)
    model.add_coord("factor", range(rank))
    own_sd = half_normal("specific_sd", prior_sd_scale / np.sqrt(2))
    # With many variables a fixed width would outvote the rows, and stretch every sd to suit it.
    rate = np.sqrt(LOADING_SHAPE * (LOADING_SHAPE + 1) * 2 * rank) / prior_sd_scale
    width = pm.Gamma("loading_sd", LOADING_SHAPE, rate)
    loadings = pm.Normal("loadings", 0, width, dims=("category", "factor"))
    specific = own_sd**2
    pm.Deterministic("sd", pt.sqrt(specific + pt.sum(loadings**2, axis=1)), dims="category")
    scaled = loadings / specific[:, None]
    explained = scaled[tracked] @ pt.linalg.solve(
        pt.eye(rank) + loadings.T @ scaled, scaled[tracked].T
    )
    _add_summaries(
        loadings[tracked] @ loadings[tracked].T + pt.diag(specific[tracked]),
        pt.diag(1 / specific[tracked]) - explained,
    )
    return Law(own_sd[None, :], loadings, specific)


def _add_summaries(covariance: Any, precision: Any) -> None:
    pm.Deterministic("covariance", covariance, dims=PAIR)
    pm.Deterministic("correlation", _unit_diagonal(covariance), dims=PAIR)
    _add_partial_correlation(precision)


def _add_partial_correlation(precision: Any) -> None:
    partial = 2 * pt.eye(precision.shape[0]) - _unit_diagonal(precision)
    pm.Deterministic("partial_correlation", partial, dims=PAIR)


def half_normal(name: str, scale: float) -> Any:
    # A rare variable's sd may be anywhere from 0 to 3. On the log scale that is a long thin tail,
    # which chains enter seldom and leave slowly.
    return pm.HalfNormal(name, scale, dims="category", default_transform=SoftFloor(SD_KNEE))


def _unit_diagonal(matrix: Any) -> Any:
    """Scaled so that the diagonal is exactly 1, lest its rounding errors be taken for draws."""
    scale = pt.sqrt(pt.diagonal(matrix))
    return pt.where(pt.eye(matrix.shape[0]), 1.0, matrix / scale / scale[:, None])
