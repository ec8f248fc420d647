"""Unconstrained coordinates for rates, standard deviations and correlations.

`pymc.compute_log_likelihood` fails on a transform whose name has an underscore.
"""

from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCorrTransform
from pymc.logprob.transforms import Transform


class SoftFloor(Transform):
    """Logarithmic below `knee` and linear above it, for a positive value that may be near zero."""

    name = "softfloor"
    keeps_support = True

    def __init__(self, knee: float) -> None:
        self.knee = np.float64(knee)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.knee * pt.softplus(value)

    def forward(self, value: Any, *inputs: Any) -> Any:
        return value / self.knee + pt.log1mexp(-value / self.knee)

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return np.log(self.knee) - pt.softplus(-value)


class UnitRows(CholeskyCorrTransform):
    """PyMC's map to the Cholesky factor of a correlation matrix, by plain indexing."""

    name = "unitrows"

    def backward(self, value: Any, *inputs: Any) -> Any:
        rows = pt.eye(self.n)[np.tril_indices(self.n, -1)].set(value)
        return rows / pt.sqrt(pt.sum(rows**2, axis=1, keepdims=True))

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value / pt.diagonal(value)[:, None])[np.tril_indices(self.n, -1)]
