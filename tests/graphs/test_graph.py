import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bayeshd.graphs import ColoredGraph
from bayeshd.graphs.structure.symmetry import automorphisms
from tests.graphs.helpers import (
    FRETS,
    IRREGULAR,
    MARKS,
    SONS,
    colored_graphs,
    partitions,
    precision,
)


def all_partitions(items):
    if not items:
        yield []
        return
    for rest in all_partitions(items[1:]):
        yield [[items[0]], *rest]
        for k in range(len(rest)):
            yield [*rest[:k], [items[0], *rest[k]], *rest[k + 1 :]]


def unordered(partition):
    return frozenset(map(frozenset, partition))


def one_color(network):
    return ColoredGraph([list(network)], [list(network.edges)])


@settings(max_examples=150)
@given(colored_graphs(), st.data(), st.sampled_from(["rcon", "rcor"]))
def test_the_theorem_agrees_with_stability_of_the_mean_space(graph, data, kind):
    p, rng = len(graph.vertices), np.random.default_rng(0)
    means = data.draw(
        partitions(range(p), p) | st.just(graph.vertex_classes) | st.just(graph.coarsest_means())
    )
    matrix = precision(graph, rng.uniform(0.1, 1, graph.n_colors), kind)
    design = np.array([[vertex in members for members in means] for vertex in range(p)], float)
    image = matrix @ design
    is_stable = np.allclose(design @ np.linalg.pinv(design) @ image, image, atol=1e-10)
    assert graph.least_squares_is_mle(means) == is_stable == (not graph.violations(means))


@given(colored_graphs())
def test_allocations_are_all_the_partitions_that_pass(graph):
    passing = [m for m in all_partitions(graph.vertices) if graph.least_squares_is_mle(m)]
    assert Counter(map(unordered, graph.allocations())) == Counter(map(unordered, passing))
    assert set(map(unordered, graph.allocations(2))) == {
        unordered(m) for m in passing if len(m) == 2
    }
    assert unordered(graph.coarsest_means()) == unordered(min(passing, key=len))


def test_the_papers_statements_about_frets():
    assert FRETS.allocations() == [[["l1", "l2"], ["b1", "b2"]], [["l1"], ["l2"], ["b1"], ["b2"]]]
    square = FRETS.violations([["l1", "b1"], ["l2", "b2"]])[0]
    assert (square.condition, square.vertices) == ("finer", ("l1", "b1"))
    lengths = [["l1", "l2"], ["b1"], ["b2"]]
    found = {(v.condition, v.vertices, v.edge_class) for v in FRETS.violations(lengths)}
    assert found == {("equitable", ("l1", "l2"), 0)}
    assert len(FRETS.coarsest_means(within=lengths)) == 4


def test_regularity():
    assert (MARKS.is_edge_regular(), MARKS.is_vertex_regular(), FRETS.is_rcop()) == (True,) * 3
    assert not any(
        [IRREGULAR.is_edge_regular(), IRREGULAR.is_vertex_regular(), IRREGULAR.is_rcop()]
    )
    # Regular, but no symmetry sends a triangle to a square.
    rings = one_color(nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(4)))
    assert (rings.is_vertex_regular(), rings.is_rcop()) == (True, False)
    unlike = ColoredGraph([["a"], ["b"]], [[("a", "b")]])
    assert (unlike.is_equitable([["a", "b"]]), unlike.least_squares_is_mle([["a", "b"]])) == (
        True,
        False,
    )


@pytest.mark.parametrize(
    ("network", "order"),
    [
        (nx.petersen_graph(), 120),
        (nx.frucht_graph(), 1),
        (nx.grid_2d_graph(4, 4, periodic=True), 384),
        (nx.complete_graph(20), math.factorial(20)),
    ],
)
def test_the_number_of_symmetries(network, order):
    pattern = one_color(network)._pattern
    assert automorphisms(pattern, pattern.vertex_colors).order == order


def test_random_symmetries_are_uniform():
    pattern = one_color(nx.hypercube_graph(3))._pattern
    drawn = automorphisms(pattern, pattern.vertex_colors).draw(np.random.default_rng(0), (9600,))
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 48
    assert 150 < counts.min() < counts.max() < 250


@given(colored_graphs())
def test_networkx_round_trip(graph):
    assert ColoredGraph.from_networkx(graph.to_networkx()) == graph


def test_groups_and_plain_networks():
    assert (
        ColoredGraph.from_group(FRETS.edges, [SONS])
        == FRETS
        != ColoredGraph.from_group(FRETS.edges, [])
    )
    assert ColoredGraph.from_networkx(nx.path_graph(4)).n_colors == 7
    assert ColoredGraph.from_group([], {0: 1, 1: 0}, vertices=range(3)).vertex_classes == [
        [0, 1],
        [2],
    ]


def test_the_drawing_labels_shared_classes_only():
    texts = Counter(text.get_text() for text in FRETS.plot().axes[0].texts)
    assert texts == {"E1": 2, "l1\nV1": 1, "l2\nV1": 1, "b1\nV2": 1, "b2\nV2": 1}
    assert ColoredGraph([["$"]])._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ColoredGraph([["a", "b"], ["b"]]), "overlap: 'b'"),
        (lambda: ColoredGraph(["ab", "c"]), "must be a list"),
        (lambda: ColoredGraph([["a"], []]), "Class 2 of vertex_classes is empty"),
        (lambda: ColoredGraph([["a"]], [[("a", "z")]]), "unknown vertex 'z'"),
        (lambda: ColoredGraph([["a"]], [[("a", "a")]]), "to itself"),
        (lambda: ColoredGraph([["a", "b"]], [("a", "b")]), "An edge"),
        (
            lambda: ColoredGraph([["a", "b"]], [[("a", "b")], [("b", "a")]]),
            r"\('b', 'a'\) is listed",
        ),
        (
            lambda: ColoredGraph.from_group(FRETS.edges, [{"l1": "l2", "l2": "l1"}]),
            r"edge \('l1', 'b1'\)",
        ),
        (lambda: ColoredGraph.from_group(FRETS.edges, [{"l1": "l2"}]), "not a permutation"),
        (lambda: ColoredGraph.from_networkx(nx.DiGraph([(0, 1)])), "undirected"),
        (lambda: FRETS.least_squares_is_mle([["l1", "l2"], ["b1"]]), "leaves out 'b2'"),
        (lambda: FRETS.least_squares_is_mle([["l1", "l2"], ["b1", "b2", "l1"]]), "'l1' more than"),
    ],
)
def test_bad_input_names_the_offender(call, message):
    with pytest.raises(ValueError, match=message):
        call()
