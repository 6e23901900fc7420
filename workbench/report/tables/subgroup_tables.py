"""The subgroup analyses as rows of text, from which both their table and their forest plots are made."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from workbench.common.words import capitalised
from workbench.report.names.contrast_words import ratio_cell
from workbench.report.names.effect_numbers import IntervalEstimate
from workbench.report.names.formula_words import formula_words
from workbench.report.names.numbers import ABSENT, brief, fixed, level_text, p_of_test
from workbench.report.names.subgroup_words import SubgroupWords
from workbench.report.tables.answer import IntervalMarks
from workbench.report.tables.text_table import Cells, TextTable, compact_table
from workbench.results.main_models import answering_models
from workbench.results.records.model_results import ModelResult
from workbench.results.records.run_results import Results
from workbench.results.records.subgroup_results import ArmCounts, SubgroupAnalysis, SubgroupEffect, SubgroupEffects

_NOT_ESTIMABLE = "not estimable"


class ForestRow(NamedTuple):
    """One subgroup, or all the rows."""

    label: str
    counts: list[str]  # for each arm
    estimate: IntervalEstimate  # as it is printed, so perhaps in percentage points
    text: str
    size: int  # its observations


class ForestBlock(NamedTuple):
    """The subgroups of one column."""

    label: str
    rows: list[ForestRow]
    p: str


@dataclass(frozen=True)
class Forest:
    """One level of an effect against its reference, in every subgroup and overall."""

    title: str
    arms: list[str]  # the names of the columns of counts
    counted: str  # what those columns hold
    measure: str
    is_ratio: bool
    favoured: tuple[str, str] | None  # the arms that the left and the right side favour
    blocks: list[ForestBlock]
    overall: ForestRow
    note: str


def forests(results: Results) -> list[Forest]:
    """Return a forest for each compared level in each subgroup analysis of the main models."""
    models = answering_models(results)
    analyses = [(model, analysis) for model in models for analysis in model.subgroup_analyses]
    kinds = (
        effect.interval_kind
        for _, analysis in analyses
        for effects in (analysis.overall, *analysis.subgroups)
        for effect in effects.effects
    )
    marks = IntervalMarks(kinds, results.is_imputed)
    return [
        _ForestWriter(model, analysis, effect.level, marks).forest(names_model=len(results.models) > 1)
        for model, analysis in analyses
        for effect in analysis.overall.effects
    ]


class _ForestWriter:
    def __init__(self, model: ModelResult, analysis: SubgroupAnalysis, level: str, marks: IntervalMarks) -> None:
        assert model.regression
        self.model = model
        self.regression = model.regression
        self.analysis = analysis
        self.level = level
        self.marks = marks
        self.words = SubgroupWords(model.regression, analysis)

    def forest(self, names_model: bool) -> Forest:
        words, analysis = self.words, self.analysis
        (overall,) = self._at_level(analysis.overall)
        title = capitalised(f"{words.measure_with_outcome}, {words.effect} {self.level} against {analysis.reference}")
        sentences = [*words.sources(), *words.meaning(), *words.tests(), *self._units(overall)]
        sentences += self._weighting(overall.arms[0])
        return Forest(
            title=f"{title}, in {self.model.name}" if names_model else title,
            arms=["All" if arm.level is None else words.arm(arm.level) for arm in overall.arms],
            counted=self._counted(overall.arms[0]),
            measure=capitalised(words.measure) + (", % points" if words.is_in_percent else ""),
            is_ratio=words.is_ratio,
            favoured=words.favoured(self.level),
            blocks=list(map(self._block, analysis.subgroups)),
            overall=self._row(overall),
            note=" ".join([*sentences, *self.marks.key(), *words.gaps()]),
        )

    def _at_level(self, effects: SubgroupEffects) -> list[SubgroupEffect]:
        return [effect for effect in effects.effects if effect.level == self.level]

    def _block(self, effects: SubgroupEffects) -> ForestBlock:
        p = p_of_test(effects.interaction) if effects.interaction else ABSENT
        return ForestBlock(self.words.column(effects), list(map(self._row, self._at_level(effects))), p)

    def _row(self, effect: SubgroupEffect) -> ForestRow:
        estimate = IntervalEstimate(effect.estimate, effect.interval, effect.interval_kind)
        factor = 100.0 if self.words.is_in_percent else 1.0
        text = _NOT_ESTIMABLE
        if estimate.value is not None:
            text = (ratio_cell(estimate) if self.words.is_ratio else estimate.cell(factor)) + self.marks.of(
                estimate.kind
            )
        counts = list(map(_counts_text, effect.arms))
        size = sum(arm.n for arm in effect.arms)
        return ForestRow(effect.subgroup or "Overall", counts, estimate.scaled(factor), text, size)

    def _counted(self, arm: ArmCounts) -> str:
        if arm.person_time is not None:
            return "events/time" if self.regression.survival else "events/exposure"
        if arm.events is not None:
            return "events/total"
        return "n" if arm.mean is None else "mean (n)"

    def _units(self, overall: SubgroupEffect) -> Iterator[str]:
        """Yield what the counts are of, where that does not go without saying."""
        words = formula_words(self.regression)
        units = self.regression.units
        if self.regression.described_outcome.scale in ("log_measurement", "transformed"):
            yield f"The means are of {words.outcome}."
        if overall.arms[0].person_time is not None:
            if self.regression.survival:
                yield f"Time is the time at risk{f', in {words.time_unit}' if words.time_unit else ''}."
            else:
                yield f"The exposure is {words.exposure}."
        elif units and units.groups:
            finest = words.variable(next(iter(units.groups)))
            yield f"The counts are of observations, of which one {finest} may have several."

    def _weighting(self, arm: ArmCounts) -> Iterator[str]:
        """Yield which of the figures have the weights of a survey or a propensity."""
        if self.regression.propensity:
            observed = "counts" if arm.mean is None else "means and counts"
            yield f"The estimates have the propensity weights, and the {observed} beside them do not."
        elif self.regression.survey and self.regression.survey.weights:
            weighted = "estimates" if arm.mean is None else "estimates and the means"
            yield f"The {weighted} have the survey's weights, and the counts beside them do not."


def _counts_text(arm: ArmCounts) -> str:
    if arm.events is None:
        return f"{arm.n:,}" if arm.mean is None else f"{brief(arm.mean)} ({arm.n:,})"
    if arm.person_time is None:
        return f"{fixed(arm.events, 0)}/{arm.n:,}"
    return f"{fixed(arm.events, 0)}/{fixed(arm.person_time, 0) if arm.person_time >= 100 else brief(arm.person_time)}"


def subgroup_effect_table(results: Results, p_heading: str = "p for interaction") -> TextTable:
    """Return the figures of all the forests. Where there are several, each is headed by its title."""
    all_forests = forests(results)
    if not all_forests:
        return TextTable([], [])
    rows: list[Cells] = []
    for forest in all_forests:
        if len(all_forests) > 1:
            rows.append([forest.title])
        for block in forest.blocks:
            for position, row in enumerate(block.rows):
                rows.append(_cells(block.label, row, block.p) if position == 0 else _cells("", row, ""))
        rows.append(_cells(forest.overall.label, forest.overall._replace(label=""), ""))

    first_arm = _shared([f"{forest.arms[0]}, {forest.counted}" for forest in all_forests])
    counted = _shared([forest.counted for forest in all_forests]) or "observed"
    reference = _shared([f"{forest.arms[-1]}, {forest.counted}" for forest in all_forests])
    measure = _shared([forest.measure for forest in all_forests]) or "Estimate"
    columns = [
        "Subgroup",
        "Level",
        first_arm or f"Compared, {counted}",
        reference or f"Reference, {counted}",
        f"{measure} ({level_text(results.level)} CI)",
        p_heading,
    ]
    return compact_table(columns, rows, text_columns=2, notes=_notes(all_forests))


def _notes(all_forests: list[Forest]) -> list[str]:
    """Return the note of each analysis, once. Where they differ, each begins with the title of its first forest."""
    titles: dict[str, str] = {}
    for forest in all_forests:
        titles.setdefault(forest.note, forest.title)
    return list(titles) if len(titles) == 1 else [f"{title}. {note}" for note, title in titles.items()]


def _cells(variable: str, row: ForestRow, p: str) -> Cells:
    compared, *reference = row.counts  # an amount has no arms, and so one count
    return [variable, row.label, compared, "".join(reference), row.text, p]


def _shared(texts: list[str]) -> str | None:
    """Return the text, if they are all the same."""
    return texts[0] if len(set(texts)) == 1 else None


def subgroup_caption(results: Results) -> str:
    """Return the caption of that table."""
    titles = [forest.title for forest in forests(results)]
    return f"{titles[0]}, by subgroup" if len(titles) == 1 else "Effects by subgroup"
