"""One variable of a formula, as a factor's levels or as columns of numbers."""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.gram import Array
from bayeshd.data.labels import code_labels
from bayeshd.data.names import listing, quote
from bayeshd.design.rows import Rows


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of the metadata, or an expression in some.

    Attributes
    ----------
    sources : tuple
        The columns that it reads, as `Rows.find` names them.
    levels : tuple
        Empty unless it is categorical.
    values : ndarray
        An indicator for each level, or the numbers.
    """

    name: str
    sources: tuple[Hashable, ...]
    levels: tuple[Hashable, ...]
    values: Array
    evaluate: Callable[[Rows], Any] = field(repr=False)
    reference: int = 0

    @property
    def labels(self) -> list[str]:
        width = self.values.shape[1]
        if not self.levels and width == 1:
            return [self.name]
        return [f"{self.name}[{level}]" for level in self.levels or range(1, width + 1)]

    @property
    def kind(self) -> str:
        return "factor" if self.levels else "slope" if self.values.shape[1] == 1 else "curve"

    @property
    def prior_columns(self) -> Array:
        """Columns whose standard normal coefficients give a typical effect of size one.

        That is the difference between two levels, or over two SDs of a number (Gelman 2008).
        """
        if self.levels:
            return self.values / math.sqrt(2)
        return self.values / (2 * np.sqrt(self.values.var(axis=0).sum()))

    def for_rows(self, rows: Rows) -> Array:
        """`values` for other rows, with the same levels, knots and centres."""
        raw = self.evaluate(rows)
        if not self.levels:
            return _numbers(raw, self.name, rows)
        codes = pd.Index(self.levels, tupleize_cols=False).get_indexer(raw.astype(object))
        if (codes < 0).any():
            row = int(codes.argmin())
            raise ValueError(
                f"{quote(self.name)} is {quote(raw.iloc[row])} in {rows.where(row)}, but the fit "
                f"knows only {listing(self.levels)}."
            )
        return np.eye(len(self.levels))[codes]


@dataclass(frozen=True)
class Lookup:
    """Reads one column. Its name is never evaluated, so it may come from a file."""

    column: Hashable

    def __call__(self, rows: Rows) -> pd.Series:
        return rows.column(self.column)


@dataclass(frozen=True)
class Expression:
    """Evaluates code that the user wrote in a formula, and remembers knots and centres."""

    code: str
    columns: tuple[str, ...]
    state: dict[str, Any] = field(default_factory=dict)

    def __call__(self, rows: Rows) -> Any:
        from formulaic.transforms import TRANSFORMS
        from formulaic.utils.stateful_transforms import stateful_eval

        known = {name: rows.column(name) for name in self.columns}
        for name, column in known.items():
            _require_complete(column.isna().to_numpy(), name, rows)
        try:
            with np.errstate(all="ignore"):
                names = {**TRANSFORMS, "C": _as_factor, **known}
                value = stateful_eval(self.code, names, None, self.state, None)
        except Exception as error:
            raise ValueError(f"Cannot work out the term {quote(self.code)}: {error}") from None
        value = getattr(value, "__wrapped__", value)
        if isinstance(value, Mapping):
            return np.column_stack([v for k, v in value.items() if not str(k).startswith("__")])
        return pd.Series(value) if np.ndim(value) == 1 else value


def _as_factor(values: Any, contrasts: Any = None, *, levels: Any = None) -> pd.Series:
    """A formula's C(). Numbers are in rising order, and levels are set against the first."""
    values = pd.Series(values)
    if levels is None:
        ordered = pd.api.types.is_numeric_dtype(values) or getattr(values.dtype, "ordered", False)
        levels = pd.factorize(values, sort=bool(ordered))[1]
    levels = list(levels)
    if contrasts is not None:
        if getattr(contrasts, "base", None) not in levels:
            raise ValueError("each level is set against one reference. Name it in reference=.")
        levels.insert(0, levels.pop(levels.index(contrasts.base)))
    if (unlisted := values[~values.isin(levels)]).size:
        raise ValueError(f"levels= lacks {quote(unlisted.iloc[0])}.")
    whole = all(isinstance(level, float) and level.is_integer() for level in levels)
    codes = pd.Index(levels).get_indexer(values)
    return pd.Series(
        pd.Categorical.from_codes(codes, list(map(int, levels)) if whole else levels, ordered=True)
    )


def make_factor(name: str, evaluate: Lookup | Expression, rows: Rows) -> Factor:
    """Numbers are a slope, and anything else is a factor."""
    columns = (evaluate.column,) if isinstance(evaluate, Lookup) else evaluate.columns
    sources, raw = tuple(map(rows.find, columns)), evaluate(rows)
    if np.shape(raw)[:1] != (rows.n,):
        raise ValueError(f"The term {quote(name)} must have a value for each row.")
    if raw.dtype.kind in "mM":
        raise ValueError(
            f"{quote(name)} holds dates or durations, which could be a slope or a factor. Convert "
            "it to a number of days, or write C(...) around it for a factor."
        )
    levels: tuple[Hashable, ...] = ()
    if raw.dtype.kind in "fiu" or np.ndim(raw) > 1:
        values = _numbers(raw, name, rows)
    else:
        _require_complete(raw.isna().to_numpy(), name, rows)
        codes, levels = code_labels(raw, quote(name), rows.where)
        if len(levels) == rows.n > 1:
            raise ValueError(
                f"{quote(name)} has a different label in every row, so it leaves no residual "
                "freedom. Drop it or, if it should hold numbers, convert it."
            )
        values = (codes[:, None] == np.arange(len(levels))).astype(float)
    if not np.ptp(values, axis=0).any():
        raise ValueError(
            f"{quote(name)} is the same in every row, so it is collinear with the intercept. "
            "Drop it."
        )
    return Factor(name, sources, levels, values, evaluate)


def _numbers(raw: Any, name: str, rows: Rows) -> Array:
    values = pd.DataFrame(raw).to_numpy(dtype=float, na_value=np.nan)
    _require_complete(~np.isfinite(values).all(axis=1), name, rows)
    return values


def _require_complete(bad: Any, name: str, rows: Rows) -> None:
    if bad.any():
        more = f" and {bad.sum() - 1:,} more" if bad.sum() > 1 else ""
        raise ValueError(
            f"Covariate {quote(name)} is missing or infinite in {rows.where(int(bad.argmax()))}"
            f"{more}. Fill it in, drop the term, or keep the other rows with "
            "data.select(rows=...)."
        )
