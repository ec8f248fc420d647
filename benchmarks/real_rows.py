"""The engine on real rows, beside limma, vegan and BayesFactor.

`python -m benchmarks.real_rows [PART ...]` runs the parts named, or all of them: variables,
shuffled, power, effects, sets and one_variable. Labels are shuffled and effects are added to the
bundled rows. With `--studies FOLDER`, which holds NAME.csv.gz and NAME_samples.csv for all, airway,
flu and ecam, the parts studies and subjects run too, and ALL has all its probes.
"""

import argparse
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayeshd as bhd
from benchmarks.nulls import FINDINGS, finding_rates
from benchmarks.r_peers import run_r
from benchmarks.timing import show

QUIET = {"rng": 0, "progressbar": False}
SPIKED = 150


def read_study(folder: Path, name: str) -> "bhd.Samples":
    files = (folder / f"{name}{end}" for end in (".csv.gz", "_samples.csv"))
    table, metadata = (pd.read_csv(file, index_col=0) for file in files)
    return bhd.Samples(table, metadata=metadata)


@cache
def rows_of(name: str, folder: Path | None) -> np.ndarray:
    if name == "twins":
        counts = bhd.datasets.twins().to_frame().to_numpy()
        return counts / counts.sum(axis=1, keepdims=True)
    data = bhd.datasets.golub() if name == "golub" else bhd.datasets.leukemia()
    if name == "ALL" and folder is not None:
        return read_study(folder, "all").values[:, ::6]
    return data.values[data.codes == 0] if name == "golub" else data.values


def spiked(rows, n, m, size, rng, ratio=1.0, count=SPIKED) -> tuple[np.ndarray, np.ndarray]:
    """Shuffled rows, and the effects that were added to the last m: about `size` SDs each."""
    values, p = rng.permutation(rows)[: n + m] - rows.mean(axis=0), rows.shape[1]
    effects = size * rows.std(axis=0) * rng.choice([-1, 1], p) * rng.uniform(0.5, 1.5, p)
    effects *= rng.permutation(p) < count
    values[n:] = ratio * values[n:] + effects
    return values, effects


def discoveries(found: np.ndarray, real: np.ndarray) -> tuple[float, float]:
    false = (found & ~real).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    return (found & real).sum(axis=1).mean(), false.mean()


def variables(runs: int, folder: Path | None) -> None:
    table = []
    for name, n, m, size, ratio in (
        ("golub", 3, 3, 4, 1),
        ("golub", 5, 5, 2.5, 1),
        ("golub", 21, 5, 2, 1),
        ("ALL", 3, 3, 4, 1),
        ("ALL", 4, 4, 3, 1),
        ("ALL", 12, 12, 1.5, 1),
        ("ALL", 36, 4, 2.5, 1),
        ("golub", 19, 8, 2.5, 2),
        ("ALL", 36, 4, 0, 1),
        ("twins", 36, 4, 0, 1),
    ):
        rng = np.random.default_rng([n, m, 1])
        studies = [spiked(rows_of(name, folder), n, m, size, rng, ratio) for _ in range(runs)]
        values, real = np.array([y for y, _ in studies]), np.array([b != 0 for _, b in studies])
        ours = [bhd.means.univariate(y[:n], y[n:])["adjusted_pvalue"] for y in values]
        theirs = run_r(
            """library(limma)
            out <- suppressWarnings(apply(y, 1, function(one)
              p.adjust(eBayes(lmFit(t(one), cbind(1, x)))$p.value[, 2], "BH")))""",
            y=values,
            x=np.arange(n + m) >= n,
        ).reshape(runs, -1)
        figures = [x for p in (np.array(ours), theirs) for x in discoveries(p <= 0.05, real)]
        table.append([name, f"{n} + {m}", size, ratio, *figures])
    names = ["rows", "sizes", "effect", "SD ratio", "true", "FDR", "limma's true", "limma's FDR"]
    print(pd.DataFrame(table, columns=names).round(3).to_string(index=False), flush=True)


def shuffled_rows(rows: np.ndarray, n: int, m: int, rng) -> tuple[list, dict]:
    return np.split(rng.permutation(rows)[: n + m], [n]), {}


def shuffled(runs: int, folder: Path | None) -> None:
    for name, n, m in (("golub", 4, 4), ("ALL", 3, 3), ("ALL", 15, 15), ("twins", 36, 4)):
        rates = finding_rates(2 * runs, 3, partial(shuffled_rows, rows_of(name, folder), n, m))
        print(f"{name}, {n} + {m}", dict(zip(FINDINGS, rates.round(3).tolist(), strict=True)))


