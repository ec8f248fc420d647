import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logsumexp

import bayeshd as bhd
from bayeshd.compare.corpora import scores as corpora_scores
from bayeshd.compare.corpora.design import Units, matched_lengths, subsample
from bayeshd.compare.corpora.posterior import Sampler, _Regression
from bayeshd.compare.corpora.scores import Scores, share_statistics
from tests.counts.corpora import log_dirichlet_multinomial, two_corpora


def units_of(codes, strata=None):
    strata = np.zeros_like(codes) if strata is None else strata
    return Units(np.arange(len(codes)), codes, strata, codes.max() + 1)


@pytest.fixture(scope="module")
def tripled():
    data, topics = two_corpora(0, (200, 200), factor=3, n_topics=5)
    result = bhd.compare_corpora(data, 5, rng=0)
    return data, result, int(np.argmax(result.fit.topics @ topics[0]))


def test_both_schools_find_a_tripled_alpha(tripled):
    _, result, topic = tripled
    assert result.pvalue == 0.001
    assert result.log_bf10 > 10
    parts = result.bayes_factor.components
    assert max(parts, key=lambda name: parts[name].log_bf10) == "one topic"
    row = result.effects.loc[topic]
    assert 0.15 < row["lower"] < 0.9 / 2.1 - 0.2 < row["upper"] < 0.32
    assert row["pvalue"] <= row["adjusted_pvalue"] == 0.001
    assert result.effects["estimate"].sum() == pytest.approx(0, abs=1e-9)
    assert_allclose(result.alpha["estimate"].xs(topic, level="topic"), [0.3, 0.9], rtol=0.25)
    assert 0 < result.bayes_factor.error < 1


def test_the_topics_never_see_the_labels_and_the_reference_flips_signs(tripled):
    data, result, _ = tripled
    flipped = bhd.compare_corpora(data, 5, reference="b", rng=0, n_jobs=2)
    assert (flipped.pvalue, flipped.log_bf10) == (result.pvalue, result.log_bf10)
    assert_allclose(flipped.effects["lower"], -result.effects["upper"])
    shuffled = bhd.compare_corpora(data.regroup(["a", "b"] * 200), 5, rng=0)
    assert_array_equal(shuffled.fit.topics, result.fit.topics)
    assert shuffled.pvalue > 0.05
    assert shuffled.log_bf10 < 0


def test_scores_are_derivatives_of_the_log_likelihood():
    """Each word belongs to one topic here, so the likelihood is Dirichlet-multinomial."""
    rng, alpha = np.random.default_rng(0), np.array([0.4, 1.5])
    counts = rng.multinomial(20, rng.dirichlet(alpha, 6))
    sampler = Sampler(sparse.csr_array(counts), np.ones((6, 2)), np.eye(2), alpha, rng, False)
    sampler._chain.draw_alpha = lambda *prior: None
    logs = [
        [
            log_dirichlet_multinomial(counts[:, None], alpha * np.exp(sign * step))
            for sign in (1, -1)
        ]
        for step in 1e-5 * np.eye(2)
    ]
    assert_allclose(sampler.pooled().scores[0], -np.diff(logs, axis=1)[:, 0].T / 2e-5, atol=1e-6)


def test_statistics_and_bayes_factors_follow_their_formulas():
    rng, codes = np.random.default_rng(0), np.repeat([0, 1], [15, 15])
    values = rng.normal(size=(30, 3)) @ rng.normal(size=(3, 3)) + codes[:, None]
    scores, size = Scores(values, units_of(codes)), 15 * 15 / 30
    covariance = np.cov(values.T) * np.where(np.eye(3), 1, 29 / 32)
    contrast = np.sqrt(size) * (values[15:].mean(axis=0) - values[:15].mean(axis=0))
    expected = (
        contrast @ np.linalg.solve(covariance, contrast),
        max(contrast**2 / np.diag(covariance)),
    )
    assert_allclose(scores.statistics(codes[None])[0], expected)

    def log_ratio(*priors):
        wider = [size * s**2 * covariance @ p @ covariance for p in priors for s in scales]
        logs = [stats.multivariate_normal.logpdf(contrast, cov=covariance + w) for w in wider]
        return logsumexp(logs, b=1 / len(logs)) - stats.multivariate_normal.logpdf(
            contrast, cov=covariance
        )

    scales = stats.halfcauchy(scale=0.7).ppf((np.arange(64) + 0.5) / len(corpora_scores._SCALES))
    expected = (
        log_ratio(np.eye(3) / 4),
        log_ratio(*map(np.diag, np.eye(3))),
        log_ratio(np.ones((3, 3))),
    )
    assert_allclose(scores.log_bayes_factors(np.array([0.7]))[:, 0], expected, atol=1e-3)


