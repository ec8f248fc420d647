"""What it takes to put numba functions into a PyMC graph."""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.logprob.abstract import ValuedRV
from pymc.logprob.transform_value import TransformedValue
from pytensor.gradient import DisconnectedType
from pytensor.graph import Apply, Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from bayeshd.core.compiled import jit
from bayeshd.core.gram import Array

compiled = jit(error_model="numpy", fastmath={"reassoc", "contract"})


class Kernel(Op):
    """A numba function as an Op. A subclass names the function and its outputs' dimensions."""

    __props__ = ()
    kernel: Any
    output_ndims: tuple[int, ...]
    output_dtype = "float64"

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype=self.output_dtype, shape=(None,) * n) for n in self.output_ndims]
        return Apply(self, [pt.as_tensor(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Any, outputs: Any) -> None:
        values = self.kernel(*inputs)
        for output, value in zip(outputs, values if len(outputs) > 1 else [values], strict=True):
            output[0] = value

    @staticmethod
    def filled(outputs: Any, cotangents: Any) -> list[Any]:
        """The cotangents, with zeros for the outputs that the density does not use."""
        return [
            pt.zeros_like(output) if isinstance(cotangent.type, DisconnectedType) else cotangent
            for output, cotangent in zip(outputs, cotangents, strict=True)
        ]


@register_funcify_default_op_cache_key(Kernel)
def _funcify(op: Kernel, **_: Any) -> tuple[Any, int]:
    # Raise the number when a kernel changes, since PyTensor's cache does not see its source.
    return op.kernel, 3


def value_behind(variable: Any) -> Any:
    """What PyMC put in a random variable's place, without its wrappers."""
    while variable.owner and isinstance(variable.owner.op, ValuedRV | TransformedValue):
        variable = variable.owner.inputs[isinstance(variable.owner.op, ValuedRV)]
    return variable


@compiled
def inverse_lower(lower: Array) -> Array:
    inverse = np.zeros(lower.shape)
    for j in range(len(lower)):
        inverse[j, j] = 1.0
        for k in range(j):
            weight = lower[j, k]
            for m in range(k + 1):
                inverse[j, m] -= weight * inverse[k, m]
        for m in range(j + 1):
            inverse[j, m] /= lower[j, j]
    return inverse
