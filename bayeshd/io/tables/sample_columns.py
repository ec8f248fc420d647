"""Where variables are rows, find the samples' columns among all the others."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import takewhile

import numpy as np
from numpy.typing import NDArray

from bayeshd.data.names import fold, is_label_header, listing, quote, words
from bayeshd.data.summaries import is_summary_name
from bayeshd.data.tables import is_whole
from bayeshd.io.options import Request
from bayeshd.io.tables.grid import Grid
from bayeshd.io.tables.metadata import Metadata

type Family = dict[int, str]

MOST_PARTS, MOST_HEADERS = 24, 20_000
SIMILAR_SIZE = 2.0

_PART = re.compile(r"[^\W_]+")
_MARKS = " _.-:/"
_ANNOTATION = re.compile(
    r".*[ _.-]ids?|(ncbi|gene|entrez|tax)[ _.-]?(gene|tax)?[ _.-]?id|entrez|"
    r"((gene|transcript|effective|eff)[ _.-]?)?(length|start|end|stop|strand)|chr(om(osome)?)?|"
    r"(row |average )?(m/?z|retention time)|base[ _.-]?mean|log2?[ _.-]?(fc|fold[ _.-]?change)|"
    r"[pq][ _.-]?val(ue)?|padj|fdr|rank|tax(onomy)?[ _.-]?(level|lvl)",
    re.IGNORECASE,
)


def is_annotation_header(name: str) -> bool:
    """Whether a column so headed, such as `Length` or `padj`, describes the variables."""
    return _ANNOTATION.fullmatch(name) is not None


def families(header: Sequence[str], metadata: Metadata) -> dict[tuple[str, str], Family]:
    """Columns by the text around a sample's name, as in `LFQ intensity S1` or `S1_num`."""
    best: dict[tuple[str, str], Family] = {}
    for key in metadata.keys.values() if len(header) <= MOST_HEADERS else ():
        names = set(map(str.casefold, key))
        if len(names) < max(len(key), 2):
            continue
        found: dict[tuple[str, str], Family] = defaultdict(dict)
        for j, title in enumerate(header):
            parts = list(_PART.finditer(title))[-MOST_PARTS:]
            for i, first in enumerate(parts):
                for last in parts[i:]:
                    if (name := title[first.start() : last.end()]).casefold() in names:
                        found[title[: first.start()], title[last.end() :]][j] = name
        most = max(map(len, found.values()), default=0)
        if most > max([1, *map(len, best.values())]):
            best = {affixes: family for affixes, family in found.items() if len(family) == most}
    return best


def by_quantity(
    grid: Grid, columns: Collection[int], request: Request, metadata: Metadata | None
) -> tuple[Family, str] | None:
    """The columns of one quantity with their samples' names, and its own. None in a plain table."""
    quantity, header = request.options.get("quantity"), grid.header
    exact = 0 if metadata is None else metadata.matches([header[j] for j in columns])
    if quantity is None and exact and metadata is not None:
        if not grid.known.quantities and not grid.known.quantity:
            return None
        named = [j for j in columns if metadata.matches([header[j]])]
        start, end = _affixes([header[j] for j in named])
        alike = _affixed(header, columns, start, end) if start or end else ()
        return {j: header[j] for j in sorted({*named, *alike})}, start + end
    found = {} if metadata is None or exact else families(header, metadata)
    found = {affixes: family for affixes, family in found.items() if family.keys() <= set(columns)}
    titles = {" ".join(text.strip(_MARKS) for text in key).strip(): key for key in found}
    quantity = quantity or grid.known.quantity
    if quantity is None and len(titles) > 1 and request.counts:
        whole = [title for title, key in titles.items() if _holds_counts(grid, found[key], request)]
        quantity = whole[0] if len(whole) == 1 else None
    if quantity is None and len(titles) == 1:
        [quantity] = titles
    if quantity is None:
        if titles or grid.known.quantities:
            cause = grid.known.quantities or "Each sample has several columns"
            choices = listing(titles or _repeated_starts([header[j] for j in columns]), 12)
            raise ValueError(f"{cause}: {choices}. Choose one with quantity=.")
        return None
    chosen = [key for title, key in titles.items() if _letters(title) == _letters(quantity)]
    if len(chosen) > 1:
        raise ValueError(f"More than one set of columns is headed {quote(quantity)}. Rename one.")
    family = _affixed(header, columns, *chosen[0]) if chosen else _headed(header, columns, quantity)
    if not family:
        raise ValueError(
            f"No columns are headed {quote(quantity)} and a sample's name. The choices are "
            f"{listing(titles or _repeated_starts([header[j] for j in columns]), 12)}."
        )
    if metadata is not None and exact:
        family = {j: header[j] if metadata.matches([header[j]]) else family[j] for j in family}
    return family, quantity


def _letters(text: str) -> str:
    return "".join(_PART.findall(fold(text)))


def _holds_counts(grid: Grid, family: Family, request: Request) -> bool:
    try:
        return is_whole(grid.numbers(list(family), request.dialect))
    except ValueError:
        return False


def _affixed(header: Sequence[str], columns: Collection[int], before: str, after: str) -> Family:
    form = re.compile(f"{re.escape(before)}(.+){re.escape(after)}")
    return _without_longer({j: m[1] for j in columns if (m := form.fullmatch(header[j]))})


