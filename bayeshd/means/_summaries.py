"""The summaries of a study that the headline test and the headline Bayes factor share."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from bayeshd.core.gram import Array
from bayeshd.means._columns import compared_pairs
from bayeshd.means._cross_fitting import CrossFit
from bayeshd.means._kernel import Kernel
from bayeshd.means._likeness import Likeness, check_likeness
from bayeshd.means._study import Study
from bayeshd.means._tail import SumOfSquares
from bayeshd.means._univariate import CautiousT, cautious_t


class Summaries:
    """Pass `likeness` and `cross_fit` to reuse those of a wider study with the same rows.

    `most_rows` is that of `Gram`.
    """

    def __init__(
        self,
        study: Study,
        likeness: Likeness | None = None,
        cross_fit: CrossFit | None = None,
        most_rows: int | None = None,
    ) -> None:
        self.study = study
        self.likeness = likeness or check_likeness(study)
        self.cross_fit = None if self.likeness.alike else cross_fit or CrossFit(study)
        self.kernel = Kernel.of(study, most_rows)

    @cached_property
    def _ceiling(self) -> float:
        return np.inf if self.cross_fit is None else self.cross_fit.z(self.study)

    def confirmed(self, z: float, null: Array) -> float:
        """A studentised sum of squares, capped if its relabelled values cannot be trusted.

        Those know neither the bias of the columns' scaling nor how few rows a noisy group has.
        """
        if self.likeness.alike:
            return z
        reaching = int(self.least_pvalue * (len(null) + 1))
        cap = np.sort(null)[-min(reaching, len(null))] if reaching else np.inf
        return min(z, self._ceiling, cap)

    @cached_property
    def sum_of_squares(self) -> SumOfSquares:
        """The sum of squares against the noise alone, with the terms of its analytic law."""
        plain = self.kernel.against_noise(self.study)
        most = len(self.study.columns) * max(1, self.study.n_groups - 1)
        dimension = float(np.clip(plain.dimension, 1, most))
        return plain._replace(z=min(plain.z, self._ceiling), dimension=dimension)

    @property
    def least_pvalue(self) -> float:
        """For unlike groups, the sum's p-value under its analytic law."""
        return 0.0 if self.likeness.alike else float(ndtr(-self.sum_of_squares.normal_score))

    @cached_property
    def t(self) -> CautiousT:
        """For every pair of groups in turn."""
        parts = [
            cautious_t(self.study, self.likeness, block, pair)[1]
            for pair in compared_pairs(self.study)
            for block in self.study.blocks()
        ]
        return CautiousT(*np.concatenate(parts, axis=1))

    @property
    def notes(self) -> tuple[str, ...]:
        return self.likeness.notes + self.study.notes
