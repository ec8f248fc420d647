"""A table's cells as text, exactly as typed."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter

from bayeshd.data.names import quote

# A row is one string, its cells joined by the ASCII unit separator. That takes an eighth of the
# memory of a string per cell, and NumPy parses it directly. Mind that str.strip removes it too.
JOIN = "\x1f"
FEW_COLUMNS = 4


def tidy(cell: str) -> str:
    """A name or label without the spaces around it, its accents in their composed form."""
    return unicodedata.normalize("NFC", cell.strip())


@dataclass
class Rows:
    """The rows of a file that are not empty, and their line numbers."""

    records: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    separator: str = ","
    unit: str = "line"
    header_line: int | None = None
    sheet_note: str = ""
    notes: list[str] = field(default_factory=list)

    def add(self, record: str, line: int) -> None:
        if record and not record.isspace():
            self.records.append(record)
            self.lines.append(line)

    def where(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"


@dataclass
class Grid(Rows):
    """Rows of equal width under a header."""

    header: list[str] = field(default_factory=list)
    margin: int = 0

    def number(self, column: int) -> int:
        """A column's number in the file."""
        return self.margin + column + 1

    def place(self, row: int, column: int) -> str:
        name = self.header[column]
        return f"{self.where(row)}, column {quote(name) if name else self.number(column)}"

    def row(self, i: int) -> list[str]:
        return self.records[i].split(JOIN)

    def column(self, j: int) -> list[str]:
        if (after := len(self.header) - j) < j:
            return [record.rsplit(JOIN, after)[1] for record in self.records]
        return [record.split(JOIN, j + 1)[j] for record in self.records]

    def columns(self, chosen: Sequence[int]) -> dict[int, Sequence[str]]:
        """Several columns, in time that does not grow with their number."""
        if len(chosen) <= FEW_COLUMNS:
            return {j: self.column(j) for j in chosen}
        rows = (itemgetter(*chosen)(record.split(JOIN)) for record in self.records)
        return dict(zip(chosen, zip(*rows, strict=True), strict=True))

    def names(self, j: int) -> list[str]:
        return [tidy(cell) for cell in self.column(j)]

    def block(self, columns: Sequence[int]) -> list[str]:
        """The records cut down to some columns."""
        first, last = columns[0], columns[-1]
        if list(columns) != list(range(first, last + 1)):
            pick = itemgetter(*columns)
            return [JOIN.join(pick(record.split(JOIN))) for record in self.records]
        after = len(self.header) - 1 - last
        return [record.split(JOIN, first)[first].rsplit(JOIN, after)[0] for record in self.records]

    def keep_rows(self, rows: Sequence[int]) -> None:
        self.records, self.lines = [self.records[i] for i in rows], [self.lines[i] for i in rows]
