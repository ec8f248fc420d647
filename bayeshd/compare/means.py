"""Do the groups differ in their means?"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import pandas as pd

from bayeshd import means
from bayeshd.compare.effects import CI_PROB, Effects, estimate_effects
from bayeshd.core.options import check_positive, check_probability
from bayeshd.core.random import Seed, as_seed, spawn
from bayeshd.core.resampling import N_RESAMPLES, Null, Options
from bayeshd.display.numbers import format_number
from bayeshd.display.page import Section
from bayeshd.means._alternatives import widespread
from bayeshd.means._ayyala_park_roy import serial_test
from bayeshd.means._bayes_factor import averaged_bayes_factor
from bayeshd.means._designs import as_study
from bayeshd.means._likeness import Likeness
from bayeshd.means._omnibus import omnibus_test
from bayeshd.means._projected import N_PROJECTIONS
from bayeshd.means._study import Study
from bayeshd.means._summaries import Summaries
from bayeshd.means._univariate import univariate_table
from bayeshd.results import BayesFactor, Comparison, TestResult
from bayeshd.results.bayes import CONCLUSIVE
from bayeshd.results.comparison import LEVEL

# Past these sizes the reference tests would take longer than the headline figures.
MOST_ROWS_FOR_RAPTT = 200
MOST_ROWS_TO_PERMUTE = 2000
MOST_WORK_TO_RESCALE = 3e7


class MeansComparison(Comparison):
    """The result of `compare_means`.

    Attributes
    ----------
    ci_prob : float
        The probability of the intervals in `effects`.
    """

    ci_prob: float
    _study: Study
    _likeness: Likeness | None

    @property
    def spread(self) -> TestResult | None:
        """The check of whether the groups' spreads differ."""
        return None if self._likeness is None else self._likeness.spread

    @cached_property
    def univariate(self) -> pd.DataFrame:
        """Each variable's difference (first group minus second), Welch's t and p-values.

        `pvalue` is the larger of Welch's and that of a pooled t, which allows for skewness if the
        groups are unlike. Welch's alone gives false discoveries in small or skewed groups.
        """
        if self._likeness is None:
            raise ValueError("Per-variable effects assume independent rows, and these are not.")
        return univariate_table(self._study, self._likeness)

    @cached_property
    def shrinkage(self) -> Effects:
        """The posterior of `models.sparse_means`, with a table and a plot. Sampled on first use."""
        return estimate_effects(self._study, self.univariate, self.ci_prob, self.seed)

    @property
    def effects(self) -> pd.DataFrame:
        """Each variable's posterior difference beside its raw and adjusted p-values."""
        return self.shrinkage.to_frame()

    @property
    def verdict(self) -> str:
        parts = self.bayes_factor.components
        if parts and self._study.least_pvalue > LEVEL and self.pvalue > LEVEL:
            return (
                f"With so few rows the test cannot reach the {LEVEL:.0%} level, whatever the data. "
                f"The Bayes factor, which leans on normality, is {self.bayes_factor.evidence}."
            )
        if not parts or self.log_bf10 > CONCLUSIVE:
            return super().verdict
        if parts["widespread"].log_bf10 < -CONCLUSIVE <= parts["a few variables"].log_bf10:
            return (
                f"{super().verdict} The data do speak against a widespread difference, but cannot "
                "rule out one in a few variables."
            )
        return super().verdict

    def _why_only_test(self) -> str:
        parts = self.test.details.get("parts", {})
        strongest = min(parts, key=lambda name: parts[name].pvalue, default="")
        if self.pvalue <= 0.02 and strongest == "decorrelated":
            return (
                "The likely reason is a difference that shows only once correlations are removed, "
                "to which the Bayes factor responds slowly."
            )
        return super()._why_only_test()

    def _sections(self) -> list[Section]:
        if self.spread is None:
            return []
        (first, _), *others = self.spread.details["sd_ratios"].items()
        ratios = ", ".join(f"{format_number(ratio)} in {label}" for label, ratio in others)
        pvalue = self.spread.pvalue_text()
        finding = f"There is no sign that the overall spreads differ ({pvalue})."
        if self.spread.pvalue <= LEVEL:
            finding = (
                f"The spreads differ ({pvalue}): distrust tests that assume equal covariances."
            )
        return [Section("Spread", f"The typical SD, relative to {first}, is {ratios}. {finding}")]


