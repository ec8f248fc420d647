"""A matrix with its names and annotations, as the native formats store it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayeshd.data.names import quote, require_name
from bayeshd.io.options import Request
from bayeshd.io.sources import DAMAGED
from bayeshd.io.tables.descriptions import Descriptions, Style
from bayeshd.io.tables.extract import Extract, check_names
from bayeshd.io.tables.grid import blank_out


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """A library meets a damaged file with whatever error its next line raises."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = f"a part is missing: {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(
            f"The file cannot be read as {kind} ({cause.rstrip('.')}). {DAMAGED}"
        ) from None


def checked(matrix: Any) -> Any:
    """SciPy trusts a matrix's indices, and one that is out of range would crash the process."""
    if sparse.issparse(matrix) and matrix.format in ("csr", "csc"):
        matrix.check_format(full_check=True)
    return matrix


def extract(
    matrix: Any,
    samples: list[str] | None,
    variables: list[str] | None,
    request: Request,
    *,
    about_samples: Mapping[str, Any] | None = None,
    about_variables: pd.DataFrame | None = None,
) -> Extract:
    """`matrix` is samples by variables. `id_column=` names them by one of their annotations."""
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"The matrix holds {matrix.dtype} values. Give real numbers.")
    if 0 in matrix.shape:
        raise ValueError(f"The table is empty: its shape is {matrix.shape}.")
    if (title := request.options.get("id_column")) is not None:
        choices = [] if about_variables is None else about_variables.columns.tolist()
        title = str(require_name(title, choices, "annotation of the variables"))
        assert about_variables is not None
        names = about_variables[title].astype(object).fillna("").map(str).tolist()
        about_variables, variables = about_variables.assign(id=variables), names
    check_names(samples or [], "sample", lambda i: f"place {i + 1}")
    check_names(variables or [], "variable", lambda j: f"place {j + 1}")
    marks = request.dialect.missing
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        if np.isnan(blank_out(np.zeros(1), marks)).any():
            raise ValueError("A sparse table does not store its zeros, so missing= cannot list 0.")
        matrix.data = blank_out(matrix.data, marks)
    else:
        matrix = blank_out(matrix, marks)
    rows = None if samples is None else pd.Index(samples)
    table = Extract(
        matrix, variables, rows, variable_metadata=about_variables, described=Descriptions(request)
    )
    for name, cells in (about_samples or {}).items():

        def place(i: int, name: str = name) -> str:
            return f"{table.where(i)}, column {quote(name)}"

        table.described.add(name, cells, place, Style(request.dialect))
    return table
