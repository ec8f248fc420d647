"""Annealed importance sampling, for densities that vanish outside a cone and need no gradient."""

import math
from collections.abc import Callable

import numpy as np

from bayeshd.graphs.structure.partitions import Array

type LogDensity = Callable[[Array], Array]

PARTICLES = 256
FIRST_STEPS = 12
LEAST_EFFICIENCY = 0.3
MOST_ERROR = 0.5
# The weights are skewed, so a run that misses the largest understates its own error.
CAUTION = 1.25
# In multiplications, of which about 1e9 take a second.
BUDGET = 1.2e11


def log_integral(
    log_density: LogDensity,
    centre: Array,
    root: Array,
    rng: np.random.Generator,
    *,
    tolerance: float,
    cost: float,
) -> tuple[float, float]:
    """The log integral and its standard error.

    Independent particles move from a normal law, first guessed as `centre` + `root` z, to the
    target. The path is lengthened until their weights are even, because only then does the spread
    of the weights measure the error. Particles are then added until the error is below `tolerance`
    or the budget, counted at `cost` an evaluation, is spent.
    """
    walk = _Walk(log_density, centre, root, rng)
    left = BUDGET / (cost * PARTICLES) - (pilot := 30 + 6 * len(centre))
    if left < 4 * pilot:
        raise _too_hard(len(centre))
    walk.fit_reference(pilot)
    steps, widest = FIRST_STEPS, min(16, 3e5 / cost)
    while _efficiency(logs := walk.anneal(steps, PARTICLES)) < LEAST_EFFICIENCY:
        left -= steps
        steps = int(steps * np.clip(1.3 * logs[np.isfinite(logs)].var(), 2, 10))
        if steps > left:
            raise _too_hard(len(centre))
    while (error := CAUTION * _error(logs)) > tolerance and left > 2 * steps:
        batches = int(
            min(widest, left / steps - 1, len(logs) * (error / tolerance) ** 2 / PARTICLES)
        )
        logs = np.append(logs, walk.anneal(steps, max(1, batches) * PARTICLES))
        left -= max(1, batches) * steps
    if not error <= MOST_ERROR:
        raise _too_hard(len(centre))
    return float(logs.max() + np.log(np.exp(logs - logs.max()).mean())), error


def _too_hard(size: int) -> ValueError:
    return ValueError(
        f"The integral over this model's {size:,} parameters did not converge within the limit of "
        "about two minutes' work, so no estimate is given. Join colors, use a decomposable graph, "
        "which has a closed form, or compare by BIC."
    )


def _efficiency(logs: Array) -> float:
    """Among the particles that started inside the support."""
    inside = logs[np.isfinite(logs)]
    return 1 / (1 + len(inside) * _error(inside) ** 2)


def _error(logs: Array) -> float:
    weights = np.exp(logs - logs.max())
    return float(weights.std(ddof=1) / weights.mean() / math.sqrt(len(weights)))


class _Walk:
    """Metropolis chains on N(z)^(1-β) f(z)^β, in coordinates z where the reference is standard.

    Three moves take turns. A Crank-Nicolson step suits a nearly normal target, a step in three
    coordinates suits one hemmed in by the cone's edge, and a change of radius moves the quantity
    that the weights depend on most.
    """

    def __init__(
        self, log_density: LogDensity, centre: Array, root: Array, rng: np.random.Generator
    ) -> None:
        self.log_density, self.centre, self.root, self.rng = log_density, centre, root, rng
        self.size = len(centre)
        self.lengths = np.array([0.5, 1.0, self.size**-0.5])
        self.schedule = np.empty((0, 3))

    def log_ratio(self, z: Array) -> Array:
        """log f less the log density of the reference, without the latter's constant."""
        with np.errstate(all="ignore"):
            logs = self.log_density(self.centre + z @ self.root.T)
        return np.where(np.isfinite(logs), logs, -np.inf) + np.vecdot(z, z) / 2

    def fit_reference(self, steps: int) -> None:
        """Match the target's moments, then narrow until most draws are inside the support."""
        self._narrow()
        z = self.rng.standard_normal((PARTICLES, self.size))
        z[np.isneginf(self.log_ratio(z))] *= 1e-6
        ratios, kept = self.log_ratio(z), []
        for step in range(steps):
            self.move(z, ratios, 1.0, step)
            if step > steps // 2 and step % (1 + steps // 40) == 0:
                kept.append(z.copy())
        draws = np.concatenate(kept)
        covariance = np.atleast_2d(np.cov(draws.T))
        trust = max(0.0, 1 - self.size / 25)
        covariance = trust * covariance + (1 - trust) * np.diag(covariance.diagonal())
        centre = self.centre + self.root @ draws.mean(axis=0)
        if np.isfinite(self.log_ratio(draws.mean(axis=0)[None])[0]):
            self.centre, self.root = centre, self.root @ np.linalg.cholesky(covariance)
        self._narrow()

    def _narrow(self) -> None:
        z = self.rng.standard_normal((PARTICLES, self.size))
        for _ in range(400):
            if np.isfinite(self.log_ratio(z)).mean() > 0.7:
                return
            self.root = 0.93 * self.root
        raise _too_hard(self.size)

    def anneal(self, steps: int, count: int) -> Array:
        """Log weights whose exponentials average to the integral."""
        z = self.rng.standard_normal((count, self.size))
        ratios = self.log_ratio(z)
        inside = np.isfinite(ratios)
        z, ratios = z[inside], ratios[inside]
        constant = np.linalg.slogdet(self.root)[1] + self.size / 2 * math.log(2 * math.pi)
        weights, logs = np.full(len(z), constant), np.full(count, -np.inf)
        # The density's zero at the edge and its tails both call for small steps at the ends.
        betas = np.sin(np.linspace(0, np.pi / 2, steps + 1)) ** 2
        # Tuning on the particles themselves biases the weights, so a path's first run fixes the
        # step lengths for all later ones.
        is_tuning = len(self.schedule) != steps
        if is_tuning:
            self.schedule = np.empty((steps, len(self.lengths)))
        for step in range(steps):
            weights += (betas[step + 1] - betas[step]) * ratios
            if is_tuning:
                self.schedule[step] = self.lengths
            self.lengths[:] = self.schedule[step]
            self.move(z, ratios, betas[step + 1], step)
        logs[inside] = weights
        return logs

    def move(self, z: Array, ratios: Array, beta: float, step: int) -> None:
        kind, count = (0, 1, 2, 1)[step % 4], len(z)
        length, log_odds = self.lengths[kind], np.zeros(count)
        if kind == 0:
            trial = math.sqrt(1 - length**2) * z + length * self.rng.standard_normal(z.shape)
        else:
            if kind == 1:
                trial, chosen = z.copy(), self.rng.permutation(self.size)[:3]
                trial[:, chosen] += length * self.rng.standard_normal((count, len(chosen)))
            else:
                stretch = length * self.rng.standard_normal(count)
                trial, log_odds = z * np.exp(stretch)[:, None], self.size * stretch
            log_odds += (np.vecdot(z, z) - np.vecdot(trial, trial)) / 2
        proposed = self.log_ratio(trial)
        accepted = -self.rng.standard_exponential(count) < log_odds + beta * (proposed - ratios)
        z[accepted], ratios[accepted] = trial[accepted], proposed[accepted]
        self.lengths[kind] = min(length * math.exp(accepted.mean() - 0.33), 4.0 if kind else 1.0)
