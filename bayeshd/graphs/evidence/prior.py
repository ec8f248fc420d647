"""The colored G-Wishart prior, and the marginal likelihoods that it gives."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.special import digamma, gammaln, polygamma

from bayeshd.display.numbers import format_list
from bayeshd.graphs.evidence.annealing import log_integral
from bayeshd.graphs.evidence.closed_forms import closed_form
from bayeshd.graphs.evidence.integrals import Coordinates, Integrand, tolerance_for
from bayeshd.graphs.fitting.families import Rcon
from bayeshd.graphs.fitting.likelihood import Objective
from bayeshd.graphs.fitting.moments import Moments, per_variable, residual_variances
from bayeshd.graphs.structure.graph import ColoredGraph
from bayeshd.graphs.structure.partitions import Array, Labels, class_averages

DELTA = 3.0
MOST_PROPOSAL_CELLS = 2**25


@dataclass(frozen=True)
class GWishart:
    """The density det(K)^((δ-2)/2) exp(-tr(K D)/2) on the colors, with D diagonal.

    Equal priors compare equal, which lets their constants cancel in a Bayes factor.
    """

    graph: ColoredGraph
    is_linear: bool
    delta: float
    variances: frozenset[tuple[str, float]]
    family: Rcon = field(compare=False)

    @classmethod
    def of(
        cls, moments: Moments, graph: ColoredGraph, family: Rcon, delta: float, prior_variance: Any
    ) -> Self:
        """By default D holds the residual variances, so that the data's units do not matter."""
        if not isinstance(delta, Real) or not 2 < float(delta) < math.inf:
            raise ValueError(f"delta must be a number above 2, not {delta!r}.")
        if prior_variance is None:
            diagonal = residual_variances(moments)
        else:
            diagonal = per_variable(prior_variance, moments.variables, "prior_variance")
            diagonal = diagonal[moments.columns]
        names, colors = np.array(list(graph._position)), family.pattern.vertex_colors
        if (bad := (diagonal < 0) | (np.bincount(colors, diagonal)[colors] <= 0)).any():
            raise ValueError(
                f"The prior needs a positive variance for {format_list(names[bad].tolist())}. "
                "Leave out constant variables, or pass a positive prior_variance."
            )
        variances = frozenset(zip(names.tolist(), diagonal.tolist(), strict=True))
        return cls(graph, family.is_linear, float(delta), variances, family)

    @cached_property
    def scale(self) -> Array:
        """The entries of D."""
        by_name, edges = dict(self.variances), np.zeros(len(self.family.pattern.ends))
        return np.r_[[by_name[name] for name in self.graph._position], edges]

    @cached_property
    def space(self) -> Coordinates:
        return Coordinates(self.family)

    @cached_property
    def _gammas(self) -> tuple[Array, Array]:
        """Shapes and rates. The density is Π Gamma(k_v) times det(C)^((δ-2)/2), C = K scaled."""
        pattern = self.family.pattern
        count = pattern.n_vertex_colors
        shapes = (pattern.sizes[:count] * (self.delta - 2) + self.space.shares.sum(axis=0)) / 2
        return shapes, pattern.sums(self.scale)[:count] / 2

    def exact_constant(self) -> float | None:
        return closed_form(self.family.pattern, self.delta, self.scale)

    def log_constant(self, rng: np.random.Generator) -> tuple[float, float]:
        """log I(δ, D) and its Monte Carlo error."""
        exact = self.exact_constant()
        return self.annealed_constant(rng) if exact is None else (exact, 0.0)

    def annealed_constant(self, rng: np.random.Generator) -> tuple[float, float]:
        """Unless the model is an irregular RCON, C is free of the diagonal, which drops out."""
        pattern, space, (shapes, rates) = self.family.pattern, self.space, self._gammas
        power, count = (self.delta - 2) / 2, pattern.n_vertex_colors
        gamma_constant = float(np.sum(gammaln(shapes) - shapes * np.log(rates)))
        centre = np.r_[(digamma(shapes) - np.log(rates)) / 2, np.zeros(pattern.n_colors - count)]
        unit = space.split(np.r_[centre[:count], np.ones(pattern.n_colors - count)][None])[1][0]
        spreads = 1 / np.sqrt(2 * power * pattern.sums(unit**2) + 3 * pattern.averages(unit**2))
        spreads[:count] = np.sqrt(polygamma(1, shapes)) / 2
        first = 0 if self.is_linear and not pattern.is_edge_regular else count
        if first == pattern.n_colors:
            return gamma_constant, 0.0

        def log_density(moving: Array) -> Array:
            if first:
                standard = np.ones((len(moving), len(pattern.rows)))
                standard[:, pattern.p :] = moving.take(pattern.edge_colors, axis=1)
                return gamma_constant + power * space.log_determinants(standard)
            logs = 2 * moving[:, :count]
            gammas = logs @ shapes - np.exp(logs) @ rates + count * math.log(2)
            return gammas + power * space.log_determinants(space.split(moving)[1])

        root, aim = np.diag(spreads[first:]), tolerance_for(pattern.n_colors)
        return log_integral(log_density, centre[first:], root, rng, tolerance=aim, cost=space.cost)

    def draw(self, rng: np.random.Generator) -> Array:
        """One exact draw, a value per color, by rejection: |c| < 1 and det(C) is at most 1."""
        pattern, (shapes, rates), count = self.family.pattern, self._gammas, 16
        while count * len(pattern.rows) < MOST_PROPOSAL_CELLS:
            x = rng.uniform(-1, 1, (count, pattern.n_colors))
            x[:, : len(shapes)] = np.log(rng.gamma(shapes, 1 / rates, (count, len(shapes)))) / 2
            heights = (self.delta - 2) / 2 * self.space.log_determinants(self.space.split(x)[1])
            if (accepted := -rng.standard_exponential(count) < heights).any():
                return self.space.by_color(x[accepted][0])
            count *= 2
        raise ValueError(
            f"Exact prior draws are out of reach for a graph with {pattern.n_colors} colors like "
            "this one. Check the prior on a smaller graph; the posterior is not affected."
        )

    def posterior(
        self, moments: Moments, blocks: Labels, centre: Array, prior_scale: float
    ) -> tuple[Integrand, float]:
        """The prior's kernel times the likelihood with the mean integrated out, and a log factor.

        Given K, the mean is N(centre, prior_scale² K⁻¹) confined to the partition's space.
        """
        n, pattern = moments.n, self.family.pattern
        weight, kept = self.delta + n - 2, 1 / (1 + n * prior_scale**2)
        gap = moments.mean - centre
        scatter = self.scale + n * (pattern.entries(moments.covariance) + kept * pattern.outer(gap))
        gaps = gap * math.sqrt((1 - kept) * n / weight)
        objective = Objective.of(self.family, scatter[None] / weight, gaps[None], blocks)
        factor = (blocks.max() + 1) / 2 * math.log(kept) - n * pattern.p / 2 * math.log(2 * math.pi)
        return Integrand(objective, weight, list(self.graph._position)), float(factor)

    def best_mean(self, moments: Moments, blocks: Labels) -> Array:
        """The mean that fits best under the partition, which the prior on K makes sure exists."""
        scatter = self.family.pattern.entries(moments.covariance) + self.scale / moments.n
        objective = Objective.of(self.family, scatter[None], moments.mean[None], blocks)
        if objective.blocks is None:
            return class_averages(moments.mean[None], blocks)[0]
        mode = Integrand(objective, moments.n, list(self.graph._position)).modes[:1]
        return class_averages(
            moments.mean - objective.residuals(self.family.entries(mode)), blocks
        )[0]

    def contrasts(self, moments: Moments) -> tuple[Integrand, float]:
        """As `posterior`, for the n - 1 contrasts of the rows, which are free of the means."""
        n, pattern = moments.n, self.family.pattern
        weight = self.delta + n - 3
        scatter = (self.scale + n * pattern.entries(moments.covariance)) / weight
        objective = Objective(self.family, scatter[None], np.zeros((1, pattern.p)))
        factor = -(n - 1) * pattern.p / 2 * math.log(2 * math.pi)
        return Integrand(objective, weight, list(self.graph._position)), factor

    def describe(self, prior_variance: Any) -> str:
        source = "the residual variances" if prior_variance is None else "the given variances"
        return f"colored G-Wishart with delta = {self.delta:g} and D diagonal, holding {source}"
