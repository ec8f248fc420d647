"""A study like an observed one, but with other numbers of independent units."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayeshd.core.permutations import Codes
from bayeshd.design.algebra import recode, rows_of
from bayeshd.design.design import Design, DesignOptions, make_design
from bayeshd.design.rows import Rows
from bayeshd.design.units import Units

STRATUM, CLUSTER = "planned stratum", "planned cluster"


@dataclass(frozen=True, eq=False)
class Plan:
    """A design, the arguments that give it, and the arm of each row of its `units`."""

    design: Design
    asked: DesignOptions
    arms: Codes


@dataclass(frozen=True, eq=False)
class Template:
    """An observed design's units (rows, pairs or clusters), in arms.

    The arms are the levels of the tested factors that no unit changes. Without any there is one.
    """

    design: Design
    asked: DesignOptions

    @cached_property
    def _unit_of_row(self) -> Codes:
        design = self.design
        if design.clusters is not None:
            return design.clusters.codes
        is_paired = design.paired or design.unit_word == "pairs"
        return design.strata.codes if design.strata and is_paired else np.arange(design.rows.n)

    @cached_property
    def _arm_of_row(self) -> Codes:
        units, arms = self._unit_of_row, np.zeros(self.design.rows.n, dtype=np.intp)
        first_rows = np.unique(units, return_index=True)[1][units]
        for factor in (
            f for term in self.design.hypothesis.terms for f in term.factors if f.levels
        ):
            codes = factor.values.argmax(axis=1)
            if (codes == codes[first_rows]).all():
                arms = recode(arms * len(factor.levels) + codes)
        return arms

    @cached_property
    def _members(self) -> list[list[Codes]]:
        """The rows of each unit of each arm."""
        units = rows_of(self._unit_of_row)
        arms = range(self._arm_of_row.max() + 1)
        return [[rows for rows in units if self._arm_of_row[rows[0]] == arm] for arm in arms]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(map(len, self._members))

    @property
    def arms(self) -> Codes:
        """The arm of each row of the observed design's `units`."""
        return _arms_of(self.design.units, self._arm_of_row)

    def resized(self, sizes: Sequence[int]) -> Plan:
        """With so many units in each arm: its own, spread evenly, and repeated as needed."""
        units = [
            own[i * len(own) // size] if size < len(own) else own[i % len(own)]
            for own, size in zip(self._members, sizes, strict=True)
            for i in range(size)
        ]
        rows, design, old = np.concatenate(units), self.design, self.design.rows
        numbers = np.repeat(np.arange(len(units)), list(map(len, units)))
        used = [name for name in old.metadata if name in design.used_columns]
        metadata = old.metadata[used].iloc[rows].reset_index(drop=True)
        asked = self.asked._replace(clusters=False if design.independent else None)
        if design.clusters is not None:
            metadata[CLUSTER], asked = numbers, asked._replace(clusters=CLUSTER)
        if design.strata is not None:
            is_unit = self._unit_of_row is design.strata.codes
            metadata[STRATUM] = pd.Categorical(numbers if is_unit else design.strata.codes[rows])
            asked = asked._replace(**{"paired" if design.paired else "strata": STRATUM})
        terms = {
            name for term in design.terms for factor in term.factors for name in factor.sources
        }
        covariates = tuple(name for name in old.covariates if name in terms)
        planned = make_design(
            Rows(metadata, old.codes[rows], old.groups, old.group_name, covariates), asked
        )
        return Plan(planned, asked, _arms_of(planned.units, self._arm_of_row[rows]))


def _arms_of(units: Units, arm_of_row: Codes) -> Codes:
    for step in units.steps:
        arm_of_row = arm_of_row[step.indices[step.indptr[:-1]]]
    return arm_of_row
