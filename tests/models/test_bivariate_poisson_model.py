import arviz as az
import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayeshd as bhd
from bayeshd.counts import BivariatePoisson

ROWS = BivariatePoisson(1, 2, 1).rvs(15, rng=0)
RATES = ["lambda1", "lambda2", "lambda3"]
QUICK = {"compile_kwargs": {"mode": "FAST_COMPILE"}}


def test_exact_draws_match_the_reweighted_prior():
    model = bhd.models.bivariate_poisson(ROWS, prior_mean=[1, 2, 0.5], prior_shape=2)
    posterior = bhd.sample(model, draws=5000, rng=0)
    assert posterior.attrs["engine"] == "exact"
    assert "mean[0]" in az.summary(posterior, kind="stats").index
    prior = stats.gamma.ppf(stats.qmc.Sobol(3, rng=0).random(2**12), 2, scale=[0.5, 1, 0.25])
    weights = [np.exp(BivariatePoisson(*rates).logpmf(ROWS).sum()) for rates in prior]
    draws = posterior["posterior"].to_dataset()[RATES].to_dataarray().values.reshape(3, -1)
    assert_allclose(draws.mean(axis=1), np.average(prior, 0, weights), atol=0.012)
    assert_allclose(np.cov(draws), np.cov(prior.T, aweights=weights), atol=0.012)


@pytest.mark.parametrize("independent", [False, True])
def test_log_likelihood_is_the_pmf_of_each_row(independent):
    model = bhd.models.bivariate_poisson(*ROWS.T, independent=independent)
    posterior = bhd.sample(model, rng=0).isel(chain=[0], draw=[0])
    pm.compute_log_likelihood(posterior, model=model, progressbar=False, **QUICK)
    law = BivariatePoisson(*(float(np.squeeze(posterior["posterior"].get(r, 0))) for r in RATES))
    assert_allclose(posterior["log_likelihood"]["counts"].squeeze(), law.logpmf(ROWS))
    assert posterior["posterior"]["correlation"].item() == pytest.approx(law.corr()[0, 1])


def test_predictive_draws_share_a_component():
    model = bhd.models.bivariate_poisson(ROWS, prior_mean=[1, 2, 3], prior_shape=1e6)
    prior = pm.sample_prior_predictive(400, model=model, random_seed=0, **QUICK)
    counts = prior["prior_predictive"]["counts"].values.reshape(-1, 2)
    assert_allclose(np.cov(counts.T), [[4, 3], [3, 5]], atol=0.25)


@pytest.mark.slow
def test_new_data_go_to_nuts_which_agrees():
    options = {"prior_mean": 2}
    other = BivariatePoisson(3, 1, 2).rvs(15, rng=1)
    changed = pm.observe(bhd.models.bivariate_poisson(ROWS, **options), {"counts": other})
    nuts = bhd.sample(changed, draws=2000, rng=0, n_jobs=1, progressbar=False)
    exact = bhd.sample(bhd.models.bivariate_poisson(other, **options), rng=0)
    assert nuts.attrs["engine"] == "NUTS"
    for name in RATES[:2]:
        assert abs(nuts["posterior"][name].mean() - exact["posterior"][name].mean()) < 0.08


@pytest.mark.slow
def test_nuts_does_not_diverge_when_the_shared_rate_is_near_zero():
    model = bhd.models.bivariate_poisson(BivariatePoisson(2, 3, 0).rvs(100, rng=1))
    nuts = bhd.sample(model, engine="nuts", draws=3000, rng=0, n_jobs=1, progressbar=False)
    assert nuts.attrs["divergences"] == 0


def test_bad_priors_are_refused():
    for prior_mean in [1, 2], -1:
        with pytest.raises(ValueError, match="prior_mean"):
            bhd.models.bivariate_poisson(ROWS, prior_mean=prior_mean)
