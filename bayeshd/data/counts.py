"""Tables of counts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from bayeshd.data.cells import first_cell
from bayeshd.data.container import Container
from bayeshd.data.tables import Table

# Past this, a float64 no longer holds every whole number.
LARGEST_COUNT = 2**53


class Counts(Container):
    """Non-negative whole numbers: one row per sample, one column per category.

    The arguments are those of `Samples`, but a 1-D input is one row. `values` is an int64 array,
    or a `scipy.sparse.csr_array` if the input was sparse. Negative, fractional and missing cells
    are refused; rows and columns of zeros are kept.

    Examples
    --------
    >>> data = Counts([[3, 0, 1], [2, 5, 0]], ["lean", "obese"], variables=["a", "b", "c"])
    >>> data
    Counts: n = 2 (lean: 1, obese: 1), p = 3
    >>> data.totals
    array([4, 7])
    """

    _vector_is_row = True
    _holds_counts = True

    def _convert(self, numbers: Any, source: Table) -> Any:
        copy = None if source.screened else True
        if not sparse.issparse(numbers):
            _check_counts(numbers, source)
            return np.array(numbers, np.int64, order="C", copy=copy)
        if not numbers.has_canonical_format:
            # Widen before adding repeated entries, which could overflow a small type.
            exact = numbers.dtype.kind != "f" and numbers.dtype != np.uint64
            wide = numbers.data.astype(np.int64 if exact else np.float64)
            parts = wide, numbers.indices.copy(), numbers.indptr.copy()
            numbers, copy = sparse.csr_array(parts, shape=numbers.shape), None
            numbers.sum_duplicates()
        _check_counts(numbers, source)
        structure = (np.array(part, copy=copy) for part in (numbers.indices, numbers.indptr))
        counts = np.array(numbers.data, np.int64, copy=copy)
        values = sparse.csr_array((counts, *structure), shape=numbers.shape)
        if not counts.all():
            values.eliminate_zeros()
        values.has_canonical_format = True
        return values

    @property
    def totals(self) -> NDArray[np.int64]:
        """Each row's sum."""
        return np.asarray(self.values.sum(axis=1))

    def to_sparse(self) -> sparse.csr_array:
        """The counts with sorted indices, no duplicates and no stored zeros. Do not change it."""
        return sparse.csr_array(self.values)

    def to_dense(self) -> NDArray[np.int64]:
        """The counts as an array."""
        return self.values.toarray() if sparse.issparse(self.values) else self.values


def _is_no_count(cells: NDArray) -> NDArray[np.bool_]:
    bad = (cells < 0) | (cells > np.int64(LARGEST_COUNT))
    return bad | (cells != np.floor(cells)) if cells.dtype.kind == "f" else bad


def _check_counts(values: Any, source: Table) -> None:
    if (cell := first_cell(values, _is_no_count)) is None:
        return
    value, place = values[cell].item(), source.place(*cell)
    if np.isnan(value):
        raise ValueError(
            f"The count in {place} is missing. Write 0 if none were seen, or remove the row. If "
            "a file leaves out its zeros, read it with missing_as_zero=True."
        )
    if np.isinf(value) or value > LARGEST_COUNT:
        size = "infinite" if np.isinf(value) else f"{value:.3g}, past the limit of 2^53"
        raise ValueError(f"The count in {place} is {size}. Give the raw counts.")
    if value < 0:
        raise ValueError(
            f"The count in {place} is negative ({value}). Give the raw counts, or use Samples "
            "for values that were logged or centred."
        )
    advice = lost_totals(values) or (
        "Give the raw counts, not proportions, TF-IDF weights or other normalised values. Read a "
        "file of estimated counts with round_counts=True, and use Samples for continuous "
        "measurements."
    )
    raise ValueError(f"The count in {place} is fractional ({value}), not a whole number. {advice}")


def lost_totals(values: Any) -> str:
    """What fractional values are and the way out, if their sums show that they are normalised."""
    values = values.astype(np.float64)

    def all_near(sums: NDArray, target: float) -> bool:
        return bool(sums.any()) and np.allclose(sums[sums != 0], target, rtol=0.01)

    for total, name in ((1, "proportions"), (100, "percentages"), (1e6, "proportions per million")):
        for axis, unit in ((1, "row"), (0, "column")):
            if all_near(values.sum(axis=axis), total):
                return (
                    f"Each {unit} sums to {total:,.0f}, so these are {name}, which have lost the "
                    "totals that tell their precision. Give the raw counts."
                )
    if all_near((values * values).sum(axis=1), 1):
        return (
            "Each row has unit length, as TF-IDF weights do. Give the raw counts, such as those of "
            "scikit-learn's CountVectorizer."
        )
    return ""
