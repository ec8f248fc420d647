"""Run collapsed Gibbs chains for `models.lda`, and keep as many draws as memory allows."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayeshd.core.parallel import parallel_map, tracked
from bayeshd.core.random import spawn
from bayeshd.counts._topics.corpus import Array, Priors
from bayeshd.counts._topics.estimation import Settings, estimate_topics
from bayeshd.counts._topics.gibbs import Chain, Tokens, dirichlet_draws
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

    def draw(self, request: Request) -> Draws:
        tokens, kept = Tokens(self.matrix), self._draws_to_keep(request)
        n_tokens, (n_documents, n_words) = len(tokens.words), tokens.shape
        step = self.sweeps_per_draw or int(np.clip(TOKENS_PER_DRAW // n_tokens, *SWEEPS_PER_DRAW))
        warm_up = step * (WARM_UP_STEPS if request.tune is None else request.tune)
        spacing = step * request.draws // kept
        n_topics = len(self.priors.alpha)
        shapes = {"topics": (n_topics, n_words), "proportions": (n_documents, n_topics), "lp": ()}
        if self.priors.learn_alpha:
            shapes["alpha"] = (n_topics,)
        stored = {name: np.empty((request.chains, kept, *shape)) for name, shape in shapes.items()}
        stride = sweeps_per_turn = max(1, TOKENS_PER_TURN // (n_tokens + 5000))
        if self.priors.learn_alpha:
            stride = min(stride, max(SWEEPS_PER_ALPHA, LEAST_TOKENS_PER_ALPHA // n_tokens))

        def run_chain(index: int, rng: np.random.Generator) -> Iterator[None]:
            chain = self._start(tokens, rng)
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
        turns = range((warm_up + kept * spacing) // sweeps_per_turn + 1)
        for _ in tracked(turns, "Sampling", request.progressbar):
            parallel_map(
                lambda chain: next(chain, None), chains, n_jobs=request.n_jobs, shared_memory=True
            )
        lp = stored.pop("lp")
        return Draws(stored, {"lp": lp}, self.notes + self._sampling_notes(kept, request.draws))

    def _sampling_notes(self, kept: int, draws: int) -> tuple[str, ...]:
        notes = []
        if kept < draws:
            notes.append(
                f"To bound memory, the chains were thinned to {kept:,} of {draws:,} draws, so more "
                "draws lengthen them but keep no more."
            )
        if (depth := self.matrix.sum() / self.matrix.nnz) > DEEP_CELL:
            notes.append(
                f"A non-zero cell holds {depth:,.0f} tokens on average, and the sampler moves one "
                "at a time. If it has not converged, raise sweeps_per_draw= or subsample each "
                "document's tokens."
            )
        return tuple(notes)

    def _draws_to_keep(self, request: Request) -> int:
        size = 8 * request.chains * len(self.priors.alpha) * sum(self.matrix.shape)
        kept = min(request.draws, max(MOST_BYTES // size, LEAST_DRAWS_KEPT))
        if kept * size > MOST_BYTES_FOR_LEAST_DRAWS:
            raise ValueError(
                f"Even {kept} draws per chain of these topics and proportions would take "
                f"{kept * size / 1e9:.1f} GB. Use fewer words, topics or chains, or counts.fit_lda."
            )
        return kept

    def _start(self, tokens: Tokens, rng: np.random.Generator) -> Chain:
        """Each chain starts from its own point fit, so that separate modes can show."""
        found = estimate_topics(self.matrix, self.priors, rng, Settings(max_iter=100))
        alpha, eta = found.priors.alpha, self.priors.eta
        proportions = dirichlet_mean(found.document_topic, alpha)
        topics = dirichlet_mean(found.word_topic.T, eta)
        return Chain(tokens, proportions, topics, alpha, rng, eta=eta)

    def _read(self, chain: Chain) -> dict[str, Array | float]:
        by_topic = np.add(chain.word_topic.T, self.priors.eta, dtype=np.float64, order="C")
        values: dict[str, Array | float] = {
            "topics": dirichlet_draws(by_topic, chain.rng),
            "proportions": dirichlet_draws(chain.concentrations(), chain.rng),
            "lp": chain.log_probability(),
        }
        return values | {"alpha": chain.alpha[0]} if self.priors.learn_alpha else values


def _pieces(total: int, size: int) -> Iterator[int]:
    return (min(size, total - start) for start in range(0, total, size))
