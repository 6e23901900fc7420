"""The tables of a time to an event: by the levels of a named effect, observed beside modelled, or else in summary."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from workbench.common.words import capitalised
from workbench.report.names.contrast_words import from_link_scale, ratio_cell
from workbench.report.names.effect_numbers import IntervalEstimate, as_observed, at_mle
from workbench.report.names.formula_words import formula_words
from workbench.report.names.imputation_words import without_imputed_rows
from workbench.report.names.measures import adjustment_word, conditioning
from workbench.report.names.numbers import ABSENT, level_text, p_phrase, span, time_text
from workbench.report.names.observed_words import (
    PersonTime,
    arms_of,
    clustering_words,
    counts_from_earliest_entry,
    earliest_entry,
    estimate_of,
    estimator_name,
    has_competing_event,
    is_cause_specific,
    leading_log_rank,
    log_rank_name,
    rows_noun,
    tests_of,
    with_time_unit,
)
from workbench.report.names.quantity_names import competing_event_words, event_words
from workbench.report.names.weight_words import fixed_mix_notes
from workbench.report.tables.text_table import Cells, TextTable, compact_table
from workbench.results.main_models import describing_models
from workbench.results.records.base import Interval
from workbench.results.records.effect_results import ObservedGroup, rmst_difference_label, rmst_label
from workbench.results.records.model_results import ModelResult
from workbench.results.records.observed_results import ObservedFigure, ObservedTimes
from workbench.results.records.regression_results import RegressionResult, SurvivalGroup
from workbench.results.records.run_results import Results

_MOST_COMPARED = 3  # levels beside the reference in one table, which is as many as a printed page holds
_PERCENT = 100.0
_NOT_REACHED = "NR"


class ArmTable(NamedTuple):
    """A table with a column for each level of a named effect."""

    caption: str
    table: TextTable


def arm_tables(results: Results) -> Iterator[ArmTable]:
    """Yield a table for each named effect on a time to an event, or several if it has many levels."""
    for model in describing_models(results):
        if model.regression is None:
            continue
        for reference, *others in arms_of(model.regression).values():
            for first in range(0, len(others), _MOST_COMPARED):
                arms = [reference, *others[first : first + _MOST_COMPARED]]
                yield _Arms(model, model.regression, arms, results.level).table()


def stacked_arm_tables(results: Results) -> TextTable:
    """Return all the tables by arm as one. If there are several, each has its own heading and names its own arms."""
    tables = list(arm_tables(results))
    if len(tables) == 1:
        return tables[0].table
    width = max((len(table.columns) for _, table in tables), default=0)
    rows: list[Cells] = []
    for caption, table in tables:
        rows.append([caption])
        rows += [row if len(row) == 1 else row + [""] * (width - len(row)) for row in (table.columns, *table.rows)]
    notes = dict.fromkeys(note for _, table in tables for note in table.notes)
    return TextTable([""] * width, rows, notes=tuple(notes))


class _Arms:
    """Builds the table of some levels of one column. The first of them is the reference."""

    def __init__(
        self, model: ModelResult, regression: RegressionResult, arms: list[ObservedGroup], confidence_level: float
    ) -> None:
        self._model = model
        self._regression = regression
        self._arms = arms
        self._column = arms[0].column
        self._words = formula_words(regression)
        self._coverage = level_text(confidence_level)

    def table(self) -> ArmTable:
        """Return the table, without the rows that the run does not fill."""
        name = self._words.variable(self._column)
        rows = [*self._counts(), *self._over_follow_up(), *self._risks(), *self._restricted_means()]
        columns = [capitalised(name), *(arm.level for arm in self._arms)]
        caption = f"Time to {event_words(self._regression)} by {name}, as observed and as modelled"
        return ArmTable(
            caption, TextTable(columns, rows, notes=(" ".join([*self._notes(), *_key(rows)]), *self._tests()))
        )

    def _row(self, title: str, cell_of: Callable[[ObservedGroup], str]) -> list[Cells]:
        """Return a row with a cell for each arm, or no row if every cell is empty."""
        cells = [cell_of(arm) for arm in self._arms]
        return [[title, *cells]] if set(cells) != {ABSENT} else []

    def _contrast_row(self, title: str, cell_of: Callable[[ObservedGroup], str]) -> list[Cells]:
        cells = [cell_of(arm) for arm in self._arms[1:]]
        return [[title, "reference", *cells]] if set(cells) != {ABSENT} else []

    def _counts(self) -> list[Cells]:
        regression = self._regression
        person_time = PersonTime.of(regression)
        rows = self._row(capitalised(rows_noun(regression)), lambda arm: f"{arm.n:,}")
        for grouping in self._arms[0].units.groups:
            counts = [f"{arm.units.groups[grouping]:,}" for arm in self._arms]
            rows.append([f"Groups by {self._words.variable(grouping)}", *counts])
        return [
            *rows,
            *self._row("Events", lambda arm: _count_cell(arm.events)),
            *self._row("Competing events", lambda arm: _count_cell(arm.competing_events)),
            *self._row(capitalised(person_time.name), lambda arm: person_time.amount(arm.person_time or 0.0)),
            *self._row(with_time_unit(regression, "Median follow-up (quartiles)"), _follow_up_cell),
        ]

    def _over_follow_up(self) -> list[Cells]:
        regression = self._regression
        person_time = PersonTime.of(regression)
        return [
            ["Over all the follow-up"],
            *self._row(with_time_unit(regression, "Median time to the event"), self._median),
            *self._row(f"Events {person_time.per}", lambda arm: person_time.rate(arm.rate).cell()),
            *self._contrast_row("Observed rate ratio", lambda arm: ratio_cell(estimate_of(arm.rate_ratio))),
            *self._contrast_row(self._ratio_title(), self._modelled_ratio),
        ]

    def _median(self, arm: ObservedGroup) -> str:
        return ABSENT if is_cause_specific(self._regression) else _median_cell(arm.median)

    def _ratio_title(self) -> str:
        regression = self._regression
        name = f"cause-specific {regression.ratio_name}" if is_cause_specific(regression) else regression.ratio_name
        title = capitalised(f"{adjustment_word(regression) or 'modelled '}{name}")
        return f"{title} ({given})" if (given := conditioning(regression)) else title

    def _modelled_ratio(self, arm: ObservedGroup) -> str:
        """Return the model's own ratio of an arm to the reference, unless it differs between subgroups."""
        predictor = self._regression.predictors.get(self._column)
        if predictor and self._regression.ratio_name:
            for contrast in predictor.contrasts:
                if (contrast.level, contrast.reference) == (arm.level, self._arms[0].level) and not contrast.within:
                    return ratio_cell(from_link_scale(contrast.estimate, contrast.interval, is_ratio=True))
        return ABSENT

    def _both_ways(
        self, noun: str, label_of: Callable[[str], str], text_of: Callable[[IntervalEstimate], str]
    ) -> list[Cells]:
        """Return a quantity's observed row and its modelled one. With a noun, it is a contrast with the reference."""
        row = self._contrast_row if noun else self._row
        return [
            *row(f"Observed {noun}".strip(), lambda arm: text_of(as_observed(self._regression, label_of(arm.level)))),
            *row(f"Modelled {noun}".strip(), lambda arm: text_of(at_mle(self._model, label_of(arm.level)))),
        ]

    def _risks(self) -> list[Cells]:
        regression = self._regression
        if regression.time is None:
            return []
        labels = {
            (quantity.contrast, quantity.level): label
            for label, quantity in regression.quantities.items()
            if quantity.column == self._column and quantity.scale == "risk" and not quantity.subgroup
        }
        rows = [
            *self._both_ways("", lambda level: labels.get(("value", level), ""), _percent_cell),
            *self._both_ways(
                "difference, % points", lambda level: labels.get(("difference", level), ""), _percent_cell
            ),
            *self._both_ways("ratio", lambda level: labels.get(("ratio", level), ""), ratio_cell),
        ]
        measure = "Cumulative incidence" if has_competing_event(regression) else "Risk"
        by_time = f"by {self._words.time(regression.time)}, %"
        of_competitor = self._row("Observed", lambda arm: _percent_cell(estimate_of(arm.competing_risk)))
        return [
            *_headed(f"{measure} of {event_words(regression)} {by_time}", rows),
            *_headed(f"{measure} of {competing_event_words(regression)} {by_time}", of_competitor),
        ]

    def _restricted_means(self) -> list[Cells]:
        time, column, reference = self._regression.time, self._column, self._arms[0].level
        if time is None:
            return []
        rows = [
            *self._both_ways("", lambda level: rmst_label(column, level), IntervalEstimate.cell),
            *self._both_ways(
                "difference", lambda level: rmst_difference_label(column, level, reference), IntervalEstimate.cell
            ),
        ]
        return _headed(f"Restricted mean time free of the event, up to {self._words.time(time)}", rows)

    def _notes(self) -> Iterator[str]:
        regression = self._regression
        yield f"In brackets are {self._coverage} confidence intervals, unless the row says otherwise."
        has_risk = [estimate_of(arm.risk).value is not None for arm in self._arms]
        if any(has_risk):
            yield f"Observed figures at a time are unadjusted {estimator_name(regression)} estimates."
            if regression.survival and regression.survival.has_late_entry:
                yield (
                    "Each level's risk counts from its earliest entry, and two are compared only if both had entered "
                    "before either had an event."
                )
        has_modelled = regression.time is not None and not regression.withheld
        if not all(has_risk) and (has_modelled or any(has_risk)):
            yield "Observed risks are withheld for a level whose own follow-up does not show that time."
        if has_modelled:
            yield "Modelled ones are the model's predictions with every row set to that level, averaged."
            yield from fixed_mix_notes([self._model])
            if counts_from_earliest_entry(regression):
                yield f"They are for those with no event before {earliest_entry(regression)}."
        yield from without_imputed_rows(regression, [self._column], "Counts, observed figures and their tests")
        yield from _clustering_note(regression)

    def _tests(self) -> Iterator[str]:
        """Yield one note with the tests between all the column's levels, if it has any."""
        tests = tests_of(self._regression, self._column)
        results = []
        if (test := leading_log_rank(tests)) and test.reported_p is not None:
            results.append(f"{log_rank_name(self._regression, test)}, {p_phrase(test.reported_p)}")
            if test.strata and tests.log_rank and tests.log_rank.reported_p is not None:
                results.append(f"unstratified, {p_phrase(tests.log_rank.reported_p)}")
        if tests.gray and tests.gray.p is not None:
            results.append(f"Gray's test of the cumulative incidence, {p_phrase(tests.gray.p)}")
        if results:
            yield f"Between the levels of {self._words.variable(self._column)}: {'; '.join(results)}."


