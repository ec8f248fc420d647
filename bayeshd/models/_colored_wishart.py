"""The colored G-Wishart distribution, and coordinates for it in which NUTS meets no wall."""

import math
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, _support_point
from pymc.distributions.transforms import Transform
from pymc.logprob.abstract import _logprob
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable
from scipy.linalg import null_space, solve_triangular

from bayeshd.graphs.evidence.prior import GWishart
from bayeshd.graphs.structure.partitions import Array
from bayeshd.graphs.structure.pattern import Pattern
from bayeshd.models._colored_normal import log_determinant


def matrix_of(pattern: Pattern, entries: Any, order: Any = slice(None)) -> Any:
    """The symmetric matrix with these entries, with its rows and columns in the given order."""
    places = pattern.matrices(np.arange(1.0, 1 + len(pattern.rows))[None])[0].astype(int)
    return pt.concatenate([pt.zeros(1), entries])[places[order][:, order]]


def entries_of(prior: GWishart, theta: Any) -> Any:
    """The entries of K. In RCOR, θ_u is the geometric mean of its class's entries."""
    pattern = prior.family.pattern
    if prior.is_linear:
        return theta[pattern.colors]
    logs = pt.log(theta[: pattern.n_vertex_colors]) / 2
    own = logs[pattern.vertex_colors[pattern.rows]] + logs[pattern.vertex_colors[pattern.columns]]
    return theta[pattern.colors] * pt.exp(own - (prior.space.shares @ logs)[pattern.colors])


class GWishartRV(RandomVariable):
    """Its one parameter is a point of the cone, which gives the shape and the starting value."""

    name = "colored_g_wishart"
    signature = "(m)->(m)"
    dtype = "floatX"
    _print_name = ("ColoredGWishart", "\\operatorname{ColoredGWishart}")
    __props__ = (*RandomVariable.__props__, "unnormalised")

    def __init__(self, unnormalised: GWishart, **options: Any) -> None:
        super().__init__(**options)
        self.unnormalised = unnormalised

    def __str__(self) -> str:
        return self.name

    def rng_fn(self, rng: np.random.Generator, start: Array, size: Any) -> Array:
        shape = start.shape[:-1] if size is None else tuple(size)
        draws = [self.unnormalised.draw(rng) for _ in range(math.prod(shape))]
        return np.reshape(draws, (*shape, start.shape[-1]))


class ColoredGWishart(Continuous):
    """One value per color. The density lacks its constant, which `marginal_likelihood` supplies."""

    rv_type = GWishartRV

    @classmethod
    def dist(cls, prior: GWishart, start: Array, **options: Any) -> Any:
        return super().dist([prior, pt.as_tensor(start)], **options)

    @classmethod
    def rv_op(cls, prior: GWishart, start: Any, *, size: Any = None, rng: Any = None) -> Any:
        rng = pt.random.shared_rng(seed=None) if rng is None else rng
        return GWishartRV(prior)(start, size=size, rng=rng, return_next_rng=True)[1]


