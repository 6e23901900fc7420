"""The answer: the MLE beside the posterior in the field's own measure, as one table and one figure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from workbench.common.words import capitalised, counted, listing, quoted
from workbench.report.findings.associations import interaction_tests
from workbench.report.names.effect_numbers import Figure, at_mle, in_posterior
from workbench.report.names.measures import (
    conditioning,
    effect_outcome,
    main_quantity,
    measure_of,
    measure_with_outcome,
    row_title,
)
from workbench.report.names.numbers import ABSENT, INTERVAL_NAMES, level_text, p_of_test
from workbench.report.names.quantity_names import scale_words, short_name
from workbench.report.tables.effect_tables import (
    NUMBER_NEEDED,
    comparison_rows,
    has_number_needed,
    has_plain_risks,
    quantity_row,
)
from workbench.report.tables.model_tables import TextTable, table
from workbench.report.tables.regression_tables import (
    SHARE_OF_EVENTS,
    contrast_label,
    figure_of,
    has_one_row,
    predictors_with_rows,
    ratio_cell,
    whole_label,
)
from workbench.results.main_models import answering_models
from workbench.results.records.base import IntervalKind, updated
from workbench.results.records.regression_results import Contrast, NamedEffect, Predictor, RegressionResult
from workbench.results.records.run_results import ModelResult, Results

_MOST_QUANTITIES = 8
_MOST_LEVELS = 3  # of a named effect that are given in full
_STANDARDISED, _OTHERS = "standardised effects", "other quantities"


@dataclass(frozen=True)
class Row:
    label: str
    cells: tuple[str, str] = ("", "")
    kind: IntervalKind | None = None
    p: str = ""
    figures: tuple[Figure, Figure] | None = None  # where it is drawn


@dataclass(frozen=True)
class Block:
    title: str
    rows: list[Row]
    subject: str  # what its rows are, in a sentence
    axis: str | None = None  # where its rows share a scale
    is_ratio: bool = False


class IntervalMarks:
    """The commonest kind of interval goes unmarked."""

    def __init__(self, kinds: Iterable[IntervalKind | None]) -> None:
        self.kinds = [kind for kind, _ in Counter(filter(None, kinds)).most_common()]
        self._marks: dict[IntervalKind | None, str] = dict(zip(self.kinds[1:], "*†‡§¶", strict=False))

    def of(self, kind: IntervalKind | None) -> str:
        return self._marks.get(kind, "")

    def key(self) -> list[str]:
        words = [f"{INTERVAL_NAMES[own]} intervals" + ", with REML's estimates" * (own == "reml") for own in self.kinds]
        others = "".join(f"; {mark} marks {own}" for mark, own in zip(self._marks.values(), words[1:], strict=True))
        return [f"In brackets are {words[0]}{others}."] if words else []


def answering(results: Results) -> list[ModelResult]:
    """A posterior that failed its checks has no place in the answer."""
    return [
        model if model.posterior and model.posterior.status == "ok" else updated(model, posterior=None)
        for model in answering_models(results)
    ]


def blocks_of(model: ModelResult) -> list[Block]:
    found = [Block("Asked for", [_row(model, name) for name in model.asked if name not in model.truths], _OTHERS)]
    if regression := model.regression:
        effects = [] if regression.withheld else [e for e in regression.effects if not _is_repeated(e, regression)]
        found += [block for effect in effects for block in _named(model, regression, effect)]
        found += _of_predictors(model, regression)
        found.append(Block("Other parameters" * bool(regression.predictors), _other_rows(model, regression), _OTHERS))
    else:
        found.append(Block("Other quantities" * bool(found[0].rows), _study_rows(model), _OTHERS))
    return [block for block in found if block.rows]


def _row(model: ModelResult, label: str) -> Row:
    mle, posterior = at_mle(model, label), in_posterior(model, label)
    return Row(short_name(model, label), (mle.cell(), posterior.cell()), mle.kind, figures=(mle, posterior))


def _labels(model: ModelResult, derived: bool) -> list[str]:
    blocks = (own.derived if derived else own.parameters for own in (model.mle, model.posterior) if own)
    hidden = {*model.asides, *model.asked}
    return [label for label in dict.fromkeys(label for block in blocks for label in block) if label not in hidden]


def _study_rows(model: ModelResult) -> list[Row]:
    """Derived quantities are what the model's author asked for. Those that only the posterior has come last."""
    derived = [label for label in _labels(model, True) if label in model.mle.derived or not model.mle.parameters]
    parameters, sampled = _labels(model, False), [label for label in _labels(model, True) if label not in derived]
    labels = [*derived[: max(_MOST_QUANTITIES - len(parameters), _MOST_QUANTITIES // 2)], *parameters]
    count = len(derived) + len(parameters)
    if count + len(sampled) <= _MOST_QUANTITIES:
        labels, count = [*labels, *sampled], count + len(sampled)
    return _first_few([_row(model, label) for label in labels[:_MOST_QUANTITIES]], count)


def _first_few(rows: list[Row], count: int) -> list[Row]:
    return rows + [Row(f"… and {count - len(rows):,} more")] * (count > len(rows))


def _other_rows(model: ModelResult, regression: RegressionResult) -> list[Row]:
    """Of the parameters that the predictors' own rows do not give, apart from intercepts and thresholds.

    In a further formula, a named effect's contrasts take the place of its coefficients, whose reference may differ.
    """
    predictors = regression.predictors.values()
    has_predictors = any(not predictor.is_only_further for predictor in predictors)
    replaced = {label for predictor in predictors if predictor.further_contrasts for label in predictor.coefficients}
    scales = {parameter.part: parameter.scale for parameter in regression.parameters.values() if parameter.scale}

    def is_wanted(label: str) -> bool:
        parameter = regression.parameters.get(label)
        if parameter is None:
            return True
        if parameter.role == "coefficient" and parameter.term:
            return (bool(parameter.part) or not has_predictors) and label not in replaced
        return not has_predictors or parameter.role not in ("coefficient", "threshold")

    def with_scale(row: Row, part: str) -> Row:
        return replace(row, label=f"{row.label} ({scale_words(scales[part])})") if part and part in scales else row

    contrasts = (contrast for predictor in predictors for contrast in predictor.further_contrasts)
    rows = [with_scale(_contrast_row(model, regression, c, is_ratio=False), c.part) for c in contrasts]
    labels = list(filter(is_wanted, (*_labels(model, False), *_labels(model, True))))
    for label in labels[:_MOST_QUANTITIES]:
        rows.append(
            with_scale(_row(model, label), regression.parameters[label].part if label in regression.parameters else "")
        )
    return _first_few(rows, len(rows) + len(labels[_MOST_QUANTITIES:]))


def _is_repeated(effect: NamedEffect, regression: RegressionResult) -> bool:
    """Whether it has only odds ratios that the predictor's own rows give."""
    own = regression.predictors.get(effect.column)
    pairs = {(c.level, c.reference) for c in own.contrasts if not c.within} if own and not own.modifiers else set()
    return all(c.odds_ratio and c.subgroup is None and (c.level, effect.reference) in pairs for c in effect.comparisons)


def _named(model: ModelResult, regression: RegressionResult, effect: NamedEffect) -> Iterator[Block]:
    overall, outcome = [c for c in effect.comparisons if c.subgroup is None], effect_outcome(regression, effect)
    in_full = overall if len(overall) <= _MOST_LEVELS and not effect.outcome else []
    if conditioning(regression) and not regression.case_control:
        outcome += ", population-averaged"
    for c in in_full:
        rows = [Row(label, (mle, posterior), kind) for label, mle, kind, posterior in comparison_rows(model, c)]
        yield Block(f"{effect.column} {c.level} against {effect.reference}: {outcome}", rows, _STANDARDISED)
    rows = []
    for c in (c for c in effect.comparisons if c not in in_full):
        _, mle, kind, posterior = quantity_row(model, c.reported_contrast)
        within = "" if c.subgroup is None else f", {effect.by} {c.subgroup}"
        rows.append(Row(f"{effect.column} {c.level} vs {effect.reference}{within}", (mle, posterior), kind))
    yield Block(f"{row_title(main_quantity(regression, effect))}: {outcome}", rows, _STANDARDISED)


def _of_predictors(model: ModelResult, regression: RegressionResult) -> Iterator[Block]:
    rows, is_ratio = [], bool(regression.ratio_name)
    named = {effect.column for effect in regression.effects}
    named_first = sorted(regression.predictors.items(), key=lambda item: item[0] not in named)
    for name, predictor in predictors_with_rows(named_first):
        rows += _predictor_rows(model, regression, name, predictor)
    rows += [Row(f"Interaction {term}", p=p_of_test(test)) for term, test in interaction_tests(regression)]
    adjusted = "adjusted" if len(regression.predictors) > 1 else None
    title = ", ".join(filter(None, [capitalised(measure_with_outcome(regression)), adjusted, conditioning(regression)]))
    yield Block(
        title, rows, "model's own ratios" if is_ratio else "coefficients", capitalised(measure_of(regression)), is_ratio
    )
    yield Block("The same, as a hazard ratio", list(_hazard_ratio_rows(model, regression)), "hazard ratios")


def _contrast_row(model: ModelResult, regression: RegressionResult, c: Contrast, is_ratio: bool) -> Row:
    mle = figure_of(c.estimate, c.interval, is_ratio)
    posterior = figure_of(c.posterior_estimate, c.posterior_interval, is_ratio) if model.posterior else Figure()
    cells = (ratio_cell(mle), ratio_cell(posterior)) if is_ratio else (mle.cell(), posterior.cell())
    return Row(contrast_label(regression, c), cells, c.interval_kind, figures=(mle, posterior))


def _predictor_rows(model: ModelResult, regression: RegressionResult, name: str, predictor: Predictor) -> list[Row]:
    rows = [_contrast_row(model, regression, c, bool(regression.ratio_name)) for c in predictor.contrasts]
    first, *others = rows if has_one_row(predictor) else [Row(whole_label(name, predictor)), *rows]
    return [replace(first, p=p_of_test(predictor.association)), *others]


def _hazard_ratio_rows(model: ModelResult, regression: RegressionResult) -> Iterator[Row]:
    for c in (c for predictor in regression.predictors.values() for c in predictor.contrasts):
        if ratio := c.hazard_ratio or (regression.hazard_ratios or {}).get(c.coefficient or ""):
            posterior = Figure(ratio.posterior_median, ratio.posterior_interval) if model.posterior else Figure()
            is_rescaled = c.interval_kind == "robust"  # which this one is not
            cells = ratio_cell(Figure(ratio.estimate, ratio.interval)), ABSENT if is_rescaled else ratio_cell(posterior)
            yield Row(contrast_label(regression, c), cells, c.interval_kind)


def answer_table(results: Results, most: int) -> TextTable:
    models, level = answering(results), level_text(results.level)
    blocks = [(model, block) for model in models for block in blocks_of(model)]
    marks = IntervalMarks(row.kind for _, block in blocks for row in block.rows[:most])
    lines = []
    for model, block in blocks:
        title = ": ".join(filter(None, [model.name * (len(models) > 1), block.title]))
        lines += [[title]] * bool(title)
        for row in block.rows[:most]:
            is_remark = row == Row(row.label) and row.label.startswith("…")
            lines.append(
                [row.label] if is_remark else [row.label, row.cells[0] + marks.of(row.kind), row.cells[1], row.p]
            )
        lines += [[f"… and {counted(len(block.rows) - most, 'more row')}"]] * (len(block.rows) > most)
    found = table(
        ["Quantity", f"{'REML' if marks.kinds == ['reml'] else 'MLE'} ({level})", f"Posterior ({level})", "p"], lines
    )
    return replace(found, notes=tuple(_notes(results, models, marks, found)))


def _notes(results: Results, models: list[ModelResult], marks: IntervalMarks, found: TextTable) -> Iterator[str]:
    sentences = [f"From {listing(quoted(model.name) for model in models)}."] * (len(results.models) > len(models))
    sentences += marks.key()
    if summaries := [s for model in models if model.posterior for s in model.posterior.parameters.values()]:
        centre = "median" if summaries[0].median is not None else "mean, or a ratio's median,"
        rescaled = ", rescaled beside a sandwich interval" * ("robust" in marks.kinds)
        sentences.append(f"The posterior has its {centre} and credible interval{rescaled}.")
    elif any(results.model(model.name).posterior for model in models):
        sentences.append("The posterior is left out, since it failed its checks.")
    yield from [" ".join(sentences)] * bool(sentences)
    if "p" in found.columns:
        predictors = (own for model in models if model.regression for own in model.regression.predictors.values())
        how = ", by simulation" if any(predictor.association.is_simulated for predictor in predictors) else ""
        yield f"p tests all the terms that hold the column{how}."
    if any(map(has_number_needed, models)):
        yield NUMBER_NEEDED
    if any(model.regression and has_plain_risks(model.regression) for model in models):
        yield SHARE_OF_EVENTS
