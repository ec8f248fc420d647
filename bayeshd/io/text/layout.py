"""Find the header among titles and comments, and check that the rows under it are even."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import repeat
from operator import itemgetter
from statistics import median_low

from bayeshd.data.names import is_label_header, is_variable_header, quote
from bayeshd.io.tables.columns import is_row_numbers, names_each_row
from bayeshd.io.tables.grid import tidy
from bayeshd.io.text.grid import Rows, TextGrid
from bayeshd.io.text.numbers import JOIN, MISSING_NUMBERS, is_number

SAMPLED_ROWS, SAMPLED_CELLS, MOST_TITLE_ROWS = 15, 200, 1_000
INSDC_MISSING = ("missing", "not applicable", "not collected", "not provided", "restricted access")


@dataclass(frozen=True)
class _Profile:
    """What the first cells of a row hold."""

    width: int
    extent: int
    filled: int
    numbers: int
    words: int
    first: str

    @classmethod
    def of(cls, record: str) -> "_Profile":
        cells = [cell.strip() for cell in record.split(JOIN, SAMPLED_CELLS)[:SAMPLED_CELLS]]
        words = [cell for cell in cells if not is_number(cell)]
        return cls(
            width=record.count(JOIN) + 1,
            extent=_extent(record),
            filled=sum(map(bool, cells)),
            numbers=len(cells) - len(words),
            words=len(set(words) - MISSING_NUMBERS),
            first=cells[0],
        )

    @property
    def is_comment(self) -> bool:
        names_a_column = is_label_header(self.first) or is_variable_header(self.first)
        return self.first.startswith("#") and not (names_a_column and self.filled > 1)


def _extent(record: str) -> int:
    """The number of cells up to the last that is not empty."""
    return record.rstrip().count(JOIN) + 1


def lay_out(rows: Rows) -> TextGrid:
    """The header and the even rows under it."""
    header_line = rows.header_line
    if not rows.records:
        raise ValueError("The file is empty. Export or download it again.")
    if header_line is not None and header_line not in rows.lines:
        raise ValueError(f"header_line= is {header_line!r}, but there is no such {rows.unit}.")
    top = _find_header(rows.records) if header_line is None else rows.lines.index(header_line)
    grid = TextGrid(**vars(rows), header=[tidy(cell) for cell in rows.records[top].split(JOIN)])
    grid.records, grid.lines = rows.records[top + 1 :], rows.lines[top + 1 :]
    if remarks := _remarks(grid.records):
        grid.keep_rows([i for i in range(len(grid)) if i not in remarks])
    if not grid.records:
        raise ValueError(f"The file has no data under its header ({rows.where(top)}).")
    if header_line is None and not all(r.startswith(("#", "```")) for r in rows.records[:top]):
        grid.notes.append(f"The header is {rows.where(top)}; the text above it was skipped.")
    _even_out(grid, rows.where(top))
    _drop_margin(grid)
    _read_directives(grid, rows.records[top + 1 : top + 4])
    return grid


def _read_directives(grid: TextGrid, records: list[str]) -> None:
    """QIIME 2 declares each column's type, and its words for a missing value, under the header."""
    for record in filter(_is_directive, records):
        directive, *cells = (c.strip().lower() for c in record.split(JOIN)[grid.margin :])
        if directive == "#q2:types":
            if odd := [cell for cell in cells if cell not in ("", "categorical", "numeric")]:
                raise ValueError(f"#q2:types takes categorical or numeric, not {quote(odd[0])}.")
            cells = cells[: len(grid.header) - 1]
            grid.known.types = {j: cell for j, cell in enumerate(cells, 1) if cell}
        elif directive == "#q2:missing" and "insdc:missing" in cells:
            grid.known.missing = INSDC_MISSING


def _is_directive(record: str) -> bool:
    return record[:200].lstrip().lower().startswith("#q2:")


def _remarks(records: list[str]) -> set[int]:
    starts = "".join(map(itemgetter(0), records))
    return {m.start() for m in re.finditer(r"[#`\s]", starts) if _is_remark(records[m.start()])}


def _is_remark(record: str) -> bool:
    """A comment among the data, or QIIME 2's row of types. A sample may be named `#1`."""
    if not record.startswith(("#", "```")):
        return record[:1].isspace() and _is_directive(record)
    return _is_directive(record) or (_extent(record) == 1 and record not in MISSING_NUMBERS)


