"""Random projections of the variables."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from scipy import sparse

from bayeshd.core.cost import check_cost
from bayeshd.core.gram import Array, Gram, centred_blocks
from bayeshd.core.options import check_choice, check_count, check_probability
from bayeshd.core.random import Seed

type Projection = Literal["gaussian", "haar", "uniform", "achlioptas", "very_sparse", "block"]

PROJECTIONS = get_args(Projection.__value__)


def johnson_lindenstrauss_dimension(n: int, distortion: float) -> int:
    """A dimension into which n points fit with every squared distance within 1 ± distortion.

    This is Dasgupta and Gupta's (2003) bound, 4 log n / (ε²/2 - ε³/3), rounded up.

    Examples
    --------
    >>> johnson_lindenstrauss_dimension(38, 0.5)
    175
    """
    check_count("n", n, least=2)
    check_probability("distortion", distortion)
    return math.ceil(4 * math.log(n) / (distortion**2 / 2 - distortion**3 / 3))


def projection_matrix(
    p: int, k: int, *, projection: Projection = "gaussian", rng: Seed = None
) -> Array:
    """A random p x k matrix R, scaled so that `x @ R` keeps x's squared length on average.

    Parameters
    ----------
    p, k : int
        The dimensions before and after.
    projection : str
        "gaussian" and "uniform" have independent entries. "haar" has orthogonal columns of equal
        length. "achlioptas" and "very_sparse" have random signs in a share of 1/3 and 1/√p of
        the entries. "block" deals the variables at random into k blocks with Gaussian weights.
    rng : int or numpy.random.Generator, optional

    Examples
    --------
    >>> projection_matrix(100, 5, projection="haar", rng=0).shape
    (100, 5)
    """
    check_choice("projection", projection, PROJECTIONS)
    check_count("p", p)
    check_count("k", k, most=p)
    cells, haar = int(p) * int(k), projection == "haar"
    check_cost(
        f"A {p:,} x {k:,} projection_matrix",
        seconds=1e-10 * cells * k * haar,
        memory=8 * cells * (5 if haar else 2 if projection == "achlioptas" else 1),
        advice="Lower k. The projected tests, such as means.raptt, need no such matrix.",
    )
    matrix = _draw_matrix(p, k, projection, np.random.default_rng(rng))
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def _draw_matrix(
    p: int, k: int, projection: Projection, rng: np.random.Generator
) -> "Array | sparse.coo_array":
    match projection:
        case "gaussian":
            return rng.standard_normal((p, k)) / math.sqrt(k)
        case "haar":
            return _orthonormal(rng.standard_normal((p, k))) * math.sqrt(p / k)
        case "uniform":
            return rng.uniform(-math.sqrt(3 / k), math.sqrt(3 / k), (p, k))
        case "achlioptas":
            return (np.array([-1, 1, 0, 0, 0, 0]) * math.sqrt(3 / k))[rng.integers(6, size=(p, k))]
        case "very_sparse":
            cells = rng.choice(p * k, rng.binomial(p * k, p**-0.5), replace=False)
            signs = rng.choice([-1.0, 1.0], len(cells)) * math.sqrt(math.sqrt(p) / k)
            return sparse.coo_array((signs, np.divmod(cells, k)), shape=(p, k))
        case "block":
            cells = np.arange(p), rng.permutation(p) % k
            return sparse.coo_array((rng.standard_normal(p), cells), shape=(p, k))


def _orthonormal(matrices: Array) -> Array:
    """Q from QR, with the signs that make it Haar distributed for Gaussian input."""
    q, r = np.linalg.qr(matrices)
    return q * np.sign(np.diagonal(r, axis1=-2, axis2=-1))[..., None, :]


class Projector:
    """Draws random projections of one table, whose groups are stacked and centred.

    Under Gaussian and Haar projections the result depends on the data only through their Gram
    matrix, so after one product nothing depends on p. Pass `gram` if it is already known, and
    `centre=False` for a single array that holds residuals.
    """

    def __init__(
        self,
        arrays: Sequence[Array],
        projection: Projection = "gaussian",
        *,
        within: bool = False,
        gram: Gram | None = None,
        centre: bool = True,
    ) -> None:
        check_choice("projection", projection, PROJECTIONS)
        self._projection, self._p = projection, arrays[0].shape[1]
        self.blocks = lambda: centred_blocks(arrays, within=within) if centre else arrays
        self.gram = Gram(self.blocks()) if gram is None else gram
        self._factor = self.gram.factor
        self.rank = self._factor.shape[1]
        if projection not in ("gaussian", "haar"):
            self._columns = np.empty((self._p, self.gram.n))
            start = 0
            for block in self.blocks():
                self._columns[start : start + block.shape[1]] = block.T
                start += block.shape[1]

    def draw(self, rng: np.random.Generator, size: int, k: int) -> Array:
        """size x n x k projected tables. A Haar projection here has orthonormal columns."""
        if self._projection not in ("gaussian", "haar"):
            matrices = (_draw_matrix(self._p, k, self._projection, rng) for _ in range(size))
            return np.stack([(matrix.T @ self._columns).T for matrix in matrices])
        weights = rng.standard_normal((size, self.rank, k))
        if self._projection == "gaussian":
            return self._factor @ weights / math.sqrt(k)
        unseen = wishart_root(rng, size, self._p - self.rank, k)
        frames = _orthonormal(np.concatenate([weights, unseen], axis=1))
        return self._factor @ frames[:, : self.rank]


def wishart_root(rng: np.random.Generator, size: int, df: int, k: int) -> Array:
    """Stand-ins for df x k Gaussian matrices with the same cross-products (Bartlett)."""
    rows = np.arange(min(df, k))
    root = np.triu(rng.standard_normal((size, len(rows), k)))
    root[:, rows, rows] = np.sqrt(rng.chisquare(df - rows, (size, len(rows))))
    return root