def _headed(heading: str, rows: list[Cells]) -> list[Cells]:
    return [[heading], *rows] if rows else []


def _count_cell(count: int | None) -> str:
    return ABSENT if count is None else f"{count:,}"


def _percent_cell(estimate: IntervalEstimate) -> str:
    return estimate.cell(_PERCENT)


def _follow_up_cell(group: ObservedTimes) -> str:
    length = group.follow_up
    return _with_times(length.median, length.quartiles) if length else ABSENT


def _median_cell(median: ObservedFigure | None) -> str:
    if median is None or median.estimate is None:
        return "withheld"
    return _with_times(median.estimate, median.interval or (None, None))


def _with_times(time: float, ends: Interval) -> str:
    """Return a time with two others in brackets, unless neither of those is reached."""
    low, _ = ends
    text = _time_cell(time)
    return text if low is None or math.isinf(low) else f"{text} ({span(ends, _time_cell)})"


def _time_cell(time: float) -> str:
    return _NOT_REACHED if math.isinf(time) else time_text(time)


def _key(rows: list[Cells]) -> list[str]:
    """Return the sentence that explains the abbreviation, if a cell has it."""
    is_used = any(_NOT_REACHED in cell for _, *cells in rows for cell in cells)
    return [f"{_NOT_REACHED} is not reached."] if is_used else []


