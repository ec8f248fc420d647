"""The bounds that let the search skip fits."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bayeshd as bhd
from bayeshd.graphs import ColoredGraph, fit, search
from bayeshd.graphs.fitting.moves import MOVES
from bayeshd.graphs.fitting.outlook import Outlook, outlooks

MIXED = ColoredGraph([[3, 0, 2], [1, 4]], [[(0, 1), (1, 2), (3, 4)], [(2, 3)], [(0, 4)]])


def neighbors(seed, n, p):
    noise = np.random.default_rng(seed).normal(size=(n, p + 1))
    return noise[:, 1:] + 0.5 * noise[:, :-1]


@given(st.integers(0, 9999), st.sampled_from([8, 40, 2000]), st.sampled_from(list(MOVES)))
def test_no_move_passes_its_ceiling_and_small_ones_nearly_reach_it(seed, n, name):
    x = neighbors(seed, n, 5)
    current = fit(x, MIXED)
    moves = list(MOVES[name](current, 2))
    for move, outlook in zip(moves, outlooks(current, moves), strict=True):
        reached = fit(x, move.build()[1]).log_likelihood
        assert reached <= outlook.ceiling
        if (change := abs(reached - current.log_likelihood)) < n / 1000:
            assert outlook.ceiling - reached < 0.02 * change + 2e-8 * n


@pytest.mark.parametrize("n", [7, 60])
def test_the_search_takes_the_steps_that_fitting_every_move_would(n, monkeypatch):
    x, start = neighbors(0, n, 7), ColoredGraph.from_group(nx.path_graph(7), [])
    bounded = search(x, start, n_candidates=4).steps
    blind = "bayeshd.graphs.fitting.search.outlooks"
    monkeypatch.setattr(blind, lambda _, moves: [Outlook()] * len(moves))
    plain = search(x, start, n_candidates=4).steps
    assert len(plain) > 8
    assert bounded["what"].tolist() == plain["what"].tolist()
    np.testing.assert_allclose(bounded["bic"], plain["bic"])


@pytest.mark.filterwarnings("error")
def test_a_long_search_says_so_before_it_starts():
    with pytest.raises(bhd.CostWarning, match="max_steps"):
        search(neighbors(0, 20, 1000), ColoredGraph([[j] for j in range(1000)]))
