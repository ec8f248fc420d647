"""The noise models of the level and power studies."""

from functools import cache

import numpy as np
from scipy.signal import lfilter

import bayeshd as bhd

NOISES = ("independent", "AR(0.9)", "three factors", "golub", "exponential", "t(4)")


@cache
def _golub_residuals() -> np.ndarray:
    data = bhd.datasets.golub()
    groups = [data.values[data.codes == code] for code in (0, 1)]
    return np.vstack([rows - rows.mean(axis=0) for rows in groups]) / np.sqrt(data.n - 2)


@cache
def _loadings(p: int) -> np.ndarray:
    return np.random.default_rng(p).standard_normal((3, p))


def noise(kind: str, n: int, p: int, rng: np.random.Generator) -> np.ndarray:
    """n independent rows with mean zero."""
    if kind == "golub":
        return rng.standard_normal((n, 38)) @ _golub_residuals()[:, :p]
    if kind == "exponential":
        return rng.standard_exponential((n, p)) - 1
    if kind == "equicorrelated":
        return (rng.standard_normal((n, p)) + rng.standard_normal((n, 1))) / np.sqrt(2)
    if kind == "lognormal":
        return rng.lognormal(size=(n, p)) - np.exp(0.5)
    if kind == "Poisson":
        return rng.poisson(0.5, (n, p)) - 0.5
    if kind == "binary":
        return (rng.random((n, p)) < 0.1) - 0.1
    rows = rng.standard_normal((n, p))
    if kind == "AR(0.9)":
        rows[:, 1:] *= np.sqrt(1 - 0.9**2)
        return lfilter([1], [1, -0.9], rows)
    if kind == "three factors":
        return (rng.standard_normal((n, 3)) @ _loadings(p) + rows) / 2
    if kind == "t(4)":
        return rows * np.sqrt(2 / rng.chisquare(4, (n, 1)))
    return rows
