"""A study's design, reduced to independent rows in one or more groups."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import gammaln

from bayeshd.core.gram import BLOCK_CELLS, LEAST_BLOCK_WIDTH, Array
from bayeshd.core.permutations import Codes, indicators, permutations, sign_flips
from bayeshd.core.resampling import Draw
from bayeshd.data import Grouped, Shape
from bayeshd.linear.study import left_out_note, no_variation

MOST_CACHED_CELLS = 2**24
CONSTANT_TOLERANCE = 1e-14


class Block(NamedTuple):
    """Some usable columns, with unit mean square and zeros in their missing cells."""

    values: Array
    observed: Array | None
    columns: NDArray[np.intp]
    scales: Array


def sums_by(parts: Codes, values: Array) -> Array:
    """The sum of the rows in each part."""
    if not parts.any():
        return values.sum(axis=0, keepdims=True)
    rows = np.arange(len(parts))
    return sparse.csr_array((np.ones(len(parts)), (parts, rows))) @ values


def centre_within(parts: Codes, values: Array, observed: Array | None = None) -> Array:
    """Subtract each part's mean. Cells that are not observed must be zero, and stay so."""
    return _subtract(values.copy(), _means(parts, values, observed), parts, observed)


def _means(parts: Codes, values: Array, observed: Array | None) -> Array:
    counts = np.bincount(parts)[:, None] if observed is None else sums_by(parts, observed)
    return sums_by(parts, values) / np.maximum(counts, 1)


def _subtract(values: Array, means: Array, parts: Codes, observed: Array | None) -> Array:
    values -= means if len(means) == 1 else means[parts]
    if observed is not None:
        values *= observed
    return values


