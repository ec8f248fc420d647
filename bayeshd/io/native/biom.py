"""BIOM tables, in HDF5 or JSON, through biom-format."""

import json
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from bayeshd.io import limits
from bayeshd.io.native.matrix import checked, extract, parsing
from bayeshd.io.options import Request
from bayeshd.io.sources import open_measured, optional
from bayeshd.io.tables.extract import Extract


def read_hdf5(file: Any, request: Request) -> Extract:
    biom = _library(request)
    with parsing("BIOM"):
        # This is the copy that is stored by variable, which the library keeps as it is.
        table = biom.Table.from_hdf5(file, axis="observation")
        checked(table.matrix_data)
    return _extract(table, request)


def read_json(path: Path, request: Request) -> Extract:
    biom = _library(request)
    with open_measured(path, ",") as stream, parsing("BIOM"):
        content = json.load(stream)
        sizes = len(content["rows"]), len(content["columns"]), len(content["data"])
    limits.check_shape(*sizes)
    with parsing("BIOM"):
        table = biom.Table.from_json(content)
    return _extract(table, request)


def _library(request: Request) -> Any:
    request.refuse("to BIOM", "variables_in", "quantity", "layer")
    return optional("biom", "BIOM", "biom")


def _extract(table: Any, request: Request) -> Extract:
    samples, variables = (
        list(map(str, table.ids(axis).tolist())) for axis in ("sample", "observation")
    )
    about = {
        name: pd.Series(cells, dtype="str").replace("", None)
        for name, cells in _fields(table.metadata(axis="observation")).items()
    }
    return extract(
        table.matrix_data.T,
        samples,
        variables,
        request,
        about_samples=_fields(table.metadata(axis="sample")),
        about_variables=pd.DataFrame(about) if about else None,
    )


def _fields(records: Any) -> dict[str, list[str]]:
    """Annotations as text. A lineage is a list of ranks."""

    def text(value: object) -> str:
        if isinstance(value, list | tuple):
            return "; ".join(map(str, value))
        return "" if value is None else str(value)

    names = dict.fromkeys(chain.from_iterable(records or ()))
    return {str(name): [text(record.get(name)) for record in records] for name in names}
