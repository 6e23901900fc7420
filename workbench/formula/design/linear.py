"""A formula's linear predictors on some rows: the first parameter's, and that of any other with a formula."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.design.centring import Centring
from workbench.formula.design.matrix import DesignMatrix, design_matrix, offset_of
from workbench.formula.families.catalogue import Family, Kind
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Variables
from workbench.likelihood.rowwise.linear_predictor import Design


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    parameter: str  # a further one's name; none for the first
    formula: Formula
    design: DesignMatrix
    offset: Array | None
    centring: Centring  # of the design with an intercept, where the family has none
    start: int = 0  # of its coefficients, among all
    level: str | None = None  # of a categorical outcome

    @property
    def prefix(self) -> str:
        return f"{name}_" if (name := self.level or self.parameter) else ""

    @cached_property
    def positions(self) -> Array:
        return self.start + np.arange(len(self.design.labels))

    @property
    def _dropped(self) -> int:
        return int(self.centring.design is not self.design)

    @property
    def constant(self) -> Array:
        """Its own columns that add up to one."""
        return self.centring.constant[self._dropped :]

    @property
    def spreads(self) -> Array:
        return self.centring.spreads[self._dropped :]

    @property
    def to_centred(self) -> Array:
        return self.centring.to_centred[self._dropped :, self._dropped :]

    @property
    def at_the_means(self) -> Array:
        """The coefficients' weights in the centred intercept, where the family has none."""
        return self.centring.to_centred[0, 1:]

    def as_design(self) -> Design:
        blocks = Design.of(self.positions, self.design.whole).blocks
        return Design(blocks, np.zeros(1) if self.offset is None else self.offset, self.design.length)


def linear_predictors(
    formula: Formula, family: Family, levels: tuple[str, ...], rows: Variables
) -> list[LinearPredictor]:
    found: list[LinearPredictor] = []
    for parameter, part in formula.parts.items():
        has_intercept = bool(parameter) or family.has_intercept
        # Without one, a factor still loses its reference level, since the thresholds or the baseline stand in.
        whole = design_matrix(part.terms if has_intercept else list(dict.fromkeys([(), *part.terms])), rows)
        design = whole if has_intercept else DesignMatrix(whole.pieces[1:], whole.length)
        own = LinearPredictor(parameter, part, design, offset_of(part.offsets, rows), Centring(whole, rows.weights))
        for level in levels[1:] if family.kind is Kind.LABELS else [None]:
            found.append(replace(own, start=sum(len(other.positions) for other in found), level=level))
    return found
