import itertools

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import bayeshd as bhd
from bayeshd.graphs import ColoredGraph, coloring_test, fit, mean_test, search
from tests.graphs import helpers
from tests.graphs.helpers import BUTTERFLY, FRETS, IRREGULAR, MARKS, SUBJECTS, correlated

PAIR = ColoredGraph([[0, 1]], [[(0, 1)]])
PLAIN = ColoredGraph.from_group(BUTTERFLY, [])
COMPLETE = ColoredGraph.from_networkx(nx.complete_graph(SUBJECTS))
RING = ColoredGraph([range(3)], [[(0, 1), (1, 2), (0, 2)]])
TWO_RINGS = ColoredGraph(
    [range(7)], [list(nx.disjoint_union(nx.cycle_graph(3), nx.cycle_graph(4)).edges)]
)


@helpers.reference("fits")
def test_reference_statistics(case):
    data, graph = getattr(bhd.datasets, case["data"])(), ColoredGraph(**case["graph"])
    if case["means"]:
        result = mean_test(data, graph, means=case["means"], kind=case["kind"], null="analytic")
        assert result.statistic == pytest.approx(case["statistic"], abs=1e-7)
        assert result.pvalue == pytest.approx(case["pvalue"], rel=1e-6)
    else:
        full = ColoredGraph.from_networkx(nx.complete_graph(data.variables))
        result = coloring_test(
            data, graph, full, kind=case["kind"].replace("rcop", "rcon"), null="analytic"
        )
        assert result.statistic == pytest.approx(case["deviance"], abs=1e-7)


def test_randomised_statistics_are_those_of_rearranged_data():
    x = correlated(4, 3)
    result = mean_test(x, RING, means=[[0, 1, 2]], n_resamples=50, rng=0)
    orders = list(itertools.permutations(range(3)))
    tables = np.array(
        [np.take_along_axis(x, np.array(o), 1) for o in itertools.product(orders, repeat=4)]
    )
    within = tables - tables.mean(axis=2, keepdims=True)
    left = ((within - within.mean(axis=1, keepdims=True)) ** 2).sum(axis=(1, 2))
    possible = 8 * np.log((within**2).sum(axis=(1, 2)) / left)
    assert result.statistic == pytest.approx(possible[0])
    assert np.abs(result.null_distribution[:, None] - possible).min(axis=1).max() < 1e-7
    assert result.null_distribution.mean() == pytest.approx(possible.mean(), rel=0.35)


def test_the_bootstrap_recovers_the_paired_t_test():
    x = correlated(6, 2) + np.array([0.9, 0])
    result = mean_test(
        x, ColoredGraph([[0], [1]], [[(0, 1)]]), means=[[0, 1]], n_resamples=4000, rng=0
    )
    assert result.calibration == "parametric bootstrap samples"
    assert result.pvalue == pytest.approx(stats.ttest_rel(*x.T).pvalue, abs=0.02)


def test_the_bootstrap_between_colorings_is_a_studentised_correlation_test():
    x = correlated(7, 2, seed=1)
    apart, linked = ColoredGraph([[1], [0]]), ColoredGraph([[0], [1]], [[(0, 1)]])
    result = coloring_test(x, apart, linked, n_resamples=4000, rng=0)
    null = np.random.default_rng(0).normal(size=(20_000, 7, 2))
    products = stats.zscore(np.concatenate([x[None], null]), axis=1).prod(axis=2)
    studentised = -np.log1p(-(products.mean(axis=1) ** 2)) / (products**2).mean(axis=1)
    assert result.pvalue == pytest.approx(np.mean(studentised[1:] > studentised[0]), abs=0.025)


@pytest.mark.parametrize("n", [150, 700])
def test_heavy_tails_are_not_taken_for_a_wrong_graph(n):
    rng, apart = np.random.default_rng(0), ColoredGraph([[0], [1], [2]])
    tables = rng.normal(size=(30, n, 3)) * rng.exponential(size=(30, n, 1))
    results = [
        coloring_test(x, ColoredGraph([range(3)]), apart, n_resamples=19, rng=0) for x in tables
    ]
    assert 0.35 < np.mean([result.pvalue for result in results]) < 0.7


