"""A linear predictor for the topics' prevalence, and its step in the Gibbs sampler.

Given the tokens' topics, each document's counts by topic are Dirichlet-multinomial.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeshd.core.gram import Array
from bayeshd.models._dirichlet.rows import log_rising
from bayeshd.models._kernels import compiled
from bayeshd.models._predictor import Predictor, Tensor

LEAPFROG_STEPS = 8
TARGET_ACCEPTANCE = 0.8
SCALE_STEPS = 3


@dataclass(frozen=True, eq=False)
class Prevalence:
    """The predictor and its priors."""

    predictor: Predictor
    scale: float
    subject_scale: float

    @property
    def has_effects(self) -> bool:
        return bool(self.predictor.used) or self.predictor.subjects is not None

    def add(self, model: pm.Model, alpha: Tensor) -> Tensor:
        """Each document's Dirichlet parameters, whose sum is that of `alpha`."""
        if not self.has_effects:
            return alpha
        predictor, own, logs = self.predictor, self.predictor.own, pt.log(alpha)
        if predictor.used:
            model.add_coord("covariate", own.names[1:])
            dims = ("covariate", "topic")
            effects = pm.Normal("prevalence_effect", 0, self.scale, dims=dims)
            slopes = (own.prior_root / own.scales[:, None])[1:, 1:] @ effects
            centred = slopes - slopes.mean(axis=1, keepdims=True)
            design = predictor.design(model, "document")[:, predictor.used] - own.centres[1:]
            logs += design @ pm.Deterministic("prevalence", centred, dims=dims)
        if predictor.subjects is not None:
            sd = pm.HalfNormal("subject_scale", self.subject_scale)
            none = np.zeros((len(predictor.labels), len(model.coords["topic"])))
            effects, index = predictor.subject_effects(model, ("document", "topic"), sd, none, none)
            logs += effects[index]
        return alpha.sum() * pt.special.softmax(logs, axis=1)


