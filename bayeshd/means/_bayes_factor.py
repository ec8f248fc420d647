"""The headline Bayes factor for means: an average over three stated alternatives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from bayeshd.core.gram import Array
from bayeshd.core.options import check_count, check_positive
from bayeshd.core.random import Seed
from bayeshd.core.resampling import Options
from bayeshd.means._alternatives import few_variables, projected, widespread
from bayeshd.means._designs import as_study
from bayeshd.means._projected import MOST_PROJECTIONS, N_PROJECTIONS
from bayeshd.means._summaries import Summaries
from bayeshd.results import BayesFactor, Sensitivity
from bayeshd.results.bayes import SCALE_FACTORS, log_mean_exp


def bayes_factor(
    *data: Any,
    paired: Any = False,
    mu: Any = None,
    strata: Any = None,
    clusters: Any = None,
    prior_scale: float = 1.0,
    n_projections: int = N_PROJECTIONS,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> BayesFactor:
    """Weigh a difference in means against none, without assuming equal covariances.

    H1 gives equal weight to three alternatives, each reported in `.components`: small effects on
    all variables ("widespread"), a large effect on one ("a few variables"), and an effect along a
    random projection ("projected"). Each is a Bayes factor for a summary of the standardised
    data, not for one model of all p variables. `compare_means` describes the design arguments.

    Parameters
    ----------
    prior_scale : float
        Multiplies the effect sizes that all three priors expect. `.sensitivity` holds the result
        from an eighth to eight times this value.
    n_projections : int
        The most projections to average; data with hundreds of rows use fewer.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> result = bhd.means.bayes_factor(bhd.datasets.golub(), rng=0)
    >>> result.evidence
    'extreme evidence for H1'
    >>> list(result.components)
    ['widespread', 'a few variables', 'projected']
    """
    study = as_study(data, "bayes_factor", paired=paired, mu=mu, strata=strata, clusters=clusters)
    check_positive("prior_scale", prior_scale)
    check_count("n_projections", n_projections, least=2, most=MOST_PROJECTIONS)
    projections = Options("resampling", n_projections, rng, n_jobs, progressbar)
    return averaged_bayes_factor(Summaries(study), prior_scale, projections)


def averaged_bayes_factor(
    summaries: Summaries, prior_scale: float, projections: Options
) -> BayesFactor:
    study = summaries.study
    components = {
        "widespread": widespread(
            study, summaries.sum_of_squares, study.effective_size, prior_scale
        ),
        "a few variables": few_variables(summaries, prior_scale),
        "projected": projected(summaries, prior_scale, projections),
    }
    logs = np.array([part.log_bf10 for part in components.values()])
    errors = np.array([part.error for part in components.values()])
    return replace(
        components["widespread"],
        method="Averaged Bayes factor",
        log_bf10=log_mean_exp(logs),
        error=float(np.linalg.norm(np.exp(logs - logsumexp(logs)) * errors)),
        alternative=study.alternative,
        priors={name: text for part in components.values() for name, text in part.priors.items()},
        components=components,
        sensitivity=_sensitivity(components, prior_scale),
        notes=summaries.notes,
        details={**study.details, **components["projected"].details},
    )


def _sensitivity(components: Mapping[str, BayesFactor], prior_scale: float) -> Sensitivity:
    curves: dict[str, Array] = {}
    for part in components.values():
        assert part.sensitivity is not None
        curves |= part.sensitivity.curves
    average = log_mean_exp(list(curves.values()))
    return Sensitivity("prior scale", prior_scale * SCALE_FACTORS, {"average": average, **curves})
