"""Read gene sets."""

from os import PathLike

from bayeshd.data.names import quote
from bayeshd.io.options import Dialect
from bayeshd.io.sources import format_of, naming_the_file
from bayeshd.io.tables.grid import tidy
from bayeshd.io.text.numbers import JOIN
from bayeshd.io.text.sources import read_rows


def read_gmt(path: str | PathLike[str], *, encoding: str | None = None) -> dict[str, list[str]]:
    """Read gene sets from a GMT file: on each line a name, a description, and then the members.

    The file may be gzipped, or saved again by a spreadsheet. A member listed twice in a set counts
    once. A repeated set name and a set with no members are refused.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     file = pathlib.Path(folder, "sets.gmt")
    ...     _ = file.write_text("apoptosis\\tna\\tTP53\\tBAX\\n")
    ...     read_gmt(file)
    {'apoptosis': ['TP53', 'BAX']}
    """
    sets: dict[str, list[str]] = {}
    places: dict[str, str] = {}
    with naming_the_file(path) as file:
        rows = read_rows(file, format_of(file), Dialect(encoding=encoding))
        if rows.separator == " ":
            raise ValueError("The cells are not separated by tabs. Save it as tab-delimited text.")
        for i, record in enumerate(rows.records):
            name, *rest = map(tidy, record.split(JOIN))
            members, where = list(dict.fromkeys(filter(None, rest[1:]))), rows.where(i)
            if name.startswith("#"):
                continue
            if not name:
                raise ValueError(f"The set in {where} has no name. Name or remove it.")
            if not members:
                raise ValueError(
                    f"The set {quote(name)} in {where} is empty. Each line needs a name, a "
                    "description and at least one member, separated by tabs."
                )
            if name in sets:
                raise ValueError(
                    f"The set name {quote(name)} is duplicated, in {places[name]} and {where}. "
                    "Give each set its own name, or remove the repeat."
                )
            sets[name], places[name] = members, where
        if not sets:
            raise ValueError("The file is empty: it holds no gene sets.")
    return sets
