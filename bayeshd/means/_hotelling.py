"""Hotelling's test, on the data or on one random projection."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import fdtrc

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes
from bayeshd.core.projections import Projection
from bayeshd.core.random import Seed
from bayeshd.core.resampling import N_RESAMPLES, Null, Options
from bayeshd.data import as_groups
from bayeshd.means._named import EQUAL_COVARIANCES, GAUSSIAN, named_test
from bayeshd.means._projected import Projections, f_statistic, r_squared
from bayeshd.results import TestResult


def hotelling(
    *data: Any,
    null: Null = "analytic",
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> TestResult:
    """Hotelling's (1931) test of equal means, for p ≤ n + m - 2.

    The statistic is F = T² (v - p + 1)/(v p), where T² = h d'S⁻¹d is in `.details`, v = n + m - 2
    and h = nm/(n + m). Its F law is exact for Gaussian groups with equal covariances.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> data = bhd.datasets.golub()
    >>> round(bhd.means.hotelling(data.select(variables=data.variables[:10])).statistic, 2)
    2.23
    """
    grouped = as_groups(data, "hotelling")
    if grouped.p > grouped.n - 2:
        raise ValueError(
            f"hotelling needs p ≤ n + m - 2, but p = {grouped.p:,} and there are {grouped.n} rows. "
            "Use compare_means, or a high-dimensional test such as means.chen_qin."
        )
    views = Projections(grouped, None, grouped.p, "gaussian", "hotelling")
    if views.k < grouped.p:
        flat = np.flatnonzero(np.ptp(np.vstack(grouped.arrays), axis=0) == 0)
        cause = f"{grouped.variables(flat)[0]!r} is constant" if flat.size else "some are collinear"
        raise ValueError(
            f"hotelling needs independent variables, but {cause}: the {grouped.p} have rank "
            f"{views.k}. Drop the redundant ones, or use compare_means."
        )
    return f_test("Hotelling's test", views, Options(null, n_resamples, rng, n_jobs, progressbar))


def lopes(
    *data: Any,
    k: int | None = None,
    projection: Projection = "gaussian",
    null: Null = "analytic",
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> TestResult:
    """Lopes, Jacob and Wainwright's (2011) test: Hotelling's F on one random projection.

    The F law is exact for Gaussian groups with equal covariances, but the answer changes with the
    projection, and so with `rng`; `raptt` averages over many. Projections see the columns' units.

    Parameters
    ----------
    k : int, optional
        The projected dimension: by default half the rows, and at most the data's rank.
    projection : str
        One of the kinds in `bayeshd.projection_matrix`.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> bhd.means.lopes(bhd.datasets.golub(), rng=0).calibration
    'F(19, 18)'
    """
    grouped = as_groups(data, "lopes")
    views = Projections(grouped, k, grouped.n // 2, projection, "lopes")
    return f_test("Lopes test", views, Options(null, n_resamples, rng, n_jobs, progressbar))


def f_test(method: str, views: Projections, options: Options) -> TestResult:
    """Hotelling's F on a single view."""
    generator = np.random.default_rng(options.rng)
    bases, k, df = views.bases(generator, 1), views.k, views.df

    def statistic(codes: Codes) -> Array:
        return f_statistic(r_squared(bases, codes)[:, 0], k, df)

    observed = float(statistic(views.grouped.codes[None])[0])
    return named_test(
        method,
        views.grouped,
        statistic,
        replace(options, rng=generator),
        law=lambda f: (fdtrc(k, df + 1 - k, f), f"F({k}, {df + 1 - k})"),
        assumptions=(EQUAL_COVARIANCES,),
        law_assumptions=(GAUSSIAN,),
        statistic_name="F",
        observed=observed,
        details={"T2": observed * df * k / (df + 1 - k), "k": k},
    )
