import re

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import bayeshd as bhd
from bayeshd.covariance import clime, graphical_lasso
from bayeshd.covariance.estimators.clime import _is_optimal, _linear_program, solve_clime
from bayeshd.covariance.estimators.solvers.clime_simplex import INFEASIBLE, SOLVED, follow_path
from tests.covariance.helpers import chain, factor_model, groups


# R clime 0.5.0 with perturb = FALSE.
@pytest.mark.parametrize(
    ("sample", "p", "penalty", "objective", "n_edges"),
    [
        ("golub", 50, 0.3, 241.92186598386186, 35),
        ("golub", 20, 0.15, 421.91215370427483, 58),
        ("marks", 5, 0.2, 10.849727891722758, 6),
    ],
)
def test_matches_clime(sample, p, penalty, objective, n_edges):
    matrix = np.corrcoef(groups(sample, p)[0].T)
    fit = clime(covariance=matrix, penalty=penalty)
    assert fit.objective == pytest.approx(objective, abs=1e-7)
    assert fit.n_edges == n_edges
    np.testing.assert_allclose(solve_clime(matrix, penalty), fit.precision, atol=1e-9)


@given(st.integers(0, 9999), st.integers(5, 40), st.integers(2, 30), st.floats(0.01, 0.7))
def test_the_path_agrees_with_a_linear_program(seed, n, p, penalty):
    matrix = np.cov(factor_model(seed, n, p).T)
    halfway = follow_path(matrix, 0, (1 + penalty) / 2, None)
    status, _, b, y = follow_path(matrix, 0, penalty, halfway[1] if halfway[0] == SOLVED else None)
    if status == INFEASIBLE:
        with pytest.raises(ValueError, match="infeasible"):
            _linear_program(matrix, 0, penalty)
    else:
        # Next to a singular matrix the certificate may decline, and `clime` then calls HiGHS.
        assume(np.abs(y).max() < 1e6)
        assert _is_optimal(matrix, 0, penalty, b, y)
        assert not _is_optimal(matrix, 0, penalty, 1.001 * b, y)
        expected = np.abs(_linear_program(matrix, 0, penalty)).sum()
        assert np.abs(b).sum() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("penalty", [0.0, 0.05, 0.3])
def test_matrices_full_of_ties(penalty):
    matrix = 0.5 * np.eye(20) + 0.5
    expected = 20 * np.abs(_linear_program(matrix, 0, penalty)).sum()
    assert clime(covariance=matrix, penalty=penalty).objective == pytest.approx(expected)


def test_the_error_gives_the_least_feasible_penalty():
    (x,) = groups("AML", 30)
    with pytest.raises(ValueError, match="infeasible") as caught:
        clime(x, penalty=0.05)
    least = float(re.search(r"at least (0\.\d+)", str(caught.value))[1])
    clime(x, penalty=least)
    with pytest.raises(ValueError, match="infeasible"):
        clime(x, penalty=least - 0.002)
    with pytest.raises(ValueError, match="below 1"):
        clime(x, penalty=1)


@pytest.mark.parametrize("options", [{}, {"criterion": "cv", "shrinkage": 0}])
def test_tuning_finds_a_chain_at_p_above_n(options):
    fit = clime(chain(0, 50, 60, 0.7), rng=0, **options)
    assert fit.is_positive_definite
    assert np.count_nonzero(np.diagonal(fit.precision, 1)) > 40
    assert fit.n_edges < 200


@pytest.mark.parametrize("p", [30, 100, 150])
def test_defaults_find_golubs_strongest_edges(p):
    golub = bhd.datasets.golub()
    genes = golub.select(variables=golub.variables[:p])
    fit, lasso = clime(genes), graphical_lasso(genes)
    assert fit.is_positive_definite
    assert lasso.n_edges / 2 < fit.n_edges < 2 * lasso.n_edges
    assert sum(fit.graph.has_edge(*ends) for ends in lasso.edges.iloc[:10, :2].to_numpy()) > 5


def test_cross_validation_goes_on_past_indefinite_fits():
    assert clime(*groups("golub", 150), criterion="cv", rng=0).is_positive_definite


def test_the_printed_shrinkage_repeats_the_fit():
    (x,) = groups("golub", 100)
    fit = clime(x)
    share = float(re.search(r"shrinkage (0\.\d+)", fit.report())[1])
    again = clime(x, penalty=fit.penalty, shrinkage=share, definite=True)
    np.testing.assert_allclose(again.precision, fit.precision, atol=1e-9)
    with pytest.raises(ValueError, match="shrinkage must be below 1"):
        clime(x, shrinkage=1)


def test_duplicate_columns_are_linked():
    x = chain(0, 100, 10)
    assert clime(np.c_[x, x[:, :1]]).graph.has_edge("0", "10")
