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
    assert "cannot reach" in result.verdict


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
    result = bhd.compare_means(10 * x, 10 * y, ci_prob=0.5, rng=0)
    table = result.effects
    assert table["p_direction"].gt(0.975).tolist() == [j < 3 for j in range(60)]
    assert table["estimate"][:3].between(20, 40).all()
    assert table["estimate"][6:].abs().sum() < table["difference"][6:].abs().sum() / 3
    assert table.loc["5"].isna().all()
    draws = result.shrinkage.posterior["posterior"]["difference"][..., 0]
    assert table["upper"].iloc[0] == pytest.approx(np.quantile(draws, 0.75))
    assert result.shrinkage.converged
    assert "data:image" in result.shrinkage.to_html()
