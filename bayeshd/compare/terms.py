"""Ask a comparison's question again of every term, or of every pair of a factor's levels."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayeshd.core.multiplicity import holm
from bayeshd.core.parallel import tracked
from bayeshd.design import Design
from bayeshd.display.numbers import format_pvalue
from bayeshd.display.page import Section

MOST_LEVELS_IN_A_REPORT = 8


class Figures(NamedTuple):
    pvalue: float
    log_bf10: float
    r_squared: float


type Ask = Callable[[Design], Figures]


def term_table(design: Design, ask: Ask, own: Figures, progressbar: bool) -> pd.DataFrame:
    """`attrs["not tested"]` gives the reason for each term that has no row."""
    rows, refused = {}, {}
    terms = [term for term in design.terms if term.factors or design.test == (term,)]
    for term in tracked(terms, "Testing terms", progressbar):
        try:
            rows[term.name] = own if design.test == (term,) else ask(design.testing(term))
        except ValueError as error:
            refused[term.name] = str(error)
    table = pd.DataFrame(rows.values(), pd.Index(rows, name="term"), Figures._fields)
    table["kind"] = [term.kind for term in terms if term.name in rows]
    table.attrs["not tested"] = refused
    return table


def pair_table(design: Design, ask: Ask, own: Figures, progressbar: bool) -> pd.DataFrame:
    pairs = list(design.each_pair())
    is_own = len(pairs) == 1 and not design.hypothesis.is_contrast
    rows = [own] if is_own else [ask(pair) for pair in tracked(pairs, "Testing pairs", progressbar)]
    table = pd.DataFrame(rows, pd.Index([pair.hypothesis.name for pair in pairs], name="pair"))
    table.insert(1, "adjusted_pvalue", holm(table["pvalue"]))
    # Westfall, Johnson and Utts (1997): even odds that all levels are equal leave each pair less.
    equal = 0.5 ** (2 / _level_count(design))
    table.insert(3, "adjusted_log_bf10", table["log_bf10"] + np.log((1 - equal) / equal))
    return table


def _level_count(design: Design) -> int:
    return 0 if design.factor is None else len(design.factor.factors[0].levels)


def term_sections(
    design: Design,
    terms: Callable[[], pd.DataFrame],
    pairs: Callable[[], pd.DataFrame],
    floor: float,
) -> list[Section]:
    """The tables that say more than the headline does. `floor` is the least sampled p-value."""
    sections = []
    if sum(bool(term.factors) for term in design.terms) > 1:
        table, text = terms(), "Each is tested given all others that do not contain it."
        refused = [
            f"{name} is not tested. {why}" for name, why in table.attrs["not tested"].items()
        ]
        sections.append(Section("Terms", text, table=_printable(table, floor), bullets=refused))
    if 2 < _level_count(design) <= MOST_LEVELS_IN_A_REPORT:
        text = (
            "p-values are adjusted by Holm's method, and Bayes factors by the prior odds that "
            "leave even odds on all levels being equal."
        )
        try:
            sections.append(Section("Pairs of levels", text, table=_printable(pairs(), floor)))
        except ValueError as error:
            sections.append(Section("Pairs of levels", str(error)))
    return sections


def _printable(table: pd.DataFrame, floor: float) -> pd.DataFrame:
    bounds = table["pvalue"] < 1.5 * floor
    pvalues = {
        name: [format_pvalue(p, bound=bound) for p, bound in zip(table[name], bounds, strict=True)]
        for name in table.filter(like="pvalue")
    }
    names = {"pvalue": "p-value", "log_bf10": "log BF10", "r_squared": "share explained"}
    names |= {"adjusted_pvalue": "adjusted p", "adjusted_log_bf10": "adjusted log BF10"}
    return table.assign(**pvalues, r_squared=table["r_squared"].map("{:.1%}".format)).rename(
        columns=names
    )
