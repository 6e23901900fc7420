"""A regression: a learnt design on some rows, with the user's priors and question.

`plan` learns each design from the user's table, and applies it to that table's rows. `regression_on` applies it to any
other table. `builder.declare` turns either into a PyMC model, and all that follows the fit reads the `Regression`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from workbench.common.arrays import Array
from workbench.common.errors import InputError
from workbench.data import Table
from workbench.formula.design.column_types import (
    check_outcome_columns,
    columns_used,
    read_as_fitted,
    read_for,
    uses_in_fit,
)
from workbench.formula.design.complete_rows import rows_to_fit
from workbench.formula.design.groupings import Grouping
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.families.scales import describe_outcome
from workbench.formula.families.times import with_causes_swapped
from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, term_label
from workbench.formula.language.typed_priors import POSITIVE, UNIT, Prior
from workbench.formula.language.usage import columns_of, usages_of
from workbench.formula.language.variables import Factor, Variables
from workbench.formula.learning.default_priors import CentredSigma
from workbench.formula.learning.learnt_design import LearntDesign, learn_design
from workbench.formula.learning.model_frame import ModelFrame, model_frame
from workbench.formula.question import Question, inputs_of_mean
from workbench.formula.targets import Targets
from workbench.formula.weights.propensity import fit_propensity
from workbench.formula.weights.survey import survey_design
from workbench.formula.weights.weighted_request import check_weighted_frame
from workbench.likelihood.sampling_units import SamplingUnits
from workbench.likelihood.weighting import Weighting
from workbench.results.records.base import extended
from workbench.results.records.descriptions import Outcome
from workbench.size_limits import MAX_EFFECT_VALUES


@dataclass(frozen=True, eq=False)
class Regression(ModelFrame):
    """A model frame with its priors. It learns nothing from its own rows: all of that is in `learnt`."""

    learnt: LearntDesign
    question: Question
    chosen_priors: Mapping[str, Prior]  # by the names that the user gave, some of which may be other models'
    weighting: Weighting | None = None  # a survey's or a propensity's. The design is learnt without it, as R learns it
    imputed: Mapping[str, Array] = field(default_factory=dict)  # by column, the rows whose value is not the data's own

    @classmethod
    def of(
        cls,
        learnt: LearntDesign,
        frame: ModelFrame,
        question: Question,
        chosen_priors: Mapping[str, Prior],
        weighting: Weighting | None = None,
        imputed: Mapping[str, Array] | None = None,
    ) -> "Regression":
        """Return the regression of a design on a frame: the one that it was learnt from, or one from `frame_on`."""
        rows = frame.variables
        return cls(
            formula=learnt.formula,
            family=learnt.family,
            link=learnt.link,
            variables=Variables(rows.frame, learnt.memory, rows.where, learning=False, weights=rows.weights),
            response=frame.response,
            groupings=frame.groupings,
            strata=frame.strata,
            linear=frame.linear,
            learnt=learnt,
            question=question,
            chosen_priors=chosen_priors,
            weighting=weighting,
            imputed=imputed or {},
        )

    def on_frame(self, frame: pd.DataFrame, where: Callable[[int], str] | None = None) -> "Regression":
        """Return the same regression on other values of the same rows and columns, as after an imputation.

        The learnt design, the frequencies and a survey's design stay. A propensity is estimated afresh. `where`
        names a row for a message, if the rows have other numbers than these.
        """
        rows = self.variables
        variables = Variables(frame, self.learnt.memory, where or rows.where, learning=False, weights=rows.weights)
        weighting = fit_propensity(variables, self.question) if self.question.propensity else self.weighting
        return self._on_variables(variables, weighting, self.imputed)

    def _on_variables(
        self, variables: Variables, weighting: Weighting | None, imputed: Mapping[str, Array]
    ) -> "Regression":
        frame = self.learnt.frame_on(variables)
        return Regression.of(self.learnt, frame, self.question, self.chosen_priors, weighting, imputed)

    def without_propensity(self) -> "Regression":
        """Return the regression without any propensity weights. A survey's weights stay."""
        if self.question.propensity is None:
            return self
        return replace(self, question=replace(self.question, propensity=None), weighting=None)

    def with_formula(self, formula: Formula, question: Question) -> "Regression":
        """Return a model of the same rows and outcome with other terms, under default priors of its own."""
        rows = self.variables
        variables = Variables(rows.frame, dict(rows.memory), rows.where, learning=True, weights=rows.weights)
        frame = model_frame(formula, self.family, self.link, variables, self.response)
        return Regression.of(learn_design(frame, self.weight_column), frame, question, {}, self.weighting, self.imputed)

    def of_competing_cause(self) -> "Regression":
        """Return the regression of the competing event's hazard on the same predictors, under default priors.

        It gives no risks. A named effect only sets the reference of its contrasts.
        """
        formula = with_causes_swapped(self.formula)
        rows = self.variables
        variables = Variables(rows.frame, dict(rows.memory), rows.where, learning=True, weights=rows.weights)
        family = FAMILIES[self.family]
        frame = model_frame(formula, self.family, self.link, variables, family.kind.read(family, formula, variables))
        question = replace(self.question, time=None, by=(), better=None)
        return Regression.of(learn_design(frame, self.weight_column), frame, question, {}, self.weighting, self.imputed)

    def of_rows(self, positions: Array) -> "Regression":
        """Return the regression of the same design on some of its rows, which are given in ascending order."""
        rows = self.variables
        if len(positions) == len(rows.frame):
            return self
        variables = Variables(
            rows.frame.iloc[positions],
            self.learnt.memory,
            where=lambda position: rows.where(int(positions[position])),
            learning=False,
            weights=None if rows.weights is None else rows.weights[positions],
        )
        weighting = self.weighting.of_rows(positions) if self.weighting else None
        imputed = {name: is_imputed[positions] for name, is_imputed in self.imputed.items()}
        return self._on_variables(variables, weighting, imputed)

    def repeated(self) -> "Regression":
        """Return the regression on the table with each row repeated by its weight, and no weights."""
        rows = self.units.row_of_observation
        variables = Variables(self.variables.frame.iloc[rows], self.learnt.memory, self.variables.where, learning=False)
        frame = self.learnt.frame_on(variables)
        # The priors come out alike, but whether the groups are far apart is judged by the rows, which are now more.
        return Regression.of(learn_design(frame, self.weight_column), frame, self.question, self.chosen_priors)

    @property
    def columns(self) -> list[str]:
        """The columns without which a row could not be fitted. One that only makes subgroups is not among them."""
        uses = uses_in_fit([self.formula], self.weight_column)
        optional = self.question.optional_columns(columns_used(uses))
        return [name for name in columns_used([*uses, *self.question.uses]) if name not in optional]

    def is_observed(self, columns: Iterable[str]) -> Array:
        """Return which rows have no imputed value in these columns. Only such values may be described as data."""
        is_observed = np.ones(len(self.variables.frame), bool)
        for name in self.imputed.keys() & columns:
            is_observed &= ~self.imputed[name]
        return is_observed

    @property
    def has_observed_outcome(self) -> Array:
        """Which rows' outcome, with any exposure, is the data's own. Only another program imputes one."""
        return self.is_observed(columns_of((self.formula.outcome, *self.formula.offsets)))

    def observed_values(self, name: str) -> pd.Series:
        """Return a column without its imputed values or, if it has no others, as it is."""
        column, is_observed = self.variables.frame[name], self.is_observed([name])
        return column[is_observed] if name in self.imputed and is_observed.any() else column

    def subgroup_variable(self, by: str) -> Node:
        """Return a column of --by under the labels that the option gives its codes, or else those of the formula."""
        return self.question.by_factors.get(by) or self._as_labelled(by)

    def subgroups_in(self, column: pd.Series) -> Factor:
        """Return some rows of a column of --by as a factor, whose levels are the subgroups."""
        return self._as_factor(column, self.subgroup_variable(str(column.name)))

    @property
    def units(self) -> SamplingUnits:
        """What the rows stand for in the fit. Any clusters are known only to the compiled model's units."""
        weights = self.weighting.weights if self.weighting else self.weights
        return SamplingUnits(self.design.length, weights, weighting=self.weighting)

    @property
    def survey(self) -> Weighting | None:
        """The weighting by which the rows describe their population. Propensity weights leave that as it is."""
        return self.weighting if self.question.is_survey else None

    @property
    def population_sizes(self) -> Array:
        """Each row's weight in an average over the population: its size, times any sampling weight."""
        return self.sizes * self.survey.weights if self.survey else self.sizes

    @property
    def weight_column(self) -> str | None:
        """The name of the column of frequencies."""
        return self.learnt.weight_column

    @property
    def time(self) -> float | None:
        """The time by which the mean is a risk. Where other events may compete, one less the survival is no risk."""
        is_risk = self.kind.is_timed and self.response.competing is None
        return self.question.time if is_risk else None

    @property
    def lacks_time(self) -> bool:
        """Whether the outcome is a time to an event, and no time was named by which to give its risk."""
        return self.formula.is_timed and self.question.time is None

    @property
    def targets(self) -> Targets:
        """The model's mean, for any rows."""
        return Targets(
            formula=self.formula,
            family=self.family,
            link=self.link,
            memory=self.learnt.memory,
            labels=tuple(self.default_priors),
            levels=self.response.levels,
            time=self.time,
            is_competed=self.response.competing_event is not None,
        )

    @cached_property
    def outcome(self) -> Outcome:
        """The record of the outcome's scale."""
        outcome = describe_outcome(self.formula, self.family, self.link, self.response.event, self.time is not None)
        return extended(outcome, competing=self.response.competing, competing_event=self.response.competing_event)

    @property
    def exposures(self) -> Array | None:
        """The exposure of each row's count, such as its person-time, if the outcome is a rate."""
        if self.offset is None or self.outcome.scale != "count_per_exposure":
            return None
        return np.asarray(np.exp(self.offset))

    @property
    def default_priors(self) -> dict[str, Prior]:
        """The default prior of every parameter, by its label."""
        return self.learnt.default_priors.by_label

    @property
    def priors(self) -> dict[str, Prior]:
        """The prior of every parameter: the user's, or else the default."""
        return self.default_priors | self.chosen

    @property
    def has_default_priors(self) -> bool:
        """Whether any parameter keeps its default prior."""
        return len(self.chosen) < len(self.default_priors)

    @cached_property
    def prior_names(self) -> dict[str, list[str]]:
        """The parameters that each name in --prior sets. A term's name sets all its coefficients."""
        names: dict[str, list[str]] = {}
        for linear in self.linear:
            prefix = f"{linear.parameter}_" if linear.parameter else ""
            for piece in linear.design.pieces:
                positions = linear.positions[linear.design.columns_of([piece])]
                names.setdefault(prefix + term_label(piece.term), []).extend(self.coefficients[i] for i in positions)
        return names | {label: [label] for label in self.default_priors}

    @cached_property
    def chosen(self) -> dict[str, Prior]:
        """The user's priors, by parameter. One that is given for a parameter overrides one for its term."""
        names = [name for name in self.chosen_priors if name in self.prior_names]
        of_terms = [name for name in names if name not in self.default_priors]
        of_parameters = [name for name in names if name in self.default_priors]
        priors: dict[str, Prior] = {}
        for name in (*of_terms, *of_parameters):
            priors |= dict.fromkeys(self.prior_names[name], self.chosen_priors[name])
        for label, prior in priors.items():
            _check_range(label, prior, self.default_priors[label])
        return priors

    @cached_property
    def to_centred(self) -> Array:
        """The matrix from the coefficients and thresholds to what their priors are about. The user's are as given."""
        is_chosen = np.array([label in self.chosen for label in (*self.coefficients, *self.thresholds)], bool)
        return np.where(is_chosen[:, None], np.eye(len(is_chosen)), self.learnt.default_priors.to_centred)

    def centred_sigmas(self, grouping: Grouping) -> dict[str, CentredSigma]:
        """Return the sigmas whose prior is about the centred effect. A user's prior on them leaves none."""
        sigmas = self.learnt.default_priors.centred_sigmas[self.groupings.index(grouping)]
        is_default = self.chosen.keys().isdisjoint([*sigmas, *grouping.correlation_priors])
        return sigmas if is_default else {}


