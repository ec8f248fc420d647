"""Stepwise search among colored graphs."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from bayeshd.core.options import check_choice, check_count
from bayeshd.core.parallel import parallel_map, track
from bayeshd.display.page import Page, Section
from bayeshd.graphs.fitting.families import family_for
from bayeshd.graphs.fitting.fit import fit_moments, warn_unless_converged
from bayeshd.graphs.fitting.fit_result import GraphFit
from bayeshd.graphs.fitting.maxima import NoEstimateError
from bayeshd.graphs.fitting.moments import moments_of
from bayeshd.graphs.fitting.moves import MOVES
from bayeshd.graphs.structure.graph import ColoredGraph
from bayeshd.graphs.structure.partitions import Partition, as_classes
from bayeshd.results import Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SELECTED = "The graph was chosen with these data, so tests and intervals in it are too optimistic."


class GraphSearch(Result):
    """The end of a stepwise search: its `graph`, the `fit` of that graph, and the `steps` taken."""

    fit: GraphFit
    steps: pd.DataFrame
    criterion: str
    notes: tuple[str, ...]

    @property
    def graph(self) -> ColoredGraph:
        return self.fit.graph

    def to_frame(self) -> pd.DataFrame:
        """One row per step, unrounded."""
        return self.steps.copy()

    def report(self) -> str:
        """Sentences to paste into a paper."""
        count, name = len(self.steps) - 1, self.criterion.upper()
        return f"The graph was chosen by stepwise {name} (steps: {count}). {self.fit.report()}"

    def plot(self) -> "Figure":
        """The chosen graph and its partial correlations."""
        return self.fit.plot()

    def _page(self) -> Page:
        shown = self.steps[["move", "colors", self.criterion, "what"]]
        shown = shown.assign(**{self.criterion: shown[self.criterion].map("{:,.2f}".format)})
        shown = shown.rename(columns={self.criterion: self.criterion.upper()})
        classes = {name: ", ".join(members) for name, members in self.graph._classes().items()}
        sections = [
            Section("Steps", table=shown),
            Section("Chosen graph", facts=classes),
            Section("Notes", bullets=self.notes),
            Section("Graph and partial correlations", figure=self.plot),
        ]
        headlines = {self.criterion.upper(): f"{getattr(self.fit, self.criterion):,.2f}"}
        title = f"Stepwise search among {self.fit.kind.upper()} models"
        return Page(title, str(self.fit.shape), headlines, sections)


def search(
    data: Any,
    graph: ColoredGraph,
    *,
    kind: Literal["rcon", "rcor"] = "rcon",
    means: Partition | None = None,
    moves: Sequence[str] = ("add", "drop", "join", "split"),
    criterion: Literal["bic", "aic"] = "bic",
    n_candidates: int = 15,
    max_steps: int = 1000,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> GraphSearch:
    """From `graph`, take the move that lowers the criterion most, until none does.

    Parameters
    ----------
    data : Samples or table
    graph : ColoredGraph
        Where to start. The search is greedy, so other starts can end elsewhere.
    kind, means
        As for `fit`.
    moves : sequence of {"add", "drop", "join", "split"}
        Add an edge, drop an edge class, join two classes, or split one member from a class.
    criterion : {"bic", "aic"}
    n_candidates : int
        How many moves of each type are fitted at each step. Wald and score statistics pick them.
    max_steps : int
    n_jobs, progressbar
        Workers share the candidates of a step, which pays from about a hundred variables.

    Examples
    --------
    >>> import networkx as nx, bayeshd as bhd
    >>> marks = bhd.datasets.marks()
    >>> complete = ColoredGraph.from_networkx(nx.complete_graph(marks.variables))
    >>> len(search(marks, complete, moves=["drop"]).graph.edges)
    6
    """
    check_choice("kind", kind, ("rcon", "rcor"))
    check_choice("criterion", criterion, ("bic", "aic"))
    check_count("n_candidates", n_candidates)
    check_count("max_steps", max_steps)
    moves = [moves] if isinstance(moves, str) else list(moves)
    for move in moves or [""]:
        check_choice("Each move", move, MOVES)
    family_for(graph, kind)
    classes = None if means is None else as_classes(means, "means")
    moments = moments_of(data, graph, "graphs.search")

    def fitted(other: ColoredGraph) -> GraphFit:
        sample, family = moments.ordered_for(other), family_for(other, kind)
        return fit_moments(sample, other, family, kind, other._blocks(classes))

    skipped: set[ColoredGraph] = set()
    best, notes = fitted(graph), [SELECTED]

    def attempt(other: ColoredGraph) -> GraphFit | None:
        try:
            return fitted(other)
        except NoEstimateError:
            return None

    def neighbors(current: GraphFit) -> Iterator[tuple[str, str, GraphFit]]:
        found = [(m, *pair) for m in moves for pair in islice(MOVES[m](current), n_candidates)]
        fits = parallel_map(attempt, [other for _, _, other in found], n_jobs=n_jobs)
        for (move, words, other), fit in zip(found, fits, strict=True):
            if fit is None:
                skipped.add(other)
            else:
                yield move, words, fit

    def walk(step: tuple[str, str, GraphFit]) -> Iterator[dict[str, Any]]:
        nonlocal best
        for _ in range(max_steps + 1):
            move, words, best = step
            figures = {name: getattr(best, name) for name in ("log_likelihood", "aic", "bic")}
            yield {"move": move, "what": words, "colors": best.graph.n_colors, **figures}
            step = min(neighbors(best), key=lambda s: getattr(s[2], criterion), default=step)
            if getattr(step[2], criterion) > getattr(best, criterion) - 1e-6:
                return
        notes.append(f"The search stopped at max_steps={max_steps}, while still improving.")

    rows = walk(("start", "", best))
    steps = pd.DataFrame(track(rows, max_steps + 1, "Searching") if progressbar else rows)
    warn_unless_converged(best)
    if skipped:
        notes.append(f"Candidate graphs passed over for having no estimate: {len(skipped)}.")
    return GraphSearch(
        fit=best, steps=steps.rename_axis("step"), criterion=criterion, notes=(*notes, *best.notes)
    )
