import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayeshd as bhd
from bayeshd.core import gram, parallel
from bayeshd.core.labels import align_labels
from bayeshd.core.multiplicity import benjamini_hochberg, combine_statistics, holm
from bayeshd.core.permutations import permutations
from bayeshd.core.projections import PROJECTIONS, Projector
from bayeshd.core.resampling import jackknife_error, resample, upper_tail
from bayeshd.core.traces import GroupTraces

seeds = st.integers(0, 10_000)


@pytest.mark.parametrize(("n", "p"), [(40, 3), (40, 12), (12, 600)])
@pytest.mark.parametrize("limit", [5, 3000])
def test_gram_operations_match_the_dense_matrix(n, p, limit, monkeypatch):
    monkeypatch.setattr(gram, "MOST_ROWS_FOR_MATRIX", limit)
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(5, size=(n, p)), rng.normal(size=(9, n))
    dense = (rows - rows.mean(axis=0)) @ (rows - rows.mean(axis=0)).T
    own = gram.Gram.of([rows[:5], rows[5:]])
    assert own.is_tall == (limit < n > p)
    for actual, expected in (
        (own.diagonal, np.diag(dense)),
        (own.times(weights), weights @ dense),
        (own.forms(weights), np.diag(weights @ dense @ weights.T)),
        (own.squares_times(weights), weights @ dense**2),
        (own.squares_times(weights[0]), weights[0] @ dense**2),
        (own.square_forms(weights), np.diag(weights @ dense**2 @ weights.T)),
        (own.sum_of_squares, np.sum(dense**2)),
        (own.factor @ own.factor.T, dense),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-7)


@given(seed=seeds, sizes=st.lists(st.integers(4, 9), min_size=2, max_size=4))
def test_group_traces_match_the_covariance_matrices(seed, sizes):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    rows = rng.exponential(size=(len(codes), 6)) + codes[:, None]
    traces = GroupTraces(gram.Gram.of([rows]), codes, len(sizes))
    s = np.array([np.cov(rows[codes == g].T) for g in range(len(sizes))])
    pooled = np.average(s, axis=0, weights=np.array(sizes) - 1)
    np.testing.assert_allclose(traces.trace_products[..., 0], np.einsum("gij,hij->gh", s, s))
    np.testing.assert_allclose(traces.pooled_trace, np.trace(pooled))
    np.testing.assert_allclose(traces.pooled_trace_of_square, np.sum(pooled**2))
    gaps = rows[codes == 0][:, None] - rows[codes == 0]
    i, j, k, m = np.indices((sizes[0],) * 4)
    distinct = (i != j) & (i != k) & (i != m) & (j != k) & (j != m) & (k != m)
    expected = (np.einsum("ijp,kmp->ijkm", gaps, gaps)[distinct] ** 2).mean() / 4
    assert traces.unbiased_trace_of_square[0, 0] == pytest.approx(expected)


def test_upper_tail_counts_the_data_ties_and_undefined_draws():
    assert upper_tail(0.3, np.array([0.1, 0.3 - 1e-15, 0.5, np.nan])) == 4 / 5
    assert upper_tail(np.inf, np.array([1.0, np.inf])) == 2 / 3
    assert upper_tail(3e-20, np.array([1e-20, 2e-20])) == 1 / 3


def test_resampling_is_the_same_for_any_n_jobs_and_batches_differ():
    def run(n_jobs):
        options = {"n_resamples": 25, "rng": 0, "batch_size": 10, "n_jobs": n_jobs}
        return resample(np.abs, lambda rng, size: rng.random(size), **options)

    assert len(set(run(1))) == 25
    np.testing.assert_array_equal(run(1), run(2))


def test_progress_bar_passes_every_value_through(monkeypatch):
    monkeypatch.setattr(parallel, "PROGRESS_DELAY_SECONDS", -1)
    assert parallel.parallel_map(abs, [-1, -2, -3], progressbar=True) == [1, 2, 3]


@given(seed=seeds)
def test_permutations_respect_strata_and_clusters(seed):
    rng = np.random.default_rng(seed)
    clusters = rng.permutation(np.repeat(np.arange(12), rng.integers(1, 4, 12)))
    codes, strata = clusters % 2, clusters // 4
    for shuffled in permutations(codes, strata, clusters)(rng, 5):
        units = pd.DataFrame({"c": clusters, "s": strata, "g": shuffled}).drop_duplicates()
        assert len(units) == 12
        assert units.groupby("s")["g"].sum().tolist() == [2, 2, 2]


def test_combination_follows_the_smallest_pvalue():
    table = np.array([[9.0, 0], [1, 1], [2, 3], [3, 2]])
    np.testing.assert_allclose(10 ** combine_statistics(table), [2.5, 7 / 6, 8 / 3, 2])


def test_a_far_outlying_statistic_beats_one_that_is_only_just_the_largest():
    table = np.column_stack([np.arange(20.0)[::-1], np.arange(20.0)])
    assert np.ptp(combine_statistics(table)[[0, -1]]) == pytest.approx(0)
    table[0, 0] = 50
    assert np.diff(combine_statistics(table)[[-1, 0]])[0] == pytest.approx(1, abs=0.1)


def test_adjusted_pvalues():
    pvalues = np.array([0.04, 0.001, 0.3, 0.02, 0.04])
    np.testing.assert_allclose(benjamini_hochberg(pvalues), stats.false_discovery_control(pvalues))
    np.testing.assert_allclose(holm(pvalues), [0.12, 0.005, 0.3, 0.08, 0.12])


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_projections_keep_squared_lengths_on_average(projection):
    rng = np.random.default_rng(0)
    x = rng.normal(size=60)
    lengths = [
        np.sum((x @ bhd.projection_matrix(60, 8, projection=projection, rng=rng)) ** 2)
        for _ in range(500)
    ]
    assert np.mean(lengths) == pytest.approx(x @ x, rel=0.08)


@pytest.mark.parametrize("projection", ["gaussian", "haar"])
def test_gram_shortcut_has_the_law_of_a_real_projection(projection):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(4, 7))
    rows -= rows.mean(axis=0)
    real = np.array(
        [rows @ bhd.projection_matrix(7, 3, projection=projection, rng=rng) for _ in range(1500)]
    )
    quick = Projector([rows], projection).draw(rng, 1500, 3) * (
        np.sqrt(7 / 3) if projection == "haar" else 1
    )
    assert stats.ks_2samp(*((a[:, 0] * a[:, 1]).sum(axis=1) for a in (real, quick))).pvalue > 0.01


def test_johnson_lindenstrauss_dimension_rounds_scikit_learns_up():
    from sklearn.random_projection import johnson_lindenstrauss_min_dim

    assert (
        bhd.johnson_lindenstrauss_dimension(1000, 0.1)
        == johnson_lindenstrauss_min_dim(1000, eps=0.1) + 1
    )


@given(seed=seeds)
def test_switched_labels_are_undone(seed):
    rng = np.random.default_rng(seed)
    draws = np.array([rng.permutation(np.eye(4, 6)) for _ in range(20)]) + rng.normal(
        0, 0.05, (20, 4, 6)
    )
    aligned = np.take_along_axis(draws, align_labels(draws)[:, :, None], axis=1)
    assert aligned.std(axis=0).max() < 0.12


def test_jackknife_error_of_a_mean_is_its_standard_error():
    values = np.random.default_rng(0).normal(size=7)
    assert jackknife_error((values.sum() - values) / 6) == pytest.approx(stats.sem(values))
