"""The chains of the Gibbs sampler for `sparse_means`: their starts, warm-up and stored draws."""

import numpy as np
from scipy.special import expit

from bayeshd.core.gram import Array
from bayeshd.core.random import spawn
from bayeshd.means._study import Study, sums_by
from bayeshd.models._plan import Request
from bayeshd.models._sparse_means_sweep import Problem, Trace, run

WARM_UP = 300
DRAWS_PER_ADAPTATION = 50
CELLS_PER_ROUND = 2_000_000


def cell_summaries(study: Study, standard: Array) -> tuple[Array, Array, Array]:
    """The first three fields of a `Problem`."""
    cells, filled = study.strata * study.n_groups + study.codes, np.nan_to_num(standard)
    totals = np.zeros((3, (study.strata.max() + 1) * study.n_groups, standard.shape[1]))
    for total, values in zip(totals, (1.0 - np.isnan(standard), filled, filled**2), strict=True):
        total[: cells.max() + 1] = sums_by(cells, values)
    counts, sums, squares = totals.reshape(3, -1, study.n_groups, standard.shape[1])
    means = sums / np.maximum(counts, 1)
    return counts, means, np.maximum(squares - sums * means, 0)


def gibbs(problem: Problem, request: Request) -> dict[str, np.ndarray]:
    warm_up = WARM_UP if request.tune is None else request.tune
    stored = _empty(problem, request.chains, request.draws)
    chains = [
        Chain(problem, rng, warm_up, Trace(*(array[c] for array in stored)))
        for c, rng in enumerate(spawn(request.rng, request.chains))
    ]
    length = max(1, CELLS_PER_ROUND // problem.counts.size)
    request.in_rounds(Chain.advance, chains, warm_up + request.draws, length)
    return {
        "share": expit(stored.hyper[..., 0]),
        "slab_scale": np.exp(stored.hyper[..., 1]),
        "difference": stored.difference,
        "variance": stored.variance,
        **({"baseline": stored.baseline} if len(problem.signs) == 2 else {}),
    }


def _empty(problem: Problem, *shape: int) -> Trace:
    strata, groups, p = problem.counts.shape
    return Trace(
        np.empty((*shape, 2)),
        np.empty((*shape, p), np.float32),
        np.empty((*shape, groups, p), np.float32),
        np.empty((*shape, strata * (groups == 2), p)),
    )


class Chain:
    """One chain's state, in standard units."""

    def __init__(
        self, problem: Problem, rng: np.random.Generator, warm_up: int, stored: Trace
    ) -> None:
        self.problem, self.rng, self.stored = problem, rng, stored
        self.variance = rng.uniform(0.5, 1.5, problem.counts.shape[1:])
        self.hyper = np.array([-1.0, np.log(problem.prior_scale)]) + rng.normal(0, 0.5, 2)
        self.proposal = np.eye(2) * 3 / np.sqrt(len(problem.units) + 10)
        self.history = np.empty((warm_up, 2))

    def advance(self, start: int, stop: int) -> None:
        """Take these steps, which count from the start of the warm-up."""
        warm_up = len(self.history)
        while start < min(stop, warm_up):
            end = min(stop, warm_up, start - start % DRAWS_PER_ADAPTATION + DRAWS_PER_ADAPTATION)
            self._run(_empty(self.problem, 0)._replace(hyper=self.history[start:end]))
            if end % DRAWS_PER_ADAPTATION == 0:
                spread = np.cov(self.history[end // 2 : end], rowvar=False)
                spread += 0.01 * self.proposal @ self.proposal.T
                self.proposal = 1.7 * np.linalg.cholesky(spread)
            start = end
        if start < stop:
            self._run(Trace(*(array[start - warm_up : stop - warm_up] for array in self.stored)))

    def _run(self, trace: Trace) -> None:
        run(self.problem, self.variance, self.hyper, self.proposal, self.rng, trace)
