"""The centred log-ratio transform, which takes counts to the tests of means."""

import warnings
from typing import Any

import numpy as np

from bayeshd.core.options import check_positive
from bayeshd.counts._dirichlet.table import Table, as_counts
from bayeshd.data import Samples
from bayeshd.display.numbers import format_list

MOST_CELLS = 500_000_000
MOST_DEPTH_RATIO = 1.5


def clr(data: Any, *, pseudocount: float = 0.5) -> Samples:
    """The log of each count plus a pseudocount, less the mean of those logs in its row.

    Names, groups and covariates carry over. All-zero rows have no composition, and are left out
    with a warning. The value of a zero depends on the row's depth, so groups that differ in depth
    alone differ after this transform, and a warning says so. `compare_counts` has no such fault.

    Parameters
    ----------
    data : Counts or table
    pseudocount : float
        May be 0 if no count is.

    Examples
    --------
    >>> clr([[1, 10, 100], [5, 5, 5]], pseudocount=0).values.round(2) + 0
    array([[-2.3,  0. ,  2.3],
           [ 0. ,  0. ,  0. ]])
    """
    table = Table.of(as_counts([data], "clr"), "clr", least_rows=1)
    data, rows = table.data, table.rows
    if pseudocount != 0 or table.counts.nnz < len(rows) * data.p:
        check_positive("pseudocount", pseudocount)
    if len(rows) * data.p > MOST_CELLS:
        raise ValueError(
            f"The transform is dense, and is limited to {MOST_CELLS:,} cells. Drop rare "
            "categories, or use compare_counts, which keeps the table sparse."
        )
    if table.empty_rows:
        message = (
            f"All-zero rows have no composition and were left out: {format_list(table.empty_rows)}."
        )
        warnings.warn(message, stacklevel=2)
    _warn_of_depth(table)
    logs = data.to_sparse()[rows].astype(float).toarray()
    logs += pseudocount
    np.log(logs, out=logs)
    logs -= logs.mean(axis=1, keepdims=True)
    return Samples(
        logs,
        [data.groups[code] for code in table.codes] if data.groups else None,
        list(data.covariates.columns),
        variables=data.variables,
        samples=data.samples[rows],
        metadata=data.metadata.iloc[rows],
    )


def _warn_of_depth(table: Table) -> None:
    if len(table.data.groups) < 2 or table.counts.nnz == len(table.rows) * table.data.p:
        return
    depths = [np.median(table.totals[table.codes == code]) for code in np.unique(table.codes)]
    if max(depths) > MOST_DEPTH_RATIO * min(depths):
        warnings.warn(
            f"The groups' median totals range from {min(depths):,.0f} to {max(depths):,.0f}. The "
            "log ratio of a zero depends on the total, so tests of means can find a difference "
            "that is depth alone. Use compare_counts.",
            stacklevel=3,
        )
