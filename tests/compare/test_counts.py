import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, sparse, stats

import bayeshd as bhd
from bayeshd.compare.counts import posterior
from bayeshd.compare.counts.contrast import Contrast, Units
from bayeshd.compare.counts.permutation import Permuted
from bayeshd.counts._dirichlet.table import Table
from benchmarks.counts_calibration import (
    changed,
    changes,
    coverage,
    reliability,
    scenarios,
    simulated,
    zipf,
)

compare = partial(bhd.compare_counts, n_resamples=99, rng=0)
CHANGES = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def mite():
    return bhd.compare_counts(bhd.datasets.mite(), rng=0)


def contrast_of(data, strata=None):
    return Contrast(Units.of(Table.of(data, "test"), strata, None), 1)


def test_both_schools_find_the_difference_on_mite(mite):
    data = bhd.datasets.mite()
    shares = (data.to_frame() / data.totals[:, None]).groupby(data.codes).mean()
    assert (mite.pvalue, mite.log_bf10 > 10) == (0.001, True)
    assert mite.effects[["reference_share", "share"]].to_numpy() == pytest.approx(
        shares.T.to_numpy()
    )
    lrug = mite.effects.loc["LRUG"]
    assert 1 < lrug["lower"] < math.log(lrug["share"] / lrug["reference_share"]) < lrug["upper"] < 3
    assert "in Blanket relative to Hummock" in mite.effects_meaning
    assert "share of the row total" in " ".join(repr(mite).split())


def test_the_forest_plot_shows_the_table(mite):
    axes = mite.plot_effects(35).axes[0]
    ordered = mite.effects.sort_values("estimate", ascending=False)
    assert [label.get_text() for label in axes.get_yticklabels()] == ordered.index.tolist()
    assert axes.collections[-1].get_offsets()[:, 0].tolist() == ordered["estimate"].tolist()
    assert "image/svg" in mite.to_html()


def test_the_welch_ratio_is_its_formula():
    data, _ = simulated(np.random.default_rng(0), sizes=(6, 9), depths=(100, 900))
    x, y = np.split(data.values / data.totals[:, None], [6])
    variance = x.var(axis=0, ddof=1).sum() / 6 + y.var(axis=0, ddof=1).sum() / 9
    expected = np.sum((x.mean(axis=0) - y.mean(axis=0)) ** 2) / variance
    assert compare(data).tests[0].statistic == pytest.approx(expected, rel=1e-6)


def test_pairs_give_the_variance_of_the_paired_t_test():
    data, options = scenarios()[0]["15 pairs, strata="](np.random.default_rng(0))
    shares = data.values / data.totals[:, None]
    differences = (shares[1::2] - shares[::2])[:, data.values.any(axis=0)]
    observed = contrast_of(data, options["strata"]).observed
    assert np.diff(observed.means, axis=0)[0, 0] == pytest.approx(differences.mean(axis=0))
    assert observed.variance[0] == pytest.approx(stats.sem(differences) ** 2, rel=1e-6)


@pytest.mark.parametrize("quasi_counts", [(3.0, 11.0), (0.0, 4.5), (4000.0, 6500.0)])
def test_quadrature_matches_scipy(quasi_counts):
    likelihood = posterior.Likelihood(np.array(quasi_counts)[:, None], np.array([0.4]), math.inf)

    def joint(change, prior):
        def log_kernel(odds):
            return quasi_counts[1] * odds - sum(quasi_counts) * np.logaddexp(0, odds)

        return np.exp(log_kernel(0.4 + change) - log_kernel(0.4)) * prior(change)

    grid, narrow = np.sinh(np.linspace(-5, 5, 200_001)), stats.t(4, scale=0.3).pdf
    expected = math.log(integrate.trapezoid(joint(grid, narrow), grid))
    assert likelihood.log_bayes_factors(np.array([0.3]))[0, 0] == pytest.approx(expected, abs=0.005)

    def quantiles(prior):
        cumulative = integrate.cumulative_trapezoid(joint(grid, prior), grid, initial=0)
        return np.interp([0.5, 0.1, 0.9], cumulative / cumulative[-1], grid)

    shrunk = quantiles(lambda x: 0.9 * narrow(x) + 0.1 * stats.t(4).pdf(x))
    both = np.r_[shrunk, quantiles(stats.t(4, scale=2).pdf)]
    found = likelihood.summary(np.array([0.3]), np.ones(1), 0.8)[:, 0]
    assert found == pytest.approx([shrunk[0], both.min(), both.max()], abs=0.01 * np.ptp(both))


def test_the_integral_over_the_scale_matches_scipy():
    contrast = contrast_of(bhd.datasets.mite())
    scales = np.geomspace(0.01, 10, 200)
    logs = posterior.Likelihood.of(contrast, under_null=True).log_bayes_factors(scales).sum(axis=0)
    density = np.exp(logs / contrast.redundancy) * stats.halfcauchy(scale=0.25).pdf(scales)
    found = posterior.log_bf_many([contrast], np.array([0.25]))[0]
    assert found == pytest.approx(math.log(integrate.trapezoid(density, scales)), abs=0.02)