def _clustering_note(regression: RegressionResult) -> Iterator[str]:
    if regression.survey:
        yield (
            "Counts and person-time are of the sample. Rates, risks and times have the survey's weights, and their "
            "intervals allow for its design."
        )
    if regression.propensity:
        yield "Observed figures, and their tests, have no propensity weights."
    if grouping := clustering_words(regression):
        note = f"The intervals of observed rates and risks allow for clustering by {grouping}."
        yield note if is_cause_specific(regression) else f"{note} Those of median times do not."


def summary_table(results: Results) -> TextTable:
    """Return the events, the rate and the median time of all the rows and of each group, where no effect has arms."""
    regressions = [model.regression for model in describing_models(results) if model.regression]
    timed = [regression for regression in regressions if regression.survival and not arms_of(regression)]
    if not timed:
        return TextTable([], [])
    # The columns' headings hold the units, so outcomes whose units differ cannot share them.
    headings = [_summary_headings(regression, level_text(results.level)) for regression in timed]
    rows = []
    for regression, own_headings in zip(timed, headings, strict=True):
        assert regression.survival
        words = formula_words(regression)
        if len(timed) > 1:
            rows.append([f"Time to {event_words(regression)}"])
        everyone, *groups = regression.survival.groups
        by = words.variable(regression.survival.by or "")
        body = [[everyone.label, *_summary_cells(regression, everyone)]]
        body += [[f"{by} {group.label}", *_summary_cells(regression, group)] for group in groups]
        if own_headings != headings[0]:
            body.insert(0, _over_filled_columns(own_headings, body))
        rows += body
    notes = dict.fromkeys(note for regression in timed for note in _notes_of_summary(regression))
    return compact_table(headings[0], rows, notes=[*notes, *_key(rows)])


