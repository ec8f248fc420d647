"""Transformations of single rows that leave their law unchanged when the means are as claimed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayeshd.graphs.structure.graph import ColoredGraph
from bayeshd.graphs.structure.partitions import Array, Labels, class_averages, renumber
from bayeshd.graphs.structure.symmetry import Group, automorphisms, generated_group, orbits

MOST_MOVED_CELLS = 500_000


class Rearrangement(NamedTuple):
    """`means(rng, size)` gives the mean residual of `size` rearranged samples."""

    means: Callable[[np.random.Generator, int], Array]
    name: str
    assumption: str


def rearrangement(graph: ColoredGraph, blocks: Labels, residuals: Array) -> Rearrangement:
    """For a partition that satisfies the theorem.

    Symmetries of the graph are used if their orbits are the classes of means. Otherwise each row
    is reflected through its class averages: K commutes with that averaging, by the theorem, so the
    reflection preserves every normal law of the null hypothesis.
    """
    n, group = len(residuals), _group_with_orbits(graph, blocks)
    if group is not None and (
        group.order == 2 or len(group.factors) * residuals.size <= MOST_MOVED_CELLS
    ):
        rows = np.arange(n)[:, None]
        return Rearrangement(
            lambda rng, size: residuals[rows, group.draw(rng, (size, n))].mean(axis=1),
            "group randomisations",
            "under H0 a row's whole distribution, normal or not, is unchanged by the "
            f"{group.order:,} symmetries of the graph that permute variables with equal means",
        )
    within = residuals - class_averages(residuals, blocks)
    return Rearrangement(
        lambda rng, size: rng.choice([-1.0, 1.0], (size, n)) @ within / n,
        "random reflections",
        "under H0 a row's distribution is unchanged by reflection through its class averages, "
        "as in the normal model",
    )


def _group_with_orbits(graph: ColoredGraph, blocks: Labels) -> Group | None:
    def fits(generators: list[Labels]) -> bool:
        return np.array_equal(orbits(generators, len(blocks)), renumber(blocks.tolist()))

    given = graph._generators
    if given is not None and fits(given) and (group := generated_group(given, len(blocks))):
        return group
    group = automorphisms(graph._pattern, blocks)
    return group if group is not None and fits(list(group.generators)) else None
