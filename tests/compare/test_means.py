import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import bayeshd as bhd
from tests.means.helpers import GOLUB, two_groups


@pytest.fixture(scope="module")
def golub():
    return bhd.compare_means(GOLUB, rng=0)


def test_golub(golub):
    assert golub.pvalue == 0.001
    assert golub.log_bf10 > 10
    assert "p ≤ 0.001" in golub.report()
    assert "ALL: 27, AML: 11" in repr(golub)
    table = golub.to_frame().set_index("method")
    assert table.loc["Bai-Saranadasa test", "assumptions"] == "equal covariances"
    assert table.loc["Chen-Qin test", "statistic"] == bhd.means.chen_qin(GOLUB).statistic


def test_headlines_are_those_of_the_task_functions(golub):
    assert golub.log_bf10 == bhd.means.bayes_factor(GOLUB, rng=0).log_bf10
    assert golub.test.statistic == bhd.means.omnibus(GOLUB, rng=0).statistic


def test_report_is_self_contained(golub, tmp_path):
    golub.to_html(tmp_path / "report.html")
    html = (tmp_path / "report.html").read_text(encoding="utf-8")
    for text in (
        "half-Cauchy(0.2)",
        "<dt>seed</dt><dd>0</dd>",
        f"numpy {np.__version__}",
        "data:image",
    ):
        assert text in html
    assert "http" not in html
    assert len(golub.plot().axes) == 3


def test_recorded_seed_repeats_an_unseeded_result():
    data = two_groups(shift=0.5)
    first = bhd.compare_means(*data)
    pd.testing.assert_frame_equal(
        bhd.compare_means(*data, rng=first.seed).to_frame(), first.to_frame()
    )


def test_names_stay_text():
    frame = pd.DataFrame(np.vstack(two_groups())).assign(**{"<i>flat</i>": 1.0})
    result = bhd.compare_means(bhd.Samples(frame, group=["<script>$x^$"] * 12 + ["b&"] * 9), rng=0)
    for html in (result._repr_html_(), result.to_html()):
        assert "&lt;script&gt;" in html
        assert "&lt;i&gt;flat" in html
        assert "<script" not in html


def test_unequal_spread_is_reported():
    x, y = np.random.default_rng(0).normal(size=(2, 15, 200))
    assert "The spreads differ" in repr(bhd.compare_means(x, 2 * y, rng=0))


def test_says_which_alternative_the_data_rule_out():
    x, y = np.random.default_rng(1).normal(size=(2, 50, 400))
    assert "against a widespread difference" in bhd.compare_means(x, y, rng=0).verdict


def test_an_undefined_reference_test_is_explained():
    result = bhd.compare_means(*two_groups(3, 3), rng=0)
    assert "chen_qin needs at least 4 rows" in result.notes[0]
    assert "assume Gaussian rows" in result.test.notes[0]


def test_dependent_rows_refuse_other_designs():
    with pytest.raises(ValueError, match="two complete series"):
        bhd.compare_means(*two_groups(9, 9), paired=True, dependent=True)