def _find_header(records: list[str]) -> int:
    """The fullest row of words above the numbers, or else the first full row."""
    body = records[1 :: 1 + len(records) // MOST_TITLE_ROWS]
    body = [record for record in body if not _is_remark(record)] or records
    lower = body[len(body) // 2 :]
    sample = [_Profile.of(record) for record in lower[:: max(1, len(lower) // SAMPLED_ROWS)]]
    width = max(row.width for row in sample)
    filled = median_low(row.filled for row in sample)
    numbers = median_low(row.numbers for row in sample)

    def corner(row: _Profile) -> bool:
        """R leaves the cell above the row names empty, or leaves it out."""
        return not row.first or row.width == width - 1

    def is_title(i: int, row: _Profile) -> bool:
        """A lone cell, unless it is R's header for one column of values."""
        if row.extent > 1 or width == 1:
            return False
        below = records[min(i + 1, len(records) - 1)].partition(JOIN)[0].strip()
        return row.width != width - 1 or not below or is_label_header(below)

    above: list[_Profile] = []
    for i, row in enumerate(map(_Profile.of, records[:MOST_TITLE_ROWS])):
        if not row.is_comment and not is_title(i, row):
            if not numbers and row.filled + corner(row) >= filled:
                return i
            if numbers and 2 * row.numbers > numbers and 2 * row.filled > filled:
                break
        above.append(row)
    full = [i for i, row in enumerate(above) if 2 * (row.filled + corner(row)) > filled]
    full = [i for i in full if not is_title(i, above[i])]
    if not full:
        return len(above) if len(above) < min(len(records), MOST_TITLE_ROWS) else 0

    def merit(i: int) -> tuple[bool, bool, int, bool]:
        row = above[i]
        return not row.is_comment, row.extent <= width, row.words + corner(row), row.width == width

    return max(full, key=merit)


def _even_out(grid: TextGrid, header_place: str) -> None:
    """Drop the empty columns that pad the rows, restore R's missing corner, refuse ragged rows."""
    separators = list(map(str.count, grid.records, repeat(JOIN)))
    named = max(j for j, name in enumerate(grid.header, 1) if name)
    if named == len(grid.header) and set(separators) == {named - 1}:
        return
    widths = [count + 1 for count in separators]
    usual = Counter(widths).most_common(1)[0][0]
    extent = named if max(widths) <= named else max(named, *map(_extent, grid.records))
    if usual == len(grid.header) + 1 and extent >= usual and _starts_with_row_names(grid):
        grid.header.insert(0, "")
        named += 1
    allowed = len(grid.header)
    for i, width in enumerate(widths):
        if width < named or (width > allowed and _extent(grid.records[i]) > allowed):
            cut_off = width < named and i == len(widths) - 1
            advice = (
                "The file may be truncated; if that is a footnote, start it with #."
                if cut_off
                else "Look for a lost cell, or for a separator inside a name or a number."
            )
            raise ValueError(
                f"The rows are ragged: {grid.where(i)} has {width:,} cells, but the header "
                f"({header_place}) has {named:,}. {advice}"
            )
    grid.header = grid.header[:extent]
    for i, width in enumerate(widths):
        if width != extent:
            record = grid.records[i] + JOIN * max(0, extent - width)
            grid.records[i] = record.rsplit(JOIN, max(0, width - extent))[0]


def _drop_margin(grid: TextGrid) -> None:
    """Remove the empty columns to the left of a table."""
    while not grid.header[0] and not "".join(grid.column(0)).strip():
        grid.records = [record.partition(JOIN)[2] for record in grid.records]
        grid.header, grid.margin = grid.header[1:], grid.margin + 1


def _starts_with_row_names(grid: TextGrid) -> bool:
    """Whether a header one cell short lacks its first name, and not one further on."""
    cells = [[cell.strip() for cell in f"{r}{JOIN}".split(JOIN, 2)[:2]] for r in grid.records]
    first, second = zip(*cells, strict=True)
    if len(set(first)) < len(first):
        return False
    if is_row_numbers(first):
        return True
    if names_each_row(grid.header[0]):
        return len(set(second)) == len(second) and not any(map(is_number, second))
    return not all(map(is_number, first)) or all(map(str.isdecimal, first))
