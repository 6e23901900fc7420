"""One formula, family and link on some rows: the outcome, the designs and the groups, with no prior yet.

R calls this the model frame. The default priors are learnt from one, and a `Regression` is one with its priors.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from workbench.common.arrays import Array, value_of_each_group
from workbench.formula.design.groupings import Grouping, grouping_of, strata_of
from workbench.formula.design.linear import LinearPredictor, linear_predictors
from workbench.formula.design.matrix import DesignMatrix
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.family import OutcomeKind, Parameter
from workbench.formula.families.response import Response
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula
from workbench.formula.language.variables import Factor, Variables, labels_argument
from workbench.likelihood.partial.follow_up import FollowUp
from workbench.likelihood.sampling_units import SamplingUnits


@dataclass(frozen=True, eq=False)
class ModelFrame:
    """A formula, evaluated on some rows. `model_frame` makes one."""

    formula: Formula  # as the family takes it
    family: str
    link: str
    variables: Variables
    response: Response
    groupings: list[Grouping]
    strata: Factor | None
    linear: list[LinearPredictor]  # those of the family's first parameter come first

    @property
    def kind(self) -> OutcomeKind:
        """The family's kind of outcome."""
        return FAMILIES[self.family].kind

    @property
    def design(self) -> DesignMatrix:
        """The design of the family's first parameter."""
        return self.linear[0].design

    @property
    def offset(self) -> Array | None:
        """The offset of the family's first parameter."""
        return self.linear[0].offset

    @cached_property
    def follow_up(self) -> FollowUp | None:
        """The times to an event with their strata, if the outcome is written Surv(...)."""
        follow_up = self.response.follow_up
        if follow_up and self.strata:
            return replace(follow_up, strata=self.strata.codes)
        return follow_up

    @property
    def weights(self) -> Array | None:
        """The rows' weights, or None if each occurs once."""
        return self.variables.weights

    @property
    def units(self) -> SamplingUnits:
        """What the rows stand for. Any clusters are known only to the compiled model's units."""
        return SamplingUnits(self.design.length, self.weights)

    @property
    def frequencies(self) -> Array:
        """How many times each row occurs."""
        return self.units.counts

    @property
    def sizes(self) -> Array:
        """How many observations each row stands for: its frequency, times any number of trials."""
        trials = self.response.trials
        return self.frequencies if trials is None else self.frequencies * trials

    @property
    def weights_count_sets(self) -> bool:
        """Whether each weight says how often a whole matched set occurs."""
        if not self.kind.strata_are_matched_sets or self.weights is None or self.strata is None:
            return False
        return value_of_each_group(self.strata.codes, self.weights) is not None

    def levels_of(self, column: pd.Series) -> Factor:
        """Return some rows of a column as a factor, under the labels that the formula gives its codes, if any."""
        return self._as_factor(column, self._as_labelled(str(column.name)))

    def _as_labelled(self, name: str) -> Node:
        """Return the formula's call of factor() that gives a column's codes labels, or else the column itself."""
        formula, column = self.formula, Node("column", name)
        nodes = (node for root in (formula.outcome, *formula.predictors, *formula.strata) for node in root.walk())
        return next((node for node in nodes if labels_argument(node) and node.args[0] == column), column)

    def _as_factor(self, column: pd.Series, variable: Node) -> Factor:
        return Variables(column.to_frame(), self.variables.memory, str, learning=False).labels(variable)

    @property
    def constants(self) -> dict[str, Parameter]:
        """The further parameters that have no formula."""
        further = FAMILIES[self.family].further
        return {name: parameter for name, parameter in further.items() if name not in self.formula.parts}

    @property
    def thresholds(self) -> list[str]:
        """The labels of the thresholds between the outcome's levels, if it has any."""
        return self.kind.threshold_labels(self.response.levels)

    @cached_property
    def coefficients(self) -> list[str]:
        """The coefficients' labels. A column that shares its name with another parameter keeps its backticks."""
        taken = {*self.constants, *self.thresholds}
        for grouping in self.groupings:
            taken.update(grouping.parameter_labels)
        labels = []
        for linear in self.linear:
            for column in linear.design.labels:
                label = linear.prefix + column
                while label in taken:
                    label = f"`{label}`"
                labels.append(label)
                taken.add(label)
        return labels


def model_frame(formula: Formula, family: str, link: str, variables: Variables, response: Response) -> ModelFrame:
    """Evaluate a formula's right side on the variables' rows, whose outcome has been read as `response`."""
    return ModelFrame(
        formula=formula,
        family=family,
        link=link,
        variables=variables,
        response=response,
        groupings=[grouping_of(term, variables, allow_new=False) for term in formula.random],
        strata=strata_of(formula, variables),
        linear=linear_predictors(formula, FAMILIES[family], response.levels, variables),
    )