def power(runs: int, folder: Path | None) -> None:
    rows, labels = rows_of("ALL", folder), np.arange(30) >= 15
    for size, count, ratio in ((0.3, 2000, 1.3), (0.32, 2000, 1), (1.4, 100, 1), (2, 3, 1)):
        rng = np.random.default_rng([count, 1])
        values = np.array([spiked(rows, 15, 15, size, rng, ratio, count)[0] for _ in range(runs)])
        tests = (bhd.means.omnibus(y[:15], y[15:], n_resamples=199, **QUIET) for y in values)
        theirs = run_r(
            """out <- apply(y, 1, function(one) c(
              limma::roast(t(one), design = cbind(1, x), set.statistic = "msq",
                nrot = 199)$p.value["Mixed", 2],
              vegan::adonis2(dist(scale(one)) ~ x, permutations = 199)[1, "Pr(>F)"]))""",
            y=values,
            x=labels,
        )
        rates = np.mean(np.c_[[test.pvalue for test in tests], theirs.reshape(-1, 2)] <= 0.05, 0)
        print(f"{count} by {size} SD, SD ratio {ratio}: ours, roast, adonis2", rates, flush=True)


def effects(runs: int, folder: Path | None) -> None:
    for name, n, size in (("golub", 5, 2.5), ("ALL", 3, 4), ("ALL", 15, 1.2)):
        rng, parts = np.random.default_rng([n, 2]), []
        for _ in range(runs // 3):
            y, truth = spiked(rows_of(name, folder), n, n, size, rng)
            result = bhd.compare_means(y[n:], y[:n], strata=[0] * 2 * n, n_resamples=19, **QUIET)
            parts.append(result.effects.assign(truth=truth))
        table = pd.concat(parts).eval("inside = lower <= truth <= upper")
        errors = table[["estimate", "difference"]].sub(table["truth"], axis=0).pow(2).sum()
        label = f"{name}, {n} + {n}"
        show(f"{label}: coverage of all", table["inside"].mean(), "", least=0.85)
        show(
            f"{label}: of sure signs",
            table.query("p_direction > 0.975").inside.mean(),
            "",
            least=0.85,
        )
        show(
            f"{label}: at 5% FDR",
            table.query("adjusted_pvalue <= 0.05").inside.mean(),
            "",
            least=0.85,
        )
        show(f"{label}: squared error", errors.iloc[0] / errors.iloc[1], "x raw", most=0.6)


def sets(runs: int, folder: Path | None) -> None:
    rows, labels = rows_of("ALL", folder)[:, :1000], np.arange(20) >= 10
    members = {i: range(100 * i, 100 * i + 100) for i in range(10)}
    patterns = {
        "none": np.zeros(100),
        "all up by 0.2 SD": np.full(100, 0.2),
        "all by 0.5 SD, either way": np.resize([0.5, -0.5], 100),
        "3 by 3 SD": 3.0 * (np.arange(100) < 3),
        "3 by 5 SD": 5.0 * (np.arange(100) < 3),
    }
    for name, pattern in patterns.items():
        rng, shift = np.random.default_rng(3), np.outer(labels, np.tile(pattern, 10) * rows.std(0))
        values = np.array([rng.permutation(rows)[:20] + shift for _ in range(runs)])
        screens = (
            bhd.screen(bhd.Samples(y, labels), members, n_resamples=999, **QUIET) for y in values
        )
        ours = np.concatenate([screen.to_frame()["pvalue"] for screen in screens])
        theirs = run_r(
            """index <- split(1:1000, rep(1:10, each = 100))
            one <- function(y, statistic, column) limma::mroast(t(y), index, cbind(1, x),
              set.statistic = statistic, nrot = 199, sort = "none")[[column]]
            out <- apply(y, 1, function(y)
              rbind(one(y, "mean", "PValue"), one(y, "msq", "PValue.Mixed")))""",
            y=values,
            x=labels,
        )
        rates = np.mean(np.c_[ours, theirs.reshape(-1, 2)] <= 0.05, axis=0)
        print(f"{name}: ours, mroast's mean, its mean square", rates.round(3), flush=True)


def one_variable(runs: int, folder: Path | None) -> None:
    rng, ratios = np.random.default_rng(0), []
    for n in (8, 20, 50):
        values = rng.normal(size=(runs // 3, 2, n)) + np.array([[0], [0.6]])
        code = "out <- apply(y, 1, function(y) BayesFactor::ttestBF(y[1, ], y[2, ])@bayesFactor$bf)"
        ours = [bhd.means.bayes_factor(*pair, n_projections=2).log_bf10 for pair in values]
        ratios.extend(ours - run_r(code, y=values))
    show("one variable: largest factor from BayesFactor", np.exp(np.abs(ratios).max()), "x", most=3)


def _summary(name: str, result: "bhd.Comparison") -> pd.Series:
    found = result.univariate["adjusted_pvalue"] <= 0.05
    print(f"{name}: p = {result.pvalue:g}, log BF10 = {result.log_bf10:.1f}, {found.sum():,} found")
    return found


def studies(runs: int, folder: Path) -> None:
    _summary("golub", bhd.compare_means(bhd.datasets.golub(), **QUIET))
    airway = read_study(folder, "airway")
    logs = np.log2((airway.values + 0.5) / (airway.values.sum(axis=1, keepdims=True) + 1) * 1e6)
    data = bhd.Samples(logs, "dex", metadata=airway.metadata.reset_index(drop=True))
    _summary("airway", bhd.compare_means(data, paired="celltype", **QUIET))
    data = read_study(folder, "all")
    result = bhd.compare_means(data, formula="age + sex + subtype", reference="NEG", **QUIET)
    _summary("ALL given age and sex", result)
    columns = pd.get_dummies(data.metadata, drop_first=True).assign(one=1)
    theirs = run_r("out <- limma::lmFit(t(y), x)$coefficients[, 2]", y=data.values, x=columns)
    show(
        "correlation with limma",
        -np.corrcoef(result.univariate["difference"], theirs)[0, 1],
        "",
        least=0.98,
    )
    flu, design = (
        read_study(folder, "flu"),
        {"formula": "condition * C(hours)", "clusters": "subject"},
    )
    _summary("flu", bhd.compare_means(flu, **design, **QUIET))
    flu = flu.select(rows=flu.metadata["hours"].isin([0, 77]))
    ours = _summary("flu, hours 0 and 77", bhd.compare_means(flu, **design, **QUIET))
    late, ill = flu.metadata["hours"] == 77, flu.metadata["condition"] == "sx"
    code = """library(limma); x <- model.matrix(~ factor(who) + late + both)
    out <- p.adjust(eBayes(lmFit(t(y), x))$p.value[, "both"], "BH")"""
    theirs = (
        run_r(
            code,
            y=flu.values,
            who=pd.factorize(flu.metadata["subject"])[0],
            late=late,
            both=late & ill,
        )
        <= 0.05
    )
    show(f"share of limma's {theirs.sum()} genes", ours[theirs].mean(), "", least=0.85)


def shuffled_subjects(
    data: "bhd.Samples", who: str, time: str, test: str, rng
) -> tuple[list, dict]:
    """Arms are dealt at random. For the test of time, each subject's visits are shuffled too."""
    codes = pd.factorize(data.metadata[who])[0]
    times = data.metadata[time.strip("C()")].to_numpy()
    if test == "time":
        times = pd.Series(times).groupby(codes).transform(rng.permutation).to_numpy()
    metadata = {
        "who": codes,
        "arm": rng.permutation(codes.max() + 1)[codes] % 2 == 0,
        "time": times,
    }
    formula = "arm * C(time)" if time.startswith("C(") else "arm * time"
    design = {"formula": formula, "test": test, "clusters": "who"}
    return [bhd.Samples(data.values[:, :: max(1, data.p // 500)], metadata=metadata)], design


def subjects(runs: int, folder: Path) -> None:
    ecam = read_study(folder, "ecam")
    shares = np.log1p(1000 * ecam.values / ecam.values.sum(axis=1, keepdims=True))
    ecam = bhd.Samples(shares, metadata=ecam.metadata.reset_index(drop=True))
    for name, *study in (
        ("flu", read_study(folder, "flu"), "subject", "C(hours)"),
        ("ecam", ecam, "infant", "month"),
    ):
        for test in ("arm", "time", "arm:time"):
            rates = finding_rates(2 * runs, 4, partial(shuffled_subjects, *study, test))
            print(
                f"{name}, {test}",
                dict(zip(FINDINGS, rates.round(3).tolist(), strict=True)),
                flush=True,
            )


if __name__ == "__main__":
    bundled, outside = (
        (variables, shuffled, power, effects, sets, one_variable),
        (studies, subjects),
    )
    parts = {part.__name__: part for part in bundled + outside}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=list(parts))
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--studies", type=Path)
    arguments = parser.parse_args()
    for name in arguments.parts or list(parts)[: None if arguments.studies else len(bundled)]:
        parts[name](arguments.runs, arguments.studies)
