"""A formula's mean on any rows, as a term in its parameters. It needs only what a run saves, and so not PyMC."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import pairwise
from math import log
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array, Matrix, stream
from workbench.common.errors import InputError
from workbench.formula.design.groupings import Grouping, strata_of
from workbench.formula.design.linear import linear_predictors
from workbench.formula.design.matrix import design_matrix
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.families.catalogue import FAMILIES, Kind
from workbench.formula.families.links import LINKS, over_lognormal_rate
from workbench.formula.language.terms import Formula, term_label
from workbench.formula.language.variables import Factor, Memory, Variables
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range
from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, ExprMath, apply, column, predictor
from workbench.likelihood.rowwise.linear_predictor import Block, Design, dense
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.size_limits import MAX_RANDOM_EFFECTS

DAMAGED = "The saved fit does not match its own formula, so the run is damaged. Run the analysis again."
_ETA = predictor(0)
_MOST_OF_A_GROUPING = MAX_RANDOM_EFFECTS * (MAX_RANDOM_EFFECTS + 1) // 2  # parameters


@dataclass(frozen=True, eq=False)
class Targets:
    """The coordinates are the parameters as they are reported, in the order of `labels`, the coefficients first.

    After those come the effects of any groupings that are given, or the noises of a Cox model's baseline. For a row's
    own risk, one noise serves all strata. An average needs `loadings`, since the strata's baselines are independent.
    """

    formula: Formula
    family: str
    link: str
    memory: Memory
    labels: tuple[str, ...]
    levels: tuple[str, ...] = ()  # of the outcome
    time: float | None = None  # by which the mean is a risk
    baseline: Baseline | None = None
    loadings: Matrix | None = None  # of each stratum's standardised error, on the noises

    @property
    def range(self) -> Range | None:
        """Of the mean."""
        return (0.0, 1.0) if self.levels or self.time is not None else LINKS[self.link].range

    @property
    def has_means(self) -> bool:
        """A censored time needs one by which to give the risk, and Cox's model a baseline too."""
        kind = FAMILIES[self.family].kind
        is_timeless = self.formula.is_timed and self.time is None
        return not (is_timeless or kind is Kind.MATCHED or (kind is Kind.COX and self.baseline is None))

    @property
    def noises(self) -> int:
        if self.baseline is None:
            return 0
        return 1 if self.loadings is None else int(self.loadings.shape[1])

    def with_noise(self, uncertainty: Uncertainty) -> Uncertainty:
        if not self.noises:
            return uncertainty
        size = len(uncertainty.point)
        wider = uncertainty.mapped(np.pad(uncertainty.point, (0, self.noises)), np.eye(size + self.noises, size))
        return replace(wider, latent_factor=np.eye(size + self.noises)[:, size:])

    def with_noise_drawn(self, points: Array) -> Array:
        return np.hstack([points, stream(0, "baseline").standard_normal((len(points), self.noises))])

    def on(self, frame: pd.DataFrame, where: Callable[[int], str] = str) -> Variables:
        return Variables(frame, self.memory, where, learning=False)

    def linear_predictor(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> RowTerm:
        """The effects of these groupings are further coordinates, by grouping, effect and group. Others' are zero."""
        return _Maker(self, rows, groupings).term(_ETA)

    def parameters(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> list[RowTerm]:
        """The family's, in each row."""
        maker = _Maker(self, rows, groupings)
        return [maker.term(expr) for expr in (LINKS[self.link].inverse(ExprMath, _ETA), *maker.further)]

    def risk_on_its_link(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> RowTerm:
        maker = _Maker(self, rows, groupings)
        return maker.term(maker.standardised_time())

    def means(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> dict[str | None, RowTerm]:
        """One for each level of the outcome, if it has levels."""
        return _Maker(self, rows, groupings).means(ZERO)

    def means_over_new_groups(self, rows: Variables) -> dict[str | None, RowTerm]:
        maker = _Maker(self, rows, ())
        return maker.means(maker.variance(rows))


def threshold_labels(levels: Sequence[str]) -> list[str]:
    return [f"threshold[{lower}|{upper}]" for lower, upper in pairwise(levels)]


class _Maker:
    """Of expressions in the linear predictors and the other parameters."""

    def __init__(self, targets: Targets, rows: Variables, groupings: Sequence[Grouping]) -> None:
        self.targets, self.rows, self.family, self.data = targets, rows, FAMILIES[targets.family], [np.zeros(1)]
        linear, start = linear_predictors(targets.formula, self.family, targets.levels, rows), len(targets.labels)
        others = len(self.family.further) + len(targets.levels) + _MOST_OF_A_GROUPING * len(targets.formula.random)
        if not 0 <= start - sum(len(own.positions) for own in linear) <= others:
            raise InputError(DAMAGED)
        self.designs, self.first = [own.as_design() for own in linear if not own.parameter], linear[0]
        for grouping in groupings:
            self._add_to_first(_group_effects(grouping, start))
            start += len(self.designs[0].blocks[-1].columns)
        with_formula = {own.parameter: own for own in linear}
        self.further = [
            LINKS[parameter.links[0]].inverse(ExprMath, self._predictor(with_formula[name].as_design()))
            if name in with_formula
            else self._parameter(name)
            for name, parameter in self.family.further.items()
        ]

    def _add_to_first(self, block: Block) -> None:
        self.designs[0] = replace(self.designs[0], blocks=(*self.designs[0].blocks, block))

    def _predictor(self, design: Design) -> Expr:
        self.designs.append(design)
        return predictor(len(self.designs) - 1)

    def _parameter(self, label: str) -> Expr:
        if label not in self.targets.labels:
            raise InputError(DAMAGED)
        return self._predictor(Design.of_coordinate(self.targets.labels.index(label)))

    def means(self, variance: Expr) -> dict[str | None, RowTerm]:
        """`variance` is of what is still to be added to the first predictor, by chance."""
        family, link, levels = self.family, LINKS[self.targets.link], self.targets.levels
        if family.kind is Kind.ORDERED:
            below = [link.averaged(self._parameter(label) - _ETA, variance) for label in threshold_labels(levels)]
            means = [upper - lower for lower, upper in pairwise([ZERO, *below, ONE])]
        elif family.kind is Kind.LABELS:
            scores = [ZERO, *map(predictor, range(len(levels) - 1))]
            means = [ExprMath.exp(score - reduce(partial(apply, "logaddexp"), scores)) for score in scores]
        elif self.targets.time is not None:
            shape = family.shape(*self.further)
            means = [LINKS[family.law].averaged(self.standardised_time(), variance * shape * shape)]
        elif family.is_proportional or variance is ZERO:
            means = [family.mean(link.averaged(_ETA, variance), *self.further)]
        else:
            means = [over_lognormal_rate(lambda rate: family.mean(rate, *self.further), _ETA, variance)]
        return dict(zip(levels or [None], map(self.term, means), strict=True))

    def standardised_time(self) -> Expr:
        targets, time = self.targets, self.targets.time
        assert time is not None
        if targets.baseline is None:
            found: Expr = (log(time) - _ETA) * self.family.shape(*self.further)
            return found
        strata, length = strata_of(targets.formula, self.rows), self.first.design.length
        codes = np.zeros(length, int) if strata is None else strata.codes
        intercepts, errors, means = (values[codes] for values in targets.baseline.at(time))
        centred = dense(self.first.design.whole) - means
        noise = errors[:, None] if targets.loadings is None else targets.loadings[codes] * errors[:, None]
        if sparse.issparse(noise):
            matrix = sparse.hstack([sparse.csr_array(centred), noise], format="csr")
        else:
            matrix = np.hstack([centred, noise])
        design = Design.of(np.arange(matrix.shape[1]), matrix)
        self.designs[0] = replace(design, offset=self.designs[0].offset + intercepts)
        return _ETA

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
        designs = self.designs[: max(expr.predictors) + 1]
        return RowTerm(expr, tuple(designs), tuple(self.data), self.first.design.length)


def _group_effects(grouping: Grouping, start: int) -> Block:
    """A group that the fit never saw gets none, and so the population's value."""
    codes, levels, values = grouping.factor.codes, len(grouping.factor.levels), grouping.effects.narrow
    rows, effects = np.nonzero(values * (codes >= 0)[:, None])
    shape = (len(codes), levels * values.shape[1])
    matrix = sparse.csr_array((values[rows, effects], (rows, effects * levels + codes[rows])), shape)
    return Design.of(start + np.arange(shape[1]), matrix).blocks[0]
