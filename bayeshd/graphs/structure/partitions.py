"""Partitions of named vertices, as lists of lists for users and as integer labels inside."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshd.display.numbers import format_list

type Array = NDArray[np.float64]
type Labels = NDArray[np.intp]
type Partition = Iterable[Iterable[Any]]


def listed(items: Any, role: str, example: str) -> list[Any]:
    """The items of a collection. Text is refused, since it would be read letter by letter."""
    if isinstance(items, str | bytes | Mapping) or not isinstance(items, Iterable):
        raise ValueError(f"{role} must be a list such as {example}, not {items!r}.")
    # The order of a set of strings changes from run to run, and seeded results would follow it.
    return sorted(items, key=str) if isinstance(items, set | frozenset) else list(items)


def as_classes(partition: Partition, role: str) -> list[list[Any]]:
    """A list of non-empty lists."""
    classes = [
        listed(members, f"Each class of {role}", "['a', 'b']")
        for members in listed(partition, role, "[['a', 'b'], ['c']]")
    ]
    if not all(classes):
        raise ValueError(f"Class {classes.index([]) + 1} of {role} is empty. Remove it.")
    return classes


def locate(vertex: Any, position: Mapping[str, int], role: str) -> int:
    """A vertex's number. Vertices are known by their text, as the columns of data are."""
    try:
        return position[str(vertex)]
    except KeyError:
        raise ValueError(
            f"{role} names the unknown vertex {vertex!r}. The vertices are "
            f"{format_list(list(position), 8)}."
        ) from None


def as_labels(partition: Partition, position: Mapping[str, int], role: str) -> Labels:
    """The class of each vertex, after checking that each is in exactly one."""
    labels = [-1] * len(position)
    for label, members in enumerate(as_classes(partition, role)):
        for vertex in members:
            i = locate(vertex, position, role)
            if labels[i] >= 0:
                raise ValueError(
                    f"{role} is not a partition: it lists {vertex!r} more than once. Put each "
                    "vertex in exactly one class."
                )
            labels[i] = label
    if missing := [repr(name) for name, i in position.items() if labels[i] < 0]:
        raise ValueError(
            f"{role} is not a partition: it leaves out {format_list(missing)}. Give a vertex "
            "that is not restricted a class of its own."
        )
    return renumber(labels)


def renumber(keys: Iterable[Hashable]) -> Labels:
    """Label equal keys alike: 0, 1, ... in order of first appearance."""
    seen: dict[Hashable, int] = {}
    return np.array([seen.setdefault(key, len(seen)) for key in keys], dtype=np.intp)


def grouped[Item](items: Iterable[Item], keys: Iterable[Hashable]) -> list[list[Item]]:
    """The items that share a key, in order of first appearance."""
    classes: dict[Hashable, list[Item]] = {}
    for item, key in zip(items, keys, strict=True):
        classes.setdefault(key, []).append(item)
    return list(classes.values())


def is_finer(fine: Labels, coarse: Labels) -> bool:
    """Whether each class of `fine` lies inside one class of `coarse`."""
    return len(set(zip(fine.tolist(), coarse.tolist(), strict=True))) == len(set(fine.tolist()))


def sum_by(labels: Labels, values: Array, size: int) -> Array:
    """For each row of `values`, the sums of the entries that share a label."""
    count = len(values)
    cells = labels.ravel() if count == 1 else (labels.ravel() + size * np.arange(count)[:, None])
    return np.bincount(cells.ravel(), values.ravel(), count * size).reshape(count, size)


def class_averages(values: Array, labels: Labels) -> Array:
    """Each entry of each row replaced by the average of its class: the least-squares fit."""
    sizes = np.bincount(labels)
    return (sum_by(labels, values, len(sizes)) / sizes)[:, labels]


def equalities(vertices: Sequence[Hashable], labels: Labels) -> str:
    """A partition as `a = b and c = d`. Numbered vertices are bracketed, lest it read `0 = 5`."""
    names = [f"[{name}]" if name.isdecimal() else name for name in map(str, vertices)]
    tied = [members for members in grouped(names, labels.tolist()) if members[1:]]
    chains = [" = ".join(m if len(m) <= 6 else [*m[:3], "...", m[-1]]) for m in tied]
    return format_list(chains, 4)
