"""Open a file, perhaps gzipped, and tell its format from its first bytes."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal

from bayeshd.io import limits

type Format = Literal["text", "workbook", "Parquet", "HDF5", "JSON", "Matrix Market", "QIIME 2"]

GZIP, ZIP, XLS = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
DAMAGED = "It may be truncated or damaged: download or save it again."


@contextmanager
def naming_the_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Start each message about a file with its name."""
    if not isinstance(path, str | PathLike):
        raise ValueError(
            f"Expected a file's path, not {type(path).__name__}. Pass a table that is already "
            "loaded to Samples or Counts."
        )
    try:
        yield Path(path).expanduser()
    except ValueError as error:
        raise ValueError(f"{Path(path).name}: {error}") from None


def optional(module: str, kind: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise ImportError(
            f"Reading {kind} needs an extra: pip install 'bayeshd[{extra}]'"
        ) from None


def format_of(path: Path) -> Format:
    """Go by a file's first bytes, since sequencing centres often name their text files .xls."""
    if path.exists() and not path.is_file():
        raise ValueError("This is a folder or a pipe. Give the path of a file.")
    limits.check_limit(path.stat().st_size, limits.MOST_BYTES, "bytes")
    with open_bytes(path) as stream:
        start = stream.read(256)
    if start.startswith(ZIP):
        return "QIIME 2" if _is_artifact(path) else "workbook"
    if start.startswith(XLS):
        return "workbook"
    if start.startswith(b"PAR1"):
        return "Parquet"
    if start.startswith(b"\x89HDF"):
        return "HDF5"
    if start.lower().startswith(b"%%matrixmarket"):
        return "Matrix Market"
    return "JSON" if b"".join(start.split()).startswith(b'{"') else "text"


def _is_artifact(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.split("/")[1:] == ["metadata.yaml"] for name in archive.namelist())
    except zipfile.BadZipFile:
        return path.suffix.lower() == ".qza"


def is_packed(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    try:
        with gzip.open(path) if is_packed(path) else path.open("rb") as stream:
            yield stream  # type: ignore[misc]
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise ValueError(f"The gzip file cannot be unpacked. {DAMAGED}") from None


@contextmanager
def open_measured(path: Path, separators: str) -> Iterator[IO[bytes]]:
    """Open text that is known to be within the limits."""
    with open_bytes(path) as stream:
        if is_packed(path) or path.stat().st_size > limits.MOST_CELLS:
            limits.check_stream(stream, separators)
        yield stream


def seekable(path: Path) -> Path | IO[bytes]:
    """The path itself or, if it is gzipped, its content."""
    if not is_packed(path):
        return path
    with open_bytes(path) as stream:
        limits.check_stream(stream, "")
        return io.BytesIO(stream.read())
