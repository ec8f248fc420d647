"""Refuse to treat repeated measures of the same subjects as independent rows."""

import numpy as np
import pandas as pd

from bayeshd.core.gram import Array, Gram
from bayeshd.core.permutations import Codes
from bayeshd.core.resampling import upper_tail
from bayeshd.data.names import quote
from bayeshd.design.algebra import basis, membership, without
from bayeshd.design.pairing import subject_columns
from bayeshd.design.schemes import LEVEL
from bayeshd.linear.study import Study

N_SHUFFLES = 199


def require_subjects_used(study: Study) -> None:
    """Raise if an unused column is headed like subjects, and their rows are alike."""
    design = study.design
    if design.independent or design.clusters is not None or design.paired:
        return
    units = design.units
    for name in subject_columns(design.rows):
        if name in design.used_columns or units.is_within:
            continue
        codes = pd.factorize(design.rows.metadata[name].iloc[units.source_rows])[0]
        codes = np.where(codes < 0, codes.max() + np.cumsum(codes < 0), codes)
        residuals = without(basis(study.units.free), study.pilot.values)
        if _likeness_pvalue(Gram([residuals]).factor, codes, study.scheme.order) <= LEVEL:
            raise ValueError(
                f"The column {quote(name)} names {codes.max() + 1:,} subjects in {len(codes):,} "
                "rows, and the rows of a subject are alike, so they are not independent. Pass "
                f"clusters={name!r}, or clusters=False to declare that they are."
            )


def _likeness_pvalue(residuals: Array, codes: Codes, order: Codes) -> float:
    """By shuffling the rows, of the sum of the inner products within subjects."""
    rng, members = np.random.default_rng(0), membership(codes[order])
    orders = [order, *(rng.permutation(order) for _ in range(N_SHUFFLES))]
    sums = np.array([np.sum((members @ residuals[rows]) ** 2) for rows in orders])
    return float(upper_tail(sums[0], sums[1:]))
