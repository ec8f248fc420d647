"""Level, power and coverage for colored graphs, and marginal likelihoods against closed forms.

Run some parts by naming them: level, evidence, constants and, with NUTS, examples, lattice, bridge.
"""

import sys

import networkx as nx
import numpy as np

import bayeshd as bhd
from bayeshd.graphs import ColoredGraph
from bayeshd.graphs.evidence.prior import GWishart
from bayeshd.graphs.fitting.families import family_for
from bayeshd.graphs.fitting.moments import moments_of
from benchmarks.graphs_speed import BUTTERFLY, MIRROR, lattice, simulate
from benchmarks.timing import show

REPLICATES = 1000
FRETS = ColoredGraph.from_group(
    [("l1", "b1"), ("l2", "b2"), ("l1", "l2"), ("b1", "b2")],
    [{"l1": "l2", "l2": "l1", "b1": "b2", "b2": "b1"}],
)
MARKS = ColoredGraph.from_group(BUTTERFLY, [MIRROR])


def level() -> None:
    """Rejections at 5%, with 39 resamples, on data drawn from fits to the real data."""
    from scipy.stats import chi2

    frets, marks, rng = bhd.datasets.frets(), bhd.datasets.marks(), np.random.default_rng(0)
    joint = [["mechanics", "statistics"], ["vectors", "algebra", "analysis"]]
    plain = ColoredGraph.from_group(BUTTERFLY, [])

    def rates(name, fit, n, test, tails=None):
        root, rejected = np.linalg.cholesky(fit.covariance), np.zeros(2)
        for _ in range(REPLICATES):
            noise = rng.normal(size=(n, fit.p)) @ root.T
            if tails:
                noise /= np.sqrt(rng.chisquare(tails, (n, 1)) / tails)
            data = bhd.Samples(fit.mean + noise, variables=fit.variables)
            result = test(data, n_resamples=39, rng=rng, n_jobs=1)
            rejected += (
                result.pvalue <= 0.05,
                chi2.sf(result.statistic, result.details["df"]) <= 0.05,
            )
        default, analytic = rejected / REPLICATES
        print(f"{name:<34}n = {n:<4}default {default:.3f}  chi-squared {analytic:.3f}", flush=True)

    def of_means(graph, means):
        return lambda data, **options: bhd.graphs.mean_test(data, graph, means=means, **options)

    null = bhd.graphs.fit(frets, FRETS, means=FRETS.vertex_classes)
    rates("level, Frets", null, 10, of_means(FRETS, FRETS.vertex_classes))
    rates("level, Frets, t(3) rows", null, 10, of_means(FRETS, FRETS.vertex_classes), tails=3)
    free = bhd.graphs.fit(marks, MARKS)
    rates(
        "level, marks, joint fit",
        bhd.graphs.fit(marks, MARKS, means=joint),
        10,
        of_means(MARKS, joint),
    )

    def of_colorings(smaller, larger):
        return lambda data, **options: bhd.graphs.coloring_test(data, smaller, larger, **options)

    rates("level, nested colorings", free, 10, of_colorings(MARKS, plain))
    rates("level, nested colorings, t(5)", free, 88, of_colorings(MARKS, plain), tails=5)
    rates("power, marks' own means", free, 88, of_means(MARKS, MARKS.vertex_classes))
    network = lattice(6, 6)
    grid = ColoredGraph([list(network)], [list(network.edges)])
    wide = bhd.graphs.fit(simulate(network, 200), grid, means=grid.coarsest_means())
    rates("level, 6 x 6 lattice", wide, 5, of_means(grid, grid.coarsest_means()))
    truth, root, covered = free.parameters["estimate"], np.linalg.cholesky(free.covariance), []
    for _ in range(300):
        data = bhd.Samples(free.mean + rng.normal(size=(88, 5)) @ root.T, variables=free.variables)
        table = bhd.graphs.fit(data, MARKS).parameters
        covered.append(truth.between(table["lower"], table["upper"]))
    show("coverage of 89% Wald intervals, marks", np.mean(covered), "")


