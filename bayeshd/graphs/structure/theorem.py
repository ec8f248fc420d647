"""When least squares gives the maximum likelihood mean (Theorem 2 of the paper)."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from bayeshd.display.numbers import format_list
from bayeshd.graphs.structure.partitions import Labels, grouped
from bayeshd.graphs.structure.pattern import Pattern


@dataclass(frozen=True, repr=False)
class Violation:
    """Two vertices whose means are tied although the graph tells them apart.

    Attributes
    ----------
    condition : {"finer", "equitable"}
        The condition that fails: that the means are finer than the vertex colors, or that they
        are equitable for every edge color.
    vertices : tuple
        The two vertices.
    edge_class : int or None
        For "equitable", the position in `edge_classes` of the color that tells them apart.
    reason : str
    """

    condition: Literal["finer", "equitable"]
    vertices: tuple[Hashable, Hashable]
    edge_class: int | None
    reason: str

    def __repr__(self) -> str:
        return self.reason


def violations(
    pattern: Pattern, labels: Labels, vertices: Sequence[Hashable]
) -> Iterator[Violation]:
    """Compare each vertex with the first of its class."""
    blocks, classes = labels.tolist(), grouped(range(pattern.p), labels.tolist())
    neighbors: list[Counter[tuple[int, int]]] = [Counter() for _ in blocks]
    for tail, head, color in zip(*(part.tolist() for part in pattern.arcs), strict=True):
        neighbors[tail][color, blocks[head]] += 1
    for first, other in ((members[0], other) for members in classes for other in members[1:]):
        a, b = pair = vertices[first], vertices[other]
        tied = f"{a} and {b} share a mean but"
        if pattern.vertex_colors[first] != pattern.vertex_colors[other]:
            yield Violation("finer", pair, None, f"{tied} have different vertex colors")
        ours, theirs = neighbors[first], neighbors[other]
        for color, block in sorted((ours - theirs) + (theirs - ours)):
            among = format_list([vertices[i] for i in classes[block]])
            reason = (
                f"{tied} have {ours[color, block]} and {theirs[color, block]} edges of color "
                f"E{color + 1} to {among}"
            )
            yield Violation("equitable", pair, color, reason)


def least_squares_is_mle(pattern: Pattern, labels: Labels) -> bool:
    if labels.max() + 1 == pattern.p:
        return True
    return next(violations(pattern, labels, range(pattern.p)), None) is None
