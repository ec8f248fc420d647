import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.differentiate import hessian
from scipy.special import digamma, gammaln

import bayeshd as bhd
from bayeshd.counts import fit_dm_regression


def simulate(slopes, n=80, seed=0, level=1.0, total=500):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, len(slopes)))
    table = [rng.multinomial(total, rng.dirichlet(a)) for a in level * np.exp(z @ slopes)]
    return bhd.Counts(np.array(table), covariates=pd.DataFrame(z).add_prefix("z"))


def sparse_slopes():
    slopes = np.zeros((5, 12))
    slopes[0, :2] = slopes[1, 2:4] = 0.8, -0.8
    return slopes


def test_mite_matches_mglm():
    # MGLM 0.2.1, MGLMreg(dist = "DM")
    mite = bhd.datasets.mite()
    fit = fit_dm_regression(mite, groups=False)
    assert fit.log_likelihood == pytest.approx(-3480.96211, abs=1e-4)
    assert fit.wald.tolist() == pytest.approx([192.724, 628.163], rel=1e-3)
    at_the_means = np.r_[1, mite.covariates.mean()] @ fit.coefficients.iloc[:, :3]
    assert at_the_means.tolist() == pytest.approx([0.23777, -1.94588, 0.37136], abs=1e-3)
    assert fit_dm_regression(mite).log_likelihood == pytest.approx(-3387.67412, abs=1e-4)
    assert "image/svg" in fit.to_html()


def test_model_errors_invert_the_hessian_in_the_units_supplied():
    raw = simulate(np.array([[0.5, 0, -0.5]]), n=30)
    data = bhd.Counts(raw.values, covariates=2 * raw.covariates + 1)
    fit, design = fit_dm_regression(data), np.column_stack([np.ones(30), data.covariates])

    def loss(flat):
        a = np.exp(design @ np.moveaxis(flat, 0, -1).reshape(*flat.shape[1:], 2, 3))
        cells = np.sum(gammaln(data.values + a) - gammaln(a), axis=-1)
        return np.sum(gammaln(500 + a.sum(axis=-1)) - gammaln(a.sum(axis=-1)) - cells, axis=-1)

    information = hessian(
        loss, fit.coefficients.to_numpy().ravel(), maxiter=2, initial_step=0.1
    ).ddf
    expected = np.sqrt(np.diag(np.linalg.inv(information)))
    assert fit.model_errors.to_numpy().ravel() == pytest.approx(expected, rel=1e-3)
    assert fit.log_likelihood == pytest.approx(
        stats.dirichlet_multinomial.logpmf(data.values, fit.alpha.to_numpy(), 500).sum()
    )


@pytest.mark.parametrize("share", [0, 0.4, 1])
def test_a_penalised_fit_meets_the_optimality_conditions(share):
    data, size = simulate(sparse_slopes()), 16
    fit = fit_dm_regression(data, penalty=size, group_share=share)
    alpha, slopes = fit.alpha.to_numpy(), fit.standardized_coefficients.to_numpy()
    total = alpha.sum(axis=1, keepdims=True)
    score = alpha * (
        digamma(data.values + alpha) - digamma(alpha) - digamma(500 + total) + digamma(total)
    )
    lasso, group = size * (1 - share), size * share * np.sqrt(12)
    assert score.sum(axis=0) == pytest.approx(0, abs=0.01)
    for gradient, row in zip(
        stats.zscore(data.covariates.to_numpy()).T @ score, slopes, strict=True
    ):
        if row.any():
            expected = lasso * np.sign(row) + group * row / np.linalg.norm(row)
            assert gradient[row != 0] == pytest.approx(expected[row != 0], abs=0.01)
            assert (np.abs(gradient[row == 0]) <= lasso + 0.01).all()
        else:
            assert np.linalg.norm(np.maximum(np.abs(gradient) - lasso, 0)) <= group + 0.01
    assert 0 < np.count_nonzero(slopes) < slopes.size
    assert fit.standard_errors is None


def test_tuning_keeps_the_true_slopes_and_few_others():
    fit = fit_dm_regression(simulate(sparse_slopes()), penalty="bic")
    kept, true = fit.standardized_coefficients.to_numpy() != 0, sparse_slopes() != 0
    assert kept[true].all()
    assert kept[~true].mean() < 0.2
    assert fit.bic == fit.path["bic"].min()
    assert "chosen by BIC" in fit.report()
    assert "image/svg" in fit.to_html()


def test_huge_counts_and_concentration_match_separate_fits():
    table = simulate(np.zeros((1, 3)), n=40, level=1e6, total=10**9).values
    fit = fit_dm_regression(bhd.Counts(table, [0, 1] * 20))
    separate = [bhd.counts.fit_dirichlet_multinomial(table[g::2]).log_likelihood for g in (0, 1)]
    assert fit.log_likelihood == pytest.approx(sum(separate), abs=0.01)


