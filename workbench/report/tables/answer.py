"""The report's main table: the MLE beside the posterior, in the field's own measure.

A model's rows are first gathered in blocks, such as its odds ratios or one named effect. The table, its figure and the
exported methods are all made from those blocks.
"""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from workbench.common.words import capitalised, counted, listing, quoted
from workbench.report.names.contrast_words import (
    contrast_label,
    from_link_scale,
    has_one_row,
    nonlinearity_label,
    overall_label,
    p_of_contrast,
    predictors_with_rows,
    ratio_cell,
)
from workbench.report.names.effect_numbers import IntervalEstimate, at_mle, in_posterior
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import (
    adjustment_word,
    conditioning,
    effect_outcome,
    main_quantity,
    measure_of,
    measure_with_outcome,
    row_title,
)
from workbench.report.names.method_names import interval_name, mle_name
from workbench.report.names.numbers import ABSENT, level_text, p_of_test
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.report.names.reported_tests import interaction_tests
from workbench.report.names.weight_words import fixed_mix_notes
from workbench.report.tables.effect_tables import (
    NUMBER_NEEDED,
    EffectRow,
    comparison_label,
    comparison_rows,
    has_number_needed,
    has_plain_risks,
    quantity_row,
)
from workbench.report.tables.regression_tables import SHARE_OF_EVENTS
from workbench.report.tables.text_table import Cells, TextTable, compact_table, is_heading
from workbench.results.answer_quantities import MOST_QUANTITIES, arrays_holding, main_labels, select_for_answer
from workbench.results.main_models import answering_models
from workbench.results.records.base import IntervalKind, updated
from workbench.results.records.effect_results import NamedEffect
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast, Predictor
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

_MOST_LEVELS_IN_FULL = 3  # of a named effect; with more, each level gets one row
_STANDARDISED_EFFECTS = "standardised effects"
_OTHER_QUANTITIES = "other quantities"
_NOTE_ON_TESTS = "Beside an estimate, p tests that estimate. An overall p tests all of a predictor's terms."
_NOTE_ON_SIMULATED_TESTS = "p tests all of a predictor's terms, by simulation."


@dataclass(frozen=True)
class Row:
    """One quantity, with its estimates as text and, where it is drawn, as numbers."""

    label: str
    mle: str = ""
    posterior: str = ""
    kind: IntervalKind | None = None  # of the MLE's interval
    p: str = ""
    figures: tuple[IntervalEstimate, IntervalEstimate] | None = None  # the MLE and the posterior
    is_remark: bool = False  # its label spans the table


@dataclass(frozen=True)
class Block:
    """Rows of one sort, under a heading."""

    title: str  # empty where no heading is needed
    rows: list[Row]
    subject: str  # what its rows are, in a sentence
    axis: str | None = None  # the scale that its rows share, if they do
    is_ratio: bool = False


class IntervalMarks:
    """Footnote marks that tell the kinds of interval in a table apart. The commonest kind goes unmarked."""

    def __init__(self, kinds: Iterable[IntervalKind | None], is_imputed: bool, symbols: str = "*†‡§¶") -> None:
        self._is_imputed = is_imputed
        self.kinds = [kind for kind, _ in Counter(filter(None, kinds)).most_common()]
        self._names = list(dict.fromkeys(map(self._words, self.kinds)))  # after imputation, two kinds share one
        self._marks = dict(zip(self._names[1:], symbols, strict=False))

    def of(self, kind: IntervalKind | None) -> str:
        """Return the mark of a kind of interval, which may be empty."""
        return self._marks.get(self._words(kind), "") if kind else ""

    def key(self) -> list[str]:
        """Return the sentence that explains the marks, or none if the table has no intervals."""
        if not self.kinds:
            return []
        clauses = [f"In brackets are {self._names[0]}"]
        clauses += [f"{mark} marks {name}" for name, mark in self._marks.items()]
        return [f"{'; '.join(clauses)}."]

    def _words(self, kind: IntervalKind) -> str:
        intervals = f"{interval_name(kind, self._is_imputed)} intervals"
        if "reml" not in self.kinds:
            return intervals
        if kind == "reml":
            return f"{intervals}, with REML's estimates"
        return f"{intervals}, with the {'pooled MLEs' if self._is_imputed else 'MLE'}"


def answering(results: Results) -> list[ModelResult]:
    """Return the models that the main table gives, each without its posterior if that failed its checks."""
    return [with_sound_posterior(model) for model in answering_models(results)]


def with_sound_posterior(model: ModelResult) -> ModelResult:
    """Return a model without its posterior, if that failed its checks."""
    return model if model.posterior and model.posterior.status == "ok" else updated(model, posterior=None)


