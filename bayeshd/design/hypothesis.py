"""Split a model's columns into those that are tested and those that are adjusted for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, null_space

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes
from bayeshd.data.names import listing, quote
from bayeshd.design.algebra import (
    ALIASED,
    added_basis,
    basis,
    centre_within,
    independent_columns,
    without,
)
from bayeshd.design.formula import Term


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """H0 says that the coefficients of `tested` are zero, given `nuisance` and the strata.

    Attributes
    ----------
    higher : ndarray
        What the terms that contain the tested ones add. It is kept out of the residuals, but does
        not change the estimates.
    coefficients : tuple of str
        What each coefficient is, with its direction, such as "treated - control".
    prior_root : ndarray
        L such that effects of typical size one have coefficients with covariance L L'.
    """

    name: str
    terms: tuple[Term, ...]
    adjusted_for: tuple[Term, ...]
    nuisance: Array
    tested: Array
    higher: Array
    coefficients: tuple[str, ...]
    prior_root: Array
    is_contrast: bool = False
    notes: tuple[str, ...] = ()

    def contrast(self, weights: Array, name: str) -> "Hypothesis":
        """The hypothesis about one combination of the coefficients. The others are free."""
        return replace(
            self,
            name=name,
            nuisance=np.hstack([self.nuisance, self.tested @ null_space(weights[None])]),
            tested=self.tested @ weights[:, None] / (weights @ weights),
            coefficients=(name,),
            prior_root=np.linalg.norm(weights @ self.prior_root).reshape(1, 1),
            is_contrast=True,
        )


def stack(terms: Sequence[Term], n: int) -> Array:
    return np.hstack([np.empty((n, 0)), *(term.columns(n) for term in terms)])


def _within(strata: Codes | None, columns: Array) -> Array:
    """Columns centred within the strata; zero where only rounding error is left."""
    if strata is None:
        return columns
    left = centre_within(strata, columns)
    return left * (np.linalg.norm(left, axis=0) > ALIASED * np.linalg.norm(columns, axis=0))


def about_terms(
    tested: Sequence[Term], terms: Sequence[Term], n: int, strata: Codes | None
) -> Hypothesis:
    """Some terms, given all others that do not contain them (a type II test)."""
    others = [term for term in terms if term not in tested]
    containing = [term for term in others if any(map(term.contains, tested))]
    adjusted = [term for term in others if term not in containing]
    nuisance, columns = stack(adjusted, n), stack(tested, n)
    if not any(term.factors for term in tested):
        nuisance = nuisance - nuisance.mean(axis=0)
    span = basis(_within(strata, nuisance))
    kept = independent_columns(span, _within(strata, columns))
    owners = [term for term in tested for _ in term.labels]
    labels = [label for term in tested for label in _directions(term)]
    for term in tested:
        count = sum(owners[j] is term for j in kept)
        if not count or (count < len(term.labels) and len(term.factors) == 1):
            raise aliased(term, [*adjusted, *(t for t in tested if t is not term)], n, strata)
    lost = [label for j, label in enumerate(labels) if j not in kept]
    free = without(span, _within(strata, columns[:, kept]))
    prior = _solve(free, np.hstack([term.prior_columns(n) for term in tested]))
    higher = added_basis(np.hstack([span, basis(free)]), _within(strata, stack(containing, n)))
    return Hypothesis(
        " + ".join(term.name for term in tested),
        tuple(tested),
        tuple(term for term in adjusted if term.factors),
        nuisance,
        columns[:, kept],
        higher,
        tuple(labels[j] for j in kept),
        np.linalg.qr(prior.T, mode="r").T,
        notes=(f"Some cells are empty, so {listing(lost)} could not be estimated.",) * bool(lost),
    )


def _solve(columns: Array, targets: Array) -> Array:
    """Least-squares coefficients, whatever the columns' units."""
    lengths = np.linalg.norm(columns, axis=0).clip(1e-300)
    return np.linalg.lstsq(columns / lengths, targets, rcond=ALIASED)[0] / lengths[:, None]


