"""Independent rows from a study with strata or clusters, and how they may be permuted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth

from bayeshd.core.gram import Array, Gram
from bayeshd.core.permutations import Codes, design_codes, indicators
from bayeshd.covariance.checks import within_rows
from bayeshd.covariance.tests.alignment import align, untied
from bayeshd.data import Grouped, Samples, as_groups
from bayeshd.design.algebra import centre_within, sums_by

LEAST_ROWS = 4
UNTYING_STEPS = 4


@dataclass(frozen=True, eq=False)
class Design:
    """Labels move within `blocks`, which divide the `strata`. Those differ in their means."""

    grouped: Grouped
    strata: Codes | None = None
    blocks: Codes | None = None
    notes: tuple[str, ...] = ()

    @cached_property
    def _cells(self) -> Codes:
        """The rows that share a group and a stratum."""
        codes = self.grouped.codes
        return codes if self.strata is None else _crossed(codes, self.strata)

    @property
    def is_matched(self) -> bool:
        """Whether the strata are too small to have covariance matrices of their own, like pairs."""
        return self.strata is not None and self.grouped.n <= 2 * len(np.unique(self._cells))

    def residuals(self) -> tuple[Array, Codes]:
        """The rows from which each group's matrix is estimated, and its degrees of freedom."""
        rows, codes = within_rows(self.grouped), self.grouped.codes
        if self.strata is None or self.is_matched:
            return rows, np.bincount(codes) - 1
        first_rows = np.unique(self._cells, return_index=True)[1]
        return centre_within(self._cells, rows), np.bincount(codes) - np.bincount(codes[first_rows])

    def exchangeable(self, *, by_median: bool = True) -> Array:
        """The rows without the shifts between groups, in columns of mean zero and unit length."""
        rows, sizes = within_rows(self.grouped), self.grouped.sizes
        if self.strata is None:
            rows = align(rows, sizes) if by_median else rows
        else:
            # A stratum's level plus a group's shift is fitted to the centre of each cell.
            cells = pd.DataFrame(rows).groupby(self._cells)
            centres = cells.transform("median").to_numpy() if by_median else rows
            shifts = (np.linalg.pinv(self._contrasts) @ centres)[self.grouped.codes]
            levels = centres - shifts - centre_within(self.strata, centres - shifts)
            rows -= shifts + levels
            rows = align(rows, sizes) if by_median else rows
            rows = rows + levels if self.is_matched else centre_within(self.strata, rows)
            rows -= rows.mean(axis=0)
        return rows / np.linalg.norm(rows, axis=0)

    @cached_property
    def _contrasts(self) -> Array:
        """The groups' indicators, centred within strata."""
        assert self.strata is not None
        members = indicators(self.grouped.codes[None], len(self.grouped.arrays))[:, 0]
        return centre_within(self.strata, members.T)

    def gram(self, rows: Array) -> Gram:
        """That of exchangeable rows, without the ties that estimating their centres has made."""
        gram = Gram([rows])
        if self.strata is None or gram.is_tall:
            return untied(gram, self.grouped.codes)
        strata, matrix = self.strata, gram.matrix
        own, mean_lengths = _own_lengths(matrix, strata)
        # Ties follow the contrasts between groups, more strongly in a stratum that varies more.
        if self.is_matched:
            weights = np.column_stack([np.ones(len(strata)), mean_lengths / mean_lengths.mean()])
        else:
            weights = indicators(strata[None], int(strata.max()) + 1)[:, 0].T
        basis = orth(np.hstack([weights * column[:, None] for column in self._contrasts.T]), 1e-8)
        # They also bias the lengths from which they are estimated, so the step is repeated.
        for _ in range(UNTYING_STEPS):
            matrix = matrix - basis @ (basis.T @ (matrix - np.diag(own)) @ basis) @ basis.T
            own, mean_lengths = _own_lengths(matrix, strata)
        if not self.is_matched:
            same = strata == strata[:, None]
            matrix += same * (mean_lengths / same.sum(axis=0))
        return Gram.from_matrix(matrix)


def _own_lengths(matrix: Array, strata: Codes) -> tuple[Array, Array]:
    """Each row's squared distance from its stratum's true mean, and that stratum's average."""
    sizes = np.bincount(strata)[strata]
    lengths = centre_within(strata, centre_within(strata, matrix).T).diagonal()
    means = np.bincount(strata, lengths)[strata] / (sizes - 1)
    return np.where(sizes > 2, (sizes * lengths - means) / np.maximum(sizes - 2, 1), means), means


def as_design(data: Sequence[Any], strata: Any, clusters: Any) -> Design:
    """Average each cluster, and keep the rows that can be exchanged with another group's."""
    grouped = as_groups(data, "compare_covariances", max_groups=None, min_rows=LEAST_ROWS)
    notes = tuple(note for table in data if isinstance(table, Samples) for note in table.notes)
    if strata is None and clusters is None:
        return Design(grouped, notes=notes)
    whole = len(data) == 1 and isinstance(data[0], Samples)
    table = data[0] if whole else Samples(np.zeros((grouped.n, 1)), group=grouped.codes)
    stratum_codes, cluster_codes, design_notes = design_codes(table, strata, clusters)
    order, notes = np.argsort(table.codes, kind="stable"), notes + design_notes
    parts = np.zeros(grouped.n, np.intp) if stratum_codes is None else stratum_codes[order]
    units = np.arange(grouped.n) if cluster_codes is None else pd.factorize(cluster_codes[order])[0]
    _, first_rows, counts = np.unique(units, return_index=True, return_counts=True)
    values = sums_by(units, np.vstack(grouped.arrays)) / counts[:, None]
    codes, parts = grouped.codes[first_rows], parts[first_rows]
    # An average of more rows varies less, so only clusters of one size are exchangeable.
    blocks = _crossed(parts, counts)
    kept = (pd.Series(codes).groupby(blocks).transform("nunique") > 1).to_numpy()
    if clusters is not None:
        notes += (f"The {grouped.n:,} rows were averaged within {len(values):,} clusters.",)
    if np.ptp(counts):
        notes += (
            "Clusters were compared only with those of the same size in another group, which "
            f"{kept.sum():,} of the {len(kept):,} have.",
        )
    arrays = tuple(values[kept & (codes == code)] for code in range(len(grouped.arrays)))
    _require_rows(grouped, [len(array) for array in arrays])
    design = Design(
        Grouped(arrays, grouped.labels, grouped.names),
        None if strata is None else pd.factorize(parts[kept])[0],
        pd.factorize(blocks[kept])[0] if strata is not None or np.ptp(blocks[kept]) else None,
        notes,
    )
    _require_rows(grouped, design.residuals()[1] + 1)
    return design


def _crossed(first: Codes, second: Codes) -> Codes:
    return pd.factorize(first * (second.max() + 1) + second)[0]


def _require_rows(grouped: Grouped, counts: Any) -> None:
    if min(counts) < LEAST_ROWS:
        raise ValueError(
            f"Group {grouped.labels[np.argmin(counts)]!r} has the equivalent of {min(counts)} "
            f"independent rows, and {LEAST_ROWS} are needed. A cluster counts as one, and only if "
            "another group has a cluster of its size in its stratum; each further stratum costs "
            "one. Keep the same number of rows for every cluster, or merge small strata."
        )
