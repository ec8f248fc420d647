"""Heavy-tailed effects that share a scale, and the coordinates in which NUTS moves through them."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.distributions.transforms import _default_transform
from pymc.logprob.transforms import Transform
from pymc.pytensorf import normalize_rng_param

TAIL_DF = 4.0


def _spread(scale: Any, information: Any) -> Any:
    return scale[:, None] / pt.sqrt(1 + information * scale[:, None] ** 2)


class Standardise(Transform):
    """By the normal approximation of the posterior given the scale.

    That centres the effects which the data fix and leaves the rest non-centred, so that neither
    kind makes a funnel.
    """

    name = "standard"

    def backward(
        self, value: Any, scale: Any, _: Any, information: Any, pull: Any, *__: Any
    ) -> Any:
        spread = _spread(scale, information)
        return spread * (value + spread * pull)

    def forward(self, value: Any, scale: Any, _: Any, information: Any, pull: Any, *__: Any) -> Any:
        spread = _spread(scale, information)
        return value / spread - spread * pull

    def log_jac_det(self, value: Any, scale: Any, _: Any, information: Any, *__: Any) -> Any:
        return pt.log(_spread(scale, information)).sum()


class EffectsRV(SymbolicRandomVariable):
    name = "effects"
    extended_signature = "(q),(q,q),(q,p),(q,p),[rng]->[rng],(q,p)"
    _print_name = ("MvStudentT", "\\operatorname{MvStudentT}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        (scale, together, information, _), rng = parameters, normalize_rng_param(rng)
        options = {"size": information.shape, "return_next_rng": True}
        middle, squares = pt.random.chisquare(TAIL_DF, rng=rng, **options)
        last, normals = pt.random.normal(rng=middle, **options)
        draws = scale[:, None] * normals / pt.sqrt(squares[together.argmax(axis=1)] / TAIL_DF)
        return cls(inputs=[*parameters, rng], outputs=[last, draws])(*parameters, rng)


class Effects(pm.Continuous):
    """Coefficients by columns. In a column, those that are `together` are spherical Student t.

    The parameters are each coefficient's `scale`, the 0-1 matrix `together`, and the `information`
    and `pull` of the data, which affect only the transform.
    """

    rv_type = EffectsRV
    rv_op = EffectsRV.rv_op

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> Any:
        return super().dist([pt.as_tensor(value) for value in parameters], **kwargs)

    def support_point(rv: Any, *parameters: Any) -> Any:
        return Standardise().backward(pt.zeros_like(parameters[2]), *parameters)

    def logp(value: Any, scale: Any, together: Any, *hints: Any) -> Any:
        d, df = together.sum(axis=1, keepdims=True), TAIL_DF
        constant = pt.gammaln((df + d) / 2) - pt.gammaln(df / 2) - d / 2 * np.log(df * np.pi)
        radius = together @ (value / scale[:, None]) ** 2 / df
        return pt.sum((constant - (df + d) / 2 * pt.log1p(radius)) / d - pt.log(scale[:, None]))


@_default_transform.register(Effects)
def _standardise(op: Any, rv: Any) -> Transform:
    return Standardise()
