"""The named effects as a table."""

from dataclasses import replace

from workbench.report.effect_numbers import at_mle, chance_of_less, in_posterior, percent_factor, rounded_number
from workbench.report.numbers import ABSENT, INTERVAL_NAMES, level_text, probability
from workbench.report.regression_tables import SHARE_OF_EVENTS
from workbench.report.tables import TextTable, table
from workbench.results.base import IntervalKind
from workbench.results.records import ModelResult, Results
from workbench.results.regression import Comparison, NamedEffect, NumberNeeded

NUMBER_NEEDED = (
    "Number needed to treat: +10 is one more event in every ten treated, and −10 one fewer. Where the difference may "
    "be zero, its interval is in two parts, which meet at ∞."
)


def effect_table(results: Results) -> TextTable:
    rows, has_risks = [], False
    for model in results.models:
        rows += [[model.name]] * (len(results.models) > 1 and bool(model.named_effects))
        for effect in model.named_effects:
            is_binary = not (effect.outcome or (model.regression and model.regression.survival))
            has_risks |= bool(effect.event) and is_binary and not effect.comparisons[0].odds_ratio
            for c in effect.comparisons:
                within = "" if c.subgroup is None else f", {effect.by} {c.subgroup}"
                of = f"{effect.event}: " * (not is_binary)
                rows += [[f"{of}{effect.column} {c.level} vs {effect.reference}{within} (n = {c.n:,})"]]
                rows += [
                    [title, mle, INTERVAL_NAMES.get(kind or "", ""), posterior]
                    for title, mle, kind, posterior in comparison_rows(model, effect, c)
                ]
    kinds, level = {row[2] for row in rows if len(row) > 1} - {""}, level_text(results.level)
    shared = f" {kinds.pop()}" if len(kinds) == 1 else ""
    rows = [[*row[:2], "", row[3]] if shared and len(row) > 1 else row for row in rows]
    found = table(["Quantity", f"MLE ({level}{shared})", "Its interval", f"Post. median ({level})"], rows)
    is_rescaled = any(m.mle.sandwich and m.posterior and m.named_effects for m in results.models)
    notes = ["Beside a sandwich interval, the posterior's is rescaled to the sandwich."] * is_rescaled
    return replace(
        found,
        notes=(
            *notes,
            *[NUMBER_NEEDED] * any(row[0].startswith("Number needed") for row in rows),
            *[SHARE_OF_EVENTS] * has_risks,
        ),
    )


type _Row = tuple[str, str, IntervalKind | None, str]  # a title, the MLE, the kind of its interval, and the posterior


def comparison_rows(model: ModelResult, effect: NamedEffect, c: Comparison) -> list[_Row]:
    def row(title: str, label: str, times: float = 1.0) -> _Row:
        mle = at_mle(model, label)
        return title, mle.cell(times), mle.kind, in_posterior(model, label).cell(times)

    if c.odds_ratio:
        return [row("Odds ratio", c.odds_ratio)]
    times, chance = percent_factor(effect), chance_of_less(model, c)
    mean, unit = ("Risk", ", %") if effect.event else ("Mean", "")
    rows = [
        row(f"{mean} at {effect.reference}{unit}", c.reference_mean, times),
        row(f"{mean} at {c.level}{unit}", c.mean, times),
        row(f"Difference{unit and ', % points'}", c.difference, times),
    ]
    if all(end is None or end >= 0 for label in (c.mean, c.reference_mean) for end in at_mle(model, label).ends or ()):
        rows.append(row("Ratio", c.ratio))  # of means that may be negative, it says nothing
    if c.number_needed or c.posterior_number_needed:
        rows.append(("Number needed to treat", _needed(c.number_needed), None, _needed(c.posterior_number_needed)))
    if chance is not None:
        rows.append((f"P(lower {mean.lower()})", ABSENT, None, probability(chance)))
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