def _check_range(label: str, prior: Prior, default: Prior) -> None:
    low, high = default.range
    prior_low, prior_high = prior.range
    if prior_low < low or prior_high > high:
        example = {POSITIVE: "HalfNormal or LogNormal", UNIT: "Beta"}.get((low, high), "Uniform")
        raise InputError(
            f"{label} lies between {low:g} and {high:g}, and its prior {prior.typeset()} does not. "
            f"Use one such as {example}."
        )


def regression_on(
    table: Table, learnt: LearntDesign, question: Question, chosen_priors: Mapping[str, Prior]
) -> Regression:
    """Return the regression of a learnt design on another table, learning nothing from that table.

    Its parameters have the labels, the meanings and the priors that they had in the first. A level that no row has
    keeps its column, which is then all zero.

    Parameters
    ----------
    table
        Rows that lack a value which this model needs, or have no weight or no trials, are left out. A survey's
        design is this table's own, and a propensity is estimated from it.
    learnt, question, chosen_priors
        Usually the fields of those names in the first table's regression.

    Raises
    ------
    InputError
        If a column is absent or holds what the family cannot take, or a factor, a grouping, the strata or the outcome
        has a level that the first table lacked. `check_fittable` tells whether the rows could be fitted alone.
    """
    formulas = [learnt.formula]
    uses = uses_in_fit(formulas, learnt.weight_column)
    columns = columns_used([*uses, *question.uses])
    table = question.with_crossings(table)
    table = read_as_fitted(table.spelt_as(columns), uses, learnt.memory)
    table = read_for(table, question.uses)
    check_outcome_columns(table, learnt.formula.outcome)
    optional = question.optional_columns(columns_used(uses))
    rows = rows_to_fit(
        table, columns, formulas, learnt.weight_column, learnt.memory, optional, question.sampling_weights
    )
    variables = rows.variables
    weighting = weighting_of(question, variables, table, rows.positions)
    return Regression.of(learnt, learnt.frame_on(variables), question.about(variables.frame), chosen_priors, weighting)


