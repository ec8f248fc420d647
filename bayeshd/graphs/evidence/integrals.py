"""Integrals of the likelihood's form over a model's precision matrices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import solve_triangular

from bayeshd.graphs.evidence.annealing import LogDensity, log_integral
from bayeshd.graphs.evidence.closed_forms import closed_form
from bayeshd.graphs.fitting.families import Rcon
from bayeshd.graphs.fitting.likelihood import Objective
from bayeshd.graphs.fitting.maxima import find_maxima
from bayeshd.graphs.structure.partitions import Array

if TYPE_CHECKING:
    from bayeshd.graphs.evidence.determinants import LogDeterminants

# The standard error to aim for, by the number of colors. The work grows with their cube or faster.
TOLERANCES = {15: 0.0125, 25: 0.05, 100: 0.075, 250: 0.15}
LOOSEST = 0.25


@dataclass(frozen=True)
class Coordinates:
    """x = (log √k_v per vertex color, c_u per edge color), in which posteriors are nearly normal.

    In RCOR, c is minus the partial correlation. In RCON, k_u = c_u g_u, where g_u is the geometric
    mean of √(k_ii k_jj) over the class. The measure Π dk_v Π g_u dc_u is Lebesgue's for RCON and
    defines the prior for RCOR.
    """

    family: Rcon

    @cached_property
    def shares(self) -> Array:
        """The matrix that turns the vertex coordinates into log g_u for every color."""
        pattern = self.family.pattern
        shares = np.zeros((pattern.n_colors, pattern.n_vertex_colors))
        for ends in (pattern.rows, pattern.columns):
            np.add.at(shares, (pattern.colors, pattern.vertex_colors[ends]), 1)
        return shares / pattern.sizes[:, None]

    @cached_property
    def log_determinants(self) -> "LogDeterminants":
        from bayeshd.graphs.evidence.determinants import LogDeterminants

        return LogDeterminants(self.family.pattern)

    @property
    def cost(self) -> float:
        """About how many multiplications one evaluation of a density takes."""
        pattern = self.family.pattern
        return self.log_determinants.operations + 20 * len(pattern.rows) + pattern.n_colors**2 / 10

    def split(self, x: Array) -> tuple[Array, Array]:
        """The logs of the vertex scales, and the entries of K scaled to a unit diagonal."""
        pattern = self.family.pattern
        logs, standard = x[:, : pattern.n_vertex_colors], x.take(pattern.colors, axis=1)
        by_vertex = logs.take(pattern.vertex_colors, axis=1)
        if self.family.is_linear and not pattern.is_edge_regular:
            own = by_vertex[:, pattern.rows] + by_vertex[:, pattern.columns]
            standard *= np.exp((logs @ self.shares.T)[:, pattern.colors] - own)
        standard[:, : pattern.p] = 1
        return by_vertex, standard

    def by_color(self, x: Array) -> Array:
        """k_v for each vertex color and c_u g_u for each edge color."""
        count = self.family.pattern.n_vertex_colors
        return np.exp(self.shares @ x[:count]) * np.r_[np.ones(count), x[count:]]

    def log_measure(self, x: Array) -> Array:
        count = self.family.pattern.n_vertex_colors
        return count * math.log(2) + x[:, :count] @ self.shares.sum(axis=0)

    def of(self, theta: Array) -> tuple[Array, Array]:
        """The coordinates of a family's parameters, and the derivative of the latter in them."""
        if not self.family.is_linear:
            return theta, np.eye(len(theta))
        count, x = self.family.pattern.n_vertex_colors, self.of_linear(theta[None])[0]
        jacobian = np.diag(np.exp(self.shares @ x[:count]))
        jacobian[:, :count] = theta[:, None] * self.shares
        return x, jacobian

    def of_linear(self, theta: Array) -> Array:
        count = self.family.pattern.n_vertex_colors
        logs = np.log(theta[:, :count]) / 2
        return np.hstack([logs, theta[:, count:] * np.exp(-logs @ self.shares[count:].T)])


