"""The sufficient statistics of a sample, with its variables in the graph's order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.options import check_count
from bayeshd.data import Shape, as_groups
from bayeshd.display.numbers import format_list
from bayeshd.graphs.fitting.linalg import invert
from bayeshd.graphs.structure.graph import ColoredGraph
from bayeshd.graphs.structure.partitions import Array, Labels

MOST_VARIANCE = 1e120
MOST_VARIABLES = 10_000
LEAST_SPARE_ROWS = 5
LEAST_SHARE = 1e-7


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and the covariance with divisor n.

    `variables` and `values` are as the user gave them; vertex i is their column `columns[i]`.
    """

    n: int
    mean: Array
    covariance: Array
    variables: tuple[str, ...]
    columns: Labels
    values: Array | None = None
    has_mean: bool = True

    @property
    def shape(self) -> Shape:
        return Shape(self.n, len(self.mean))

    def in_data_order(self, array: Array) -> Array:
        """A vector or a square matrix over the vertices, in the order of the data's columns."""
        vertices = np.argsort(self.columns)
        return array[vertices] if array.ndim == 1 else array[vertices[:, None], vertices]

    def ordered_for(self, graph: ColoredGraph) -> "Moments":
        columns = _match(self.variables, graph, named=True)
        moved = np.argsort(self.columns)[columns]
        mean, covariance = self.mean[moved], self.covariance[moved[:, None], moved]
        return Moments(
            self.n, mean, covariance, self.variables, columns, self.values, self.has_mean
        )


def moments_of(
    data: Any, graph: ColoredGraph, method: str, n: int | None = None, sample_mean: Any = None
) -> Moments:
    """From observations or, if `n` is given, from their covariance matrix with divisor n - 1."""
    table = as_groups([data], method, min_groups=1, max_groups=1, min_rows=1 if n else 2)
    values, variables = table.arrays[0], tuple(table.variables())
    if table.p > MOST_VARIABLES:
        raise ValueError(f"{method} takes up to {MOST_VARIABLES:,} variables, not {table.p:,}.")
    columns = _match(variables, graph, named=table.names is not None)
    if n is not None:
        check_count("n", n, least=2)
        covariance = _checked_covariance(values)[columns[:, None], columns] * ((n - 1) / n)
        mean = (
            np.zeros(table.p)
            if sample_mean is None
            else per_variable(sample_mean, variables, "sample_mean")
        )
        moments = Moments(
            n, mean[columns], covariance, variables, columns, None, sample_mean is not None
        )
    elif sample_mean is not None:
        raise ValueError("sample_mean goes with a covariance matrix. Pass n= too, or leave it out.")
    else:
        if table.n == table.p and _is_symmetric(values):
            raise ValueError(
                f"The table is symmetric, like a covariance matrix, but {method} reads its rows as "
                "observations. Pass the observations, or use graphs.fit(matrix, graph, n=...)."
            )
        # Measuring from the first row leaves a constant column at exactly zero.
        centred = (values - values[0]).take(columns, axis=1)
        shift = centred.sum(axis=0) / table.n
        centred -= shift
        with np.errstate(over="ignore", invalid="ignore"):
            covariance = centred.T @ centred / table.n
        moments = Moments(
            table.n, values[0, columns] + shift, covariance, variables, columns, values
        )
    _check_range(moments)
    return moments


def residual_variances(moments: Moments) -> Array:
    """Each variable's variance given the others, estimated without any graph.

    With too few rows to regress on all the others, it is regressed on the closest one, allowing for
    how close that is by chance. A variable that is explained exactly keeps its whole variance.
    """
    n, p, variances = moments.n, len(moments.mean), moments.covariance.diagonal()
    roots = np.sqrt(variances + (variances == 0))
    correlations = moments.covariance / np.outer(roots, roots)
    np.fill_diagonal(correlations, 1)
    shares = np.zeros(p)
    if n >= p + LEAST_SPARE_ROWS:
        inverse, log_determinant = invert(correlations[None])
        if np.isfinite(log_determinant[0]):
            shares = (n - 1) / (n - p) / inverse[0].diagonal()
    if shares.min() < LEAST_SHARE and n > 2:
        left = 1 - ((correlations - np.eye(p)) ** 2).max(axis=0)
        shares = np.where(left < LEAST_SHARE, 1, left * p ** (2 / (n - 2)))
    return variances * n / (n - 1) * np.where(shares < LEAST_SHARE, 1, np.minimum(shares, 1))


def per_variable(values: Any, variables: tuple[str, ...], role: str) -> Array:
    """One finite number per variable: from a number, a dict or Series by name, or a sequence."""
    if isinstance(values, dict | pd.Series):
        by_name = {str(name): value for name, value in values.items()}
        if odd := sorted(set(by_name) ^ set(variables)):
            raise ValueError(f"{role} must name the data's variables, and differs at {odd[0]!r}.")
        values = [by_name[name] for name in variables]
    try:
        numbers = np.broadcast_to(np.asarray(values, dtype=float), len(variables))
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if not np.isfinite(numbers).all():
        raise ValueError(
            f"{role} must be one finite number, or one per variable ({len(variables)})."
        )
    return numbers


def _match(variables: tuple[str, ...], graph: ColoredGraph, *, named: bool) -> Labels:
    column = {name: j for j, name in enumerate(variables)}
    if absent := [repr(name) for name in graph._position if name not in column]:
        advice = (
            f"Their columns are {format_list(variables, 8)}."
            if named
            else "An array's columns are 0, 1, ...: pass a DataFrame, or number the vertices."
        )
        raise ValueError(f"The data have no column for the vertex {format_list(absent)}. {advice}")
    if extra := [repr(name) for name in variables if name not in graph._position]:
        raise ValueError(
            f"The vertex classes leave out the variable {format_list(extra)}. Give every column a "
            "vertex, or keep only the graph's with data.select(variables=graph.vertices)."
        )
    return np.array([column[name] for name in graph._position])


def _is_symmetric(matrix: Array) -> bool:
    roots = np.sqrt(np.abs(matrix.diagonal()))
    return bool((np.abs(matrix - matrix.T) <= 1e-8 * np.outer(roots, roots)).all())


def _checked_covariance(matrix: Array) -> Array:
    if matrix.shape[0] != matrix.shape[1] or not _is_symmetric(matrix):
        raise ValueError(
            "With n= the data must be a symmetric covariance matrix, with its rows in the order of "
            "its columns. Leave n out to pass observations."
        )
    roots = np.sqrt(np.abs(matrix.diagonal()) + (matrix.diagonal() == 0))
    if (least := np.linalg.eigvalsh(matrix / np.outer(roots, roots))[0]) < -1e-8:
        raise ValueError(
            f"The matrix is not a covariance matrix: scaled to correlations it has the negative "
            f"eigenvalue {least:.3g}. Check it for typing and rounding errors."
        )
    return (matrix + matrix.T) / 2


def _check_range(moments: Moments) -> None:
    variances = moments.covariance.diagonal()
    fine = (variances < MOST_VARIANCE) & ((variances > 1 / MOST_VARIANCE) | (variances == 0))
    if not fine.all():
        name = moments.variables[moments.columns[fine.argmin()]]
        raise ValueError(
            f"The standard deviation of {name!r} lies outside 1e-60 to 1e60. Change the units."
        )
