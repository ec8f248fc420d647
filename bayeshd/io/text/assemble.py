"""Sort a grid's rows and columns into measurements, names and descriptions of the samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data.cells import label_columns, trait_columns
from bayeshd.data.labels import code_labels, could_be_covariate
from bayeshd.data.names import as_list, find_name, listing, quote, require_name
from bayeshd.data.tables import Table
from bayeshd.io.metadata import Metadata, as_covariate, as_labels
from bayeshd.io.options import Dialect, ReadOptions
from bayeshd.io.text import columns as kinds
from bayeshd.io.text import orientation, screening
from bayeshd.io.text.grid import Grid, tidy
from bayeshd.io.text.numbers import parse_numbers


@dataclass
class FileTable(Table):
    """A table whose messages point to lines of a file."""

    locate: Callable[[int, int], str] = field(kw_only=True)

    def place(self, row: int, column: int) -> str:
        return self.locate(row, column)


class Assembly:
    """The steps from a grid to a `FileTable`. Whatever is left out is told in `grid.notes`."""

    def __init__(
        self, grid: Grid, dialect: Dialect, group: Any, covariates: list[str], options: ReadOptions
    ) -> None:
        self.grid, self.dialect, self.options = grid, dialect, options
        self.group, self.covariates = group, covariates
        self.excluded = [str(name) for name in as_list(options.get("exclude"))]
        self.metadata: Metadata | None = None
        sheet = options.get("metadata_sheet")
        if (source := options.get("metadata")) is not None:
            theirs = replace(dialect, separator=None, header_line=None, sheet=sheet)
            self.metadata = Metadata.load(source, theirs)
        elif sheet is not None:
            raise ValueError("metadata_sheet= needs metadata= to name the workbook.")
        self.roles = [*([group] if isinstance(group, str) else []), *covariates, *self.excluded]
        self.described: dict[str, pd.Series] = {}
        self.default_covariates: list[str] = []
        self.label_rows: list[tuple[str, list[str], str]] = []

    def table(self) -> FileTable:
        grid = self.grid
        text, empty = kinds.text_columns(grid, self.dialect.missing)
        fixed = kinds.format_columns(grid)
        named = _find(self.roles, grid.header)
        self._orient(text, {*fixed, *empty, *named})
        # mothur heads its sample names "Group", which is not the metadata's column of that name.
        named = [j for j in named if j != self.identifier or self.metadata is None]
        self.names = [] if self.identifier is None else grid.names(self.identifier)
        self._take_named_rows()
        if self.label_rows:
            text, empty = kinds.text_columns(grid, self.dialect.missing)
        if self.identifier and kinds.counts_rows(grid) and not self._is_sample(grid.header[0]):
            fixed.append(0)
        aside = {*text, *empty, *fixed} - {*named, self.identifier}
        columns = self._measured_columns({*aside, *named, self.identifier})
        values = parse_numbers(
            grid.block(columns),
            self.dialect,
            grid.separator,
            lambda i, j: grid.place(i, columns[j]),
        )
        values, kept = self._screen(values, columns, [*text, *named])
        aside = (aside | set(columns)) - set(kept)
        if shown := [grid.header[j] for j in sorted(aside) if grid.header[j]]:
            grid.notes.append(f"Columns not analysed: {listing(shown, 12)}.")
        if not self.transposed:
            for j, cells in grid.columns(sorted({*named, *(aside - {*empty, *fixed})})).items():
                self._describe(grid.header[j], cells, partial(grid.place, column=j))
        return self._finish(values, kept)

    def _orient(self, text: list[int], taken: set[int]) -> None:
        grid, chosen = self.grid, self.options.get("id_column")
        variables_in = self.options.get("variables_in")
        if variables_in not in (None, "rows", "columns"):
            raise ValueError(f"variables_in= must be 'rows' or 'columns', not {variables_in!r}.")
        found = orientation.candidates(grid, chosen, text, taken)
        if self.metadata is not None:
            self.transposed, self.identifier = orientation.orient_by_metadata(
                grid, found, variables_in, self.metadata, fixed=chosen is not None
            )
        else:
            if grid.header_line is None and not chosen and not _find(self.roles, grid.header):
                kinds.check_has_header(grid)
            self.transposed, self.identifier = orientation.orient(
                grid, found, variables_in, self.group
            )
        if self.transposed and self.identifier is None and chosen is None and 0 in text:
            self.identifier = 0
        if self.transposed and variables_in is None:
            grid.notes.append("Read with variables in rows and samples in columns.")
        if self.identifier is not None and chosen is None:
            name = grid.header[self.identifier]
            grid.notes.append(
                f"{f'Column {quote(name)}' if name else 'The first column'} names the "
                f"{'variables' if self.transposed else 'samples'}."
            )

    def _take_named_rows(self) -> None:
        """Remove excluded rows; where variables are rows, also those that describe the samples."""
        grid = self.grid
        wanted = self.roles if self.transposed else self.excluded
        wanted = [name for name in wanted if find_name(name, grid.header) is None]
        taken = _find(wanted, self.names)
        if self.transposed:
            self.label_rows = [(self.names[i], grid.row(i), grid.where(i)) for i in taken]
        beside = [] if self.metadata is None else self.metadata.frame.columns.tolist()
        for name in self.roles:
            if not any(find_name(name, names) is not None for names in (grid.header, beside)):
                rows = [self.names[i] for i in taken]
                require_name(name, [*beside, *rows, *filter(None, grid.header)], "column")
        tallies = [i for i, name in enumerate(self.names) if name in screening.HTSEQ_TALLIES]
        if tallies:
            grid.notes.append(f"Rows not analysed: {listing(self.names[i] for i in tallies)}.")
        if dropped := {*taken, *tallies}:
            self._keep_rows([i for i in range(len(self.names)) if i not in dropped])
        if self.transposed and (chosen := self.options.get("variables")) is not None:
            self._keep_rows(_require(chosen, self.names))

    def _keep_rows(self, rows: Sequence[int]) -> None:
        if not rows:
            raise ValueError("No rows are left to analyse.")
        self.grid.keep_rows(rows)
        self.names = [self.names[i] for i in rows] if self.names else []

    def _measured_columns(self, others: set[int | None]) -> list[int]:
        grid, chosen = self.grid, self.options.get("variables")
        if chosen is not None and not self.transposed:
            return _require(chosen, grid.header)
        columns = [j for j in range(len(grid.header)) if j not in others]
        if not columns:
            raise ValueError(
                f"No column holds numbers to analyse; the columns are {listing(grid.header, 4)}. "
                "If these are not the right ones, set separator= or header_line=."
            )
        if unnamed := [j for j in columns if not grid.header[j]]:
            raise ValueError(
                f"Column {grid.number(unnamed[0])} has numbers but no name. Name or remove it."
            )
        return columns

    def _screen(
        self, values: NDArray[np.float64], columns: list[int], text: list[int]
    ) -> tuple[NDArray[np.float64], list[int]]:
        """Leave out totals and numbers that label the rows, unless the user chose the variables."""
        grid, chosen = self.grid, self.options.get("variables") is not None
        last = grid.row(-1)
        labels = [*self.names[-1:], *(last[j] for j in text)]
        if not (chosen and self.transposed) and screening.is_summary(labels, values):
            grid.notes.append(f"The summary in {grid.where(-1)} is not analysed.")
            self._keep_rows(range(len(values) - 1))
            values = values[:-1]
        if chosen and not self.transposed:
            return values, columns
        if self.transposed and not chosen and (traits := trait_columns(self.names, values.T)):
            self.label_rows += [(self.names[i], grid.row(i), grid.where(i)) for i in traits]
            grid.notes.append(f"Rows not analysed: {listing(self.names[i] for i in traits)}.")
            self._keep_rows([i for i in range(len(values)) if i not in traits])
            values = np.delete(values, traits, axis=0)
        names = [grid.header[j] for j in columns]
        dropped = set(label_columns(names, values))
        dropped = {j for j in dropped if not self._is_sample(names[j])}
        kept = [j for j in range(len(columns)) if j not in dropped]
        values = values[:, kept] if dropped else values
        if kept and screening.is_summary([names[kept[-1]]], values.T):
            values, kept = values[:, :-1], kept[:-1]
        unnamed = self.identifier is None and self.options.get("id_column") is None
        if unnamed and kept and columns[kept[0]] == 0:
            screening.check_first_column(names[0], values)
        return values, [columns[j] for j in kept]

    def _is_sample(self, header: str) -> bool:
        return bool(self.transposed and self.metadata and self.metadata.matches([header]))

    def _describe(self, name: str, cells: Sequence[str], place: Callable[[int], str]) -> None:
        if not name:
            return
        if name in self.described and _find(self.roles, [name]):
            raise ValueError(f"The column name {quote(name)} is duplicated. Rename one.")
        if _find(self.covariates, [name]):
            self.described[name] = as_covariate(cells, self.dialect, self.grid, place)
            return
        self.described[name] = labels = as_labels(cells)
        if isinstance(self.group, str) and _find([self.group], [name]):
            code_labels(labels, "group", place)
            if len(set(cells)) > labels.nunique():
                self.grid.notes.append("Group labels were joined despite spaces or accent codes.")

    def _finish(self, values: NDArray[np.float64], columns: list[int]) -> FileTable:
        grid, header = self.grid, [self.grid.header[j] for j in columns]
        kinds_of_name = ("variable", "sample") if self.transposed else ("sample", "variable")
        _check_names(self.names, kinds_of_name[0], grid.where)
        _check_names(header, kinds_of_name[1], lambda j: f"column {grid.number(columns[j])}")
        id_header = "" if self.identifier is None else grid.header[self.identifier]
        if self.transposed:
            for name, cells, where in self.label_rows:
                self._describe(
                    name,
                    [cells[j] for j in columns],
                    lambda j, where=where: f"{where}, column {quote(header[j])}",  # type: ignore[misc]
                )
            table = FileTable(values.T, locate=lambda j, i: grid.place(i, columns[j]))
            samples, table.columns, id_header = header, self.names or None, ""
        else:
            table = FileTable(values, header, locate=lambda i, j: grid.place(i, columns[j]))
            samples = self.names
        table.rows = pd.Index(samples, name=id_header or None) if samples else None
        if self.metadata is not None:
            self._join(self.metadata, samples, id_header)
        table.annotations = pd.DataFrame(self.described, index=range(len(table.cells)))
        return table

    def _join(self, metadata: Metadata, samples: list[str], id_header: str) -> None:
        frame, notes = metadata.join(samples, id_header, self.group, self.covariates)
        self.grid.notes += notes
        for name in frame:
            own = find_name(name, list(self.described))
            if own is not None and _find(self.roles, [name]):
                as_text = [pd.Series(c).map(_text) for c in (self.described[str(own)], frame[name])]
                if (differs := as_text[0] != as_text[1]).any():
                    raise ValueError(
                        f"Column {quote(name)} is here and in {metadata.name}, and they differ "
                        f"for sample {quote(samples[differs.argmax()])}. Correct or remove one."
                    )
            self.described.pop(str(own), None)
            self.described[name] = frame[name]
        self.default_covariates = [
            name
            for name in frame
            if could_be_covariate(frame[name]) and not _find(self.excluded, [name])
        ]


def _text(cell: object) -> str:
    return tidy(str(cell)).removesuffix(".0")


def _find(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """The positions of those wanted names that are present."""
    found = {find_name(name, names) for name in wanted}
    return [j for j, name in enumerate(names) if name in found]


def _require(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    if not (chosen := [str(name) for name in as_list(wanted)]):
        raise ValueError("Choose at least one variable.")
    positions: dict[object, list[int]] = {}
    for j, name in enumerate(names):
        positions.setdefault(name, []).append(j)
    found = [
        name if name in positions else require_name(name, names, "variable") for name in chosen
    ]
    return [j for name in dict.fromkeys(found) for j in positions[name]]


def _check_names(names: Sequence[str], kind: str, where: Callable[[int], str]) -> None:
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
