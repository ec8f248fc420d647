"""`.univariate` on spiked real tables: python -m benchmarks.counts_spiked [runs [seed]].

Rows are dealt at random to two groups. Ten categories are thinned to a quarter, half of them in
each group, which keeps all the other features of real counts.
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import bayeshd as bhd
from bayeshd.core.multiplicity import FDR, benjamini_hochberg

N_CHANGED, FOLD = 10, 4
CONDITIONS = ("plain", "a fifth of the depth", "one blooms")


def spike(
    data: bhd.Counts, sizes: tuple[int, int], condition: str, rng: np.random.Generator
) -> tuple[bhd.Counts, np.ndarray]:
    """The table, and which of its categories changed."""
    counts, second = rng.permutation(data.values)[: sum(sizes)], np.arange(sum(sizes)) >= sizes[0]
    common = np.argsort(-(data.values > 0).sum(axis=0), kind="stable")[: 3 * N_CHANGED]
    largest = data.values.sum(axis=0).argmax()
    picked = rng.choice(common[common != largest], N_CHANGED, replace=False)
    kept, changed = np.ones(counts.shape), np.isin(np.arange(data.p), picked)
    kept[np.ix_(second, picked[::2])] = kept[np.ix_(~second, picked[1::2])] = 1 / FOLD
    if condition == "a fifth of the depth":
        kept[second] /= 5
    if condition == "one blooms":
        totals = counts[second].sum(axis=1, keepdims=True)
        counts[second, largest] *= 5
        kept[second] *= totals / counts[second].sum(axis=1, keepdims=True)
        changed[largest] = True
    counts = rng.binomial(counts, kept)
    seen, filled = counts.any(axis=0), counts.any(axis=1)
    return bhd.Counts(counts[filled][:, seen], second[filled]), changed[seen]


def ours(data: bhd.Counts) -> np.ndarray:
    table = bhd.compare_counts(data, n_resamples=1, rng=0, progressbar=False).univariate
    return table["adjusted_pvalue"].fillna(1).to_numpy()


def wilcoxon(data: bhd.Counts) -> np.ndarray:
    shares = data.values / data.totals[:, None]
    groups = shares[data.codes == 0], shares[data.codes == 1]
    return benjamini_hochberg(stats.mannwhitneyu(*groups, method="asymptotic").pvalue)


def linda(data: bhd.Counts) -> np.ndarray:
    """t tests of centred log ratios, less the mode of their differences (Zhou et al. 2022).

    As there, zeros are imputed in proportion to depth if that depends on the groups.
    """
    totals, first = data.totals[:, None], data.codes == 0
    filled = data.values + 0.5
    if stats.ttest_ind(np.log(totals[first]), np.log(totals[~first])).pvalue < 0.1:
        deepest = np.max((data.values == 0) * totals, axis=0).clip(1)
        filled = np.where(data.values > 0, data.values, totals / deepest)
    logs = np.log(filled) - np.log(filled).mean(axis=1, keepdims=True)
    changes = logs[first].mean(axis=0) - logs[~first].mean(axis=0)
    mode = changes[stats.gaussian_kde(changes)(changes).argmax()]
    return benjamini_hochberg(
        np.nan_to_num(stats.ttest_ind(logs[first] - mode, logs[~first]).pvalue, nan=1)
    )


def rates(adjusted: list[np.ndarray], truths: list[np.ndarray], level: float) -> np.ndarray:
    """The false discovery rate, and the mean number of true discoveries."""
    counts = [
        ((p <= level).sum(), (p[t] <= level).sum()) for p, t in zip(adjusted, truths, strict=True)
    ]
    found, true = np.transpose(counts)
    return np.array([np.mean((found - true) / np.maximum(found, 1)), true.mean()])


def measure(
    data: bhd.Counts, sizes: tuple[int, int], condition: str, runs: int, seed: int
) -> dict[tuple[str, str], float]:
    """Each method at the nominal rate, and at the threshold whose realised rate is that."""
    rng, figures = np.random.default_rng(seed), {}
    tables, truths = zip(*(spike(data, sizes, condition, rng) for _ in range(runs)), strict=True)
    for method in (ours, wilcoxon, linda):
        adjusted, name = list(map(method, tables)), method.__name__
        figures[name, "FDR"], figures[name, "found"] = rates(adjusted, truths, FDR)
        curve = np.array([rates(adjusted, truths, x) for x in np.geomspace(1e-5, 0.9, 80)])
        figures[name, "at equal"] = curve[curve[:, 0] <= FDR, 1].max(initial=0)
    return figures


def main(runs: int = 100, seed: int = 0) -> None:
    tables = {name: getattr(bhd.datasets, name)() for name in ("twins", "mite", "ecam")}
    cases = [*(((25, 25), condition) for condition in CONDITIONS), ((8, 8), "plain")]
    cases.append(((40, 10), CONDITIONS[1]))
    rows = {
        (name, f"{sizes[0]} + {sizes[1]}", condition): measure(data, sizes, condition, runs, seed)
        for name, data in tables.items()
        for sizes, condition in cases
    }
    print(pd.DataFrame(rows).T.round(3).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
