"""Small operations on symmetric matrices that the estimators share."""

import math

import numpy as np
from scipy.linalg import eigvalsh, lapack

from bayeshd.core.gram import Array

SINGULAR_BELOW = 1e-10
REPAIRED_EIGENVALUE = 0.05


def cholesky(matrix: Array, *, overwrite: bool = False) -> Array | None:
    """LAPACK's lower factor, or None if the matrix is not positive definite.

    With `overwrite`, the factor takes the matrix's place, and its upper triangle is not cleared.
    """
    # A symmetric matrix is its own transpose, which has LAPACK's memory order.
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=not overwrite, overwrite_a=overwrite)
    return None if failed else factor


def log_determinant(factor: Array | None) -> float:
    """From a Cholesky factor; minus infinity for a matrix that has none."""
    return -math.inf if factor is None else 2 * float(np.log(factor.diagonal()).sum())


def inverse_from(factor: Array) -> Array:
    """The inverse of the matrix with this Cholesky factor."""
    lower = lapack.dpotri(factor, lower=True)[0]
    inverse = np.add(lower, lower.T, order="C")
    np.fill_diagonal(inverse, lower.diagonal())
    return inverse


def definite_factor(matrix: Array) -> Array | None:
    """The Cholesky factor, unless the matrix is indefinite or singular up to rounding."""
    factor = cholesky(matrix)
    if factor is None or (factor.diagonal() ** 2 < SINGULAR_BELOW * matrix.diagonal()).any():
        return None
    return factor


def precision_loss(precision: Array, sample: Array) -> float:
    """tr(S Ω) - log det Ω: the Gaussian deviance per row, without its constant."""
    return float(np.vdot(sample, precision)) - log_determinant(cholesky(precision))


def covariance_loss(covariance: Array, sample: Array) -> float:
    """tr(S Σ⁻¹) + log det Σ."""
    if (factor := cholesky(covariance)) is None:
        return math.inf
    return float(np.vdot(sample, inverse_from(factor))) + log_determinant(factor)


def rescaled(matrix: Array, factors: Array) -> Array:
    """A new matrix with row and column j multiplied by factors[j], still exactly symmetric."""
    result = np.outer(factors, factors)
    result *= matrix
    return result


def unit_diagonal(matrix: Array) -> Array:
    """The correlations that a covariance matrix implies."""
    result = rescaled(matrix, matrix.diagonal() ** -0.5)
    np.fill_diagonal(result, 1.0)
    return result


def toward_diagonal(matrix: Array, share: float) -> Array:
    """The matrix with its off-diagonal entries shrunk by this share."""
    result = (1 - share) * matrix
    np.fill_diagonal(result, matrix.diagonal())
    return result


def smallest_eigenvalue(matrix: Array) -> float:
    """Of the matrix scaled to a unit diagonal."""
    return float(eigvalsh(unit_diagonal(matrix), subset_by_index=(0, 0))[0])


def make_definite(matrix: Array) -> tuple[Array, tuple[str, ...]]:
    """Shrink an indefinite estimate's off-diagonal entries, which keeps its zeros, with a note."""
    if definite_factor(matrix) is not None:
        return matrix, ()
    if (matrix.diagonal() <= 0).any():
        raise ValueError(
            "The estimate has a diagonal entry that is not positive, so it cannot be made positive "
            "definite. Choose another penalty, or use graphical_lasso."
        )
    smallest = smallest_eigenvalue(matrix)
    share = (REPAIRED_EIGENVALUE - smallest) / (1 - smallest)
    note = f"Off-diagonal entries were shrunk by {share:.1%} to make it positive definite."
    return toward_diagonal(matrix, share), (note,)


def largest_off_diagonal(matrix: Array) -> float:
    sizes = np.abs(matrix)
    np.fill_diagonal(sizes, 0.0)
    return float(sizes.max())


def count_edges(matrix: Array) -> int:
    """The number of nonzero entries above the diagonal."""
    return int(np.count_nonzero(matrix) - np.count_nonzero(matrix.diagonal())) // 2
