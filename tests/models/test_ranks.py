import pytest

from benchmarks.builders_ranks import SIMULATORS, rank_pvalues

# Compiling these takes minutes, so they are left to the benchmark.
BY_NUTS = ("dirichlet_multinomial", "poisson_lognormal", "colored_gaussian")


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SIMULATORS if name not in BY_NUTS])
def test_prior_draws_rank_uniformly_in_their_posteriors(name):
    pvalues = rank_pvalues(name, 40)
    assert min(pvalues.values()) * len(pvalues) > 0.001
