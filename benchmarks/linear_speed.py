"""The engine against limma, in CPU seconds on one thread: `python -m benchmarks.linear_speed`."""

import sys
import time
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import bayeshd as bhd
from benchmarks.noise import noise
from benchmarks.r_peers import run_r
from benchmarks.timing import best_time, show

FORMULA = "~ age + sex + arm"
cpu_time = partial(best_time, repeats=3, clock=time.process_time)


def study(n: int, p: int) -> tuple["bhd.Samples", dict]:
    rng = np.random.default_rng(p)
    values = noise("three factors", n, p, rng) * np.sqrt(4 / rng.chisquare(4, p))
    columns = {"age": rng.normal(size=n), "sex": rng.random(n) < 0.5, "arm": np.arange(n) < n // 2}
    design = np.column_stack([np.ones(n), *columns.values()])
    return bhd.Samples(values, metadata=pd.DataFrame(columns)), {"y": values.T, "x": design}


def compare(name: str, ours: float, theirs: float, least: float) -> None:
    show(f"{name}: {ours:.3f} s against {theirs:.2f} s", theirs / ours, "x", least=least)


def tables() -> None:
    for n, p in ((76, 12_625), (200, 20_000)):
        data, arrays = study(n, p)
        table, roast = run_r(
            """library(limma)
            table <- function() topTable(eBayes(lmFit(y, x, weights = arrayWeights(y, x))), 4, Inf)
            rotate <- function() roast(y, design = x, nrot = 999)
            out <- c(best_time(table), best_time(rotate, 1))""",
            **arrays,
        )
        ours = cpu_time(partial(bhd.means.univariate, data, formula=FORMULA))
        compare(f"univariate, {n} x {p:,}", ours, table, 2)
        ours = cpu_time(partial(bhd.means.omnibus, data, formula=FORMULA, rng=0))
        compare(f"omnibus, {n} x {p:,}", ours, roast, 5)


def subjects() -> None:
    (data, arrays), who = study(76, 12_625), np.arange(76) // 2
    code = "out <- best_time(function() limma::duplicateCorrelation(y, x, block = who), 1)"
    ours = cpu_time(lambda: bhd.means.univariate(data, formula=FORMULA, clusters=who))
    compare("univariate with subjects", ours, run_r(code, who=who, **arrays)[0], 10)


def sets() -> None:
    (data, arrays), rng = study(76, 12_625), np.random.default_rng(0)
    members = [rng.choice(5000, size, replace=False) for size in rng.integers(15, 200, 186)]
    (theirs,) = run_r(
        """index <- split(members, owners)
        out <- best_time(function() limma::mroast(y, index, x, nrot = 9999), 1)""",
        members=np.concatenate(members) + 1,
        owners=np.repeat(range(186), list(map(len, members))),
        **arrays,
    )
    named = dict(enumerate(members))
    ours = cpu_time(lambda: bhd.screen(data, named, formula=FORMULA, rng=0, progressbar=False))
    compare("screen, 186 sets, 9,999 resamples", ours, theirs, 10)


def effects() -> None:
    result = bhd.compare_means(study(40, 50_000)[0], formula=FORMULA, n_resamples=19, rng=0)
    tracemalloc.start()
    show(
        "effects, p = 50,000",
        cpu_time(lambda: result.effects, repeats=1, warm_up=False),
        "s",
        most=1,
    )
    show("its extra memory", tracemalloc.get_traced_memory()[1] / 1e6, "MB", most=300)
    tracemalloc.stop()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tables, subjects, sets, effects)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