def test_closed_forms_load_no_heavy_library():
    code = (
        "import sys, bayeshd as bhd; print(bhd.compare_means(bhd.datasets.golub(), rng=0));"
        "assert not {'pymc', 'pytensor', 'arviz', 'matplotlib', 'numba'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_effects_find_the_shifted_variables():
    x, y = np.random.default_rng(0).normal(size=(2, 15, 60))
    x[:, :3] += 3
    x[:, 5] = y[:, 5] = 1
    result = bhd.compare_means(10 * x, 10 * y, rng=0)
    table = result.effects
    assert table["p_direction"].gt(0.975).tolist() == [j < 3 for j in range(60)]
    assert table["estimate"][:3].between(20, 40).all()
    assert table["estimate"][6:].abs().sum() < table["difference"][6:].abs().sum() / 3
    assert table.loc["5"].isna().all()
    widths = (table["upper"] - table["lower"]) / result.univariate["standard_error"]
    assert widths.iloc[0] == pytest.approx(2 * 1.6, rel=0.1)
    assert "89% equal-tailed posterior" in result.shrinkage.report()
    assert "data:image" in result.shrinkage.to_html()


def test_editing_a_table_leaves_the_result_alone(golub):
    for name in ("univariate", "effects", "terms", "pairwise"):
        table = getattr(golub, name)
        table["pvalue"] = 2.0
        assert getattr(golub, name)["pvalue"].max() <= 1


@pytest.fixture(scope="module")
def leukemia():
    data = bhd.datasets.leukemia()
    return bhd.compare_means(data, formula="~ age + sex + subtype", reference="NEG", rng=0)


def test_a_study_with_covariates(leukemia):
    assert (leukemia.pvalue, leukemia.log_bf10 > 5) == (0.001, True)
    assert leukemia.design["effects"] == "BCR/ABL - NEG"
    # limma's estimate for this probe of ABL1, given age and sex, is 1.01.
    assert leukemia.univariate.loc["1636_g_at", "difference"] == pytest.approx(1.01, abs=0.03)
    for text in ("adjusted for age (slope) and sex (factor)", "76 of 76", "half-Cauchy", "Smyth"):
        assert text in leukemia.report()
    assert len(leukemia.plot_study().axes) == 3


def test_terms_are_each_terms_own_comparison(leukemia):
    sex = bhd.compare_means(
        bhd.datasets.leukemia(), formula="age + sex + subtype", test="sex", rng=0
    )
    assert list(leukemia.terms.index) == ["age", "sex", "subtype"]
    figures = leukemia.terms.loc["sex", ["pvalue", "log_bf10", "r_squared"]].tolist()
    assert figures == pytest.approx([sex.pvalue, sex.log_bf10, sex.r_squared])
    assert "<h2>Terms</h2>" in leukemia.to_html()


def test_r_squared_is_the_mean_partial_one():
    x, y = two_groups(shift=0.7)
    expected = np.corrcoef(np.r_[np.ones(12), np.zeros(9)], np.vstack([x, y]).T)[0, 1:] ** 2
    assert bhd.compare_means(x, y).r_squared == pytest.approx(expected.mean())


def test_pairs_single_out_the_deviant_group():
    groups = np.random.default_rng(0).normal(size=(4, 10, 100))
    groups[2] += 0.7
    result = bhd.compare_means(*groups, rng=0)
    table = result.pairwise
    assert list(table.index[table["adjusted_log_bf10"] > 3]) == ["3 - 1", "3 - 2", "4 - 3"]
    assert table["adjusted_pvalue"].min() == pytest.approx(0.006)
    odds = np.exp(table["adjusted_log_bf10"] - table["log_bf10"])
    np.testing.assert_allclose(odds, 2**0.5 - 1)
    assert result.effects.loc["3 - 1", "estimate"].mean() == pytest.approx(0.5, abs=0.1)
    assert "<h2>Pairs of levels</h2>" in result.to_html()


def test_repeated_measures_find_an_interaction_and_say_what_cannot_be_tested():
    data = _visits()
    result = bhd.compare_means(
        data, formula="arm * C(time)", test="arm:time", clusters="who", rng=0
    )
    assert (result.pvalue <= 0.005, result.log_bf10 > 3) == (True, True)
    assert result.design["independent units"] == "12 clusters"
    assert result.terms.loc["arm", "log_bf10"] < 1
    with pytest.raises(ValueError, match="Pass test= one of 'arm', 'C\\(time\\)'"):
        _ = result.pairwise
    within = bhd.compare_means(data, formula="arm + time", test="time", strata="who", rng=0)
    assert "collinear with the strata" in within.terms.attrs["not tested"]["arm"]
    assert "arm is not tested" in within.to_html()


def _visits():
    rng, who, time = np.random.default_rng(0), np.arange(36) // 3, np.arange(36) % 3
    values = rng.normal(size=(36, 80)) + 3 * rng.normal(size=(12, 80))[who]
    values[:, :20] += (1.5 * time * (who % 2))[:, None]
    metadata = pd.DataFrame({"who": who, "time": time, "arm": np.where(who % 2, "b", "a")})
    return bhd.Samples(values, metadata=metadata).select(rows=np.arange(36) > 0)