def weighting_of(question: Question, rows: Variables, table: Table, positions: Array) -> Weighting | None:
    """Return the survey's or the propensity's weighting, if either is asked for, of the rows at these positions."""
    if question.is_survey:
        return survey_design(table, question, positions)
    return fit_propensity(rows, question) if question.propensity else None


def check_fittable(frame: ModelFrame, question: Question) -> None:
    """Refuse rows from which the model cannot be fitted, or the question cannot be answered."""
    check_weighted_frame(frame, question)
    family, text = FAMILIES[frame.family], frame.formula.text
    if family.is_binary:
        _check_groups_have_several_outcomes(frame)
    is_logit = family.is_binary and frame.link == "logit"
    if question.case_control and not (is_logit or frame.kind.strata_are_matched_sets):
        raise InputError(
            f"--case-control needs a logit, since only an odds ratio is the same in such a sample as in the "
            f"population. “{text}” is {frame.family}, with the {frame.link} link."
        )
    if frame.follow_up and not frame.follow_up.events:
        raise InputError(f"No row of “{text}” has an event, so there is nothing to fit. Check how it is coded.")
    if frame.response.intervals and not frame.response.intervals.has_event.any():
        raise InputError(f"No interval of “{text}” has an end, so no row had the event. Check the right ends.")
    if frame.response.competing_event and frame.groupings:
        raise InputError(
            "Random effects cannot be combined with competing =, since a risk would depend on how each group's effects "
            "on the two causes are related. Put the group in --cluster or strata() or, for the event's cause-specific "
            "ratios alone, leave competing out."
        )
    for by in question.by:
        _check_subgroup_count(by, frame)
    for column in question.effects:
        _check_effect_has_a_figure(column, frame, question)
    frame.kind.check_rows(frame)


