"""Parquet, through pyarrow."""

from pathlib import Path

from bayeshd.data.matching import is_default
from bayeshd.io import limits
from bayeshd.io.sources import DAMAGED, optional, seekable
from bayeshd.io.tables.grid import FrameGrid


def read(path: Path) -> FrameGrid:
    arrow, parquet = (optional(f"pyarrow{part}", "Parquet", "files") for part in ("", ".parquet"))
    try:
        with parquet.ParquetFile(seekable(path)) as file:
            size = file.metadata
            limits.check_shape(size.num_rows, size.num_columns, size.num_rows * size.num_columns)
            unpacked = sum(size.row_group(i).total_byte_size for i in range(size.num_row_groups))
            limits.check_limit(unpacked, limits.MOST_BYTES, "bytes when unpacked")
            schema = file.schema_arrow
            if any(map(arrow.types.is_nested, schema.types)):
                raise ValueError("The table is not flat: some of its cells hold lists or records.")
            frame = file.read().to_pandas(self_destruct=True)
    except (arrow.ArrowException, OSError) as error:
        raise ValueError(f"The file cannot be read as Parquet ({error}). {DAMAGED}") from None
    if frame.empty:
        raise ValueError("The table is empty.")
    # Arrow restores only the Categoricals whose levels are text, but pandas recorded them all.
    if b'"categorical"' in (schema.metadata or {}).get(b"pandas", b""):
        declared = schema.pandas_metadata["columns"]
        names = {column["name"] for column in declared if column["pandas_type"] == "categorical"}
        for name in [name for name in frame if str(name) in names]:
            frame[name] = frame[name].astype("category")
    return FrameGrid.of(frame, indexed=not is_default(frame.index))
