"""Hotelling's statistic and Zoh's Bayes factor on projected data, through R²."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betaincc, fdtri, gammaln, logsumexp

from bayeshd.core.gram import Array, centred_blocks
from bayeshd.core.options import check_count
from bayeshd.core.parallel import parallel_map
from bayeshd.core.permutations import permutations
from bayeshd.core.projections import Projection, Projector
from bayeshd.core.random import Seed, as_seed, spawn
from bayeshd.core.resampling import batch_size_for, resample
from bayeshd.data import Grouped
from bayeshd.means._study import no_variation

N_PROJECTIONS = 1000
MOST_PROJECTIONS = 1_000_000
DEPENDENCE_TOLERANCE = 1e-9


@cache
def best_dimension(df: int, alpha: float = 0.05) -> int:
    """The k with the smallest critical value of F(k, df + 1 - k)."""
    k = np.arange(1, df + 1)
    return int(k[fdtri(k, df + 1 - k, 1 - alpha).argmin()])


def critical_f(k: int, df: int, alpha: float = 0.05) -> float:
    return float(fdtri(k, df + 1 - k, 1 - alpha))


def f_statistic(r2: ArrayLike, k: int, df: int) -> Array:
    with np.errstate(divide="ignore"):
        return np.divide(r2, np.subtract(1, r2)) * (df + 1 - k) / k


def f_pvalue(r2: ArrayLike, k: int, df: int) -> Array:
    return betaincc(k / 2, (df + 1 - k) / 2, r2)


def log_bayes_factor(r2: ArrayLike, k: int, df: ArrayLike, eta: ArrayLike) -> Array:
    """Zoh's log BF10, where eta is the effective sample size over tau."""
    unexplained = np.log1p(np.multiply(eta, np.subtract(1, r2))) - np.log1p(eta)
    return -k / 2 * np.log1p(eta) - np.add(df, 1) / 2 * unexplained


def log_cauchy_bayes_factor(r2: Array, k: int, df: int, size: float, scale: float) -> Array:
    """The same with 1/tau ~ InverseGamma(1/2, scale²/(2k)), by the trapezoid rule in its log."""
    rate, step = scale**2 / (2 * k), min(0.25, 0.7 / np.sqrt(k))
    log_variance = np.log(rate) + np.arange(-8, 60, step)
    log_prior = (np.log(rate) - log_variance) / 2 - rate * np.exp(-log_variance) - gammaln(0.5)
    terms = log_bayes_factor(r2[:, None], k, df, size * np.exp(log_variance)) + log_prior
    return logsumexp(terms, axis=1) + np.log(step)


def log_mean(logs: Array) -> tuple[float, float]:
    """The log of the mean of Monte Carlo draws given as logs, and its standard error."""
    ratios = np.exp(logs - logs.max())
    error = ratios.std(ddof=1) / np.sqrt(len(logs)) / ratios.mean() if len(logs) > 1 else 0.0
    return float(logs.max() + np.log(ratios.mean())), float(error)


def orthonormal_bases(tables: Array) -> Array:
    """A basis of each table's column space, padded with zero columns where it lacks rank."""
    lengths = np.linalg.norm(tables, axis=1, keepdims=True)
    tables = tables / np.where(lengths > 0, lengths, 1)
    bases, triangles = np.linalg.qr(tables)
    pivots = np.abs(np.diagonal(triangles, axis1=1, axis2=2))
    for i in np.flatnonzero(pivots.min(axis=1) < DEPENDENCE_TOLERANCE):
        vectors, values, _ = np.linalg.svd(tables[i], full_matrices=False)
        bases[i] = vectors * (values > DEPENDENCE_TOLERANCE)
    return bases


def r_squared(bases: Array, codes: NDArray[np.integer]) -> Array:
    """|Q'c|² for the unit contrast c of each labelling: labellings by bases."""
    contrasts = codes - codes[0].mean()
    contrasts /= np.linalg.norm(contrasts[0])
    count, n, k = bases.shape
    coordinates = (bases.transpose(0, 2, 1).reshape(-1, n) @ contrasts.T).reshape(count, k, -1)
    return np.minimum(np.einsum("pkb,pkb->bp", coordinates, coordinates), 1)


class Projections:
    """Random k-dimensional views of two groups. With k = p the only view is the data."""

    def __init__(
        self, grouped: Grouped, k: int | None, default_k: int, projection: Projection, method: str
    ) -> None:
        self.grouped, self.df = grouped, grouped.n - 2
        if k is not None:
            check_count("k", k, most=min(grouped.p, self.df))
        self._projector = Projector(grouped.arrays, projection)
        rank = self._projector.rank
        if rank == 0:
            raise no_variation(method)
        self._whole: Array | None = None
        if grouped.p <= self.df:
            # The Gram matrix loses columns whose units are tiny; scaling shows the true rank.
            whole = orthonormal_bases(np.hstack(list(centred_blocks(grouped.arrays)))[None])
            rank = int(whole.any(axis=1).sum())
        self.k = min(default_k, rank) if k is None else k
        if grouped.p <= self.df and self.k == rank:
            self._whole = whole
        elif self.k > self._projector.rank:
            raise ValueError(
                f"k = {self.k} exceeds the data's rank, {self._projector.rank}: some variables are "
                "constant, collinear or on far smaller scales than others. Lower k, or standardise."
            )

    @property
    def is_lossless(self) -> bool:
        """Whether every projection gives the same statistic."""
        return self._whole is not None or self.k == self._projector.rank

    def bases(self, rng: np.random.Generator, size: int) -> Array:
        if self._whole is not None:
            return self._whole
        if self.is_lossless:
            return self._projector.gram.spectrum[1][None]
        return orthonormal_bases(self._projector.draw(rng, size, self.k))

    def ensemble(
        self,
        score: Callable[[Array], Array],
        *,
        n_projections: int,
        n_resamples: int | None,
        rng: Seed,
        n_jobs: int | None = 1,
        progressbar: bool = False,
    ) -> tuple[Array, Array]:
        """The data's R² on each projection, and each permutation's mean `score` over them.

        With `n_resamples=None` there are no permutations.
        """
        check_count("n_projections", n_projections, most=MOST_PROJECTIONS)
        total, codes = 1 if self.is_lossless else n_projections, self.grouped.codes
        step = batch_size_for(self.k * max(1024, self.grouped.n), most=50)
        sizes = [min(step, total - start) for start in range(0, total, step)]
        shuffler, *generators = spawn(rng, len(sizes) + 1)
        batch_size, shuffles = batch_size_for(len(codes)), np.empty(0)
        if n_resamples is not None:
            shuffles = resample(
                lambda shuffled: np.packbits(shuffled, axis=1),
                permutations(codes),
                n_resamples=n_resamples,
                rng=as_seed(shuffler),
                batch_size=batch_size,
            )

        def run(task: tuple[np.random.Generator, int]) -> tuple[Array, Array]:
            bases, sums = self.bases(*task), np.empty(len(shuffles))
            for start in range(0, len(shuffles), batch_size):
                some = slice(start, start + batch_size)
                shuffled = np.unpackbits(shuffles[some].astype(np.uint8), axis=1, count=len(codes))
                sums[some] = score(r_squared(bases, shuffled)).sum(axis=1)
            return r_squared(bases, codes[None])[0], sums

        batches = parallel_map(
            run,
            list(zip(generators, sizes, strict=True)),
            n_jobs=n_jobs,
            progressbar=progressbar,
            description="Projecting",
        )
        observed, sums = zip(*batches, strict=True)
        return np.concatenate(observed), np.sum(sums, axis=0) / total
