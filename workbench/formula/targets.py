"""A formula's mean on any rows, as a differentiable term in its parameters.

Effects, curves and predictions are all made of such terms. They need only what a run saves, and so not PyMC.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import log
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workbench.common.arrays import Array, Matrix, random_stream
from workbench.common.errors import InputError
from workbench.formula.design.groupings import Grouping, strata_of
from workbench.formula.design.linear import LinearPredictor, linear_predictors
from workbench.formula.design.matrix import design_matrix
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.family import MeanParts
from workbench.formula.families.links import LINKS
from workbench.formula.language.terms import Formula, RandomTerm, term_label
from workbench.formula.language.variables import Factor, Memory, Variables
from workbench.formula.over_time.by_pieces import PieceSum, piece_sum
from workbench.formula.over_time.by_quadrature import cumulative_incidence, time_lost
from workbench.formula.over_time.competing_cause import CompetingCause
from workbench.formula.over_time.hazard_pieces import MOST_PIECES, HazardPieces
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Range
from workbench.likelihood.rowwise.expression import ZERO, Expr, ExprMath, column, predictor
from workbench.likelihood.rowwise.linear_predictor import Block, Design, dense
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.size_limits import MAX_RANDOM_EFFECTS

type MeanTerm = RowTerm | PieceSum

DAMAGED = "The saved fit does not match its own formula, so the run is damaged. Run the analysis again."
_ETA = predictor(0)
_MOST_PARAMETERS_OF_A_GROUPING = MAX_RANDOM_EFFECTS * (MAX_RANDOM_EFFECTS + 1) // 2


@dataclass(frozen=True, eq=False)
class Targets:
    """The quantities that a fitted formula implies for any rows.

    The terms' coordinates are the parameters as they are reported, in the order of `labels`, the coefficients first.
    After those come the effects of any groupings that are given, or else the *noises*, which are zero at the estimate.
    The first noises are a competing cause's parameters, less their estimates. The rest are standard normals that stand
    for the uncertainty of a Cox model's baselines. For a row's own risk, all strata share those. An average needs
    `loadings`, since the strata's baselines are independent.
    """

    formula: Formula
    family: str
    link: str
    memory: Memory
    labels: tuple[str, ...]
    levels: tuple[str, ...] = ()  # of the outcome
    time: float | None = None  # by which the mean is a risk
    baseline: Baseline | None = None
    loadings: Matrix | None = None  # of the standardised errors of the baselines' `pieces`, on those standard normals
    is_competed: bool = False  # whether a risk is a cumulative incidence, which needs `competing`
    competing: CompetingCause | None = None

    @property
    def range(self) -> Range | None:
        """The bounds of the mean, if it has any."""
        is_probability = bool(self.levels) or self.time is not None
        return (0.0, 1.0) if is_probability else LINKS[self.link].range

    @property
    def has_means(self) -> bool:
        """Whether there is a mean. A censored time needs a time to give the risk by, and Cox's model a baseline too."""
        kind = FAMILIES[self.family].kind
        lacks_time = self.formula.is_timed and self.time is None
        lacks_baseline = kind.needs_baseline_hazard and self.baseline is None
        lacks_competing = self.is_competed and self.competing is None
        return kind.has_mean and not (lacks_time or lacks_baseline or lacks_competing)

    @cached_property
    def pieces(self) -> HazardPieces:
        """A Cox model's baseline hazards up to the time."""
        assert self.baseline and self.time
        baselines = [self.baseline, self.competing.baseline if self.competing else None]
        return HazardPieces.of([baseline for baseline in baselines if baseline], self.time)

    @property
    def noises(self) -> int:
        """How many coordinates the noises add."""
        return self._baseline_noises + (len(self.competing.point) if self.competing else 0)

    @property
    def _baseline_noises(self) -> int:
        if self.baseline is None:
            return 0
        if self.loadings is not None:
            return int(self.loadings.shape[1])
        return 2 * MOST_PIECES if self.competing else 1

    def with_noise(self, uncertainty: Uncertainty) -> Uncertainty:
        """Return the parameters' uncertainty, extended by the noises."""
        if self.competing:
            uncertainty = self.competing.joined_to(uncertainty)
        size, count = len(uncertainty.point), self._baseline_noises
        if not count:
            return uncertainty
        wider = uncertainty.mapped(np.pad(uncertainty.point, (0, count)), np.eye(size + count, size))
        return replace(wider, latent_factor=np.eye(size + count)[:, size:])

    @property
    def can_draw_noise(self) -> bool:
        """Whether the noises have a posterior. A competing cause's may be missing, or unsound."""
        return self.competing is None or self.competing.draws is not None

    def with_noise_drawn(self, points: Array, departures: Array | None = None, stream: int = 0) -> Array:
        """Return draws of the parameters, each extended by a draw of the noises.

        `departures` are those of a competing cause's parameters, if they are not to be its own draws. Each
        `stream` gives other draws of the baselines.
        """
        if departures is None:
            departures = self.competing.departures(len(points)) if self.competing else points[:, :0]
        normals = random_stream(0, "baseline", stream).standard_normal((len(points), self._baseline_noises))
        return np.hstack([points, departures, normals])

    def on(self, frame: pd.DataFrame, where: Callable[[int], str] = str) -> Variables:
        """Return the variables of these complete rows, with the levels and the transforms that the fit learnt."""
        return Variables(frame, self.memory, where, learning=False)

    def linear_predictor(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> RowTerm:
        """Return the first linear predictor.

        Here and below, the effects of the given groupings are further coordinates, ordered by grouping, effect and
        group. Those of any other grouping are zero.
        """
        return _Expressions(self, rows, groupings).term(_ETA)

    def parameters(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> list[RowTerm]:
        """Return each of the family's parameters, on its own scale."""
        expressions = _Expressions(self, rows, groupings)
        first = LINKS[self.link].inverse(ExprMath, _ETA)
        return [expressions.term(expr) for expr in (first, *expressions.further)]

    def risk_on_its_link(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> RowTerm:
        """Return the risk by the time, on the scale of the family's law, such as the log cumulative hazard."""
        expressions = _Expressions(self, rows, groupings)
        return expressions.term(expressions.standardised_time())

    def means(self, rows: Variables, groupings: Sequence[Grouping] = ()) -> Mapping[str | None, MeanTerm]:
        """Return the mean under the key None or, if the outcome has levels, the probability of each."""
        if self.competing:
            return {None: self._cumulative_incidence(rows, self.competing)}
        return _Expressions(self, rows, groupings).means(ZERO)

    def means_over_new_groups(self, rows: Variables) -> Mapping[str | None, MeanTerm]:
        """Return the means, averaged over the distribution of the random effects."""
        if self.competing:  # such a model has none
            return self.means(rows)
        expressions = _Expressions(self, rows, ())
        return expressions.means(expressions.variance_of_new_groups())

    def time_lost(self, rows: Variables) -> MeanTerm:
        """Return the expected part of the time that comes after the event, over new groups, where nothing competes."""
        assert self.time and not self.is_competed
        if self.baseline:
            return self._sum_over_pieces(rows, self.baseline, self.time)
        expressions = _Expressions(self, rows, ())
        risk = expressions.means(expressions.variance_of_new_groups())[None]
        law = LINKS[FAMILIES[self.family].law]
        return time_lost(risk, expressions.standardised_time(), law, self.time, is_blurred=bool(self.formula.random))

    def _cumulative_incidence(self, rows: Variables, competing: CompetingCause) -> MeanTerm:
        assert self.time
        if self.baseline:
            return self._sum_over_pieces(rows, self.baseline, self.time)
        return cumulative_incidence(self.risk_on_its_link(rows), LINKS[FAMILIES[self.family].law], competing.point)

    def _sum_over_pieces(self, rows: Variables, baseline: Baseline, time: float) -> PieceSum:
        (design,) = self.linear_predictor(rows).designs
        loadings = self.pieces.loadings_of_one_stratum() if self.loadings is None else self.loadings
        is_known = ~np.isnan(baseline.at(time).intercepts)
        return piece_sum(self.pieces, design, _stratum_codes(self.formula, rows), loadings, is_known)


class _Expressions:
    """Makes expressions for some rows, and collects the designs and the data that they refer to by position."""

    def __init__(self, targets: Targets, rows: Variables, groupings: Sequence[Grouping]) -> None:
        self.targets = targets
        self.rows = rows
        self.family = FAMILIES[targets.family]
        predictors = linear_predictors(targets.formula, self.family, targets.levels, rows)
        self._check_labels(predictors)
        self.first_design = predictors[0].design
        self.data = [np.zeros(1)]  # the first place is that of a term's outcome, which a mean does not use
        self.designs = [linear.as_design() for linear in predictors if not linear.parameter]
        self._add_group_effects(groupings)
        with_formula = {linear.parameter: linear for linear in predictors}
        self.further: list[Expr] = []
        for name, parameter in self.family.further.items():
            if name in with_formula:
                eta = self._predictor(with_formula[name].as_design())
                self.further.append(LINKS[parameter.links[0]].inverse(ExprMath, eta))
            else:
                self.further.append(self._parameter(name))

    def _check_labels(self, predictors: list[LinearPredictor]) -> None:
        """Refuse a saved fit that has too few or too many parameters for its formula."""
        targets = self.targets
        others = len(targets.labels) - sum(len(linear.positions) for linear in predictors)
        most_of_groupings = _MOST_PARAMETERS_OF_A_GROUPING * len(targets.formula.random)
        if not 0 <= others <= len(self.family.further) + len(targets.levels) + most_of_groupings:
            raise InputError(DAMAGED)

    def _add_group_effects(self, groupings: Sequence[Grouping]) -> None:
        start = len(self.targets.labels)
        for grouping in groupings:
            block = _group_effects(grouping, start)
            self.designs[0] = replace(self.designs[0], blocks=(*self.designs[0].blocks, block))
            start += len(block.columns)

    def _predictor(self, design: Design) -> Expr:
        self.designs.append(design)
        return predictor(len(self.designs) - 1)

    def _parameter(self, label: str) -> Expr:
        if label not in self.targets.labels:
            raise InputError(DAMAGED)
        return self._predictor(Design.of_coordinate(self.targets.labels.index(label)))

    def term(self, expr: Expr) -> RowTerm:
        """Return the expression as a term on these rows."""
        designs = self.designs[: max(expr.predictors) + 1]
        return RowTerm(expr, tuple(designs), tuple(self.data), self.first_design.length)

    def means(self, variance: Expr) -> dict[str | None, RowTerm]:
        """Return the means, averaged over a normal addition to the first predictor that has this variance."""
        targets = self.targets
        parts = MeanParts(
            link=LINKS[targets.link],
            levels=targets.levels,
            variance=variance,
            further=self.further,
            parameter=self._parameter,
            standardised_time=None if targets.time is None else self.standardised_time,
        )
        means = self.family.kind.means(self.family, parts)
        return dict(zip(targets.levels or [None], map(self.term, means), strict=True))

    def standardised_time(self) -> Expr:
        """Return the risk by the time, on the scale of the family's law."""
        time, baseline = self.targets.time, self.targets.baseline
        assert time is not None
        if baseline is not None:
            self.designs[0] = self._log_cumulative_hazard(baseline, time)
            return _ETA
        standardised: Expr = (log(time) - _ETA) * self.family.shape(*self.further)
        return standardised

    def _log_cumulative_hazard(self, baseline: Baseline, time: float) -> Design:
        """Return the design of intercept + (x − mean)·β + error·ε, in the coefficients and the noises."""
        codes = _stratum_codes(self.targets.formula, self.rows)
        step = baseline.at(time)
        centred = dense(self.first_design.whole) - step.means[codes]
        noise = step.errors[:, None]
        if self.targets.loadings is not None:
            noise = self.targets.pieces.noise_of_totals(self.targets.loadings)
        if len(baseline.ends) > 1:  # a lone stratum's row stands for all
            noise = noise[codes]
        width = centred.shape[1]
        of_noise = Design.of(width + np.arange(noise.shape[1]), noise)
        blocks = (*Design.of(np.arange(width), centred).blocks, *of_noise.blocks)
        return Design(blocks, self.designs[0].offset + step.intercepts[codes], len(codes))

    def variance_of_new_groups(self) -> Expr:
        """Return the variance of what the random effects of new groups add to each row's predictor."""
        total = ZERO
        for term in self.targets.formula.random:
            total += self._variance_of(term)
        return total

    def _variance_of(self, term: RandomTerm) -> Expr:
        """Return |LᵀDx|², with x a row's effect columns, D their sigmas and L the correlations' Cholesky factor."""
        effects = design_matrix(term.effects, self.rows)
        no_groups = Factor(np.empty(0, int), [])
        grouping = Grouping(term_label(term.group), no_groups, effects, term.correlated)
        partial = grouping.partial_correlations(map(self._parameter, grouping.correlation_priors))
        cholesky = grouping.loadings(ExprMath, partial)
        components: dict[int, Any] = {}
        for values, sigma, row in zip(effects.narrow.T, grouping.sigmas, cholesky, strict=True):
            self.data.append(values)
            scaled = self._parameter(sigma) * (1.0 if (values == 1).all() else column(len(self.data) - 1))
            for i, loading in row.items():
                components[i] = components.get(i, ZERO) + scaled * loading
        variance: Expr = sum((component * component for component in components.values()), ZERO)
        return variance


def _stratum_codes(formula: Formula, rows: Variables) -> Array:
    strata = strata_of(formula, rows)
    return np.zeros(len(rows.frame), int) if strata is None else strata.codes


def _group_effects(grouping: Grouping, start: int) -> Block:
    """Return the block that adds each row's group's effects. A group that the fit never saw gets none."""
    codes, values = grouping.factor.codes, grouping.effects.narrow
    group_count = len(grouping.factor.levels)
    rows, effects = np.nonzero(values * (codes >= 0)[:, None])
    width = group_count * values.shape[1]
    matrix = sparse.csr_array((values[rows, effects], (rows, effects * group_count + codes[rows])), (len(codes), width))
    return Design.of(start + np.arange(width), matrix).blocks[0]
