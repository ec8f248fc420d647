"""Probabilities of models, Bayes factors between regions, and replaced priors."""

import numpy as np
import pymc as pm
import pytensor
import pytest
from scipy import special, stats

import bayeshd as bhd
from tests.inference.test_evidence import Y, normal_model, normal_truth

MEAN, SD = Y.sum() / 41, 41**-0.5


@pytest.fixture(autouse=True)
def uncompiled():
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        yield


def test_probabilities_and_cross_validation_match_their_closed_forms():
    with pm.Model() as fixed:
        pm.Normal("y", 0.7, 1, observed=Y)
    fits = {"wide": normal_model(10), "unit": normal_model(), "fixed": (fixed, None)}
    odds = {"wide": 5, "unit": 2, "fixed": 1}
    result = bhd.compare_models(fits, prior_odds=odds, rng=0, progressbar=False)
    logs = [normal_truth(10), normal_truth(), stats.norm(0.7).logpdf(Y).sum()]
    expected = special.softmax(logs + np.log([5, 2, 1]))
    assert result.probabilities[list(fits)].to_numpy() == pytest.approx(expected, abs=0.01)
    assert result.probabilities.is_monotonic_decreasing
    held_out = stats.norm((Y.sum() - Y) / 40, np.sqrt(1 + 1 / 40)).logpdf(Y).sum()
    assert result.table.loc[["unit", "fixed"], "elpd"].tolist() == pytest.approx(
        [held_out, logs[2]], abs=0.1
    )
    assert f"{result.table.index[0]} had the highest" in result.report()
    assert "<h1>" in result._repr_html_()


def test_every_pair_of_models_must_be_comparable():
    with pytest.raises(ValueError, match="different data"):
        bhd.compare_models({"a": normal_model(), "b": normal_model(2), "c": normal_model(y=Y + 1)})
    with pytest.raises(ValueError, match="two or more"):
        bhd.compare_models({"a": normal_model()})


def test_a_direction_and_an_interval_are_posterior_odds_over_prior_odds():
    before, after = stats.norm(), stats.norm(MEAN, SD)
    above = bhd.directional_bayes_factor(*normal_model(), "mu", threshold=0.7, rng=0)
    expected = special.logit(after.sf(0.7)) - special.logit(before.sf(0.7))
    assert abs(above.log_bf10 - expected) < 3 * above.error < 0.25
    outside = bhd.interval_bayes_factor(*normal_model(), "mu", (0.6, 0.9), rng=0)
    inside = [special.logit(np.diff(law.cdf([0.6, 0.9]))[0]) for law in (before, after)]
    assert abs(outside.log_bf10 - (inside[0] - inside[1])) < 3 * outside.error < 0.25


def test_draws_that_never_cross_give_a_bound_that_holds():
    result = bhd.directional_bayes_factor(*normal_model(), "mu", rng=0)
    assert result.method.startswith("Lower bound")
    assert "bound" in result.report()
    assert 5 < result.log_bf10 < special.logit(stats.norm(MEAN, SD).sf(0))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"variable": "nu"}, "no draws of 'nu'"),
        ({"variable": "mu", "at": {"gene": 1}}, "not 'gene'"),
        ({"variable": "mu", "threshold": 9}, "prior all but rules out that mu is above 9"),
    ],
)
def test_a_region_that_cannot_be_weighed_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        bhd.directional_bayes_factor(*normal_model(), **options)


def test_a_prior_of_another_family_replaces_the_old_one():
    model = bhd.models.dirichlet_multinomial(
        bhd.Counts([[3, 1], [1, 4], [2, 2], [0, 5]], list("abab"))
    )
    priors = {
        "group_scale": pm.Exponential.dist(2),
        "group_effect": pm.Laplace.dist(0, model["group_scale"]),
    }
    changed = bhd.models.with_priors(model, priors)
    point = changed.initial_point(0) | {
        "group_scale_log__": np.array(0.3),
        "group_effect": np.array([[0.2, -1]]),
    }
    terms = changed.logp([changed[name] for name in priors], jacobian=False)
    expected = (
        stats.expon(scale=0.5).logpdf(np.exp(0.3))
        + stats.laplace(0, np.exp(0.3)).logpdf([0.2, -1]).sum()
    )
    evaluate = changed.compile_fn(
        [terms, *changed.replace_rvs_by_values([changed["log_fold_change"]])],
        inputs=changed.value_vars,
        on_unused_input="ignore",
    )
    found, changes = evaluate(point)
    assert found == pytest.approx(expected)
    assert abs(np.diff(changes).item()) == pytest.approx(1.2)
    assert model["group_scale"].owner.op.name == "halfnormal"


@pytest.mark.parametrize(
    ("name", "prior", "message"),
    [
        ("lambda3", lambda: pm.Normal.dist(), "allows values that the model does not"),
        ("lambda3", lambda: pm.HalfNormal.dist(shape=2), r"shape \(2,\)"),
        ("lambda3", lambda: 2.0, "unnamed distribution"),
        ("correlation", lambda: pm.Beta.dist(1, 1), "no prior of its own"),
    ],
)
def test_a_prior_that_does_not_fit_is_refused(name, prior, message):
    with pytest.raises(ValueError, match=message):
        bhd.models.with_priors(bhd.models.bivariate_poisson([0, 2, 1], [1, 2, 0]), {name: prior()})
