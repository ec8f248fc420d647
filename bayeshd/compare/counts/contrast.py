"""The mean shares of one group against others, with the precision that the design allows.

A row's proportions are unbiased for its group's composition whatever the depth or dispersion, so
everything rests on their means. A mean with variance `mean / exposure` is as precise as a Poisson
count of `mean * exposure`, and that quasi-likelihood stays sound where a category is rare.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.core.gram import Gram
from bayeshd.counts._dirichlet.table import Array, Codes, Table, ratio

# A group's own dispersion in a category gets half the weight once it rests on this many rows.
BORROWED_ROWS = 10
# A category gets half the weight in sums over categories once it is spread over this many rows.
HALF_WEIGHT_ROWS = 10
# The steadier group's level of dispersion is raised as if by this many of the other group's rows.
DOUBTED_ROWS = 2
# These were set by simulation, on Dirichlet, log-normal and real rows.
RARITY_ALLOWANCE = 2
MISSED_TAIL_ALLOWANCE = 1.5
LEAST_DENSITY_FOR_DENSE = 0.1
MOST_ROWS_FOR_CORRELATION = 600
BLOCK_WIDTH = 1024
TINY = 1e-300


@dataclass(frozen=True, eq=False)
class Units:
    """Independent units: rows, or the averages of clusters. `noise` is 1/depth for a row."""

    shares: sparse.csr_array
    noise: Array
    codes: Codes
    strata: Codes

    @classmethod
    def of(cls, table: Table, strata: Codes | None, clusters: Codes | None) -> "Units":
        layers = np.zeros_like(table.codes) if strata is None else strata[table.rows]
        rows = cls(table.shares(), 1 / table.totals, table.codes, layers)
        if clusters is None:
            return rows
        _, first, unit = np.unique(clusters[table.rows], return_index=True, return_inverse=True)
        average = _averaging(unit)
        return cls(
            average @ rows.shares, average**2 @ rows.noise, rows.codes[first], rows.strata[first]
        )


def _averaging(parts: Codes) -> sparse.csr_array:
    return sparse.csr_array((1 / np.bincount(parts)[parts], (parts, np.arange(len(parts)))))


@dataclass(frozen=True, eq=False)
class Estimates:
    """Arrays of the two sides (baseline first) by labellings by categories.

    Without the first axis: `variance` is the plain, unbiased variance of the difference.
    `support` is about how many rows' worth of a category the less precise side can expect.
    `caution` is a factor of at least 1 on the variances, for skewness.
    """

    means: Array
    exposures: Array
    variance: Array
    support: Array
    caution: Array

    @property
    def deviance(self) -> Array:
        """The quasi-likelihood ratio statistic for equal shares in each category."""
        counts = self.means * self.exposures
        common = counts.sum(axis=0) / self.exposures.sum(axis=0)
        logs = np.log(np.maximum(self.means, TINY) / np.maximum(common, TINY))
        return 2 * np.maximum((counts * logs).sum(axis=0), 0)


class Contrast:
    """`group` against `baseline` or against all other groups, in the strata that hold both."""

    def __init__(self, units: Units, group: int, baseline: int | None = None) -> None:
        inside = units.codes == group
        outside = ~inside if baseline is None else units.codes == baseline
        mixed = np.intersect1d(units.strata[inside], units.strata[outside])
        self.group = group
        self.rows = np.flatnonzero((inside | outside) & np.isin(units.strata, mixed))
        self.members: NDArray[np.bool_] = inside[self.rows]
        self.strata: Codes = np.searchsorted(mixed, units.strata[self.rows])
        self.df = len(self.rows) - len(mixed) - 1
        self._units, self._sizes = units, np.bincount(self.members, minlength=2)

    @property
    def is_estimable(self) -> bool:
        return bool(self._sizes.min() >= 2 and self.df >= 1)

    @cached_property
    def _shares(self) -> Any:
        shares = self._units.shares
        shares = shares if len(self.rows) == shares.shape[0] else shares[self.rows]
        is_dense = shares.nnz >= LEAST_DENSITY_FOR_DENSE * np.prod(shares.shape)
        return shares.toarray() if is_dense else shares

    @cached_property
    def _squares(self) -> Any:
        return self._shares**2

    @cached_property
    def _totals(self) -> tuple[Array, Array]:
        return self._shares.sum(axis=0), self._squares.sum(axis=0)

    @cached_property
    def _balance(self) -> Array:
        """For each unit, the share of its stratum that is in the group. Permutations keep it."""
        return (_averaging(self.strata) @ self.members)[self.strata]

    @property
    def residual_labels(self) -> Array:
        """The weights of the units in the difference of means, up to a factor."""
        return self.members - self._balance

    @cached_property
    def _within_strata(self) -> Array:
        means = _averaging(self.strata) @ self._shares
        return self._totals[1] - np.bincount(self.strata) @ means**2

    @property
    def pooled(self) -> Array:
        """The mean shares over both sides."""
        return self._totals[0] / len(self.rows)

    @cached_property
    def weights(self) -> Array:
        """Near 1 for a category that is spread over many units, near 0 for one in a few."""
        spread = ratio(self._totals[0] ** 2, self._totals[1])
        return spread / (spread + HALF_WEIGHT_ROWS)

    @cached_property
    def observed(self) -> Estimates:
        return self.estimate(self.members[None])

    def estimate(self, members: NDArray[np.bool_]) -> Estimates:
        """The estimates for each row of `members`, a rearrangement within strata."""
        inside, sizes = members.astype(float), self._sizes[:, None, None].astype(float)
        noise = self._units.noise[self.rows, None]
        sums = _both_sides(inside @ self._shares, self._totals[0])
        squares = _both_sides(inside @ self._squares, self._totals[1])
        noise = _both_sides(inside @ noise, noise.sum()) / sizes
        means = sums / sizes
        variances = np.maximum(squares - sums * means, 0) / (sizes - 1)
        levels = self._levels(means, variances, noise)
        dispersions = self._dispersions(means, variances, levels)
        if self.strata.any():
            means, sizes, unexplained = self._stratify(inside, sums, variances)
            dispersions, variances = dispersions * unexplained, variances * unexplained
        least = noise * np.maximum(1 - self.pooled, noise)
        dispersions = np.maximum(dispersions, least)
        support = self.pooled * sizes.min() / dispersions.max(axis=0)
        return Estimates(
            means=means,
            exposures=sizes / dispersions,
            variance=(variances / sizes).sum(axis=0),
            support=support,
            caution=self._caution(means, levels, dispersions, support),
        )

    def _levels(self, means: Array, variances: Array, noise: Array) -> Array:
        """Each side's variance-to-mean ratio over all categories."""
        metric = ratio(1, np.sqrt(self.pooled))[:, None]
        return np.maximum(ratio(variances @ metric, (means * (1 - means)) @ metric), noise)

    def _dispersions(self, means: Array, variances: Array, levels: Array) -> Array:
        """Variance-to-mean ratios: a side's own, shrunk to (side's level) x (category's level).

        A category that an overdispersed group happened to miss has no variance there, and an
        unshrunk t statistic would call that a difference. Likewise, two or three rows are often
        far more alike than their population.
        """
        df = self._sizes[:, None, None] - 1
        mass = df * means
        borrowed = levels * ratio((df / levels * variances).sum(axis=0), mass.sum(axis=0))
        support = np.minimum(ratio(mass, borrowed), df)
        own = support * ratio(variances, means)
        doubt = (levels.max(axis=0) / levels) ** (DOUBTED_ROWS / (df + DOUBTED_ROWS))
        return doubt * (own + BORROWED_ROWS * borrowed) / (support + BORROWED_ROWS)

    def _caution(self, means: Array, levels: Array, dispersions: Array, support: Array) -> Array:
        """Permutations even out unequal dispersions, so they cannot show two effects of skewness.

        A rare category bends a statistic by a term of order 1 / support. And if the noisier side
        happened to miss a long tail, both its mean and the category's level of dispersion are too
        low, the more so the more of the rows it has.
        """
        rarity = _imbalance(dispersions) ** 2 / (support + 1)
        noisier = _imbalance(levels)
        row_share = self._sizes[(noisier > 0).astype(int)] / len(self.rows)
        missed_tail = np.maximum(-2 * row_share * noisier * np.abs(noisier) * _imbalance(means), 0)
        return 1 + RARITY_ALLOWANCE * rarity + MISSED_TAIL_ALLOWANCE * missed_tail

    def _stratify(self, inside: Array, sums: Array, variances: Array) -> tuple[Array, Array, Array]:
        """Mantel-Haenszel means, their effective sizes, and the variance left within strata."""
        balance, labels = self._balance, self.residual_labels
        information = labels @ labels
        overlap = (inside * balance) @ self._shares
        means = np.maximum([balance @ self._shares - overlap, sums[1] - overlap], 0) / information
        sizes = information**2 / np.bincount(self.members, labels**2)[:, None, None]
        residual = np.maximum(self._within_strata - information * (means[1] - means[0]) ** 2, 0)
        raw = np.tensordot(self._sizes - 1, variances, 1) / (len(self.rows) - 2)
        return means, sizes, ratio(residual / self.df, raw)

    @cached_property
    def redundancy(self) -> float:
        """How many categories vary together as one: tr R² / p for their correlations R.

        The part of each square that a unit has with itself is projected out, above and below, so
        that a few extreme units do not pass for correlation.
        """
        rows = self._rows_for_correlation()
        strata = self.strata[rows]
        same = strata[:, None] == strata
        centring = np.eye(len(rows)) - same / same.sum(axis=0)
        labels = centring @ self.members[rows]
        centring -= ratio(np.outer(labels, labels), labels @ labels)
        residualise = centring @ (np.abs(labels)[:, None] * centring)
        inverse = np.linalg.pinv(centring**2, rcond=1e-10, hermitian=True)
        independent = []

        def blocks() -> Iterator[Array]:
            shares = sparse.csc_array(self._shares[rows])
            for start in range(0, shares.shape[1], BLOCK_WIDTH):
                part = slice(start, start + BLOCK_WIDTH)
                block = residualise @ shares[:, part]
                lengths = np.linalg.norm(block, axis=0)
                varies = lengths > 1e-12 * self.pooled[part]
                block *= ratio(np.sqrt(self.weights[part]) * varies, lengths)
                squares = block**2
                own = np.sum(squares * (inverse @ squares))
                independent.append(np.sum(squares.sum(axis=0) ** 2) - own)
                yield block

        gram = Gram(blocks())
        joint = np.sum(gram.matrix**2) - gram.diagonal @ inverse @ gram.diagonal
        return float(np.clip(joint / max(sum(independent), 1e-9), 1, len(self.pooled)))

    def _rows_for_correlation(self) -> Codes:
        order, run = np.argsort(self.strata, kind="stable"), 4
        if len(order) <= MOST_ROWS_FOR_CORRELATION:
            return order
        starts = np.linspace(0, len(order) - run, MOST_ROWS_FOR_CORRELATION // run).astype(int)
        return order[(starts[:, None] + np.arange(run)).ravel()]


def _both_sides(inside: Array, total: Array | float) -> Array:
    """The rest of the total, without what rounding leaves of a true zero, and then `inside`."""
    rest = total - inside
    return np.stack([rest * (rest > 1e-13 * total), inside])


def _imbalance(sides: Array) -> Array:
    """From -1 to 1, and positive where the second side is the larger."""
    return (sides[1] - sides[0]) / (sides[0] + sides[1] + TINY)
