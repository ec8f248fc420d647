"""Trace statistics for sphericity and identity, and the steps that their tests share."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from bayeshd.core.gram import Array, Gram
from bayeshd.core.options import check_choice
from bayeshd.core.resampling import Options
from bayeshd.core.traces import GroupTraces, gaussian_trace_of_square, unbiased_trace_of_square
from bayeshd.covariance.checks import within_rows
from bayeshd.covariance.tests.null_rows import simulate
from bayeshd.covariance.tests.testing import (
    INDEPENDENT,
    Hypothesis,
    calibrated,
    chi_square_law,
    normal_law,
    within_gram,
)
from bayeshd.data import Grouped, as_groups
from bayeshd.results import TestResult

type WithinTraces = GroupTraces | SimulatedTraces
type Statistic = Callable[[WithinTraces, int], Array]


class SimulatedTraces:
    """`GroupTraces` of one group, for a stack of simulated, centred tables.

    With many variables, tr S² turns on the rows' kurtosis more finely than simulation can copy it.
    That term is therefore held at its value in the data, whose Gram matrix is `observed`.
    """

    def __init__(self, rows: Array, observed: Gram) -> None:
        _, n, width = rows.shape
        small = rows @ rows.swapaxes(1, 2) if n <= width else rows.swapaxes(1, 2) @ rows
        lengths = np.einsum("bij,bij->bi", rows, rows)
        self.sizes: Array = np.full((1, len(rows)), float(n))
        self.trace: Array = lengths.sum(axis=1)[None] / (n - 1)
        square = np.einsum("bij,bij->b", small, small)[None] / (n - 1) ** 2
        fourth = np.sum(lengths**2, axis=1) / (n - 1)
        self.unbiased_trace_of_square = unbiased_trace_of_square(n, self.trace, square, fourth)
        held = np.sum((observed.diagonal / observed.diagonal.sum()) ** 2) * (n - 1) * self.trace**2
        self.trace_of_square: Array = square + n * (held - fourth) / ((n - 1) * (n - 2))


def john_statistic(trace: Array, square: Array, df: Array | int, p: int) -> Array:
    return df * p / 2 * (p * square / trace**2 - 1)


def nagao_statistic(trace: Array, square: Array, df: Array | int, p: int) -> Array:
    return df / 2 * (square - 2 * trace + p)


def ledoit_wolf_statistic(trace: Array, square: Array, df: Array | int, p: int) -> Array:
    return nagao_statistic(trace, square, df, p) + (p**2 - trace**2) / 2


CHI_SQUARED = {
    "john": ("John's test", "sphericity", john_statistic),
    "nagao": ("Nagao's test", "identity", nagao_statistic),
    "ledoit_wolf": ("Ledoit-Wolf test", "identity", ledoit_wolf_statistic),
}


def degrees_of_freedom(hypothesis: str, p: int) -> int:
    return p * (p + 1) // 2 - {"identity": 0, "sphericity": 1, "uniform": 2}[hypothesis]


def one_group(data: Sequence[Any], method: str, hypothesis: str) -> Grouped:
    grouped = as_groups(data, method, min_groups=1, max_groups=1, min_rows=4)
    if grouped.p == 1 and hypothesis != "identity":
        raise ValueError(f"{method} needs two or more variables: one always meets its hypothesis.")
    return grouped


def _observed_and_null(
    grouped: Grouped, name: str, hypothesis: str, statistic: Statistic, options: Options
) -> tuple[float, Callable[[], Array]]:
    gram, p = within_gram(grouped, name), grouped.p

    def resampled() -> Array:
        return simulate(
            lambda rows: statistic(SimulatedTraces(rows, gram), p)[0],
            within_rows(grouped),
            options,
            scale_free=hypothesis == "sphericity",
        )

    return statistic(GroupTraces(gram, grouped.codes, 1), p).item(), resampled


def chi_squared_test(name: str, data: Any, options: Options) -> TestResult:
    """John's, Nagao's or Ledoit and Wolf's test."""
    method, hypothesis, formula = CHI_SQUARED[name]
    grouped = one_group([data], name, hypothesis)
    observed, resampled = _observed_and_null(
        grouped,
        name,
        hypothesis,
        lambda t, p: formula(t.trace, t.trace_of_square, t.sizes - 1, p),
        options,
    )
    df, notes = degrees_of_freedom(hypothesis, grouped.p), []
    if name == "nagao" and options.null == "analytic" and 5 * grouped.p > grouped.n:
        notes.append(
            "Nagao's chi-squared law fails with this many variables per row. Use ledoit_wolf, or "
            'null="resampling".'
        )
    return calibrated(
        grouped,
        hypothesis,
        observed,
        chi_square_law(observed, df),
        resampled,
        null=options.null,
        assumption=INDEPENDENT,
        limit="many Gaussian rows" + ", far more than variables" * (name == "nagao"),
        method=method,
        statistic_name="χ²",
        notes=tuple(notes),
        details={"df": df},
    )


def normal_test(
    name: str,
    method: str,
    data: Sequence[Any],
    hypothesis: Hypothesis,
    options: Options,
    *,
    gaussian: bool,
    lost_rows: int,
) -> TestResult:
    """A test on an unbiased estimate of tr Σ², scaled by half of n - lost_rows."""
    check_choice("hypothesis", hypothesis, ("sphericity", "identity"))
    grouped = one_group(data, name, hypothesis)

    def statistic(traces: WithinTraces, p: int) -> Array:
        trace, half = traces.trace, (traces.sizes - lost_rows) / 2
        if gaussian:
            square = gaussian_trace_of_square(trace, traces.trace_of_square, traces.sizes - 1)
        else:
            square = traces.unbiased_trace_of_square
        if hypothesis == "sphericity":
            return half * (p * square / trace**2 - 1)
        return half * ((square - 2 * trace) / p + 1)

    observed, resampled = _observed_and_null(grouped, name, hypothesis, statistic, options)
    return calibrated(
        grouped,
        hypothesis,
        observed,
        normal_law(observed),
        resampled,
        null=options.null,
        assumption=INDEPENDENT,
        limit="many variables and many rows" + ", which are Gaussian" * gaussian,
        method=method,
        statistic_name="z",
    )
