"""Equal means in a colored graphical model: the test and the Bayes factor side by side."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from bayeshd.core.options import check_positive, check_probability
from bayeshd.core.random import Seed, as_seed, spawn
from bayeshd.core.resampling import N_RESAMPLES, Null
from bayeshd.data import Samples
from bayeshd.display.page import Section
from bayeshd.graphs import ColoredGraph, GraphFit, mean_bayes_factor, mean_test
from bayeshd.graphs.evidence.prior import DELTA
from bayeshd.graphs.fitting.families import Kind
from bayeshd.graphs.structure.partitions import Partition, as_classes
from bayeshd.results import Comparison

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SHOWN = 20


class GraphMeansComparison(Comparison):
    """A `Comparison` that also holds both fits, and each variable's mean under both."""

    null_fit: GraphFit
    alternative_fit: GraphFit
    ci_prob: float

    @property
    def effects(self) -> pd.DataFrame:
        """Each variable's mean, its fit under H0, and their difference with a Wald interval.

        The difference is the `estimate`. Its interval allows for the correlations, so it can be
        much narrower than that of the mean.
        """
        free, tied = self.alternative_fit, self.null_fit
        blocks = tied._blocks[np.argsort(tied._moments.columns)]
        design = np.eye(tied._blocks.max() + 1)[blocks]
        weighted = design.T @ tied.precision
        residual = np.eye(self.p) - design @ np.linalg.solve(weighted @ design, weighted)
        # A mean that H0 leaves alone differs from its fit only by rounding.
        spreads = np.sqrt(free.covariance.diagonal())
        residual[np.abs(residual) * spreads < 1e-9 * spreads[:, None]] = 0
        errors = np.sqrt(np.vecdot(residual @ free.covariance, residual) / (self.n - 1))
        margin = stdtrit(self.n - 1, 0.5 + self.ci_prob / 2) * errors
        gaps = np.where(errors > 0, free.mean - tied.mean, 0.0)
        columns = {"mean": free.mean, "under H0": tied.mean, "estimate": gaps}
        columns |= {"lower": gaps - margin, "upper": gaps + margin}
        return pd.DataFrame(columns, index=pd.Index(free.variables, name="variable"))

    def _furthest(self) -> pd.DataFrame:
        table = self.effects
        gaps = (table["estimate"] / (table["upper"] - table["lower"])).fillna(0)
        return table[table.index.isin(gaps.abs().nlargest(MOST_SHOWN).index)]

    def _sections(self) -> list[Section]:
        heading = f"Means and their differences from H0, with {100 * self.ci_prob:g}% intervals"
        if self.p > MOST_SHOWN:
            heading += f" (the {MOST_SHOWN} furthest from H0; see effects)"
        return [Section(heading, table=self._furthest().rename(columns={"estimate": "difference"}))]

    def _panels(self) -> list[Callable[["Axes"], object]]:
        return [*super()._panels(), self._draw_means]

    def _draw_means(self, axes: "Axes") -> None:
        from bayeshd.display import plots

        table = self._furthest()
        gaps = (table[column] for column in ("estimate", "lower", "upper"))
        plots.forest(axes, list(table.index), *gaps)
        plots.label(
            axes, f"Differences, {100 * self.ci_prob:g}% intervals", "mean less its fit under H0"
        )


def compare_graph_means(
    data: Any,
    graph: ColoredGraph,
    *,
    means: Partition,
    kind: Kind = "rcon",
    prior_scale: float = 1.0,
    delta: float = DELTA,
    prior_variance: Any = None,
    ci_prob: float = 0.89,
    null: Null = "resampling",
    n_resamples: int = N_RESAMPLES,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> GraphMeansComparison:
    """Do the variables in each class of `means` have one mean, given the graph?

    Runs `graphs.mean_test` and `graphs.mean_bayes_factor`. The rows are independent, and their
    precision matrix follows the graph under both hypotheses.

    Parameters
    ----------
    data : Samples or table
    graph : ColoredGraph
    means : list of lists
        A partition of the vertices.
    kind : {"rcon", "rcor", "rcop"}
    prior_scale : float
        The largest size of a contrast, in standard deviations, in `graphs.mean_bayes_factor`.
    delta, prior_variance
        As for `models.colored_gaussian`.
    ci_prob, null, n_resamples, rng, n_jobs, progressbar

    Examples
    --------
    >>> import bayeshd as bhd
    >>> edges = [("l1", "b1"), ("l2", "b2"), ("l1", "l2"), ("b1", "b2")]
    >>> graph = ColoredGraph.from_group(edges, [{"l1": "l2", "l2": "l1", "b1": "b2", "b2": "b1"}])
    >>> result = compare_graph_means(bhd.datasets.frets(), graph, means=graph.vertex_classes, rng=0)
    >>> result.pvalue > 0.05, result.bayes_factor.evidence
    (True, 'inconclusive')
    """
    check_probability("ci_prob", ci_prob)
    check_positive("prior_scale", prior_scale)
    seed = as_seed(rng)
    for_test, for_evidence = spawn(seed, 2)
    shared: dict[str, Any] = {"means": as_classes(means, "means"), "kind": kind, "n_jobs": n_jobs}
    shared["progressbar"] = progressbar
    test = mean_test(data, graph, null=null, n_resamples=n_resamples, rng=for_test, **shared)
    priors = {"prior_scale": prior_scale, "delta": delta, "prior_variance": prior_variance}
    return GraphMeansComparison(
        title=f"Equal means in an {kind.upper()} model",
        test=test,
        bayes_factor=mean_bayes_factor(data, graph, rng=for_evidence, **priors, **shared),
        null_fit=test.details["null_fit"],
        alternative_fit=test.details["alternative_fit"],
        ci_prob=ci_prob,
        notes=data.notes if isinstance(data, Samples) else (),
        seed=seed,
    )
