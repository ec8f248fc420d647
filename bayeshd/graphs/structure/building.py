"""Read color classes from lists, from a permutation group and from networkx."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeshd.graphs.structure.partitions import Labels, grouped, listed, locate
from bayeshd.graphs.structure.symmetry import edge_images, orbits

if TYPE_CHECKING:
    import networkx as nx

type Edge = tuple[Hashable, Hashable]
type Classes = tuple[list[list[Hashable]], list[list[Edge]]]


def number_vertices(vertices: Iterable[Hashable]) -> dict[str, int]:
    position: dict[str, int] = {}
    for i, vertex in enumerate(vertices):
        if position.setdefault(str(vertex), i) != i:
            raise ValueError(
                f"The vertex classes overlap: {vertex!r} is listed more than once. Put each "
                "vertex in exactly one class."
            )
    if not position:
        raise ValueError("A graph needs at least one vertex, but vertex_classes is empty.")
    return position


def as_edge(edge: Any) -> Edge:
    if type(edge) is not tuple:
        edge = tuple(listed(edge, "An edge, inside a list of one color's edges,", "('a', 'b')"))
    if len(edge) != 2:
        raise ValueError(f"An edge joins two vertices, but {edge!r} has {len(edge)}.")
    return edge


def number_edges(edges: Iterable[Edge], position: Mapping[str, int]) -> Labels:
    """The two ends of each edge, the lower number first."""
    ends: dict[tuple[int, int], None] = {}
    for a, b in edges:
        i, j = position.get(str(a), -1), position.get(str(b), -1)
        if i < 0 or j < 0:
            locate(a if i < 0 else b, position, f"The edge {(a, b)!r}")
        if i == j:
            raise ValueError(f"The edge {(a, b)!r} joins a vertex to itself. Remove it.")
        if (pair := (i, j) if i < j else (j, i)) in ends:
            raise ValueError(
                f"The edge {(a, b)!r} is listed more than once. Put each edge in exactly one class."
            )
        ends[pair] = None
    return np.array(list(ends), dtype=np.intp).reshape(-1, 2)


def as_permutation(generator: Any, position: Mapping[str, int]) -> Labels:
    """A dict of moves as an array of images. Vertices that it leaves out stay put."""
    if not isinstance(generator, Mapping):
        raise ValueError(
            f"A generator must be a dict such as {{'a': 'b', 'b': 'a'}}, not {generator!r}."
        )
    role, images = f"The generator {generator!r}", np.arange(len(position))
    for source, image in generator.items():
        images[locate(source, position, role)] = locate(image, position, role)
    if (hits := np.bincount(images, minlength=len(images))).min() == 0:
        raise ValueError(
            f"{role} is not a permutation: it sends no vertex to {list(position)[hits.argmin()]!r}."
            " Write every move of each cycle, as in {'a': 'b', 'b': 'a'}."
        )
    return images


def group_classes(edges: Any, generators: Sequence[Any], vertices: Any) -> Classes:
    """The orbits of the vertices and of the edges."""
    if hasattr(edges, "nodes"):
        _check_simple(edges)
        edges, vertices = edges.edges, edges.nodes if vertices is None else vertices
    pairs = [as_edge(edge) for edge in edges]
    if vertices is None:
        vertices = dict.fromkeys(vertex for pair in pairs for vertex in pair)
    if not (names := list(vertices)):
        raise ValueError("A graph without edges needs its vertices: pass vertices=[...].")
    position = number_vertices(names)
    ends = number_edges(pairs, position)
    permutations = [as_permutation(generator, position) for generator in generators]
    moves = [edge_images(ends, permutation) for permutation in permutations]
    for generator, permutation, images in zip(generators, permutations, moves, strict=True):
        for lost in np.flatnonzero(images < 0)[:1]:
            edge, image = (
                tuple(names[i] for i in e) for e in (ends[lost], permutation[ends[lost]])
            )
            raise ValueError(
                f"The generator {generator!r} is not an automorphism: it sends the edge {edge!r} "
                f"to {image!r}, which is not an edge. Add that edge, or change the generator."
            )
    return (
        grouped(names, orbits(permutations, len(names)).tolist()),
        grouped(pairs, orbits(moves, len(pairs)).tolist()),
    )


def networkx_classes(graph: "nx.Graph", color: str) -> Classes:
    """Classes from an attribute. A vertex or an edge without it has a class of its own."""
    _check_simple(graph)

    def classes(view: Any) -> list[list[Any]]:
        values = (view[item].get(color) for item in view)
        keys = (tuple(v) if isinstance(v, list | np.ndarray) else v for v in values)
        return grouped(view, (object() if key is None else key for key in keys))

    return classes(graph.nodes), classes(graph.edges)


def _check_simple(graph: Any) -> None:
    if not hasattr(graph, "is_directed"):
        raise ValueError(f"Expected a networkx.Graph, not {type(graph).__name__}.")
    if graph.is_directed() or graph.is_multigraph():
        raise ValueError(
            f"These models take an undirected graph without parallel edges, not a "
            f"{type(graph).__name__}. Convert it with networkx.Graph(graph)."
        )