def test_copies_of_a_category_are_not_fresh_evidence():
    base = zipf(30, 0)
    shares = base, changed(base, slice(0, 15), 1.6)
    data, _ = simulated(
        np.random.default_rng(0), concentrations=(100, 100), depths=(10**5,) * 2, shares=shares
    )
    once, five = (
        compare(bhd.Counts(np.tile(data.values, k), data.codes)).bayes_factor for k in (1, 5)
    )
    assert five.details["redundancy"] == pytest.approx(5 * once.details["redundancy"], rel=0.15)
    assert five.log_bf10 == pytest.approx(once.log_bf10, rel=0.2)


def test_step_down_pvalues_by_hand():
    def pvalues(null):
        return Permuted(
            np.r_[0, 0, 0, 3, 1, 5.0], np.pad(null, ((0, 0), (3, 0)))
        ).category_pvalues()

    null = np.array([[0, 0, 6.0], [2, 2, 4], [4, 0, 0], [1, 0, 1]])
    assert pvalues(null).tolist() == [[0.4, 0.4, 0.4], [0.4, 0.4, 0.4]]
    null[2, 1] = 5.5
    assert pvalues(null).tolist() == [[0.4, 0.6, 0.4], [0.6, 0.6, 0.6]]
    assert pvalues(np.tile(null, (3000, 1)))[0] * 12_001 == pytest.approx([3001, 6001, 3001])


def test_a_category_that_a_group_lacks_has_a_share_of_exactly_zero():
    shares = compare(bhd.datasets.twins()).effects[["share", "reference_share"]].to_numpy()
    assert shares[shares > 0].min() > 1e-9


@given(st.integers(0, 2**32 - 1))
def test_order_of_rows_columns_and_groups_changes_nothing(seed):
    rng = np.random.default_rng(seed)
    data, _ = simulated(rng, (4, 6), (10, 40), (50, 300), (zipf(8),) * 2)
    rows, columns = rng.permutation(10), rng.permutation(8)
    first = compare(data, n_resamples=1)
    moved = bhd.Counts(data.values[rows][:, columns], data.codes[rows])
    second = compare(moved, reference=1, n_resamples=1)
    assert second.log_bf10 == pytest.approx(first.log_bf10, abs=1e-6)
    for one, other in zip(first.tests, second.tests, strict=True):
        assert one.statistic == pytest.approx(other.statistic, rel=1e-5, abs=1e-6)
    mirrored = -first.effects[["estimate", "upper", "lower"]].to_numpy()[columns]
    assert second.effects[CHANGES].to_numpy() == pytest.approx(mirrored, abs=1e-6)


def test_input_forms_seeds_and_workers_agree():
    data = bhd.datasets.mite()
    first, frame = compare(data, rng=None, n_resamples=2500), data.to_frame()
    again = compare(data, rng=first.seed, n_resamples=2500, n_jobs=2)
    assert np.array_equal(again.test.null_distribution, first.test.null_distribution)
    tables = compare(frame[data.codes == 0], frame[data.codes == 1].iloc[:, ::-1])
    assert tables.effects["estimate"].to_dict() == pytest.approx(
        first.effects["estimate"].to_dict()
    )
    assert compare(bhd.Counts(sparse.coo_array(data.values), data.codes)).log_bf10 == first.log_bf10


def test_repeating_rows_within_clusters_adds_no_evidence(mite):
    data, subjects = bhd.datasets.mite(), np.repeat(range(70), 5)
    result = compare(bhd.Counts(data.values[subjects], data.codes[subjects]), clusters=subjects)
    assert result.log_bf10 == pytest.approx(mite.log_bf10, rel=0.05)
    widths = [(r.effects["upper"] - r.effects["lower"]).mean() for r in (result, mite)]
    assert widths[0] == pytest.approx(widths[1], rel=0.05)
    assert result.test.calibration == "permutations of clusters"


def test_strata_remove_a_confounder_from_all_three_answers():
    data, options = scenarios()[0]["two uneven batches, strata="](np.random.default_rng(0))
    naive, adjusted = compare(data), compare(data, **options)
    assert (naive.pvalue <= 0.05, naive.log_bf10 > 3) == (True, True)
    assert (adjusted.pvalue > 0.05, adjusted.log_bf10 < 0) == (True, True)
    excluding = [(r.effects["lower"] * r.effects["upper"] > 0).sum() for r in (naive, adjusted)]
    assert (excluding[0] > 10, excluding[1] <= 1) == (True, True)


