"""Join a second table that describes the samples, by their names."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from typing import Any

import pandas as pd

from bayeshd.data.labels import code_labels
from bayeshd.data.names import check_distinct, find_name, fold, is_label_header, listing, quote
from bayeshd.data.tables import unpack
from bayeshd.io.options import Dialect
from bayeshd.io.sources import naming_the_file, read_rows
from bayeshd.io.text.columns import is_row_numbers
from bayeshd.io.text.grid import Grid, tidy
from bayeshd.io.text.layout import lay_out
from bayeshd.io.text.numbers import MISSING_LABELS, MISSING_NUMBERS, is_number, parse_numbers


def as_labels(cells: Sequence[str]) -> pd.Series:
    """Text as typed, but for the spaces around it and the marks of a missing value."""
    return pd.Series([None if c in MISSING_LABELS else c for c in map(tidy, cells)], dtype="str")


def as_covariate(
    cells: Sequence[str], dialect: Dialect, grid: Grid, place: Callable[[int], str]
) -> pd.Series:
    """Numbers if most cells are, so that one stray word is refused and does not make levels."""
    known = [c for c in map(str.strip, cells) if c not in MISSING_NUMBERS | set(dialect.missing)]
    padded = any(cell.isdecimal() and cell != str(int(cell)) for cell in known)
    if padded or 2 * sum(map(is_number, known)) <= len(known):
        return as_labels(cells)
    return pd.Series(
        parse_numbers(list(cells), dialect, grid.separator, lambda i, _: place(i))[:, 0]
    )


@dataclass
class Metadata:
    """A table about samples, and the text of each column that could hold their names."""

    name: str
    frame: pd.DataFrame
    keys: dict[Any, list[str]]
    grid: Grid | None = None
    dialect: Dialect = field(default_factory=Dialect)

    @classmethod
    def load(cls, source: Any, dialect: Dialect) -> "Metadata":
        grid = None
        if isinstance(source, str | PathLike):
            with naming_the_file(source) as path:
                grid = lay_out(read_rows(path, dialect))
                check_distinct([n or j for j, n in enumerate(grid.header)], "column", "columns")
            keys: dict[Any, list[str]] = {
                name: grid.names(j) for j, name in enumerate(grid.header) if name or j == 0
            }
            name, frame = path.name, pd.DataFrame(keys)
        else:
            table = unpack(source, None, vector_is_row=False)
            name, frame = "the metadata", pd.DataFrame(table.cells)
            check_distinct(frame.columns.tolist(), "metadata column", "columns")
            keys = {column: [tidy(str(cell)) for cell in frame[column]] for column in frame}
            if not frame.index.equals(pd.RangeIndex(len(frame))) or frame.index.name is not None:
                keys = {"": [tidy(str(cell)) for cell in frame.index]} | keys
        # R's row numbers would match numbered samples by position, whatever their real names.
        if "" in keys and is_row_numbers(keys[""]) and any(map(is_label_header, keys)):
            del keys[""]
        return cls(name, frame.drop(columns="", errors="ignore"), keys, grid, dialect)

    def matches(self, names: Collection[str]) -> int:
        """The most of these names that any one column holds."""
        wanted = set(names)
        return max((len(wanted.intersection(key)) for key in self.keys.values()), default=0)

    def _key(self, samples: Sequence[str], header: str) -> Any:
        wanted, most = set(samples), self.matches(samples)
        tied = [k for k, names in self.keys.items() if len(wanted.intersection(names)) == most]
        tied = [k for k in tied if fold(k) == fold(header)] or tied
        tied = [k for k in tied if is_label_header(k)] or tied
        if any(self.keys[k] != self.keys[tied[0]] for k in tied):
            raise ValueError(
                f"The sample names match more than one column of {self.name}: {listing(tied)}. "
                "Keep one, or head it like the column of names in the data."
            )
        return tied[0]

    def join(
        self, samples: Sequence[str], header: str, group: Any, covariates: Sequence[str]
    ) -> tuple[pd.DataFrame, list[str]]:
        """The rows of these samples in their order, and notes on what was done."""
        key = self._key(samples, header)
        wanted = set(samples)
        position: dict[str, int] = {}
        for i, name in enumerate(self.keys[key]):
            if name in wanted and position.setdefault(name, i) != i:
                raise ValueError(
                    f"The sample name {quote(name)} is duplicated in {self._where(position[name])} "
                    f"and {self._where(i)}. Keep one row for each sample."
                )
        if absent := [name for name in samples if name not in position]:
            unused = [name for name in self.keys[key] if name not in wanted]
            raise ValueError(
                f"{len(absent):,} of {len(samples):,} samples are missing from {self.name}: "
                f"{listing(absent)}. {f'It does have {listing(unused, 3)}. ' if unused else ''}"
                "Add them, correct their spelling, or leave them out with exclude=."
            )
        rows = [position[name] for name in samples]
        frame = self.frame.iloc[rows].reset_index(drop=True)
        names = frame.columns.tolist()
        own = find_name(group, names) if isinstance(group, str) else None
        if self.grid is not None:
            chosen = {find_name(name, names) for name in covariates}
            frame = pd.DataFrame(self._typed(frame, rows, {own, key}, chosen), index=frame.index)
        if own is not None:
            code_labels(frame[own], "group", lambda i: self._where(rows[i]))
        unused_rows = len(self.frame) - len(rows)
        notes = [f"Rows of {self.name} with no data: {unused_rows:,}."] if unused_rows else []
        if self.grid is not None and self.grid.sheet_note:
            notes.append(f"{self.name}: {self.grid.sheet_note}")
        return frame if key == own else frame.drop(columns=key, errors="ignore"), notes

    def _typed(
        self, frame: pd.DataFrame, rows: list[int], labels: set, covariates: set
    ) -> Mapping[str, pd.Series]:
        """Only a column that was asked for as a covariate is refused for a stray word."""
        assert self.grid is not None
        typed = {name: as_labels(frame[name].tolist()) for name in frame}
        for name in [name for name in frame if name not in labels]:

            def place(i: int, name: str = name) -> str:
                return f"{self._where(rows[i])}, column {quote(name)}"

            try:
                typed[name] = as_covariate(frame[name].tolist(), self.dialect, self.grid, place)
            except ValueError:
                if name in covariates:
                    raise
        return typed

    def _where(self, row: int) -> str:
        return f"{self.grid.where(row) if self.grid else f'row {row + 1}'} of {self.name}"
