from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayeshd as bhd
from bayeshd.means._designs import as_study
from bayeshd.means._look_alike import LookAlike
from bayeshd.means._sets import tail_pvalue
from benchmarks.means_calibration import false_discoveries
from benchmarks.noise import noise


@pytest.fixture(scope="module")
def data():
    values = np.random.default_rng(0).normal(size=(30, 200))
    values[:15, :20] += 1.5
    return bhd.Samples(pd.DataFrame(values).add_prefix("g"), group=["a"] * 15 + ["b"] * 15)


SETS = {f"set{i}": [f"g{j}" for j in range(4 * i, 4 * i + 10)] for i in range(45)}


def test_screen_table(data):
    sets = {"real": [*SETS["set0"], "g0", "unknown"], "null": SETS["set20"], "none": ["x"]}
    result = bhd.screen(data, sets, rng=0)
    table = result.to_frame()
    assert table[["requested", "matched"]].to_numpy().tolist() == [[11, 10], [10, 10], [1, 0]]
    assert table.loc["real", "pvalue"] < 1e-6
    assert table.loc["real", "adjusted_pvalue"] == pytest.approx(2 * table.loc["real", "pvalue"])
    assert result.unmatched == ("none",)
    alone = data.select(variables=SETS["set20"])
    expected = bhd.means.bayes_factor(alone, rng=0).components["widespread"].log_bf10
    assert table.loc["null", "log_bf10"] == pytest.approx(expected)
    part = bhd.means.omnibus(alone, n_resamples=9999, rng=0).details["parts"]["widespread"]
    assert table.loc["null", "pvalue"] == pytest.approx(part.pvalue, abs=0.03)
    assert "FDR-adjusted" in result.to_html()


def test_screen_reads_gmt_and_refuses_foreign_names(data, tmp_path):
    (tmp_path / "sets.gmt").write_text("first\tabout\tg0\tg1\tg2\n")
    assert bhd.screen(data, tmp_path / "sets.gmt").to_frame().loc["first", "matched"] == 3
    with pytest.raises(ValueError, match="look like g0"):
        bhd.screen(data, {"a": ["TP53"]})


def test_extrapolated_tail_is_exact_for_an_exponential_and_cautious_for_a_normal():
    rng = np.random.default_rng(0)
    pvalue, extrapolated = tail_pvalue(np.log(1e6), rng.exponential(size=100_000))
    assert (extrapolated, np.log10(pvalue)) == (True, pytest.approx(-6, abs=0.3))
    assert 1e-7 < tail_pvalue(stats.norm.isf(1e-7), rng.normal(size=9999))[0] < 1e-4
    assert tail_pvalue(9.0, rng.integers(5, size=999).astype(float)) == (0.001, False)


@pytest.mark.slow
def test_screen_holds_its_false_discovery_rate():
    rate, found = np.mean([false_discoveries(("AR(0.9)", 1, 1.0, s)) for s in range(30)], axis=0)
    assert (rate < 0.09, found > 0.5) == (True, True)


@pytest.mark.parametrize("kind", ["independent", "three factors"])
def test_look_alike_keeps_spread_and_dependence_but_not_the_difference(kind):
    rng = np.random.default_rng(0)
    x, y = noise(kind, 25, 150, rng), 2 * noise(kind, 15, 150, rng) + 5
    new_x, new_y = LookAlike(as_study((x, y), "test")).draw((4000, 4000), rng)
    assert np.abs(new_y.mean(axis=0)).max() < 0.3
    assert new_y.std() / new_x.std() == pytest.approx(2, rel=0.2)
    real = np.sum(np.corrcoef(noise(kind, 4000, 150, rng).T) ** 2)
    assert np.sum(np.corrcoef(new_x.T) ** 2) == pytest.approx(real, rel=0.25)


def test_calibrate_exposes_a_test_that_unequal_spread_breaks():
    x, y = np.random.default_rng(0).normal(size=(2, 20, 100))
    result = bhd.calibrate(
        x, 2 * y[:8], tests=["bai_saranadasa", "chen_qin"], n_simulations=100, rng=0
    )
    table = result.to_frame().set_index("test")
    assert table["holds_level"].tolist() == [False, True]
    assert result.recommended == "chen_qin"
    level = table.loc["chen_qin", "level"]
    assert table.loc["chen_qin", "level_error"] == pytest.approx(np.sqrt(level * (1 - level) / 100))
    assert "too many true nulls: bai_saranadasa" in result.to_html()


def test_calibrate_plans_a_study(data):
    tests = {"analytic": partial(bhd.means.chen_qin, null="analytic")}
    options = {"dense_effect": 0.2, "sparse_effect": 2, "n_simulations": 60, "rng": 0}
    result = bhd.calibrate(data, tests=tests, sizes=[6, (40, 40)], **options)
    small, large = result.to_frame()["dense_power"]
    assert (small < 0.5, large > 0.9) == (True, True)
    assert "groups of 40 and 40" in result.recommendation
    assert len(result.plot().axes) == 3
    with pytest.raises(ValueError, match="tests must be one of"):
        bhd.calibrate(data, tests=["chenqin"])


def both(data, **options):
    return (
        bhd.screen(data, SETS, n_resamples=999, rng=0, **options).to_frame(),
        bhd.calibrate(data, tests=["omnibus"], n_simulations=12, rng=0, **options).to_frame(),
    )


@pytest.mark.slow
def test_processes_and_a_dask_cluster_give_identical_results(data):
    from distributed import Client, LocalCluster

    expected, pooled = both(data), both(data, n_jobs=2)
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster) as client, joblib.parallel_config(backend="dask"):
        distributed = both(data)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert sum(executed.values()) >= 2
    for frames in (pooled, distributed):
        for frame, reference in zip(frames, expected, strict=True):
            pd.testing.assert_frame_equal(frame, reference, check_exact=True)


def test_screen_of_many_rows_agrees_with_the_exact_variance(monkeypatch):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(300, 120)) + 0.14 * (np.arange(300) < 100)[:, None]
    data = bhd.Samples(rows, np.arange(300) < 100)
    sets = {start: data.variables[start : start + 15] for start in range(0, 120, 15)}
    quick = bhd.screen(data, sets, n_resamples=999, rng=0).to_frame()
    monkeypatch.setattr("bayeshd.means._sets.MOST_ROWS_FOR_MATRIX", 300)
    exact = bhd.screen(data, sets, n_resamples=999, rng=0).to_frame()
    assert not quick["statistic"].equals(exact["statistic"])
    np.testing.assert_allclose(quick["pvalue"], exact["pvalue"], rtol=0.25, atol=0.003)
    np.testing.assert_allclose(quick["log_bf10"], exact["log_bf10"], rtol=0.1, atol=0.1)
