"""The linear predictor of the regressions and the PyMC builders."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.gram import Array
from bayeshd.data import Container
from bayeshd.data.names import as_list
from bayeshd.design.algebra import added_basis, basis, independent_columns
from bayeshd.design.formula import Term, make_terms, require_terms
from bayeshd.design.hypothesis import aliased, stack
from bayeshd.design.rows import GROUP, Rows


@dataclass(frozen=True, eq=False)
class Regressors:
    """An intercept, then the terms' columns, centred and scaled to unit variance.

    Standard columns let one prior or penalty serve covariates in any units.

    Attributes
    ----------
    names : tuple of str
        Of the columns, such as "intercept", "age" and "group[treated]".
    owners : tuple of str
        The term of each column.
    """

    matrix: Array
    names: tuple[str, ...]
    owners: tuple[str, ...]
    centres: Array
    scales: Array
    terms: tuple[Term, ...]
    kept: list[int]
    group_name: Hashable | None

    @property
    def to_original(self) -> Array:
        """`to_original @ coefficients` gives them per unit of the covariates as supplied."""
        transform = np.diag(1 / self.scales)
        transform[0] -= self.centres / self.scales
        return transform

    @property
    def prior_root(self) -> Array:
        """Turns independent unit effects into coefficients, so that each term's are spherical.

        It whitens each term's columns, after which the reference level no longer matters.
        """
        root = np.eye(len(self.names))
        for term in dict.fromkeys(self.owners[1:]):
            own = np.flatnonzero(np.array(self.owners) == term)
            columns = self.matrix[:, own]
            values, vectors = np.linalg.eigh(columns.T @ columns / len(columns))
            root[np.ix_(own, own)] = vectors / np.sqrt(values) @ vectors.T
        return root

    def without(self, names: str | Sequence[str] | None, rows: Rows) -> "Regressors":
        """Less these terms and those that contain them. The other columns stay as they are."""
        if names is None:
            return self
        dropped = require_terms(names, self.terms[1:], rows)
        dropped += [term for term in self.terms if any(map(term.contains, dropped))]
        left = [j for j, owner in enumerate(self.owners) if owner not in [t.name for t in dropped]]
        return replace(
            self,
            matrix=self.matrix[:, left],
            names=tuple(self.names[j] for j in left),
            owners=tuple(self.owners[j] for j in left),
            centres=self.centres[left],
            scales=self.scales[left],
            kept=[self.kept[j] for j in left],
        )

    def for_rows(self, new: Any) -> Array:
        """`matrix` for other rows, described by a container or by a table of their metadata."""
        rows = rows_from(new, self.group_name)
        raw = np.hstack([term.columns(rows.n, rows) for term in self.terms])
        return (raw[:, self.kept] - self.centres) / self.scales


def regressors(
    data: Container,
    covariates: Sequence[str] | None = None,
    *,
    groups: bool = True,
    formula: str | None = None,
    reference: Any = None,
    without: str | Sequence[str] | None = None,
) -> Regressors:
    """The columns of a formula or, without one, of the groups and the named or all covariates.

    `without` names terms to leave out, together with those that contain them. The other columns
    are as they would have been, so that priors mean the same in both models.
    """
    rows, n, available = Rows.of(data), data.n, list(data.covariates.columns)
    if formula is not None and covariates is not None:
        raise ValueError("Give formula= or covariates=, not both.")
    chosen = available if covariates is None else as_list(covariates)
    if unknown := [name for name in chosen if name not in available]:
        raise ValueError(f"There is no covariate {unknown[0]!r}. The data have {available}.")
    terms = make_terms(rows, formula, reference, covariates=chosen, groups=groups)
    if terms[0].factors:
        raise ValueError("This model needs an intercept. Remove '0 +' or '- 1' from the formula.")
    raw, owners = stack(terms, n), [term for term in terms for _ in term.labels]
    if raw.shape[1] >= n:
        raise ValueError(f"{raw.shape[1]} terms need more than {n} rows. Drop covariates.")
    kept = independent_columns(raw[:, :0], raw)
    for i, term in enumerate(terms):
        rank = added_basis(basis(stack(terms[:i], n)), term.columns(n)).shape[1]
        if not rank or (rank < len(term.labels) and len(term.factors) == 1):
            raise aliased(term, terms[:i], n, None)
    labels = [label for term in terms for label in term.labels]
    centres, scales = raw[:, kept].mean(axis=0), raw[:, kept].std(axis=0)
    centres[0], scales[0] = 0.0, 1.0
    return Regressors(
        (raw[:, kept] - centres) / scales,
        tuple(labels[j] for j in kept),
        tuple(owners[j].name for j in kept),
        centres,
        scales,
        terms,
        kept,
        data.group_name,
    ).without(without, rows)


def rows_from(new: Any, group_name: Hashable | None) -> Rows:
    """Rows described by a container, or by a table of metadata that may name their groups."""
    if isinstance(new, Container):
        return Rows.of(new)
    frame = pd.DataFrame(new)
    if group_name in frame:
        frame = frame.assign(**{GROUP: frame[group_name]})
    elif GROUP in frame and group_name is not None:
        frame = frame.assign(**{str(group_name): frame[GROUP]})
    return Rows(frame, np.zeros(len(frame), dtype=np.intp))
