"""What is known about the rows, apart from their measurements."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeshd.core.permutations import Codes
from bayeshd.data import Container
from bayeshd.data.labels import code_labels, one_per_row, row_name
from bayeshd.data.names import find_name, quote, require_name

GROUP = "group"


@dataclass(frozen=True, eq=False)
class Rows:
    """The metadata, the groups and the covariates that the user named.

    `names` is None if the rows have none, and labels are then matched by position.
    """

    metadata: pd.DataFrame
    codes: Codes
    groups: tuple[Hashable, ...] = ()
    group_name: Hashable | None = None
    covariates: tuple[Hashable, ...] = ()
    names: pd.Index | None = None
    container: Container | None = None

    @classmethod
    def of(cls, data: Container) -> "Rows":
        names = None if data.samples.equals(pd.RangeIndex(data.n)) else data.samples
        described = data.metadata, data.codes, data.groups, data.group_name
        return cls(*described, data.named_covariates, names, data)

    @classmethod
    def stacked(cls, tables: Sequence[Any], labels: Sequence[Hashable], codes: Codes) -> "Rows":
        """The rows of one table per group."""
        frames = [_described(table, n) for table, n in zip(tables, np.bincount(codes), strict=True)]
        metadata = pd.concat(frames) if len(frames) > 1 else frames[0]
        named = (name for table in tables for name in getattr(table, "named_covariates", ()))
        numbered = all(frame.index.equals(pd.RangeIndex(len(frame))) for frame in frames)
        has_index = len(tables) == 1 and isinstance(tables[0], pd.DataFrame)
        return cls(
            metadata,
            codes,
            tuple(labels) if len(tables) > 1 else (),
            covariates=tuple(dict.fromkeys(named)),
            names=None if numbered and not has_index else metadata.index,
        )

    @property
    def n(self) -> int:
        return len(self.codes)

    def where(self, row: int) -> str:
        return row_name(self.names, row)

    def find(self, name: Hashable) -> Hashable:
        """The metadata column of this name, or `GROUP` for the groups."""
        columns = self.metadata.columns.tolist()
        if self.groups and name == GROUP and self.group_name != GROUP and GROUP in columns:
            own = self.factorize(self.metadata[GROUP].to_numpy(), "group")[0]
            if not np.array_equal(own, pd.factorize(self.codes)[0]):
                raise ValueError(
                    "'group' could mean the groups or the metadata's column of that name, which "
                    "differs from them. Rename the column."
                )
        if self.groups and name == GROUP:
            return GROUP
        doubts = {} if self.container is None else self.container.doubts
        if (found := find_name(name, [*columns, *doubts])) in doubts:
            raise ValueError(doubts[found])
        if found is None:
            try:
                found = require_name(name, [*columns, *[GROUP] * bool(self.groups)], "column")
            except ValueError as error:
                raise ValueError(
                    f"{error} A design uses the metadata: if {quote(name)} is among the variables, "
                    "name it in covariates= when you make the data."
                ) from None
        return GROUP if self.groups and found == self.group_name else found

    def column(self, name: Hashable) -> pd.Series:
        """A column by position of row. The groups are an ordered Categorical."""
        if (found := self.find(name)) == GROUP and self.groups:
            levels = pd.Index(self.groups, tupleize_cols=False)
            return pd.Series(pd.Categorical.from_codes(self.codes, levels, ordered=True))
        return self.metadata[found].reset_index(drop=True)

    def columns_in(self, labels: Any) -> list[Hashable]:
        """The names in `labels`; none if it holds a label for each row."""
        if isinstance(labels, str | int | np.integer):
            return [labels]
        is_list = isinstance(labels, list | tuple) and 0 < len(labels) != self.n
        few = is_list and len(labels) <= self.metadata.shape[1] + 1
        return list(labels) if few and all(isinstance(name, str) for name in labels) else []

    def factorize(self, labels: Any, role: str) -> tuple[Codes, tuple[Hashable, ...]]:
        """Code a column, the combinations of several, or one label per row."""
        names = self.columns_in(labels)
        coded = [self._code(name, role, True) for name in names] or [
            self._code(labels, role, False)
        ]
        if len(coded) == 1:
            return coded[0]
        cells, codes = np.unique([codes for codes, _ in coded], axis=1, return_inverse=True)
        levels = [levels for _, levels in coded]
        return codes, tuple(tuple(map(tuple.__getitem__, levels, cell)) for cell in cells.T)

    def _code(self, labels: Any, role: str, is_name: bool) -> tuple[Codes, tuple[Hashable, ...]]:
        if self.container is not None and not (is_name and self.source(labels) == GROUP):
            return self.container.factorize(labels, role)
        column = self.column(labels) if is_name else one_per_row(labels, self.names, self.n, role)
        return code_labels(column, role, self.where)

    def source(self, name: Hashable) -> Hashable:
        """As `find`, for labels, which may also come from a column of unclear type."""
        doubts = [] if self.container is None else list(self.container.doubts)
        return find_name(name, doubts) or self.find(name)


def _described(table: Any, n: Any) -> pd.DataFrame:
    if isinstance(table, Container):
        return table.metadata
    return pd.DataFrame(index=table.index if isinstance(table, pd.DataFrame) else range(n))
