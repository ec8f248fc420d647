"""Sort a grid's rows and columns into measurements, names and descriptions."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data import summaries
from bayeshd.data.names import find_name, listing, quote, require_name
from bayeshd.data.strays import beside_lineages, label_columns
from bayeshd.io.options import Request
from bayeshd.io.tables import columns as kinds
from bayeshd.io.tables import orientation, sample_columns
from bayeshd.io.tables.descriptions import Descriptions, Style, as_labels
from bayeshd.io.tables.extract import Extract, check_names, find_all, require_all
from bayeshd.io.tables.grid import Grid, LabelRow
from bayeshd.io.tables.metadata import Metadata
from bayeshd.io.tables.ranks import rows_at_rank


class Assembly:
    """The steps from a wide grid to an `Extract`. Whatever is left out is told in `grid.notes`."""

    def __init__(self, grid: Grid, request: Request, metadata: Metadata | None) -> None:
        self.grid, self.request, self.metadata = grid, request, metadata
        self.options, self.dialect = request.options, request.dialect
        self.described, self.style = Descriptions(request), Style.of(grid, request.dialect)
        self.included = request.names("include")
        self.label_rows = list(grid.known.label_rows)
        self.titles = list(grid.header)
        self.quantity, self.one_rank = "", False
        self.annotations: list[int] = []
        self.unplaced: list[str] = []

    def extract(self, text: list[int], empty: list[int]) -> Extract:
        grid, known = self.grid, self.grid.known
        fixed = [*known.annotations, *known.bookkeeping]
        named = find_all(self.request.roles, grid.header)
        self._orient(text, {*fixed, *empty, *named})
        # mothur heads its sample names "Group", which is not the metadata's column of that name.
        named = [j for j in named if j != self.identifier or self.metadata is None]
        self.names = [] if self.identifier is None else grid.names(self.identifier)
        self._take_named_rows()
        if len(self.label_rows) > len(known.label_rows):
            text, empty = grid.text_columns(self.dialect.missing)
        if self.identifier and kinds.counts_rows(grid) and not self._is_sample(0):
            fixed += [] if 0 in fixed or 0 in named else [0]
        if self.transposed:
            # A sample in which nothing was measured is still a sample.
            empty = [j for j in empty if not self._is_sample(j)]
        elif self.options.get("missing_as_zero"):
            empty = [j for j in empty if not grid.header[j]]
        aside = {*text, *empty, *fixed} - {*named, self.identifier}
        columns = self._measured_columns({*aside, *named, self.identifier})
        values = grid.numbers(columns, self.dialect)
        values, columns = self._screen_samples(values, columns, [*text, *named])
        aside = set(range(len(grid.header))).difference(columns, named, [self.identifier])
        if not self.transposed and self.options.get("variables") is not None:
            aside &= {*text, *empty, *fixed}
        if shown := [grid.header[j] for j in sorted(aside) if grid.header[j]]:
            grid.notes.append(f"Columns not analysed: {listing(shown, 12)}.")
        if self.transposed:
            about = (aside - set(empty)) & {*text, *known.annotations, *self.annotations}
            return self._with_variables_in_rows(values, columns, sorted(about))
        describing = sorted({*named, *(aside - {*empty, *fixed})})
        return self._with_variables_in_columns(values, columns, describing)

    def _orient(self, text: list[int], taken: set[int]) -> None:
        grid, chosen = self.grid, self.options.get("id_column")
        asked = self.options.get("variables_in")
        variables_in = asked or grid.known.variables_in
        if self.options.get("quantity") is not None:
            variables_in = variables_in or "rows"
        found = orientation.candidates(grid, chosen, text, taken)
        if self.metadata is not None:
            self.transposed, self.identifier = orientation.orient_by_metadata(
                grid, found, variables_in, self.metadata, fixed=chosen is not None
            )
        else:
            unguided = grid.header_line is None and not chosen
            if unguided and not find_all(self.request.roles, grid.header):
                kinds.check_has_header(grid)
            self.transposed, self.identifier = orientation.orient(
                grid, found, variables_in, self.request.group
            )
        if not self.transposed:
            self.request.refuse("where the samples are rows", "quantity")
            if self.label_rows:
                raise ValueError(
                    "This format describes its columns as samples: drop variables_in=."
                )
        if self.transposed and self.identifier is None and chosen is None and 0 in text:
            self.identifier = 0
        if self.transposed and asked is None:
            grid.notes.append("Read with variables in rows and samples in columns.")
        if self.identifier is not None and chosen is None:
            name = grid.header[self.identifier]
            grid.notes.append(
                f"{f'Column {quote(name)}' if name else 'The first column'} names the "
                f"{'variables' if self.transposed else 'samples'}."
            )

    def _take_named_rows(self) -> None:
        """Remove excluded rows; where variables are rows, also those that describe the samples."""
        grid, roles = self.grid, self.request.roles
        beside = [row.name for row in self.label_rows]
        wanted = roles if self.transposed else self.request.names("exclude")
        wanted = [name for name in wanted if not find_all([name], [*grid.header, *beside])]
        taken = find_all(wanted, self.names)
        if self.transposed:
            self.label_rows += [LabelRow(self.names[i], grid.row(i), grid.where(i)) for i in taken]
        beside += [] if self.metadata is None else self.metadata.grid.header
        # A sample's name may yet be found inside the headers.
        pending = self.request.names("exclude") if self.transposed else []
        for name in roles:
            choices = [*filter(None, beside), *(self.names[i] for i in taken)]
            if not any(find_name(name, names) is not None for names in (grid.header, choices)):
                self.unplaced.append(name)
                if name not in pending:
                    require_name(name, [*choices, *filter(None, grid.header)], "column")
        for name in self.included:
            if find_name(name, grid.header) is None:
                require_name(name, [*filter(None, grid.header), *self.names], "column or row")
        if taken:
            self._keep_rows(np.delete(np.arange(len(self.names)), taken).tolist())
        if self.transposed and (chosen := self.options.get("variables")) is not None:
            self._keep_rows(require_all(chosen, self.names))
        elif self.transposed and (rows := rows_at_rank(grid, self.request)) is not None:
            self._keep_rows(rows)
            self.one_rank = True

    def _keep_rows(self, rows: Sequence[int]) -> None:
        if not rows:
            raise ValueError("No rows are left to analyse.")
        self.grid.keep_rows(rows)
        self.names = [self.names[i] for i in rows] if self.names else []

    def _measured_columns(self, others: set[int | None]) -> list[int]:
        grid, chosen = self.grid, self.options.get("variables")
        if chosen is not None and not self.transposed:
            return require_all(chosen, grid.header)
        columns = [j for j in range(len(grid.header)) if j not in others]
        if self.transposed:
            columns = self._sample_columns(columns)
        elif columns:
            header = [grid.header[j] for j in columns]
            beside = set(beside_lineages(header, counts=self.request.counts))
            beside.difference_update(find_all(self.included, header))
            columns = [j for i, j in enumerate(columns) if i not in beside]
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

    def _sample_columns(self, columns: list[int]) -> list[int]:
        grid = self.grid
        if found := sample_columns.by_quantity(grid, columns, self.request, self.metadata):
            family, self.quantity = found
            if any(name != grid.header[j] for j, name in family.items()):
                grid.notes.append(f"The samples are the columns headed {quote(self.quantity)}.")
            for j, name in family.items():
                self.titles[j] = name
            columns = list(family)
        elif grid.known.label_rows or grid.known.annotations:
            pass
        elif self.metadata is not None:
            self.annotations = sample_columns.strangers(grid, columns, self.request, self.metadata)
        else:
            is_annotation = sample_columns.is_annotation_header
            self.annotations = [j for j in columns if is_annotation(grid.header[j])]
        titles = [self.titles[j] for j in columns]
        excluded = {require_name(name, titles, "column") for name in self.unplaced}
        dropped = set(self.annotations).difference(find_all(self.included, grid.header))
        return [j for j in columns if j not in dropped and self.titles[j] not in excluded]

    def _screen_samples(
        self, values: NDArray, columns: list[int], text: list[int]
    ) -> tuple[NDArray, list[int]]:
        """Leave out the totals among the samples, and the numbers that name the variables."""
        grid, header = self.grid, [self.grid.header[j] for j in columns]
        unnamed = self.identifier is None and self.options.get("id_column") is None
        if not self.transposed:
            cells = [self.names, *grid.columns(sorted(set(text))).values()]
            totals = self._totals(values.T, cells, self.names)
            if totals:
                places = ", ".join(map(grid.where, totals))
                grid.notes.append(f"The summary in {places} is not analysed.")
                self._keep_rows(np.delete(np.arange(len(values)), totals).tolist())
                values = np.delete(values, totals, axis=0)
            unnamed &= self.options.get("variables") is None and columns[0] == 0
            if unnamed and not label_columns(header[:1], values[:, :1]):
                kinds.check_first_column(header[0], values)
            return values, columns
        spared = find_all(self.included, header)
        labels = [i for i in label_columns(header, values) if not self._is_sample(columns[i])]
        kept = np.delete(np.arange(len(columns)), [i for i in labels if i not in spared])
        values, names = values[:, kept] if labels else values, [header[i] for i in kept]
        if totals := self._totals(values, [names], names):
            values, kept = np.delete(values, totals, axis=1), np.delete(kept, totals)
        if unnamed and len(kept) and columns[kept[0]] == 0:
            kinds.check_first_column(header[0], values)
        return values, [columns[i] for i in kept]

    def _totals(self, values: NDArray, labels: list[Sequence[str]], names: list[str]) -> list[int]:
        """The samples, here columns, that sum up the others."""
        spared = set(find_all(self.included, names))
        named = {
            i: cells[i].strip()
            for cells in labels
            for i in summaries.summary_names(cells)
            if i not in spared
        }
        found = summaries.subtotals(values, names, labels)
        found += summaries.named_summaries(values, named, found)
        found += summaries.unnamed_total(values, found, fewest_parts=3)
        if self.metadata is not None and names:
            spared.update(i for i in [*named, *found] if self.metadata.matches([names[i]]))
        for i in named.keys() - found - spared:
            if names and re.search("total|sum|mean|average", names[i], re.IGNORECASE):
                raise ValueError(
                    f"The sample {quote(names[i])} is named like a summary, but is not that of the "
                    "others. Leave it out with exclude=, or keep it with include=."
                )
        return sorted(set(found) - spared)

    def _is_sample(self, j: int) -> bool:
        if not self.transposed or not self.grid.header[j]:
            return False
        if self.metadata is None:
            return bool(self.label_rows) and all(row.cells[j].strip() for row in self.label_rows)
        return bool(self.metadata.matches([self.titles[j]]))

    def _with_variables_in_columns(
        self, values: NDArray, columns: list[int], describing: list[int]
    ) -> Extract:
        grid, header = self.grid, [self.grid.header[j] for j in columns]
        for j, cells in grid.contents(describing).items():
            place = partial(grid.place, column=j)
            self.described.add(grid.header[j], cells, place, self.style, grid.known.types.get(j))
        check_names(self.names, "sample", grid.where)
        check_names(header, "variable", lambda j: f"column {grid.number(columns[j])}")
        title = None if self.identifier is None else grid.header[self.identifier] or None
        return Extract(
            values,
            header,
            pd.Index(self.names, name=title) if self.names else None,
            described=self.described,
            locate=lambda i, j: grid.place(i, columns[j]),
            breaks=np.searchsorted(columns, describing).tolist(),
            notes=grid.notes,
        )

    def _with_variables_in_rows(
        self, values: NDArray, columns: list[int], about: list[int]
    ) -> Extract:
        grid, samples = self.grid, [self.titles[j] for j in columns]
        for name, cells, where in self.label_rows:

            def place(i: int, where: str = where) -> str:
                return f"{where}, column {quote(samples[i])}"

            self.described.add(name, [cells[j] for j in columns], place, self.style)
        check_names(self.names, "variable", grid.where)
        check_names(samples, "sample", lambda j: f"column {grid.number(columns[j])}")
        unmeasured = grid.known.zero_is_missing
        zeros_count = self.request.counts or self.options.get("missing_as_zero")
        if unmeasured and re.search(unmeasured, self.quantity, re.IGNORECASE) and not zeros_count:
            values = np.where(values == 0, np.nan, values)
            grid.notes.append("An intensity of 0 means that none was measured: read as missing.")
        described = {
            grid.header[j]: cells if isinstance(cells, pd.Series) else as_labels(cells)
            for j, cells in grid.contents([j for j in about if grid.header[j]]).items()
        }
        return Extract(
            values.T,
            self.names or None,
            pd.Index(samples),
            variable_metadata=pd.DataFrame(described) if described else None,
            described=self.described,
            one_rank=self.one_rank,
            locate=lambda j, i: grid.place(i, columns[j]),
            notes=grid.notes,
        )
