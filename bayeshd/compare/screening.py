"""A p-value and a Bayes factor for each of many sets of variables."""

from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeshd.core.gram import Array
from bayeshd.core.multiplicity import FDR, benjamini_hochberg
from bayeshd.core.options import check_count, check_positive
from bayeshd.core.parallel import parallel_map
from bayeshd.core.random import Seed, as_seed
from bayeshd.data import Shape
from bayeshd.display.numbers import format_list, format_pvalue
from bayeshd.display.page import Page, Section
from bayeshd.io import read_gmt
from bayeshd.means._designs import as_study
from bayeshd.means._likeness import check_likeness
from bayeshd.means._sets import LEAST_RESAMPLES, score_sets
from bayeshd.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SETS_PER_TASK = 40
N_SHOWN = 15
MOST_RESAMPLES = 1_000_000


class Screen(Result):
    """The result of `screen`.

    Attributes
    ----------
    unmatched : tuple of str
        The sets with no usable variable. They are not tested, and their rows are empty.
    """

    shape: Shape
    null_hypothesis: str
    unmatched: tuple[str, ...]
    n_resamples: int
    notes: tuple[str, ...]
    seed: int
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """One row per set, in the order given.

        `requested` and `matched` count its distinct names and those that were analysed. `pvalue`
        is raw, and `extrapolated` says whether it comes from the fitted tail. `adjusted_pvalue`
        holds the false discovery rate (Benjamini-Hochberg). `log_bf10` is not adjusted.
        """
        return self._table.copy()

    def report(self) -> str:
        """A sentence to paste into a paper."""
        tested = self._table.dropna()
        return (
            f"Of {len(tested):,} sets of variables ({self.shape}), the hypothesis that "
            f"{self.null_hypothesis} was rejected for {(tested['adjusted_pvalue'] <= FDR).sum():,} "
            f"at a false discovery rate of {FDR:.0%} (studentised sums of squares, "
            f"{self.n_resamples:,} relabellings with an extrapolated tail, Benjamini-Hochberg); "
            f"{(tested['log_bf10'] > np.log(10)).sum():,} had an unadjusted BF10 above 10."
        )

    def plot(self) -> "Figure":
        """The raw p-values, and the Bayes factors against the adjusted ones."""
        from bayeshd.display import plots

        tested = self._table.dropna()

        def histogram(axes: "Axes") -> None:
            axes.hist(tested["pvalue"], bins=20, range=(0, 1), color=plots.GREY)
            plots.label(axes, "Raw p-values", "p-value", "sets")

        def agreement(axes: "Axes") -> None:
            x, y = -np.log10(tested["adjusted_pvalue"]), tested["log_bf10"] / np.log(10)
            axes.plot(x, y, ".", color=plots.BLUE, markersize=4, rasterized=True)
            axes.axvline(-np.log10(FDR), color=plots.GREY, linewidth=0.8, linestyle="--")
            axes.axhline(0, color=plots.GREY, linewidth=0.8)
            plots.log_ratio_axis(axes, "y")
            plots.label(axes, "The two schools", "-log10 FDR-adjusted p-value", "BF10")

        return plots.figure(histogram, agreement, size=(4.4, 3.2))

    def _page(self) -> Page:
        top = self._table.dropna().nsmallest(N_SHOWN, "pvalue")
        table = top[["requested", "matched"]].assign(
            **{
                "raw p-value": top["pvalue"].map(format_pvalue),
                "FDR-adjusted p-value": top["adjusted_pvalue"].map(format_pvalue),
                "log BF10": top["log_bf10"],
            }
        )
        sections = [
            Section(text=self.report()),
            Section("Plots", figure=self.plot),
            Section("Smallest p-values", table=table),
            Section("Notes", bullets=self.notes),
            Section("To repeat this", facts={"seed": str(self.seed)}),
        ]
        return Page("Screen of variable sets", str(self.shape), {}, sections)


