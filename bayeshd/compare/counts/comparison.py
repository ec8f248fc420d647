"""Do groups of count samples differ in composition?"""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from bayeshd.compare.counts import posterior
from bayeshd.compare.counts.contrast import Contrast, Units
from bayeshd.compare.counts.permutation import PARTS, Permuted
from bayeshd.compare.counts.result import CountComparison
from bayeshd.core.options import check_positive, check_probability
from bayeshd.core.permutations import design_codes
from bayeshd.core.random import Seed, as_seed
from bayeshd.core.resampling import N_RESAMPLES, Null, Options, calibrate_statistic
from bayeshd.counts._dirichlet.moments import moment_concentration
from bayeshd.counts._dirichlet.table import Array, Table, as_counts
from bayeshd.results import BayesFactor, Sensitivity, TestResult

METHOD = "compare_counts"
SAME = "the groups have the same mean composition"
DIFFERENT = "the groups differ in mean composition"
MOST_GROUPS = 100
PRIOR_SCALES = (1e-3, 10)


def compare_counts(
    *data: Any,
    strata: Any = None,
    clusters: Any = None,
    reference: Hashable | None = None,
    prior_scale: float = 0.25,
    ci_prob: float = 0.89,
    null: Null = "resampling",
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> CountComparison:
    """Test whether two or more groups of count samples differ in composition, and in what.

    H0 says that each category has the same expected share of a sample in every group. Depth and
    overdispersion may differ under both hypotheses. The p-value combines three studentised
    permutation tests on the rows' proportions. The Bayes factor weighs one shared composition
    against shrunken log-fold changes, by a quasi-likelihood in which each group keeps its own
    concentration; it does not assume that the counts are Dirichlet-multinomial.

    Parameters
    ----------
    *data
        A `Counts` with groups, or one table of counts per group.
    strata : str or sequence, optional
        A covariate's name, or a label per row: batches, sites, or subjects who were sampled in
        several groups. Groups are compared only within a stratum.
    clusters : str or sequence, optional
        Likewise, for repeated samples of one subject in one group. Each cluster counts once, with
        the average of its rows' proportions.
    reference : optional
        The group against which fold changes are given; by default the first.
    prior_scale : float
        The prior median of the scale of the natural-log fold changes.
    ci_prob : float
        The least posterior probability of each interval, whether the categories are shrunk
        together or taken one at a time.
    null : {"resampling"}
    n_resamples : int
    rng : int or numpy.random.Generator, optional
    n_jobs : int, optional
    progressbar : bool

    Returns
    -------
    CountComparison
        With `pvalue`, `log_bf10`, the per-category table `effects`, and `plot_effects()`.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> result = bhd.compare_counts(bhd.datasets.mite(), rng=0)
    >>> result.pvalue, result.bayes_factor.evidence
    (0.001, 'extreme evidence for H1')
    >>> bool(result.effects.loc["LRUG", "lower"] > 0)
    True
    """
    check_positive("prior_scale", prior_scale)
    if not PRIOR_SCALES[0] <= prior_scale <= PRIOR_SCALES[1]:
        raise ValueError(f"prior_scale must lie within {PRIOR_SCALES}, not {prior_scale!r}.")
    check_probability("ci_prob", ci_prob)
    table = Table.of(as_counts(data, METHOD), METHOD)
    groups = table.data.groups
    stratum_codes, cluster_codes, notes = design_codes(table.data, strata, clusters)
    table.require_groups(METHOD, cluster_codes)
    if len(groups) > MOST_GROUPS:
        raise ValueError(f"{METHOD} takes up to {MOST_GROUPS} groups, not {len(groups):,}.")
    if reference is not None and reference not in groups:
        raise ValueError(f"reference must be one of the groups {list(groups)}, not {reference!r}.")
    baseline = 0 if reference is None else groups.index(reference)

    units = Units.of(table, stratum_codes, cluster_codes)
    contrasts = _each_against_the_rest(units, groups, baseline)
    seed = as_seed(rng)
    options = Options(null, n_resamples, seed, n_jobs, progressbar)
    permuted = Permuted.of(units, contrasts, options)
    resamples = "permutations" + " of clusters" * (clusters is not None)
    resamples += " within strata" * (strata is not None)
    test, *parts = _tests(table, permuted, null, resamples)

    effects = {}
    for code, label in enumerate(groups):
        contrast = contrasts[0] if len(groups) == 2 else Contrast(units, code, baseline)
        if code != baseline and contrast.is_estimable:
            own = permuted if len(groups) == 2 else Permuted.of(units, [contrast], options)
            effects[label] = _effects(
                table, contrast, own.category_pvalues(n_jobs), prior_scale, ci_prob
            )
        elif code != baseline:
            notes += (f"{label} shares too few strata with the reference to have fold changes.",)
    return CountComparison(
        title="Comparison of compositions",
        test=test,
        tests=tuple(parts),
        bayes_factor=_bayes_factor(table, contrasts, prior_scale),
        effects=_stack(effects, many_groups=len(groups) > 2),
        group_summary=_group_summary(table, units),
        reference=groups[baseline],
        compared=tuple(effects),
        ci_prob=ci_prob,
        notes=(*table.notes, *notes, *_design_notes(units, table)),
        seed=seed,
    )


def _each_against_the_rest(
    units: Units, groups: Sequence[Hashable], baseline: int
) -> list[Contrast]:
    codes = [1 - baseline] if len(groups) == 2 else range(len(groups))
    contrasts = [Contrast(units, code) for code in codes]
    for contrast in contrasts:
        if not contrast.is_estimable:
            raise ValueError(
                f"Group {groups[contrast.group]!r} cannot be compared within strata: that takes "
                "two of its rows and two of other groups in strata that hold both. Merge strata, "
                "or leave the group out with data.select(groups=[...])."
            )
    return contrasts


def _tests(table: Table, permuted: Permuted, null: Null, resamples: str) -> list[TestResult]:
    def result(method: str, statistic_name: str, column: Array) -> TestResult:
        return TestResult(
            method=method,
            statistic=column[0],
            statistic_name=statistic_name,
            null_hypothesis=SAME,
            alternative=DIFFERENT,
            shape=table.shape,
            assumptions=(f"independent {'clusters' if 'clusters' in resamples else 'rows'}",),
            **calibrate_statistic(
                null, column[0], analytic=None, resampled=lambda: (column[1:], resamples)
            ),
        )

    names = [("Welch-type combined test on proportions", "combined score"), *PARTS]
    columns = permuted.headline().T
    return [result(*name, column) for name, column in zip(names, columns, strict=True)]


def _bayes_factor(table: Table, contrasts: list[Contrast], prior_scale: float) -> BayesFactor:
    scales = prior_scale * posterior.SENSITIVITY_FACTORS
    many, one = posterior.log_bf_many(contrasts, scales), posterior.log_bf_one(contrasts, scales)
    curves = {"average": np.logaddexp(many, one) - math.log(2), "many": many, "one": one}

    def result(method: str, curve: str, alternative: str, **more: Any) -> BayesFactor:
        return BayesFactor(
            method=method,
            log_bf10=curves[curve][len(scales) // 2],
            null_hypothesis=SAME,
            alternative=alternative,
            shape=table.shape,
            **more,
        )

    meanings = {"many": "many categories change their shares", "one": "one category changes"}
    return result(
        "Quasi-likelihood Bayes factor",
        "average",
        DIFFERENT,
        components={k: result(f"Bayes factor for {k}", k, text) for k, text in meanings.items()},
        sensitivity=Sensitivity("prior_scale", scales, curves),
        priors={
            "many": f"log-fold changes ~ Student t(4) x s, with s ~ half-Cauchy({prior_scale:g})",
            "one": "a category picked in proportion to its share; its log-fold change ~ Student "
            f"t(4) x {posterior.LONE_SCALE_FACTOR * prior_scale:g}",
            "estimates": "as for many, but s is kept away from 0 and a tenth of the categories "
            f"have s of at least {posterior.LARGE_SCALE:g}",
            "intervals": "each spans the interval under that prior and the one under Student "
            f"t(4) x {posterior.WIDE_SCALE:g}",
        },
        notes=(
            "The Bayes factor rests on the groups' mean proportions and their dispersions, not on "
            "a full model of the counts.",
        ),
        details={"redundancy": float(np.mean([contrast.redundancy for contrast in contrasts]))},
    )


def _effects(
    table: Table, contrast: Contrast, pvalues: Array, prior_scale: float, ci_prob: float
) -> pd.DataFrame:
    changes = posterior.fold_changes(contrast, prior_scale, ci_prob)
    values = [
        *(table.widen(row[:-1], fill=row[-1]) for row in changes),
        *table.widen(pvalues, fill=1.0),
        *table.widen(contrast.observed.means[:, 0]),
    ]
    names = ["estimate", "lower", "upper", "pvalue", "adjusted_pvalue", "reference_share", "share"]
    return pd.DataFrame(dict(zip(names, values, strict=True)), index=table.categories)


def _stack(effects: dict[Hashable, pd.DataFrame], *, many_groups: bool) -> pd.DataFrame:
    if not effects:
        raise ValueError("No group shares enough strata with the reference. Change reference=.")
    if not many_groups:
        return next(iter(effects.values()))
    keys = pd.Index(list(effects), tupleize_cols=False)
    stacked = pd.concat(effects.values())
    stacked.index = pd.MultiIndex.from_arrays(
        [keys.repeat(len(stacked) // len(keys)), stacked.index], names=["group", "category"]
    )
    stacked["adjusted_pvalue"] = np.minimum(len(keys) * stacked["adjusted_pvalue"], 1)
    return stacked


def _group_summary(table: Table, units: Units) -> pd.DataFrame:
    rows = [np.flatnonzero(table.codes == code) for code in range(len(table.data.groups))]
    columns = {
        "rows": [len(part) for part in rows],
        "independent_units": np.bincount(units.codes),
        "median_total": [np.median(table.totals[part]) for part in rows],
        "concentration": [moment_concentration(table.counts[part]) for part in rows],
    }
    return pd.DataFrame(columns, pd.Index(table.data.groups, name="group", tupleize_cols=False))


def _design_notes(units: Units, table: Table) -> list[str]:
    notes = []
    cells = np.bincount(units.strata * len(table.data.groups) + units.codes)
    log_ways = gammaln(np.bincount(units.strata) + 1).sum() - gammaln(cells + 1).sum()
    if log_ways < math.log(40):
        notes.append(
            f"The labels can be arranged in only {round(math.exp(log_ways))} ways, which limits "
            "how small the p-value can be, whatever the data."
        )
    if len(units.codes) < len(table.rows):
        notes.append(
            f"The {len(table.rows):,} rows were averaged within {len(units.codes):,} clusters, "
            "each of which counts once."
        )
    return notes
