"""Outcomes that are one of several levels, with an order or without one."""

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.common.words import listing
from workbench.formula.families.family import (
    Family,
    MeanParts,
    ModelBuilder,
    Observations,
    OutcomeKind,
    outcome_symbol,
)
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.likelihood.rowwise.expression import ONE, ZERO, Expr, apply, predictor, shares_of
from workbench.results.records.equations import Equation, call, name, operation
from workbench.size_limits import MAX_CATEGORICAL_LEVELS, MAX_ORDERED_LEVELS

if TYPE_CHECKING:
    from workbench.formula.families.response import OutcomeCoding, Response
    from workbench.formula.language.variables import Factor, Variables


class _Levels(OutcomeKind):
    """What the two kinds share. The response's values are the codes of the levels."""

    has_levels = True
    is_concave = True
    most_levels: int

    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        from workbench.formula.families.response import Response

        factor = variables.labels(formula.outcome)
        self._check_levels(formula.outcome, factor, variables)
        return Response.of_levels(formula.outcome, factor)

    def read_as_learnt(
        self, family: Family, formula: Formula, variables: "Variables", coding: "OutcomeCoding"
    ) -> "Response":
        from workbench.formula.families.response import Response

        node = formula.outcome
        return Response.of_levels(node, variables.on_levels(node, variables.labels(node), coding.levels))

    def _check_levels(self, node: Node, factor: "Factor", variables: "Variables") -> None:
        count = len(factor.levels)
        if not 1 < count <= self.most_levels:
            advice = "Merge some, or fit it as numbers." if count > 1 else "There is nothing to explain."
            raise InputError(
                f"The outcome {node} has {count:,} different values, and this family takes 2 to "
                f"{self.most_levels}. {advice}"
            )


def _level_totals(rows: Observations) -> Array:
    return np.bincount(rows.response.values.astype(int), rows.sizes, len(rows.response.levels))


class OrderedLevels(_Levels):
    """Ordered levels, in the cumulative link model of McCullagh (1980): link(P(y ≤ j)) = threshold_j − η."""

    has_intercept = False
    most_levels = MAX_ORDERED_LEVELS

    def _check_levels(self, node: Node, factor: "Factor", variables: "Variables") -> None:
        from workbench.formula.families.response import has_an_order, is_yes_or_no

        super()._check_levels(node, factor, variables)
        if not has_an_order(node, variables) and not is_yes_or_no(factor):
            column = listing(node.columns[:1])
            listed = ", ".join(f'"{level}"' for level in factor.levels)
            raise InputError(
                f"{column} holds labels, and the alphabet need not be their order. State it, from the lowest: "
                f"ordered({column}, levels = c({listed})) ~ ... If they have none, use --family categorical."
            )

    def add_likelihood(self, family: Family, rows: Observations, builder: ModelBuilder) -> None:
        (eta,) = builder.linear_predictors()
        cumulative = builder.library.ours[family.distribution](rows.link, len(rows.response.levels) - 1)
        builder.observe(cumulative(eta, builder.thresholds()))

    def notes(self, family: Family, response: "Response") -> list[str]:
        return [f"The levels of {response.label} are, from the lowest, {listing(response.levels, 20)}."]

    def threshold_labels(self, levels: tuple[str, ...]) -> list[str]:
        return [f"threshold[{lower}|{upper}]" for lower, upper in pairwise(levels)]

    def count_events(self, family: Family, rows: Observations) -> float:
        """Return the number of observations outside the commonest level."""
        totals = _level_totals(rows)
        return float(totals.sum() - totals.max())

    def means(self, family: Family, parts: MeanParts) -> list[Expr]:
        cumulative = [
            parts.link.averaged(parts.parameter(label) - predictor(0), parts.variance)
            for label in self.threshold_labels(parts.levels)
        ]
        return [upper - lower for lower, upper in pairwise([ZERO, *cumulative, ONE])]

    def equation(self, family: Family, rows: Observations) -> Equation:
        left = call(rows.link, call("P", operation("≤", outcome_symbol(rows), name("j"))))
        right = operation("−", name("threshold_j"), name("eta"))
        return Equation(part="stochastic", left=left, relation="=", right=right)


class UnorderedLevels(_Levels):
    """Levels with no order, in the multinomial logit: log(p_j / p_first) = η_j, with coefficients for each level."""

    has_reference_level = True
    most_levels = MAX_CATEGORICAL_LEVELS
    takes_offset = False
    instead_of_random_effects = "Use --cluster or, if the levels have an order, --family cumulative."

    def add_likelihood(self, family: Family, rows: Observations, builder: ModelBuilder) -> None:
        pm, pt = builder.library.pm, builder.library.pt
        scores = [pt.zeros(len(rows.response.values)), *builder.linear_predictors()]
        builder.observe(pm.Categorical.dist(logit_p=pt.stack(scores, axis=-1)))

    def predictor_levels(self, levels: tuple[str, ...]) -> tuple[str | None, ...]:
        return levels[1:]

    def count_events(self, family: Family, rows: Observations) -> float:
        """Return the number of observations in the rarest level."""
        return float(_level_totals(rows).min())

    def means(self, family: Family, parts: MeanParts) -> list[Expr]:
        scores = [ZERO, *map(predictor, range(len(parts.levels) - 1))]
        return list(shares_of(apply("logsumexp", *scores)))

    def equation(self, family: Family, rows: Observations) -> Equation:
        right = call(family.distribution, name("p"))
        return Equation(part="stochastic", left=outcome_symbol(rows), relation="~", right=right)


ORDERED = OrderedLevels()
UNORDERED = UnorderedLevels()