def blocks_of(model: ModelResult) -> list[Block]:
    """Return a model's rows of the main table: what the user asked for, then the effects, then the rest."""
    asked = [_quantity_row(model, label) for label in model.asked if label not in model.truths]
    blocks = [Block("Asked for", asked, _OTHER_QUANTITIES)]
    regression = model.regression
    if regression is None:
        blocks.append(Block("Other quantities" if asked else "", _hand_written_rows(model), _OTHER_QUANTITIES))
    else:
        for effect in regression.effects:
            if not regression.withheld and not _repeats_the_predictor(effect, regression):
                blocks += _named_effect_blocks(model, regression, effect)
        blocks.append(_predictor_block(model, regression))
        blocks.append(Block("The same, as a hazard ratio", _hazard_ratio_rows(model, regression), "hazard ratios"))
        title = "Other parameters" if regression.predictors else ""
        blocks.append(Block(title, _other_parameter_rows(model, regression), _OTHER_QUANTITIES))
    return [block for block in blocks if block.rows]


def _quantity_row(model: ModelResult, label: str) -> Row:
    mle = at_mle(model, label)
    posterior = in_posterior(model, label)
    return Row(short_name(model, label), mle.cell(), posterior.cell(), mle.kind, figures=(mle, posterior))


def _with_count_of_rest(rows: list[Row], omitted: int) -> list[Row]:
    return [*rows, Row(f"… and {omitted:,} more", is_remark=True)] if omitted > 0 else rows


def _hand_written_rows(model: ModelResult) -> list[Row]:
    """Return the rows of a PyMC model: its derived quantities and then its parameters or, of many, the main ones.

    Derived quantities that only the posterior has come last, and only if there is room for everything that is shared.
    """
    parameters = main_labels(model, derived=False)
    all_derived = main_labels(model, derived=True)
    derived = [label for label in all_derived if label in model.mle.derived or not model.mle.parameters]
    only_sampled = [label for label in all_derived if label not in derived]
    if len(all_derived) + len(parameters) <= MOST_QUANTITIES:
        return [_quantity_row(model, label) for label in (*derived, *parameters, *only_sampled)]
    shown, left = select_for_answer(model, derived, parameters, MOST_QUANTITIES)
    if len(shown) + len(only_sampled) <= MOST_QUANTITIES:
        shown += only_sampled
    else:
        left += only_sampled
    rows = [_quantity_row(model, label) for label in shown]
    arrays = arrays_holding(model, left)
    whose = f" of {arrays}" if arrays else ""
    return [*rows, Row(f"… and {len(left):,} more{whose}", is_remark=True)]


def _other_parameter_rows(model: ModelResult, regression: RegressionResult) -> list[Row]:
    """Return the rows of a regression's spreads, its family's parameters and its further formulas."""
    scales = {parameter.part: parameter.scale for parameter in regression.parameters.values() if parameter.scale}

    def with_scale(row: Row, part: str) -> Row:
        return replace(row, label=f"{row.label} ({scale_words(scales[part])})") if part and part in scales else row

    rows = [
        with_scale(_contrast_row(model, regression, contrast, is_ratio=False), contrast.part)
        for predictor in regression.predictors.values()
        for contrast in predictor.further_contrasts
    ]
    labels = _other_parameter_labels(model, regression)
    for label in labels[:MOST_QUANTITIES]:
        parameter = regression.parameters.get(label)
        rows.append(with_scale(_quantity_row(model, label), parameter.part if parameter else ""))
    return _with_count_of_rest(rows, len(labels) - MOST_QUANTITIES)


def _other_parameter_labels(model: ModelResult, regression: RegressionResult) -> list[str]:
    """Return the labels of what the predictors' rows do not give. Beside predictors, intercepts are of no interest.

    In a further formula, a named effect's contrasts take the place of its coefficients, whose reference may differ.
    """
    predictors = regression.predictors.values()
    has_predictors = any(not predictor.is_only_further for predictor in predictors)
    replaced = {label for predictor in predictors if predictor.further_contrasts for label in predictor.coefficients}

    def is_wanted(label: str) -> bool:
        parameter = regression.parameters.get(label)
        if parameter is None:
            return True
        if parameter.role == "coefficient" and parameter.term:
            return (bool(parameter.part) or not has_predictors) and label not in replaced
        return not has_predictors or parameter.role not in ("coefficient", "threshold")

    labels = [*main_labels(model, derived=False), *main_labels(model, derived=True)]
    return [label for label in labels if is_wanted(label)]