class Regression:
    """One chain's log alpha, effects and subjects' effects, as the rows of one matrix."""

    def __init__(
        self,
        prevalence: Prevalence,
        alpha: Array,
        alpha_prior: tuple[float, float] | None,
        rng: np.random.Generator,
    ) -> None:
        predictor, self._rng = prevalence.predictor, rng
        self._prevalence, self._alpha_prior = prevalence, alpha_prior
        self._design = predictor.own.matrix @ predictor.own.prior_root
        self._width, self._sd = self._design.shape[1], prevalence.subject_scale / 2
        self._subjects = np.empty(0, np.intp) if predictor.subjects is None else predictor.subjects
        self._state = np.zeros((self._width + len(predictor.labels), len(alpha)))
        self._state[0], self._step, self._information = np.log(alpha), 0.3, np.empty(0)

    def _alphas(self, state: Array) -> Array:
        logs = self._design @ state[: self._width]
        if len(self._subjects):
            logs += state[self._width :][self._subjects]
        shares = np.exp(logs - logs.max(axis=1, keepdims=True))
        return np.maximum(shares * np.exp(state[0]).sum() / shares.sum(axis=1)[:, None], 1e-12)

    def _gather(self, design: Array, cells: Array) -> Array:
        """Sums of the documents' cells for each row of the state."""
        sums = np.zeros(self._state.shape)
        sums[: self._width] = design.T @ cells
        if len(self._subjects):
            np.add.at(sums[self._width :], self._subjects, cells)
        return sums

    def _precisions(self) -> Array:
        effects, subjects = self._width - 1, len(self._state) - self._width
        values = [0.0, self._prevalence.scale**-2, self._sd**-2]
        return np.repeat(values, [1, effects, subjects])[:, None]

    def _density(self, state: Array, counts: Array, precisions: Array) -> tuple[Any, Array]:
        alphas, alpha = self._alphas(state), np.exp(state[0])
        value, cells, of_sum = _likelihood(alphas, counts)
        slopes = self._gather(self._design, cells) - precisions * state
        shape, rate = self._alpha_prior or (0, 0)
        slopes[0] += of_sum * alpha / alpha.sum() + shape - rate * alpha
        prior = np.sum(shape * state[0] - rate * alpha) - np.sum(precisions * state**2) / 2
        return value + prior, slopes

    def update(self, document_topic: np.ndarray, is_tuning: bool) -> Array:
        """Move everything given the counts, and return each document's alpha."""
        counts = document_topic.astype(float)
        if is_tuning or not self._information.size:
            # A cell tells about as much as the tables that it seats, and at most its alpha's worth.
            alphas = self._alphas(self._state)
            tables = np.minimum(alphas * np.log1p(counts / alphas), 1 + alphas)
            self._information = self._gather(self._design**2, tables)
            self._information[0] += (self._alpha_prior or (1,))[0]
        with np.errstate(all="ignore"):
            acceptance = self._move(counts)
            if len(self._subjects):
                self._move_scale(counts)
        if is_tuning:
            self._step *= math.exp(0.2 * (acceptance - TARGET_ACCEPTANCE))
        return self._alphas(self._state)

    def _move(self, counts: Array) -> float:
        """A Hamiltonian trajectory, and the probability with which its end was accepted."""
        rng, precisions = self._rng, self._precisions()
        steps = self._step * rng.uniform(0.6, 1.4) / np.sqrt(self._information + precisions)
        steps[0] *= self._alpha_prior is not None
        state, speed = self._state, np.asarray(rng.standard_normal(self._state.shape))
        value, slopes = self._density(state, counts, precisions)
        before = value - np.sum(speed**2) / 2
        for _ in range(LEAPFROG_STEPS):
            speed = speed + steps * slopes / 2
            state = state + steps * speed
            value, slopes = self._density(state, counts, precisions)
            speed = speed + steps * slopes / 2
        gain = value - np.sum(speed**2) / 2 - before
        acceptance = math.exp(min(gain, 0)) if math.isfinite(gain) else 0.0
        if rng.random() < acceptance:
            self._state = state
        return acceptance

    def _move_scale(self, counts: Array) -> None:
        """Metropolis steps with the effects held, and with the effects scaled alike.

        The first kind mixes where subjects have many tokens, and the second where they have few.
        """
        rng, size = self._rng, self._state[self._width :].size

        def prior(sd: float) -> float:
            return math.log(sd) - (sd / self._prevalence.subject_scale) ** 2 / 2

        value = _likelihood(self._alphas(self._state), counts)[0]
        for _ in range(SCALE_STEPS):
            squares = np.sum(self._state[self._width :] ** 2)
            sd = self._sd * math.exp(rng.normal() * 1.7 / math.sqrt(size))
            held = size * math.log(self._sd / sd) - squares * (sd**-2 - self._sd**-2) / 2
            if held + prior(sd) - prior(self._sd) > -rng.standard_exponential():
                self._sd = sd
            factor, state = math.exp(rng.normal() * rng.exponential(0.5)), self._state.copy()
            state[self._width :] *= factor
            reached = _likelihood(self._alphas(state), counts)[0]
            gain = reached - value + prior(self._sd * factor) - prior(self._sd)
            if gain > -rng.standard_exponential():
                self._state, self._sd, value = state, self._sd * factor, reached

    def read(self) -> dict[str, Any]:
        values: dict[str, Any] = {"alpha": np.exp(self._state[0])} if self._alpha_prior else {}
        if self._width > 1:
            values["prevalence_effect"] = self._state[1 : self._width]
        if len(self._subjects):
            values |= {"subject_scale": self._sd, "subject_effect": self._state[self._width :]}
        return values


@compiled
def _likelihood(alphas: Array, counts: Array) -> tuple[float, Array, float]:
    """Its log, and the slopes in each cell's log share and in the log of the rows' common sum."""
    value, of_sum, cells = 0.0, 0.0, np.zeros(alphas.shape)
    for d in range(len(counts)):
        total, pull = alphas[d].sum(), 0.0
        for k in range(counts.shape[1]):
            term, cells[d, k] = log_rising(alphas[d, k], counts[d, k])
            value, pull = value + term, pull + cells[d, k]
        term, slope = log_rising(total, counts[d].sum())
        value, of_sum = value - term, of_sum + pull - slope
        for k in range(counts.shape[1]):
            cells[d, k] -= pull * alphas[d, k] / total
    return value, cells, of_sum
