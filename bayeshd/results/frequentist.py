"""The result of a significance test."""

import math
from collections.abc import Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data import Shape
from bayeshd.display.numbers import format_number, format_pvalue
from bayeshd.display.page import Page, Section
from bayeshd.results.base import Result, Sized
from bayeshd.results.wording import describe, in_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class TestResult(Result, Sized):
    """A statistic and its p-value.

    Attributes
    ----------
    statistic, pvalue : float
    method : str
        The test's name.
    null_hypothesis, alternative : str
        Clauses such as "the groups have the same mean".
    shape : Shape
        n, p and the group sizes; `n` and `p` are also attributes.
    calibration : str
        The analytic law, or the kind of resample in the plural, such as "permutations".
    null_distribution : ndarray or None
        The resampled statistics.
    exhaustive : bool
        Whether those are all the other arrangements, so that the p-value is exact.
    assumptions, notes : tuple of str
        What the test relies on, and what happened with these data.
    details : dict
        Further values, such as degrees of freedom and the columns that were left out.
    """

    __test__ = False

    method: str
    statistic: float
    pvalue: float
    statistic_name: str = "statistic"
    null_hypothesis: str
    alternative: str
    shape: Shape
    calibration: str
    null_distribution: NDArray[np.float64] | None = None
    exhaustive: bool = False
    assumptions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if math.isnan(self.statistic) or not 0 <= self.pvalue <= 1:
            raise ValueError(
                f"{self.method} is undefined for these data: too few distinct rows to estimate "
                "the variance of its statistic."
            )
        object.__setattr__(self, "statistic", float(self.statistic))
        object.__setattr__(self, "pvalue", float(self.pvalue))

    @property
    def n_resamples(self) -> int:
        """The number of resamples behind the p-value; 0 if it is analytic."""
        return 0 if self.null_distribution is None else len(self.null_distribution)

    @property
    def at_floor(self) -> bool:
        """Whether no resample was as extreme as the data, so that the p-value is a bound."""
        sampled = self.n_resamples > 0 and not self.exhaustive
        return sampled and self.pvalue * (self.n_resamples + 1) < 1.5

    @property
    def source(self) -> str:
        """Where the p-value comes from, in words."""
        if self.exhaustive:
            return f"all {self.n_resamples + 1:,} {self.calibration}"
        return f"{self.n_resamples:,} {self.calibration}" if self.n_resamples else self.calibration

    def pvalue_text(self, prefix: str = "p") -> str:
        """The p-value as it should be printed."""
        return format_pvalue(self.pvalue, bound=self.at_floor, prefix=prefix)

    def to_frame(self) -> pd.DataFrame:
        """One row, unrounded."""
        row = {
            "method": self.method,
            "statistic": self.statistic,
            "pvalue": self.pvalue,
            "null": self.source,
            "n": self.n,
            "p": self.p,
            "assumptions": "; ".join(self.assumptions),
        }
        return pd.DataFrame([row])

    def report(self) -> str:
        """A sentence to paste into a paper."""
        return (
            f"For the hypothesis that {self.null_hypothesis}, {in_sentence(self.method)} gave "
            f"{self.statistic_name} = {format_number(self.statistic)}, {self.pvalue_text()} "
            f"({self.source}), on {describe(self.shape)}."
        )

    def plot(self) -> "Figure":
        """The resampled null distribution with the observed statistic."""
        from bayeshd.display import plots

        return plots.figure(self._draw, size=(5, 3.2))

    def _draw(self, axes: "Axes") -> None:
        from bayeshd.display import plots

        if self.null_distribution is None:
            raise ValueError('An analytic p-value has no draws to plot. Use null="resampling".')
        plots.histogram(
            axes,
            self.null_distribution,
            self.statistic,
            values_label="null",
            marked_label="observed",
        )
        plots.label(
            axes, f"Null distribution, {self.pvalue_text()}", self.statistic_name, self.calibration
        )

    def _page(self) -> Page:
        scalars = {k: v for k, v in self.details.items() if isinstance(v, int | float | str)}
        facts = {"H0": self.null_hypothesis, "H1": self.alternative, "p-value from": self.source}
        sections = [
            Section(facts=facts | scalars),
            Section("Assumptions", bullets=self.assumptions),
            Section("Notes", bullets=self.notes),
        ]
        if self.n_resamples:
            sections.append(Section("Null distribution", figure=self.plot))
        headlines = {
            self.statistic_name: format_number(self.statistic, 4),
            "p-value": self.pvalue_text(""),
        }
        return Page(self.method, str(self.shape), headlines, sections)
