"""Continuous measurements."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.data.cells import first_cell
from bayeshd.data.container import Container
from bayeshd.data.tables import Table

MOST_DENSIFIED_CELLS = 1_000_000_000


class Samples(Container):
    """Continuous measurements: one row per observation, NaN for a missing cell.

    Parameters
    ----------
    table
        A pandas or polars DataFrame, an array, a sparse matrix or an AnnData. A 1-D input is one
        variable. It is copied and never changed. Text and infinite values are refused.
    group : str, Series or sequence, optional
        The name of a column of `table`, of `metadata` or of an AnnData's `obs`, or one label per
        row. A Series is aligned by index if the table's rows have one.
    covariates : list of str, or table, optional
        Names of such columns, or a table of them; a pandas one is aligned by index.
    variables : sequence of str, optional
        Names for the columns of an array. If the columns have names already, those to analyse.
    samples : sequence or str, optional
        Names for the rows, or the name of the column that holds them.
    metadata : table, optional
        More columns that describe the rows, aligned by index or by a column of the rows' names.
        Unless `covariates` is given, they become covariates, except the group, constants, dates,
        and labels that differ in every row.
    layer : str, optional
        The layer of an AnnData to use in place of `X`.

    Examples
    --------
    >>> Samples([[1.5, 2.0], [0.5, 1.0], [2.5, 0.0]], ["a", "b", "a"], variables=["u", "v"])
    Samples: n = 3 (a: 2, b: 1), p = 2
    """

    values: NDArray[np.float64]

    def _convert(self, numbers: Any, source: Table) -> NDArray[np.float64]:
        if not sparse.issparse(numbers):
            values = np.array(
                numbers, np.float64, order="C", copy=None if source.screened else True
            )
        elif (cells := numbers.shape[0] * numbers.shape[1]) <= MOST_DENSIFIED_CELLS:
            values = numbers.astype(np.float64).toarray()
        else:
            raise ValueError(
                f"Samples are stored densely, and this sparse table has {cells:,} cells, past the "
                f"limit of {MOST_DENSIFIED_CELLS:,}. Choose fewer variables, or use Counts."
            )
        if (cell := first_cell(values, np.isinf)) is not None:
            raise ValueError(
                f"There is an infinite value in {source.place(*cell)}. Correct it or mark it as "
                "missing; the logarithm of a zero is a common cause."
            )
        return values
