"""Programs whose plain tables are known by their header."""

import re

from bayeshd.data.names import listing
from bayeshd.io.tables.grid import Grid, Known

FEATURE_COUNTS = ["geneid", "chr", "start", "end", "strand", "length"]
BRACKEN = ["name", "taxonomyid", "taxonomylvl"]
MOTHUR_TAXA = ["taxlevel", "rankid", "taxon", "daughterlevels", "total"]
MAXQUANT_FLAGS = ("reverse", "potentialcontaminant", "contaminant", "onlyidentifiedbysite")
MOST_COLUMNS_BEFORE_THE_SAMPLES = 60


def recognise(grid: Grid) -> None:
    """Fill in `grid.known`, and drop the rows that MaxQuant marks as no proteins of the sample."""
    start = list(map(_plain, grid.header[:MOST_COLUMNS_BEFORE_THE_SAMPLES]))
    if start[:6] == FEATURE_COUNTS:
        grid.known = Known("rows", 0, [1, 2, 3, 4, 5])
    elif start[:5] == MOTHUR_TAXA:
        grid.known = Known("rows", 2, [0, 1, 3, 4])
    elif start[:3] == BRACKEN:
        if "newestreads" in start:
            raise ValueError(
                "This is Bracken's report on one sample. Join the samples' reports first, with "
                "Bracken's combine_bracken_outputs.py."
            )
        combined = any(re.search(r"[\W_]num$", name, re.IGNORECASE) for name in grid.header)
        grid.known = Known("rows", 0, [1, 2], quantity="num" if combined else None)
    elif "proteinids" in start and {"majorityproteinids", "peptidecountsall"} & set(start):
        grid.known = Known(
            "rows",
            start.index("proteinids"),
            quantities="MaxQuant writes several quantities for each sample",
            zero_is_missing="intensity|ibaq",
        )
        flags = [j for j, name in enumerate(grid.header) if _plain(name) in MAXQUANT_FLAGS]
        grid.known.annotations = flags
        marked = {i for j in flags for i, cell in enumerate(grid.names(j)) if cell == "+"}
        if marked:
            names = listing(grid.header[j] for j in flags)
            grid.notes.append(f"Rows not analysed: {len(marked):,} marked in {names}.")
            grid.keep_rows([i for i in range(len(grid)) if i not in marked])


def _plain(name: str) -> str:
    """R's read.delim turns spaces and brackets into full stops."""
    return re.sub(r"[\W_]", "", name.lower())
