"""List the partitions that satisfy the theorem."""

from collections import Counter
from collections.abc import Iterator

from bayeshd.graphs.structure.partitions import Labels, renumber
from bayeshd.graphs.structure.pattern import Pattern
from bayeshd.graphs.structure.symmetry import refine

MOST_STEPS = 1_000_000
MOST_ALLOCATIONS = 50_000


def allocations(pattern: Pattern, n_blocks: int | None) -> list[Labels]:
    """Every equitable partition finer than the vertex colors, fewest classes first."""
    search = _Search(pattern, n_blocks)
    found, stack = [], [search.place(0)]
    while stack:
        if not next(stack[-1], False):
            stack.pop()
        elif len(stack) < pattern.p:
            stack.append(search.place(len(stack)))
        elif n_blocks in (None, len(search.block_cells)):
            found.append(renumber(search.blocks))
        if search.steps > MOST_STEPS or len(found) > MOST_ALLOCATIONS:
            raise ValueError(
                f"This graph has too many allocations to list ({len(found):,} found in "
                f"{search.steps:,} steps). Ask for a small n_treatments, or check your own "
                "candidates with least_squares_is_mle."
            )
    return sorted(found, key=lambda labels: (labels.max(), labels.tolist()))


class _Search:
    """Backtracking over the vertices.

    In an equitable partition all vertices of a block have the same number of edges of each color
    to each block. So the largest counts seen so far in a block must fit within its degree.
    """

    def __init__(self, pattern: Pattern, n_blocks: int | None) -> None:
        self.cells = renumber(refine(pattern, pattern.vertex_colors).tolist()).tolist()
        self.n_blocks, self.steps = n_blocks, 0
        self.neighbors: list[list[tuple[int, int]]] = [[] for _ in self.cells]
        for tail, head, color in zip(*(part.tolist() for part in pattern.arcs), strict=True):
            self.neighbors[tail].append((head, color))
        self.degrees = [Counter(color for _, color in arcs) for arcs in self.neighbors]
        self.order = self._tight_order()
        self.blocks = [-1] * pattern.p
        self.block_cells: list[int] = []
        self.counts: dict[tuple[object, ...], int] = {}

    def _tight_order(self) -> list[int]:
        """Next comes the vertex with most placed neighbors, so that dead ends show early."""
        waiting, order = dict.fromkeys(range(len(self.cells)), 0), []
        while waiting:
            order.append(max(waiting, key=waiting.__getitem__))
            del waiting[order[-1]]
            for head, _ in self.neighbors[order[-1]]:
                if head in waiting:
                    waiting[head] += 1
        return order

    def place(self, depth: int) -> Iterator[bool]:
        """Try each block for one vertex, pausing at those that fit."""
        vertex, used = self.order[depth], len(self.block_cells)
        cell = self.cells[vertex]
        options = [block for block, other in enumerate(self.block_cells) if other == cell]
        if self.n_blocks is not None and self.n_blocks - used >= len(self.order) - depth:
            options = []
        if self.n_blocks is None or used < self.n_blocks:
            options.append(used)
        for block in options:
            self.steps += 1
            self.block_cells[used:] = [cell] * (block == used)
            self.blocks[vertex] = block
            raised: list[tuple[object, ...]] = []
            if all(
                self._count(vertex, color, head, raised)
                and self._count(head, color, vertex, raised)
                for head, color in self.neighbors[vertex]
                if self.blocks[head] >= 0
            ):
                yield True
            for key in raised:
                self.counts[key] -= 1
        self.blocks[vertex] = -1
        del self.block_cells[used:]

    def _count(self, tail: int, color: int, head: int, raised: list[tuple[object, ...]]) -> bool:
        def add(*key: object) -> int:
            raised.append(key)
            self.counts[key] = self.counts.get(key, 0) + 1
            return self.counts[key]

        own, other = self.blocks[tail], self.blocks[head]
        if add("seen", tail, color, other) <= self.counts.get(("most", own, color, other), 0):
            return True
        add("most", own, color, other)
        return add("needed", own, color) <= self.degrees[tail][color]
