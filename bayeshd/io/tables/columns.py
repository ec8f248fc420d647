"""Tell the columns that hold measurements from those that name or describe the rows."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bayeshd.data.names import is_label_header, is_variable_header, label_headers, quote
from bayeshd.io.tables.grid import Grid
from bayeshd.io.text.numbers import MISSING_NUMBERS, is_number, is_word

SHORTEST_RUN = 5
FEWEST_SUSPECT_ROWS = 8


def is_row_numbers(names: Sequence[str]) -> bool:
    """Whether the cells count up by one."""
    return all(map(str.isdecimal, names)) and all(int(b) - int(a) == 1 for a, b in pairwise(names))


def counts_rows(grid: Grid) -> bool:
    """Whether the first column is an index that R or pandas added."""
    long_enough = len(grid) >= SHORTEST_RUN
    return not grid.header[0] or (long_enough and is_row_numbers(grid.names(0)))


def identifier_columns(grid: Grid, text: Collection[int], taken: Collection[int]) -> list[int]:
    """The columns that could name the rows, likeliest first, and mere row numbers last."""
    labelled = set(label_headers(grid.header))
    labelled.update(j for j, name in enumerate(grid.header[:2]) if is_variable_header(name))
    found = []
    for j, cells in grid.columns(sorted({0, *labelled, *text}.difference(taken))).items():
        name, names = grid.header[j], list(map(str.strip, cells))
        distinct = len(levels := set(names)) == len(names)
        words = any(is_word(name) and name not in MISSING_NUMBERS for name in levels)
        if not words and not all(cell.isdecimal() or not cell for cell in names):
            continue
        # Numbers under "protein" are amounts, unlike those under "gene" or "protein id".
        headed = j in labelled and (words or name.lower() != "protein")
        if j == 0 and not headed and counts_rows(grid):
            found.append((4 if all(map(str.isdecimal, names)) else 0, j))
        elif headed and (j == 0 or words) and names_each_row(name):
            found.append((0, j))
        elif j == 0 and name == "index" and distinct and words:
            found.append((0, j))  # QIIME 2's export, whose metadata may have a `sample_id` too
        elif distinct and headed and (words or len(names) > 2):
            found.append((1, j))
        elif distinct and "" not in names and mostly_words(names):
            found.append((2, j))
        elif (j == 0 or headed) and mostly_words(names) and 3 * len(levels) > 2 * len(names):
            found.append((3, j))  # names with a few repeats, which will be refused
    return [j for _, j in sorted(found)]


def names_each_row(header: str) -> bool:
    """Under `sample`, unlike `patient`, a repeated name is a mistake."""
    sample = re.fullmatch(r"#? ?sample[ _.-]?(id|name)?s?", header, re.IGNORECASE)
    return sample is not None or is_variable_header(header)


def mostly_words(names: Sequence[str]) -> bool:
    return 2 * sum(name not in MISSING_NUMBERS and is_word(name) for name in names) > len(names)


def check_has_header(grid: Grid) -> None:
    """Refuse to take the first row of data for names. Wavelengths and the like are in order."""
    above_numbers = [
        name for name, cell in zip(grid.header, grid.row(0), strict=True) if is_number(cell)
    ]
    corner = grid.header[0]
    if not corner or is_label_header(corner) or is_variable_header(corner) or not above_numbers:
        return
    if not all(is_number(name) or name in MISSING_NUMBERS for name in above_numbers):
        return
    try:
        steps = [float(b) - float(a) for a, b in pairwise(above_numbers)]
    except ValueError:
        steps = []
    counted = is_row_numbers(above_numbers) and above_numbers[0] in ("0", "1")
    if counted or (len(steps) >= SHORTEST_RUN and (min(steps) > 0 or max(steps) < 0)):
        return
    raise ValueError(
        f"The file seems to have no header: it starts with numbers, such as "
        f"{quote(above_numbers[0])}. Add a row of names, or give header_line= if these are names."
    )


def check_first_column(name: str, values: NDArray) -> None:
    """Refuse a first column of distinct whole numbers that is sorted, or unlike all the rest."""
    first, rest = values[:, 0], values[:, 1:101]
    if len(first) < FEWEST_SUSPECT_ROWS or not rest.size:
        return
    if (first != np.floor(first)).any() or len(np.unique(first)) < len(first):
        return
    if (first[1:] > first[:-1]).all() or (rest != np.floor(rest)).any(axis=0).all():
        raise ValueError(
            f"The first column, {quote(name)}, holds distinct whole numbers, which could be sample "
            "numbers. Name it in id_column= if they are; to analyse it, pass id_column=False."
        )
