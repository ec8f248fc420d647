"""Names of variables, samples and columns: finding them, and telling them apart."""

import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from difflib import get_close_matches
from itertools import islice

import pandas as pd

MOST_SUGGESTION_CANDIDATES = 2_000
LONGEST_QUOTE = 60
EDGE_COLUMNS = 6
EDGE_COLUMNS_FOR_TRAITS = 12
FEWEST_COLUMNS_OF_AN_ASSAY = 100

_UNIT = (
    "samples?|specimen|subjects?|patients?|participant|individual|person|donor|animal|mouse|rat|plant|"
    "student|case|record|obs|observation|row|cell|library|doc|document|site|plot|well|run|"
    "batch|replicate|rep|pair|block|plate|cage|family|cluster|lane"
)
# ID1 to ID4 are genes, so a digit after "id" does not match.
_LABEL_HEADER = re.compile(
    rf"#? ?(({_UNIT})[ _.-]?(id|name|no|nr|num|number|code|#)?\.?|(.*[ _.-])?id|s?no\.?|nr\.?|"
    r"name|number|index|barcode|accession|#|unnamed: 0|\.\.\.1)",
    re.IGNORECASE,
)
_TRAIT_HEADER = re.compile(
    r"(age([ _.-]at[ _.-]\w+)?|sex|gender|bmi|weight|height|rin|stage|grade|dose|time[ _.-]?point|"
    r"time|day|week|month|year|visit|status|outcome|treatment|condition|group|class|label)"
    r"([ _.-]?\(.*\)|[ _.-](years?|yrs?|months?|weeks?|days?|kg|cm))?",
    re.IGNORECASE,
)
_PLAINLY_A_LABEL = re.compile(r"id$|sample|subject|patient|unnamed", re.IGNORECASE)
_VARIABLE_HEADER = re.compile(
    r"#? ?((otu|asv|feature|gene|probe|probeset|transcript|protein|metabolite|taxon)[ _.-]?"
    r"(id|name|symbol)?|id_ref|clade_name)",
    re.IGNORECASE,
)


def fold(name: object) -> str:
    """A name without its case, its spacing and a final full stop."""
    return "".join(unicodedata.normalize("NFKC", str(name)).split()).casefold().removesuffix(".")


def quote(value: object) -> str:
    """A name or a cell for a message: on one line, and short."""
    text = repr(str(value)) if isinstance(value, str) else str(value)
    return text if len(text) <= LONGEST_QUOTE else f"{text[: LONGEST_QUOTE - 4]}...{text[-1]}"


def listing(names: Iterable[object], most: int = 6) -> str:
    """The first few names, quoted."""
    first = [quote(name) for name in islice(names, most + 1)]
    return ", ".join(first[:most]) + (", ..." if len(first) > most else "")


def is_label_header(name: object) -> bool:
    """Whether a column so headed, such as `id` or `Patient no.`, usually labels the rows."""
    return _LABEL_HEADER.fullmatch(str(name)) is not None


def trait_headers(names: Sequence[object]) -> list[int]:
    """Where headers such as `age` or `BMI` stand beside an assay's many variables.

    In a narrower table they are as likely to be the measurements.
    """
    if len(names) < FEWEST_COLUMNS_OF_AN_ASSAY:
        return []
    edge = EDGE_COLUMNS_FOR_TRAITS
    edges = [*range(edge), *range(len(names) - edge, len(names))]
    return [j for j in edges if _TRAIT_HEADER.fullmatch(str(names[j]))]


def label_headers(names: Sequence[object]) -> list[int]:
    """Where such headers are. Deep inside a table, `case` or `well` is just a word or a gene."""
    inside = range(EDGE_COLUMNS, len(names) - EDGE_COLUMNS)
    return [
        j
        for j, name in enumerate(map(str, names))
        if (j not in inside or _PLAINLY_A_LABEL.search(name)) and is_label_header(name)
    ]


def is_variable_header(name: object) -> bool:
    """Whether a column so headed, such as `#OTU ID` or `gene`, usually names variables."""
    return _VARIABLE_HEADER.fullmatch(str(name)) is not None


def find_name(name: Hashable, names: Sequence[Hashable]) -> Hashable | None:
    """The entry that equals `name`, or else the only one that does but for case and spacing."""
    if name in names:
        return name
    wanted = fold(name)
    alike = [other for other in names if fold(other) == wanted]
    if len(alike) > 1:
        raise ValueError(f"{quote(name)} could mean any of {listing(alike)}. Spell it exactly.")
    return alike[0] if alike else None


def require_name(name: Hashable, names: Sequence[Hashable], kind: str) -> Hashable:
    """As `find_name`, with an error that lists the choices."""
    if (found := find_name(name, names)) is not None:
        return found
    candidates = [str(other) for other in islice(names, MOST_SUGGESTION_CANDIDATES)]
    if close := get_close_matches(str(name), candidates, n=1, cutoff=0.75):
        raise ValueError(f"There is no {kind} {quote(name)}. Did you mean {quote(close[0])}?")
    choices = f"The choices are {listing(names)}." if len(names) else "The data have none."
    raise ValueError(f"There is no {kind} {quote(name)}. {choices}")


def as_list(names: object) -> list:
    """One name, several or None as a list."""
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]  # type: ignore[call-overload]


def check_distinct(names: Sequence[Hashable], kind: str, places: str) -> None:
    """Refuse a repeated name, giving its first two positions counted from 1."""
    if len(set(names)) == len(names):
        return
    seen: dict[Hashable, int] = {}
    for position, name in enumerate(names, 1):
        if (first := seen.setdefault(name, position)) != position:
            raise ValueError(
                f"The {kind} name {quote(name)} is duplicated, in {places} {first} and {position}. "
                f"Give each {kind} its own name, or remove the repeat."
            )
