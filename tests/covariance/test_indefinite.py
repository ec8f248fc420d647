"""The graphical lasso on indefinite matrices, rank correlations and incomplete rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeshd as bhd
from bayeshd.covariance import graphical_lasso
from bayeshd.covariance.estimators.correlations import pairwise_correlations
from tests.covariance.helpers import chain, factor_model, groups, true_gap

LATENT = {
    "pearson": lambda r: r,
    "spearman": lambda r: 2 * np.sin(np.pi * r / 6),
    "kendall": lambda r: np.sin(np.pi * r / 2),
}


def with_holes(x, share, seed=0):
    return np.where(np.random.default_rng(seed).random(x.shape) < share, np.nan, x)


def chain_edges(fit):
    return np.count_nonzero(np.diagonal(fit.precision, 1))


@given(st.integers(0, 9999), st.integers(3, 25), st.floats(0.02, 0.4))
def test_solves_any_matrix_within_the_penalty_of_a_definite_one(seed, p, penalty):
    definite = 0.99 * np.corrcoef(factor_model(seed, 6, p).T) + 0.01 * np.eye(p)
    signs = np.triu(np.random.default_rng(seed).choice([-1, 1], (p, p)), 1)
    matrix = definite + penalty * (signs + signs.T)
    fit = graphical_lasso(covariance=matrix, penalty=penalty)
    assert fit.converged
    assert true_gap(matrix, fit.precision, penalty)[1] < 1e-4


def test_refuses_just_where_the_solution_ends():
    # Equal correlations of four variables need r > -1/3, whatever else is in the matrix.
    matrix = np.eye(6)
    matrix[:4, :4] = 1.5 * np.eye(4) - 0.5
    matrix[4, 5] = matrix[5, 4] = 0.9
    fit = graphical_lasso(covariance=matrix, penalty=1 / 6 + 0.002)
    assert fit.covariance[0, 1] == pytest.approx(-1 / 3 + 0.002, abs=1e-5)
    with pytest.raises(ValueError, match=r"indefinite.*larger penalty"):
        graphical_lasso(covariance=matrix, penalty=1 / 6 - 0.002)


@given(st.sampled_from(["pearson", "kendall"]), st.integers(0, 999), st.floats(0, 0.2))
def test_correlations_match_pandas_with_ties_and_holes(kind, seed, share):
    x = with_holes(factor_model(seed, 30, 5).round(), share, seed)
    expected = LATENT[kind](pd.DataFrame(x).corr(kind).to_numpy())
    np.testing.assert_allclose(pairwise_correlations(kind, [x]), expected, atol=1e-10)


@pytest.mark.parametrize("kind", ["spearman", "kendall"])
def test_ranks_at_p_above_n_equal_their_indefinite_matrix(kind):
    (x,) = groups("golub", 50)
    matrix = LATENT[kind](pd.DataFrame(x).corr(kind).to_numpy())
    assert np.linalg.eigvalsh(matrix)[0] < -0.01
    fit = graphical_lasso(x, correlation=kind, penalty=0.1)
    assert true_gap(matrix, fit.precision, 0.1)[1] < 1e-6
    tuned = graphical_lasso(covariance=matrix, n=len(x))
    assert tuned.n_edges == graphical_lasso(x, correlation=kind).n_edges > 10
    assert kind.title() in fit.report()


@pytest.mark.parametrize("kind", ["spearman", "kendall"])
def test_ranks_find_a_chain_behind_any_increasing_function_in_each_group(kind):
    x = chain(0, 120, 30)
    moved = np.exp(2 * x) + np.repeat([0, 1000], 60)[:, None]
    fit = graphical_lasso(bhd.Samples(moved, group=np.repeat(["a", "b"], 60)), correlation=kind)
    assert chain_edges(fit) >= 27
    assert fit.n_edges <= 33


@pytest.mark.parametrize("kind", LATENT)
def test_incomplete_rows(kind):
    x = with_holes(5 * chain(1, 150, 30), 0.2)
    assert np.isnan(x).any(axis=1).mean() > 0.95
    fit = graphical_lasso(x, correlation=kind)
    assert chain_edges(fit) >= 27
    assert fit.n_edges <= 35
    variances = np.nanvar(x, axis=0) if kind == "pearson" else 1
    np.testing.assert_allclose(np.diag(fit.covariance), variances, rtol=1e-4)
    assert chain_edges(graphical_lasso(x, correlation=kind, criterion="cv", rng=0)) == 29
    assert "pairwise" in fit.report()
    with pytest.raises(ValueError, match="no Gaussian log-likelihood"):
        _ = fit.log_likelihood


@pytest.mark.parametrize("kind", LATENT)
def test_columns_that_are_mostly_missing_add_no_false_edges(kind):
    fit = graphical_lasso(with_holes(chain(0, 100, 60), [0.9] * 10 + [0] * 50), correlation=kind)
    assert chain_edges(fit) >= 44
    assert fit.n_edges - chain_edges(fit) <= 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": np.c_[np.arange(5), [0.1, np.nan, 0.1, 0.1, np.nan]]}, "'1' is constant"),
        ({"data": np.c_[np.arange(5), np.full(5, np.nan)]}, "'1' is constant"),
        ({"data": np.c_[np.arange(5), np.ones(5)], "correlation": "kendall"}, "'1' is constant"),
        ({"data": chain(0, 9, 2), "correlation": "tau"}, "correlation must be one of"),
        ({"covariance": np.eye(2), "correlation": "kendall"}, "ranks the data"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ValueError, match=message):
        graphical_lasso(**options)
