"""Draw a colored graph so that it also reads in black and white."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from bayeshd.display.plots import COLORS, LINE_STYLES, literal
from bayeshd.graphs.structure.partitions import Array

if TYPE_CHECKING:
    from bayeshd.graphs.structure.graph import ColoredGraph

PALETTE = COLORS[:6]
MOST_FOR_STRESS_LAYOUT = 300


def size_for(graph: "ColoredGraph") -> tuple[float, float]:
    side = min(14.0, 1.0 + 1.05 * math.sqrt(graph._pattern.p))
    return 1.3 * side, side


def draw(axes: Axes, graph: "ColoredGraph", positions: Mapping[Any, Any] | None = None) -> None:
    pattern, names = graph._pattern, list(graph._classes())
    places = _places(graph, positions)
    size = 9 if pattern.p <= 12 else 7 if pattern.p <= 60 else 5
    shared = pattern.sizes > 1
    inks = [PALETTE[i % len(PALETTE)] if s else "black" for i, s in enumerate(shared)]
    text: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": size}
    for color in range(pattern.n_vertex_colors, pattern.n_colors):
        rank = color - pattern.n_vertex_colors
        segments = places[pattern.ends[pattern.edge_colors == rank]]
        style = LINE_STYLES[rank % len(LINE_STYLES)] if shared[color] else "-"
        width = 2.0 if shared[color] else 0.9
        axes.add_collection(
            LineCollection(list(segments), colors=inks[color], linestyles=style, linewidths=width)
        )
        # Off the middle, where diagonals cross.
        for x, y in 0.56 * segments[:, 0] + 0.44 * segments[:, 1] if shared[color] else ():
            axes.text(x, y, names[color], bbox={"fc": "white", "ec": "none", "pad": 1}, **text)
    for vertex, color, (x, y) in zip(graph.vertices, pattern.vertex_colors, places, strict=True):
        label = literal(vertex) + (f"\n{names[color]}" if shared[color] else "")
        box = {"boxstyle": "round", "fc": "white", "ec": inks[color], "lw": 0.9 + shared[color]}
        axes.text(x, y, label, bbox=box, zorder=4, **text)
    axes.update_datalim(places)
    axes.margins(0.15 if pattern.p <= 12 else 0.06)
    axes.autoscale_view()
    axes.set_axis_off()


def _places(graph: "ColoredGraph", positions: Mapping[Any, Any] | None) -> Array:
    if positions is not None:
        if missing := [vertex for vertex in graph.vertices if vertex not in positions]:
            raise ValueError(f"positions has no (x, y) for the vertex {missing[0]!r}.")
        return np.array([positions[vertex] for vertex in graph.vertices], dtype=float)
    network = graph.to_networkx()
    if len(network) > MOST_FOR_STRESS_LAYOUT:
        layout = nx.spring_layout(network, seed=0)
    else:
        steps = dict(nx.shortest_path_length(network))
        apart = 1 + max(max(row.values()) for row in steps.values())
        distances = {a: {b: steps[a].get(b, apart) for b in network} for a in network}
        starts = (nx.spring_layout(network, seed=seed) for seed in range(4))
        layouts = (nx.kamada_kawai_layout(network, distances, start) for start in starts)
        layout = min(layouts, key=lambda places: _stress(places, distances))
    places = np.array([layout[vertex] for vertex in graph.vertices])
    return _upright(places - places.mean(axis=0), graph._pattern.ends)


def _stress(places: Mapping[Any, Array], distances: Mapping[Any, Mapping[Any, int]]) -> float:
    """How unevenly the drawn distances stretch those along the graph."""
    points = np.array([places[vertex] for vertex in distances])
    wanted = np.array([list(row.values()) for row in distances.values()])
    stretch = np.linalg.norm(points[:, None] - points, axis=2)[wanted > 0] / wanted[wanted > 0]
    return float(stretch.std() / stretch.mean()) if stretch.size else 0.0


def _upright(places: Array, ends: np.ndarray) -> Array:
    """Turn the layout so that its edges are as level or as plumb as they can be, and it is wide."""
    points = places[:, 0] + 1j * places[:, 1]
    angles = np.angle(points[ends[:, 0]] - points[ends[:, 1]])
    points = points * np.exp(-1j * np.angle(np.exp(4j * angles).sum()) / 4)
    spread = np.mean(points**2)
    if abs(spread) > 0.2 * np.mean(abs(points) ** 2):
        points = points * np.exp(-1j * np.angle(spread) / 2)
    return np.column_stack([points.real, points.imag]).round(3)
