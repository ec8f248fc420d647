import pytest

from benchmarks.builders_ranks import SIMULATORS, rank_pvalues


@pytest.mark.slow
@pytest.mark.parametrize("name", SIMULATORS)
def test_prior_draws_rank_uniformly_in_their_posteriors(name):
    pvalues = rank_pvalues(name, 40)
    assert min(pvalues.values()) * len(pvalues) > 0.001