@dataclass(frozen=True, eq=False)
class Study:
    """Independent rows, stacked by group. A single group is compared with zero.

    Label-free centring and scaling happen here, so that permutations stay exact.
    """

    grouped: Grouped
    strata: Codes
    shape: Shape
    null_hypothesis: str
    alternative: str
    design_notes: tuple[str, ...] = ()

    @property
    def n_groups(self) -> int:
        return len(self.grouped.arrays)

    @cached_property
    def codes(self) -> Codes:
        return self.grouped.codes

    @cached_property
    def cells(self) -> Codes:
        """A code for each combination of stratum and group that occurs."""
        return np.unique(self.strata * self.n_groups + self.codes, return_inverse=True)[1]

    def detached(self) -> "Study":
        """A copy without cached arrays, which is cheaper to send to another process."""
        return replace(self)

    def of_columns(self, columns: NDArray[np.intp]) -> "Study":
        arrays = tuple(array[:, columns] for array in self.grouped.arrays)
        names = self.grouped.variables(columns)
        return replace(self, grouped=Grouped(arrays, self.grouped.labels, names))

    @property
    def is_small(self) -> bool:
        """Whether the blocks are kept. Otherwise each pass makes them anew."""
        return self.grouped.n * self.grouped.p <= MOST_CACHED_CELLS

    def blocks(self) -> Iterable[Block]:
        """The usable columns, centred within strata unless there is only one group."""
        return self._cached_blocks if self.is_small else self._make_blocks()

    @cached_property
    def _cached_blocks(self) -> list[Block]:
        return list(self._make_blocks())

    @cached_property
    def _scalings(self) -> dict[int, tuple[Array, Array, Codes]]:
        """By a block's first column: its means and scales, and the columns that it keeps."""
        return {}

    def _make_blocks(self) -> Iterator[Block]:
        width = max(LEAST_BLOCK_WIDTH, BLOCK_CELLS // self.grouped.n)
        for start in range(0, self.grouped.p, width):
            values = np.vstack([array[:, start : start + width] for array in self.grouped.arrays])
            observed = None
            if self.has_missing and (missing := np.isnan(values)).any():
                values[missing], observed = 0.0, 1.0 - missing
            if start in self._scalings:
                _subtract(values, self._scalings[start][0], self.strata, observed)
            else:
                self._scalings[start] = self._centre_and_measure(values, observed)
            _, scales, kept = self._scalings[start]
            if len(kept) < values.shape[1]:
                values, observed = values[:, kept], None if observed is None else observed[:, kept]
            if len(kept):
                yield Block(np.divide(values, scales, out=values), observed, start + kept, scales)

    def _centre_and_measure(
        self, values: Array, observed: Array | None
    ) -> tuple[Array, Array, Codes]:
        rounding = CONSTANT_TOLERANCE * np.abs(values).max(axis=0)
        means = _means(self.strata, values, observed) if self.n_groups > 1 else np.zeros((1, 1))
        _subtract(values, means, self.strata, observed)
        counts = len(values) if observed is None else np.maximum(observed.sum(axis=0), 1)
        scales = np.sqrt(np.einsum("ij,ij->j", values, values) / counts)
        usable = True if observed is None else (sums_by(self.codes, observed) >= 2).all(axis=0)
        kept = np.flatnonzero(usable & (scales > rounding))
        return means, scales[kept], kept

    @cached_property
    def columns(self) -> NDArray[np.intp]:
        """The positions of the usable columns."""
        return np.concatenate([np.empty(0, np.intp), *(block.columns for block in self.blocks())])

    @cached_property
    def has_missing(self) -> bool:
        return any(np.isnan(array.sum()) for array in self.grouped.arrays)

    @cached_property
    def left_out(self) -> dict[str, list[str]]:
        """The names of the other columns, by reason."""
        unused = np.setdiff1d(np.arange(self.grouped.p), self.columns, assume_unique=True)
        counts = [(~np.isnan(array[:, unused])).sum(axis=0) for array in self.grouped.arrays]
        scarce = np.min(counts, axis=0) < 2
        constant = "constant within strata" if self.strata.any() else "constant"
        return {
            constant: self.grouped.variables(unused[~scarce]),
            "observed fewer than twice in some group": self.grouped.variables(unused[scarce]),
        }

    @property
    def notes(self) -> tuple[str, ...]:
        notes = (left_out_note(names, reason) for reason, names in self.left_out.items())
        return sum(notes, self.design_notes)

    @property
    def details(self) -> dict[str, Any]:
        return {"left_out": tuple(name for names in self.left_out.values() for name in names)}

    def require_variation(self, method: str) -> "Study":
        if self.n_groups == 1:
            rows = self.grouped.arrays[0]
            varies = (np.fmax.reduce(rows) > np.fmin.reduce(rows)).any()
        else:
            varies = len(self.columns) > 0
        if not varies and not any(list(self.left_out.values())[1]):
            raise no_variation(method)
        if not varies or not len(self.columns):
            raise ValueError(f"{method} has no variable to work on. {' '.join(self.notes)}")
        return self

    @property
    def observed_labels(self) -> NDArray[Any]:
        """The data's own labelling, as a batch of one from `relabellings`."""
        return self.codes[None] if self.n_groups > 1 else np.ones((1, self.grouped.n))

    @property
    def relabellings(self) -> Draw:
        if self.n_groups == 1:
            return sign_flips(self.grouped.n)
        return permutations(self.codes, self.strata if self.strata.any() else None)

    @property
    def relabelling_name(self) -> str:
        if self.n_groups == 1:
            return "sign flips"
        return "permutations within strata" if self.strata.any() else "permutations"

    @property
    def least_pvalue(self) -> float:
        """The share of relabellings that are the data's own, up to the groups' names."""
        if self.n_groups == 1:
            return 2.0 ** (1 - self.grouped.n)
        cells = sums_by(self.strata, np.eye(self.n_groups)[self.codes])
        twins = np.unique(cells, axis=1, return_counts=True)[1]
        log_count = gammaln(cells.sum(axis=1) + 1).sum() - gammaln(cells + 1).sum()
        return float(np.exp(gammaln(twins + 1).sum() - log_count))

    def contrasts(self, labels: NDArray[Any], strata: Codes | None = None) -> Array:
        """Contrasts by labellings by rows, whose outer products add up to the hat matrix."""
        if self.n_groups == 1:
            return labels[None] / np.sqrt(self.grouped.n)
        own = indicators(self.codes[None], self.n_groups)[:, 0].T
        shares = own - centre_within(self.strata if strata is None else strata, own)
        count, sizes = (1 if self.n_groups == 2 else self.n_groups), np.array(self.grouped.sizes)
        norms = np.sqrt([sizes.prod() / sizes.sum()] if count == 1 else sizes)
        return (indicators(labels, count) - shares.T[:count, None]) / norms[:, None, None]

    @property
    def effective_size(self) -> float:
        """h, such that a standardised effect s moves a t statistic by s √h."""
        if self.n_groups == 1:
            return self.grouped.n
        own = centre_within(self.strata, np.eye(self.n_groups)[self.codes])
        return float(np.sum(own**2) / (2 * (self.n_groups - 1)))
