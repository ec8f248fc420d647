"""What any file gives: numbers, samples by variables, and what it says about each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data.labels import row_name
from bayeshd.data.names import as_list, find_name, quote, require_name
from bayeshd.data.tables import Table
from bayeshd.io.tables.descriptions import Descriptions


@dataclass
class Extract(Table):
    """A table whose messages point into the file.

    `locate` takes a row and a column as they were read, and `origins` holds those of the rows and
    columns that are left. `breaks` are the columns before which the file had one of text.
    `choice` tells which of several tables was read, and names the option that picks another.
    """

    screened: bool = True
    described: Descriptions = field(kw_only=True)
    locate: Callable[[int, int], str] | None = None
    breaks: Sequence[int] = ()
    notes: list[str] = field(default_factory=list)
    one_rank: bool = False
    choice: tuple[str, str] | None = None

    def __post_init__(self) -> None:
        self.origins: list[NDArray] = [np.arange(size) for size in self.cells.shape]

    @property
    def names(self) -> list[str]:
        return self.columns or []  # type: ignore[return-value]

    def place(self, row: int, column: int) -> str:
        first, second = self.origins[0][row], self.origins[1][column]
        if self.locate is None or second < 0:
            return super().place(row, column)
        return self.locate(int(first), int(second))

    def where(self, row: int) -> str:
        return row_name(self.rows, row)

    def keep(self, positions: Sequence[int]) -> None:
        if len(positions) == len(self.names) and list(positions) == list(range(len(positions))):
            return
        super().keep(positions)
        self.origins[1] = self.origins[1][positions]
        self.breaks = np.searchsorted(np.sort(positions), self.breaks).tolist()

    def drop(self, positions: Sequence[int]) -> None:
        if positions:
            self.keep(np.delete(np.arange(len(self.names)), positions).tolist())

    def keep_rows(self, rows: Sequence[int]) -> None:
        assert self.rows is not None
        self.cells, self.rows = self.cells[rows], self.rows[rows]
        self.origins[0] = self.origins[0][rows]
        for name, column in self.described.columns.items():
            self.described.columns[name] = column.iloc[rows].reset_index(drop=True)

    def about(self) -> pd.DataFrame:
        """`variable_metadata`, also if it is empty."""
        if self.variable_metadata is None:
            return pd.DataFrame(index=range(self.cells.shape[1]))
        return self.variable_metadata.reset_index(drop=True)


def find_all(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The positions of those wanted names that are present."""
    found = {find_name(name, names) for name in wanted} - {None}
    return [j for j, name in enumerate(names) if name in found] if found else []


def require_all(wanted: Any, names: Sequence[str]) -> list[int]:
    """The positions of the chosen variables, in the order given."""
    if not (chosen := [str(name) for name in as_list(wanted)]):
        raise ValueError("Choose at least one variable.")
    positions: dict[object, list[int]] = {}
    for j, name in enumerate(names):
        positions.setdefault(name, []).append(j)
    found = [
        name if name in positions else require_name(name, names, "variable") for name in chosen
    ]
    return [j for name in dict.fromkeys(found) for j in positions[name]]


def check_names(names: Sequence[str], kind: str, where: Callable[[int], str]) -> None:
    if len(distinct := set(names)) == len(names) and "" not in distinct:
        return
    seen: dict[str, int] = {}
    for i, name in enumerate(names):
        if not name:
            raise ValueError(f"The {kind} in {where(i)} has no name. Name or remove it.")
        if (first := seen.setdefault(name, i)) != i:
            raise ValueError(
                f"The {kind} name {quote(name)} is duplicated, in {where(first)} and {where(i)}. "
                f"Give each {kind} its own name or remove the repeat; if these are not the names, "
                "set id_column= or list their column in exclude=."
            )
