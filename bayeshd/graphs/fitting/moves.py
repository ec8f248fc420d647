"""The graphs that are one step from a fitted one, the most promising first."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayeshd.display.numbers import format_list
from bayeshd.graphs.fitting.fit_result import GraphFit
from bayeshd.graphs.structure.graph import ColoredGraph
from bayeshd.graphs.structure.partitions import Array, Labels, class_averages


@dataclass(frozen=True, eq=False)
class Move:
    """`build` makes the move's description and its graph, which few moves ever need.

    A move either `frees` the entry of two vertices, or `ties` two colors, or one color to zero.
    """

    build: Callable[[], tuple[str, ColoredGraph]]
    frees: tuple[int, int] | None = None
    ties: tuple[int, ...] = ()


def add(fit: GraphFit, count: int) -> Iterator[Move]:
    """An edge with a color of its own, by the size of its score."""

    def build(i: int, j: int) -> tuple[str, ColoredGraph]:
        graph, names = fit.graph, fit.graph.vertices
        edges = [*graph.edge_classes, [(names[i], names[j])]]
        return f"{names[i]}-{names[j]}", ColoredGraph(graph.vertex_classes, edges)

    absent = np.triu(fit._family.pattern.matrices(np.ones_like(fit._entries))[0] == 0)
    rows, columns = np.nonzero(absent)
    for k in _smallest(-np.abs(_scores(fit)[rows, columns]), count):
        yield Move(partial(build, rows[k], columns[k]), frees=(rows[k], columns[k]))


def drop(fit: GraphFit, count: int) -> Iterator[Move]:
    """An edge class, by its Wald statistic."""

    def build(color: int) -> tuple[str, ColoredGraph]:
        return _text(_classes(fit)[color], True), _replaced(fit, {color: []})

    first = fit._family.pattern.n_vertex_colors
    for color in first + _smallest(np.abs(fit._estimates[0] / fit.standard_errors)[first:], count):
        yield Move(partial(build, color), ties=(color,))


def join(fit: GraphFit, count: int) -> Iterator[Move]:
    """Two vertex or two edge classes, by the Wald statistic of their difference."""

    def build(i: int, j: int) -> tuple[str, ColoredGraph]:
        classes, are_edges = _classes(fit), i >= fit._family.pattern.n_vertex_colors
        joined = _replaced(fit, {i: [classes[i] + classes[j]], j: []})
        return f"{_text(classes[i], are_edges)} with {_text(classes[j], are_edges)}", joined

    both = zip(fit._differences("vertex"), fit._differences("edge"), strict=True)
    first, second, differences, errors = map(np.concatenate, both)
    for k in _smallest(np.abs(differences / errors), count):
        yield Move(partial(build, first[k], second[k]), ties=(first[k], second[k]))


def split(fit: GraphFit, count: int) -> Iterator[Move]:
    """One member from its class, by how far its score is from the class's."""
    pattern = fit._family.pattern
    places = np.arange(len(pattern.colors)) - pattern.firsts[pattern.colors]

    def build(k: int) -> tuple[str, ColoredGraph]:
        color, place, is_edge = pattern.colors[k], places[k], k >= pattern.p
        members = _classes(fit)[color]
        rest = members[:place] + members[place + 1 :]
        words = f"{_text([members[place]], is_edge)} from {_text(rest, is_edge)}"
        return words, _replaced(fit, {color: [rest, [members[place]]]})

    scores = pattern.entries(_scores(fit))[None]
    gaps = np.abs(scores - class_averages(scores, pattern.colors))[0]
    movable = np.flatnonzero((pattern.sizes[pattern.colors] > 2) | (places == 1))
    for k in movable[_smallest(-gaps[movable], count)]:
        yield Move(partial(build, k), frees=(pattern.rows[k], pattern.columns[k]))


MOVES: dict[str, Callable[[GraphFit, int], Iterator[Move]]] = {
    "add": add,
    "drop": drop,
    "join": join,
    "split": split,
}


def _smallest(values: Array, count: int) -> Labels:
    """The start of a stable sort, without the cost of the rest."""
    cut = np.partition(values, count)[count] if len(values) > count else np.inf
    near = np.flatnonzero(~(values > cut))
    return near[np.argsort(values[near], kind="stable")[:count]]


def _scores(fit: GraphFit) -> Array:
    """Each observed less fitted covariance, on the scale of partial covariances."""
    gap = fit._moments.mean - fit._centre
    precision = fit._family.pattern.matrices(fit._entries)[0]
    misfit = fit._moments.covariance + np.outer(gap, gap) - fit._covariances[0]
    roots = np.sqrt(precision.diagonal())
    return precision @ misfit @ precision / np.outer(roots, roots)


def _classes(fit: GraphFit) -> list[list[Any]]:
    return [*fit.graph.vertex_classes, *fit.graph.edge_classes]


def _replaced(fit: GraphFit, changes: dict[int, list[list[Any]]]) -> ColoredGraph:
    parts = [changes.get(color, [members]) for color, members in enumerate(_classes(fit))]
    count = fit._family.pattern.n_vertex_colors
    vertices, edges = (
        [c for part in side for c in part] for side in (parts[:count], parts[count:])
    )
    return ColoredGraph(vertices, edges)


def _text(members: list[Any], are_edges: bool) -> str:
    words = [f"{m[0]}-{m[1]}" if are_edges else str(m) for m in members]
    return words[0] if len(words) == 1 else f"({format_list(words, 3)})"