def evidence() -> None:
    """The Bayes factor for 30 contrasts on a lattice, when one mean is shifted."""
    network, rng = lattice(6, 6), np.random.default_rng(0)
    grid = ColoredGraph([list(network)], [list(network.edges)])
    for shift in (0, 1, 1.5):
        logs = []
        for _ in range(50):
            data = simulate(network, 50, rng) + shift * np.eye(36)[7]
            result = bhd.graphs.mean_bayes_factor(data, grid, means=grid.coarsest_means(), rng=rng)
            logs.append([result.log_bf10, result.components["r = 1"].log_bf10])
        above, below = (np.mean(sign * np.array(logs) > np.log(3), axis=0) for sign in (1, -1))
        print(f"shift {shift}, default and r = 1: BF10 > 3 {above}, BF10 < 1/3 {below}", flush=True)


def closed_form_graphs() -> dict[str, tuple[ColoredGraph, int]]:
    swap = {i: (i + 7) % 14 for i in range(14)}
    return {
        "complete, cyclic group": (
            ColoredGraph.from_group(nx.complete_graph(5), [{0: 1, 1: 2, 2: 0}]),
            20,
        ),
        "complete, p = 5": (ColoredGraph.from_networkx(nx.complete_graph(5)), 10),
        "complete, p = 14, a swap": (ColoredGraph.from_group(nx.complete_graph(14), [swap]), 2),
        "path, p = 36": (ColoredGraph.from_networkx(nx.path_graph(36)), 8),
        "path, p = 50": (ColoredGraph.from_networkx(nx.path_graph(50)), 8),
        "complete, p = 13": (ColoredGraph.from_networkx(nx.complete_graph(13)), 1),
    }


def constants() -> None:
    """Annealing for both the prior and the posterior, on graphs where it is not needed."""
    rng, scores = np.random.default_rng(0), []
    for name, (graph, repeats) in closed_form_graphs().items():
        moments = moments_of(simulate(nx.path_graph(len(graph.vertices)), 50), graph, name)
        prior = GWishart.of(moments, graph, family_for(graph, "rcon"), 3, None)
        posterior, misses = prior.contrasts(moments)[0], []
        for _ in range(repeats):
            above, below = posterior.annealed(rng), prior.annealed_constant(rng)
            misses.append(above[0] - below[0] - posterior.exact() + prior.exact_constant())
            scores.append(misses[-1] / np.hypot(above[1], below[1]))
        label = f"{name}, {graph.n_colors} colors: worst miss of {repeats}"
        show(label, np.abs(misses).max(), "", most=0.05 if graph.n_colors <= 15 else 0.3)
    show(f"share of the {len(scores)} within two stated errors", np.mean(np.abs(scores) < 2), "")


def sampled(name: str, data: object, graph: ColoredGraph) -> tuple:
    model = bhd.models.colored_gaussian(data, graph)
    posterior = bhd.sample(model, rng=0, n_jobs=1, progressbar=False)
    figures = ", ".join(
        f"{k} {posterior.attrs[k]:.4g}" for k in ("divergences", "max_rhat", "min_ess")
    )
    print(f"{name}, {graph.n_colors} colors: {figures}", flush=True)
    return model, posterior


def examples() -> None:
    sampled("Frets", bhd.datasets.frets(), FRETS)
    sampled("marks", bhd.datasets.marks(), MARKS)


def lattices() -> None:
    network = lattice(6, 6)
    turn, flip = (
        {6 * i + j: 6 * j + k(i) for i in range(6) for j in range(6)}
        for k in (lambda i: 5 - i, int)
    )
    for group in ([turn, flip], []):
        sampled("6 x 6 lattice", simulate(network, 50), ColoredGraph.from_group(network, group))


def bridge() -> None:
    """Bridge sampling on NUTS draws, with the means as further parameters."""
    for p in (4, 33):
        network = nx.path_graph(p)
        fitted = sampled(
            f"path, p = {p}", simulate(network, 50), ColoredGraph.from_networkx(network)
        )
        result = bhd.marginal_likelihood(*fitted, method="bridge", rng=0)
        miss = (
            result.log_marginal_likelihood
            - bhd.marginal_likelihood(*fitted).log_marginal_likelihood
        )
        label = f"bridge, {3 * p - 1} parameters: miss (stated error {result.error:.3f})"
        show(label, abs(miss), "", most=0.05 if p == 4 else 0.3)


if __name__ == "__main__":
    parts = {
        "level": level,
        "evidence": evidence,
        "constants": constants,
        "examples": examples,
        "lattice": lattices,
        "bridge": bridge,
    }
    for part in sys.argv[1:] or parts:
        parts[part]()
