"""Column spaces of small matrices."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.core.gram import Array
from bayeshd.core.permutations import Codes

# A column that others explain up to this share of its length adds nothing to them.
ALIASED = 1e-8


def basis(columns: Array, lengths: Array | None = None) -> Array:
    """Orthonormal columns with the same span. What is negligible beside `lengths` is left out."""
    lengths = np.linalg.norm(columns, axis=0) if lengths is None else lengths
    if not columns.size:
        return columns[:, :0]
    vectors, values, _ = np.linalg.svd(columns / np.where(lengths > 0, lengths, 1), False)
    return vectors[:, values > ALIASED]


def without(span: Array, values: Array) -> Array:
    """`values` less their projection on orthonormal columns."""
    return values - span @ (span.T @ values)


def added_basis(span: Array, columns: Array) -> Array:
    """What `columns` add to orthonormal ones."""
    return basis(without(span, without(span, columns)), np.linalg.norm(columns, axis=0))


def independent_columns(span: Array, columns: Array) -> list[int]:
    """The columns that add to `span` and to those before them."""
    kept = []
    for j in range(columns.shape[1]):
        if (new := added_basis(span, columns[:, [j]])).size:
            span = np.hstack([span, new])
            kept.append(j)
    return kept


def membership(parts: Codes) -> sparse.csr_array:
    """Parts by rows, with ones where a row belongs."""
    return sparse.csr_array((np.ones(len(parts)), (parts, np.arange(len(parts)))))


def sums_by(parts: Codes, values: Array) -> Array:
    """The sum of the rows in each part."""
    return membership(parts) @ values if parts.any() else values.sum(axis=0, keepdims=True)


def centre_within(parts: Codes, values: Array) -> Array:
    """Subtract each part's mean from a table's rows."""
    return values - (sums_by(parts, values) / np.bincount(parts)[:, None])[parts]


def rows_of(parts: Codes) -> list[Codes]:
    """The rows in each part."""
    return np.split(np.argsort(parts, kind="stable"), np.cumsum(np.bincount(parts))[:-1])


def recode(parts: Codes) -> Codes:
    """The same parts, numbered without gaps."""
    return np.unique(parts, return_inverse=True)[1]


def rests_on_one_row(room: Array, influence: Array) -> NDArray[np.bool_]:
    """Rows that are fitted exactly, so show no error, and yet carry a tenth of a coefficient."""
    return (room < 1e-6) & (influence > 0.1)
