"""Run the chains of `models.lda`, and keep as many draws as memory allows."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeshd.core.random import spawn
from bayeshd.counts._topics.corpus import Array, Priors
from bayeshd.counts._topics.estimation import Settings, estimate_topics
from bayeshd.counts._topics.gibbs import Chain, CollapsedState, Tokens, dirichlet_draws
from bayeshd.counts._topics.hamiltonian import HamiltonianChain, trajectory_steps
from bayeshd.counts._topics.prediction import dirichlet_mean
from bayeshd.models._plan import Draws, Request

MOST_BYTES = 2**30
LEAST_DRAWS_KEPT = 20
MOST_BYTES_FOR_LEAST_DRAWS = 4 * 2**30
TOKENS_PER_DRAW = 250_000
SWEEPS_PER_DRAW = (2, 20)
SWEEPS_PER_ALPHA = 4
LEAST_TOKENS_PER_ALPHA = 20_000
WARM_UP_STEPS = 100
STARTS_PER_CHAIN = 4
# The mean count of a non-zero cell above which Hamiltonian steps repay their cost.
DEEP_CELL = 10
# Chains return to the main thread after about this much work, so that Ctrl-C is felt.
TOKENS_PER_TURN = 10_000_000


@dataclass(frozen=True, eq=False)
class Sampler:
    """The corpus and priors of one model."""

    matrix: sparse.csr_array
    priors: Priors
    alpha_prior: tuple[float, float]
    sweeps_per_draw: int | None
    notes: tuple[str, ...]

    @cached_property
    def deep(self) -> bool:
        return bool(self.matrix.sum() > DEEP_CELL * self.matrix.nnz)

    @property
    def engine(self) -> str:
        return "Gibbs with Hamiltonian steps" if self.deep else "collapsed Gibbs"

    def draw(self, request: Request) -> Draws:
        kept, n_topics = self._draws_to_keep(request), len(self.priors.alpha)
        tokens = None if self.deep else Tokens(self.matrix)
        step, stride, sweeps_per_turn = self._pace()
        warm_up = step * (WARM_UP_STEPS if request.tune is None else request.tune)
        spacing = step * request.draws // kept
        n_documents, n_words = self.matrix.shape
        shapes = {"topics": (n_topics, n_words), "proportions": (n_documents, n_topics), "lp": ()}
        if self.priors.learn_alpha:
            shapes["alpha"] = (n_topics,)
        stored = {name: np.empty((request.chains, kept, *shape)) for name, shape in shapes.items()}

        def run_chain(index: int, rng: np.random.Generator) -> Iterator[None]:
            chain = self._start(tokens, warm_up, rng)
            since_turn = 0
            for draw in range(-1, kept):
                for sweeps in _pieces(warm_up if draw < 0 else spacing, stride):
                    chain.sweep(sweeps)
                    if self.priors.learn_alpha:
                        chain.draw_alpha(*self.alpha_prior)
                    if (since_turn := since_turn + sweeps) >= sweeps_per_turn:
                        since_turn -= sweeps_per_turn
                        yield
                if draw >= 0:
                    for name, value in self._read(chain).items():
                        stored[name][index, draw] = value

        chains = [run_chain(*pair) for pair in enumerate(spawn(request.rng, request.chains))]
        turns = (warm_up + kept * spacing) // sweeps_per_turn + 1
        request.in_rounds(lambda chain, *_: next(chain, None), chains, turns, 1)
        thinned = (
            f"To bound memory, the chains were thinned to {kept:,} of {request.draws:,} draws, so "
            "more draws lengthen them but keep no more.",
        )
        lp = stored.pop("lp")
        return Draws(stored, {"lp": lp}, self.notes + thinned * (kept < request.draws))

    def _pace(self) -> tuple[int, int, int]:
        """The sweeps in a draw, between draws of alpha, and in a turn."""
        n_tokens, n_topics = int(self.matrix.sum()), len(self.priors.alpha)
        if self.deep:
            visits = trajectory_steps(self.matrix, n_topics) * self.matrix.nnz * n_topics // 4
            return self.sweeps_per_draw or 1, 1, max(1, TOKENS_PER_TURN // (visits + 50_000))
        step = self.sweeps_per_draw or int(np.clip(TOKENS_PER_DRAW // n_tokens, *SWEEPS_PER_DRAW))
        stride = sweeps_per_turn = max(1, TOKENS_PER_TURN // (n_tokens + 5000))
        if self.priors.learn_alpha:
            stride = min(stride, max(SWEEPS_PER_ALPHA, LEAST_TOKENS_PER_ALPHA // n_tokens))
        return step, stride, sweeps_per_turn

    def _draws_to_keep(self, request: Request) -> int:
        size = 8 * request.chains * len(self.priors.alpha) * sum(self.matrix.shape)
        kept = min(request.draws, max(MOST_BYTES // size, LEAST_DRAWS_KEPT))
        if kept * size > MOST_BYTES_FOR_LEAST_DRAWS:
            raise ValueError(
                f"Even {kept} draws per chain of these topics and proportions would take "
                f"{kept * size / 1e9:.1f} GB. Use fewer words, topics or chains, or counts.fit_lda."
            )
        return kept

    def _start(
        self, tokens: Tokens | None, warm_up: int, rng: np.random.Generator
    ) -> Chain | HamiltonianChain:
        """Each chain has its own point fit, so that rival modes show, but seldom a poor one."""
        settings = Settings(n_starts=STARTS_PER_CHAIN, max_iter=100)
        found = estimate_topics(self.matrix, self.priors, rng, settings)
        alpha, eta = found.priors.alpha, self.priors.eta
        start = dirichlet_mean(found.document_topic, alpha), dirichlet_mean(found.word_topic.T, eta)
        if tokens is None:
            prior = self.alpha_prior if self.priors.learn_alpha else None
            return HamiltonianChain(
                self.matrix, *start, alpha, rng, eta=eta, alpha_prior=prior, warm_up=warm_up
            )
        return Chain(tokens, *start, alpha, rng, eta=eta)

    def _read(self, chain: CollapsedState) -> dict[str, Array | float]:
        values: dict[str, Array | float] = {
            "topics": dirichlet_draws(chain.topic_concentrations(), chain.rng),
            "proportions": dirichlet_draws(chain.concentrations(), chain.rng),
            "lp": chain.log_probability(),
        }
        return values | {"alpha": chain.alpha[0]} if self.priors.learn_alpha else values


def _pieces(total: int, size: int) -> Iterator[int]:
    return (min(size, total - start) for start in range(0, total, size))