def _repeats_the_predictor(effect: NamedEffect, regression: RegressionResult) -> bool:
    """Return whether a named effect has only odds ratios that the predictor's own rows give."""
    predictor = regression.predictors.get(effect.column)
    contrasts = predictor.contrasts if predictor and not predictor.modifiers else ()
    given = {(contrast.level, contrast.reference) for contrast in contrasts if not contrast.within}
    return all(
        comparison.odds_ratio and comparison.subgroup is None and (comparison.level, effect.reference) in given
        for comparison in effect.comparisons
    )


def _named_effect_blocks(model: ModelResult, regression: RegressionResult, effect: NamedEffect) -> Iterator[Block]:
    """Yield a block for each comparison that is given in full, and then one with a row for each of the others."""

    def row(label: str, quantity: EffectRow) -> Row:
        return Row(label, quantity.mle, quantity.posterior, quantity.interval_kind)

    outcome = effect_outcome(regression, effect)
    if conditioning(regression) and not regression.case_control:
        outcome += ", population-averaged"
    overall = [comparison for comparison in effect.comparisons if comparison.subgroup is None]
    in_full = overall if len(overall) <= _MOST_LEVELS_IN_FULL and not effect.outcome else []
    for comparison in in_full:
        rows = [row(quantity.title, quantity) for quantity in comparison_rows(model, comparison)]
        yield Block(
            f"{formula_words(regression).variable(effect.column)} {comparison.level} against {effect.reference}: "
            f"{outcome}",
            rows,
            _STANDARDISED_EFFECTS,
        )
    # Such a model's figures would be taken for the subgroups' own, which the subgroup analysis has.
    with_one_effect = effect.columns_with_one_effect if regression.subgroup_analyses else []
    rows = [
        row(comparison_label(regression, effect, comparison), quantity_row(model, comparison.reported_contrast))
        for comparison in effect.comparisons
        if comparison not in in_full and comparison.by not in with_one_effect
    ]
    yield Block(f"{row_title(main_quantity(regression, effect))}: {outcome}", rows, _STANDARDISED_EFFECTS)


def _predictor_block(model: ModelResult, regression: RegressionResult) -> Block:
    """Return the contrasts and the test of each predictor, those that --effect names first."""
    named = {effect.column for effect in regression.effects}
    names = sorted(regression.predictors, key=lambda name: name not in named)
    rows = []
    for name, predictor in predictors_with_rows((name, regression.predictors[name]) for name in names):
        rows += _predictor_rows(model, regression, name, predictor)
    rows += [Row(f"Interaction {term}", p=p_of_test(test)) for term, test in interaction_tests(regression)]

    title = capitalised(adjustment_word(regression) + measure_with_outcome(regression))
    if condition := conditioning(regression):
        title += f", {condition}"
    is_ratio = bool(regression.ratio_name)
    subject = "model's own ratios" if is_ratio else "coefficients"
    return Block(title, rows, subject, axis=capitalised(measure_of(regression)), is_ratio=is_ratio)


def _predictor_rows(model: ModelResult, regression: RegressionResult, name: str, predictor: Predictor) -> list[Row]:
    is_ratio = bool(regression.ratio_name)
    rows = [_contrast_row(model, regression, contrast, is_ratio) for contrast in predictor.contrasts]
    rows = [replace(row, p=p_of_contrast(predictor, item)) for row, item in zip(rows, predictor.contrasts, strict=True)]
    if predictor.nonlinearity:
        rows.append(Row(nonlinearity_label(regression, predictor), p=p_of_test(predictor.nonlinearity)))
    if has_one_row(predictor):
        return rows
    return [Row(overall_label(regression, name, predictor), p=p_of_test(predictor.association)), *rows]


def _contrast_row(model: ModelResult, regression: RegressionResult, contrast: Contrast, is_ratio: bool) -> Row:
    mle = from_link_scale(contrast.estimate, contrast.interval, is_ratio)
    posterior = IntervalEstimate()
    if model.posterior:
        posterior = from_link_scale(contrast.posterior_estimate, contrast.posterior_interval, is_ratio)
    cell = ratio_cell if is_ratio else IntervalEstimate.cell
    label = contrast_label(regression, contrast)
    return Row(label, cell(mle), cell(posterior), contrast.interval_kind, figures=(mle, posterior))


def _hazard_ratio_rows(model: ModelResult, regression: RegressionResult) -> list[Row]:
    by_coefficient = regression.hazard_ratios or {}
    rows = []
    for predictor in regression.predictors.values():
        for contrast in predictor.contrasts:
            ratio = contrast.hazard_ratio or by_coefficient.get(contrast.coefficient or "")
            if ratio is None:
                continue
            mle = ratio_cell(IntervalEstimate(ratio.estimate, ratio.interval))
            # Beside a robust interval the table promises a rescaled posterior, and only under weights is this one.
            posterior = ABSENT
            if model.posterior and (contrast.interval_kind != "robust" or model.is_weighted):
                posterior = ratio_cell(IntervalEstimate(ratio.posterior_median, ratio.posterior_interval))
            rows.append(Row(contrast_label(regression, contrast), mle, posterior, contrast.interval_kind))
    return rows