def _directions(term: Term) -> list[str]:
    if term.kind == "factor" and term.reduced[0]:
        levels, reference = term.factors[0].levels, term.factors[0].reference
        return [f"{one} - {levels[reference]}" for i, one in enumerate(levels) if i != reference]
    if term.kind == "slope":
        return [f"change per unit of {term.name}"]
    return term.labels if term.factors else ["the mean"]


def aliased(term: Term, others: Sequence[Term], n: int, strata: Codes | None) -> ValueError:
    """An error that names the fewest other terms that take up part of this one."""

    def added(given: Sequence[Term], blocks: Codes | None) -> int:
        span = basis(_within(blocks, stack(given, n)))
        return added_basis(span, _within(blocks, term.columns(n))).shape[1]

    rank, blamed = added(others, strata), list(others)
    blocks = None if added(others, None) == rank else strata
    for other in others:
        if other.factors and added(fewer := [t for t in blamed if t is not other], blocks) == rank:
            blamed = fewer
    names = [quote(t.name) for t in blamed if t.factors] + ["the strata"] * (blocks is not None)
    return ValueError(
        f"The term {quote(term.name)} is collinear with "
        f"{', '.join(names) or 'the intercept'}: they are aliased, and their effects cannot be "
        "told apart. Drop one of them. If whole subjects or batches were assigned to its values, "
        "pass those as clusters= instead."
    )


def about_contrast(text: str, terms: Sequence[Term], n: int, strata: Codes | None) -> Hypothesis:
    """A combination of the whole model's coefficients, such as "dose[high] - dose[low]"."""
    weights, columns = _contrast_weights(text, terms), _within(strata, stack(terms, n))
    lengths = np.linalg.norm(columns, axis=0)
    lengths[lengths == 0] = 1
    _, values, rows = np.linalg.svd(columns / lengths, full_matrices=False)
    scaled = weights / lengths / np.linalg.norm(weights / lengths)
    if np.linalg.norm(without(rows[values > ALIASED].T, scaled)) > 1e-6:
        raise ValueError(
            f"The contrast {quote(text)} cannot be estimated: it involves an empty cell, or "
            "columns that other terms or the strata take up. Compare levels that occur together, "
            "or drop a term."
        )
    owners = [term for term in terms for _ in term.labels]
    involved = tuple(dict.fromkeys(owners[j] for j in np.flatnonzero(weights)))
    whole = Hypothesis(
        text,
        involved,
        tuple(term for term in terms if term.factors and term not in involved),
        np.empty((n, 0)),
        stack(terms, n),
        np.empty((n, 0)),
        (),
        block_diag(*(_prior_root(term, terms, n) for term in terms)),
    )
    return whole.contrast(weights, text)


def _prior_root(term: Term, terms: Sequence[Term], n: int) -> Array:
    lower = [other for other in terms if term.contains(other) or not other.factors]
    span = basis(stack([other for other in lower if other is not term], n))
    return _solve(without(span, term.columns(n)), term.prior_columns(n))


def _contrast_weights(text: str, terms: Sequence[Term]) -> Array:
    from formulaic.errors import FormulaicError
    from formulaic.utils.constraints import LinearConstraints

    known = [label for term in terms for label in term.every_label]
    # Names become placeholders first, so that signs and brackets inside them stay text.
    names = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
    plain = re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda m: f" b{known.index(m[0])} ", text)
    advice = (
        f"test= takes a term ({listing((term.name for term in terms), 12)}), a list of terms, or a "
        f"sum of multiples of {listing(known, 12)}."
    )
    try:
        parsed = LinearConstraints.from_spec(plain, [f"b{j}" for j in range(len(known))])
    except (FormulaicError, KeyError, RuntimeError, ValueError, ZeroDivisionError):
        raise ValueError(f"There is no term or contrast {quote(text)}. {advice}") from None
    coded = [known.index(label) for term in terms for label in term.labels]
    weights = np.asarray(parsed.constraint_matrix, dtype=float)[:, coded]
    if len(weights) != 1 or np.any(parsed.constraint_values) or not weights.any():
        raise ValueError(
            f"The contrast {quote(text)} must be one sum of coefficients, without a constant, and "
            f"not zero by definition as a reference level is. {advice}"
        )
    return weights[0]