def _check_subgroup_count(by: str, frame: ModelFrame) -> None:
    count = frame.variables.frame[by].nunique()
    if not 1 < count <= MAX_EFFECT_VALUES:
        raise InputError(
            f"--by takes a column of 2 to {MAX_EFFECT_VALUES} values, and {by} has {count:,}. "
            "For a number, add a column of bands to the table."
        )


def _check_effect_has_a_figure(column: str, frame: ModelFrame, question: Question) -> None:
    """Refuse an effect of a column that has no ratio of its own in the model, unless risks can be compared instead."""
    formula = frame.formula
    if column in usages_of(formula) or column not in inputs_of_mean(formula):
        return
    if frame.kind.strata_are_matched_sets and column in columns_of(formula.strata):
        raise InputError(
            f"{column} makes the matched sets of “{formula.text}”, so its effect is conditioned away. "
            "Give --effect a predictor."
        )
    if formula.is_timed and question.time is None:
        raise InputError(
            f"“{formula.text}” has no ratio for {column}, so --effect compares the risks by some time. "
            "Add one, as --time 365."
        )


def _check_groups_have_several_outcomes(frame: ModelFrame) -> None:
    for grouping in frame.groupings:
        if "Intercept" in grouping.effects.labels and np.bincount(grouping.factor.codes, frame.sizes).max() <= 1:
            raise InputError(
                f"Each {grouping.name} has a single yes/no outcome, which cannot show how much they differ. "
                "Take that random effect out."
            )
