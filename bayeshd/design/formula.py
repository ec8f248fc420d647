"""A formula's terms, and their columns of numbers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any

import numpy as np

from bayeshd.core.gram import Array
from bayeshd.data.names import find_name, listing, quote
from bayeshd.design.factors import Expression, Factor, Lookup, make_factor
from bayeshd.design.rows import GROUP, Rows

INTERCEPT = "intercept"
MOST_CELLS = 100_000_000

type Written = list[tuple[str, Lookup | Expression]]


@dataclass(frozen=True, eq=False)
class Term:
    """A product of factors; the intercept has none.

    `reduced` says for each factor whether its reference level is left out, as it is when the
    model holds the term without that factor.
    """

    factors: tuple[Factor, ...]
    reduced: tuple[bool, ...] = ()

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors) or INTERCEPT

    @property
    def kind(self) -> str:
        return " by ".join(factor.kind for factor in self.factors) or "constant"

    @property
    def is_groups(self) -> bool:
        return self.kind == "factor" and self.factors[0].sources == (GROUP,)

    def contains(self, other: "Term") -> bool:
        return bool(other.factors) and set(other.factors) < set(self.factors)

    @cached_property
    def every_label(self) -> list[str]:
        """Also of the reference levels, whose coefficients are zero."""
        return [":".join(cell) or INTERCEPT for cell in product(*(f.labels for f in self.factors))]

    @cached_property
    def _kept(self) -> Any:
        masks: list[Any] = [
            (np.arange(factor.values.shape[1]) != factor.reference) | (not reduced)
            for factor, reduced in zip(self.factors, self.reduced, strict=True)
        ]
        return np.flatnonzero(reduce(np.kron, [np.ones(1), *masks]))

    @property
    def labels(self) -> list[str]:
        return [self.every_label[j] for j in self._kept]

    def columns(self, n: int, rows: Rows | None = None) -> Array:
        """For the design's own n rows, or for other ones."""
        parts = (f.values if rows is None else f.for_rows(rows) for f in self.factors)
        return _products(parts, n)[:, self._kept]

    def prior_columns(self, n: int) -> Array:
        return _products((factor.prior_columns for factor in self.factors), n)


def _products(parts: Iterable[Array], n: int) -> Array:
    columns = np.ones((n, 1))
    for part in parts:
        if columns.size * part.shape[1] > MOST_CELLS:
            raise ValueError(
                f"A term would have over {MOST_CELLS // n:,} columns. Merge levels, or pass "
                "subjects as clusters=."
            )
        columns = (columns[:, :, None] * part[:, None, :]).reshape(n, -1)
    return columns


def make_terms(
    rows: Rows,
    formula: str | None,
    reference: Any = None,
    *,
    covariates: Sequence[Hashable] | None = None,
    groups: bool = True,
    group_name: str = GROUP,
) -> tuple[Term, ...]:
    """The terms of a formula. Without one: an intercept, the groups and the covariates."""
    if formula is None:
        names = rows.covariates if covariates is None else covariates
        written: list[Written] = [[]]
        written.extend([(str(name), Lookup(name))] for name in names)
        if groups and len(rows.groups) > 1:
            written.insert(1, [(group_name, Lookup(GROUP))])
    else:
        written = _parse(formula)
    factors = {name: make_factor(name, how, rows) for term in written for name, how in term}
    factors |= _with_references(list(factors.values()), reference, rows)
    present, terms = {frozenset(name for name, _ in term) for term in written}, []
    for term in written:
        own = tuple(factors[name] for name, _ in term)
        margins = [frozenset(f.name for f in own if f is not factor) for factor in own]
        reduced = tuple(bool(f.levels) and m in present for f, m in zip(own, margins, strict=True))
        terms.append(Term(own, reduced))
        if terms[-1].kind == "factor":
            present.add(frozenset())
    return tuple(terms)


def formula_columns(formula: str) -> list[str]:
    """The names of the columns that a formula reads."""
    parts = (how for term in _parse(formula) for _, how in term)
    names = ([str(how.column)] if isinstance(how, Lookup) else how.columns for how in parts)
    return list(dict.fromkeys(name for some in names for name in some))


