"""What an estimator is given: data or matrices, brought to one form."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.cost import check_cost
from bayeshd.core.gram import Array
from bayeshd.core.options import check_count
from bayeshd.covariance.checks import (
    check_semidefinite,
    check_size,
    check_variation,
    checked_matrix,
    pooled_deviations,
    within_rows,
)
from bayeshd.covariance.estimators.correlations import (
    Correlation,
    column_means,
    normal_scores,
    pairwise_correlations,
    shared_rows,
)
from bayeshd.covariance.linalg import rescaled, unit_diagonal
from bayeshd.data import Grouped, as_groups

WORKING_COPIES = 7
JOINT_COPIES = 8


@dataclass(frozen=True)
class Work:
    """What a call asks for, to tell its cost from p alone.

    `fit` and `path` are seconds over p³ for one matrix: at one penalty, and along the search for
    one. They were measured on gene expression and on chains, and can be out by a factor of 3.
    """

    fit: float
    path: float
    penalty: Any
    criterion: str | None
    n_folds: int
    copies_per_fold: int = 7

    def check(self, method: str, p: int, copies: int, groups: int = 1, rows: int = 0) -> None:
        folds, seconds, advice = 0, self.fit, ""
        if self.penalty is None:
            if rows and self.criterion in (None, "cv"):
                check_count("n_folds", self.n_folds, least=2)
                folds = min(self.n_folds, rows)
            seconds, advice = self.fit + max(folds, 1) * self.path, ", or give penalty="
        copies += self.copies_per_fold * folds
        check_size(method, p, copies * groups, seconds * groups * p**3, advice)


NO_TUNING = Work(1e-10, 0.0, 0.0, None, 0)


@dataclass(frozen=True, eq=False)
class Moment:
    """One matrix to solve for. Multiplying variable j by `scales[j]` restores its units.

    `rows` holds the centred, scaled rows of each group behind it; it is empty for `covariance=`.
    A matrix that is not their plain covariance is made from them by `estimator`. If they have
    missing cells, `shared` counts the rows that have each two variables.
    """

    matrix: Array
    scales: Array
    n: int | None
    rows: tuple[Array, ...] = ()
    label: Hashable = None
    estimator: Callable[[Sequence[Array]], Array] | None = None
    shared: Array | None = None

    @property
    def is_plain(self) -> bool:
        """Whether the matrix is the covariance of complete rows, and so positive semidefinite."""
        return bool(self.rows) and self.estimator is None


@dataclass(frozen=True, eq=False)
class Problem:
    """One moment matrix, or one per group for a joint estimator."""

    method: str
    moments: tuple[Moment, ...]
    variables: tuple[str, ...]
    standardized: bool
    notes: tuple[str, ...] = ()

    @property
    def matrices(self) -> list[Array]:
        return [moment.matrix for moment in self.moments]

    @property
    def p(self) -> int:
        return len(self.variables)

    @property
    def has_rows(self) -> bool:
        return bool(self.moments[0].rows)

    def sizes(self, purpose: str = "choose its penalty") -> list[int]:
        """The number of rows behind each matrix, which `covariance=` alone does not give."""
        sizes = [moment.n for moment in self.moments if moment.n is not None]
        if not sizes:
            raise ValueError(
                f"{self.method} needs the number of rows behind covariance= to {purpose}. Pass n=, "
                "or the data."
            )
        return sizes


def single_problem(
    method: str,
    data: Any,
    covariance: Any,
    n: int | None,
    standardize: bool | None,
    work: Work = NO_TUNING,
    correlation: Correlation | None = None,
) -> Problem:
    """The covariance with divisor n, pooled within groups; or the matrix given.

    An estimator that can use an indefinite matrix, and so incomplete rows, gives `correlation`.
    """
    _check_one_source(method, data is not None, covariance, n)
    if covariance is not None:
        matrix, names = _labelled_matrix(
            covariance, partial(work.check, method, copies=WORKING_COPIES)
        )
        moment = _from_matrix(matrix, names, n, bool(standardize))
        if correlation is None:
            check_semidefinite(moment.matrix)
        return Problem(method, (moment,), names, bool(standardize))
    grouped = as_groups(
        [data], method, min_groups=1, max_groups=None, allow_missing=bool(correlation)
    )
    work.check(method, grouped.p, WORKING_COPIES, rows=min(grouped.sizes))
    standardize = standardize is None or standardize
    notes: tuple[str, ...] = ()
    if len(grouped.arrays) > 1:
        notes = (
            f"Each of the {len(grouped.arrays)} groups was centred on its own mean, so this is the "
            "matrix within groups. joint_graphical_lasso gives one network per group.",
        )
    incomplete = any(np.isnan(array).any() for array in grouped.arrays)
    if correlation is not None and (incomplete or correlation != "pearson"):
        moment = _from_pairs(grouped, method, standardize, correlation)
    else:
        moment = _from_rows(grouped, method, standardize)
    return Problem(method, (moment,), tuple(grouped.variables()), standardize, notes)


def joint_problem(
    method: str, data: Sequence[Any], covariance: Any, n: Any, standardize: bool | None, work: Work
) -> Problem:
    """One covariance with divisor n per group; or the matrices given, in a list or by label."""
    _check_one_source(method, bool(data), covariance, n)
    if covariance is not None:
        return _joint_from_matrices(method, covariance, n, bool(standardize), work)
    grouped = as_groups(data, method, max_groups=None, min_rows=3)
    work.check(method, grouped.p, JOINT_COPIES, len(grouped.arrays), min(grouped.sizes))
    standardize = standardize is None or standardize
    moments = []
    for array, label in zip(grouped.arrays, grouped.labels, strict=True):
        alone = Grouped((array,), (label,), grouped.names)
        moment = _from_rows(alone, f"In group {label!r}, {method}", standardize)
        moments.append(replace(moment, label=label))
    return Problem(method, tuple(moments), tuple(grouped.variables()), standardize)


def _check_one_source(method: str, has_data: bool, covariance: Any, n: Any) -> None:
    if has_data == (covariance is not None):
        raise ValueError(f"{method} takes either data or covariance=, and needs one of them.")
    if has_data and n is not None:
        raise ValueError("n= goes with covariance=. The data give their own number of rows.")


def _from_rows(grouped: Grouped, method: str, standardize: bool) -> Moment:
    _refuse_covariance(grouped, method)
    deviations = pooled_deviations(grouped, method)
    scales = deviations if standardize else np.ones(grouped.p)
    rows = within_rows(grouped) / scales
    matrix = rows.T @ rows
    matrix /= grouped.n
    if standardize:
        np.fill_diagonal(matrix, 1.0)
    return Moment(matrix, scales, grouped.n, tuple(np.split(rows, np.cumsum(grouped.sizes)[:-1])))


def _from_pairs(grouped: Grouped, method: str, standardize: bool, kind: Correlation) -> Moment:
    _refuse_covariance(grouped, method)
    if kind == "kendall":
        cells = sum(size**2 for size in grouped.sizes) * grouped.p / 2
        seconds = cells * (5e-9 + 5e-11 * grouped.p)
        check_cost("Kendall's correlation", seconds=seconds, advice='Use correlation="spearman".')
    arrays = grouped.arrays if kind == "pearson" else map(normal_scores, grouped.arrays)
    # Taking the least value out first leaves a constant column exactly zero.
    shifted = [array - np.fmin.reduce(array, axis=0) for array in arrays]
    rows = np.vstack([array - column_means(array) for array in shifted])
    variances = column_means(rows**2)
    check_variation(grouped, variances, method)
    deviations, ones = np.sqrt(variances), np.ones(grouped.p)
    groups = np.split(rows / deviations if standardize else rows, np.cumsum(grouped.sizes)[:-1])
    estimator = partial(_pairwise_matrix, kind, ones if standardize else deviations)
    scales = deviations if standardize and kind == "pearson" else ones
    shared = shared_rows(rows) if np.isnan(rows).any() else None
    return Moment(estimator(groups), scales, grouped.n, tuple(groups), None, estimator, shared)


def _pairwise_matrix(kind: Correlation, deviations: Array, groups: Sequence[Array]) -> Array:
    return rescaled(pairwise_correlations(kind, groups), deviations)


def _refuse_covariance(grouped: Grouped, method: str) -> None:
    table = grouped.arrays[0]
    if table.shape != (grouped.n, grouped.n) or grouped.n <= 2:
        return
    if (table.diagonal() > 0).all() and np.allclose(table, table.T, rtol=1e-6, atol=0):
        raise ValueError(
            f"{method} takes observations as its first argument, but this table is a symmetric "
            "matrix. Pass it as covariance=."
        )


def _from_matrix(matrix: Array, names: Sequence[str], n: int | None, standardize: bool) -> Moment:
    if n is not None:
        check_count("n", n, least=2)
    matrix = checked_matrix(matrix, names)
    if standardize:
        return Moment(unit_diagonal(matrix), np.sqrt(matrix.diagonal()), n)
    return Moment(matrix, np.ones(len(matrix)), n)


def _labelled_matrix(
    table: Any, check_width: Callable[[int], None]
) -> tuple[Array, tuple[str, ...]]:
    shape = np.shape(table)
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(
            f"covariance= must be a square matrix, but its shape is {shape}. If it is a table of "
            "observations, pass it as the first argument."
        )
    check_width(shape[0])
    names = tuple(map(str, getattr(table, "columns", range(shape[0]))))
    if len(set(names)) < len(names):
        raise ValueError("covariance= has columns of the same name. Give each its own.")
    if isinstance(table, pd.DataFrame) and set(table.index) == set(table.columns):
        table = table.loc[table.columns]
    if np.iscomplexobj(table):
        raise ValueError("covariance= must hold real numbers, not complex ones.")
    return np.ascontiguousarray(table, dtype=np.float64), names


def _joint_from_matrices(
    method: str, covariance: Any, n: Any, standardize: bool, work: Work
) -> Problem:
    if not isinstance(covariance, Mapping):
        covariance = dict(enumerate(covariance, start=1)) if np.iterable(covariance) else {}
    if len(covariance) < 2 or any(np.ndim(table) != 2 for table in covariance.values()):
        raise ValueError(f"{method} takes covariance= as a list or dict of two or more matrices.")
    if isinstance(n, Mapping):
        n = [n.get(label, 0) for label in covariance]
    sizes = [None] * len(covariance) if n is None else np.ravel(n).tolist()
    if len(sizes) != len(covariance):
        raise ValueError(f"n= must give the rows behind each of the {len(covariance)} matrices.")
    check = partial(work.check, method, copies=JOINT_COPIES, groups=len(sizes))
    tables = [_labelled_matrix(table, check) for table in covariance.values()]
    variables, moments = tables[0][1], []
    for label, (matrix, names), size in zip(covariance, tables, sizes, strict=True):
        if set(names) != set(variables):
            raise ValueError("The matrices in covariance= must cover the same variables.")
        order = pd.Index(names).get_indexer(variables)
        moment = _from_matrix(matrix[np.ix_(order, order)], variables, size, standardize)
        check_semidefinite(moment.matrix)
        moments.append(replace(moment, label=label))
    return Problem(method, tuple(moments), variables, standardize)