def compare_means(
    *data: Any,
    paired: Any = False,
    mu: Any = None,
    strata: Any = None,
    clusters: Any = None,
    dependent: bool = False,
    max_lag: int | None = None,
    prior_scale: float = 1.0,
    ci_prob: float = CI_PROB,
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> MeansComparison:
    """Ask whether groups differ in their means, with a test and a Bayes factor side by side.

    The p-value is that of `means.omnibus` and the Bayes factor that of `means.bayes_factor`.
    Neither assumes equal covariances or depends on the columns' units, and cells may be missing.

    Parameters
    ----------
    *data
        A `Samples` with two or more groups, or one table per group. A single table without groups
        is compared with `mu`. Each group needs three rows.
    paired : bool, str or sequence
        True pairs two tables' rows by their names if they share any, and otherwise by position.
        A column name or one label per row pairs them by subject.
    mu : float or vector, optional
        The null mean of a single group or of the paired differences; zero by default.
    strata : str or sequence, optional
        Batches. Groups are compared within each.
    clusters : str or sequence, optional
        Repeated samples of one subject, which are averaged.
    dependent : bool
        Treat each of two groups as a time series in row order, as `means.ayyala_park_roy` does.
        This form does depend on the columns' units.
    max_lag : int, optional
        How far that dependence reaches. Giving it implies `dependent`.
    prior_scale : float
        Multiplies the effect sizes that the priors expect.
    ci_prob : float
        The probability of the intervals in `.effects`.
    n_resamples : int
    rng : int or numpy.random.Generator, optional
    n_jobs : int, optional
    progressbar : bool

    Examples
    --------
    >>> import bayeshd as bhd
    >>> bhd.compare_means(bhd.datasets.golub(), rng=0).verdict
    "Both schools agree: the groups' means differ."
    """
    study = as_study(data, "compare_means", paired=paired, mu=mu, strata=strata, clusters=clusters)
    check_positive("prior_scale", prior_scale)
    check_probability("ci_prob", ci_prob)
    seed = as_seed(rng)
    common: dict[str, Any] = {"title": "Comparison of means", "seed": seed, "ci_prob": ci_prob}
    if dependent or max_lag is not None:
        if study.n_groups != 2 or study.has_missing or strata is not None or clusters is not None:
            raise ValueError(
                "Dependent rows need two complete series: no missing cells, pairs, strata or "
                "clusters."
            )
        test, evidence = _for_series(study, max_lag, prior_scale)
        return MeansComparison(
            test=test, bayes_factor=evidence, _study=study, _likeness=None, **common
        )
    summaries = Summaries(study)
    options = Options("resampling", n_resamples, seed, n_jobs, progressbar)
    test = omnibus_test(summaries, options)
    references, notes = _reference_tests(study, options)
    projections = replace(options, n_resamples=N_PROJECTIONS)
    return MeansComparison(
        test=test,
        bayes_factor=averaged_bayes_factor(summaries, prior_scale, projections),
        tests=(*test.details["parts"].values(), *references),
        notes=notes,
        _likeness=summaries.likeness,
        _study=study,
        **common,
    )


def _for_series(
    study: Study, max_lag: int | None, prior_scale: float
) -> tuple[TestResult, BayesFactor]:
    test, total = serial_test(study.grouped, max_lag, "analytic")
    size = study.effective_size / test.details["variance inflation"]
    note = "For dependent rows the Bayes factor weighs a widespread difference only."
    evidence = widespread(study, total, size, prior_scale)
    return test, replace(evidence, alternative=study.alternative, notes=(note, *study.design_notes))


def _reference_tests(study: Study, options: Options) -> tuple[list[TestResult], tuple[str, ...]]:
    """The published tests that suit the design, and a note on any that are undefined."""
    if study.n_groups != 2 or study.strata.any():
        return [], ()
    n, p = study.grouped.n, study.grouped.p
    slow_null: Null = "resampling" if n <= MOST_ROWS_TO_PERMUTE else "analytic"
    rescaled_null: Null = "resampling" if n * p * min(n, p) <= MOST_WORK_TO_RESCALE else "analytic"
    chosen: dict[str, Callable[..., TestResult]] = {"pct": means.pct, "gct": means.gct}
    if not study.has_missing:
        chosen = {
            **({"hotelling": means.hotelling} if p <= n - 2 else {}),
            "chen_qin": partial(means.chen_qin, null=slow_null),
            "bai_saranadasa": partial(means.bai_saranadasa, null=slow_null),
            "srivastava_du": partial(means.srivastava_du, null=rescaled_null),
            "cai_liu_xia": means.cai_liu_xia,
            **({"raptt": means.raptt} if n <= MOST_ROWS_FOR_RAPTT else {}),
        }
    results, notes = [], []
    shared = {name: getattr(options, name) for name in ("n_resamples", "n_jobs", "progressbar")}
    for (name, test), rng in zip(chosen.items(), spawn(options.rng, len(chosen)), strict=True):
        try:
            results.append(test(study.grouped, rng=rng, **shared))
        except ValueError as error:
            notes.append(f"means.{name} is not in the table: {error}")
    return results, tuple(notes)