def test_separation_and_empty_rows_and_columns_are_reported():
    table = np.pad(simulate(np.zeros((1, 4)), n=20).values, ((0, 1), (0, 1)))
    table[::2, 0] = 0
    fit = fit_dm_regression(bhd.Counts(table, np.arange(21) % 2, variables=list("abcde")))
    assert "coefficients of a have no finite estimate" in fit.notes[-1]
    assert fit.effects["pvalue"].iloc[[0, 4]].tolist() == [1, 1]
    assert np.isfinite(fit.standard_errors[["b", "c", "d"]]).all(axis=None)
    assert not fit.effects.isna().any(axis=None)
    assert len(fit.alpha) == 20


def test_bad_requests_are_refused():
    mite = bhd.datasets.mite()
    with pytest.raises(ValueError, match="needs a covariate"):
        fit_dm_regression(mite.values)
    for options in ({"penalty": -1}, {"penalty": "cv"}, {"group_share": 2}):
        with pytest.raises(ValueError, match=next(iter(options))):
            fit_dm_regression(mite, **options)


def test_noise_is_rarely_significant_on_real_rows():
    mite, rng = bhd.datasets.mite(), np.random.default_rng(0)
    noise = (pd.DataFrame({"z": rng.normal(size=70)}) for _ in range(50))
    tables = [fit_dm_regression(bhd.Counts(mite.values, covariates=z)).effects for z in noise]
    assert np.mean([table["adjusted_pvalue"].min() <= 0.05 for table in tables]) <= 0.08
    assert 0.01 < np.mean([table["pvalue"] <= 0.05 for table in tables]) < 0.06


def test_a_change_in_concentration_is_no_change_in_composition():
    rng, levels = np.random.default_rng(0), np.repeat([5.0, 10.0], 150)
    table = np.array([rng.multinomial(2000, rng.dirichlet([level] * 10)) for level in levels])
    data = bhd.Counts(table, levels > 5)
    fit, tuned = fit_dm_regression(data), fit_dm_regression(data, penalty="bic")
    assert fit.effects["adjusted_pvalue"].min() > 0.05
    assert np.count_nonzero(tuned.effects["estimate"]) <= 1
    for found in (fit, tuned):
        assert found.dispersion["estimate"].item() == pytest.approx(np.log(2), abs=0.12)
    assert fit.dispersion["pvalue"].item() < 1e-10


def test_the_errors_of_effects_are_their_scatter():
    fits = [
        fit_dm_regression(simulate(np.array([[0.5, 0, -0.5]]), seed=s, level=3)) for s in range(40)
    ]
    effects = np.array([fit.effects[["estimate", "lower", "upper"]] for fit in fits])
    errors = (effects[..., 2] - effects[..., 1]).mean(axis=0) / 2 / stats.t.ppf(0.945, 78)
    assert errors == pytest.approx(effects[..., 0].std(axis=0, ddof=1), rel=0.3)
    assert effects[..., 0].mean(axis=0) @ [1, 0, -1] == pytest.approx(1, abs=0.04)


def test_copies_of_rows_within_clusters_add_no_precision():
    data, subjects = simulate(sparse_slopes()[:1], n=40), np.repeat(range(40), 5)
    copied = bhd.Counts(
        data.values[subjects], covariates=data.covariates.iloc[subjects].to_dict("list")
    )
    fits = fit_dm_regression(data), fit_dm_regression(copied, clusters=subjects)
    once, five = (fit.effects["upper"] - fit.effects["lower"] for fit in fits)
    assert (five / once).between(0.6, 1.02).all()
    assert (five / once).median() > 0.9
    assert "in 40 clusters" in fits[1].report()
    kept = [
        np.count_nonzero(fit_dm_regression(copied, penalty="bic", clusters=c).effects["estimate"])
        for c in (subjects, None)
    ]
    assert 2 <= kept[0] < kept[1]


def test_a_formula_predicts_for_new_rows():
    mite = bhd.datasets.mite()
    fit = fit_dm_regression(mite, formula="~ Topo * np.log(WatrCont)", reference="Blanket")
    assert fit.predict(mite).to_numpy() == pytest.approx(fit.proportions.to_numpy())
    assert fit.predict(mite.metadata.iloc[[5]]).iloc[0].tolist() == pytest.approx(
        fit.proportions.iloc[5].tolist()
    )
    assert "Topo[Hummock]" in fit.dispersion.index


def test_subjects_must_be_declared_and_cannot_be_terms():
    ecam = bhd.datasets.ecam().keep_prevalent(0.3)
    with pytest.raises(ValueError, match="clusters='infant'"):
        fit_dm_regression(ecam)
    with pytest.raises(ValueError, match="single cluster"):
        fit_dm_regression(ecam, formula="~ infant", clusters="infant")
