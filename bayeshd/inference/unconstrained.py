"""A PyMC model's log density on a flat unconstrained vector, and its draws in those terms."""

from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from numpy.typing import NDArray
from pymc.pytensorf import join_nonshared_inputs
from pytensor.graph.replace import clone_replace
from pytensor.graph.rewriting.utils import rewrite_graph

type Array = NDArray[np.float64]
type Values = Mapping[str, Array]


class Integrand(Protocol):
    """A log density at each row of a matrix: -inf where it is undefined, with a gradient of 0."""

    def log(self, rows: Array) -> Array: ...

    def with_gradient(self, rows: Array) -> tuple[Array, Array]: ...


def values_of(model: pm.Model, posterior: xr.Dataset) -> dict[str, Array]:
    """The draws of each free variable, chain after chain."""
    values = {}
    for rv in model.free_RVs:
        if rv.name not in posterior:
            raise ValueError(
                f"The posterior has no draws of the model's variable {rv.name!r}. Pass this "
                "model's own posterior, sampled without var_names=."
            )
        dims = [
            d for d in model.named_vars_to_dims.get(rv.name, ()) if d in posterior[rv.name].dims
        ]
        order = dims if len(dims) == rv.ndim else [...]
        draws = posterior[rv.name].transpose("chain", "draw", *order).values
        values[rv.name] = draws.astype(rv.dtype, copy=False).reshape(-1, *draws.shape[2:])
    return values


class Density:
    """The joint log density with Jacobians. `example` gives the variables' shapes.

    `evaluate` also gives the value of the variable named `watched`.
    """

    def __init__(
        self, model: pm.Model, example: Values, watched: str | None = None, **compiling: Any
    ) -> None:
        self._model, self._compiling = model, compiling
        self._forward = _compile_forward(model, compiling)
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        parts = self._points({name: draws[:1] for name, draws in example.items()})[0]
        stops = accumulate(np.size(part) for part in parts)
        self.places = {
            rv.name: np.arange(stop - np.size(part), stop).reshape(np.shape(part))
            for rv, part, stop in zip(model.free_RVs, parts, stops, strict=True)
        }
        outputs = [model.logp() + _one_turn(model)]
        outputs += model.replace_rvs_by_values([model[watched]]) if watched else []
        point = {value.name: part for value, part in zip(values, parts, strict=True)}
        self._outputs, self._flat = join_nonshared_inputs(point, outputs, values)

    def _points(self, values: Values) -> list[Any]:
        columns = [values[rv.name] for rv in self._model.free_RVs]
        try:
            with np.errstate(all="ignore"):
                return [self._forward(*point) for point in zip(*columns, strict=True)]
        except (TypeError, ValueError, AssertionError) as error:
            raise ValueError(f"The posterior's variables do not fit this model: {error}") from error

    def coordinates(self, values: Values) -> Array:
        """Draws by coordinates."""
        points = self._points(values)
        parts = [np.reshape(part, (len(points), -1)) for part in zip(*points, strict=True)]
        for rv, part in zip(self._model.free_RVs, parts, strict=True):
            if not np.isfinite(part).all():
                raise ValueError(
                    f"Some draws of {rv.name!r} lie on or beyond the edge of its support. Check "
                    "that the posterior is this model's, or sample that variable on an unbounded "
                    "scale."
                )
        return np.hstack(parts).astype(float, copy=False)

    def _compile(self, outputs: list[Any]) -> Any:
        function = pm.compile([self._flat], outputs, **self._compiling)
        function.trust_input = True
        return function

    @cached_property
    def _plain(self) -> Any:
        return self._compile(self._outputs)

    @cached_property
    def _sloped(self) -> Any:
        logp = rewrite_graph(self._outputs[0], include=("canonicalize", "stabilize"), clone=False)
        return self._compile([logp, pt.grad(logp, self._flat), *self._outputs[1:]])

    def evaluate(self, rows: Array, gradient: bool) -> tuple[Array, Array, list[Any]]:
        """The logs, the gradients if asked for, and each row's value of the watched variable."""
        function, rows = self._sloped if gradient else self._plain, rows.astype(self._flat.dtype)
        logs, watched = np.full(len(rows), -np.inf), [None] * len(rows)
        slopes = np.zeros(rows.shape if gradient else (len(rows), 0))
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(np.isfinite(rows).all(axis=1)):
                try:
                    log, *rest = function(np.ascontiguousarray(rows[i]))
                except np.linalg.LinAlgError:
                    continue
                if np.isfinite(log):
                    logs[i], watched[i] = log, rest[-1] if len(self._outputs) > 1 else None
                    slopes[i] = rest[0] if gradient else 0
        slopes[~np.isfinite(slopes)] = 0
        return logs, slopes, watched

    def log(self, rows: Array) -> Array:
        return self.evaluate(rows, False)[0]

    def with_gradient(self, rows: Array) -> tuple[Array, Array]:
        return self.evaluate(rows, True)[:2]


def plain(variable: Any) -> Any:
    """A tensor, also for a variable of `pymc.dims`."""
    return pt.as_tensor(variable, allow_xtensor_conversion=True)


def _compile_forward(model: pm.Model, compiling: Mapping[str, Any]) -> Any:
    """From the free variables to their values. A transform may depend on other variables."""
    inputs = {rv: rv.type() for rv in model.free_RVs}
    outputs = [
        rv
        if (transform := model.rvs_to_transforms[rv]) is None
        else transform.forward(rv, *rv.owner.inputs)
        for rv in model.free_RVs
    ]
    copies = [output.copy() for output in clone_replace(outputs, inputs)]
    return pm.compile(list(inputs.values()), copies, on_unused_input="ignore", **compiling)


def _one_turn(model: pm.Model) -> Any:
    """PyMC's density of an angle repeats along the whole line; one period is to be integrated."""
    angles = [
        plain(model.rvs_to_values[rv])
        for rv in model.free_RVs
        if getattr(model.rvs_to_transforms[rv], "name", None) == "circular"
    ]
    return sum(pt.switch(pt.abs(angle) > np.pi, -np.inf, 0.0).sum() for angle in angles)
