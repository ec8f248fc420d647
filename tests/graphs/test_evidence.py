import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import bayeshd as bhd
from bayeshd.graphs import ColoredGraph, mean_bayes_factor
from bayeshd.graphs.evidence import annealing
from bayeshd.graphs.evidence.determinants import LogDeterminants
from bayeshd.graphs.evidence.prior import GWishart
from bayeshd.graphs.fitting.families import family_for
from bayeshd.graphs.fitting.moments import moments_of
from tests.graphs import helpers
from tests.graphs.helpers import BUTTERFLY, FRETS, IRREGULAR, MARKS, correlated

SQUARE = ColoredGraph.from_networkx(nx.cycle_graph(4))


def prior_for(x, graph, kind="rcon", variance=None):
    moments = moments_of(x, graph, "test")
    return GWishart.of(moments, graph, family_for(graph, kind), 3, variance), moments


@helpers.reference("evidence")
def test_closed_forms_match_gips(case):
    data, graph = getattr(bhd.datasets, case["data"])(), ColoredGraph(**case["graph"])
    for delta, variance, expected in case["priors"]:
        row = bhd.rank_colorings(data, [graph], delta=delta, prior_variance=variance).table.iloc[0]
        assert (row["log_marginal_likelihood"], row["error"]) == pytest.approx(
            (expected, 0), abs=1e-7
        )


def test_sparse_determinants():
    pattern = ColoredGraph.from_networkx(nx.grid_2d_graph(3, 4))._pattern
    entries = np.random.default_rng(0).uniform(-0.55, 0.55, (70, len(pattern.rows)))
    entries[:, :12] = 1
    values = np.linalg.eigvalsh(pattern.matrices(entries))
    expected = np.where(values[:, 0] > 0, np.log(np.abs(values)).sum(axis=1), -np.inf)
    assert 5 < np.isfinite(expected).sum() < 65
    np.testing.assert_allclose(LogDeterminants(pattern)(entries), expected)


QUATERNIONS = [dict(enumerate([1, 2, 3, 0, 5, 6, 7, 4])), dict(enumerate([4, 7, 6, 5, 2, 1, 0, 3]))]
QUATERNIONS = [g | {i + 8: j + 8 for i, j in g.items()} for g in QUATERNIONS]


@pytest.mark.parametrize(
    "graph",
    [
        ColoredGraph.from_networkx(nx.wheel_graph(4)),
        ColoredGraph.from_group(nx.complete_graph(6), [{0: 1, 1: 2, 2: 0, 3: 4, 4: 5, 5: 3}]),
        ColoredGraph.from_group(nx.complete_graph(16), QUATERNIONS),
        pytest.param(ColoredGraph.from_networkx(nx.path_graph(50)), marks=pytest.mark.slow),
    ],
    ids=["real", "complex", "quaternion", "99 parameters"],
)
def test_annealing_matches_the_closed_forms(graph):
    p, rng = len(graph.vertices), np.random.default_rng(0)
    prior, moments = prior_for(correlated(15, p) * np.linspace(1, 3, p), graph)
    posterior = prior.contrasts(moments)[0]
    for (value, error), truth in (
        (prior.annealed_constant(rng), prior.exact_constant()),
        (posterior.annealed(rng), posterior.exact()),
    ):
        assert abs(value - truth) < 3.5 * error < (0.05 if graph.n_colors <= 15 else 0.3)


def test_annealing_follows_the_ridge_of_nearly_collinear_data():
    x = correlated(400, 4) + 100 * np.random.default_rng(1).normal(size=(400, 1))
    prior, moments = prior_for(x, ColoredGraph.from_networkx(nx.complete_graph(4)), variance=1)
    posterior = prior.contrasts(moments)[0]
    assert posterior.annealed(np.random.default_rng(0))[0] == pytest.approx(
        posterior.exact(), abs=0.04
    )


