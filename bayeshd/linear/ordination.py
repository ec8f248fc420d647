"""The samples on their leading principal components, once the other terms are removed."""

from typing import Any, NamedTuple

import numpy as np

from bayeshd.core.gram import Array, Gram
from bayeshd.design.algebra import basis, centre_within, without
from bayeshd.linear.study import Study

MOST_COLUMNS = 5000


class Ordination(NamedTuple):
    """`colours` holds a label or a number for each row, and `legend` says what it is."""

    scores: Array
    shares: list[float]
    colours: Any
    legend: str
    title: str


def ordinate(study: Study) -> Ordination:
    """Of the standardised variables. Subjects' own means go too, if the term lies within them."""
    design, rows = study.design, study.units.source_rows
    columns = study.columns[:: -(-study.p // MOST_COLUMNS)]
    values, nuisance = study.response.take(columns)[rows], design.hypothesis.nuisance[rows]
    means = np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)
    values = np.where(np.isnan(values), means, values) - means * bool(nuisance.size)
    blocks = design.clusters if design.units.is_within and design.clusters else design.strata
    lengths = np.linalg.norm(nuisance, axis=0)
    if blocks is not None:
        codes = np.unique(blocks.codes[rows], return_inverse=True)[1]
        values, nuisance = centre_within(codes, values), centre_within(codes, nuisance)
    values = without(basis(nuisance, lengths), values)
    eigenvalues, vectors = Gram([values / np.linalg.norm(values, axis=0).clip(1e-300)]).spectrum
    scores, shares = np.zeros((len(rows), 2)), np.r_[eigenvalues / eigenvalues.sum(), 0][:2]
    scores[:, : len(eigenvalues)] = (vectors * np.sqrt(eigenvalues))[:, :2]
    adjusted = blocks is not None or design.hypothesis.adjusted_for
    factors = design.hypothesis.terms[0].factors
    factor = next((factor for factor in factors if factor.levels), factors[0] if factors else None)
    if factor is None:
        colours, legend = np.full(len(rows), ""), ""
    elif factor.levels:
        colours, legend = (
            np.array(list(map(str, factor.levels)))[factor.values.argmax(axis=1)][rows],
            factor.name,
        )
    else:
        is_curve = factor.kind == "curve" and len(factor.sources) == 1
        legend = str(factor.sources[0]) if is_curve else factor.name
        numbers = design.rows.column(legend) if is_curve else factor.values[:, 0]
        colours = np.asarray(numbers, dtype=float)[rows]
    return Ordination(
        scores, list(shares), colours, legend, "Samples, adjusted" if adjusted else "Samples"
    )
