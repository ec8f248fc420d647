"""Long names, cut to fit beside an axis while they still tell their rows apart."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

LONGEST_NAME = 32
RANK_SEPARATOR = re.compile(r"\s*;\s*|\|(?=\w__)")
UNNAMED_RANKS = re.compile(
    r"([;|]\s*(\w*__)?(unclassified|uncultured|unknown|other|na)?)+(?=[,:]|$)", re.IGNORECASE
)


def short_names(names: Sequence[object], longest: int = LONGEST_NAME) -> list[str]:
    """Each name in about `longest` columns. Names that differ stay different.

    A lineage keeps its last named rank, and any other name loses its middle.
    """
    texts = list(map(str, names))
    short = {text: _elide(_last_rank(text, longest), longest) for text in texts}
    for label in [label for label, count in Counter(short.values()).items() if count > 1]:
        alike = [text for text in short if short[text] == label]
        shared = os.path.commonprefix(alike)  # noqa: RUF071
        start = len(re.sub(rf"\w{{0,{longest // 2}}}[;|\s]*$", "", shared, count=1))
        for text in (text for text in alike if _width(text) > longest):
            rest = "…" * bool(start) + text[start:]
            short[text] = rest if _width(rest) <= longest else _leading(rest, longest - 1) + "…"
    uses, seen = Counter(short.values()), Counter[str]()
    for text, label in short.items():
        if uses[label] > 1 and label != text:
            seen[label] += 1
            short[text] = f"{label} ({seen[label]})"
    return [short[text] for text in texts]


def _last_rank(text: str, longest: int) -> str:
    if _width(text) <= longest:
        return text
    *higher, last = RANK_SEPARATOR.split(UNNAMED_RANKS.sub("", text))
    return "…" + last if higher else text


def _elide(text: str, longest: int) -> str:
    if _width(text) <= longest:
        return text
    half = (longest - 1) // 2
    return f"{_leading(text, half)}…{_leading(text[::-1], longest - 1 - half)[::-1]}"


def _leading(text: str, columns: int) -> str:
    text = text[:columns]
    while _width(text) > columns:
        text = text[:-1]
    return text


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
