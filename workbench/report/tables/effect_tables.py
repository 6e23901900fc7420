"""The table of the effects that --effect names: standardised risks or means, with their differences and ratios."""

from typing import NamedTuple

from workbench.report.names.effect_numbers import (
    at_mle,
    chance_of_benefit,
    in_posterior,
    needed_range,
    numbers_needed,
    rounded_number,
)
from workbench.report.names.formula_words import formula_words
from workbench.report.names.imputation_words import without_imputed_rows
from workbench.report.names.measures import (
    effect_outcome,
    factor_of,
    reported_labels,
    row_title,
    unit_counts,
)
from workbench.report.names.method_names import interval_name, mle_name
from workbench.report.names.numbers import ABSENT, level_text, probability
from workbench.report.names.weight_words import fixed_mix_notes
from workbench.report.tables.regression_tables import SHARE_OF_EVENTS
from workbench.report.tables.text_table import Cells, TextTable, compact_table, model_heading
from workbench.results.records.base import IntervalKind
from workbench.results.records.effect_results import Comparison, NamedEffect, NumberNeeded
from workbench.results.records.model_results import ModelResult
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.run_results import Results

NUMBER_NEEDED = (
    "NNTB is the number needed to treat for one to benefit, and NNTH for one to be harmed. Where the difference may "
    "be zero, the interval is in two parts, which meet at ∞."
)


class EffectRow(NamedTuple):
    """One quantity of a comparison, as text."""

    title: str
    mle: str
    posterior: str
    interval_kind: IntervalKind | None = None  # of the MLE's interval


def effect_table(results: Results) -> TextTable:
    """Return every comparison of every named effect, by maximum likelihood and in the posterior.

    A kind of interval that all the rows share is named in the heading. Otherwise it gets a column.
    """
    entries: list[Cells | EffectRow] = []
    has_risks = False
    for model in results.models:
        regression = model.regression
        if regression is None or not regression.effects or regression.withheld:
            continue
        has_risks = has_risks or has_plain_risks(regression)
        entries += model_heading(results, model)
        for effect in regression.effects:
            for comparison in effect.comparisons:
                entries.append([_comparison_heading(regression, effect, comparison)])
                entries += comparison_rows(model, comparison)
                entries += [quantity_row(model, label) for label in comparison.rmst_labels]

    kinds = {entry.interval_kind for entry in entries if isinstance(entry, EffectRow) and entry.interval_kind}
    names = {kind: interval_name(kind, results.is_imputed) for kind in kinds}
    has_one_name = len(set(names.values())) == 1
    rows = [
        _cells(entry, {} if has_one_name else names) if isinstance(entry, EffectRow) else entry for entry in entries
    ]
    coverage = level_text(results.level)
    mle_heading = mle_name(results) + (f" ({coverage} {names[kinds.pop()]})" if has_one_name else f" ({coverage})")
    posterior = "Pseudo-post." if results.is_weighted else "Post."
    columns = ["Quantity", mle_heading, "Its interval", f"{posterior} median ({coverage})"]
    return compact_table(columns, rows, notes=_notes(results, has_risks))


def _cells(row: EffectRow, names: dict[IntervalKind, str]) -> Cells:
    kind = names.get(row.interval_kind, "") if row.interval_kind else ""
    return [row.title, row.mle, kind, row.posterior]


def _notes(results: Results, has_risks: bool) -> list[str]:
    notes = list(fixed_mix_notes(results.models))
    if any(model.mle.sandwich and model.posterior and model.named_effects for model in results.models):
        notes.append("Beside a robust interval, the posterior's is rescaled to the robust standard error.")
    if any(model.subgroup_analyses and _has_subgroups_with_one_effect(model) for model in results.models):
        notes.append(
            "These are all from the model as specified. Where it has no interaction with a column of subgroups, it "
            "gives them all one effect, on its own scale. The subgroup analysis has each subgroup's own."
        )
    for regression in (model.regression for model in results.models if model.regression):
        by = [subgrouping.column for effect in regression.effects for subgrouping in effect.subgroupings]
        subject = "The subgroups' sizes, unlike their estimates,"
        notes += [
            note for note in without_imputed_rows(regression, by, subject, needs_outcome=False) if note not in notes
        ]
    if any(has_number_needed(model) for model in results.models):
        notes.append(NUMBER_NEEDED)
    if has_risks:
        notes.append(SHARE_OF_EVENTS)
    return notes


