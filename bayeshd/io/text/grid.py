"""A table's cells as text, exactly as typed."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import itemgetter

from numpy.typing import NDArray

from bayeshd.io.options import Dialect
from bayeshd.io.tables.grid import Grid
from bayeshd.io.text.numbers import JOIN, MISSING_NUMBERS, any_number, is_word, parse_numbers

FEW_COLUMNS, BLOCK_ROWS = 4, 4_096

# Measurements spoilt by a limit, a unit or a spreadsheet error. These must not pass as labels.
_SPOILT = re.compile(
    r"[<>≤≥].*|[~($€£]?-?\d[\d.,]*( ?%|[-)*]| [^\W\d][\w/]{0,7})|[~$€£]-?\d[\d.,]*|"
    r"n\.?d\.?|b?lo[dq]|bdl|#[a-z/0]+[!?]|#+",
    re.IGNORECASE,
)


@dataclass
class Rows:
    """The rows of a file that are not empty, and their line numbers."""

    records: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    separator: str = ","
    unit: str = "line"
    header_line: int | None = None
    sheet_note: str = ""

    def add(self, record: str, line: int) -> None:
        if record and not record.isspace():
            self.records.append(record)
            self.lines.append(line)

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def cells(self, row: int) -> list[str]:
        return [cell.strip() for cell in self.records[row].split(JOIN)]

    def keep(self, rows: Sequence[int]) -> None:
        self.records, self.lines = [self.records[i] for i in rows], [self.lines[i] for i in rows]


@dataclass
class TextGrid(Grid):
    """Rows of equal width under a header."""

    records: list[str] = field(default_factory=list)

    def keep_rows(self, rows: Sequence[int]) -> None:
        super().keep_rows(rows)
        self.records = [self.records[i] for i in rows]

    def row(self, i: int) -> list[str]:
        return self.records[i].split(JOIN)

    def column(self, j: int) -> list[str]:
        if (width := len(self.header)) <= FEW_COLUMNS:
            starts = range(0, len(self), BLOCK_ROWS)
            blocks = (JOIN.join(self.records[i : i + BLOCK_ROWS]) for i in starts)
            return list(chain.from_iterable(block.split(JOIN)[j::width] for block in blocks))
        if (after := len(self.header) - j) < j:
            return [record.rsplit(JOIN, after)[1] for record in self.records]
        return [record.split(JOIN, j + 1)[j] for record in self.records]

    def columns(self, chosen: Sequence[int]) -> dict[int, Sequence[str]]:
        """Several columns, in time that does not grow with their number."""
        if len(chosen) <= FEW_COLUMNS:
            return {j: self.column(j) for j in chosen}
        rows = (itemgetter(*chosen)(record.split(JOIN)) for record in self.records)
        return dict(zip(chosen, zip(*rows, strict=True), strict=True))

    def text_columns(self, missing: Collection[str]) -> tuple[list[int], list[int]]:
        missing = {*MISSING_NUMBERS, *missing}
        undecided = list(range(len(self.header)))
        suspects = []
        for i in range(len(self)):
            row = self.row(i)
            cells = [(j, row[j].strip()) for j in undecided]
            undecided = [j for j, cell in cells if cell in missing]
            suspects += [j for j, cell in cells if cell not in missing and is_word(cell)]
            if not undecided:
                break

        def is_text(cells: Sequence[str]) -> bool:
            known = set(map(str.strip, set(cells))) - missing
            if all(map(str.isdecimal, known)):
                return True
            return not any_number(known) and not all(map(_SPOILT.fullmatch, known))

        text = {j for j, cells in self.columns(sorted(suspects)).items() if is_text(cells)}
        text.update(j for j, kind in self.known.types.items() if kind == "categorical")
        empty = [j for j, cells in self.columns(undecided).items() if not "".join(cells).strip()]
        return sorted(text), empty

    def numbers(self, columns: Sequence[int], dialect: Dialect) -> NDArray:
        return parse_numbers(
            self._block(columns), dialect, self.separator, lambda i, j: self.place(i, columns[j])
        )

    def _block(self, columns: Sequence[int]) -> list[str]:
        """The records cut down to some columns."""
        first, last = columns[0], columns[-1]
        if len(columns) == 1:
            return self.column(first)
        if list(columns) != list(range(first, last + 1)):
            pick = itemgetter(*columns)
            return [JOIN.join(pick(record.split(JOIN))) for record in self.records]
        after = len(self.header) - 1 - last
        records = [record.split(JOIN, first)[first] for record in self.records]
        return [record.rsplit(JOIN, after)[0] for record in records] if after else records
