"""Tell whether a model still has the joint density that another had."""

import hashlib
from collections.abc import Hashable
from typing import Any

import numpy as np
import pymc as pm
from pytensor.compile import SharedVariable, ViewOp
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import toposort
from pytensor.tensor.random.type import RandomType
from scipy import sparse


class Fingerprint:
    """Every computation behind a model's random variables and Potentials, numbered.

    Equal operations on equal inputs get one number, so a copy of the model gets the same ones.
    """

    def __init__(self, model: pm.Model) -> None:
        self.names = frozenset(model.named_vars)
        self._numbers: dict[Hashable, int] = {}
        self._terms = _terms(model, self._numbers)

    def matches(self, model: pm.Model) -> bool:
        return _terms(model, dict(self._numbers)) == self._terms


def _terms(model: pm.Model, numbers: dict[Hashable, int]) -> dict[str, tuple[Any, ...]]:
    known: dict[Any, int] = {}
    random = set(model.basic_RVs)

    def number(variable: Any) -> int:
        if variable not in known:
            known[variable] = numbers.setdefault(_leaf(variable), len(numbers))
        return known[variable]

    observed = [model.rvs_to_values[rv] for rv in model.observed_RVs]
    for node in toposort([*model.basic_RVs, *model.potentials, *observed]):
        inputs = tuple(map(number, node.inputs))
        for index, output in enumerate(node.outputs):
            key = (node.op, inputs, index, output.name if output in random else None)
            is_view = isinstance(node.op, ViewOp)
            known[output] = inputs[0] if is_view else numbers.setdefault(key, len(numbers))
    terms: dict[str, tuple[Any, ...]] = {term.name: (number(term),) for term in model.potentials}
    for rv in model.free_RVs:
        terms[rv.name] = number(rv), "free", type(model.rvs_to_transforms[rv])
    for rv, value in zip(model.observed_RVs, observed, strict=True):
        terms[rv.name] = number(rv), "observed", number(value)
    return terms


def _leaf(variable: Any) -> Hashable:
    if isinstance(variable.type, RandomType):
        return "generator"
    if not isinstance(variable, SharedVariable | Constant):
        return variable
    value = variable.data if isinstance(variable, Constant) else variable.get_value(borrow=True)
    if not (sparse.issparse(value) or isinstance(value, np.ndarray | np.generic)):
        return repr(value)
    digest = hashlib.sha256()
    for array in sparse.find(value) if sparse.issparse(value) else [value]:
        digest.update(np.ascontiguousarray(array))
    return value.shape, str(value.dtype), digest.digest()
