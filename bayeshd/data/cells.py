"""Turn a table's cells into numbers, or say which cell is not one."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.data.names import label_headers, quote, trait_headers
from bayeshd.data.tables import Table

NUMERIC_KINDS = "biuf"
SHORTEST_RUN = 10
SET_ASIDE = (
    "If the column describes the rows, name it in group=, samples= or covariates=; or choose the "
    "columns to analyse with variables=."
)


def numeric_cells(table: Table) -> Any:
    """A numeric array or CSR matrix, NaN where a cell is missing. It may share memory."""
    cells = table.cells
    if not isinstance(cells, pd.DataFrame):
        if cells.dtype.kind in NUMERIC_KINDS:
            return cells
        if cells.dtype.kind != "O":
            raise ValueError(f"The table holds {cells.dtype} values. Give real numbers.")
        cells = pd.DataFrame(cells)
    dtypes = cells.dtypes.tolist()
    distinct = set(dtypes)
    if all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in distinct):
        return sparse.csr_array(cells.sparse.to_coo())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in distinct):
        return cells.to_numpy()
    others = [j for j, dtype in enumerate(dtypes) if dtype.kind not in NUMERIC_KINDS]
    if not others:
        return cells.to_numpy(dtype=np.float64, na_value=np.nan)
    for j in others:
        _check_column(cells.iloc[:, j].astype(object), table, j)
    boxed = cells.astype(object).to_numpy()
    return np.where(pd.isna(boxed), np.nan, boxed).astype(np.float64)


def _check_column(column: pd.Series, table: Table, j: int) -> None:
    is_text = [not isinstance(cell, Real | Decimal | np.bool_) for cell in column]
    text = np.flatnonzero(is_text & column.notna().to_numpy())
    if not text.size:
        return
    stray = text[pd.to_numeric(column.iloc[text].map(str), errors="coerce").isna()]
    if not stray.size:
        row, advice = text[0], "Its numbers are stored as text: convert them with astype(float)."
    elif len(stray) == column.count():
        row, advice = stray[0], "The whole column is text."
    else:
        row, advice = stray[0], "Replace it with a number, or with NaN if it is missing."
    raise ValueError(
        f"{quote(column.iloc[row])} in {table.place(row, j)} is text, not a number. {advice} "
        f"{SET_ASIDE}"
    )


def first_cell(values: Any, is_bad: Callable[[NDArray], NDArray]) -> tuple[int, int] | None:
    """The first cell in reading order that `is_bad` marks. Sparse values must be canonical."""
    bad = is_bad(values.data if sparse.issparse(values) else values)
    if not bad.any():
        return None
    first = int(bad.argmax())
    if sparse.issparse(values):
        return int(np.searchsorted(values.indptr, first, "right")) - 1, int(values.indices[first])
    return divmod(first, values.shape[1])


def label_columns(names: Sequence[object], values: NDArray) -> list[int]:
    """Whole numbers headed like `patient` or `batch`, traits such as `age`, and row numbers."""
    found = {j for j in label_headers(names) if _could_be_labels(values[:, j], values[:3])}
    found.update(trait_columns(names, values))
    if len(values) >= SHORTEST_RUN:
        first, last = values[0].astype(float), values[-1].astype(float)
        suspects = np.flatnonzero(((first == 0) | (first == 1)) & (last == first + len(values) - 1))
        found.update(j for j in suspects.tolist() if (np.diff(values[:, j]) == 1).all())
    return sorted(found)


def _could_be_labels(column: NDArray, top: NDArray) -> bool:
    known = column[~np.isnan(column)]
    if known.size < 2 or (known != np.floor(known)).any():
        return False
    # Among counts of words, zeros mark a word, unless every value is equally frequent.
    among_counts = (top == np.floor(top)).all()
    repeats = np.unique_counts(known).counts
    return not among_counts or known.min() >= 1 or (len(repeats) > 1 and np.ptp(repeats) == 0)


def trait_columns(names: Sequence[object], values: NDArray) -> list[int]:
    """Among counts, "age" or "sex" may be a word instead, which most documents would lack."""
    found = trait_headers(names)
    if not found or (values[:3] != np.floor(values[:3])).any():
        return found
    return [j for j in found if np.mean(values[:, j] != 0) >= _least_filled(values[:, j])]


def _least_filled(trait: NDArray) -> float:
    return 0.2 if trait.max() == 1 else 0.8


def check_no_label_column(values: Any, table: Table) -> None:
    """Refuse to analyse a column such as `id` or `patient` as if it were measured."""
    if not isinstance(table.cells, pd.DataFrame) or sparse.issparse(values) or len(values) < 4:
        return
    if table.columns is not None and (found := label_columns(table.columns, values)):
        raise ValueError(
            f"Column {quote(table.columns[found[0]])} seems to number or describe the samples. "
            "Name it in samples= or covariates=, or list it in variables= to analyse it."
        )
