"""Reduce repeated measures to what the independent units say about one hypothesis."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes
from bayeshd.design.algebra import (
    ALIASED,
    added_basis,
    basis,
    centre_within,
    membership,
    recode,
    rows_of,
    without,
)
from bayeshd.design.hypothesis import Hypothesis


@dataclass(frozen=True, eq=False)
class Units:
    """A regression on rows that are independent, or that fall into independent `blocks`.

    Attributes
    ----------
    steps : tuple of sparse matrices
        Applied in turn, they make these rows from the data's.
    covariates : ndarray
        The nuisance columns, without the strata.
    spread : ndarray
        The columns on which a row's variance may depend.
    strata, blocks : ndarray or None
        Codes for the rows that may be exchanged, and for those of one subject.
    is_within : bool
        Whether the rows are contrasts within subjects, and so have no natural sign.
    """

    covariates: Array
    tested: Array
    prior_root: Array
    spread: Array
    strata: Codes | None = None
    blocks: Codes | None = None
    steps: tuple[sparse.csr_array, ...] = ()
    is_within: bool = False

    @property
    def n(self) -> int:
        return len(self.tested)

    @property
    def q(self) -> int:
        return self.tested.shape[1]

    @property
    def count(self) -> int:
        """The number of independent units."""
        return self.n if self.blocks is None else int(self.blocks.max()) + 1

    @property
    def df(self) -> int:
        """The residual degrees of freedom."""
        return self.n - self.nuisance.shape[1] - self.q

    @cached_property
    def nuisance(self) -> Array:
        """An orthonormal basis of the strata and the covariates."""
        strata = np.empty((self.n, 0))
        if self.strata is not None:
            strata = membership(self.strata).T.toarray() / np.sqrt(np.bincount(self.strata))
        return np.hstack([strata, added_basis(strata, self.covariates)])

    @cached_property
    def free(self) -> Array:
        """The tested columns, less what the nuisance explains."""
        return without(self.nuisance, self.tested)

    @property
    def size(self) -> float:
        """h, such that a standardised effect s moves a t statistic by s √h."""
        return float(np.sum((self.free @ self.prior_root) ** 2) / self.q)

    @cached_property
    def room(self) -> Array:
        """One minus each row's leverage in the whole model."""
        return 1 - np.sum(self.nuisance**2, axis=1) - np.sum(basis(self.free) ** 2, axis=1)

    @cached_property
    def source_rows(self) -> Codes:
        """The data's rows that count."""
        return self.sources_of(np.ones(self.n))

    def sources_of(self, chosen: Any) -> Codes:
        """The data's rows behind those of these for which `chosen` is not zero."""
        used = chosen.astype(float)
        for step in reversed(self.steps):
            used = used @ abs(step)
        return np.flatnonzero(used)

    def reduce(self, values: Array) -> Array:
        """The data's table as these rows. An average skips missing cells; a contrast cannot."""
        for step in self.steps:
            missing = np.isnan(values) if np.isnan(values.sum()) else None
            if missing is not None and (step.data > 0).all():
                with np.errstate(invalid="ignore"):
                    values = step @ np.where(missing, 0, values) / (step @ (1.0 - missing))
            else:
                values = step @ values
        return values

    def lift(self, values: Array) -> Array:
        """The smallest table that `reduce` turns into this one. Each step's rows are orthogonal."""
        for step in reversed(self.steps):
            values = step.T @ (values / (step**2).sum(axis=1)[:, None])
        return values

    def _through(self, step: sparse.csr_array, **changes: Any) -> "Units":
        sizes = abs(step).sum(axis=1)[:, None]
        support = (step != 0).astype(float)
        covariates = step @ self.covariates
        # What a contrast cancels leaves rounding error, which must not pass for a column.
        covariates[np.abs(covariates) <= ALIASED * sizes * np.abs(self.covariates).max(axis=0)] = 0
        fields: dict[str, Any] = {
            "covariates": covariates,
            "tested": step @ self.tested,
            "spread": support @ self.spread / support.sum(axis=1)[:, None],
            "steps": (*self.steps, step),
        }
        return replace(self, **fields | changes)

    def _with_covariates(self, columns: Array) -> "Units":
        return replace(self, covariates=np.hstack([self.covariates, columns]))

    def _with_spread(self, column: Array) -> "Units":
        return replace(self, spread=np.column_stack([self.spread, column.round(9)]))


