"""The Dirichlet-multinomial as a PyMC model: one population, groups, and covariates."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy.linalg import helmert

from bayeshd.core.options import check_positive
from bayeshd.counts._dirichlet.fit import starting_point
from bayeshd.counts._dirichlet.likelihood import GammaPrior, Likelihood
from bayeshd.counts._dirichlet.table import Array, Table, as_counts
from bayeshd.design import Regressors
from bayeshd.display.numbers import format_list
from bayeshd.models._dm_distributions import Tensor, indexed_counts, log_alpha_prior, spherical_t
from bayeshd.models._plan import Plan, attach_plan

METHOD = "dirichlet_multinomial"
MOST_CELLS = 50_000_000
TAIL_DF = 4.0
# Below this, the composition is known far better than the concentration: a ridge in log alpha.
LEAST_SLACK = 0.1


def dirichlet_multinomial(
    data: Any,
    *,
    covariates: Sequence[str] | None = None,
    groups: bool = True,
    shared_composition: bool = False,
    prior_weight: float = 1.0,
    prior_concentration: float = 50.0,
    prior_concentration_sigma: float = 2.5,
    prior_group_sigma: float = 1.0,
    prior_scale: float = 0.5,
) -> pm.Model:
    """A model in which each row is multinomial about its own Dirichlet composition.

    With groups, each has its own concentration and a composition that is shrunk towards the
    common one. Covariates move the composition only. Rows are assumed independent.

    Parameters
    ----------
    data : Counts or table
    covariates : sequence of str, optional
        By default all of `data.covariates`; `[]` for none.
    groups : bool
        False fits one population even if the data have groups.
    shared_composition : bool
        True lets the groups differ in concentration alone: the null model for a Bayes factor.
    prior_weight : float
        The common composition is Dirichlet with this parameter for every category.
    prior_concentration, prior_concentration_sigma : float
        The median and log-scale standard deviation of the common concentration.
    prior_group_sigma : float
        The spread of the groups' log concentrations.
    prior_scale : float
        Effects are Student t(4) times a scale, which is half-normal with this sigma. They are log
        differences between two groups, or changes per standard deviation of a covariate.

    Returns
    -------
    pymc.Model
        With `composition` and `concentration`; for groups, `log_fold_change` in each category's
        share against the first group; for covariates, `slope`, the change in the centred log
        ratio per unit. Compositions are at the mean covariates. The observed variable is `counts`.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> model = bhd.models.dirichlet_multinomial(bhd.datasets.mite(), covariates=[])
    >>> model.named_vars_to_dims["log_fold_change"]
    ('compared', 'category')
    """
    check_positive("prior_group_sigma", prior_group_sigma)
    check_positive("prior_scale", prior_scale)
    prior = alpha_prior(prior_weight, prior_concentration, prior_concentration_sigma)
    table, counts, coords = observed_table(data, METHOD)
    has_groups = groups and len(table.data.groups) > 1
    has_changes = has_groups and not shared_composition
    design = table.design(covariates, groups=False)
    if has_changes and len(design.names) > 1:
        table.design(covariates, groups=True)  # Refuses a covariate that repeats the groups.
    start, information, slack = _pooled_mode(table)
    codes = table.codes if has_groups else np.zeros(len(counts), dtype=np.intp)
    with pm.Model(coords=coords) as model:
        log_alpha = log_alpha_prior("log_alpha", *prior, start, dims=("category",))
        log_concentration = pt.logsumexp(log_alpha)
        log_composition = log_alpha - log_concentration
        if has_groups:
            model.add_coord("group", [str(label) for label in table.data.groups])
            log_concentration += pm.ZeroSumNormal(
                "concentration_effect", prior_group_sigma, dims="group"
            )
        if has_changes:
            log_composition = _group_compositions(model, log_alpha, prior_scale, information)
        pm.Deterministic(
            "concentration", pt.exp(log_concentration), dims="group" if has_groups else None
        )
        pm.Deterministic(
            "composition",
            pt.exp(log_composition),
            dims=("group", "category") if has_changes else "category",
        )
        log_concentration = pt.atleast_1d(log_concentration)[:, None]
        log_alphas = log_composition + log_concentration
        if len(design.names) > 1:
            moved = log_alphas[codes] + _covariate_effects(model, design, prior_scale, information)
            log_alphas = pt.special.log_softmax(moved, axis=1) + log_concentration[codes]
            codes = np.arange(len(counts))
        indexed_counts("counts", counts, pt.exp(log_alphas), codes)
    options = {"nuts": {"adaptation": "low_rank"}} if slack < LEAST_SLACK else {}
    return attach_plan(model, Plan(nuts_options=options))


def alpha_prior(weight: float, median: float, sigma: float) -> tuple[float, float, float]:
    check_positive("prior_weight", weight)
    check_positive("prior_concentration", median)
    check_positive("prior_concentration_sigma", sigma)
    return float(weight), float(median), float(sigma)


def observed_table(data: Any, method: str) -> tuple[Table, Any, dict[str, Any]]:
    """The table, its non-empty rows at full width, and their coordinates."""
    table = Table.of(as_counts([data], method), method)
    if len(table.rows) * table.data.p > MOST_CELLS:
        raise ValueError(
            f"PyMC holds the table densely, so {method} takes up to {MOST_CELLS:,} cells. Drop "
            "rare categories, or use the fits in bayeshd.counts."
        )
    if table.empty_rows:
        warnings.warn(
            f"All-zero rows were left out: {format_list(table.empty_rows)}.", stacklevel=3
        )
    coords = {
        "row": table.data.samples[table.rows].to_flat_index(),
        "category": table.data.variables,
    }
    return table, table.data.to_dense()[table.rows], coords


def _pooled_mode(table: Table) -> tuple[Array, Array, float]:
    """Log alpha near the mode, each category's information there, and the ridge's slack."""
    likelihood, start = Likelihood(table.counts), starting_point(table.counts)
    prior = GammaPrior(1 / len(start), 0.1 / table.totals.max())
    mode = likelihood.maximise(likelihood.unweighted, start, max_iter=50, tol=1e-3, prior=prior)[0]
    alpha = np.exp(mode)
    slope = likelihood.slope(alpha, likelihood.terms(alpha), likelihood.unweighted, prior)
    return table.widen(mode[0], fill=mode.min()), table.widen(slope.curvature[0]), slope.slack[0]


def _stretch(scale: Tensor, information: Array) -> Tensor:
    """The prior's scale over the posterior's.

    Sampling effects in units of the latter centres those that the data fix, and leaves the rest
    non-centred, so that neither kind makes a funnel. It does not change the model.
    """
    return pt.sqrt(1 + information * scale**2)


def _group_compositions(
    model: pm.Model, log_alpha: Tensor, prior_scale: float, information: Array
) -> Tensor:
    """Log compositions whose deviations sum to zero over the groups, and treat all groups alike."""
    labels = model.coords["group"]
    model.add_coords({"compared": labels[1:], "contrast": range(len(labels) - 1)})
    scale = pm.HalfNormal("group_scale", prior_scale)
    stretch = _stretch(scale, information / (2 * len(labels)))
    raw = spherical_t("group_raw", TAIL_DF, stretch, len(labels) - 1, ("category", "contrast"))
    deviations = (raw @ helmert(len(labels))).T * scale / stretch / np.sqrt(2)
    logs = pt.special.log_softmax(log_alpha + deviations, axis=1)
    pm.Deterministic("log_fold_change", logs[1:] - logs[0], dims=("compared", "category"))
    return logs


def _covariate_effects(
    model: pm.Model, design: Regressors, prior_scale: float, information: Array
) -> Tensor:
    """What the covariates add to each row's log composition, before it is normalised."""
    model.add_coord("covariate", design.names[1:])
    scale = pm.HalfNormal("slope_scale", prior_scale, dims="covariate")[:, None]
    stretch = _stretch(scale, information)
    raw = pm.StudentT("slope_raw", nu=TAIL_DF, sigma=stretch, dims=("covariate", "category"))
    slopes = raw * scale / stretch
    centred = slopes - slopes.mean(axis=1, keepdims=True)
    pm.Deterministic("slope", centred / design.scales[1:, None], dims=("covariate", "category"))
    return design.matrix[:, 1:] @ slopes