@pytest.mark.parametrize("kind", ["rcon", "rcor"])
def test_an_irregular_priors_constant_and_draws_against_plain_monte_carlo(kind):
    graph, rng = ColoredGraph([[0], [1], [2]], [[(0, 1), (1, 2)]]), np.random.default_rng(0)
    variances = np.array([1.0, 2.0, 6.0])
    prior = prior_for(correlated(5, 3), graph, kind, variances)[0]
    proposal = stats.gamma(2, scale=2 / variances)
    k, u = proposal.rvs((200_000, 3), rng), rng.uniform(-1, 1, 200_000)
    g = (k[:, 0] * k[:, 1] ** 2 * k[:, 2]) ** 0.25
    squares = 2 * u**2 if kind == "rcor" else (u * g) ** 2 / k[:, 1] * (1 / k[:, 0] + 1 / k[:, 2])
    weights = 2 * g * np.sqrt(k.prod(axis=1) * np.maximum(1 - squares, 0))
    weights *= np.exp(-k @ variances / 2 - proposal.logpdf(k).sum(axis=1))
    assert prior.log_constant(rng)[0] == pytest.approx(np.log(weights.mean()), abs=0.03)
    expected = np.average(np.column_stack([k, np.abs(u * g)]), axis=0, weights=weights)
    draws = np.abs([prior.draw(rng) for _ in range(1500)])
    np.testing.assert_allclose(draws.mean(axis=0), expected, rtol=0.08)


def test_a_cycle_has_no_closed_form_and_a_spent_budget_is_refused(monkeypatch):
    assert prior_for(correlated(9, 4), SQUARE)[0].exact_constant() is None
    monkeypatch.setattr(annealing, "BUDGET", 1e6)
    with pytest.raises(ValueError, match="did not converge"):
        bhd.rank_colorings(correlated(9, 4), [SQUARE])


def test_the_bayes_factor_of_a_pair_is_a_bayesian_t_test():
    x, n = correlated(12, 2) + np.array([1.0, 0]), 12
    result = mean_bayes_factor(
        x, ColoredGraph([[0, 1]], [[(0, 1)]]), means=[[0, 1]], prior_variance=2
    )
    d = (x[:, 0] - x[:, 1]) / 2**0.5

    def marginal(r):
        return stats.multivariate_t(shape=(np.eye(n) + r**2) * 2 / 3, df=3).logpdf(d)

    expected = [marginal(r) - marginal(0) for r in result.sensitivity.values]
    np.testing.assert_allclose(result.sensitivity.curves["BF10"], expected)
    assert result.log_bf10 == pytest.approx(marginal(1) - marginal(0))


def test_many_contrasts_do_not_turn_a_clear_difference_into_evidence_for_none():
    x = np.random.default_rng(0).normal(size=(50, 18))
    x[:, 0] += 0.85
    graph, options = ColoredGraph([range(18)]), {"means": [range(18)], "prior_variance": 1}
    result = mean_bayes_factor(x, graph, **options)
    assert list(result.components) == ["r = 1", "r = 0.5", "r = 0.25", "r = 0.125"]
    total, between = 18 + np.sum((x - x.mean()) ** 2), 50 * 18 * x.mean(axis=0).var()
    g = 50 * 0.25 ** np.arange(4)
    logs = -8.5 * np.log1p(g) - (18 * 51 / 2 + 1) * np.log1p(-g / (1 + g) * between / total)
    np.testing.assert_allclose([part.log_bf10 for part in result.components.values()], logs)
    assert result.log_bf10 == pytest.approx(np.log(np.exp(logs).mean()))
    assert result.log_bf10 > 4
    assert logs[0] < -1
    halved = mean_bayes_factor(x, graph, prior_scale=0.5, **options)
    assert result.sensitivity.to_frame().loc[0.5, "BF10"] == pytest.approx(halved.log_bf10)


