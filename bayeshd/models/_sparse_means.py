"""A hierarchical shrinkage model for the difference in each variable."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeshd.core.options import check_positive
from bayeshd.means._designs import as_study
from bayeshd.means._study import Study, sums_by
from bayeshd.models._plan import Draws, Plan, attach_plan
from bayeshd.models._sparse_means_gibbs import cell_summaries, gibbs
from bayeshd.models._sparse_means_sweep import (
    BASELINE_SD,
    LOG_SCALE_SD,
    SLAB_WIDTHS,
    SPIKE_SD,
    VARIANCE_SHAPE,
    Problem,
)

MOST_VARIABLES = 100_000
VARIANCE_SCALE = 0.5


def sparse_means(
    *data: Any,
    paired: Any = False,
    mu: Any = None,
    strata: Any = None,
    clusters: Any = None,
    prior_scale: float = 0.5,
    prior_share: tuple[float, float] = (1.0, 3.0),
) -> pm.Model:
    """A PyMC model in which a share of the variables differ, by amounts learned from all of them.

    `difference` is each variable's first group minus second, in its own units. In units of the
    variable's SD it is nearly zero with probability 1 - `share`, and otherwise comes from a
    heavy-tailed slab of width `slab_scale`. Each group has its own variance for each variable, and
    variables are independent given these. `bayeshd.sample` uses a Gibbs sampler.

    Parameters
    ----------
    *data, paired, mu, strata, clusters
        As in `compare_means`, for one or two groups. Constant variables are left out.
    prior_scale : float
        The median of the log-normal prior on `slab_scale`.
    prior_share : (float, float)
        The beta prior on `share`.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> model = bhd.models.sparse_means(bhd.datasets.golub())
    >>> [variable.name for variable in model.free_RVs]
    ['share', 'slab_scale', 'difference', 'variance', 'baseline']
    """
    study = as_study(data, "sparse_means", paired=paired, mu=mu, strata=strata, clusters=clusters)
    return build(study, prior_scale, prior_share)


def build(
    study: Study, prior_scale: float = 0.5, prior_share: tuple[float, float] = (1.0, 3.0)
) -> pm.Model:
    if study.n_groups > 2:
        raise ValueError("sparse_means compares two groups. Choose with data.select(groups=[...]).")
    if study.grouped.p > MOST_VARIABLES:
        raise ValueError(
            f"sparse_means takes at most {MOST_VARIABLES:,} variables, whose draws fill 8 GB, not "
            f"{study.grouped.p:,}. Filter them first, without looking at the groups."
        )
    check_positive("prior_scale", prior_scale)
    for value in prior_share:
        check_positive("each part of prior_share", value)
    values = np.vstack(study.grouped.arrays)[:, study.columns]
    units = np.concatenate([block.scales for block in study.blocks()])
    two = study.n_groups == 2
    signs = np.array([0.5, -0.5] if two else [1.0])
    coords = {
        "column": study.grouped.variables(study.columns),
        "group": [str(label) for label in study.grouped.labels],
        "stratum": range(study.strata.max() + 1),
        "row": range(len(values)),
    }
    observed = ~np.isnan(values)
    centres = np.zeros((1, len(units)))
    if two:
        counts = np.maximum(sums_by(study.strata, observed.astype(float)), 1)
        centres = sums_by(study.strata, np.nan_to_num(values)) / counts
    sizes, means, squares = cell_summaries(study, (values - centres[study.strata]) / units)
    # The larger group sets `units`, and may say little about the spread of the smaller one.
    typical = (squares.sum(axis=(0, 2)) + 1) / (np.maximum(sizes - 1, 0).sum(axis=(0, 2)) + 1)
    scales = VARIANCE_SCALE * typical
    with pm.Model(coords=coords) as model:
        share = pm.Beta("share", *prior_share)
        slab_scale = pm.LogNormal("slab_scale", np.log(prior_scale), LOG_SCALE_SD)
        weights = pt.stack([1 - share, *[share / len(SLAB_WIDTHS)] * len(SLAB_WIDTHS)])
        widths = pt.concatenate([[SPIKE_SD], slab_scale * SLAB_WIDTHS])
        difference = pm.NormalMixture(
            "difference", w=weights, mu=0.0, sigma=units[:, None] * widths, dims="column"
        )
        variance = pm.InverseGamma(
            "variance", VARIANCE_SHAPE, np.outer(scales, units**2), dims=("group", "column")
        )
        mean = signs[study.codes, None] * difference
        if two:
            baseline = pm.Normal(
                "baseline", centres, BASELINE_SD * units, dims=("stratum", "column")
            )
            mean += baseline[study.strata]
        sd = pt.sqrt(variance)[study.codes]
        if observed.all():
            pm.Normal("y", mean, sd, observed=values, dims=("row", "column"))
        else:
            model.add_coord("cell", range(observed.sum()))
            cells = observed.nonzero()
            pm.Normal("y", mean[cells], sd[cells], observed=values[cells], dims="cell")
    shares = np.array(prior_share, dtype=float)
    problem = Problem(
        sizes, means, squares, signs, centres, units, scales, float(prior_scale), shares
    )
    return attach_plan(model, Plan("Gibbs", lambda request: Draws(gibbs(problem, request))))
