"""The Gaussian model behind Zoh's test."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform

from bayeshd.core.gram import Array
from bayeshd.core.options import check_choice, check_positive
from bayeshd.core.projections import Projection, projection_matrix, wishart_root
from bayeshd.core.random import Seed
from bayeshd.data import as_groups
from bayeshd.means._projected import Projections, best_dimension, critical_f
from bayeshd.means._zoh import default_tau
from bayeshd.models._plan import Draws, Plan, Request, attach_plan

MOST_DEFAULT_DIMENSIONS = 50
MOST_DIMENSIONS = 200
# The proper prior is worth this many rows about the mean, and two spare rows about the covariance.
MEAN_WEIGHT = 0.1
SPARE_DF = 2


def projected_means(
    *data: Any,
    k: int | None = None,
    tau: float | None = None,
    prior: Literal["proper", "jeffreys"] = "proper",
    projection: Projection = "gaussian",
    rng: Seed = None,
) -> pm.Model:
    """A PyMC model of two Gaussian groups with one covariance, on one random projection.

    `difference` (first group minus second) has the prior N(0, `covariance`/tau), and `effect_size`
    is its Mahalanobis length. With k = p nothing is projected. `bayeshd.sample` draws exactly.

    Parameters
    ----------
    *data
        A `Samples` with two groups, or one table per group.
    k, tau, projection
        As in `means.zoh`, except that k is at most 50 by default and 200 in all.
    prior : {"proper", "jeffreys"}
        For the common mean and covariance: a weak normal-inverse-Wishart centred on those of all
        rows, or Zoh's improper prior, which has no prior predictive distribution.
    rng : int or numpy.random.Generator, optional
        Chooses the projection.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> model = bhd.models.projected_means(bhd.datasets.golub(), rng=0)
    >>> len(model.coords["component"])
    14
    """
    check_choice("prior", prior, ("proper", "jeffreys"))
    grouped = as_groups(data, "projected_means")
    default_k = min(best_dimension(grouped.n - 2), MOST_DEFAULT_DIMENSIONS)
    k = Projections(grouped, k, default_k, "gaussian", "projected_means").k
    if k > MOST_DIMENSIONS:
        raise ValueError(f"k is at most {MOST_DIMENSIONS}: every draw holds a k x k covariance.")
    tau = (
        default_tau(np.prod(grouped.sizes) / grouped.n, critical_f(k, grouped.n - 2))
        if tau is None
        else tau
    )
    check_positive("tau", tau)
    values, names = np.vstack(grouped.arrays), grouped.variables()
    if k < grouped.p:
        values = values @ projection_matrix(grouped.p, k, projection=projection, rng=rng)
        names = [str(j) for j in range(k)]

    # The free variables live where all rows have mean 0 and covariance I, so that neither the
    # prior nor the sampler depends on the units.
    centre = values.mean(axis=0)
    whitened, root = np.linalg.qr(values - centre)
    if (np.abs(np.diag(root)) <= 1e-9 * np.linalg.norm(root, axis=0)).any():
        raise ValueError("This projection has collinear components. Lower k, or change rng.")
    flips = np.sign(np.diag(root))
    whitened, root = (
        whitened * flips * np.sqrt(grouped.n),
        flips[:, None] * root / np.sqrt(grouped.n),
    )
    signs = np.where(grouped.codes == 0, 0.5, -0.5)
    vector, matrix = "component", ("component", "other_component")
    with pm.Model(coords={"row": range(grouped.n), **dict.fromkeys(matrix, names)}) as model:
        if prior == "proper":
            precision = pm.Wishart("whitened_precision", nu=k + SPARE_DF, V=np.eye(k), dims=matrix)
            mean = pm.MvNormal(
                "whitened_mean", np.zeros(k), tau=MEAN_WEIGHT * precision, dims=vector
            )
        else:
            precision = pm.Flat(
                "whitened_precision",
                dims=matrix,
                default_transform=CholeskyCovTransform(k),
                initval=np.eye(k),
            )
            pm.Potential("jeffreys", -(k + 1) / 2 * pt.linalg.slogdet(precision)[1])
            mean = pm.Flat("whitened_mean", dims=vector)
        shift = pm.MvNormal("whitened_difference", np.zeros(k), tau=tau * precision, dims=vector)
        pm.Deterministic("effect_size", pt.sqrt(shift @ precision @ shift))
        common = pm.Deterministic("mean", centre + mean @ root, dims=vector)
        difference = pm.Deterministic("difference", shift @ root, dims=vector)
        spread = pt.linalg.solve_triangular(pt.linalg.cholesky(precision), root, lower=True)
        covariance = pm.Deterministic("covariance", spread.T @ spread, dims=matrix)
        means = common + signs[:, None] * difference
        pm.MvNormal("y", means, cov=covariance, observed=values, dims=("row", vector))
    draw = partial(_exact_draws, whitened, signs, tau, prior == "proper")
    return attach_plan(model, Plan("exact", draw))


def _exact_draws(rows: Array, signs: Array, tau: float, proper: bool, request: Request) -> Draws:
    """Conjugate regression of the whitened rows on an intercept and the group."""
    (n, k), size, rng = rows.shape, request.chains * request.draws, request.rng
    design = np.column_stack([np.ones(n), signs])
    information = design.T @ design + np.diag([MEAN_WEIGHT * proper, tau])
    centre = np.linalg.solve(information, design.T @ rows)
    scatter = rows.T @ rows - centre.T @ information @ centre + proper * np.eye(k)
    df = n + k + SPARE_DF if proper else n - 1
    factors = wishart_root(rng, size, df, k) @ np.linalg.inv(np.linalg.cholesky(scatter))
    noise = np.linalg.solve(factors, rng.standard_normal((size, k, 2))).swapaxes(1, 2)
    coefficients = centre + np.linalg.cholesky(np.linalg.inv(information)) @ noise
    draws = {
        "whitened_precision": factors.swapaxes(1, 2) @ factors,
        "whitened_mean": coefficients[:, 0],
        "whitened_difference": coefficients[:, 1],
    }
    shape = request.chains, request.draws
    return Draws({name: array.reshape(*shape, *array.shape[1:]) for name, array in draws.items()})
