"""One fit of a study, from which its test, its Bayes factor and its tables all follow."""

from functools import cached_property

import numpy as np

from bayeshd.core.gram import Array, Gram
from bayeshd.core.resampling import Options
from bayeshd.design import Scheme
from bayeshd.design.schemes import orthonormal, without_each
from bayeshd.linear.decorrelated import decorrelated
from bayeshd.linear.few_variables import log_few_variables
from bayeshd.linear.kernels import Kernel, TallKernel
from bayeshd.linear.products import RowProducts
from bayeshd.linear.study import Study
from bayeshd.linear.variables import VariableFits
from bayeshd.linear.widespread import WidespreadModel

RESAMPLES_PER_BATCH = 256


class Engine:
    """Each part is computed when it is first needed, and then kept."""

    def __init__(self, study: Study) -> None:
        self.study = study

    @cached_property
    def fits(self) -> VariableFits:
        return VariableFits(self.study)

    @cached_property
    def products(self) -> RowProducts:
        return RowProducts(self.study)

    @cached_property
    def widespread(self) -> WidespreadModel:
        return WidespreadModel(self.products, self.fits.regression)

    @cached_property
    def scheme(self) -> Scheme:
        """The design's own, or rotations if that has too few arrangements to reject."""
        scheme = self.study.scheme
        if scheme.is_too_coarse:
            return scheme.rotations(np.sqrt(self.fits.regression.variances))
        return scheme

    def _kernel(self, gram: Gram) -> Kernel | TallKernel:
        units = self.study.units
        if gram.is_tall:
            return TallKernel(gram, units.nuisance, self.scheme.observed[0])
        return Kernel(gram.matrix, units.nuisance, units.blocks)

    def statistics(self, options: Options, scheme: Scheme | None = None) -> dict[str, Array]:
        """The parts of the omnibus test: the data's value first, then those of the resamples."""
        fits, nuisance, scheme = self.fits, self.study.units.nuisance, scheme or self.scheme
        kernels = {}
        if not self.study.scheme.is_too_coarse:
            clean = self.products.clean
            plain = self.products.gram if clean is None else Gram.from_matrix(clean)
            kernels = {"widespread": self._kernel(plain)}
            kernels["decorrelated"] = self._kernel(decorrelated(self.products))

        def statistic(draws: Array) -> Array:
            bases = orthonormal(without_each(nuisance, draws))
            largest, mean = fits.largest_and_mean_scores(draws)
            z = [kernel.z(bases) for kernel in kernels.values()] or [mean]
            return np.column_stack([z[0], largest, *z[1:], scheme.is_observed(bases)])

        table = scheme.resample(statistic, options, RESAMPLES_PER_BATCH)
        # Rounding must not set the data's own arrangement apart from its repeats and mirror images.
        table[table[:, -1] > 0] = table[0]
        return dict(zip(("widespread", "a few variables", "decorrelated"), table.T[:-1], strict=False))

    def log_bayes_factors(self, prior_scales: Array) -> dict[str, Array]:
        return {
            "widespread": self.widespread.log_bf10(prior_scales),
            "a few variables": log_few_variables(self.fits, prior_scales),
        }