def log_bf10(scores):
    return logsumexp(scores.log_bayes_factors(np.array([0.5])), b=1 / 3)


def test_rare_topics_in_a_small_group_are_not_taken_for_evidence():
    rng, units = np.random.default_rng(0), units_of(np.repeat([0, 1], [3, 200]))
    present = rng.random((200, 203, 40)) < 0.02
    logs = np.array(
        [log_bf10(Scores(run + rng.normal(0, 0.01, run.shape), units)) for run in present]
    )
    assert np.mean(logs > np.log(3)) <= 0.05
    assert logs.max() < np.log(300)
    present[0, :3, :2] = True
    assert log_bf10(Scores(present[0] * 1.0, units)) > np.log(3)


@pytest.mark.parametrize("shared", [0, 0.5])
def test_the_level_holds_when_one_group_has_the_larger_clusters(shared):
    rng, codes = np.random.default_rng(0), np.repeat([0, 1], [8, 40])
    unit = np.repeat(np.arange(48), np.where(codes, 10, 1))
    units, outcomes = Units(unit, codes, 0 * codes, 2), []
    for _ in range(200):
        scores = Scores(rng.normal(size=(408, 4)) + rng.normal(0, shared, (48, 4))[unit], units)
        statistics = units.permute(scores.statistics, 99, rng)[:, 0]
        outcomes.append(
            (np.mean(statistics >= statistics[0]) <= 0.05, log_bf10(scores) > np.log(3))
        )
    level, misleading = np.mean(outcomes, axis=0)
    assert 0.01 <= level <= 0.09
    assert misleading <= 0.05


def test_differences_are_welchs_students_or_paired():
    values, codes = np.random.default_rng(0).gamma(1, size=(20, 2)), np.repeat([0, 1], [6, 14])
    values[:6] *= [0.3, 4]
    welch = stats.ttest_ind(values[6:], values[:6], equal_var=False).statistic
    assert_allclose(share_statistics(values, codes[None], 2, 0)[0], welch**2)
    difference, variance = _Regression(units_of(codes), 0).fit(values)
    student = stats.ttest_ind(values[6:], values[:6]).statistic
    assert (abs(welch) < abs(student)).tolist() == [False, True]
    assert_allclose((difference / np.sqrt(variance))[0], [student[0], welch[1]])
    pairs = units_of(np.repeat([0, 1], 10), np.tile(np.arange(10), 2))
    difference, variance = _Regression(pairs, 0).fit(values)
    assert_allclose(
        (difference / np.sqrt(variance))[0], stats.ttest_rel(values[10:], values[:10]).statistic
    )


def test_strata_remove_a_confounder():
    data, _ = two_corpora(0, (100, 100), factor=8)
    confounded = data.regroup(np.repeat(["x", "y", "x", "y"], [80, 20, 20, 80]))
    assert bhd.compare_corpora(confounded, 3, rng=0).pvalue == 0.001
    result = bhd.compare_corpora(confounded, 3, strata=data.codes, rng=0)
    assert result.pvalue > 0.05
    assert result.log_bf10 < 0
    assert result.effects["estimate"].abs().max() < 0.1


def test_copies_of_a_document_count_once_as_a_cluster():
    data, _ = two_corpora(2, (10, 10))
    rows = np.repeat(np.arange(20), 15)
    copies = bhd.Counts(data.values[rows], data.codes[rows])
    naive, result = (bhd.compare_corpora(copies, 3, clusters=c, rng=0) for c in (None, rows))
    assert naive.pvalue < 0.01 < 0.05 < result.pvalue
    assert result.log_bf10 < 1
    widths = [r.effects["upper"] - r.effects["lower"] for r in (naive, result)]
    assert (widths[1] > 3 * widths[0]).all()
    assert list(result.alpha) == ["estimate"]


