import arviz as az
import numpy as np
import pymc as pm
import pytest

import bayeshd as bhd
from tests.means.helpers import GOLUB, pooled_covariance, two_groups

QUIET = {"rng": 0, "progressbar": False}


def assert_same_posterior(first, second, names):
    for name in names:
        a, b = first["posterior"][name], second["posterior"][name]
        sd = a.std(("chain", "draw"))
        assert (abs(a.mean(("chain", "draw")) - b.mean(("chain", "draw"))) < 0.15 * sd).all(), name
        spread = [x.quantile([0.1, 0.9], ("chain", "draw")).diff("quantile").values for x in (a, b)]
        np.testing.assert_allclose(*spread, rtol=0.25, err_msg=name)


def test_jeffreys_posterior_has_the_closed_form_moments():
    x, y = two_groups(p=2, shift=1)
    model = bhd.models.projected_means(x, y, k=2, tau=2, prior="jeffreys")
    draws = bhd.sample(model, draws=5000, **QUIET)["posterior"]
    d, h = x.mean(axis=0) - y.mean(axis=0), 12 * 9 / 21
    scatter = 19 * pooled_covariance(x, y) + np.outer(d, d) * h * 2 / (h + 2)
    np.testing.assert_allclose(
        draws["difference"].mean(("chain", "draw")), d * h / (h + 2), atol=0.01
    )
    np.testing.assert_allclose(
        draws["covariance"].mean(("chain", "draw")), scatter / 17, atol=0.015
    )
    one = draws.isel(chain=0, draw=0)
    difference, covariance = one["difference"].values, one["covariance"].values
    assert one["effect_size"] ** 2 == pytest.approx(
        difference @ np.linalg.solve(covariance, difference)
    )


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["proper", "jeffreys"])
def test_nuts_matches_the_exact_draws(prior):
    model = bhd.models.projected_means(
        1e3 * GOLUB.values[:27], 1e3 * GOLUB.values[27:], k=4, prior=prior, rng=0
    )
    exact, nuts = bhd.sample(model, **QUIET), bhd.sample(model, engine="nuts", **QUIET)
    assert (exact.attrs["engine"], nuts.attrs["engine"], nuts.attrs["converged"]) == (
        "exact",
        "NUTS",
        1,
    )
    assert_same_posterior(exact, nuts, ["effect_size", "difference", "mean", "covariance"])


@pytest.mark.slow
def test_predictive_draws_loo_and_saving(tmp_path):
    model = bhd.models.projected_means(GOLUB, k=3, rng=0)
    prior = pm.sample_prior_predictive(200, model=model, random_seed=0)
    assert np.isfinite(prior["prior_predictive"]["y"]).all()
    posterior = bhd.sample(model, **QUIET)
    pm.compute_log_likelihood(posterior, model=model, progressbar=False)
    assert az.loo(posterior).n_data_points == 38
    posterior.to_netcdf(tmp_path / "posterior.nc")
    saved = az.from_netcdf(tmp_path / "posterior.nc")
    assert saved.attrs["engine"] == "exact"
    assert saved["posterior"]["effect_size"].equals(posterior["posterior"]["effect_size"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayeshd.results.ConvergenceWarning")
@pytest.mark.parametrize("design", ["strata and missing cells", "one sample"])
def test_gibbs_matches_nuts(design):
    x, y = two_groups(10, 8, 4, shift=[0, 0.5, 1, 2])
    if design == "one sample":
        model = bhd.models.sparse_means(y, mu=3)
    else:
        x[0, 0] = np.nan
        model = bhd.models.sparse_means(x, 2 * y - 3, strata=np.arange(18) % 2)
    gibbs = bhd.sample(model, draws=3000, **QUIET)
    assert gibbs.attrs["engine"] == "Gibbs"
    nuts = bhd.sample(model, draws=24_000, target_accept=0.97, **QUIET)
    assert_same_posterior(gibbs, nuts, ["share", "slab_scale", "difference", "variance"])


def test_gibbs_is_the_same_for_any_n_jobs_and_its_intervals_cover(monkeypatch):
    monkeypatch.setattr("bayeshd.models._sparse_means_gibbs.CELLS_PER_ROUND", 600 * 70)
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(300) < 90, rng.normal(0, 1, 300), 0)
    model = bhd.models.sparse_means(
        rng.normal(truth, size=(20, 300)), rng.normal(0, 1.5, (15, 300))
    )
    with pytest.warns(bhd.ConvergenceWarning):
        runs = [bhd.sample(model, draws=150, tune=100, chains=2, n_jobs=j, **QUIET) for j in (1, 2)]
    draws = runs[0]["posterior"]["difference"]
    assert draws.equals(runs[1]["posterior"]["difference"])
    lower, upper = draws.quantile([0.055, 0.945], ("chain", "draw")).values
    assert 0.85 < np.mean((lower < truth) & (truth < upper)) < 0.98


@pytest.mark.filterwarnings("ignore::bayeshd.results.ConvergenceWarning")
def test_a_small_noisy_group_is_not_taken_for_differences():
    rng = np.random.default_rng(0)
    truth = np.where(np.arange(500) < 50, rng.normal(0, 1.2, 500), 0)
    model = bhd.models.sparse_means(rng.normal(truth, size=(30, 500)), rng.normal(0, 2, (4, 500)))
    draws = bhd.sample(model, draws=400, chains=1, **QUIET)["posterior"]["difference"][..., 50:]
    assert (abs((draws > 0).mean(("chain", "draw")) - 0.5) > 0.475).sum() <= 2