@pytest.mark.parametrize("shift", [1.0, 12.0], ids=["one mode", "far apart"])
def test_the_behrens_fisher_bayes_factor_against_quadrature(shift):
    n, graph = 7, ColoredGraph([[0], [1]])
    x = np.random.default_rng(0).normal(size=(n, 2)) * [1, 1.5] + [shift, 0]
    d = np.array([1.0, 2.0])
    prior, moments = prior_for(x, graph, variance=d)
    centre = prior.best_mean(moments, np.zeros(2, int))[0]
    free = sum(
        stats.multivariate_t(np.full(n, centre), (np.eye(n) + 1) * d[j] / 3, df=3).logpdf(x[:, j])
        for j in range(2)
    )
    k = np.exp(np.stack(np.meshgrid(*[np.linspace(-12, 4, 300)] * 2), axis=-1))
    total, sums = k.sum(axis=-1), k @ (x - centre).sum(axis=0)
    logs = (
        n / 2 * np.log(k / (2 * np.pi)) + stats.gamma(1.5, scale=2 / d).logpdf(k) + np.log(k)
    ).sum(-1)
    logs += (sums**2 / ((n + 1) * total) - k @ ((x - centre) ** 2).sum(axis=0) - np.log(n + 1)) / 2
    tied = special.logsumexp(logs) + 2 * np.log(16 / 299)
    result = mean_bayes_factor(x, graph, means=[[0, 1]], prior_variance=d, rng=0)
    assert result.log_bf10 == pytest.approx(free - tied, abs=4 * result.error)
    assert result.error < 0.02


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_the_default_bayes_factor_ignores_units_and_origin(factor):
    table, options = bhd.datasets.marks().to_frame(), {"means": MARKS.vertex_classes, "rng": 0}
    for graph in (MARKS, IRREGULAR):
        base, moved = (
            mean_bayes_factor(t, graph, **options) for t in (table, (table + 7) * factor)
        )
        assert moved.log_bf10 == pytest.approx(base.log_bf10, abs=1e-6)


def test_the_comparison():
    result = bhd.compare_graph_means(bhd.datasets.marks(), MARKS, means=MARKS.vertex_classes)
    again = bhd.compare_graph_means(
        bhd.datasets.marks(), MARKS, means=MARKS.vertex_classes, rng=result.seed
    )
    assert (again.pvalue, again.log_bf10) == (result.pvalue, result.log_bf10)
    assert result.verdict.startswith("Both schools agree: the means do not")
    assert result.effects.loc["vectors", ["mean", "under H0"]].round(2).tolist() == [
        50.59,
        48.64,
    ]
    assert "<img" in result.to_html()


def test_the_ranking():
    marks = bhd.datasets.marks()
    full = ColoredGraph.from_networkx(nx.complete_graph(marks.variables))
    graphs = {"full": full, "mirror": MARKS, "plain": ColoredGraph.from_group(BUTTERFLY, [])}
    result = bhd.rank_colorings(marks, graphs, rng=0)
    assert result.table["bic_rank"].to_dict() == {"mirror": 1, "plain": 2, "full": 3}
    assert (result.best, list(result.table.index)) == (MARKS, ["mirror", "plain", "full"])
    assert result.table["probability"].sum() == pytest.approx(1)
    assert "'mirror' had the highest" in result.to_html().replace("&#39;", "'")
    scaled = bhd.rank_colorings(marks.to_frame() * 1e-6, graphs, rng=0)
    np.testing.assert_allclose(scaled.table["probability"], result.table["probability"], rtol=1e-6)
    assert "BIC is infinite for full" in repr(bhd.rank_colorings(marks.to_frame().head(4), graphs))
    with pytest.raises(ValueError, match="0 and 1 are the same model"):
        bhd.rank_colorings(marks, [MARKS, MARKS])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delta": 2}, "delta"),
        ({"prior_variance": -1}, "positive"),
        ({"prior_scale": 0}, "prior_scale"),
    ],
)
def test_bad_priors(options, message):
    with pytest.raises(ValueError, match=message):
        mean_bayes_factor(bhd.datasets.frets(), FRETS, means=FRETS.vertex_classes, **options)


def test_a_pairs_effect_is_half_the_paired_t_interval():
    x = correlated(9, 3)
    graph = ColoredGraph([[2], [0, 1]], [[(0, 1)]])
    effects = bhd.compare_graph_means(x, graph, means=[[0, 1], [2]], null="analytic").effects
    expected = stats.ttest_rel(x[:, 0], x[:, 1]).confidence_interval(0.89)
    np.testing.assert_allclose(2 * effects.loc["0", ["lower", "upper"]], expected)
    assert effects.loc["2", ["estimate", "lower", "upper"]].tolist() == [0, 0, 0]


@pytest.mark.parametrize("n", [6, 30])
def test_a_large_shared_effect_does_not_hide_a_paired_difference(n):
    x, graph = correlated(n, 2) + np.array([4.0, 0]), ColoredGraph([[0, 1]], [[(0, 1)]])
    shared = 100 * np.random.default_rng(1).normal(size=(n, 1))
    plain, swamped = (mean_bayes_factor(t, graph, means=[[0, 1]]).log_bf10 for t in (x, x + shared))
    assert swamped == pytest.approx(plain, rel=0.3)
    assert swamped > 2
