"""The headline test of equal means."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr

from bayeshd.core.gram import Array
from bayeshd.core.multiplicity import combine_statistics, tail_shares
from bayeshd.core.random import Seed
from bayeshd.core.resampling import N_RESAMPLES, Null, Options, batch_size_for, calibrate_statistic
from bayeshd.means._columns import LABELLINGS_PER_BATCH, LEAST_VARIANCE
from bayeshd.means._designs import as_study
from bayeshd.means._study import Study
from bayeshd.means._summaries import Summaries
from bayeshd.results import TestResult

PARTS = {"widespread": "Z", "a few variables": "largest score", "decorrelated": "Z"}
CAUTIOUS_PARTS = {"widespread": "Z", "a few variables": "-log10 adjusted p"}
CAUTIOUS_WEIGHTS = (0.75, 0.25)


def omnibus(
    *data: Any,
    paired: Any = False,
    mu: Any = None,
    strata: Any = None,
    clusters: Any = None,
    null: Null = "resampling",
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> TestResult:
    """Test for equal means against widespread, sparse and correlation-masked differences at once.

    This is the p-value of `compare_means`, which describes the arguments. Three statistics of the
    standardised columns are computed on the same relabellings: a studentised sum of squares, the
    largest single score, and the sum of squares after whitening. Their p-values are combined by
    a harmonic mean, which is calibrated on those relabellings too. If the groups differ in spread,
    shape or missing cells, the first two are replaced by forms that allow for it and the third is
    dropped.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> bhd.means.omnibus(bhd.datasets.golub(), rng=0).pvalue_text()
    'p ≤ 0.001'
    """
    study = as_study(data, "omnibus", paired=paired, mu=mu, strata=strata, clusters=clusters)
    return omnibus_test(Summaries(study), Options(null, n_resamples, rng, n_jobs, progressbar))


def omnibus_test(summaries: Summaries, options: Options) -> TestResult:
    study, alike = summaries.study, summaries.likeness.alike
    whitened = summaries.kernel.whitened() if alike else None

    def statistics(labels: NDArray[Any]) -> Array:
        contrasts = study.contrasts(labels)
        columns = [summaries.kernel.z(contrasts), _largest_score(study, contrasts)]
        return np.column_stack(columns if whitened is None else [*columns, whitened.z(contrasts)])

    # Larger batches spend less time holding the GIL, but Ctrl-C waits for one to end.
    most = LABELLINGS_PER_BATCH * (4 if study.is_small else 1)
    size = batch_size_for(study.grouped.n * study.n_groups, most=most)
    draws = options.resample(statistics, study.relabellings, size)
    table = np.vstack([statistics(study.observed_labels), draws])
    if not alike:
        table[:, 1] = -np.log10(tail_shares(table[:, 1:])[:, 0])
        table[0] = summaries.confirmed(table[0, 0], draws[:, 0]), -np.log10(_sidak(summaries))

    def result(method: str, name: str, values: Array, **fields: Any) -> TestResult:
        calibration = calibrate_statistic(
            options.null,
            values[0],
            analytic=None,
            resampled=lambda: (values[1:], study.relabelling_name),
        )
        return TestResult(
            method=method,
            statistic=values[0],
            statistic_name=name,
            null_hypothesis=study.null_hypothesis,
            alternative=study.alternative,
            shape=study.shape,
            assumptions=("independent rows", *["cells missing at random"] * study.has_missing),
            **calibration,
            **fields,
        )

    parts = {
        part: result(f"Omnibus part: {part}", name, table[:, column])
        for column, (part, name) in enumerate((PARTS if alike else CAUTIOUS_PARTS).items())
    }
    return result(
        "Omnibus mean test",
        "combined score",
        combine_statistics(table, None if alike else CAUTIOUS_WEIGHTS),
        notes=summaries.notes,
        details={"parts": parts, **study.details},
    )


def _largest_score(study: Study, contrasts: Array) -> Array:
    """The largest (c'z)² / Σ c²z² over columns, whose tail unequal spreads hardly change."""
    weights, largest = contrasts**2, np.zeros(contrasts.shape[1])
    # One group, or two of equal size, have the same denominators under every labelling.
    fixed = len(weights) == 1 and (weights == weights[0, 0]).all()
    for block in study.blocks():
        squares = block.values**2 + LEAST_VARIANCE
        values = block.values / np.sqrt(weights[0, 0] @ squares) if fixed else block.values
        for start in range(0, len(largest), LABELLINGS_PER_BATCH):
            some = slice(start, start + LABELLINGS_PER_BATCH)
            scores = contrasts[:, some] @ values
            scores *= scores
            if not fixed:
                scores /= weights[:, some] @ squares
            np.maximum(largest[some], scores.max(axis=(0, 2)), out=largest[some])
    return largest


def _sidak(summaries: Summaries) -> float:
    squared, df, _ = summaries.t
    candidates = squared >= min(4.0, squared.max())
    smallest = 2 * stdtr(df[candidates], -np.sqrt(squared[candidates])).min()
    return float(-np.expm1(len(squared) * np.log1p(-np.clip(smallest, 1e-300, 1 - 1e-12))))
