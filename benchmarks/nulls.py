"""Studies in which the tested term has no effect. Each gives data and design arguments."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

import bayeshd as bhd
from bayeshd.core.resampling import Options
from bayeshd.design import DesignOptions
from bayeshd.linear.engine import Engine
from bayeshd.linear.headline import averaged_bayes_factor, omnibus_test
from bayeshd.linear.inputs import as_study
from bayeshd.linear.tables import univariate_table
from benchmarks.noise import noise

type Maker = Callable[[np.random.Generator], tuple[list, dict]]
FINDINGS = ["p ≤ 0.05", "BF10 > 3", "any variable"]


def headline(*data, rng, **design) -> tuple[float, float, float]:
    """compare_means' p-value, log BF10 and least adjusted p-value, without its other tests."""
    engine = Engine(as_study(data, "benchmark", DesignOptions(**design)))
    test = omnibus_test(engine, Options("resampling", 199, rng, 1, False))
    least = univariate_table(engine.fits, 0.89)["adjusted_pvalue"].min()
    return test.pvalue, averaged_bayes_factor(engine, 1.0).log_bf10, least


def finding_rates(runs: int, seed: object, make: Maker) -> np.ndarray:
    """The share of runs with each of `FINDINGS`."""
    rng, rows = np.random.default_rng(seed), []
    for _ in range(runs):
        data, design = make(rng)
        pvalue, log_bf10, least = headline(*data, rng=rng, **design)
        rows.append([pvalue <= 0.05, log_bf10 > np.log(3), least <= 0.05])
    return np.mean(rows, axis=0)


class Groups(NamedTuple):
    """Groups with equal means. A negative SD reverses the skew."""

    kind: str
    sizes: tuple[int, ...]
    sds: tuple[float, ...] = (1, 1)
    p: int = 100
    missing: tuple[float, ...] = (0, 0, 0)
    strata: list[int] | None = None

    def __call__(self, rng) -> tuple[list, dict]:
        groups = []
        for n, sd, share in zip(self.sizes, self.sds, self.missing, strict=False):
            rows = sd * noise(self.kind, n, self.p, rng)
            groups.append(np.where(rng.random(rows.shape) < share, np.nan, rows) if share else rows)
        return groups, {"strata": self.strata}


AWKWARD: dict[str, Maker] = {
    "30 and 3 rows": Groups("independent", (30, 3)),
    "30 and 5, equicorrelated, SD ratio 2": Groups("equicorrelated", (30, 5), (1, 2)),
    "30 and 8, lognormal, SD ratio 1.3": Groups("lognormal", (30, 8), (1, 1.3)),
    "15 and 15, opposite skews": Groups("exponential", (15, 15), (1, -1)),
    "4 and 4, Poisson, SD ratio 2": Groups("Poisson", (4, 4), (1, 2), p=300),
    "20, 10 and 4, SD ratio 2": Groups("independent", (20, 10, 4), (1, 1, 2)),
    "half of the larger group missing": Groups("independent", (20, 8), missing=(0.5, 0)),
    "10% and 40% missing, SD ratio 2": Groups("independent", (20, 8), (1, 2), missing=(0.1, 0.4)),
    "10 skewed pairs as strata": Groups("exponential", (10, 10), (1, 2), strata=[*range(10)] * 2),
    "one exponential group of 6": Groups("exponential", (6,)),
    "one exponential group of 8": Groups("exponential", (8,)),
    "the same, p = 10": Groups("exponential", (8,), p=10),
    "the same, p = 1": Groups("exponential", (8,), p=1),
    "one Poisson group of 10": Groups("Poisson", (10,)),
    "one binary group of 20": Groups("binary", (20,)),
    "2 and 2 rows": Groups("independent", (2, 2)),
    "3 and 3, three factors": Groups("three factors", (3, 3)),
    "3 and 3, SD ratio 2": Groups("independent", (3, 3), (1, 2)),
}


def with_covariate(kind: str, n: int, tested: str, spread: float, rng) -> tuple[list, dict]:
    """Age acts on every variable, and is confounded with the groups and with a dose."""
    age = rng.normal(size=n)
    dose = age + rng.exponential(size=n)
    metadata = pd.DataFrame({"age": age, "dose": dose, "arm": dose > np.median(dose)})
    predictor = metadata[tested].to_numpy(dtype=float)
    sds = spread ** ((predictor - predictor.mean()) / (2 * predictor.std()))
    values = noise(kind, n, 100, rng) * sds[:, None] + np.outer(age, rng.normal(size=100))
    return [bhd.Samples(values, metadata=metadata)], {"formula": f"~ age + {tested}"}


def batch_corrected(rng) -> tuple[list, dict]:
    values = pd.DataFrame(noise("three factors", 24, 300, rng))
    values -= values.groupby(np.arange(24) % 4).transform("mean")
    return [bhd.Samples(values.round(3), rng.permutation(24) < 12)], {}


def duplicated(rng) -> tuple[list, dict]:
    rows = np.r_[:20, 0, 1, 2, 10]
    return [bhd.Samples(noise("three factors", 20, 300, rng)[rows], rows < 10)], {}


COVARIATES: dict[str, Maker] = {
    "12 rows, groups confounded with age": partial(with_covariate, "three factors", 12, "arm", 1),
    "30 rows, the same, exponential": partial(with_covariate, "exponential", 30, "arm", 1),
    "30 rows, the same, SD ratio 2": partial(with_covariate, "AR(0.9)", 30, "arm", 2),
    "20 rows, a skewed dose": partial(with_covariate, "three factors", 20, "dose", 1),
    "30 rows, spread follows the dose": partial(with_covariate, "independent", 30, "dose", 2),
    "the same, three factors": partial(with_covariate, "three factors", 30, "dose", 2),
    "batch-corrected rows": batch_corrected,
    "4 of 20 rows duplicated": duplicated,
}


def visits(subjects: int, formula: str, test: str, rng) -> tuple[list, dict]:
    """Four visits with random intercepts and slopes; a tenth of the later ones are missed."""
    who, time = np.repeat(np.arange(subjects), 4), np.tile(np.arange(4.0), subjects)
    intercepts, slopes = (noise("three factors", subjects, 100, rng)[who] for _ in range(2))
    values = intercepts + 0.7 * slopes * time[:, None] + noise("AR(0.9)", len(who), 100, rng)
    data = bhd.Samples(values, metadata={"who": who, "time": time, "arm": who % 2 == 0})
    kept = ~np.isin(range(len(who)), rng.choice(np.flatnonzero(time > 1), len(who) // 20, False))
    return [data.select(rows=kept)], {"formula": formula, "test": test, "clusters": "who"}


REPEATED: dict[str, Maker] = {
    f"{subjects} subjects, {test}": partial(visits, subjects, f"~ arm * {time}", test)
    for subjects in (8, 16, 30)
    for time, test in (
        ("time", "arm"),
        ("time", "time"),
        ("time", "arm:time"),
        ("C(time)", "C(time)"),
        ("C(time)", "arm:C(time)"),
    )
}
