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
    r"time|(days?|weeks?|months?|years?|hours?)([ _.-](since|post|after)[\w .-]+)?|visit|"
    r"status|outcome|treatment|condition|group|class|label)"
    r"([ _.-]?\(.*\)|[ _.-](years?|yrs?|months?|weeks?|days?|kg|cm))?",
    re.IGNORECASE,
)
_CODED = re.compile(
    rf"(?!cell$)({_UNIT}|cent(er|re)|clinic|hospital|lab|location|region|country|farm|field|"
    "vineyard|orchard|lake|pond|village|town|city|school|ward|station|transect|"
    "tank|pool|chip|slide|flowcell|instrument|operator|litter|household|infant|"
    "cohort|study|experiment|arm|group|class|condition|treatment|diet|genotype|strain|subtype|"
    "tissue|race|ethnicity|sex|gender|status|stage|grade|label|category)(id|no|nr|num)?"
)
_NUMBERING = frozenset({"no", "nr", "num", "number"})
_MARKS_AN_AMOUNT = re.compile(
    "n|of|per|at|in|on|to|from|since|after|before|age|days|weeks|months|years|time"
)
_PLAINLY_A_LABEL = r"#? ?(?:sample|subject|patient|unnamed).*|.*+(?<=id)"
_VARIABLE_HEADER = re.compile(
    r"#? ?((otu|asv|feature|gene|probe|probeset|transcript|protein|metabolite|taxon)[ _.-]?"
    r"(ids?|name|symbol)?|id_ref|clade_name)",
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


def is_trait_header(name: object) -> bool:
    """Whether a column so headed, such as `age` or `BMI`, usually describes the samples."""
    return _TRAIT_HEADER.fullmatch(str(name)) is not None


def words(name: object) -> list[str]:
    """The words of a header, in lower case: `seqBatch_2` has "seq" and "batch"."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(name))]


def is_code_header(name: object) -> bool:
    """Whether whole numbers so headed name things: `seq_batch` does, `days since batch` not."""
    parts = words(name)
    if not parts or any(map(_MARKS_AN_AMOUNT.fullmatch, parts[:-1])):
        return False
    if parts[-1] in ("id", "code", "type", "name") or (len(parts) == 1 and parts[0] in _NUMBERING):
        return True
    if len(parts) > 1 and parts[-1] in _NUMBERING:
        parts.pop()
    return _CODED.fullmatch(parts[-1]) is not None


def matching(pattern: str, names: Sequence[str]) -> list[int]:
    """Where the names are that match in any case. One pass is several times quicker than many."""
    lines = "\n".join(["", *names, ""]).lower()
    found = set(re.findall(rf"\n((?:{pattern}))(?=\n)", lines))
    return [j for j, name in enumerate(names) if name.lower() in found] if found else []


def label_headers(names: Sequence[object]) -> list[int]:
    """Where such headers are. Deep inside a table, `case` or `well` is just a word or a gene."""
    positions = range(len(names))
    inside = matching(_PLAINLY_A_LABEL, list(map(str, names)))
    suspects = sorted({*positions[:EDGE_COLUMNS], *inside, *positions[-EDGE_COLUMNS:]})
    return [j for j in suspects if is_label_header(names[j])]


def is_variable_header(name: object) -> bool:
    """Whether a column so headed, such as `#OTU ID` or `gene`, usually names variables."""
    return _VARIABLE_HEADER.fullmatch(str(name)) is not None


def find_name(name: Hashable, names: Sequence[Hashable]) -> Hashable | None:
    """The entry that equals `name`, or else the only one that does but for case and spacing."""
    if name in names:
        return name
    wanted = fold(name)
    alike = list(dict.fromkeys(other for other in names if fold(other) == wanted))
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