def _headed(header: Sequence[str], columns: Collection[int], quantity: str) -> Family:
    title = r"[\W_]+".join(map(re.escape, _PART.findall(quantity)))
    form = re.compile(rf"{title}[\W_]+(.+)|(.+?)[\W_]+{title}\W*", re.IGNORECASE)
    matches = {j: m for j in columns if (m := form.fullmatch(header[j]))}
    before = {j: m[1] for j, m in matches.items() if m[1]}
    return _without_longer(before or {j: m[2] for j, m in matches.items()})


def _without_longer(family: Family) -> Family:
    """`Reporter intensity count 1` is another quantity of sample 1, and `iBAQ peptides` of none."""
    names = set(family.values())
    starts = defaultdict(set)
    for name in names:
        start, *rest = re.split(r"[ .]", name, maxsplit=1)
        if rest and rest[0] in names:
            starts[start].add(name)
    longer = {name for group in starts.values() if len(group) > 1 for name in group}
    return {j: name for j, name in family.items() if name not in longer and name != "peptides"}


def _repeated_starts(header: Sequence[str]) -> list[str]:
    """The beginnings of headers that share their endings with other beginnings."""
    endings = defaultdict(set)
    for title in header:
        for mark in re.finditer(r"[ ._]+", title):
            endings[title[: mark.start()]].add(title[mark.end() :])
    sets = Counter(frozenset(names) for names in endings.values() if len(names) > 1)

    def merit(names: frozenset[str]) -> tuple[int, int]:
        return (sets[names] - 1) * len(names) ** 2, len(names)

    shared = max(sets, key=merit, default=frozenset())
    return [start for start, names in endings.items() if shared and shared <= names]


def strangers(
    grid: Grid, columns: Sequence[int], request: Request, metadata: Metadata
) -> list[int]:
    """The columns that the metadata does not name, and that do not look like its samples either.

    Any other that it lacks stays among the samples, and is then refused as missing from it.
    """
    header = grid.header
    named = [j for j in columns if metadata.matches([header[j]])]
    others = sorted(set(columns).difference(named))
    if not named or not others:
        return []
    samples = [header[j] for j in named]
    folded = set(map(str.casefold, samples))
    unused = [n for n in metadata.keys[metadata.key(samples)] if n.casefold() not in folded]
    shapes, vocabulary = set(map(_shape, samples)), {w for name in samples for w in words(name)}

    def is_named_alike(name: str) -> bool:
        alike = _shape(name) in shapes or not vocabulary.isdisjoint(words(name))
        return alike or bool(get_close_matches(name, unused, 1, 0.7))

    kinds = (is_annotation_header, is_label_header, is_summary_name)
    plain = [
        j for j in others if any(k(header[j]) for k in kinds) and _shape(header[j]) not in shapes
    ]
    plain += _other_quantities(header, [j for j in others if j not in plain], samples)
    undecided = [j for j in others if j not in plain]
    if not undecided or any(is_named_alike(header[j]) for j in undecided):
        return plain
    typical = grid.numbers(named, request.dialect)
    sizes = _sizes(typical)
    low, high = sizes.min(axis=1) / SIMILAR_SIZE, sizes.max(axis=1) * SIMILAR_SIZE

    def holds_alike(j: int) -> bool:
        try:
            values = grid.numbers([j], request.dialect)
        except ValueError:
            return False
        size = _sizes(values)[:, 0]
        return is_whole(values) == is_whole(typical) and bool(
            ((low <= size) & (size <= high)).all()
        )

    return plain + [j for j in undecided if not (named[0] < j < named[-1] or holds_alike(j))]


def _other_quantities(header: Sequence[str], others: list[int], samples: list[str]) -> list[int]:
    """Columns that repeat every sample's name under more text, as `Peptides S1` and `S1_frac` do.

    A shared start of one word may be a group's name: `ko_1` is no quantity of `wt_1`.
    """
    start, end = _affixes(samples)
    cores = [name[len(start) : len(name) - len(end)] for name in samples]
    if len(samples) < 2 or all(len(core) < 2 or core.isdecimal() for core in cores):
        cores = samples
    found = defaultdict(list)
    for j in others:
        for core in cores:
            before, inside, after = header[j].partition(core)
            if inside and not before[-1:].isalnum() and not after[:1].isalnum():
                found[before, after].append(j)
    whole = {affixes: js for affixes, js in found.items() if len(js) == len(samples)}
    totals = {"".join(affixes).strip(_MARKS) for affixes in [*whole, (start, end)]}
    return [j for js in whole.values() for j in js] + [j for j in others if header[j] in totals]


def _affixes(names: Sequence[str]) -> tuple[str, str]:
    """The whole words with which all names start, and those with which they end."""
    start, end = _shared_start(names), _shared_start([name[::-1] for name in names])[::-1]
    if len(names) < 2:
        return "", ""
    return re.sub(r"[^\W_]*$", "", start), re.sub(r"^[^\W_]*", "", end)


def _shared_start(names: Sequence[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(one for one, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _shape(name: str) -> str:
    return re.sub(r"\d+", "0", fold(name))


def _sizes(values: NDArray) -> NDArray:
    return np.quantile(np.abs(np.nan_to_num(values)), [0.25, 0.5, 0.75], axis=0)