def _notes_of_summary(regression: RegressionResult) -> Iterator[str]:
    by = regression.survival.by if regression.survival else None
    yield from without_imputed_rows(regression, [by] if by else [], "The groups")
    yield from _clustering_note(regression)


def _over_filled_columns(headings: Cells, rows: list[Cells]) -> Cells:
    return [heading if any(row[i] != ABSENT for row in rows) else "" for i, heading in enumerate(headings)]


def _summary_headings(regression: RegressionResult, coverage: str) -> Cells:
    person_time = PersonTime.of(regression)
    by_time = formula_words(regression).time(regression.time or 0)
    return [
        "Group",
        capitalised(rows_noun(regression)),
        "Events",
        "Competing events",
        capitalised(person_time.name),
        f"Events {person_time.per} ({coverage} CI)",
        f"{with_time_unit(regression, 'Median time')} ({coverage} CI)",
        f"{capitalised(estimator_name(regression))} risk by {by_time}, % ({coverage} CI)",
    ]


def _summary_cells(regression: RegressionResult, group: SurvivalGroup) -> Cells:
    median = ObservedFigure(estimate=math.inf if group.median is None else group.median, interval=group.interval)
    person_time = PersonTime.of(regression)
    return [
        f"{group.n:,}",
        f"{group.events:,}",
        _count_cell(group.competing_events),
        ABSENT if group.person_time is None else person_time.amount(group.person_time),
        person_time.rate(group.rate).cell(),
        ABSENT if is_cause_specific(regression) else _median_cell(None if group.is_withheld else median),
        _percent_cell(estimate_of(group.risk)),
    ]