def has_reml_estimates(results: Results) -> bool:
    """Return whether the main table gives any estimate by REML in place of the MLE."""
    return any(row.kind == "reml" for model in answering(results) for block in blocks_of(model) for row in block.rows)


def answer_table(results: Results, most_rows: int) -> TextTable:
    """Return the main table, with at most `most_rows` rows of each block. Its first note explains its intervals."""
    models = answering(results)
    blocks = [(model, block) for model in models for block in blocks_of(model)]
    marks = IntervalMarks((row.kind for _, block in blocks for row in block.rows[:most_rows]), results.is_imputed)
    rows = []
    for model, block in blocks:
        title = block.title
        if len(models) > 1:
            title = f"{model.name}: {title}" if title else model.name
        if title:
            rows.append([title])
        rows += [_cells(row, marks) for row in block.rows[:most_rows]]
        if len(block.rows) > most_rows:
            rows.append([f"… and {counted(len(block.rows) - most_rows, 'more row')}"])
    method = mle_name(results)
    if "reml" in marks.kinds and not results.is_imputed:
        method = "REML" if len(marks.kinds) == 1 else "REML or MLE"
    coverage = level_text(results.level)
    posterior = "Pseudo-posterior" if results.is_weighted else "Posterior"
    table = compact_table(["Quantity", f"{method} ({coverage})", f"{posterior} ({coverage})", "p"], rows)
    return replace(table, notes=tuple(_notes(results, models, marks, has_tests="p" in table.columns)))


def without_tests(answer: TextTable) -> TextTable:
    """Return the main table without its last column, of p-values, and the rows and the note that only that needs."""
    answer = answer.only(range(len(answer.columns) - 1))
    rows = [row for row in answer.rows if is_heading(row) or any(row[1:])]
    notes = [note for note in answer.notes if note not in (_NOTE_ON_TESTS, _NOTE_ON_SIMULATED_TESTS)]
    return replace(answer, rows=rows, notes=(*notes, "The report has room for the p-values."))


def _cells(row: Row, marks: IntervalMarks) -> Cells:
    if row.is_remark:
        return [row.label]
    return [row.label, row.mle + marks.of(row.kind), row.posterior, row.p]


def _notes(results: Results, models: list[ModelResult], marks: IntervalMarks, has_tests: bool) -> Iterator[str]:
    if sentences := _key_sentences(results, models, marks):
        yield " ".join(sentences)
    regressions = [model.regression for model in models if model.regression]
    if has_tests:
        predictors = (predictor for regression in regressions for predictor in regression.predictors.values())
        is_simulated = any(predictor.association.is_simulated for predictor in predictors)
        yield _NOTE_ON_SIMULATED_TESTS if is_simulated else _NOTE_ON_TESTS
    if results.is_imputed and any(regression.effects and not regression.withheld for regression in regressions):
        yield "Each figure is pooled on its own scale, so a contrast may differ a little from that of its two parts."
    if any(map(has_number_needed, models)):
        yield NUMBER_NEEDED
    if any(map(has_plain_risks, regressions)):
        yield SHARE_OF_EVENTS


def _key_sentences(results: Results, models: list[ModelResult], marks: IntervalMarks) -> list[str]:
    """Return the sentences that say which models the table is from, and what its estimates and intervals are."""
    sentences = []
    if len(results.models) > len(models):
        sentences.append(f"From {listing(quoted(model.name) for model in models)}.")
    if imputation := results.imputation:
        sentences.append(f"Pooled over {imputation.tables} imputations.")
    sentences += marks.key()
    summaries = [summary for model in models if model.posterior for summary in model.posterior.parameters.values()]
    if summaries and results.is_weighted:
        sentences.append("The pseudo-posterior is rescaled to them, and has its median and credible interval.")
    elif summaries:
        centre = "median" if summaries[0].median is not None else "mean, or a ratio's median,"
        rescaled = ", rescaled beside a robust interval" if "robust" in marks.kinds else ""
        mixture = ", which mixes those of the tables," if results.is_imputed else ""
        sentences.append(f"The posterior{mixture} has its {centre} and credible interval{rescaled}.")
    elif any(results.model(model.name).posterior for model in models):
        sentences.append("The posterior is left out, since it failed its checks.")
    return [*sentences, *fixed_mix_notes(models)]
