"""Equitable refinement, and the permutations that preserve a coloring."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.graphs.structure.partitions import Labels, renumber
from bayeshd.graphs.structure.pattern import Pattern

type Codes = NDArray[np.uint64]

MOST_SEARCH_STEPS = 3000
MOST_GROUP_CELLS = 2**22


def _scramble(codes: Codes) -> Codes:
    codes = (codes + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    codes = (codes ^ (codes >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return codes ^ (codes >> np.uint64(29))


def refine(pattern: Pattern, labels: Labels | Codes) -> Codes:
    """The coarsest equitable partition that is finer than `labels`.

    A vertex's code is a hash of its own and its neighbors' codes. It does not depend on how the
    vertices are numbered, so the codes of two refinements can be compared.
    """
    tails, heads, colors = pattern.arcs
    salts, codes = _scramble(colors.astype(np.uint64)), labels.astype(np.uint64)
    before, after = 0, len(np.unique(codes))
    while after > before:
        own = _scramble(_scramble(codes))
        codes = own.copy()
        np.add.at(codes, tails, _scramble(own[heads] + salts))
        before, after = after, len(np.unique(codes))
    return codes


def orbits(permutations: Sequence[Labels], size: int) -> Labels:
    """The orbit of each of `size` points under the group that the permutations generate."""
    from scipy.sparse.csgraph import connected_components

    images = np.concatenate([np.arange(size), *permutations])
    points = np.tile(np.arange(size), len(permutations) + 1)
    links = sparse.coo_array((np.ones(len(images)), (points, images)), shape=(size, size))
    return renumber(connected_components(links, directed=False)[1].tolist())


def edge_images(ends: Labels, permutation: Labels) -> Labels:
    """The edge that each edge is sent to, or -1 where its image is not an edge."""
    radix = np.array([len(permutation), 1])
    keys, moved = np.sort(ends, axis=1) @ radix, np.sort(permutation[ends], axis=1) @ radix
    order = np.argsort(keys)
    found = order[np.minimum(np.searchsorted(keys, moved, sorter=order), len(keys) - 1)]
    return np.where(keys[found] == moved, found, -1)


@dataclass(frozen=True)
class Group:
    """Permutations. Each is, in exactly one way, a product of one row from each factor."""

    generators: Sequence[Labels]
    factors: Sequence[Labels]

    @property
    def order(self) -> int:
        return math.prod(map(len, self.factors))

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Labels:
        """Uniformly random elements."""
        chosen = (factor[rng.integers(len(factor), size=shape)] for factor in self.factors)
        product = next(chosen)
        for element in chosen:
            product = np.take_along_axis(product, element, axis=-1)
        return product


def generated_group(generators: Sequence[Labels], p: int) -> Group | None:
    """The group listed in full, or None if it is too large for that."""
    elements = [np.arange(p)]
    seen = {elements[0].tobytes()}
    for element in elements:
        for product in (generator[element] for generator in generators):
            if product.tobytes() not in seen:
                seen.add(product.tobytes())
                elements.append(product)
        if len(elements) > min(5040, MOST_GROUP_CELLS // p):
            return None
    return Group(generators, [np.array(elements)])


def automorphisms(pattern: Pattern, labels: Labels) -> Group | None:
    """All permutations that keep `labels` and the edge colors; None if they are too many to find.

    Vertices are pinned one at a time until refinement tells all apart. Going back up that chain,
    each pinned vertex is sent to every place that it can reach while the earlier ones stay put.
    """
    search, chain, codes = _Search(pattern, labels), [], refine(pattern, labels)
    while len(cell := _open_cell(codes)):
        chain.append((codes, cell))
        if pattern.p * sum(len(cell) for _, cell in chain) > MOST_GROUP_CELLS or chain[500:]:
            return None
        codes = search.pin(codes, cell[0])
    generators: list[Labels] = []
    factors = []
    for codes, cell in reversed(chain):
        movers, pinned = {int(cell[0]): np.arange(pattern.p)}, search.pin(codes, cell[0])
        for target in cell.tolist():
            if target not in movers:
                found = search.match(pinned, search.pin(codes, target))
                if search.steps > MOST_SEARCH_STEPS:
                    return None
                if found is not None:
                    generators.append(found)
                    _close_orbit(movers, generators)
        factors.append(np.array(list(movers.values())))
    moving = [factor for factor in reversed(factors) if len(factor) > 1]
    return Group(generators, moving or [np.arange(pattern.p)[None]])


def _open_cell(codes: Codes) -> Labels:
    """The vertices of the first class that has several."""
    values, counts = np.unique(codes, return_counts=True)
    return np.flatnonzero(np.isin(codes, values[counts > 1][:1]))


def _close_orbit(movers: dict[int, Labels], generators: Sequence[Labels]) -> None:
    points = list(movers)
    for point in points:
        for generator in generators:
            if (image := int(generator[point])) not in movers:
                movers[image] = generator[movers[point]]
                points.append(image)


@dataclass
class _Search:
    pattern: Pattern
    labels: Labels
    steps: int = 0

    def pin(self, codes: Codes, vertex: int) -> Codes:
        self.steps += 1
        marked = codes.copy()
        marked[vertex] = 0
        return refine(self.pattern, marked)

    def match(self, source: Codes, target: Codes) -> Labels | None:
        """An automorphism that turns one refinement into the other."""
        if self.steps > MOST_SEARCH_STEPS or (np.sort(source) != np.sort(target)).any():
            return None
        guess = np.empty(len(source), dtype=np.intp)
        guess[np.argsort(source, kind="stable")] = np.argsort(target, kind="stable")
        images, colors = edge_images(self.pattern.ends, guess), self.pattern.edge_colors
        keeps_edges = (images >= 0).all() and (colors[images] == colors).all()
        if keeps_edges and (self.labels[guess] == self.labels).all():
            return guess
        for vertex in _open_cell(source)[:1]:
            pinned = self.pin(source, vertex)
            for image in np.flatnonzero(target == source[vertex]).tolist():
                if (found := self.match(pinned, self.pin(target, image))) is not None:
                    return found
        return None