class Cone(Transform):
    """A bijection from all of space onto the model, which is the identity to first order at a mode.

    The first coordinates set scales. The others give a direction Δ from the mode's matrix M = L L'.
    That ray leaves the cone at 1/g, where -g is the least eigenvalue of L⁻¹ Δ L⁻ᵀ, so the step is
    shortened by tanh(g)/g.
    """

    name = "cone"
    ndim_supp = 1
    keeps_support = True

    def __init__(self, prior: GWishart, mode: Array, information: Array) -> None:
        self.prior, self.mode, pattern = prior, mode, prior.family.pattern
        factor = np.linalg.cholesky(information)
        self.inverse, self.log_volume = factor.T, -np.log(factor.diagonal()).sum()
        self.root = solve_triangular(factor, np.eye(len(mode)), lower=True).T
        if prior.is_linear:
            along = self.inverse @ mode
            self.n_scales, self.unit = 1, 1 / np.linalg.norm(along)
            turn = np.column_stack([along * self.unit, null_space(along[None])])
            self.root, self.inverse = self.root @ turn, turn.T @ self.inverse
            centre, self.directions = mode[None, pattern.colors], self.root[:, 1:]
        else:
            self.n_scales = pattern.n_vertex_colors
            centre = prior.space.split(mode[None])[1]
            self.directions = self.root[:, self.n_scales :].copy()
            self.directions[: self.n_scales] = 0
        self.whitener = np.linalg.inv(np.linalg.cholesky(pattern.matrices(centre)[0]))

    def _reach(self, shape: Any) -> Any:
        """g. Symmetry ties eigenvalues, and only the gradient of eigvalsh survives that."""
        pattern = self.prior.family.pattern
        if not self.directions.size:
            return pt.constant(1e-8, dtype="float64")
        step = matrix_of(pattern, (self.directions @ shape)[pattern.colors])
        return pt.maximum(-pt.linalg.eigvalsh(self.whitener @ step @ self.whitener.T)[0], 1e-8)

    def _unfold(self, z: Any) -> tuple[Any, Any]:
        """θ and the log Jacobian."""
        scales, shape = z[: self.n_scales], z[self.n_scales :]
        reach = self._reach(shape)
        shrink = pt.tanh(reach) / reach
        log_jacobian = self.log_volume + (self.directions.shape[1] - 1) * pt.log(shrink)
        log_jacobian += 2 * (math.log(2) - reach - pt.softplus(-2 * reach))
        if self.prior.is_linear:
            log_scale = self.unit * scales[0]
            theta = pt.exp(log_scale) * (self.mode + self.directions @ (shrink * shape))
            return theta, log_jacobian + len(self.mode) * log_scale
        x = self.mode + self.root @ pt.concatenate([scales, shrink * shape])
        logs = self.prior.space.shares @ x[: self.n_scales]
        theta = pt.exp(logs) * pt.concatenate([pt.ones(self.n_scales), x[self.n_scales :]])
        return theta, log_jacobian + logs.sum() + self.n_scales * math.log(2)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self._unfold(value)[0]

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return self._unfold(value)[1]

    def forward(self, value: Any, *inputs: Any) -> Any:
        if self.prior.is_linear:
            whitened = self.inverse @ value
            size = self.unit * whitened[:1]
            scales, shape = pt.log(size) / self.unit, whitened[1:] / size[0]
        else:
            logs = pt.log(value[: self.n_scales]) / 2
            ratios = value * pt.exp(-self.prior.space.shares @ logs)
            whitened = self.inverse @ (pt.concatenate([logs, ratios[self.n_scales :]]) - self.mode)
            scales, shape = whitened[: self.n_scales], whitened[self.n_scales :]
        reach = self._reach(shape)
        return pt.concatenate([scales, shape * pt.arctanh(reach) / reach])


class Whitened(Transform):
    """x = centre + root z, so that NUTS sees unit scales whatever the data's units."""

    name = "whitened"
    ndim_supp = 1
    keeps_support = True

    def __init__(self, centre: Array, precision: Array) -> None:
        self.centre, self.inverse = centre, np.linalg.cholesky(precision).T
        self.root = solve_triangular(self.inverse, np.eye(len(centre)))

    def forward(self, value: Any, *inputs: Any) -> Any:
        return self.inverse @ (value - self.centre)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.centre + self.root @ value

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.constant(np.log(self.root.diagonal()).sum(), dtype="float64")


@numba_core_rv_funcify.register(GWishartRV)
def _compiled_draw(op: GWishartRV, node: Any) -> tuple[Any, None]:
    """The rejection sampler is already vectorised. PyTensor's own way back to Python would warn."""

    def draw(seed: np.int64) -> Array:
        return op.unnormalised.draw(np.random.default_rng(seed))

    @numba.njit
    def random(rng: np.random.Generator, start: Array) -> Array:
        seed = rng.integers(0, 2**62)
        with numba.objmode(theta="float64[:]"):
            theta = draw(seed)
        return theta

    return random, None


@_support_point.register(GWishartRV)
def _start(op: GWishartRV, rv: Any, rng: Any, size: Any, start: Any) -> Any:
    return start


@_logprob.register(GWishartRV)
def _log_kernel(op: GWishartRV, values: list[Any], *inputs: Any, **options: Any) -> Any:
    prior = op.unnormalised
    entries = entries_of(prior, values[0])
    log_det = log_determinant(matrix_of(prior.family.pattern, entries))
    value = ((prior.delta - 2) * log_det - entries @ prior.scale) / 2
    return pt.switch(pt.isnan(value), -np.inf, value)
