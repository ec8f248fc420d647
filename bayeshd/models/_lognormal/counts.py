"""The observed counts of the Poisson log-normal model.

Their `logp` is always the density given the latent rows. Cross-validation needs it with the latent
rows integrated out, and asks for that by name.
"""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable
from pymc.pytensorf import normalize_rng_param

from bayeshd.models._lognormal.centring import LatentRowsRV
from bayeshd.models._lognormal.integral import FactorRows, FullRows
from bayeshd.models._lognormal.scores import ScoresRV

LARGEST_LOG_RATE = 41.0


class RowCountsRV(SymbolicRandomVariable):
    name = "row_counts"
    extended_signature = "(p),(p),(p),(k),(p,r),(q),(s,m),(c),[rng]->[rng],(p)"
    _print_name = ("Poisson", "\\operatorname{Poisson}")

    @classmethod
    def rv_op(cls, *parameters: Any, size: Any = None, rng: Any = None) -> Any:
        latent, offset = parameters[:2]
        rng = normalize_rng_param(rng)
        # NumPy cannot draw a count beyond int64, which the far tail of a wide prior asks for.
        rates = pt.exp(pt.minimum(latent + offset, LARGEST_LOG_RATE))
        next_rng, draws = pt.random.poisson(rates, rng=rng, return_next_rng=True)
        return cls(inputs=[*parameters, rng], outputs=[next_rng, draws])(*parameters, rng)

    @staticmethod
    def integrated_logp(rv: Any, value: Any, was_fitted: bool) -> Any:
        """Each row's log density without its latent vector; None if that has another law by now.

        A row that `was_fitted` has a latent draw from its posterior, which the estimate then uses.
        """
        latent, offset, mean, scores, loadings, specific, pool, law, _ = rv.owner.inputs
        laws = [(latent, LatentRowsRV)] + [(scores, ScoresRV)] * (scores.type.shape[1] != 0)
        if not all(part.owner and isinstance(part.owner.op, kind) for part, kind in laws):
            return None
        counts, proposal = (
            value.astype("float64"),
            (pool, pt.concatenate([law, [1.0 * was_fitted]])),
        )
        if specific.type.shape == (0,):
            covariance = loadings @ loadings.T
            rows = FullRows()(counts, latent + offset, mean + offset, covariance, *proposal)
        else:
            rows = FactorRows()(counts, scores, mean + offset, loadings, specific, *proposal)
        return rows - pt.gammaln(counts + 1).sum(axis=-1)


class RowCounts(pm.Discrete):
    """Poisson counts at rates exp(latent + offset), with one log density for each row.

    The parameters after `latent` and `offset` give the latent law and serve only the integral:
    mean, scores, loadings, specific variances (none if the loadings are square), and the proposal.
    """

    rv_type = RowCountsRV
    rv_op = RowCountsRV.rv_op

    @classmethod
    def dist(cls, *parameters: Any, **kwargs: Any) -> Any:
        return super().dist([pt.as_tensor(value) for value in parameters], **kwargs)

    def support_point(rv: Any, latent: Any, offset: Any, *law: Any) -> Any:
        return pt.floor(pt.exp(latent + offset))

    def logp(value: Any, latent: Any, offset: Any, *law: Any) -> Any:
        counts, log_rates = value.astype("float64"), latent + offset
        kernel = pt.sum(counts * log_rates - pt.exp(log_rates), axis=-1)
        return kernel - pt.gammaln(counts + 1).sum(axis=-1)
