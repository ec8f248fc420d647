"""Turn a table's cells into numbers, or say which cell is not one."""

from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.data.names import quote
from bayeshd.data.tables import Table

NUMERIC_KINDS = "biuf"
BLOCK_CELLS = 1 << 16
SET_ASIDE = (
    "If the column describes the rows, name it in group=, samples= or covariates=; or choose the "
    "columns to analyse with variables=."
)


def check_no_categorical(table: Table) -> None:
    """A Categorical is a label, even if its levels are numbers."""
    if isinstance(table.cells, pd.DataFrame) and table.columns is not None:
        for name, dtype in zip(table.columns, table.cells.dtypes, strict=True):
            if isinstance(dtype, pd.CategoricalDtype):
                raise ValueError(f"Column {quote(name)} is a Categorical. {SET_ASIDE}")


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
    flat = values.data if sparse.issparse(values) else values
    width = 1 if flat.ndim == 1 else flat.shape[1]
    # A block at a time stays in the cache, and needs no memory to speak of.
    step = max(1, BLOCK_CELLS // width)
    for start in range(0, len(flat), step):
        if (bad := is_bad(flat[start : start + step])).any():
            break
    else:
        return None
    first = start * width + int(bad.argmax())
    if sparse.issparse(values):
        return int(np.searchsorted(values.indptr, first, "right")) - 1, int(values.indices[first])
    return divmod(first, values.shape[1])
