"""The options that the readers and the command line share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, TypedDict

from bayeshd.data.names import as_list, listing


class ReadOptions(TypedDict, total=False):
    """The keywords of `read_samples` and `read_counts`."""

    metadata: Any
    described_only: bool | None
    variable_metadata: Any
    variables_in: Literal["rows", "columns"] | None
    id_column: str | Literal[False] | None
    long: Sequence[str | Sequence[str]] | Literal[False] | None
    variables: Sequence[str] | None
    exclude: Sequence[str] | None
    include: Sequence[str] | None
    categorical: Sequence[str] | None
    numeric: Sequence[str] | None
    quantity: str | None
    rank: str | int | None
    label: str | None
    layer: str | None
    missing: Sequence[str] | None
    missing_as_zero: bool
    round_counts: bool
    decimal: Literal[".", ","] | None
    separator: str | None
    header_line: int | None
    sheet: str | None
    metadata_sheet: str | None
    encoding: str | None
    metadata_encoding: str | None


@dataclass(frozen=True)
class Dialect:
    """How a file is written. None leaves the matter to the reader."""

    separator: str | None = None
    decimal: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    encoding: str | None = None
    missing: tuple[str, ...] = ()
    encoding_option: str = "encoding"

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal= must be '.' or ',', not {self.decimal!r}.")
        if self.separator is not None and (len(self.separator) != 1 or self.separator in '"\r\n'):
            raise ValueError(f"separator= must be one character, not {self.separator!r}.")


@dataclass(frozen=True)
class Request:
    """What one call of a reader asks for."""

    counts: bool
    group: Any
    covariates: Any
    options: ReadOptions

    def __post_init__(self) -> None:
        options = self.options
        if unknown := options.keys() - ReadOptions.__annotations__.keys():
            known = listing(ReadOptions.__annotations__, 30)
            raise TypeError(f"There is no option {listing(unknown)}. The options are {known}.")
        if (side := options.get("variables_in")) not in (None, "rows", "columns"):
            raise ValueError(f"variables_in= must be 'rows' or 'columns', not {side!r}.")
        if options.get("metadata") is None:
            self.refuse("without metadata=", "metadata_sheet", "described_only")
            if options.get("variable_metadata") is None:
                self.refuse("without metadata=", "metadata_encoding")
        if options.get("round_counts") and not self.counts:
            raise ValueError("round_counts= applies only to counts.")
        for one, other in (("categorical", "numeric"), ("include", "exclude")):
            if both := set(self.names(one)) & set(self.names(other)):
                raise ValueError(f"{listing(sorted(both))} is in both {one}= and {other}=.")

    def names(self, option: str) -> list[str]:
        return [str(name) for name in as_list(self.options.get(option))]

    def refuse(self, where: str, *options: str) -> None:
        """No option is ignored."""
        for option in options:
            if self.options.get(option) is not None:
                raise ValueError(f"{option}= does not apply {where}.")

    @property
    def group_names(self) -> list[str]:
        return [self.group] if isinstance(self.group, str) else []

    @property
    def covariate_names(self) -> list[str]:
        named = isinstance(self.covariates, str | list | tuple)
        return [name for name in as_list(self.covariates) if isinstance(name, str)] if named else []

    @property
    def roles(self) -> list[str]:
        """The names that the user has said are no measurements."""
        listed = [name for key in ("exclude", "categorical", "numeric") for name in self.names(key)]
        return [*self.group_names, *self.covariate_names, *listed]

    @property
    def dialect(self) -> Dialect:
        options = self.options
        return Dialect(
            separator=options.get("separator"),
            decimal=options.get("decimal"),
            header_line=options.get("header_line"),
            sheet=options.get("sheet"),
            encoding=options.get("encoding"),
            missing=tuple(mark.strip() for mark in self.names("missing")),
        )

    @property
    def metadata_dialect(self) -> Dialect:
        return replace(
            self.dialect,
            separator=None,
            header_line=None,
            sheet=self.options.get("metadata_sheet"),
            encoding=self.options.get("metadata_encoding") or self.options.get("encoding"),
            encoding_option="metadata_encoding",
        )
