"""The random projection T-test."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.core.projections import Projection
from bayeshd.core.random import Seed
from bayeshd.core.resampling import N_RESAMPLES, Null, calibrate_statistic
from bayeshd.data import as_groups
from bayeshd.means._designs import MEANS_DIFFER, SAME_MEAN
from bayeshd.means._named import EQUAL_COVARIANCES
from bayeshd.means._projected import N_PROJECTIONS, Projections, best_dimension, f_pvalue
from bayeshd.results import TestResult

TABLE_SIZE = 4096


def raptt(
    *data: Any,
    k: int | None = None,
    projection: Projection = "gaussian",
    n_projections: int = N_PROJECTIONS,
    null: Null = "resampling",
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> TestResult:
    """RAPTT (Srivastava, Li and Ruppert 2016): the mean of Hotelling p-values over projections.

    A small mean counts against equal means. The published calibration simulates independent
    variables and rejects far too often under correlation, so the labels are permuted instead.
    It assumes equal covariances, and projections see the columns' units.

    Parameters
    ----------
    k : int, optional
        The projected dimension: by default the one with the smallest 5% critical value of F, and
        at most the data's rank.
    projection : str
        One of the kinds in `bayeshd.projection_matrix`.
    n_projections : int

    Examples
    --------
    >>> import bayeshd as bhd
    >>> bhd.means.raptt(bhd.datasets.golub(), rng=0).pvalue_text()
    'p ≤ 0.001'
    """
    grouped = as_groups(data, "raptt")
    views = Projections(grouped, k, best_dimension(grouped.n - 2), projection, "raptt")
    tail = _tail_interpolant(views.k, views.df)
    r2, draws = views.ensemble(
        tail,
        n_projections=n_projections,
        n_resamples=n_resamples if null == "resampling" else None,
        rng=rng,
        n_jobs=n_jobs,
        progressbar=progressbar,
    )
    observed = float(tail(r2).mean())
    return TestResult(
        method="RAPTT",
        statistic=observed,
        statistic_name="mean p-value",
        null_hypothesis=SAME_MEAN,
        alternative=MEANS_DIFFER,
        shape=grouped.shape,
        assumptions=(EQUAL_COVARIANCES,),
        details={"k": views.k, "projection": projection, "n_projections": len(r2)},
        **calibrate_statistic(
            null, observed, analytic=None, resampled=lambda: (draws, "permutations"), tail="lower"
        ),
    )


@lru_cache(maxsize=16)
def _tail_interpolant(k: int, df: int) -> Callable[[Array], Array]:
    """Hotelling's p-value from R², tabulated in arcsin R, where its log is smooth to both ends."""
    angles = np.linspace(0, np.pi / 2, TABLE_SIZE + 1)
    logs = np.log(np.maximum(f_pvalue(np.sin(angles) ** 2, k, df), 1e-300))
    slopes = np.append(np.diff(logs), 0)

    def tail(r2: Array) -> Array:
        position = np.arcsin(np.sqrt(r2)) * (TABLE_SIZE / angles[-1])
        cell = position.astype(np.intp)
        return np.exp(logs.take(cell) + (position - cell) * slopes.take(cell))

    return tail
