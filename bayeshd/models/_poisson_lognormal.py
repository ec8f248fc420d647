"""The Poisson log-normal model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from scipy.special import logsumexp

from bayeshd.core.options import check_count, check_positive
from bayeshd.counts._lognormal.problem import (
    Array,
    Problem,
    choose_columns,
    choose_structure,
    prepare,
)
from bayeshd.counts._lognormal.starts import rough_diagonal_fit
from bayeshd.models._lognormal_centring import LatentRows
from bayeshd.models._lognormal_counts import RowCounts
from bayeshd.models._lognormal_integral import proposal_pool
from bayeshd.models._lognormal_scores import Scores, score_evidence
from bayeshd.models._lognormal_transforms import SoftFloor, UnitRows
from bayeshd.models._plan import Plan, attach_plan

MOST_FULL_VARIABLES = 300
MOST_TRACKED_BY_DEFAULT = 150
MOST_SAMPLED_CELLS = 250_000
MOST_CELLS_FOR_MORE_DRAWS = 10_000
DRIFT_PER_ZERO_SHARE = 1.4
LOADING_SHAPE = 4.0
SD_KNEE = 0.2
PAIR = ("first", "second")
MATRICES = ("covariance", "correlation", "partial_correlation")


@dataclass(frozen=True)
class _Law:
    """The latent law in the forms that the sampler, the integral and the summaries need."""

    scale: Any
    loadings: Any
    specific: Any
    covariance: Any
    precision: Any


def poisson_lognormal(
    data: Any,
    *,
    offset: Any = "total",
    covariates: Sequence[str] | None = None,
    groups: bool = True,
    covariance: Literal["full", "diagonal", "low_rank"] | None = None,
    rank: int | None = None,
    prior_scale: float = 1.0,
    prior_intercept_scale: float = 4.0,
    prior_sd_scale: float = 2.0,
    eta: float = 2.0,
    track: Sequence[str] | None = None,
    n_importance: int | None = None,
) -> pm.Model:
    """Counts that are Poisson given correlated normal log abundances (Aitchison and Ho 1989).

    ``latent[i] ~ Normal(x[i] @ coefficients, covariance)`` and
    ``counts[i, j] ~ Poisson(exp(offset[i] + latent[i, j]))``, with independent rows.

    `pymc.compute_log_likelihood` gives one value per row with that row's latent vector integrated
    out, which is what `arviz.loo` needs.

    Parameters
    ----------
    data : Counts or table
    offset : "total", str, array or None
        The log row total; the log of the named covariate; log efforts by row or by cell; or none.
    covariates : sequence of str, optional
        The covariates of `data` to adjust for; by default all of them.
    groups : bool
        Whether the groups of `data` have their own means.
    covariance : {"full", "diagonal", "low_rank"}, optional
        By default full, or low rank plus diagonal if `rank` is given. Use that when p > n.
    rank : int, optional
        The number of shared factors.
    prior_scale : float
        The prior standard deviation of the effect of one standard deviation of a covariate.
    prior_intercept_scale : float
        That of each log abundance at the average covariates, around the table's log mean rate.
    prior_sd_scale : float
        The prior root mean square of each latent standard deviation.
    eta : float
        The LKJ shape of a full correlation matrix. 1 is uniform; more favours weak correlations.
    track : sequence of str, optional
        The variables whose p by p matrices are stored with each draw. By default all or, if there
        are more than 150, the 150 that occur in most rows. All variables are always modelled.
    n_importance : int, optional
        Importance samples per row and draw in the log-likelihood: 256 for a full covariance and
        32 for a low rank by default.

    Returns
    -------
    pymc.Model
        With `coefficients` (per unit of each covariate), `sd`, `covariance`, `correlation`,
        `partial_correlation`, `latent` and the observed `counts`.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> model = poisson_lognormal(bhd.datasets.mite(), rank=2)
    >>> model.coords["term"]
    ('intercept', 'group[Blanket]', 'SubsDens', 'WatrCont')
    """
    scales = {
        "prior_scale": prior_scale,
        "prior_intercept_scale": prior_intercept_scale,
        "prior_sd_scale": prior_sd_scale,
    }
    for name, value in (scales | {"eta": eta}).items():
        check_positive(name, value)
    data, design, problem = prepare(data, offset, covariates, groups, MOST_SAMPLED_CELLS)
    rank = choose_structure(data, covariance, rank, MOST_FULL_VARIABLES)
    if n_importance is None:
        n_importance = 256 if rank is None else 32
    check_count("n_importance", n_importance, least=4, most=16_384)
    tracked = choose_columns(data, track, MOST_TRACKED_BY_DEFAULT)
    order = np.argsort(-np.count_nonzero(problem.counts, axis=0), kind="stable")
    coords = {"row": data.samples, "category": data.variables, "term": design.names}
    coords |= dict.fromkeys(PAIR, tuple(data.variables[j] for j in tracked))
    offsets = np.broadcast_to(problem.offset, problem.counts.shape)
    precision, shift = _evidence(problem)

    with pm.Model(coords=coords) as model:
        if rank is None:
            law = _full_law(model, order, tracked, prior_sd_scale, eta)
        else:
            law = _factor_law(model, rank, tracked, prior_sd_scale)
        standard = _coefficients(model, problem, precision, prior_scale, prior_intercept_scale)
        pm.Deterministic("coefficients", design.to_original @ standard, dims=("term", "category"))
        mean = design.matrix @ standard
        pm.Deterministic("covariance", law.covariance, dims=PAIR)
        pm.Deterministic("correlation", _unit_diagonal(law.covariance), dims=PAIR)
        partial = 2 * pt.eye(len(tracked)) - _unit_diagonal(law.precision)
        pm.Deterministic("partial_correlation", partial, dims=PAIR)
        cells, scores, centres = ("row", "category"), np.empty((data.n, 0)), mean
        if rank:
            evidence = score_evidence(mean, law.loadings, law.specific, precision, shift)
            scores = Scores("scores", *evidence, dims=("row", "factor"))
            centres = mean + scores @ law.loadings.T
        latent = LatentRows("latent", centres, law.scale, precision, shift, order, dims=cells)
        integral = (mean, scores, law.loadings, law.specific)
        pool = proposal_pool(data.p if rank is None else rank, n_importance)
        RowCounts("counts", latent, offsets, *integral, *pool, observed=data.to_dense(), dims=cells)
    return attach_plan(model, _plan(model, rank, data.n * data.p))


def _coefficients(
    model: pm.Model,
    problem: Problem,
    precision: Array,
    prior_scale: float,
    prior_intercept_scale: float,
) -> Any:
    """Independent normal coefficients of the standardised design.

    The data fix a rare variable's abundance only in the rows where it occurs and in the upper tail
    of its latent law, so its intercept trades off against its slopes and its sd. The sampler moves
    `level`, the intercept plus that trade-off. The intercept's own prior is unchanged.
    """
    drift = DRIFT_PER_ZERO_SHARE * np.mean(problem.counts == 0, axis=0) * model["sd"]
    slopes = np.empty((0, problem.counts.shape[1]))
    if len(model.coords["term"]) > 1:
        model.add_coord("predictor", model.coords["term"][1:])
        slopes = pm.Normal("slopes", 0, prior_scale, dims=("predictor", "category"))
        weights = precision / (1 + precision)
        where_seen = problem.predictors[:, 1:].T @ weights / (weights.sum(axis=0) + 1)
        drift += pt.sum(where_seen * slopes, axis=0)
    efforts = np.broadcast_to(problem.offset, problem.counts.shape)
    centre = np.log(problem.counts.sum()) - logsumexp(efforts)
    level = pm.Normal("level", centre + drift, prior_intercept_scale, dims="category")
    return pt.concatenate([(level - drift)[None, :], slopes])


def _full_law(
    model: pm.Model,
    order: NDArray[np.intp],
    tracked: NDArray[np.intp],
    prior_sd_scale: float,
    eta: float,
) -> _Law:
    p, position = len(order), np.argsort(order)
    sd = _half_normal("sd", prior_sd_scale)
    model.add_coord("by_prevalence", [model.coords["category"][j] for j in order])
    model.add_coord("factor", range(p))
    root = pm.LKJCorr(
        "correlation_factor",
        n=p,
        eta=eta,
        dims=("by_prevalence", "factor"),
        default_transform=UnitRows(p),
    )
    scale = sd[order][:, None] * root
    rows = scale[position[tracked]]
    inverse = pt.linalg.solve_triangular(scale, np.eye(p)[:, position[tracked]], lower=True)
    return _Law(scale, scale[position], np.empty(0), rows @ rows.T, inverse.T @ inverse)


def _factor_law(
    model: pm.Model, rank: int, tracked: NDArray[np.intp], prior_sd_scale: float
) -> _Law:
    if rank == 0:
        sd = _half_normal("sd", prior_sd_scale)
        own = sd[tracked] ** 2
        none = np.empty((len(model.coords["category"]), 0))
        return _Law(sd[None, :], none, sd**2, pt.diag(own), pt.diag(1 / own))
    model.add_coord("factor", range(rank))
    own_sd = _half_normal("specific_sd", prior_sd_scale / np.sqrt(2))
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
    return _Law(
        own_sd[None, :],
        loadings,
        specific,
        loadings[tracked] @ loadings[tracked].T + pt.diag(specific[tracked]),
        pt.diag(1 / specific[tracked]) - explained,
    )


def _half_normal(name: str, scale: float) -> Any:
    # A rare variable's sd may be anywhere from 0 to 3. On the log scale that is a long thin tail,
    # which chains enter seldom and leave slowly.
    return pm.HalfNormal(name, scale, dims="category", default_transform=SoftFloor(SD_KNEE))


def _unit_diagonal(matrix: Any) -> Any:
    """Scaled so that the diagonal is exactly 1, lest its rounding errors be taken for draws."""
    scale = pt.sqrt(pt.diagonal(matrix))
    return pt.where(pt.eye(matrix.shape[0]), 1.0, matrix / scale / scale[:, None])


def _evidence(problem: Problem) -> tuple[Array, Array]:
    """The precision and shift of each count's normal approximation, from a variational fit."""
    fit = rough_diagonal_fit(problem)
    precision = np.exp(fit.means + fit.variances / 2 + problem.offset)
    return precision, precision * fit.means + problem.counts - precision