@pytest.mark.parametrize("size", [4, 40])
def test_unequal_lengths_are_matched_before_the_fit(size):
    data, _ = two_corpora(0, (size, size), lengths=(15, 300))
    result = bhd.compare_corpora(data, 3, rng=0)
    assert_array_equal(result.fit.data.totals, 15)
    assert "10% of the tokens were kept" in " ".join(result.notes)
    assert result.pvalue > 0.05


def test_lengths_are_matched_by_rank_within_strata():
    units = units_of(np.array([0, 1, 0, 1, 1, 1, 0, 1]), np.array([0, 0, 0, 0, 0, 0, 1, 1]))
    lengths, rng = np.array([30.0, 90, 10, 20, 25, 5, 400, 200]), np.random.default_rng(0)
    assert_array_equal(matched_lengths(lengths, units, rng), [30, 30, 10, 10, 25, 5, 200, 200])
    kept = subsample(sparse.csr_array([[3 * 10**9, 10**9], [1, 2]]), np.array([1000, 9]), rng)
    assert_allclose(kept.toarray(), [[750, 250], [1, 2]], rtol=0.2)


def test_three_groups_and_empty_documents():
    data, _ = two_corpora(0, (60, 30), factor=10)
    counts = np.vstack([np.zeros(100, int), data.to_dense()])
    labels = ["p"] * 31 + ["q"] * 30 + ["r"] * 30
    result = bhd.compare_corpora(bhd.Counts(counts, labels), 3, rng=0)
    assert (result.n, len(result.fit.proportions)) == (90, 91)
    assert result.notes[0] == "Empty documents (1 of 91) were left out: 0."
    smallest = result.effects["adjusted_pvalue"].groupby("group").min()
    assert smallest["r"] < 0.01 < 0.05 < smallest["q"]
    assert len(result.plot().axes) == 3
    assert "K = 3" in result.report()


def test_one_table_per_group_is_matched_by_name():
    table = two_corpora(0, (10, 10))[0].to_frame().add_prefix("w")
    joined = bhd.compare_corpora(bhd.Counts(table, ["x"] * 10 + ["y"] * 10), 3, rng=0)
    split = bhd.compare_corpora((table[:10], table[10:].iloc[:, ::-1]), 3, rng=0)
    pd.testing.assert_frame_equal(split.effects, joined.effects)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.filterwarnings("ignore::bayeshd.ConvergenceWarning")
@pytest.mark.parametrize("counts", [np.full((4, 2), 3), np.eye(4, dtype=int)])
def test_degenerate_corpora_give_no_evidence(counts):
    result = bhd.compare_corpora(bhd.Counts(counts, list("aabb")), 2, rng=0)
    assert result.pvalue > 0.2
    assert abs(result.log_bf10) < 0.5
    assert np.isfinite(result.effects.drop(columns="words").to_numpy()).all()


@pytest.mark.parametrize(
    ("labels", "options", "cause"),
    [
        (None, {}, "two groups"),
        ("abbbbb", {}, "group 'a' has 1"),
        ("aaabbb", {"n_topics": 1}, "number of topics"),
        ("aaabbb", {"n_topics": 7}, "no more topics"),
        ("aaabbb", {"reference": "c"}, "reference"),
        ("aaabbb", {"null": "analytic"}, "null"),
        ("aaabbb", {"prior_scale": 1e9}, "prior_scale"),
        ("aabbcc", {"strata": list("ssssuu")}, "too few strata"),
    ],
)
def test_bad_input_is_named(labels, options, cause):
    data = bhd.Counts(np.eye(6, dtype=int) + 1, labels and list(labels))
    with pytest.raises(ValueError, match=cause):
        bhd.compare_corpora(data, **{"n_topics": 2} | options)


@pytest.mark.slow
def test_the_level_holds_with_more_words_than_documents():
    results = [
        bhd.compare_corpora(two_corpora(seed, (8, 24))[0], 4, n_resamples=199, rng=seed)
        for seed in range(120)
    ]
    pvalues = np.array([result.pvalue for result in results])
    assert np.mean(pvalues <= 0.05) <= 0.1
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
    assert np.mean([result.log_bf10 > np.log(3) for result in results]) <= 0.05
