"""A formula's mean on any rows, as a term in its parameters. It needs only what a run saves, and so not PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.density.design import Block, Design
from workbench.density.expression import ZERO, Expr, ExprMath, column, predictor
from workbench.density.model import Range
from workbench.density.rowwise import RowTerm
from workbench.formula.families import FAMILIES
from workbench.formula.groups import Grouping
from workbench.formula.links import LINKS
from workbench.formula.matrix import design_matrix, offset_of
from workbench.formula.terms import Formula, term_label
from workbench.formula.variables import Factor, Memory, Variables


@dataclass(frozen=True, eq=False)
class Targets:
    """The coordinates are the parameters as they are reported, in the order of `labels`, the coefficients first."""

    formula: Formula
    family: str
    link: str
    memory: Memory
    labels: tuple[str, ...]

    @property
    def range(self) -> Range | None:
        """Of the mean."""
        return LINKS[self.link].range

    def on(self, frame: pd.DataFrame, where: Callable[[int], str] = str) -> Variables:
        return Variables(frame, self.memory, where, learning=False)

    def linear_predictor(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> RowTerm:
        """The effects of these groupings are further coordinates, by grouping, effect and group. Others' are zero."""
        matrix, start = design_matrix(self.formula.terms, rows).whole, len(self.labels)
        blocks, offset = [*Design.of(np.arange(matrix.shape[1]), matrix).blocks], offset_of(self.formula.offsets, rows)
        for grouping in groupings:
            blocks.append(_group_effects(grouping, start))
            start += len(blocks[-1].columns)
        design = Design(tuple(blocks), np.zeros(1) if offset is None else offset, len(rows.frame))
        return RowTerm(predictor(0), (design,), (np.zeros(1),), design.length)

    def parameters(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> list[RowTerm]:
        """The family's, in each row."""
        maker = _Maker(self, self.linear_predictor(rows, groupings))
        return [maker.term(expr) for expr in (maker.location, *maker.further)]

    def mean(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> RowTerm:
        maker = _Maker(self, self.linear_predictor(rows, groupings))
        return maker.term(FAMILIES[self.family].mean(maker.location, *maker.further))

    def mean_over_new_groups(self, rows: Variables) -> RowTerm:
        if not self.formula.random:
            return self.mean(rows)
        maker = _Maker(self, self.linear_predictor(rows))
        location = LINKS[self.link].averaged(predictor(0), maker.variance(rows))
        return maker.term(FAMILIES[self.family].mean(location, *maker.further))


class _Maker:
    """Of expressions in the linear predictor and the other parameters."""

    def __init__(self, targets: Targets, eta: RowTerm) -> None:
        self.targets, self.eta, self.data = targets, eta, list(eta.data)
        self.first = len(eta.designs[0].blocks[0].columns)  # of the parameters that are no coefficients
        self.location: Expr = LINKS[targets.link].inverse(ExprMath, predictor(0))
        self.further = [self._parameter(label) for label in FAMILIES[targets.family].further]

    def _parameter(self, label: str) -> Expr:
        return predictor(1 + self.targets.labels.index(label) - self.first)

    def variance(self, rows: Variables) -> Expr:
        """Of what the random effects of new groups add to each row's predictor."""
        total = ZERO
        for term in self.targets.formula.random:
            effects = design_matrix(term.effects, rows)
            grouping = Grouping(term_label(term.group), Factor(np.empty(0, int), []), effects, term.correlated)
            partial = grouping.partial_correlations(map(self._parameter, grouping.correlation_priors))
            mixed: dict[int, Any] = {}
            for values, sigma, row in zip(
                effects.narrow.T, grouping.sigmas, grouping.loadings(ExprMath, partial), strict=True
            ):
                self.data.append(values)
                size = self._parameter(sigma) * (1.0 if (values == 1).all() else column(len(self.data) - 1))
                mixed |= {i: mixed.get(i, ZERO) + size * loading for i, loading in row.items()}
            total += sum((part * part for part in mixed.values()), ZERO)
        return total

    def term(self, expr: Expr) -> RowTerm:
        others = (Design.of_coordinate(self.first + i) for i in range(max(expr.predictors)))
        return replace(self.eta, expr=expr, designs=(*self.eta.designs, *others), data=tuple(self.data))


def _group_effects(grouping: Grouping, start: int) -> Block:
    """A group that the fit never saw gets none, and so the population's value."""
    codes, levels, values = grouping.factor.codes, len(grouping.factor.levels), grouping.effects.narrow
    rows, effects = np.nonzero(values * (codes >= 0)[:, None])
    shape = (len(codes), levels * values.shape[1])
    matrix = sparse.csr_array((values[rows, effects], (rows, effects * levels + codes[rows])), shape)
    return Design.of(start + np.arange(shape[1]), matrix).blocks[0]
