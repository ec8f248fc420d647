"""Rank colored graphs by posterior probability and by BIC."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from bayeshd.core.parallel import parallel_map
from bayeshd.core.random import Seed, as_seed, spawn
from bayeshd.data import Samples, Shape
from bayeshd.display.numbers import format_list, format_number
from bayeshd.display.page import Page, Section
from bayeshd.graphs import ColoredGraph
from bayeshd.graphs.evidence.prior import DELTA, GWishart
from bayeshd.graphs.fitting.families import Kind, family_for
from bayeshd.graphs.fitting.fit import fit_moments, warn_unless_converged
from bayeshd.graphs.fitting.maxima import NoEstimateError
from bayeshd.graphs.fitting.moments import moments_of
from bayeshd.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_SHOWN = 15


class ColoringRanking(Result):
    """Graphs in order of posterior probability.

    Attributes
    ----------
    table : pandas.DataFrame
        One row per graph: `probability`, `log_marginal_likelihood` and its Monte Carlo `error`,
        `bic` (infinite if there is no maximum likelihood estimate), `bic_rank` and `colors`.
    graphs : dict
        The graphs by name; `best` is the most probable.
    """

    table: pd.DataFrame
    graphs: Mapping[Any, ColoredGraph]
    kind: Kind
    prior: str
    shape: Shape
    seed: int
    notes: tuple[str, ...] = ()

    @property
    def best(self) -> ColoredGraph:
        return self.graphs[self.table.index[0]]

    def to_frame(self) -> pd.DataFrame:
        """The table, unrounded."""
        return self.table.copy()

    def report(self) -> str:
        """A sentence to paste into a paper."""
        name, top = self.table.index[0], self.table.iloc[0]
        by_bic = f"; by BIC it ranked {top['bic_rank']:.0f}" if math.isfinite(top["bic"]) else ""
        return (
            f"Among {len(self.table)} {self.kind.upper()} models with equal prior probabilities "
            f"({self.shape}; precision {self.prior}), the graph {name!r} had the highest posterior "
            f"probability, {format_number(top['probability'])}{by_bic}."
        )

    def plot(self) -> "Figure":
        """The posterior probabilities beside their approximation by BIC."""
        from bayeshd.display import plots

        def draw(axes: "Axes") -> None:
            top, bic = self.table.head(MOST_SHOWN), self.table["bic"].to_numpy()
            rows = np.arange(len(top))
            axes.barh(rows, top["probability"], color=plots.GREY, label="posterior")
            if np.isfinite(bic).any():
                weights = softmax(-bic / 2)[rows]
                axes.scatter(weights, rows, color=plots.RED, label="from BIC", clip_on=False)
            axes.set_yticks(rows, [plots.literal(name) for name in top.index])
            axes.invert_yaxis()
            axes.legend(fontsize=8, edgecolor="none", loc="lower right")
            plots.label(axes, "Colorings", "probability")

        return plots.figure(draw, size=(5.5, 1.5 + 0.25 * min(len(self.table), MOST_SHOWN)))

    def _page(self) -> Page:
        top = self.table.head(MOST_SHOWN)
        logs = [
            f"{value:,.2f}" + (f" ± {max(error, 0.01):.2f}" if error else "")
            for value, error in zip(top["log_marginal_likelihood"], top["error"], strict=True)
        ]
        shown = top[["colors", "probability"]].assign(
            **{"log marginal likelihood": logs, "BIC": top["bic"].map("{:,.2f}".format)},
            **{"rank by BIC": top["bic_rank"]},
        )
        hidden = f"The first {MOST_SHOWN} of {len(self.table):,}" * (len(top) < len(self.table))
        sections = [
            Section(hidden, table=shown),
            Section("Probabilities", figure=self.plot),
            Section("Priors", facts={"precision": self.prior, "means": "flat, common to all"}),
            Section("Notes", bullets=self.notes),
            Section("For a paper", self.report(), report_only=True),
            Section("To repeat this", facts={"seed": str(self.seed)}),
        ]
        return Page(f"Ranking of {self.kind.upper()} models", str(self.shape), {}, sections)


def rank_colorings(
    data: Any,
    graphs: Mapping[Any, ColoredGraph] | Iterable[ColoredGraph],
    *,
    kind: Kind = "rcon",
    delta: float = DELTA,
    prior_variance: Any = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> ColoringRanking:
    """Rank colored graphs on the same variables by posterior probability and by BIC.

    The rows are independent and normal, and the graphs are equally probable beforehand. The means
    are free, with a flat prior that cancels, so the marginal likelihood is that of the n - 1
    contrasts of the rows. It is a closed form where one exists, and comes from annealed importance
    sampling otherwise.

    Parameters
    ----------
    data : Samples or table
    graphs : dict or list of ColoredGraph
        A list's graphs are named by their positions.
    kind, delta, prior_variance
        As for `models.colored_gaussian`.
    rng, n_jobs, progressbar

    Examples
    --------
    >>> import networkx as nx, bayeshd as bhd
    >>> frets = bhd.datasets.frets()
    >>> complete = nx.complete_graph(frets.variables)
    >>> groups = {"sons alike": [{"l1": "l2", "l2": "l1", "b1": "b2", "b2": "b1"}], "free": []}
    >>> graphs = {name: ColoredGraph.from_group(complete, group) for name, group in groups.items()}
    >>> list(rank_colorings(frets, graphs).table.index)
    ['sons alike', 'free']
    """
    named, seed = _named(graphs), as_seed(rng)
    families = [family_for(graph, kind) for graph in named.values()]
    _check_distinct(named)
    moments = moments_of(data, next(iter(named.values())), "rank_colorings")
    samples = [moments.ordered_for(graph) for graph in named.values()]
    priors = [
        GWishart.of(sample, graph, family, delta, prior_variance)
        for sample, graph, family in zip(samples, named.values(), families, strict=True)
    ]

    def score(task: tuple[int, np.random.Generator]) -> dict[str, float]:
        (i, generator), bic = task, math.inf
        prior, graph = priors[i], priors[i].graph
        integrand, factor = prior.contrasts(samples[i])
        above, below = integrand.log_integral(generator), prior.log_constant(generator)
        with suppress(NoEstimateError):
            fit = fit_moments(samples[i], graph, prior.family, kind, graph._blocks(None))
            warn_unless_converged(fit)
            bic = fit.bic
        value, error = factor + above[0] - below[0], math.hypot(above[1], below[1])
        return {"log_marginal_likelihood": value, "error": error, "bic": bic}

    tasks = list(enumerate(spawn(seed, len(named))))
    rows = parallel_map(score, tasks, n_jobs=n_jobs, progressbar=progressbar, description="Ranking")
    table = pd.DataFrame(rows, index=pd.Index(list(named), name="graph", tupleize_cols=False))
    table.insert(0, "probability", softmax(table["log_marginal_likelihood"].to_numpy()))
    table["bic_rank"] = table["bic"].rank(method="min").astype(int)
    table["colors"] = [graph.n_colors for graph in named.values()]
    notes = list(data.notes) if isinstance(data, Samples) else []
    if lacking := list(table.index[np.isinf(table["bic"])]):
        notes.append(f"BIC is infinite for {format_list(lacking)}: no estimate exists.")
    return ColoringRanking(
        table=table.sort_values("log_marginal_likelihood", ascending=False, kind="stable"),
        graphs=named,
        kind=kind,
        prior=priors[0].describe(prior_variance),
        shape=moments.shape,
        seed=seed,
        notes=tuple(notes),
    )


def _named(graphs: Any) -> dict[Any, ColoredGraph]:
    if not isinstance(graphs, Mapping):
        graphs = dict(enumerate(graphs)) if isinstance(graphs, Iterable) else {}
    if not graphs:
        raise ValueError("graphs must be a list or a dict that holds at least one ColoredGraph.")
    return dict(graphs)


def _check_distinct(named: Mapping[Any, ColoredGraph]) -> None:
    seen: dict[ColoredGraph, Any] = {}
    for name, graph in named.items():
        if (first := seen.setdefault(graph, name)) != name:
            raise ValueError(
                f"The graphs {first!r} and {name!r} are the same model, which would count twice. "
                "Keep one of them."
            )