def test_the_bootstrap_follows_each_graphs_own_vertex_order():
    truth = fit(bhd.datasets.marks(), IRREGULAR, kind="rcor")
    x = np.random.default_rng(0).multivariate_normal(truth.mean, truth.covariance, 3000)
    data = bhd.Samples(x, variables=truth.variables)
    result = coloring_test(data, IRREGULAR, COMPLETE, kind="rcor", n_resamples=400, rng=0)
    assert result.details["df"] == 8
    assert result.null_distribution.mean() == pytest.approx(8, abs=0.7)


@pytest.mark.parametrize(
    ("graph", "name"), [(RING, "group randomisations"), (TWO_RINGS, "random reflections")]
)
def test_the_level_with_as_few_as_six_rows(graph, name):
    p = len(graph.vertices)
    noise = np.random.default_rng(0).normal(size=(200, 6, p)) + 5
    results = [
        mean_test(x, graph, means=[range(p)], n_resamples=19, rng=i) for i, x in enumerate(noise)
    ]
    assert results[0].calibration == name
    assert 0.11 < np.mean([result.pvalue <= 0.2 for result in results]) < 0.28


def test_the_papers_conclusions_in_any_units_and_for_any_workers():
    table, options = bhd.datasets.marks().to_frame(), {"means": MARKS.vertex_classes, "rng": 0}
    result = mean_test(table, MARKS, n_resamples=3000, **options)
    assert 0.0005 < result.pvalue < 0.007
    for factor, n_jobs in ((1e6, 1), (1e-6, 2)):
        other = mean_test(table * factor, MARKS, n_resamples=3000, n_jobs=n_jobs, **options)
        np.testing.assert_allclose(other.null_distribution, result.null_distribution, atol=1e-8)
    frets = mean_test(
        bhd.datasets.frets(), FRETS, means=FRETS.vertex_classes, n_resamples=4000, rng=0
    )
    assert frets.pvalue == pytest.approx(0.244, abs=0.025)


@pytest.mark.parametrize(
    ("smaller", "larger", "message"),
    [
        (COMPLETE, PLAIN, "only the first has the edge"),
        (MARKS, IRREGULAR, "the second ties"),
        (MARKS, MARKS, "same model"),
    ],
)
def test_graphs_must_be_nested(smaller, larger, message):
    with pytest.raises(ValueError, match=message):
        coloring_test(bhd.datasets.marks(), smaller, larger)


def test_free_means_are_no_hypothesis():
    with pytest.raises(ValueError, match="nothing to test"):
        mean_test(correlated(9, 2), PAIR, means=[[0], [1]])


def test_adding_and_dropping_edges_both_end_at_the_butterfly_as_in_grc():
    marks, empty = bhd.datasets.marks(), ColoredGraph([[name] for name in SUBJECTS])
    assert search(marks, COMPLETE, moves="drop").graph == PLAIN
    assert search(marks, empty, moves="add").graph == PLAIN


@pytest.mark.parametrize("kind", ["rcon", "rcor"])
def test_the_search_recovers_a_coloring_by_all_four_moves(kind):
    truth = ColoredGraph([[0, 1, 2], [3]], [[(0, 1), (1, 2)], [(2, 3)]])
    covariance = np.linalg.inv(helpers.precision(truth, np.array([1, 2, 0.4, -0.3]), kind))
    z = np.random.default_rng(0).normal(size=(2000, 4))
    x = np.linalg.qr(z - z.mean(axis=0))[0] @ np.linalg.cholesky(2000 * covariance).T
    start = ColoredGraph([range(4)], [[(0, 1)], [(0, 3)]])
    result = search(x, start, kind=kind, n_candidates=2)
    assert result.graph == truth
    assert set(result.steps["move"]) == {"start", "add", "drop", "join", "split"}
    assert result.steps["bic"].iloc[-1] == pytest.approx(fit(x, truth, kind=kind).bic)
    assert search(x, start, kind=kind, n_candidates=2, n_jobs=2).steps.equals(result.steps)
    assert "max_steps=1" in repr(search(x, start, max_steps=1))
