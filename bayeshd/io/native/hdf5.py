"""Measure an HDF5 file before a library loads it, and hand it to the right one."""

from pathlib import Path
from typing import IO, Any

import h5py

from bayeshd.data.names import listing, quote
from bayeshd.io import limits
from bayeshd.io.native import biom, h5ad
from bayeshd.io.native.matrix import parsing
from bayeshd.io.options import Request
from bayeshd.io.tables.extract import Extract


def read(source: Path | IO[bytes], request: Request) -> Extract:
    with parsing("HDF5"):
        file = h5py.File(source, "r")
    with file:
        with parsing("HDF5"):
            links: list[tuple[str, Any]] = []
            file.visititems_links(lambda name, link: links.append((name, link)))
            outside = [name for name, link in links if isinstance(link, h5py.ExternalLink)]
            items = [] if outside else [file[name] for name, _ in links]
            arrays = [item for item in items if isinstance(item, h5py.Dataset)]
            outside += [array.name for array in arrays if array.is_virtual or array.external]
            shapes = [tuple(map(int, item.attrs.get("shape", ()))) for item in [file, *items]]
        if outside:
            raise ValueError(f"Its part {quote(outside[0])} is stored in another file.")
        size = sum(array.nbytes for array in arrays if array.shape is not None)
        limits.check_limit(size, limits.MOST_BYTES, "bytes when unpacked")
        for array in arrays:
            limits.check_limit(array.size or 0, limits.MOST_CELLS, "cells")
        for shape in [*shapes, *(array.shape for array in arrays if array.ndim == 2)]:
            limits.check_limit(
                max(shape, default=0), limits.MOST_ROWS_OR_COLUMNS, "rows or columns"
            )
        if "observation" in file and "sample" in file:
            return biom.read_hdf5(file, request)
        if "obs" not in file or "var" not in file:
            raise ValueError(
                f"This HDF5 file is neither h5ad nor BIOM: it holds {listing(file)}. For 10x's "
                "data, read the folder with matrix.mtx."
            )
    return h5ad.read(source, request)
