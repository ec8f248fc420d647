"""Which variables differ? Shrunken estimates beside one test per variable."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeshd.core.multiplicity import FDR
from bayeshd.core.options import check_count
from bayeshd.data import Shape
from bayeshd.display.page import Page, Section
from bayeshd.means._study import Study
from bayeshd.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

CI_PROB = 0.89
SURE_DIRECTION = 0.975
N_SHOWN = 15


class Effects(Result):
    """The posterior difference in each variable, in its own units.

    Attributes
    ----------
    posterior : xarray.DataTree
        The draws of `models.sparse_means`, for ArviZ.
    contrast : str
        What a difference is, such as "ALL - AML".
    ci_prob : float
        The probability of the intervals.
    """

    posterior: Any
    contrast: str
    ci_prob: float
    shape: Shape
    _univariate: pd.DataFrame

    @property
    def converged(self) -> bool:
        return bool(self.posterior.attrs["converged"])

    def to_frame(self) -> pd.DataFrame:
        """One row per variable, in the input's order; variables left out have empty rows.

        `estimate` is the posterior mean and `lower` and `upper` bound the equal-tailed interval.
        `p_direction` is the probability of the likelier sign. `difference` and `pvalue` are those
        of `univariate`, and `adjusted_pvalue` holds the false discovery rate (Benjamini-Hochberg).
        """
        variable = self.posterior["posterior"]["difference"]
        draws = variable.values.reshape(-1, variable.shape[-1])
        lower, upper = np.quantile(draws, [(1 - self.ci_prob) / 2, (1 + self.ci_prob) / 2], axis=0)
        positive = (draws > 0).mean(axis=0)
        table = pd.DataFrame(
            {
                "estimate": draws.mean(axis=0, dtype=float),
                "lower": lower,
                "upper": upper,
                "p_direction": np.maximum(positive, 1 - positive),
            },
            index=variable["column"].values,
        ).reindex(self._univariate.index)
        return table.join(self._univariate[["difference", "pvalue", "adjusted_pvalue"]])

    def _leading(self, table: pd.DataFrame, count: int) -> pd.DataFrame:
        """The variables with the largest estimates relative to their intervals."""
        strength = (table["estimate"].abs() / (table["upper"] - table["lower"])).dropna()
        return table.loc[strength.nlargest(count).index]

    def report(self) -> str:
        """A sentence to paste into a paper."""
        table = self.to_frame()
        return (
            f"Under a hierarchical shrinkage model ({self.shape}), the sign of {self.contrast} had "
            f"a posterior probability above {SURE_DIRECTION} for "
            f"{(table['p_direction'] > SURE_DIRECTION).sum():,} variables; t tests found "
            f"{(table['adjusted_pvalue'] <= FDR).sum():,} at a false discovery rate of {FDR:.0%}."
        )

    def plot(self, n_shown: int = N_SHOWN) -> "Figure":
        """The clearest differences, and how far all of them were shrunk."""
        from bayeshd.display import plots

        check_count("n_shown", n_shown)
        table = self.to_frame()
        leading = self._leading(table, n_shown).sort_values("estimate", ascending=False)

        def forest(axes: "Axes") -> None:
            plots.forest(axes, leading.index, *leading[["estimate", "lower", "upper"]].T.values)
            interval = f"{100 * self.ci_prob:g}% interval"
            plots.label(axes, "Clearest differences", f"{self.contrast}, {interval}")

        def shrinkage(axes: "Axes") -> None:
            found = table["adjusted_pvalue"] <= FDR
            axes.axline((0, 0), slope=1, color=plots.GREY, linewidth=0.8)
            for rows, color, marker, name in (
                (table[~found], plots.GREY, ".", "other"),
                (table[found], plots.BLUE, "+", f"FDR ≤ {FDR:g}"),
            ):
                x, y = rows["difference"], rows["estimate"]
                axes.plot(x, y, marker, color=color, label=name, markersize=4, rasterized=True)
            axes.legend(fontsize=8, edgecolor="none")
            plots.label(axes, "Shrinkage", "observed difference", "posterior mean")

        return plots.figure(forest, shrinkage, size=(4.8, max(3.4, 0.22 * len(leading))))

    def _page(self) -> Page:
        attrs = self.posterior.attrs
        checks = {"largest R-hat": f"{attrs['max_rhat']:.3f}", "least ESS": round(attrs["min_ess"])}
        sections = [
            Section(text=self.report()),
            Section("Plots", figure=self.plot),
            Section("Clearest differences", table=self._leading(self.to_frame(), N_SHOWN)),
            Section("Sampler", attrs["problems"], facts=checks),
        ]
        return Page(f"Differences by variable: {self.contrast}", str(self.shape), {}, sections)


def estimate_effects(study: Study, univariate: pd.DataFrame, ci_prob: float, seed: int) -> Effects:
    from bayeshd.inference.sampling import sample
    from bayeshd.models._sparse_means import build

    labels = study.grouped.labels
    return Effects(
        posterior=sample(build(study), rng=seed),
        contrast=" - ".join(map(str, labels)) if study.shape.groups else "the mean",
        ci_prob=ci_prob,
        shape=study.shape,
        _univariate=univariate,
    )