def _has_subgroups_with_one_effect(model: ModelResult) -> bool:
    return any(effect.columns_with_one_effect for effect in model.named_effects)


def comparison_label(regression: RegressionResult, effect: NamedEffect, comparison: Comparison) -> str:
    """Return what is compared, such as "arm treated vs control, sex female"."""
    words = formula_words(regression)
    label = f"{words.variable(effect.column)} {comparison.level} vs {effect.reference}"
    return label if comparison.by is None else f"{label}, {words.variable(comparison.by)} {comparison.subgroup}"


def _comparison_heading(regression: RegressionResult, effect: NamedEffect, comparison: Comparison) -> str:
    size = unit_counts(comparison.units) if comparison.units else f"n = {comparison.n:,}"
    return f"{comparison_label(regression, effect, comparison)}: {effect_outcome(regression, effect)} ({size})"


def has_plain_risks(regression: RegressionResult) -> bool:
    """Return whether a model's named effects are risks that depend on the sample's share of events."""
    is_risk = any(quantity.scale == "risk" for quantity in regression.quantities.values())
    return is_risk and regression.described_outcome.scale == "probability" and not regression.survey


def has_number_needed(model: ModelResult) -> bool:
    """Return whether any of a model's named effects has a number needed to treat."""
    comparisons = (comparison for effect in model.named_effects for comparison in effect.comparisons)
    return any(any(numbers_needed(model, comparison)) for comparison in comparisons)


def quantity_row(model: ModelResult, label: str) -> EffectRow:
    """Return the row of one of a named effect's quantities."""
    assert model.regression
    quantity = model.regression.quantities[label]
    factor = factor_of(quantity)
    mle = at_mle(model, label)
    return EffectRow(row_title(quantity), mle.cell(factor), in_posterior(model, label).cell(factor), mle.kind)


def comparison_rows(model: ModelResult, comparison: Comparison) -> list[EffectRow]:
    """Return all the rows of one level's comparison with the reference."""
    assert model.regression
    rows = [quantity_row(model, label) for label in reported_labels(model, comparison)]
    if comparison.odds_ratio:  # a case-control sample gives nothing more
        return rows
    needed = numbers_needed(model, comparison)
    if needed.mle or needed.posterior:
        good_sign = 1 if model.regression.better == "higher" else -1
        mle, posterior = (_needed_cell(each, good_sign) for each in needed)
        rows.append(EffectRow("Number needed to treat", mle, posterior))
    chance = chance_of_benefit(model, comparison.reported_contrast)
    if chance is not None:
        rows.append(EffectRow("Probability of benefit", ABSENT, probability(chance)))
    return rows


def _needed_cell(needed: NumberNeeded | None, good_sign: int) -> str:
    """Return a number needed to treat as Altman (1998, BMJ 317:1309) writes it, by whom it helps and not by a sign."""
    if needed is None:
        return ABSENT

    def with_direction(number: float | None) -> str:
        size = rounded_number(number)
        if size == "∞":
            return size
        return f"NNTB {size}" if good_sign * (number or 0) > 0 else f"NNTH {size}"

    if len(needed.interval) == 1:
        return f"{with_direction(needed.estimate)} ({needed_range(needed)})"
    (_, negative_end), (positive_end, _) = needed.interval
    benefit, harm = sorted(map(with_direction, (negative_end, positive_end)))
    return f"{with_direction(needed.estimate)} ({benefit} to ∞ to {harm})"
