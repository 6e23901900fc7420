"""The named effects as a table."""

from dataclasses import replace

from workbench.report.names.effect_numbers import at_mle, chance_of_less, in_posterior, rounded_number
from workbench.report.names.measures import (
    effect_outcome,
    factor_of,
    reported_labels,
    row_title,
    unit_counts,
    value_name,
)
from workbench.report.names.numbers import ABSENT, INTERVAL_NAMES, level_text, probability
from workbench.report.tables.model_tables import TextTable, table
from workbench.report.tables.regression_tables import SHARE_OF_EVENTS
from workbench.results.records.base import IntervalKind
from workbench.results.records.regression_results import Comparison, NumberNeeded, RegressionResult
from workbench.results.records.run_results import ModelResult, Results

NUMBER_NEEDED = (
    "Number needed to treat: +10 is one more event in every ten treated, and −10 one fewer. Where the difference may "
    "be zero, its interval is in two parts, which meet at ∞."
)


def effect_table(results: Results) -> TextTable:
    rows, has_risks = [], False
    for model in results.models:
        if not (regression := model.regression) or not regression.effects or regression.withheld:
            continue
        rows += [[model.name]] if len(results.models) > 1 else []
        has_risks |= has_plain_risks(regression)
        for effect in regression.effects:
            for c in effect.comparisons:
                within = "" if c.subgroup is None else f", {effect.by} {c.subgroup}"
                count = unit_counts(c.units) if c.units else f"n = {c.n:,}"
                subject = f"{effect.column} {c.level} vs {effect.reference}{within}"
                rows.append([f"{subject}: {effect_outcome(regression, effect)} ({count})"])
                rows += [
                    [title, mle, INTERVAL_NAMES.get(kind or "", ""), posterior]
                    for title, mle, kind, posterior in comparison_rows(model, c)
                ]
    kinds, level = {row[2] for row in rows if len(row) > 1} - {""}, level_text(results.level)
    shared = f" {kinds.pop()}" if len(kinds) == 1 else ""
    rows = [[*row[:2], "", row[3]] if shared and len(row) > 1 else row for row in rows]
    found = table(["Quantity", f"MLE ({level}{shared})", "Its interval", f"Post. median ({level})"], rows)
    is_rescaled = any(m.mle.sandwich and m.posterior and m.named_effects for m in results.models)
    notes = ["Beside a sandwich interval, the posterior's is rescaled to the sandwich."] if is_rescaled else []
    if any(has_number_needed(model) for model in results.models):
        notes.append(NUMBER_NEEDED)
    if has_risks:
        notes.append(SHARE_OF_EVENTS)
    return replace(found, notes=tuple(notes))


def has_plain_risks(regression: RegressionResult) -> bool:
    """Whether its effects are risks that depend on the sample's share of events."""
    is_risk = any(quantity.scale == "risk" for quantity in regression.quantities.values())
    return is_risk and regression.described_outcome.scale == "probability"


def number_needed_of(model: ModelResult, c: Comparison) -> tuple[NumberNeeded | None, NumberNeeded | None]:
    """At the MLE and in the posterior. Only a difference of risks has one."""
    difference = model.regression.quantities.get(c.difference) if model.regression else None
    if difference is None or difference.scale != "risk":
        return None, None
    return c.number_needed, c.posterior_number_needed if model.posterior else None


def has_number_needed(model: ModelResult) -> bool:
    return any(any(number_needed_of(model, c)) for effect in model.named_effects for c in effect.comparisons)


type _Row = tuple[str, str, IntervalKind | None, str]  # a title, the MLE, the kind of its interval, and the posterior


def quantity_row(model: ModelResult, label: str) -> _Row:
    assert model.regression
    quantity, mle = model.regression.quantities[label], at_mle(model, label)
    factor = factor_of(quantity)
    return row_title(quantity), mle.cell(factor), mle.kind, in_posterior(model, label).cell(factor)


def comparison_rows(model: ModelResult, c: Comparison) -> list[_Row]:
    assert model.regression
    rows = [quantity_row(model, label) for label in reported_labels(model, c)]
    if c.odds_ratio:
        return rows
    if any(needed := number_needed_of(model, c)):
        rows.append(("Number needed to treat", _needed(needed[0]), None, _needed(needed[1])))
    if (chance := chance_of_less(model, c)) is not None:
        value = value_name(model.regression.quantities[c.reported_contrast])
        rows.append((f"P(lower {value})", ABSENT, None, probability(chance)))
    return rows


def _needed(needed: NumberNeeded | None) -> str:
    def signed(number: float | None) -> str:
        text = rounded_number(number)
        return text if text == "∞" else ("+" if (number or 0) > 0 else "−") + text

    if needed is None:
        return ABSENT
    first, *second = needed.interval
    ends = (first[1], first[0], second[0][0]) if second else sorted(first, key=lambda end: abs(end or 0.0))
    return f"{signed(needed.estimate)} ({' to '.join(map(signed, ends))})"
