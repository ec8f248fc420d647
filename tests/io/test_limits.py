import gzip
import tracemalloc

import openpyxl
import pytest

from bayeshd.io import limits, read_samples
from tests.data.helpers import CLEAN, frame, write


def test_a_huge_file_is_refused_unread(tmp_path):
    path = write(tmp_path, CLEAN)
    with path.open("ab") as file:
        file.truncate(limits.MOST_BYTES + 1)
    with pytest.raises(ValueError, match="limit of 2,000,000,000 bytes"):
        read_samples(path)


@pytest.mark.parametrize(
    ("limit", "most", "unit"),
    [("MOST_BYTES", 60_000_000, "bytes when unpacked"), ("MOST_CELLS", 30_000_000, "cells")],
)
def test_a_compressed_file_is_refused_before_memory_is_spent(
    tmp_path, monkeypatch, limit, most, unit
):
    monkeypatch.setattr(limits, limit, most)
    path = write(tmp_path, gzip.compress(b"0," * 500_000 + b"\n") * 80)
    tracemalloc.start()
    with pytest.raises(ValueError, match=f"limit of {most:,} {unit}"):
        read_samples(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 25_000_000


@pytest.mark.parametrize(("text", "unit"), [("1\n" * 11, "rows"), ("1," * 11, "columns")])
def test_too_many_rows_or_columns(tmp_path, monkeypatch, text, unit):
    monkeypatch.setattr(limits, "MOST_ROWS_OR_COLUMNS", 10)
    with pytest.raises(ValueError, match=f"limit of 10 {unit}"):
        read_samples(write(tmp_path, text))


def test_a_sheet_with_a_far_off_cell_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_WORKBOOK_CELLS", 28 * 500 - 1)
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["AB500"] = 1
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="cells in a sheet"):
        read_samples(tmp_path / "book.xlsx")


def test_parquet_is_measured_from_its_footer(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_CELLS", 19)
    frame().to_parquet(tmp_path / "table.parquet")
    with pytest.raises(ValueError, match="limit of 19 cells"):
        read_samples(tmp_path / "table.parquet")
