"""What `compare_counts` returns."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeshd.core.options import check_count
from bayeshd.display.page import Section
from bayeshd.results import Comparison
from bayeshd.results.comparison import LEVEL

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ROWS_SHOWN = 10


def _strongest(effects: pd.DataFrame, count: int) -> pd.DataFrame:
    certainty = effects["estimate"].abs() / (effects["upper"] - effects["lower"])
    return effects.iloc[np.lexsort([-certainty, effects["adjusted_pvalue"]])[:count]]


class CountComparison(Comparison):
    """A comparison of compositions, with a table of the categories.

    Attributes
    ----------
    effects : pandas.DataFrame
        One row per category, in the input's order; with more than two groups, one per group and
        category. `estimate`, `lower` and `upper` are the posterior median and interval of the
        natural log of `share / reference_share`, the ratio of the category's mean proportion of
        a sample in the group to that in the reference. The median is shrunk towards 0, and the
        interval is widened to hold the category's unshrunk interval too. `adjusted_pvalue` holds
        the family-wise error rate over the whole table. An all-zero category keeps its prior,
        with p = 1.
    group_summary : pandas.DataFrame
        Each group's size, median row total and moment estimate of the concentration.
    reference, compared
        The group that the changes are relative to, and the groups that are set against it.
    """

    effects: pd.DataFrame
    group_summary: pd.DataFrame
    reference: Hashable
    compared: tuple[Hashable, ...]
    ci_prob: float

    @property
    def effects_meaning(self) -> str:
        """What the changes in `effects` are relative to."""
        others = self.compared[0] if len(self.compared) == 1 else "each group"
        return (
            f"Estimates are shrunken natural-log fold changes of a category's mean share of the "
            f"row total, in {others} relative to {self.reference}, with "
            f"{100 * self.ci_prob:g}% intervals that hold with or without the shrinkage. Shares "
            "sum to one, so a rise in one category lowers the others: these are not changes in "
            "absolute abundance."
        )

    def report(self) -> str:
        """Sentences to paste into a paper."""
        found = int((self.effects["adjusted_pvalue"] <= LEVEL).sum())
        return (
            f"{super().report()} Of {len(self.effects):,} changes in a category's share relative "
            f"to {self.reference}, {found:,} {'was' if found == 1 else 'were'} significant at a "
            f"family-wise error rate of {LEVEL:.0%} (Westfall-Young permutations)."
        )

    def plot(self) -> "Figure":
        """The null distribution, the Bayes factor's sensitivity, and the strongest categories."""
        from bayeshd.display import plots

        panels = self._panels()
        return plots.figure(*panels, columns=2 if len(panels) == 4 else 3)

    def plot_effects(self, n_categories: int = 20) -> "Figure":
        """A forest plot of the categories with the strongest evidence, one panel per group."""
        from bayeshd.display import plots

        check_count("n_categories", n_categories)
        height = 1.3 + 0.19 * min(n_categories, self.p)
        return plots.figure(*self._forests(n_categories), size=(5.5, height), columns=2)

    def _forests(self, count: int) -> list[Callable[["Axes"], object]]:
        return [
            partial(self._draw_forest, position, count) for position in range(len(self.compared))
        ]

    def _draw_forest(self, position: int, count: int, axes: "Axes") -> None:
        from bayeshd.display import plots

        own = self.effects.iloc[position * self.p : (position + 1) * self.p]
        shown = _strongest(own, count).sort_values("estimate", ascending=False)
        plots.forest(
            axes,
            list(shown.index.get_level_values("category")),
            *shown[["estimate", "lower", "upper"]].to_numpy().T,
            filled=shown["adjusted_pvalue"].to_numpy() <= LEVEL,
        )
        plots.label(
            axes,
            f"{self.compared[position]} against {self.reference}",
            f"log-fold change in share, {100 * self.ci_prob:g}% interval\n"
            f"(filled: adjusted p ≤ {LEVEL})",
        )

    def _panels(self) -> list[Callable[["Axes"], object]]:
        return [*super()._panels(), *self._forests(12)[:4]]

    def _sections(self) -> list[Section]:
        shown = self._printable(_strongest(self.effects, ROWS_SHOWN), len(self.compared))
        heading = f"Categories (the strongest {len(shown)} of {len(self.effects):,}; see .effects)"
        return [
            Section(heading, self.effects_meaning, table=shown.rename(columns=_spaced)),
            Section("Groups", table=self.group_summary.rename(columns=_spaced)),
        ]

    def _why_only_bayes(self) -> str:
        return (
            "The likely reason is a sample too small for permutations to reject, or a category "
            "whose few large counts the Bayes factor trusts more than the test does. Treat it "
            "with caution."
        )


def _spaced(name: str) -> str:
    return name.replace("_", " ")
