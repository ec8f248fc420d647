"""A normal law given by its precision matrix and that matrix's log determinant.

`pm.MvNormal(tau=)` inverts the matrix and factorises the inverse when it has several rows. Here one
factorisation serves the prior, the mean and the rows.
"""

import math
from typing import Any

import pytensor.tensor as pt
from pymc.distributions.distribution import Continuous, SymbolicRandomVariable
from pymc.distributions.shape_utils import rv_size_is_none
from pymc.pytensorf import normalize_rng_param
from pytensor.tensor.random.utils import normalize_size_param


def log_determinant(matrix: Any) -> Any:
    return 2 * pt.log(pt.diagonal(pt.linalg.cholesky(matrix))).sum()


class PrecisionNormalRV(SymbolicRandomVariable):
    name = "precision_normal"
    extended_signature = "[rng],[size],(p),(p,p),()->[rng],(p)"
    _print_name = ("MvNormal", "\\operatorname{MvNormal}")

    @classmethod
    def rv_op(
        cls, mean: Any, precision: Any, log_det: Any, size: Any = None, rng: Any = None
    ) -> Any:
        size, rng = normalize_size_param(size), normalize_rng_param(rng)
        shape = mean.shape if rv_size_is_none(size) else (*size, mean.shape[-1])
        next_rng, noise = pt.random.normal(size=shape, rng=rng, return_next_rng=True)
        draws = mean + noise @ pt.linalg.inv(pt.linalg.cholesky(precision))
        inputs = [rng, size, mean, precision, log_det]
        return cls(inputs=inputs, outputs=[next_rng, draws])(*inputs)


class PrecisionNormal(Continuous):
    """Any number of rows that share one precision matrix."""

    rv_type = PrecisionNormalRV
    rv_op = PrecisionNormalRV.rv_op

    @classmethod
    def dist(cls, mean: Any, precision: Any, log_det: Any, **options: Any) -> Any:
        return super().dist([pt.as_tensor(mean), precision, log_det], **options)

    def support_point(rv: Any, size: Any, mean: Any, precision: Any, log_det: Any) -> Any:
        return pt.full_like(rv, mean)

    def logp(value: Any, mean: Any, precision: Any, log_det: Any) -> Any:
        gaps = value - mean
        return (log_det - (gaps * (gaps @ precision) + math.log(2 * math.pi)).sum(axis=-1)) / 2
