"""Users' data and design arguments as a `Study`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.gram import Array
from bayeshd.data import Samples, as_groups
from bayeshd.design import NO_DESIGN, Design, DesignOptions, Rows, make_design
from bayeshd.linear.study import Response, Study
from bayeshd.linear.subjects import require_subjects_used


def as_study(
    data: Sequence[Any], method: str, asked: DesignOptions = NO_DESIGN, mu: Any = None
) -> Study:
    """Check a `Samples`, or one table per group, and its design. Missing cells are allowed."""
    rows, response = rows_and_response(data, method)
    if len(rows.groups) == 1 and mu is None and asked.formula is None:
        raise ValueError(
            f"{method} needs 2 groups, but the data have only one group. Pass mu= to compare its "
            "mean with a value, or formula= to test something else."
        )
    design = make_design(rows, asked, first_minus_second=True)
    notes = tuple(note for table in data if isinstance(table, Samples) for note in table.notes)
    study = Study(design, response, *_clauses(design, mu), _null_value(mu, design, response), notes)
    require_subjects_used(study.require_variation(method))
    return study


def rows_and_response(data: Sequence[Any], method: str) -> tuple[Rows, Response]:
    if len(data) == 1 and isinstance(data[0], Samples):
        names = data[0].variables if data[0].has_names else None
        return Rows.of(data[0]), Response((data[0].values,), names)
    grouped = as_groups(data, method, min_groups=1, max_groups=None, allow_missing=True)
    tables = data if len(data) == len(grouped.arrays) else grouped.arrays
    return Rows.stacked(tables, grouped.labels, grouped.codes), Response(
        grouped.arrays, grouped.names
    )


def _clauses(design: Design, mu: Any) -> tuple[str, str]:
    hypothesis = design.hypothesis
    is_difference = design.paired and len(hypothesis.coefficients) == 1 and design.factor
    if mu is None and not (is_difference and not hypothesis.adjusted_for):
        return design.clauses()
    subject = "the mean paired difference" if is_difference else hypothesis.coefficients[0]
    is_vector = np.ndim(mu) or isinstance(mu, dict)
    target = "zero" if mu is None else "the given vector" if is_vector else str(mu)
    return f"{subject} is {target}", f"{subject} is not {target}"


def _null_value(mu: Any, design: Design, response: Response) -> Array | None:
    if mu is None:
        return None
    if len(design.hypothesis.coefficients) > 1:
        raise ValueError(
            "mu= is the null value of one mean, difference or slope, but the test has "
            f"{len(design.hypothesis.coefficients)} coefficients."
        )
    if isinstance(mu, pd.Series | dict) and response.names is not None:
        mu = pd.Series(mu).rename(str).reindex(response.names)
    values = np.asarray(mu, dtype=float)
    if values.shape not in ((), (response.p,)) or not np.isfinite(values).all():
        raise ValueError(f"mu must be one number, or one for each of the {response.p} variables.")
    return np.broadcast_to(values, response.p)
