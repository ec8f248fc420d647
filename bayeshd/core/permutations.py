"""Random rearrangements of group labels that respect a study's design."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayeshd.core.resampling import Draw
from bayeshd.data import Container
from bayeshd.display.numbers import format_list

type Codes = NDArray[np.intp]


def permutations(codes: Codes, strata: Codes | None = None, clusters: Codes | None = None) -> Draw:
    """A `draw` for `resample`, whose rows are rearranged group codes.

    Labels move only within a stratum, and the rows of a cluster move together, so unequal
    clusters change the group sizes. Each cluster must lie in one group and one stratum.
    """
    unit_of_row = np.arange(len(codes))
    if clusters is not None:
        _, first_rows, unit_of_row = np.unique(clusters, return_index=True, return_inverse=True)
        codes, strata = codes[first_rows], None if strata is None else strata[first_rows]
    members = []
    if strata is not None:
        order = np.argsort(strata, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)

    def draw(rng: np.random.Generator, size: int) -> Codes:
        shuffled = np.tile(codes, (size, 1))
        if strata is None:
            rng.permuted(shuffled, axis=1, out=shuffled)
        for units in members:
            shuffled[:, units] = rng.permuted(shuffled[:, units], axis=1)
        return shuffled if clusters is None else shuffled[:, unit_of_row]

    return draw


def sign_flips(n: int) -> Draw:
    """A `draw` for `resample`, whose rows are n random signs."""
    return lambda rng, size: 2.0 * rng.integers(2, size=(size, n)) - 1.0


def indicators(codes: Codes, n_groups: int) -> NDArray[np.float64]:
    """Zeros and ones, groups by resamples by rows, so that group sums are matrix products."""
    return (codes == np.arange(n_groups)[:, None, None]).astype(np.float64)


def design_codes(
    data: Container, strata: Any, clusters: Any
) -> tuple[Codes | None, Codes | None, tuple[str, ...]]:
    """Code and check users' `strata=` and `clusters=`; the third value is notes for the result."""
    stratum_codes = cluster_codes = None
    notes: tuple[str, ...] = ()
    if strata is not None:
        stratum_codes, names = data.factorize(strata, "strata")
        lone = [names[i] for i in np.flatnonzero(~_varies(data.codes, stratum_codes))]
        if len(lone) == len(names):
            raise ValueError(
                f"Every stratum holds one group only, starting with {lone[0]!r}, so groups cannot "
                "be told from strata. If whole strata were assigned to groups, use clusters=."
            )
        if lone:
            notes = (
                "These strata hold one group only and say nothing about the difference: "
                f"{format_list(lone, 20)}.",
            )
    if clusters is not None:
        cluster_codes, names = data.factorize(clusters, "clusters")
        advice = "For subjects measured in several groups, use strata= instead."
        _require_nested(data.codes, cluster_codes, names, f"groups. {advice}")
        if stratum_codes is not None:
            _require_nested(stratum_codes, cluster_codes, names, "strata. Each must lie in one.")
    return stratum_codes, cluster_codes, notes


def _varies(values: Codes, parts: Codes) -> NDArray[np.bool_]:
    """For each part, whether its rows hold more than one value."""
    first_rows = np.unique(parts, return_index=True)[1]
    return np.bincount(parts, values != values[first_rows][parts]) > 0


def _require_nested(outer: Codes, clusters: Codes, names: Sequence[Hashable], what: str) -> None:
    if (split := _varies(outer, clusters)).any():
        raise ValueError(f"Cluster {names[int(split.argmax())]!r} has rows in several {what}")