def _parse(formula: str) -> list[Written]:
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.utils.code import sanitize_variable_names
    from formulaic.utils.variables import get_expression_variables

    def read(factor: Any) -> Lookup | Expression:
        if factor.eval_method.value == "lookup":
            return Lookup(factor.expr)
        aliases: dict[str, str] = {}
        code = sanitize_variable_names(factor.expr, {}, aliases)
        used = get_expression_variables(code, {}, aliases)
        names = {str(name) for name in used if name.Role.VALUE in name.roles}
        return Expression(factor.expr, tuple(sorted(n for n in names if not n.startswith("np."))))

    if not isinstance(formula, str):
        raise ValueError(f'formula must be text such as "~ age + group", not {formula!r}.')
    try:
        parsed = Formula(formula)
        if not isinstance(parsed, SimpleFormula):
            raise ValueError(
                f"The formula {quote(formula)} has a left side or several parts. Write it as "
                '"~ age + group": the variables are the response, and subjects go in clusters=.'
            )
        terms = [[f for f in term.factors if f.eval_method.value != "literal"] for term in parsed]
        written = [[(factor.expr, read(factor)) for factor in term] for term in terms]
    except (FormulaicError, SyntaxError) as error:
        advice = "Put backticks around a name with spaces or signs, as in `body mass`."
        raise ValueError(
            f"Cannot read the formula {quote(formula)}: {str(error).splitlines()[0]} "
            + ("Subjects go in clusters=." if "|" in formula else advice)
        ) from None
    if not written:
        raise ValueError(f"The formula {quote(formula)} has no term.")
    return written


def find_level(level: Hashable, factor: Factor) -> int | None:
    found = find_name(level, factor.levels)
    return None if found is None else factor.levels.index(found)


def _with_references(factors: list[Factor], reference: Any, rows: Rows) -> dict[str, Factor]:
    """`reference` is a level, or a level for each of some columns."""
    if reference is None:
        return {}
    categorical, chosen = [factor for factor in factors if factor.levels], {}
    for name, level in reference.items() if isinstance(reference, Mapping) else [(None, reference)]:
        candidates = [f for f in categorical if name in (None, f.name)]
        if name is not None and not candidates:
            candidates = [f for f in categorical if f.sources == (rows.find(name),)]
        holders = [f for f in candidates if find_level(level, f) is not None]
        holders = [f for f in holders if f.sources == (GROUP,)] or holders
        if not holders:
            known = "; ".join(f"{quote(f.name)} has {listing(f.levels)}" for f in candidates)
            raise ValueError(
                f"reference must be a level of a factor in the design, not {quote(level)}: "
                f"{known or 'there is no such factor'}."
            )
        if len(holders) > 1:
            raise ValueError(
                f"{quote(level)} is a level of {listing(f.name for f in holders)}. Say which, as "
                f"in reference={{{holders[0].name!r}: {level!r}}}."
            )
        chosen[holders[0].name] = replace(holders[0], reference=find_level(level, holders[0]) or 0)
    return chosen


def find_term(name: str, terms: Sequence[Term], rows: Rows) -> Term | None:
    """The term so named: in any order of its factors, and with or without C() or backticks."""
    exact = [term for term in terms if term.name == name]
    wanted = [part.strip().strip("`") for part in name.split(":")]

    def answers(factor: Factor, part: str) -> bool:
        names = [factor.name, *factor.sources * (len(factor.sources) == 1)]
        names += [rows.group_name] * (factor.sources == (GROUP,))
        return any(find_name(part, [other]) is not None for other in names)

    loose = [
        term
        for term in terms
        if len(term.factors) == len(wanted)
        and all(any(answers(f, part) for part in wanted) for f in term.factors)
    ]
    if not exact and len(loose) > 1:
        raise ValueError(f"{quote(name)} could mean any of {listing(t.name for t in loose)}.")
    return next(iter(exact or loose), None)


def require_terms(names: str | Sequence[str], terms: Sequence[Term], rows: Rows) -> list[Term]:
    found = []
    for name in [names] if isinstance(names, str) else names:
        if (term := find_term(str(name), terms, rows)) is None:
            raise ValueError(
                f"There is no term {quote(name)}. The terms are "
                f"{listing((term.name for term in terms), 12)}."
            )
        found.append(term)
    if not found:
        raise ValueError("Name at least one term.")
    return list(dict.fromkeys(found))
