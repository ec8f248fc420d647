"""What a builder knows about sampling its model, valid only while the model is unchanged."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import call
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray
from pytensor.compile import SharedVariable
from scipy import sparse

from bayeshd.core.parallel import parallel_map, tracked


@dataclass(frozen=True)
class Request:
    """The arguments of `bayeshd.sample`, for an engine. `tune` is None unless the user set it."""

    draws: int
    tune: int | None
    chains: int
    rng: np.random.Generator
    n_jobs: int
    progressbar: bool

    def in_rounds[Chain](
        self,
        advance: Callable[[Chain, int, int], object],
        chains: Sequence[Chain],
        steps: int,
        steps_per_round: int,
    ) -> None:
        """Call `advance(chain, start, stop)` in threads. Ctrl-C is felt between rounds."""
        for start in tracked(range(0, steps, steps_per_round), "Sampling", self.progressbar):
            stop = min(steps, start + steps_per_round)
            tasks = [partial(advance, chain, start, stop) for chain in chains]
            parallel_map(call, tasks, n_jobs=self.n_jobs, shared_memory=True)


@dataclass(frozen=True)
class Draws:
    """Arrays of shape (chain, draw, ...) by name.

    `posterior` holds every free variable; deterministics that it lacks are computed. `notes` are
    stored with the posterior, and `problems` are also raised as warnings.
    """

    posterior: Mapping[str, NDArray[Any]]
    sample_stats: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """How best to sample one model.

    Attributes
    ----------
    engine, draw
        The name and function of a sampler that replaces NUTS.
    draws
        Kept draws per chain, unless the user says.
    nuts_options
        Keyword arguments for `pm.sample`.
    finish
        Changes the result of either sampler in place before it is checked, for instance to align
        labels, and returns any problems that it found.
    monitored
        The variables whose R-hat and ESS are checked; by default the free ones.
    facts
        Anything else that holds only for the model as built, such as its prior's constant.
    """

    engine: str = "NUTS"
    draw: Callable[[Request], Draws] | None = None
    draws: int = 1000
    nuts_options: Mapping[str, Any] = field(default_factory=dict)
    finish: Callable[[xr.DataTree], tuple[str, ...]] | None = None
    monitored: tuple[str, ...] | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)


class _Attachment:
    """A plan and the state of the model that it was made for. Copies of the model lose it."""

    def __init__(self, plan: Plan | None = None, model: pm.Model | None = None) -> None:
        self.plan = plan
        self.parts, self.digest = ([], b"") if model is None else _state(model)

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Attachment, ()


def attach_plan(model: pm.Model, plan: Plan) -> pm.Model:
    """Record the plan, as the last step of building the model."""
    model._bayeshd_plan = _Attachment(plan, model)
    return model


def plan_for(model: pm.Model) -> Plan:
    """The builder's plan; plain NUTS for any other model, or one that has changed since."""
    attached = vars(model).get("_bayeshd_plan")
    if attached is None or attached.plan is None:
        return Plan()
    parts, digest = _state(model)
    unchanged = list(map(id, parts)) == list(map(id, attached.parts)) and digest == attached.digest
    return attached.plan if unchanged else Plan()


def _state(model: pm.Model) -> tuple[list[object], bytes]:
    """The objects that define the model's density, and a digest of the data that can be reset."""
    parts = [
        *model.named_vars.values(),
        *model.basic_RVs,
        *model.potentials,
        *model.rvs_to_values.values(),
        *model.rvs_to_transforms.values(),
    ]
    digest = hashlib.sha256()
    for variable in (*model.data_vars, *model.dim_lengths.values()):
        if isinstance(variable, SharedVariable):
            value = variable.get_value(borrow=True)
            for array in sparse.find(value) if sparse.issparse(value) else [value]:
                digest.update(repr(np.shape(array)).encode())
                digest.update(np.ascontiguousarray(array))
    return parts, digest.digest()
