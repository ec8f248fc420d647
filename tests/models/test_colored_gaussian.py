import arviz as az
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import optimize, stats

import bayeshd as bhd
from bayeshd.graphs import ColoredGraph
from tests.graphs import helpers
from tests.graphs.helpers import FRETS, IRREGULAR, MARKS, correlated

# The interpreter starts at once; compiling would take longer than these few evaluations.
PYTHON = pytensor.compile.Mode(linker="py", optimizer=None)
PAIR = ColoredGraph([[0, 1]], [[(0, 1)]])


@pytest.mark.parametrize(
    ("graph", "kind"),
    [(IRREGULAR, "rcon"), (IRREGULAR, "rcor"), (ColoredGraph([helpers.SUBJECTS]), "rcon")],
)
def test_the_cone_transform_is_a_bijection_with_the_stated_jacobian(graph, kind):
    model = bhd.models.colored_gaussian(bhd.datasets.marks().to_frame().head(9), graph, kind=kind)
    transform, z = model.rvs_to_transforms[model["precision"]], pt.vector()
    theta = transform.backward(z)
    outputs = [theta, transform.log_jac_det(z), transform.forward(theta)]
    evaluate = pytensor.function([z], outputs, mode=PYTHON)
    point = 2 * np.random.default_rng(0).normal(size=graph.n_colors)
    _, log_jacobian, back = evaluate(point)
    slopes = np.atleast_2d(optimize.approx_fprime(point, lambda x: evaluate(x)[0], 1e-6))
    np.testing.assert_allclose(back, point, rtol=1e-7)
    assert log_jacobian == pytest.approx(np.linalg.slogdet(slopes)[1], abs=1e-4)


@pytest.mark.parametrize("kind", ["rcon", "rcor"])
def test_the_density_is_the_plain_formula(kind):
    graph, x = ColoredGraph([[2], [0], [1]], [[(0, 1), (1, 2)]]), correlated(6, 3)
    options = {"delta": 5, "prior_variance": [1, 2, 3], "prior_mean": [1, 4, 1], "prior_scale": 2}
    model = bhd.models.colored_gaussian(x, graph, kind=kind, means=[[0, 2], [1]], **options)
    theta, beta = np.array([3.0, 1.0, 2.0, -0.5]), np.array([0.3, -0.2])
    edge = theta[3] if kind == "rcon" else -theta[3] / (1 * 2 * 2 * 3) ** 0.25
    k = helpers.precision(graph, np.append(theta[:3], edge), kind)
    design = np.array([[1, 0], [0, 1], [1, 0]])
    expected = 1.5 * np.linalg.slogdet(k)[1] - k.diagonal() @ [1, 2, 3] / 2
    expected += stats.multivariate_normal([1, 4], 4 * np.linalg.inv(design.T @ k @ design)).logpdf(
        beta
    )
    expected += helpers.log_likelihood(x, design @ beta, k)
    plain = pm.model.transform.conditioning.remove_value_transforms(model)
    logp = plain.compile_fn(
        [plain.logp(), *plain.replace_rvs_by_values([plain["partial_correlation"]])], mode=PYTHON
    )
    value, correlations = logp({"precision": theta, "class_mean": beta})
    assert value == pytest.approx(expected)
    np.testing.assert_allclose(correlations, [-k[0, 1] / 2**0.5, -k[1, 2] / 6**0.5])


def test_the_closed_form_is_the_normal_gamma_marginal_and_lapses_if_the_model_changes():
    x = correlated(8, 2)
    model = bhd.models.colored_gaussian(x, PAIR, means=[[0, 1]], prior_variance=2, prior_mean=0)
    total, gap = (x @ np.array([[1, 1], [1, -1]]) / 2**0.5).T
    expected = stats.multivariate_t(shape=(np.eye(8) + 1) * 2 / 3, df=3).logpdf(total)
    expected += stats.multivariate_t(shape=np.eye(8) * 2 / 3, df=3).logpdf(gap)
    assert bhd.marginal_likelihood(model).log_marginal_likelihood == pytest.approx(expected)
    with model:
        pm.Normal("extra")
    with pytest.raises(ValueError, match="needs this model's draws"):
        bhd.marginal_likelihood(model)


def test_prior_draws_are_wishart():
    graph = ColoredGraph([[0], [1]], [[(0, 1)]])
    model = bhd.models.colored_gaussian(
        correlated(3, 2), graph, delta=6, prior_variance=[1, 4], prior_mean=0
    )
    variables = [model[name] for name in ("precision", "partial_correlation", "y")]
    theta, rho, y = pm.draw(variables, 1200, random_seed=0, mode=PYTHON)
    assert theta.mean(axis=0) == pytest.approx([7, 7 / 4, 0], rel=0.05, abs=0.15)
    assert rho.var() == pytest.approx(1 / 7, rel=0.12)
    assert y.var(axis=(0, 1)) == pytest.approx([2 / 4, 2 * 4 / 4], rel=0.2)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Numba will use object mode")
def test_compiled_prior_draws_come_without_a_warning():
    options = {"delta": 6, "prior_variance": 1, "prior_mean": 0}
    model = bhd.models.colored_gaussian(correlated(3, 2), PAIR, **options)
    prior = pm.sample_prior_predictive(1000, model=model, random_seed=0)
    assert prior["prior"]["precision"][..., 0].mean() == pytest.approx(6, rel=0.07)
    assert prior["prior_predictive"]["y"].var() == pytest.approx(2 / 4, rel=0.15)


def test_a_prior_mean_must_respect_the_partition():
    with pytest.raises(ValueError, match="differs at 'l2'"):
        bhd.models.colored_gaussian(
            bhd.datasets.frets(), FRETS, means=FRETS.vertex_classes, prior_mean=range(4)
        )


@pytest.mark.slow
def test_nuts_and_the_bridge_agree_with_annealing_on_the_marks():
    marks, means = bhd.datasets.marks(), MARKS.vertex_classes
    centre = bhd.graphs.fit(marks, MARKS, means=means).mean
    models = [
        bhd.models.colored_gaussian(marks, MARKS, means=m, prior_mean=centre) for m in (None, means)
    ]
    free, tied = ((m, bhd.sample(m, rng=0, n_jobs=1, progressbar=False)) for m in models)
    assert free[1].attrs["converged"] == tied[1].attrs["converged"] == 1
    expected = bhd.graphs.mean_bayes_factor(marks, MARKS, means=means, rng=0).components["r = 1"]
    assert bhd.bayes_factor(free, tied, rng=0).log_bf10 == pytest.approx(
        expected.log_bf10, abs=0.05
    )
    apart = [bhd.marginal_likelihood(*side, rng=seed) for seed, side in enumerate((free, tied))]
    assert bhd.bayes_factor(*apart).error < 0.01 < np.hypot(apart[0].error, apart[1].error)
    pm.compute_log_likelihood(free[1], model=free[0], progressbar=False)
    assert 8 < az.loo(free[1]).p < 16
