import numpy as np
import pytest

from bayeshd.core.multiplicity import tail_shares


@pytest.mark.filterwarnings("error")
def test_tail_shares_count_near_ties_and_put_undefined_values_on_top():
    column = np.array([1, np.nan, 0, 1 + 1e-13, np.inf, -np.inf])
    np.testing.assert_allclose(6 * tail_shares(column[:, None])[:, 0], [4, 2, 5, 4, 2, 6])