@dataclass(frozen=True)
class _Chart:
    """A density in some coordinates, with its modes and lower factors of the information there."""

    log_density: LogDensity
    centres: Array
    factors: Array

    def root(self, mode: int) -> Array:
        return solve_triangular(self.factors[mode], np.eye(self.centres.shape[1]), lower=True).T

    def misfit(self) -> float:
        """How far the density is from normal: the spread of its log ratio, ignoring extremes."""
        z = np.random.default_rng(0).standard_normal((64, self.centres.shape[1]))
        with np.errstate(all="ignore"):
            logs = self.log_density(self.centres[0] + z @ self.root(0).T) + np.vecdot(z, z) / 2
        logs = np.sort(np.where(np.isfinite(logs), logs, -np.inf))
        return float(logs[-7] - logs[6]) if np.isfinite(logs[6]) else math.inf

    def around(self, mode: int) -> LogDensity:
        def confined(x: Array) -> Array:
            gaps = (x - self.centres[:, None]) @ self.factors
            return np.where(
                np.vecdot(gaps, gaps).argmin(axis=0) == mode, self.log_density(x), -np.inf
            )

        return confined if len(self.centres) > 1 else self.log_density


@dataclass(frozen=True)
class Integrand:
    """exp(-`weight` f(K) / 2), where f is the objective of one sample."""

    objective: Objective
    weight: float
    names: list[str]

    @cached_property
    def modes(self) -> Array:
        """The local maxima, the highest first."""
        return find_maxima(self.objective, None, self.names).theta

    def information(self, theta: Array) -> Array:
        covariances = self.objective.at(theta[None]).covariances
        return self.weight / 2 * self.objective.family.information(theta[None], covariances)[0]

    def exact(self) -> float | None:
        """The log integral, if it has a closed form."""
        if self.objective.blocks is not None:
            return None
        pattern, scatter = self.objective.family.pattern, self.objective.scatter[0]
        return closed_form(pattern, self.weight + 2, self.weight * scatter)

    def log_integral(self, rng: np.random.Generator, slack: float = 1) -> tuple[float, float]:
        """The log integral and its Monte Carlo error."""
        exact = self.exact()
        return self.annealed(rng, slack) if exact is None else (exact, 0.0)

    def annealed(self, rng: np.random.Generator, slack: float = 1) -> tuple[float, float]:
        """Each mode gets the points that are nearest to it, and an estimate of its own."""
        space, size = Coordinates(self.objective.family), self.modes.shape[1]
        cost, aim = space.cost, min(LOOSEST, slack * tolerance_for(size))
        if (blocks := self.objective.blocks) is not None:
            cost += 3000 + (count := int(blocks.max()) + 1) ** 2 * (5 + count / 30)
        chart = min(self._charts(space), key=_Chart.misfit)
        parts = [
            log_integral(
                chart.around(mode), centre, chart.root(mode), rng, tolerance=aim, cost=cost
            )
            for mode, centre in enumerate(chart.centres)
        ]
        logs, errors = np.transpose(parts)
        total = np.logaddexp.reduce(logs)
        return float(total), float(np.linalg.norm(np.exp(logs - total) * errors))

    def _charts(self, space: Coordinates) -> Iterator["_Chart"]:
        """Logs remove the skewness of small samples, but bend the ridge of strong correlations."""
        factors = np.linalg.cholesky([self.information(theta) for theta in self.modes])
        centres, jacobians = map(np.array, zip(*map(space.of, self.modes), strict=True))
        bent = np.linalg.qr(factors.mT @ jacobians, mode="r").mT
        bent *= np.sign(bent.diagonal(axis1=1, axis2=2))[:, None]
        yield _Chart(lambda x: space.log_measure(x) + self._log_density(space, x), centres, bent)
        if space.family.is_linear:
            yield _Chart(
                lambda t: self._log_density(space, space.of_linear(t)), self.modes, factors
            )

    def _log_density(self, space: Coordinates, x: Array) -> Array:
        objective, pattern = self.objective, space.family.pattern
        logs, standard = space.split(x)
        entries = standard * pattern.outer(np.exp(logs))
        value = entries @ (pattern.weights * objective.scatter[0])
        if objective.blocks is not None:
            value += (entries * pattern.outer(objective.residuals(entries))) @ pattern.weights
        value -= space.log_determinants(standard) + 2 * logs.sum(axis=1)
        return -self.weight / 2 * value


def tolerance_for(size: int) -> float:
    return float(np.interp(size, list(TOLERANCES), list(TOLERANCES.values())))