def _plan(model: pm.Model, rank: int | None, cells: int) -> Plan:
    def add_matrices(tree: xr.DataTree) -> tuple[str, ...]:
        """nutpie would hold each of these three times over, counting its warm-up."""
        draws = tree["posterior"].to_dataset()
        options = {"model": model, "progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}}
        for name in MATRICES:
            by_chain = [
                pm.compute_deterministics(draws.isel(chain=[chain]), var_names=[name], **options)
                for chain in range(draws.sizes["chain"])
            ]
            tree["posterior"][name] = xr.concat([part[name] for part in by_chain], "chain")
        return ()

    jittered = {rv for rv in model.free_RVs if rv.name != "correlation_factor"}
    options: dict[str, Any] = {"tune": 500, "compile_kwargs": {"jitter_rvs": jittered}}
    # The sd of a rare variable mixes slowly. More draws cure that best; where they would take too
    # much memory, smaller steps help a full covariance.
    more_draws = cells <= MOST_CELLS_FOR_MORE_DRAWS
    options["target_accept"] = 0.95 if rank is None and not more_draws else 0.85
    options["var_names"] = [v.name for v in model.unobserved_RVs if v.name not in MATRICES]
    # Loadings and scores are free to rotate, so only what they imply is checked.
    monitored = ("coefficients", "sd", "correlation", "latent")
    return Plan(
        draws=2000 if more_draws else 1000,
        nuts_options=options,
        finish=add_matrices,
        monitored=monitored,
    )
