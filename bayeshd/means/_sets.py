"""The widespread test and Bayes factor for many subsets of one study's variables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.gram import Array
from bayeshd.core.resampling import batch_size_for, resample, upper_tail
from bayeshd.means._alternatives import log_widespread
from bayeshd.means._cross_fitting import CrossFit
from bayeshd.means._likeness import Likeness
from bayeshd.means._study import Study
from bayeshd.means._summaries import Summaries

LEAST_RESAMPLES = 999
LEAST_EXCEEDANCES = 10
TAIL_SHARE = 0.02
LEAST_TAIL = 50
# Above this, a relabelling costs rows times variables instead of rows squared.
MOST_ROWS_FOR_MATRIX = 250


def score_sets(
    study: Study,
    likeness: Likeness,
    prior_scale: float,
    n_resamples: int,
    seed: int,
    sets: Sequence[NDArray[np.intp]],
) -> Array:
    """For each set: z, its p-value, whether that is extrapolated, and log BF10."""
    cross_fit = None if likeness.alike else CrossFit(study)
    parts = (study.of_columns(columns) for columns in sets)
    summaries = [Summaries(part, likeness, cross_fit, MOST_ROWS_FOR_MATRIX) for part in parts]

    def statistics(labels: NDArray[Any]) -> Array:
        contrasts = study.contrasts(labels)
        return np.column_stack([summary.kernel.z(contrasts) for summary in summaries])

    null = resample(
        statistics,
        study.relabellings,
        n_resamples=n_resamples,
        rng=seed,
        batch_size=batch_size_for(64 * study.grouped.n),
    )
    rows, size, scales = [], study.effective_size, np.array([prior_scale])
    for summary, z, draws in zip(
        summaries, statistics(study.observed_labels)[0], null.T, strict=True
    ):
        confirmed, total = summary.confirmed(z, draws), summary.sum_of_squares
        pvalue, extrapolated = tail_pvalue(confirmed, draws)
        log_bf10 = log_widespread(total.equivalent_z, total.dimension, size, scales)[0]
        rows.append((confirmed, max(pvalue, summary.least_pvalue), extrapolated, log_bf10))
    return np.array(rows)


def tail_pvalue(observed: float, null: Array) -> tuple[float, bool]:
    """The permutation p-value or, where few draws reach the statistic, an exponential tail's.

    Permutation laws are bounded, so their far tail is lighter than an exponential fitted nearer in.
    """
    counted = float(upper_tail(observed, null))
    exceedances = round(counted * (len(null) + 1)) - 1
    size = max(LEAST_TAIL, int(TAIL_SHARE * len(null)))
    top = np.partition(null, -size - 1)[-size - 1 :]
    excess = top[1:].mean() - top[0]
    # With few distinct relabellings the tail is a handful of atoms, and says nothing of the beyond.
    if exceedances >= LEAST_EXCEEDANCES or len(np.unique(top.round(9))) < size / 4:
        return counted, False
    # The power law is the exponential averaged over the uncertainty in its scale.
    fitted = size / len(null) * (1 + (observed - top[0]) / (size * excess)) ** -size
    return float(np.clip(fitted, max(exceedances / len(null), 1e-300), counted)), True