def screen(
    data: Any,
    sets: Mapping[Any, Iterable[Any]] | str | PathLike[str],
    *,
    paired: Any = False,
    mu: Any = None,
    strata: Any = None,
    clusters: Any = None,
    prior_scale: float = 1.0,
    n_resamples: int = 9999,
    rng: Seed = None,
    n_jobs: int | None = None,
    progressbar: bool = True,
) -> Screen:
    """Ask of each set of variables whether the groups differ in it.

    Each set gets the widespread part of `compare_means`: a p-value and a Bayes factor. The null is
    that no variable in the set differs, not that the set differs no more than others do. Where
    fewer than ten relabellings reach a set's statistic, its p-value is extrapolated from an
    exponential tail, which errs on the large side.

    Parameters
    ----------
    data : Samples
    sets : dict or path
        The variable names in each set, or a GMT file.
    paired, mu, strata, clusters, prior_scale
        As in `compare_means`.
    n_resamples : int
        Relabellings, shared by all sets.
    rng, n_jobs, progressbar
        The sets are spread over joblib's workers, which may be a dask cluster.

    Examples
    --------
    >>> import bayeshd as bhd
    >>> data = bhd.datasets.golub()
    >>> sets = {"first ten": data.variables[:10], "later": data.variables[800:900]}
    >>> (bhd.screen(data, sets, rng=0).to_frame()["adjusted_pvalue"] < 0.05).tolist()
    [False, True]
    """
    study = as_study([data], "screen", paired=paired, mu=mu, strata=strata, clusters=clusters)
    check_positive("prior_scale", prior_scale)
    check_count("n_resamples", n_resamples, least=LEAST_RESAMPLES, most=MOST_RESAMPLES)
    usable = dict(zip(study.grouped.variables(study.columns), study.columns, strict=True))
    table, members = _match(sets if isinstance(sets, Mapping) else read_gmt(sets), usable)
    likeness, seed = check_likeness(study), as_seed(rng)
    scores: list[Array] = parallel_map(
        partial(score_sets, study.detached(), likeness, prior_scale, n_resamples, seed),
        [members[i : i + SETS_PER_TASK] for i in range(0, len(members), SETS_PER_TASK)],
        n_jobs=n_jobs,
        progressbar=progressbar,
        description="Screening",
        processes=True,
    )
    z, pvalues, extrapolated, logs = np.vstack(scores).T
    tested = table["matched"] > 0
    results = {
        "statistic": z,
        "pvalue": pvalues,
        "adjusted_pvalue": benjamini_hochberg(pvalues),
        "extrapolated": pd.array(extrapolated.astype(bool)),
        "log_bf10": logs,
    }
    unmatched = tuple(table.index[~tested])
    notes = (*likeness.notes, *study.notes)
    if unmatched:
        notes += (
            f"Not tested, having no usable variable: {format_list([*map(repr, unmatched)])}.",
        )
    return Screen(
        shape=study.shape,
        null_hypothesis=study.null_hypothesis,
        unmatched=unmatched,
        n_resamples=n_resamples,
        notes=notes,
        seed=seed,
        _table=table.join(pd.DataFrame(results, index=table.index[tested])),
    )


def _match(
    sets: Mapping[Any, Iterable[Any]], usable: Mapping[str, int]
) -> tuple[pd.DataFrame, list[Any]]:
    """Each set's sizes, and the column positions of those that match any variable."""
    sizes, members = [], []
    for name, variables in sets.items():
        if isinstance(variables, str):
            raise ValueError(f"Set {name!r} is a string. Give a list of variable names.")
        requested = set(map(str, variables))
        columns = sorted(usable[variable] for variable in requested if variable in usable)
        sizes.append((len(requested), len(columns)))
        if columns:
            members.append(np.array(columns))
    if not members:
        raise ValueError(
            f"None of the {len(sets):,} sets ({format_list(list(sets), 3)}) names a variable of "
            f"the data, which look like {format_list(list(usable), 3)}. Use the same identifiers."
        )
    index = pd.Index(list(sets), name="set", tupleize_cols=False)
    return pd.DataFrame(sizes, index=index, columns=["requested", "matched"]), members
