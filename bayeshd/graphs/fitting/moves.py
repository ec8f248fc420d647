"""The graphs that are one step from a fitted one, the most promising first."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from bayeshd.display.numbers import format_list
from bayeshd.graphs.fitting.fit_result import GraphFit
from bayeshd.graphs.structure.graph import ColoredGraph
from bayeshd.graphs.structure.partitions import Array, class_averages

type Move = tuple[str, ColoredGraph]


def add(fit: GraphFit) -> Iterator[Move]:
    """An edge with a color of its own, by the size of its score."""
    graph, names = fit.graph, fit.graph.vertices
    absent = np.triu(fit._family.pattern.matrices(np.ones_like(fit._entries))[0] == 0)
    rows, columns = np.nonzero(absent)
    for k in np.argsort(-np.abs(_scores(fit)[rows, columns]), kind="stable"):
        a, b = names[rows[k]], names[columns[k]]
        yield f"{a}-{b}", ColoredGraph(graph.vertex_classes, [*graph.edge_classes, [(a, b)]])


def drop(fit: GraphFit) -> Iterator[Move]:
    """An edge class, by its Wald statistic."""
    vertices, edges = fit.graph.vertex_classes, fit.graph.edge_classes
    wald = np.abs(fit._estimates[0] / fit.standard_errors)[len(vertices) :]
    for k in np.argsort(wald, kind="stable"):
        yield _text(edges[k], True), ColoredGraph(vertices, edges[:k] + edges[k + 1 :])


def join(fit: GraphFit) -> Iterator[Move]:
    """Two vertex or two edge classes, by the Wald statistic of their difference."""
    classes, count = _classes(fit), fit._family.pattern.n_vertex_colors
    both = zip(fit._differences("vertex"), fit._differences("edge"), strict=True)
    first, second, differences, errors = map(np.concatenate, both)
    for k in np.argsort(np.abs(differences / errors), kind="stable"):
        i, j = first[k], second[k]
        joined = _replaced(fit, {i: [classes[i] + classes[j]], j: []})
        yield f"{_text(classes[i], i >= count)} with {_text(classes[j], i >= count)}", joined


def split(fit: GraphFit) -> Iterator[Move]:
    """One member from its class, by how far its score is from the class's."""
    classes, pattern = _classes(fit), fit._family.pattern
    scores = pattern.entries(_scores(fit))[None]
    gaps = np.abs(scores - class_averages(scores, pattern.colors))[0]
    for k in np.argsort(-gaps, kind="stable"):
        color = pattern.colors[k]
        members, place = classes[color], k - pattern.firsts[color]
        if len(members) > 2 or place == 1:
            rest, is_edge = members[:place] + members[place + 1 :], k >= pattern.p
            words = f"{_text([members[place]], is_edge)} from {_text(rest, is_edge)}"
            yield words, _replaced(fit, {color: [rest, [members[place]]]})


MOVES: dict[str, Callable[[GraphFit], Iterator[Move]]] = {
    "add": add,
    "drop": drop,
    "join": join,
    "split": split,
}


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