def test_three_groups_name_the_group_and_category_that_changed():
    base = zipf(20)
    shares = base, base, changed(base, slice(6, 7), 4)
    data, _ = simulated(np.random.default_rng(0), (15,) * 3, (80,) * 3, (2000,) * 3, shares)
    result = compare(data, n_resamples=199)
    assert result.effects["estimate"].idxmax() == (2, "6")
    assert result.effects.loc[(2, "6"), "adjusted_pvalue"] == pytest.approx(2 / 200)
    assert result.effects.loc[1, "adjusted_pvalue"].min() > 0.05
    assert compare(data, reference=2).log_bf10 == result.log_bf10 > 10
    assert len(result.plot_effects().axes) == 2


def test_empty_rows_and_columns_are_reported_and_change_nothing(mite):
    data = bhd.datasets.mite()
    frame = pd.concat([pd.Series(0, data.samples, name="unseen"), data.to_frame()], axis=1)
    frame.loc["blank"] = 0
    result = compare(bhd.Counts(frame, [*data.codes, 0]))
    assert result.log_bf10 == pytest.approx(mite.log_bf10)
    assert result.effects[CHANGES].iloc[1:].to_numpy() == pytest.approx(
        mite.effects[CHANGES].to_numpy()
    )
    assert result.effects.loc["unseen", ["estimate", "pvalue"]].tolist() == pytest.approx([0, 1])
    assert ["blank" in result.notes[0], "unseen" in result.notes[1]] == [True, True]


def test_counts_of_a_billion_resolve_a_tiny_change():
    shares = np.array([0.5, 0.3, 0.2]), np.array([0.5002, 0.2998, 0.2])
    data, _ = simulated(np.random.default_rng(0), (10, 10), (1e13,) * 2, (10**9,) * 2, shares)
    result = compare(data)
    assert result.log_bf10 > 10
    assert result.effects["estimate"].to_numpy() == pytest.approx(
        np.log(shares[1] / shares[0]), abs=6e-5
    )


def test_identical_rows_and_tiny_designs_give_plain_answers():
    result = compare([[5, 5, 10]] * 2, [[5, 5, 10]] * 2)
    assert (result.pvalue, result.log_bf10 < 0) == (1, True)
    assert "only 6 ways" in result.notes[0]


@pytest.mark.parametrize(
    ("group", "options", "message"),
    [
        (None, {}, "only one group"),
        ("aaaaab", {}, "group 'b' has 1"),
        ("aaabbb", {"clusters": [0, 0, 0, 1, 1, 2]}, "2 clusters"),
        ("aaabbb", {"strata": [0, 1, 1, 0, 2, 2]}, "cannot be compared within strata"),
        ("aaabbb", {"reference": "c"}, "reference must be"),
        ("aaabbb", {"null": "analytic"}, "no analytic"),
        ("aaabbb", {"prior_scale": 0}, "prior_scale"),
    ],
)
def test_bad_designs_are_refused(group, options, message):
    data = bhd.Counts(np.arange(18).reshape(6, 3), group and list(group))
    with pytest.raises(ValueError, match=message):
        compare(data, **options)


def outcomes(scenario, runs):
    rng = np.random.default_rng(1)
    results = [compare(d, **o, n_resamples=39, rng=rng) for d, o in map(scenario, [rng] * runs)]
    flags = [
        (r.pvalue <= 0.05, r.effects["adjusted_pvalue"].min() <= 0.05, r.log_bf10 > math.log(3))
        for r in results
    ]
    return np.mean(flags, axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "twins, labels shuffled",
        "mite, labels shuffled",
        "twins, 220 rows thinned to 5%",
        "depth 100 and 20,000",
        "concentration 5 and 200, n = 40, 10",
        "16 subjects x 4 rows, clusters=",
        "mite, 2 rows and 30",
        "log-normal 1.5 and 0.7, n = 40, 10",
    ],
)
def test_nulls_stay_quiet(name):
    assert (outcomes(scenarios()[0][name], 100) <= [0.11, 0.11, 0.05]).all()


@pytest.mark.slow
def test_changes_are_found():
    for name in ("1 category x 4", "every other category x 1.6"):
        test, _, evidence = outcomes(scenarios()[1][name], 100)
        assert (test > 0.5, evidence > 0.3) == (True, True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3 categories x 2", "twins, 3 categories x 2"])
def test_intervals_cover_the_few_categories_that_changed(name):
    scaled, every, strongest, _ = coverage(changes()[name], 60)
    assert (0.85 < scaled < 0.98, every > 0.89, strongest > 0.85) == (True, True, True)


@pytest.mark.slow
def test_posterior_probabilities_of_h1_come_true():
    table = reliability(200).query("tables >= 30")
    assert len(table) >= 3
    assert table["true"].to_numpy() == pytest.approx(table["stated"].to_numpy(), abs=0.12)


@pytest.mark.parametrize("copies", [1, 4])
def test_redundancy_counts_copies_of_a_category_once(copies):
    columns = np.tile(np.random.default_rng(0).poisson(200, (40, 60)), copies)
    table = Table.of(bhd.Counts(columns, np.arange(40) % 2), "test")
    assert Contrast(Units.of(table, None, None), 1).redundancy == pytest.approx(copies, rel=0.15)
