"""Prediction from a posterior that is one chosen point, whose predictive law is then known."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy.special import softmax

import bayeshd as bhd
from tests.models.small_cases import DESIGN, NEW, ROWS, corpus, counts, samples

QUIET = {"rng": 0, "progressbar": False}


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def one_point(model):
    point = pm.sample_prior_predictive(1, model=model, random_seed=3)["prior"].to_dataset()
    draws = point.isel(draw=[0] * 300).assign_coords(draw=range(300))
    return xr.DataTree.from_dict({"posterior": draws}), point.isel(chain=0, draw=0)


def test_a_known_subject_keeps_its_effect_and_a_stranger_draws_one():
    tight = {"prior_concentration": 1e7, "prior_concentration_sigma": 0.01}
    model = bhd.models.dirichlet_multinomial(counts(), **DESIGN, **tight, prior_weight=20)
    tree, point = one_point(model)
    drawn = bhd.predict(model, tree, NEW, totals=10**7, **QUIET)["predictions"]["counts"].values[0]
    logs = np.log(point["composition"].values) + (50 - ROWS["x"].mean()) * point["slope"].values
    expected = softmax(logs + point["subject_effect"].values[:2], axis=1)
    assert drawn[:, :2].mean(axis=0) / 1e7 == pytest.approx(expected, abs=1e-3)
    ratios = np.log(drawn[:, 2, 0] / drawn[:, 2, 1])
    assert ratios.std() == pytest.approx(np.sqrt(2) * point["subject_scale"].item(), rel=0.15)
    assert len(model.coords["row"]) == len(model["design"].get_value()) == 24


@pytest.mark.parametrize("rank", [None, 2])
def test_new_latent_rows_follow_the_design_and_the_offset(rank):
    model = bhd.models.poisson_lognormal(counts(), rank=rank, prior_sd_scale=0.3, **DESIGN)
    tree, point = one_point(model)
    new = bhd.predict(model, tree, NEW[1:2], totals=5000, **QUIET)["predictions"]
    mean = [1, 50, 1] @ point["coefficients"].values + point["subject_effect"].values[1]
    latent = new["latent"].values[0, :, 0]
    assert latent.mean(axis=0) == pytest.approx(mean, abs=0.12)
    assert latent.std(axis=0) == pytest.approx(point["sd"].values, rel=0.2)
    assert new["counts"].sum() == pytest.approx(5000 * np.exp(latent).sum(), rel=0.02)


def test_new_documents_follow_the_prevalence():
    model = bhd.models.lda(corpus(), 2, alpha=20.0, **DESIGN)
    tree, point = one_point(model)
    new = bhd.predict(model, tree, NEW, **QUIET)["predictions"]
    logs = np.array([[50 - ROWS["x"].mean(), -0.5], [50 - ROWS["x"].mean(), 0.5]])
    logs = logs @ point["prevalence"].values + point["subject_effect"].values[:2]
    found = new["proportions"].mean(("chain", "draw")).values[:2]
    assert found == pytest.approx(softmax(logs, axis=1), abs=0.02)
    assert (new["counts"].sum("word") == 25).all()


def test_set_data_predicts_as_pymc_users_expect():
    model = bhd.models.dirichlet_multinomial(counts(), formula="~ x")
    tree = one_point(model)[0].isel(draw=slice(3))
    pm.set_data({"design": [[40.0], [60.0]], "totals": [7, 9]}, model, coords={"row": [0, 1]})
    new = pm.sample_posterior_predictive(tree, model, predictions=True, progressbar=False)
    assert (new["predictions"]["counts"].sum("category") == [7, 9]).all()


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (NEW.assign(arm="c"), {}, "knows only"),
        (NEW.drop(columns="x"), {}, "'x'"),
        (NEW, {"totals": [1, 2]}, "one for each of the 3"),
        (NEW, {"offset": [0, 0, 0]}, "no offset"),
        (pd.DataFrame(), {}, "empty"),
    ],
)
def test_rows_that_cannot_be_predicted_are_named(rows, options, message):
    model = bhd.models.dirichlet_multinomial(counts(), **DESIGN)
    with pytest.raises(ValueError, match=message):
        bhd.predict(model, xr.DataTree.from_dict({"posterior": xr.Dataset()}), rows, **options)


def test_averages_of_subjects_are_not_passed_off_as_rows():
    model = bhd.models.projected_means(samples(), formula="~ arm", clusters="person", k=2, rng=0)
    with pytest.raises(ValueError, match="averages or contrasts"):
        bhd.predict(model, bhd.sample(model, rng=0), NEW)


@pytest.mark.parametrize("builder", ["projected_means", "sparse_means"])
def test_new_rows_differ_by_the_effect_and_the_slope(builder):
    model = getattr(bhd.models, builder)(samples(), formula="~ x + arm")
    tree = bhd.sample(model, draws=500, rng=0, progressbar=False)
    rows = {"arm": ["a", "b", "a"], "x": [50, 50, 60]}
    new = bhd.predict(model, tree, rows, **QUIET)["predictions"]["y"].mean(("chain", "draw")).values
    means = tree["posterior"].mean(("chain", "draw"))
    assert new[1] - new[0] == pytest.approx(means["difference"].values, abs=0.2)
    assert new[2] - new[0] == pytest.approx(10 * means["slope"].values[0], abs=0.2)
