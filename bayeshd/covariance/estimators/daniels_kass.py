"""Daniels and Kass's shrinkage of the eigenvalues."""

from typing import Any

import numpy as np

from bayeshd.covariance.checks import check_penalty
from bayeshd.covariance.estimators.estimate import CovarianceEstimate, single_estimate
from bayeshd.covariance.estimators.problem import single_problem
from bayeshd.covariance.estimators.solvers.solution import Solution
from bayeshd.covariance.linalg import definite_factor, unit_diagonal


def daniels_kass(
    data: Any = None,
    *,
    covariance: Any = None,
    n: int | None = None,
    penalty: float | None = None,
    standardize: bool = False,
) -> CovarianceEstimate:
    """The sample covariance with its log eigenvalues shrunk to their mean (Daniels and Kass 2001).

    The eigenvectors are kept, so the estimate is not sparse. It needs fewer variables than rows.

    Parameters
    ----------
    data, covariance, n
        As for `graphical_lasso`.
    penalty : float, optional
        The weight on the mean, from 0 to 1. By default it is the empirical Bayes weight, from
        the spread of the log eigenvalues beyond their sampling variance 2/(n - 1).
    standardize : bool
        Shrink the eigenvalues of the correlation matrix instead, and keep the variances. Use it
        when the variables have different units.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> round(bhd.covariance.daniels_kass(bhd.datasets.marks()).penalty, 3)
    0.04
    """
    problem = single_problem("daniels_kass", data, covariance, n, standardize)
    (moment,) = problem.moments
    if (factor := definite_factor(moment.matrix)) is None:
        raise ValueError(
            "daniels_kass takes the logarithms of the eigenvalues, but the covariance matrix is "
            "singular, as it is when p ≥ n. Use graphical_lasso, sparse_covariance or banded."
        )
    # The factor's singular values stay positive where the smallest eigenvalues would be lost.
    vectors, roots, _ = np.linalg.svd(factor)
    logs = 2 * np.log(roots)
    notes: tuple[str, ...] = ()
    if penalty is None:
        noise = 2 / (problem.sizes()[0] - max(1, len(moment.rows)))
        spread = max(0.0, np.sum((logs - logs.mean()) ** 2) / (problem.p + 4) - noise)
        penalty = float(noise / (noise + spread))
        notes = ("The weight is the empirical Bayes estimate.",)
    if check_penalty(penalty) > 1:
        raise ValueError(f"penalty is a weight and must lie from 0 to 1, not {penalty}.")
    root = vectors * np.exp((penalty * logs.mean() + (1 - penalty) * logs) / 2)
    estimate = root @ root.T if penalty < 1 else np.exp(logs.mean()) * np.eye(problem.p)
    solution = Solution([unit_diagonal(estimate) if standardize else estimate])
    return single_estimate(
        "Daniels-Kass shrinkage", "covariance", problem, solution, penalty, None, notes, "weight"
    )
