"""Outcomes that are one number in each row, with a distribution of their own: amounts, counts, yes or no, and times."""

from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.common.arrays import Array
from workbench.formula.families.family import Family, GraphLibrary, ModelBuilder, Observations, OutcomeKind
from workbench.formula.families.links import LINKS
from workbench.formula.families.supports import BINARY, COUNT
from workbench.formula.language.terms import Formula

if TYPE_CHECKING:
    from workbench.formula.families.response import Response
    from workbench.formula.language.variables import Variables
    from workbench.graph.pytensor_modes import Tensor
    from workbench.likelihood.sampling_units import SamplingUnits


class NumericOutcome(OutcomeKind):
    """An amount, a count, a yes or no, or a count out of some trials: the outcome of a generalised linear model."""

    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        from workbench.formula.families.response import read_event, read_response

        node = formula.outcome
        if node.is_call("cbind"):
            return read_response(node, variables)
        if family.is_binary:
            return read_event(node, variables)
        response = read_response(node, variables)
        family.support.check(response.values, str(node), family.name, variables.where)
        return response

    def add_likelihood(self, family: Family, rows: Observations, builder: ModelBuilder) -> None:
        builder.observe(self.distribution(family, builder.family_parameters(), rows.response, builder.library))

    def distribution(
        self, family: Family, parameters: list[Any], response: "Response", library: GraphLibrary
    ) -> "Tensor":
        """Return the outcome's distribution, given each of the family's parameters as a graph."""
        size = len(response.values)
        arguments = family.arguments(*parameters)
        if response.trials is not None:
            arguments = arguments | {"n": response.trials}
        if family.distribution in library.ours:
            return library.ours[family.distribution]()(*arguments.values(), size=size)
        return getattr(library.pm, family.distribution).dist(**arguments, shape=size)

    def notes(self, family: Family, response: "Response") -> list[str]:
        if response.event and response.event.value != "1" and not self.is_about_an_event(family, response):
            return [f"The outcome is taken as 1 where {response.event_text}, and 0 elsewhere."]
        return []

    def is_about_an_event(self, family: Family, response: "Response") -> bool:
        return family.is_binary or response.trials is not None

    def can_condition_on_strata(self, family: Family) -> bool:
        return family.is_binary

    def count_events(self, family: Family, rows: Observations) -> float | None:
        """Return the total of the counts or, out of trials, the fewer of the events and the non-events."""
        if family.support not in (BINARY, COUNT):
            return None
        counts, trials = rows.response.values, rows.response.trials
        events = _effective_total(family, counts, rows.units)
        if not family.is_out_of_trials:
            return events
        non_events = (1 if trials is None else trials) - counts
        return min(events, _effective_total(family, non_events, rows.units))

    def typical_value(self, rows: Observations) -> float | None:
        mean = rows.units.mean(rows.response.values)
        if rows.response.trials is None:
            return mean
        return mean / rows.units.mean(rows.response.trials)

    def on_link_scale(self, rows: Observations) -> Array | None:
        """Return the link of each outcome, after adding a half to keep it finite."""
        y, trials = rows.response.values, rows.response.trials
        if rows.link == "identity":
            return y
        if rows.link == "log":
            return np.asarray(np.log(np.abs(y) + 0.5))
        return np.asarray(LINKS[rows.link].forward((y + 0.5) / (2 if trials is None else trials + 1)))


def _effective_total(family: Family, counts: Array, units: "SamplingUnits") -> float:
    """Return the counts' total or, if they are overdispersed and mostly zero, the number of rows that have any.

    Such counts come in bunches, so a large one tells little more than a small one.
    """
    rows_with_any = units.total(counts > 0)
    if family.is_overdispersed and rows_with_any < units.sample_size / 2:
        return rows_with_any
    return units.total(counts)


class ParametricTime(NumericOutcome):
    """A time in an accelerated failure time model. Without Surv(), it is any positive amount, with none censored."""

    is_timed = True
    predictor_is_log_time = True

    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        if not formula.is_timed:
            return super().read(family, formula, variables)
        from workbench.formula.families.times import read_times

        return read_times(formula.outcome, variables, family.name, takes_logs=True)

    def distribution(
        self, family: Family, parameters: list[Any], response: "Response", library: GraphLibrary
    ) -> "Tensor":
        """Return the distribution of a time within an interval, or truncated at entry and censored at the end."""
        from workbench.inference.descriptive.time_to_event import ends_of_follow_up

        scale, *further = parameters
        location, shape = library.pt.log(scale), family.shape(*further)
        if intervals := response.intervals:
            ends = [intervals.left, intervals.right, intervals.middles]
            arguments = [library.pt.as_tensor(value, dtype="float64") for value in (*ends, location, shape)]
            return library.ours["IntervalCensored"](family.law, family.name)(*arguments, size=len(response.values))
        follow_up = response.follow_up
        entry = 0.0 if follow_up is None or follow_up.start is None else follow_up.start
        end = np.inf if follow_up is None else ends_of_follow_up(follow_up)
        arguments = [library.pt.as_tensor(value, dtype="float64") for value in (entry, end, location, shape)]
        return library.ours[family.distribution]()(*arguments, size=len(response.values))

    def is_about_an_event(self, family: Family, response: "Response") -> bool:
        return True

    def count_events(self, family: Family, rows: Observations) -> float | None:
        return rows.follow_up.events if rows.follow_up else None

    def typical_value(self, rows: Observations) -> float | None:
        """Return the time at risk for each event."""
        follow_up, intervals = rows.follow_up, rows.response.intervals
        if intervals:
            return rows.units.total(intervals.middles) / max(rows.units.total(intervals.has_event), 0.5)
        if follow_up is None:
            return super().typical_value(rows)
        at_risk = follow_up.stop if follow_up.start is None else follow_up.stop - follow_up.start
        return rows.units.mean(at_risk * rows.units.sample_size / max(follow_up.events, 0.5))

    def on_link_scale(self, rows: Observations) -> Array | None:
        return None  # a censored time is only a bound


NUMERIC = NumericOutcome()
PARAMETRIC_TIME = ParametricTime()
