"""AnnData's files, through anndata."""

from pathlib import Path
from typing import IO

import pandas as pd

from bayeshd.data.names import listing, require_name
from bayeshd.io.native.matrix import checked, extract, parsing
from bayeshd.io.options import Request
from bayeshd.io.sources import optional
from bayeshd.io.tables.extract import Extract


def read(source: Path | IO[bytes], request: Request) -> Extract:
    request.refuse("to h5ad", "variables_in", "quantity")
    anndata = optional("anndata", "h5ad", "h5ad")
    with parsing("h5ad"):
        whole = anndata.read_h5ad(source)
    layers = [name for name in whole.layers if name is not None]
    choices = layers if whole.raw is None or "raw" in layers else [*layers, "raw"]
    layer = request.options.get("layer")
    layer = None if layer is None else str(require_name(layer, choices, "layer"))
    part = whole if layer is None or layer in layers else whole.raw
    matrix = whole.layers[layer] if layer in layers else part.X
    if matrix is None:
        advice = f" Choose one of {listing(choices)} with layer=." if choices else ""
        raise ValueError(f"This AnnData has no X.{advice}")
    with parsing("h5ad"):
        checked(matrix)
    table = extract(
        matrix,
        whole.obs_names.tolist(),
        part.var_names.tolist(),
        request,
        about_samples={str(name): pd.Series(column) for name, column in whole.obs.items()},
        about_variables=part.var,
    )
    if layer is None and choices:
        table.choice = f"Read X, not the layers {listing(choices)}.", "layer"
    return table
