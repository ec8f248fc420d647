"""The result of `marginal_likelihood`."""

from collections.abc import Hashable, Mapping
from dataclasses import field
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayeshd.data import Shape
from bayeshd.display.page import Page, Section
from bayeshd.results import Result


class MarginalLikelihood(Result):
    """The density of the data under a model, averaged over its prior.

    Attributes
    ----------
    log_marginal_likelihood : float
    error : float
        Its Monte Carlo standard error, which includes that of the prior's constant; 0 for a closed
        form.
    method : str
        "bridge sampling", "annealed bridge sampling" or "closed form".
    """

    log_marginal_likelihood: float
    error: float
    method: str
    shape: Shape
    notes: tuple[str, ...] = ()
    _observed: tuple[NDArray[np.float64], ...]
    _conditions: Mapping[str, Any] = field(default_factory=dict)
    _improper: Mapping[str, Hashable] = field(default_factory=dict)
    # The log constants that were subtracted, with their errors. Equal ones cancel in a ratio.
    _constants: Mapping[Hashable, tuple[float, float]] = field(default_factory=dict)

    def _text(self) -> str:
        error = f" ± {max(self.error, 0.001):.3f}" if self.error else ""
        return f"{self.log_marginal_likelihood:,.3f}{error}"

    def to_frame(self) -> pd.DataFrame:
        """One row, unrounded."""
        names = ("method", "log_marginal_likelihood", "error")
        return pd.DataFrame([{name: getattr(self, name) for name in names}])

    def report(self) -> str:
        """A sentence to paste into a paper."""
        return f"The log marginal likelihood ({self.shape}) was {self._text()} ({self.method})."

    def _page(self) -> Page:
        headlines = {"log marginal likelihood": self._text(), "from": self.method}
        notes = Section("Notes", bullets=self.notes)
        return Page("Marginal likelihood", str(self.shape), headlines, [notes])
