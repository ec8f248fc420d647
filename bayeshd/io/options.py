"""The options that the readers and the command line share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypedDict


class ReadOptions(TypedDict, total=False):
    """The keywords of `read_samples` and `read_counts`."""

    metadata: Any
    variables_in: Literal["rows", "columns"] | None
    id_column: str | Literal[False] | None
    variables: Sequence[str] | None
    exclude: Sequence[str] | None
    missing: Sequence[str] | None
    decimal: Literal[".", ","] | None
    separator: str | None
    header_line: int | None
    sheet: str | None
    metadata_sheet: str | None
    encoding: str | None


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None leaves the matter to the reader."""

    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal= must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"separator= must be one character, not {self.separator!r}.")
