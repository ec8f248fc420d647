"""The omnibus test, the averaged Bayes factor and the designs that they accept."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayeshd as bhd
from bayeshd.core import gram
from bayeshd.means import _study
from bayeshd.means._alternatives import log_widespread, widespread
from bayeshd.means._designs import as_study
from bayeshd.means._kernel import Kernel
from bayeshd.means._likeness import check_likeness
from bayeshd.means._omnibus import _largest_score
from bayeshd.means._study import centre_within
from bayeshd.means._summaries import Summaries
from bayeshd.means._tail import SumOfSquares
from bayeshd.means._univariate import univariate_table
from benchmarks.means_calibration import design_rates, headline, null_rates, power_rates, shifted
from benchmarks.noise import noise
from tests.means.helpers import rejection_rate, two_groups


def study(*data, **design):
    return as_study(data, "test", **design)


def univariate(*data, **design):
    own = study(*data, **design)
    return univariate_table(own, check_likeness(own))


def test_kernel_is_chen_qin_with_an_unbiased_variance():
    x, y = two_groups(shift=0.3)
    own = study(x, y)
    kernel = Kernel(gram.Gram.of([x, y]), own.strata)
    chen_qin = bhd.means.normal_reference(x, y, null="analytic").statistic
    weight = 21 * (12 - 1) * (9 - 1) / ((21 - 1) * (21 - 2))
    assert kernel._excess(own.contrasts(own.observed_labels))[0] == pytest.approx(weight * chen_qin)
    draws = kernel.z(own.contrasts(own.relabellings(np.random.default_rng(0), 20000)))
    assert (draws.mean(), draws.std()) == (pytest.approx(0, abs=0.03), pytest.approx(1, abs=0.07))


def test_kernel_is_unbiased_for_unbalanced_strata_of_unequal_spread():
    rng, strata = np.random.default_rng(0), np.repeat([0, 1, 2, 0, 1, 2], [9, 2, 1, 2, 6, 1])
    scores = []
    for _ in range(200):
        rows = rng.normal(size=(21, 2000)) * np.repeat([1, 3], [12, 9])[:, None] + strata[:, None]
        own = study(rows[:12], rows[12:], strata=strata)
        kernel = Kernel(gram.Gram([centre_within(strata, rows)]), strata)
        scores.append(kernel.z(own.contrasts(own.observed_labels))[0])
    assert abs(np.mean(scores)) < 0.25
    assert 0.7 < np.std(scores) < 1.2


def test_tall_data_give_the_same_answer_without_the_gram_matrix(monkeypatch):
    x, y = two_groups(300, 100, 6, shift=0.2)
    dense = bhd.compare_means(x, y, rng=0)
    monkeypatch.setattr(gram, "MOST_ROWS_FOR_MATRIX", 10)
    tall = bhd.compare_means(x, y, rng=0)
    assert tall.log_bf10 == pytest.approx(dense.log_bf10, abs=0.2)
    pairs = [(a.statistic, b.statistic) for a, b in zip(tall.tests, dense.tests, strict=True)]
    np.testing.assert_allclose(*zip(*pairs[3:], strict=True), rtol=1e-6)
    np.testing.assert_allclose(*zip(*pairs[:3], strict=True), rtol=0.05, atol=0.05)


@pytest.mark.parametrize(("z", "f"), [(0.0, 400), (3.0, 1), (-2.0, 50), (12.0, 400), (40.0, 1e6)])
def test_widespread_integral(z, f):
    q, h = max(0, f + z * np.sqrt(2 * f)), 10
    peak = np.sqrt(max(q / f - 1, 1e-4) / h)

    def log_ratio(s):
        return stats.chi2.logpdf(q, f, scale=1 + h * s**2) - stats.chi2.logpdf(q, f)

    def joint(s):
        return np.exp(log_ratio(s) - log_ratio(peak)) * stats.halfcauchy.pdf(s, scale=0.2)

    points = [*peak * np.array([0.5, 0.9, 1, 1.1, 2, 20]), 0.3, 1, 10]
    expected = np.log(integrate.quad(joint, 0, 1e3, points=points, limit=300)[0]) + log_ratio(peak)
    assert log_widespread(z, f, h, np.ones(1))[0] == pytest.approx(expected, abs=0.005)


def test_few_variables_is_the_mean_of_single_variable_bayes_factors():
    x = np.random.default_rng(3).normal(0.4, size=(30, 4))
    t = stats.ttest_1samp(x, 0).statistic
    expected = np.mean(stats.t.pdf(t, 29, scale=np.sqrt(31)) / stats.t.pdf(t, 29))
    part = bhd.means.bayes_factor(x, rng=0).components["a few variables"]
    assert part.log_bf10 == pytest.approx(np.log(expected))


def test_projected_part_has_null_expectation_one_under_unequal_covariances():
    rng, logs = np.random.default_rng(0), []
    for _ in range(100):
        x, y = rng.normal(size=(20, 100)), 3 * rng.normal(size=(7, 100))
        result = bhd.means.bayes_factor(x, y, n_projections=30, rng=rng)
        logs.append(result.components["projected"].log_bf10)
    assert np.exp(logs).mean() == pytest.approx(1, abs=0.1)


def test_average_sensitivity_and_probabilities_are_consistent():
    data = two_groups(shift=0.8)
    result = bhd.means.bayes_factor(*data, rng=0)
    parts = np.exp([part.log_bf10 for part in result.components.values()])
    assert np.exp(result.log_bf10) == pytest.approx(parts.mean())
    wider = bhd.means.bayes_factor(*data, prior_scale=2, rng=0)
    assert result.sensitivity.to_frame().loc[2.0, "average"] == pytest.approx(wider.log_bf10)
    odds = np.array([3, *parts])
    np.testing.assert_allclose(result.posterior_probabilities(), odds / odds.sum())


def test_evidence_keeps_growing_with_the_shift():
    logs = [
        bhd.means.bayes_factor(*two_groups(6, 6, 200, shift), rng=0)
        .components["widespread"]
        .log_bf10
        for shift in (1, 3, 10, 30)
    ]
    assert np.all(np.diff(logs) > 0)


@settings(max_examples=10)
@given(
    seed=st.integers(0, 1000),
    kind=st.sampled_from(["independent", "exponential"]),
    ratio=st.sampled_from([1, 2]),
)
def test_units_and_shifts_change_nothing(seed, kind, ratio):
    rng = np.random.default_rng(seed)
    x, y = noise(kind, 12, 40, rng), ratio * noise(kind, 9, 40, rng) + 0.3
    units, offsets = 10.0 ** rng.integers(-6, 7, 40), 100 * rng.normal(size=40)
    moved = headline((x + offsets) * units, (y + offsets) * units, rng=0)
    assert moved == pytest.approx(headline(x, y, rng=0), abs=1e-6)


def test_unlike_groups_are_noticed():
    rng = np.random.default_rng(0)
    x, y = noise("exponential", 20, 200, rng), noise("exponential", 20, 200, rng)
    assert check_likeness(study(x, y)).alike
    assert "shapes differ" in check_likeness(study(x, -y)).reason
    wider = check_likeness(study(x, 2 * y))
    assert "spreads differ" in wider.reason
    assert wider.spread.details["sd_ratios"]["y"] == pytest.approx(2, rel=0.1)


def test_cross_fitting_removes_the_bias_of_skew_with_unequal_spread():
    rng, plain, confirmed = np.random.default_rng(0), [], []
    for _ in range(20):
        own = study(noise("exponential", 10, 2000, rng), 3 * noise("exponential", 10, 2000, rng))
        summaries = Summaries(own)
        plain.append(summaries.kernel.z(own.contrasts(own.observed_labels))[0])
        confirmed.append(summaries.cross_fit.z(own))
    assert np.mean(plain) > 2
    assert abs(np.mean(confirmed)) < 0.6


def test_univariate_table_is_welch_paired_or_regression():
    x, y = two_groups(9, 9, 5, shift=1)
    x[0, 0] = np.nan
    welch = stats.ttest_ind(x, y, equal_var=False, nan_policy="omit")
    table = univariate(x, y)
    np.testing.assert_allclose(table["t"], welch.statistic)
    assert (table["pvalue"] >= welch.pvalue * (1 - 1e-9)).all()
    np.testing.assert_allclose(table["pvalue"], welch.pvalue, rtol=0.05)
    np.testing.assert_allclose(
        table["adjusted_pvalue"], stats.false_discovery_control(table["pvalue"])
    )
    paired = stats.ttest_rel(x, y, nan_policy="omit").pvalue
    for design in ({"paired": True}, {"strata": [*range(9)] * 2}):
        np.testing.assert_allclose(univariate(x, y, **design)["pvalue"], paired)


def test_pairs_are_matched_by_name_not_position():
    x, y = (pd.DataFrame(rows, index=list("abcdefghi")) for rows in two_groups(9, 9, 5))
    expected = (x - y).to_numpy()
    np.testing.assert_array_equal(study(x, y[::-1], paired=True).grouped.arrays[0], expected)
    long = pd.concat([x.assign(when="before"), y[::-1].assign(when="after")])
    long = bhd.Samples(long.rename_axis("who").reset_index(), group="when", covariates=["who"])
    np.testing.assert_array_equal(study(long, paired="who").grouped.arrays[0], expected)
    with pytest.raises(ValueError, match="no partner, starting with subject 'a'"):
        study(x, y[1:], paired=True)
    with pytest.raises(ValueError, match="same number of rows"):
        study(x.to_numpy(), y.to_numpy()[1:], paired=True)


def test_one_sample_uses_the_null_mean():
    x = pd.DataFrame(np.random.default_rng(0).normal([5, -5], size=(15, 2)), columns=["a", "b"])
    assert bhd.means.omnibus(x, rng=0).at_floor
    assert bhd.means.omnibus(x, mu={"b": -5, "a": 5}, rng=0).pvalue > 0.1
    with pytest.raises(ValueError, match="only one group"):
        bhd.means.omnibus(bhd.Samples(x, group=["same"] * 15))


def test_clusters_count_once():
    x, y = two_groups(shift=0.5)
    subjects = np.repeat(np.arange(21), 3)
    repeated = bhd.means.bayes_factor(x.repeat(3, 0), y.repeat(3, 0), clusters=subjects, rng=0)
    assert repeated.log_bf10 == pytest.approx(bhd.means.bayes_factor(x, y, rng=0).log_bf10)


def test_strata_remove_a_confounded_batch_and_name_lone_ones():
    rng = np.random.default_rng(0)
    batch = np.repeat([0, 1, 2, 0, 1], [12, 3, 2, 3, 12])
    rows = rng.normal(size=(32, 50)) + 3 * (batch == 1)[:, None]
    order = rng.permutation(32)
    data = bhd.Samples(rows[order], group=np.repeat(["a", "b"], [17, 15])[order])
    assert bhd.means.omnibus(data, rng=0).pvalue < 0.05
    result = bhd.compare_means(data, strata=batch[order], rng=0)
    assert (result.pvalue > 0.05, result.log_bf10 < 1) == (True, True)
    assert "one group only" in result.test.notes[0]
    with pytest.raises(ValueError, match="Every stratum"):
        bhd.compare_means(data, strata=data.codes)


def test_variable_seen_in_one_group_only_is_named():
    x, y = (pd.DataFrame(rows).add_prefix("v") for rows in two_groups())
    result = bhd.compare_means(x.assign(v3=np.nan), y, rng=0)
    assert result.test.details["left_out"] == ("v3",)
    assert result.univariate["pvalue"].isna().tolist() == [j == 3 for j in range(30)]


def test_one_deviant_group_among_four_is_found():
    groups = np.random.default_rng(0).normal(size=(4, 10, 100))
    assert bhd.compare_means(*groups, rng=0).pvalue > 0.05
    groups[2] += 0.6
    result = bhd.compare_means(*groups, rng=0)
    assert (result.test.at_floor, result.log_bf10 > 5) == (True, True)


@pytest.mark.parametrize(("effect", "dense"), [(0.3, True), (3, False)])
def test_bayes_factor_moves(effect, dense):
    rng = np.random.default_rng(0)
    logs = [headline(*shifted("independent", effect, dense, rng), rng=rng)[1] for _ in range(20)]
    assert np.mean(np.array(logs) > np.log(10)) >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["AR(0.9)", "golub", "exponential", "t(4)"])
@pytest.mark.parametrize("ratio", [1, 1.25, 2])
def test_level(kind, ratio):
    rejected, above_three = null_rates(400, 2, ((27, 11), 400, kind, ratio))
    assert 0.01 < rejected <= 0.085
    assert above_three <= 0.05


@pytest.mark.slow
@pytest.mark.parametrize("scenario", [("mixed units", True), ("AR(0.9)", False)])
def test_power_is_near_the_best_single_test(scenario):
    rates = power_rates(150, scenario)
    assert rates["headline"] >= max(rates.values()) - 0.2


@pytest.mark.slow
@pytest.mark.parametrize("design", ["skewed one-sample", "missing", "three groups"])
def test_level_of_other_designs(design):
    def pvalue(rng):
        x, y = noise("exponential", 20, 200, rng), 2 * noise("exponential", 10, 200, rng)
        if design == "missing":
            x[rng.random(x.shape) < 0.2] = np.nan
        data = {
            "skewed one-sample": [x],
            "missing": [x + 5, y + 5],
            "three groups": [x[:8], x[8:], y],
        }
        return bhd.means.omnibus(*data[design], n_resamples=99, rng=rng).pvalue

    assert rejection_rate(pvalue, 400) <= 0.085


def test_effective_dimension_is_at_most_the_number_of_variables():
    x, y = np.random.default_rng(0).standard_t(2, size=(2, 30, 1))
    assert Summaries(study(x, y)).sum_of_squares.dimension == 1


@pytest.mark.parametrize("pvalue", [0.05, 1e-3])
def test_tail_of_the_sum_of_squares_has_the_known_limits(pvalue):
    def tail(*law):
        return stats.norm.sf(SumOfSquares(*law).normal_score)

    assert tail((stats.chi2.isf(pvalue, 8) - 8) / 4, 8, 8, 1e6) == pytest.approx(pvalue, rel=0.1)
    assert tail((stats.chi2.isf(pvalue, 8) - 8) / 4, 500, 8, 1e6) == pytest.approx(pvalue, rel=0.1)
    squared_t = stats.f.isf(pvalue, 1, 20)
    assert tail((squared_t - 1) / np.sqrt(2), 1, 1, 20) == pytest.approx(pvalue, rel=0.3)
    noisy = SumOfSquares(stats.norm.isf(pvalue), 50, 3, 6)
    assert noisy.equivalent_z < noisy.z
    assert tail(*noisy) < tail(noisy.equivalent_z, 50, 50, 1e6) < 2.5 * tail(*noisy)


def test_three_rows_a_group_seldom_give_extreme_evidence_by_chance():
    rng = np.random.default_rng(0)
    likeness, logs = check_likeness(study(*rng.normal(size=(2, 3, 100)))), []
    for _ in range(1000):
        own = study(*rng.normal(size=(2, 3, 100)) + rng.normal(size=(2, 3, 1)))
        logs.append(widespread(own, Summaries(own, likeness).sum_of_squares, 1.5, 1.0).log_bf10)
    assert np.mean(np.array(logs) > np.log(100)) <= 0.003


def test_five_pairs_can_give_strong_evidence():
    rows = np.random.default_rng(0).normal(1.5, size=(5, 100))
    assert bhd.means.bayes_factor(rows, rng=0).log_bf10 > np.log(10)


@pytest.mark.parametrize(
    "design",
    [
        "30 and 3 rows",
        "30 and 8, lognormal, SD ratio 1.3",
        "4 and 4, Poisson, SD ratio 2",
        "one exponential group of 6",
        "one Poisson group of 10",
    ],
)
def test_small_skewed_or_discrete_groups_give_few_false_findings(design):
    assert max(design_rates(50, design).values()) <= 0.14


@pytest.mark.slow
@pytest.mark.parametrize(
    "design",
    [
        "15 and 15, opposite skews",
        "half of the larger group missing",
        "10% and 40% missing, SD ratio 2",
        "the same, p = 10",
        "one binary group of 20",
    ],
)
def test_level_of_awkward_designs(design):
    assert max(design_rates(400, design).values()) <= 0.09


def test_kernel_is_unbiased_when_one_group_has_more_missing_cells():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(20, 5000)), rng.normal(size=(10, 5000))
    x[rng.random(x.shape) < 0.5] = np.nan
    summaries = Summaries(study(x, y))
    assert "missing" in summaries.likeness.reason
    assert abs(summaries.sum_of_squares.z) < 2.5


def test_a_constant_column_does_not_hide_a_shift_in_one_skewed_group():
    rows = noise("exponential", 100, 100, np.random.default_rng(0)) + 0.1
    rows[:, 0] = 1
    assert Summaries(study(rows)).sum_of_squares.z > 5


def test_strata_that_are_pairs_give_the_paired_analysis():
    x, y = two_groups(9, 9, shift=0.5)
    subjects = [*range(9), *range(9)[::-1]]
    assert headline(x, y[::-1], strata=subjects, rng=0) == headline(x, y, paired=True, rng=0)


@pytest.mark.parametrize("sizes", [(12,), (9, 9), (12, 7), (6, 6, 6)])
def test_largest_score_is_the_plain_formula(sizes):
    rng = np.random.default_rng(0)
    own = study(*(rng.normal(size=(n, 20)) for n in sizes))
    contrasts, values = own.contrasts(own.relabellings(rng, 300)), next(iter(own.blocks())).values
    expected = ((contrasts @ values) ** 2 / (contrasts**2 @ values**2)).max(axis=(0, 2))
    np.testing.assert_allclose(_largest_score(own, contrasts), expected)


def test_blocks_made_anew_are_those_that_are_kept(monkeypatch):
    x, y = two_groups(shift=0.5)
    x[0, :3], x[:, 5], y[:, 5] = np.nan, 1, 1
    expected = headline(x, y, strata=np.arange(21) % 2, rng=0)[1]
    monkeypatch.setattr(_study, "MOST_CACHED_CELLS", 0)
    assert headline(x, y, strata=np.arange(21) % 2, rng=0)[1] == expected
