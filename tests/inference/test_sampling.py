import os
import subprocess
import sys

import arviz as az
import cloudpickle
import numpy as np
import pymc as pm
import pytest

import bayeshd as bhd
from bayeshd.models._plan import Draws, Plan, attach_plan, plan_for


def planned(draw=None):
    def exact(request):
        return Draws({"mu": request.rng.normal(1, 0.5, (request.chains, request.draws))})

    with pm.Model() as model:
        mu = pm.Normal("mu")
        pm.Normal("y", mu, observed=pm.Data("values", [1.0, 1.0, 2.0]))
    return attach_plan(model, Plan("exact", draw or exact))


def add_term(model):
    with model:
        pm.Potential("extra", -((model["mu"] - 10) ** 2))
    return model


def set_data(model):
    model.set_data("values", [9.0, 9.0, 10.0])
    return model


def observe(model):
    return pm.observe(model, {"y": [9.0, 9.0, 10.0]})


@pytest.mark.parametrize(
    "change", [add_term, set_data, observe, lambda m: pm.do(m, {"values": np.ones(3)})]
)
def test_a_changed_model_loses_its_shortcut(change):
    assert plan_for(planned()).engine == "exact"
    assert plan_for(change(planned())).draw is None


def test_a_pickled_model_goes_to_nuts():
    assert plan_for(cloudpickle.loads(cloudpickle.dumps(planned()))).draw is None


@pytest.mark.slow
def test_a_changed_model_gets_its_own_posterior():
    posterior = bhd.sample(set_data(planned()), rng=0, progressbar=False)
    assert posterior.attrs["engine"] == "NUTS"
    assert posterior["posterior"]["mu"].mean() == pytest.approx(7, abs=0.06)


SEEDED_RUN = """
import numpy as np, bayeshd as bhd
rng = np.random.default_rng(0)
counts = rng.multinomial(300, rng.dirichlet(np.arange(1, 13), 30))
model = bhd.models.dirichlet_multinomial(bhd.Counts(counts, group=[0, 1] * 15))
posterior = bhd.sample(model, draws=20, tune=50, chains=2, rng=0, n_jobs=1, progressbar=False)
print(posterior["sample_stats"]["energy"].values.tolist())
"""


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_before_and_after_kernels_are_cached(tmp_path):
    environment = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-W", "ignore", "-c", SEEDED_RUN]
    first, second = (subprocess.check_output(command, env=environment) for _ in range(2))
    assert first == second != b""


@pytest.mark.parametrize(("chains", "draws", "padded"), [(2, 50, 0), (4, 20, 0), (4, 50, 10)])
def test_an_interrupted_run_is_not_passed_off_as_a_posterior(chains, draws, padded, monkeypatch):
    values = np.random.default_rng(0).random((chains, draws))
    values[-1, draws - padded :] = np.nan
    partial = az.from_dict({"posterior": {"mu": values}, "sample_stats": {"step_size": values}})
    monkeypatch.setattr(pm, "sample", lambda *_, **__: partial)
    with pytest.raises(KeyboardInterrupt):
        bhd.sample(planned(), draws=50, engine="nuts")


def test_good_draws_pass_and_keep_the_data():
    posterior = bhd.sample(planned(), rng=0)
    assert (posterior.attrs["converged"], posterior.attrs["problems"]) == (1, "")
    assert posterior["observed_data"]["y"].values.tolist() == [1, 1, 2]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda noise: Draws({"mu": noise + np.arange(4)[:, None]}), "R-hat is"),
        (lambda noise: Draws({"mu": noise[:, :50].repeat(20, axis=1)}), "effective sample size"),
        (lambda noise: Draws({"mu": noise}, {"diverging": noise > 3}), "diverged"),
        (lambda noise: Draws({"mu": 0 * noise}), "never moved"),
    ],
)
def test_bad_draws_are_flagged(spoil, message):
    model = planned(lambda request: spoil(request.rng.normal(size=(4, 1000))))
    with pytest.warns(bhd.ConvergenceWarning, match=message):
        assert bhd.sample(model, rng=0).attrs["converged"] == 0


def test_one_stuck_element_among_thousands_is_found():
    def draw(request):
        values = request.rng.normal(size=(4, 200, 1500))
        values[0, :, 777] += 1
        return Draws({"mu": values})

    with pm.Model() as model:
        pm.Normal("mu", shape=1500)
    with pytest.warns(bhd.ConvergenceWarning, match=r"R-hat is 1\.07"):
        bhd.sample(attach_plan(model, Plan("exact", draw)), draws=200, rng=0)
