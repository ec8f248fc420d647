"""Undo what Bambi does to its draws after sampling, so that they fit its PyMC model again."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from scipy.optimize import least_squares

from bayeshd.inference.unconstrained import Array, Density, Values

DRAWS_PER_UNKNOWN = 10


def pymc_model_of(model: Any) -> Any:
    """The PyMC model behind a built Bambi model. Anything else is returned as it is."""
    inner = getattr(getattr(model, "backend", None), "model", None)
    return inner if isinstance(inner, pm.Model) else model


def is_bambi(tree: xr.DataTree) -> bool:
    return tree["posterior"].attrs.get("modeling_interface") == "bambi"


def with_offsets(model: pm.Model, posterior: xr.Dataset) -> xr.Dataset:
    """Bambi drops the standard normal values behind its group effects."""
    for rv in model.free_RVs:
        effect = rv.name.removesuffix("_offset")
        if rv.name not in posterior and {effect, f"{effect}_sigma"} <= set(posterior.data_vars):
            posterior = posterior.assign(
                {rv.name: posterior[effect] / posterior[f"{effect}_sigma"]}
            )
    return posterior


def with_centred_intercepts(density: Density, values: Values, recorded: Array) -> Values:
    """Bambi samples intercepts at the predictors' means, and reports them at zero.

    Its PyMC model keeps no record of those means. They are the ones at which the model's density
    is what the sampler recorded, and the caller checks that it then is.
    """
    common = {name: draws for name, draws in values.items() if "|" not in name}
    slopes = {}
    for name, intercept in common.items():
        parts = [
            draws.reshape(len(draws), -1, intercept[0].size)
            for other, draws in common.items()
            if not other.endswith("Intercept")
            and other.startswith(name.removesuffix("Intercept"))
            and draws.shape[draws.ndim - intercept.ndim + 1 :] == intercept.shape[1:]
        ]
        if name.endswith("Intercept") and parts:
            slopes[name] = np.concatenate(parts, axis=1)
    if not slopes:
        return values
    cuts = np.cumsum([part.shape[1] for part in slopes.values()])

    def shifted(means: Array, rows: slice) -> Values:
        moved = {name: draws[rows] for name, draws in values.items()}
        for (name, part), own in zip(slopes.items(), np.split(means, cuts), strict=False):
            moved[name] = moved[name] + (own @ part[rows]).reshape(moved[name].shape)
        return moved

    def misfit(means: Array) -> Array:
        some = slice(None, None, max(1, len(recorded) // (DRAWS_PER_UNKNOWN * (cuts[-1] + 3))))
        gaps = density.log(density.coordinates(shifted(means, some))) - recorded[some]
        return np.nan_to_num(gaps, neginf=-1e10)

    def uncorrelating(name: str) -> Array:
        part, intercept = slopes[name][..., 0], values[name].reshape(len(recorded), -1)[:, 0]
        return -np.linalg.lstsq(part - part.mean(axis=0), intercept - intercept.mean())[0]

    start = np.concatenate([uncorrelating(name) for name in slopes])
    return shifted(least_squares(misfit, start, x_scale="jac").x, slice(None))
