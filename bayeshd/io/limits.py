"""The largest files that are read, checked before they are loaded."""

from collections import Counter
from typing import IO

MOST_BYTES = 2_000_000_000
MOST_CELLS = 200_000_000
MOST_ROWS_OR_COLUMNS = 5_000_000
MOST_WORKBOOK_CELLS = 50_000_000
CHUNK_BYTES = 1 << 22


def check_limit(amount: int, most: int, unit: str) -> None:
    if amount > most:
        raise ValueError(
            f"The file is past the limit of {most:,} {unit}. Split or filter it, or load it "
            "yourself and pass the table to Samples or Counts."
        )


def check_shape(rows: int, columns: int, stored: int) -> None:
    """`stored` is the number of cells that take memory, which is less in a sparse table."""
    check_limit(max(rows, columns), MOST_ROWS_OR_COLUMNS, "rows or columns")
    check_limit(stored, MOST_CELLS, "cells")


def check_stream(stream: IO[bytes], separators: str) -> None:
    """Measure a file in constant memory, and rewind it. Only text has separators, and lines."""
    size = lines = 0
    counts: Counter[str] = Counter()
    while chunk := stream.read(CHUNK_BYTES):
        size += len(chunk)
        check_limit(size, MOST_BYTES, "bytes when unpacked")
        if not separators:
            continue
        lines += chunk.count(b"\n") or chunk.count(b"\r")
        for separator in separators:
            counts[separator] += chunk.count(separator.encode())
        check_limit(lines, MOST_ROWS_OR_COLUMNS, "rows")
        check_limit(max(counts.values()) + lines, MOST_CELLS, "cells")
    stream.seek(0)
