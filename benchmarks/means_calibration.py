"""Level, power and evidence of the mean tests.

`python -m benchmarks.means_calibration [PART ...]` runs the parts named, or all of them: level,
awkward, covariates, repeated, series, named, power, evidence, splits and screen.
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

import bayeshd as bhd
from bayeshd.core.parallel import parallel_map
from benchmarks.noise import NOISES, noise
from benchmarks.nulls import AWKWARD, COVARIATES, FINDINGS, REPEATED, Groups, finding_rates
from benchmarks.timing import show

SIZES = ((8, 8), (27, 11), (50, 50))
WIDTHS = (50, 400, 3000)
RATIOS = (1, 1.25, 2, 0.5)
SIGNALS = {"independent": 0.15, "AR(0.9)": 0.2, "three factors": 0.09, "mixed units": 0.15}


def null_rates(runs: int, seed: int, setting: tuple) -> np.ndarray:
    sizes, p, kind, ratio = setting
    stream = [seed, sizes[0], p, NOISES.index(kind), RATIOS.index(ratio)]
    return finding_rates(runs, stream, Groups(kind, sizes, (1, ratio), p))[:2]


def level(runs: int, spread: Callable) -> None:
    settings = list(product(SIZES, WIDTHS, NOISES, RATIOS))
    table = pd.DataFrame(settings, columns=["sizes", "p", "noise", "ratio"])
    table[["rejected", "bf_above_3"]] = spread(partial(null_rates, runs, 0), settings)
    print(table.groupby(["noise", "ratio"])["rejected"].mean().unstack().round(3))
    show("level, groups alike, mean of 54 settings", table.query("ratio == 1").rejected.mean(), "")
    show("level, unequal spread, mean of 162", table.query("ratio != 1").rejected.mean(), "")
    show("BF10 > 3, mean of 216 settings", table.bf_above_3.mean(), "")
    # The largest of 216 noisy rates overstates its setting's, so the worst get fresh, longer runs.
    worst = table.nlargest(8, "rejected").index.union(table.nlargest(4, "bf_above_3").index)
    again = table.loc[worst].copy()
    again[["rerun_rejected", "rerun_bf_above_3"]] = spread(
        partial(null_rates, max(5 * runs, 250), 1), [settings[i] for i in worst]
    )
    print(again.to_string(index=False))
    show("worst level on fresh runs", again.rerun_rejected.max(), "", most=0.08)
    show("worst share of BF10 > 3 on fresh runs", again.rerun_bf_above_3.max(), "", most=0.05)


def _table(makers: dict, runs: int, spread: Callable) -> None:
    rates = spread(partial(finding_rates, runs, 2), list(makers.values()))
    table = pd.DataFrame(rates, index=list(makers), columns=FINDINGS)
    print(table.round(3).to_string(), table.mean().round(3).to_dict(), sep="\n", flush=True)


def awkward(runs: int, spread: Callable) -> None:
    _table(AWKWARD, runs, spread)


def covariates(runs: int, spread: Callable) -> None:
    _table(COVARIATES, runs, spread)


def repeated(runs: int, spread: Callable) -> None:
    _table(REPEATED, runs, spread)


def series_rate(runs: int, setting: tuple[str, tuple[int, int], int]) -> float:
    (kind, sizes, order), rng = setting, np.random.default_rng(1)

    def moving_sum(n: int) -> np.ndarray:
        rows = noise(kind, n + order, 100, rng)
        return sum(rows[i : i + n] for i in range(order + 1))

    tests = (bhd.means.ayyala_park_roy(*map(moving_sum, sizes)) for _ in range(runs))
    return np.mean([test.pvalue <= 0.05 for test in tests])


def series(runs: int, spread: Callable) -> None:
    settings = [
        ("independent", (40, 40), 2),
        ("three factors", (40, 40), 1),
        ("equicorrelated", (60, 25), 1),
        ("equicorrelated", (40, 40), 2),
    ]
    rates = spread(partial(series_rate, 5 * runs), settings)
    for (kind, sizes, order), rate in zip(settings, rates, strict=True):
        show(f"level of ayyala_park_roy: {kind}, {sizes}, MA({order})", rate, "")


def named_rates(runs: int, setting: tuple) -> dict[str, float]:
    (n, m), p, kind = setting
    rng = np.random.default_rng([n, p, NOISES.index(kind)])
    tests = {
        name: getattr(bhd.means, name)
        for name in ("bai_saranadasa", "chen_qin", "srivastava_du", "lopes")
    } | {name: partial(getattr(bhd.means, name), n_projections=10) for name in ("raptt", "zoh")}
    rejected = dict.fromkeys(tests, 0.0)
    for _ in range(runs):
        x, y = noise(kind, n, p, rng), noise(kind, m, p, rng)
        for name, test in tests.items():
            pvalue = test(x, y, rng=rng, n_resamples=39, progressbar=False).pvalue
            rejected[name] += (pvalue <= 0.05) / runs
    return rejected


def named(runs: int, spread: Callable) -> None:
    settings = list(product(SIZES, WIDTHS[:2], NOISES))
    table = pd.DataFrame(spread(partial(named_rates, runs), settings))
    print(table.groupby([setting[2] for setting in settings]).mean().round(3).to_string())
    print("largest of 36 settings:", table.max().round(3).to_dict())


def shifted(kind: str, effect: float, dense: bool, rng, n: int = 20, p: int = 400):
    mixed = kind == "mixed units"
    units = np.exp(np.random.default_rng(0).standard_normal(p)) if mixed else 1.0
    x, y = (noise("independent" if mixed else kind, n, p, rng) for _ in range(2))
    shift = rng.choice([-1, 1], p) if dense else rng.permutation(p) < 2
    return x * units, (y + effect * shift) * units


def power_rates(runs: int, scenario: tuple[str, bool]) -> dict[str, float]:
    kind, dense = scenario
    rng, rows = np.random.default_rng([list(SIGNALS).index(kind), dense]), []
    for _ in range(runs):
        x, y = shifted(kind, SIGNALS[kind] if dense else 1.3, dense, rng)
        sds = np.vstack([x, y]).std(axis=0)
        scaled, options = (x / sds, y / sds), {"rng": rng, "progressbar": False}
        results = {
            "Chen-Qin": bhd.means.chen_qin(x, y, **options),
            "standardised": bhd.means.chen_qin(*scaled, **options),
            "max t": bhd.means.cai_liu_xia(x, y, **options),
            "projections": bhd.means.raptt(*scaled, n_projections=100, n_resamples=199, **options),
            "headline": bhd.means.omnibus(x, y, **options),
        }
        rows.append({name: result.pvalue <= 0.05 for name, result in results.items()})
    return pd.DataFrame(rows).mean().to_dict()


def power(runs: int, spread: Callable) -> None:
    scenarios = list(product(SIGNALS, (True, False)))
    names = [f"{kind}, {'dense' if dense else 'two variables'}" for kind, dense in scenarios]
    table = pd.DataFrame(spread(partial(power_rates, 2 * runs), scenarios), index=names)
    print(table.round(2).to_string())
    gaps = table.drop(columns="headline").max(axis=1) - table["headline"]
    show("largest gap to the best single test", gaps.max(), "", most=0.2)


def evidence(runs: int, spread: Callable) -> None:
    rng = np.random.default_rng(0)

    def draws(effect: float, dense: bool, n: int = 20) -> list[bhd.BayesFactor]:
        data = (shifted("independent", effect, dense, rng, n) for _ in range(2 * runs))
        return [bhd.means.bayes_factor(*pair, n_projections=50, rng=rng) for pair in data]

    for name, effect, dense in (("all shift by 0.3", 0.3, True), ("two shift by 3", 3, False)):
        share = np.mean([result.log_bf10 > np.log(10) for result in draws(effect, dense)])
        show(f"BF10 > 10 when {name}", share, "", least=0.9)
    logs = np.array([result.components["widespread"].log_bf10 for result in draws(0, True, 50)])
    show("widespread BF10 < 1/3 with no difference", np.mean(logs < -np.log(3)), "", least=0.7)


def split_rate(runs: int, name: str) -> float:
    data, rng = bhd.datasets.golub(), np.random.default_rng(0)
    rows = data.values[data.codes == 0, : 10 if name in ("hotelling", "kudo") else 300]
    options = {"n_projections": 10} if name in ("raptt", "zoh") else {}
    test = partial(getattr(bhd.means, name), n_resamples=39, rng=rng, **options)
    return np.mean(
        [test(*np.split(rng.permutation(rows), [16])).pvalue <= 0.05 for _ in range(runs)]
    )


def splits(runs: int, spread: Callable) -> None:
    names = [name for name in dir(bhd.means) if name not in ("bayes_factor", "univariate")]
    for name, rate in zip(names, spread(partial(split_rate, 5 * runs), names), strict=True):
        show(f"level of {name} on splits of golub's ALL rows", rate, "")


def false_discoveries(setting: tuple[str, float, float, int]) -> tuple[float, float]:
    kind, ratio, effect, seed = setting
    rng = np.random.default_rng(seed)
    values = np.vstack([noise(kind, 27, 1000, rng), ratio * noise(kind, 11, 1000, rng)])
    values[27:, :100] += effect * values[:, :100].std(axis=0)
    real = np.arange(100) < (20 if effect else 0)
    sets = {
        i: rng.choice(100 if r else range(100, 1000), 20, replace=False) for i, r in enumerate(real)
    }
    data = bhd.Samples(values, group=[0] * 27 + [1] * 11)
    table = bhd.screen(data, sets, n_resamples=2999, rng=rng, progressbar=False).to_frame()
    found = table["adjusted_pvalue"].to_numpy() <= 0.05
    return (found & ~real).sum() / max(found.sum(), 1), (found & real).sum() / max(real.sum(), 1)


def screen(runs: int, spread: Callable) -> None:
    for kind, ratio, effect in (
        ("independent", 1, 0),
        ("golub", 1, 0),
        ("golub", 1, 0.7),
        ("exponential", 2, 0.7),
    ):
        settings = [(kind, ratio, effect, seed) for seed in range(runs // 2)]
        rate, found = np.mean(spread(false_discoveries, settings), axis=0)
        show(f"FDR: {kind}, SD ratio {ratio}, shift {effect} (power {found:.2f})", rate, "")


if __name__ == "__main__":
    listed = (level, awkward, covariates, repeated, series, named, power, evidence, splits, screen)
    parts = {part.__name__: part for part in listed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=-1)
    arguments = parser.parse_args()
    for name in arguments.parts or parts:
        parts[name](arguments.runs, partial(parallel_map, n_jobs=arguments.jobs, processes=True))
