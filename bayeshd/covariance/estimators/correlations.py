"""Correlations within groups, by rank or not, each from the rows that have both variables."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeshd.core.gram import Array

type Correlation = Literal["pearson", "spearman", "kendall"]

CORRELATIONS = ("pearson", "spearman", "kendall")
ROUNDING = 1e-12


def pairwise_correlations(kind: Correlation, groups: Sequence[Array]) -> Array:
    """The correlations of centred groups, and zero where a pair's shared rows do not vary.

    Rank correlations are mapped to those of the Gaussian variables that they would imply (Liu,
    Han, Yuan, Lafferty and Wasserman 2012). The matrix need not be positive semidefinite.
    """
    if kind == "kendall":
        matrix = np.sin(np.pi / 2 * _kendall(groups))
    elif kind == "spearman":
        matrix = 2 * np.sin(np.pi / 6 * _pearson(np.vstack([_ranks(g) - 0.5 for g in groups])))
    else:
        matrix = _pearson(np.vstack(groups))
    np.fill_diagonal(matrix, 1.0)
    return matrix


def normal_scores(rows: Array) -> Array:
    return ndtri(_ranks(rows))


def shared_rows(rows: Array) -> Array:
    """How many rows have each two variables."""
    present = 1.0 - np.isnan(rows)
    return present.T @ present


def column_means(rows: Array) -> Array:
    """Of the cells that are present, and zero if none is."""
    return np.nansum(rows, axis=0) / np.maximum(np.sum(~np.isnan(rows), axis=0), 1)


def _ranks(rows: Array) -> Array:
    """Between 0 and 1, with ties averaged."""
    table = pd.DataFrame(rows)
    return (table.rank() / (table.count() + 1)).to_numpy()


def _pearson(rows: Array) -> Array:
    present, filled = 1.0 - np.isnan(rows), np.nan_to_num(rows)
    counts, sums = np.maximum(shared_rows(rows), 1), filled.T @ present
    squares = np.square(filled).T @ present
    spread = squares - sums**2 / counts
    spread[spread < ROUNDING * squares] = 0.0
    return _normalised(filled.T @ filled - sums * sums.T / counts, spread)


def _kendall(groups: Sequence[Array]) -> Array:
    """Tau-b, over the pairs of rows within each group."""
    p = groups[0].shape[1]
    agreement, untied = np.zeros((p, p)), np.zeros((p, p))
    for rows in groups:
        for i in range(1, len(rows)):
            # Single precision holds these sums of signs exactly.
            steps = np.sign(rows[:i] - rows[i]).astype(np.float32)
            present = ~np.isnan(steps)
            steps[~present] = 0.0
            agreement += steps.T @ steps
            sizes = np.abs(steps)
            untied += sizes.sum(axis=0)[:, None] if present.all() else sizes.T @ present
    return _normalised(agreement, untied)


def _normalised(products: Array, squares: Array) -> Array:
    """squares[i, j] is variable i's sum of squares where j is present too."""
    scales = np.sqrt(squares * squares.T)
    return np.divide(products, scales, out=np.zeros_like(scales), where=scales > 0)