def make_units(
    hypothesis: Hypothesis, spread: Array, strata: Codes | None, clusters: Codes | None
) -> Units:
    units = Units(hypothesis.nuisance, hypothesis.tested, hypothesis.prior_root, spread, strata)
    if clusters is not None and len(clusters) > clusters.max() + 1:
        units = _by_subject(units, clusters, hypothesis.higher)
    else:
        units = units._with_covariates(hypothesis.higher)
    if units.strata is not None and np.bincount(units.strata).max() <= 2:
        units = _contrasts_within(replace(units, strata=None), units.strata)
    return _without_absorbed_rows(units)


def _by_subject(units: Units, clusters: Codes, higher: Array) -> Units:
    """Use the differences within subjects, or their averages: whichever holds more of the term."""
    first_rows = np.unique(clusters, return_index=True)[1]
    strata = units.strata
    if strata is not None and (strata != strata[first_rows][clusters]).any():
        units, strata = replace(units, covariates=units.nuisance, strata=None), None
    # Each direction among the higher terms goes where most of it lies.
    shares, axes = np.linalg.eigh(higher.T @ centre_within(clusters, higher))
    inner, outer = higher @ axes[:, shares >= 1 / 2], higher @ axes[:, shares < 1 / 2]
    if np.sum(centre_within(clusters, basis(units.free)) ** 2) >= units.q / 2 - ALIASED:
        model = np.hstack([units.covariates, units.tested])
        span = basis(centre_within(clusters, model), np.linalg.norm(model, axis=0))
        units = units._with_covariates(added_basis(span, centre_within(clusters, inner)))
        return _contrasts_within(replace(units, strata=None), clusters)
    sizes = np.bincount(clusters)
    average = sparse.csr_array(sparse.diags_array(1 / sizes) @ membership(clusters))
    units = units._through(average, strata=None if strata is None else strata[first_rows])
    span = np.hstack([units.nuisance, added_basis(units.nuisance, units.tested)])
    return units._with_covariates(added_basis(span, average @ outer))._with_spread(np.log(sizes))


def _contrasts_within(units: Units, subjects: Codes) -> Units:
    """For each subject, the contrasts of its rows that the least-squares estimate uses.

    They have the length of a difference between two rows, which is then the unit of effects.
    """
    lengths = np.linalg.norm(units.covariates, axis=0)
    span = basis(centre_within(subjects, units.covariates), lengths)
    free = added_basis(span, centre_within(subjects, units.tested))
    ranked = free @ (free.T @ units.tested)
    ranked *= np.linspace(0.5, 1, units.q) / np.linalg.norm(ranked, axis=0).clip(1e-300)
    weights, places, owners, sizes = [], [], [], []
    for subject, rows in enumerate(rows_of(subjects)):
        vectors, values, _ = np.linalg.svd(free[rows], full_matrices=False)
        vectors, values = vectors[:, values > ALIASED], values[values > ALIASED]
        if len(values) > 1:
            # In a balanced design the values tie, and rounding must not choose among the bases.
            guide = vectors.T @ ranked[rows]
            vectors = vectors @ np.linalg.eigh(np.diag(values**2) + 1e-4 * guide @ guide.T)[1]
        for vector in vectors.T:
            weights.append(math.sqrt(2) * np.where(np.abs(vector) > ALIASED, vector, 0))
            places.append(rows)
            owners.append(subject)
            sizes.append(np.sum(values**2))
    if not weights:
        return replace(units, tested=0 * units.tested)
    step = sparse.csr_array(
        (np.concatenate(weights), np.concatenate(places), np.cumsum([0, *map(len, places)])),
        shape=(len(weights), units.n),
    )
    # Point every contrast the same way, so that subjects of different groups can be exchanged.
    # An interaction's own columns are zero for the reference group, and cannot tell the way.
    guide = step @ units.tested
    if span.size and (np.abs(guide).max(axis=1) <= ALIASED * np.abs(guide).max()).any():
        guide = step @ span
    leading = np.linalg.svd(guide, full_matrices=False)[0][:, 0]
    step = sparse.csr_array(sparse.diags_array(np.where(leading < 0, -1.0, 1.0)) @ step)
    step.eliminate_zeros()
    blocks = recode(np.array(owners)) if len(set(owners)) < len(owners) else None
    return units._through(step, blocks=blocks, is_within=True)._with_spread(np.log(sizes))


def _without_absorbed_rows(units: Units) -> Units:
    """A row that the nuisance fits exactly, such as the only one of its stratum, says nothing."""
    kept = np.flatnonzero(np.sum(units.nuisance**2, axis=1) < 1 - ALIASED)
    if len(kept) in (0, units.n):
        return units
    strata, blocks = (None if c is None else recode(c[kept]) for c in (units.strata, units.blocks))
    step = sparse.csr_array(sparse.eye_array(units.n, format="csr")[kept])
    return units._through(step, strata=strata, blocks=blocks)
