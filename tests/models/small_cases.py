"""A small study for each builder, with a real effect, and what a workflow asks of it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.special import softmax

import bayeshd as bhd

N = 24
ROWS = pd.DataFrame(
    {
        "arm": np.tile(["a", "b"], N // 2),
        "x": np.random.default_rng(0).normal(50, 10, N),
        "person": np.tile([f"s{i}" for i in range(8)], 3),
    }
)
TREATED = (ROWS["arm"] == "b").to_numpy()
NEW = pd.DataFrame({"arm": ["a", "b", "b"], "x": 50.0, "person": ["s0", "s1", "stranger"]})
DESIGN = {"formula": "~ x + arm", "clusters": "person"}


def described(kind, table):
    frame = pd.DataFrame(table).rename(columns=str).join(ROWS["arm"])
    return kind(frame, "arm", [], metadata=ROWS.drop(columns="arm"))


def counts(effect=2.0, seed=0):
    """The first column is commoner in arm b."""
    rng, logs = np.random.default_rng(seed), np.outer(TREATED, [effect, 0, 0, 0])
    table = rng.multinomial(60, [rng.dirichlet(30 * row) for row in softmax(logs, axis=1)])
    return described(bhd.Counts, table)


def corpus():
    rng, topics = (
        np.random.default_rng(0),
        np.array([[0.8, 0.1, 0.05, 0.05], [0.02, 0.18, 0.4, 0.4]]),
    )
    shares = [rng.dirichlet([8, 1] if treated else [1, 8]) for treated in TREATED]
    return described(bhd.Counts, rng.multinomial(25, shares @ topics))


def samples(effect=2.5, seed=0):
    values = np.random.default_rng(seed).normal(np.outer(TREATED, [effect, 0, 0]))
    values[:, 1] += 0.1 * ROWS["x"]
    return described(bhd.Samples, values)


@dataclass
class Case:
    """`fixed` gives the null by pm.do, and `null` by the builder's own options."""

    build: Callable
    fixed: dict
    null: dict = field(default_factory=lambda: {"without": "arm"})
    predicts: bool = True


def linked(edges=((("0", "1"),),)):
    values = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], N)
    graph = bhd.graphs.ColoredGraph([["0"], ["1"]], [list(color) for color in edges])
    return bhd.models.colored_gaussian(values, graph)


def pairs(**options):
    rng = np.random.default_rng(0)
    return bhd.models.bivariate_poisson(
        rng.poisson(0.5, (N, 2)) + rng.poisson(3, (N, 1)), **options
    )


def mixture(one=False):
    if one:
        return bhd.models.dirichlet_multinomial(counts(3), groups=False, prior_weight=0.25)
    return bhd.models.dirichlet_multinomial_mixture(counts(3), n_components=2)


CASES = {
    "dirichlet_multinomial": Case(
        lambda **o: bhd.models.dirichlet_multinomial(counts(), **DESIGN, **o),
        {"log_fold_change": np.zeros((1, 4))},
    ),
    "poisson_lognormal": Case(
        lambda **o: bhd.models.poisson_lognormal(counts(), formula="~ arm", rank=0, **o),
        {"slopes": np.zeros((1, 4))},
    ),
    "lda": Case(
        lambda **o: bhd.models.lda(
            corpus(), 2, formula="~ arm", eta=1.0, alpha=3.0, sweeps_per_draw=3, **o
        ),
        {"prevalence": np.zeros((1, 2))},
    ),
    "projected_means": Case(
        lambda **o: bhd.models.projected_means(samples(), formula="~ x + arm", k=3, **o),
        {"difference": np.zeros(3)},
    ),
    "sparse_means": Case(
        lambda **o: bhd.models.sparse_means(samples(), formula="~ x + arm", **o),
        {"difference": np.zeros(3)},
    ),
    "mixture": Case(mixture, {"weights": np.array([0.5, 0.5])}, {"one": True}, False),
    "bivariate_poisson": Case(pairs, {"lambda3": 0.0}, {"independent": True}, False),
    "colored_gaussian": Case(linked, {"mean": np.ones(2)}, {"edges": ()}, False),
}
