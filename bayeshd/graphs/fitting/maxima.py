"""Find the maxima of one sample's likelihood, or say why there are none."""

import numpy as np

from bayeshd.core.resampling import batch_size_for
from bayeshd.covariance.linalg import cholesky
from bayeshd.display.numbers import format_list
from bayeshd.graphs.fitting.families import Rcon
from bayeshd.graphs.fitting.likelihood import Objective
from bayeshd.graphs.fitting.linalg import invert
from bayeshd.graphs.fitting.newton import MAX_ITER, TOLERANCE, Solution, inflation, minimise
from bayeshd.graphs.structure.partitions import (
    Array,
    Labels,
    class_averages,
    is_finer,
    renumber,
    sum_by,
)

JOINT_STARTS = 10
RCOR_STARTS = 2
MOST_FOR_INVERSE_START = 64


class NoEstimateError(ValueError):
    """The likelihood has no maximum."""


def find_maxima(
    objective: Objective,
    covariance: Array | None,
    names: list[str],
    *,
    guess: Array | None = None,
    n_starts: int | None = None,
    max_iter: int = MAX_ITER,
    tol: float = TOLERANCE,
) -> Solution:
    """The distinct local maxima that the starts reach, the highest first.

    `guess` is a precision matrix of the model to start from, if it is positive definite.
    """
    _check_variation(objective, names)
    if guess is not None and cholesky(guess) is not None:
        starts = objective.family.parameters(objective.family.pattern.entries(guess[None]))
    else:
        starts = _first_start(objective, covariance)
    n_starts = n_starts or (RCOR_STARTS if objective.blocks is None else JOINT_STARTS)
    if n_starts > 1 and (objective.blocks is not None or not objective.family.is_linear):
        starts = np.concatenate([starts, _other_starts(objective, starts, n_starts - 1)])
    found = _minimise_from(objective, starts, max_iter, tol)
    if len(starts) > 1:
        found = _distinct(objective.family, found)
    if found.value[0] == -np.inf:
        raise NoEstimateError(_diagnosis(objective, found.theta[:1], names))
    return found


def diagonal_start(family: Rcon, scatter: Array) -> Array:
    """The fit without edges."""
    pattern, entries = family.pattern, np.zeros(scatter.shape)
    entries[:, : pattern.p] = 1 / class_averages(scatter[:, : pattern.p], pattern.vertex_colors)
    return family.parameters(entries)


def _first_start(objective: Objective, covariance: Array | None) -> Array:
    """The inverse covariance averaged over colors if that is near the maximum, else no edges."""
    family, pattern = objective.family, objective.family.pattern
    if objective.blocks is not None:
        return diagonal_start(family, objective.scatter + pattern.outer(objective.gaps))
    if covariance is not None and pattern.p <= MOST_FOR_INVERSE_START:
        inverse, log_determinant = invert(covariance + objective.gaps * objective.gaps.T[None])
        if (inverse[0].diagonal() * covariance.diagonal()).max() < 1e3 and log_determinant < np.inf:
            start = family.parameters(pattern.entries(inverse))
            entries = family.entries(start)
            trace = (entries * objective.scatter) @ pattern.weights
            if trace < 1.5 * pattern.p and invert(pattern.matrices(entries))[1] < np.inf:
                return start
    return diagonal_start(family, objective.scatter)


def _other_starts(objective: Objective, first: Array, count: int) -> Array:
    rng = np.random.default_rng(0)
    family, pattern, blocks = objective.family, objective.family.pattern, objective.blocks
    if blocks is None:
        # Correlations this small leave C diagonally dominant.
        starts = np.repeat(diagonal_start(family, objective.scatter), count, axis=0)
        reach = 0.5 / np.bincount(pattern.ends.ravel()).max()
        edges = starts[:, pattern.n_vertex_colors :]
        edges[:] = reach * rng.choice([-1.0, 1.0], edges.shape)
        return starts
    # Rival maxima fit different members of a class closely, as in the Behrens-Fisher problem. So
    # each start is the best K for a mean that leans towards random members.
    size = int(blocks.max()) + 1
    weights = rng.exponential(size=(count, pattern.p)) ** 8
    centres = sum_by(blocks, weights * objective.gaps, size) / sum_by(blocks, weights, size)
    residuals = objective.gaps - centres[:, blocks]
    residuals[0] = 0
    scatter = objective.scatter + pattern.outer(residuals)
    with np.errstate(all="ignore"):
        rough = _minimise_from(
            Objective(family, scatter, residuals), diagonal_start(family, scatter), 25, 1e-2
        )
    return np.where(np.isfinite(rough.value)[:, None], rough.theta, first)


def _minimise_from(objective: Objective, starts: Array, max_iter: int, tol: float) -> Solution:
    if len(starts) == 1:
        return minimise(objective, starts, max_iter, tol)
    size, rows = batch_size_for(objective.family.pattern.cells), np.arange(len(starts))
    parts = [
        minimise(objective.take(batch % len(objective.scatter)), starts[batch], max_iter, tol)
        for batch in np.split(rows, rows[size::size])
    ]
    theta, value, converged, iterations = zip(*parts, strict=True)
    return Solution(np.vstack(theta), np.hstack(value), np.hstack(converged), max(iterations))


def _distinct(family: Rcon, found: Solution) -> Solution:
    order = np.argsort(found.value, kind="stable")
    entries, kept = family.entries(found.theta), [order[0]]
    units = family.pattern.outer(np.sqrt(np.abs(entries[:, : family.pattern.p])))
    for i in order[1:]:
        if found.converged[i] and (abs(entries[kept] - entries[i]) > 1e-3 * units[i]).any(1).all():
            kept.append(i)
    return Solution(found.theta[kept], found.value[kept], found.converged[kept], found.iterations)


def _check_variation(objective: Objective, names: list[str]) -> None:
    """Refuse a vertex class of constants that the mean can fit exactly."""
    pattern = objective.family.pattern
    totals = pattern.sums(objective.scatter[0])[: pattern.n_vertex_colors]
    for color in np.flatnonzero(totals == 0):
        members: Labels = np.flatnonzero(pattern.vertex_colors == color)
        levels = renumber(objective.gaps[0, members].tolist())
        if objective.blocks is None or is_finer(objective.blocks[members], levels):
            raise NoEstimateError(
                f"No maximum likelihood estimate exists, because there is no variation in "
                f"{format_list([repr(names[i]) for i in members])}. Leave out constant variables."
            )


def _diagnosis(objective: Objective, theta: Array, names: list[str]) -> str:
    with np.errstate(all="ignore"):
        inflated = np.nan_to_num(inflation(objective.at(theta))[0], nan=np.inf)
    involved = [repr(names[i]) for i in np.flatnonzero(inflated >= np.sqrt(inflated.max()))]
    far = " Means thousands of standard deviations from their restriction have the same effect."
    return (
        "No maximum likelihood estimate exists: the likelihood keeps growing as the model fits "
        f"a linear relation among {format_list(involved, 8)} exactly, or to within rounding. "
        "There are too few rows for this graph, or these variables are collinear. Add rows, drop "
        "edges among them, join colors, or use models.colored_gaussian, whose posterior exists."
        + far
        * bool(objective.gaps.any())
    )
