"""The table, plot and recommendation of a simulation study."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeshd.data import Shape
from bayeshd.display.numbers import format_list, format_number
from bayeshd.display.page import Page, Section
from bayeshd.results import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

SCENARIOS = {"level": "Level", "dense_power": "Power, dense", "sparse_power": "Power, sparse"}
# In Monte Carlo errors, and wide enough that none of several valid tests is blamed by chance.
LEVEL_MARGIN = 3.0
ADEQUATE_POWER = 0.8


class Calibration(Result):
    """The result of `calibrate`.

    Attributes
    ----------
    unit : str
        What the sizes count: "rows", "pairs" or "clusters".
    arms : int
        The number of arms that the units fall into.
    """

    shape: Shape
    unit: str
    arms: int
    alpha: float
    n_simulations: int
    dense_effect: float
    sparse_effect: float
    n_sparse: int
    notes: tuple[str, ...]
    seed: int
    _table: pd.DataFrame

    def to_frame(self) -> pd.DataFrame:
        """Rejection rates and their Monte Carlo standard errors, by test and size.

        `n` counts the units in the first arm, and `m` those in all others.
        """
        return self._table.assign(holds_level=~self._table["test"].isin(self._failures()))

    def _failures(self) -> list[str]:
        """The tests whose level, at one size or over all, exceeds alpha by more than chance."""
        levels = self._table.groupby("test", sort=False)["level"]
        error = np.sqrt(self.alpha * (1 - self.alpha) / self.n_simulations)
        margin = LEVEL_MARGIN + np.log(levels.size()) / LEVEL_MARGIN
        failed = (levels.max() > self.alpha + margin * error) | (
            levels.mean() > self.alpha + LEVEL_MARGIN * error / np.sqrt(levels.size())
        )
        return list(failed.index[failed])

    @property
    def recommended(self) -> str | None:
        """Of the tests that hold their level, the one whose weaker power is highest."""
        valid = self._table[~self._table["test"].isin(self._failures())]
        powers = valid.groupby("test", sort=False)[["dense_power", "sparse_power"]].mean()
        return powers.min(axis=1).idxmax() if len(powers) else None

    @property
    def recommendation(self) -> str:
        """That choice in words."""
        if self.recommended is None:
            return "None of these tests holds its level on data like these. Try means.omnibus."
        text = (
            f"Use {self.recommended}: among the tests that hold their level, it has the most power "
            "in its weaker scenario."
        )
        if failures := self._failures():
            text += f" These reject too many true nulls: {format_list(failures, 20)}."
        own = self._table[self._table["test"] == self.recommended]
        if len(own) > 1:
            enough = own[own[["dense_power", "sparse_power"]].min(axis=1) >= ADEQUATE_POWER]
            size = "none of the sizes tried"
            if len(enough):
                n, m = enough.loc[(enough.n + enough.m).idxmin(), ["n", "m"]]
                size = (
                    f"groups of {n} and {m} {self.unit}"
                    if self.arms == 2
                    else f"{n + m} {self.unit}"
                )
            text += f" It reaches {ADEQUATE_POWER:.0%} power in both scenarios with {size}."
        return text

    def report(self) -> str:
        """Sentences to paste into a paper."""
        return (
            f"Level and power at the {self.alpha * 100:g}% level were estimated from "
            f"{self.n_simulations:,} data sets per setting, simulated with the spreads and "
            f"correlations of the data ({self.shape}). The dense alternative shifted every "
            f"variable by {format_number(self.dense_effect, 2)} SD, and the sparse one "
            f"{self.n_sparse} of them by {format_number(self.sparse_effect, 2)} SD."
        )

    def plot(self) -> "Figure":
        """Level and power, with bars of two Monte Carlo errors."""
        from bayeshd.display import plots

        return plots.figure(*(partial(self._draw, scenario) for scenario in SCENARIOS))

    def _draw(self, scenario: str, axes: "Axes") -> None:
        from bayeshd.display import plots

        table, is_level = self._table.assign(rows=lambda t: t.n + t.m), scenario == "level"
        rate, bar = table[scenario], 2 * table[f"{scenario}_error"]
        limits = (0, max(3 * self.alpha, (rate + bar).max() * 1.05) if is_level else 1.02)
        if table["test"].is_unique:
            reference = self.alpha if is_level else None
            plots.forest(axes, table["test"], rate, rate - bar, rate + bar, reference=reference)
            axes.set_xlim(limits)
            plots.label(axes, SCENARIOS[scenario], "share rejected")
            return
        for i, (name, own) in enumerate(table.groupby("test", sort=False)):
            own = own.sort_values("rows")
            style: dict[str, Any] = {
                "color": plots.COLORS[i % len(plots.COLORS)],
                "marker": "osD^v<>p"[i % 8],
            }
            label = plots.literal(name)
            axes.errorbar(own["rows"], own[scenario], bar[own.index], label=label, ms=4, **style)
        if is_level:
            axes.axhline(self.alpha, color=plots.GREY, linewidth=0.8)
            axes.legend(fontsize=8, edgecolor="none")
        axes.set_ylim(limits)
        plots.label(axes, SCENARIOS[scenario], f"{self.unit} in all", "share rejected")

    def _page(self) -> Page:
        full = self.to_frame()
        table = full[["test", "n", "m"]].copy()
        for scenario, title in SCENARIOS.items():
            pairs = zip(full[scenario], full[f"{scenario}_error"], strict=True)
            table[title.lower()] = [f"{rate:.3f} ± {error:.3f}" for rate, error in pairs]
        sections = [
            Section(text=self.recommendation),
            Section("Plots", figure=self.plot),
            Section("Rejection rates ± Monte Carlo error", self.report(), table=table),
            Section("Notes", bullets=self.notes),
            Section("To repeat this", facts={"seed": str(self.seed)}),
        ]
        return Page("Level and power on data like these", str(self.shape), {}, sections)
