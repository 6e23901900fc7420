"""The table of cause-specific ratios: each predictor's for the event, beside its own for the competing event."""

from workbench.common.words import capitalised
from workbench.report.names.competing_words import CauseRatios
from workbench.report.names.contrast_words import (
    contrast_label,
    has_one_row,
    overall_label,
    p_of_contrast,
    predictors_with_rows,
    ratio_cell,
)
from workbench.report.names.measures import adjustment_word
from workbench.report.names.numbers import level_text, p_of_test
from workbench.report.names.quantity_names import competing_event_words, event_words
from workbench.report.tables.answer import IntervalMarks, answering
from workbench.report.tables.text_table import Cells, TextTable, compact_table, model_heading
from workbench.results.records.run_results import Results


def _main_ratios(results: Results) -> list[CauseRatios]:
    """Return those of the main models that have the first one's events and measure, and so can share its columns."""
    found = [ratios for model in answering(results) if (ratios := CauseRatios.of(model))]
    return [each for each in found if _subject(each) == _subject(found[0])]


def _subject(ratios: CauseRatios) -> tuple[str | None, ...]:
    return event_words(ratios.regression), competing_event_words(ratios.regression), ratios.name


def competing_caption(results: Results) -> str:
    """Return the table's caption."""
    main = _main_ratios(results)
    if not main:
        return ""
    adjusted = min((adjustment_word(ratios.regression) for ratios in main), key=len)  # what is true of them all
    return capitalised(f"{adjusted}cause-specific {main[0].name}s of the event and of the competing event")


def competing_table(results: Results) -> TextTable:
    """Return the ratios of each main model that has a competing event."""
    main = _main_ratios(results)
    if not main:
        return TextTable([], [])
    predictors = [
        predictor
        for ratios in main
        for fit in (ratios.regression, ratios.competing)
        for predictor in fit.predictors.values()
    ]
    kinds = (contrast.interval_kind for predictor in predictors for contrast in predictor.contrasts)
    marks = IntervalMarks(kinds, results.is_imputed)
    rows = [row for ratios in main for row in (*model_heading(results, ratios.model), *_rows(ratios, marks))]
    event, competing, _ = _subject(main[0])
    coverage = level_text(results.level)
    columns = ["Predictor", f"{event} ({coverage} CI)", "p", f"{competing} ({coverage} CI)", "p"]
    columns.append(f"{competing}, posterior median ({coverage} CrI)")
    survival = main[0].regression.survival
    assert survival
    notes = [
        f"There were {survival.groups[0].events:,} events of {event}, and {main[0].competing.events:,} of {competing}.",
        "Each ratio is among those who have had neither event, and need not be the ratio of cumulative incidences.",
        *marks.key(),
    ]
    return compact_table(columns, rows, notes=[" ".join(notes)])


def _rows(ratios: CauseRatios, marks: IntervalMarks) -> list[Cells]:
    regression = ratios.regression
    rows = []
    for name, other in predictors_with_rows(ratios.competing.predictors.items()):
        own = regression.predictors.get(name)
        if own is None or other.is_stratum:
            continue
        if not has_one_row(other):
            tests = p_of_test(own.association), p_of_test(other.association)
            rows.append([overall_label(regression, name, other), "", tests[0], "", tests[1], ""])
        of_event = {contrast_label(regression, contrast): contrast for contrast in own.contrasts}
        for contrast in other.contrasts:
            label = contrast_label(regression, contrast)
            row = [label]
            for predictor, each in ((own, of_event.get(label)), (other, contrast)):
                if each is None:
                    row += ["", ""]
                else:
                    row += [
                        ratio_cell(ratios.at_mle(each)) + marks.of(each.interval_kind),
                        p_of_contrast(predictor, each),
                    ]
            rows.append([*row, ratio_cell(ratios.in_posterior(contrast))])
    return rows
