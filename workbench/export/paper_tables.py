"""The two tables that a paper has and the report does not: the rows' characteristics, and crude beside adjusted."""

import math
from collections.abc import Iterator
from dataclasses import replace

from workbench.report.answer import IntervalMarks, answering
from workbench.report.effect_numbers import Figure, at_mle, percent_factor
from workbench.report.numbers import ABSENT, brief, figure, level_text, p_value, percent
from workbench.report.regression_tables import contrast_label, figure_of, measure_of, ratio_cell, whole_label
from workbench.report.tables import TextTable, table
from workbench.results.exhibits import Characteristic, Characteristics, Crude, Exhibits, ModelExhibits, Tally
from workbench.results.records import ModelResult, Results
from workbench.results.regression import Contrast, Predictor, RegressionResult
from workbench.words import listing, natural_order, quoted


def characteristics_table(described: Characteristics, results: Results) -> TextTable:
    order = [0, *(1 + described.groups.index(group) for group in natural_order(described.groups))]
    is_formula = any(model.regression for model in results.models)
    missing = "rows left out for lack of it" if described.counts_rows else "missing" + ", and left out" * is_formula
    rows = [
        [label, *(cells[i] if i < len(cells) else ABSENT for i in order)]
        for column in described.columns
        for label, cells in _described(column, described, missing)
    ]
    names = [
        "All",
        *(
            f"{described.by} {own}" if _is_bare(own) and "=" not in str(described.by) else own
            for own in described.groups
        ),
    ]
    headings = [f"{names[i]} (n\u00a0=\u00a0{described.sizes[i]:,})" for i in order]
    has_gaps = any(column.missing[0] for column in described.columns)
    notes = ["No value is missing."] * (not has_gaps)
    if has_gaps and is_formula:
        notes.append(
            "The figures are of the rows that were analysed. A row with a missing value is counted only as missing."
        )
    if is_formula and any(
        model.groups or (model.mle.sandwich and model.mle.sandwich.cluster) for model in results.models
    ):
        notes.append("Every row counts, so a group with more rows counts for more.")
    return TextTable(["Characteristic", *headings], rows, 1, (" ".join(notes),))


def _is_bare(level: str) -> bool:
    return level.casefold() in ("true", "false", "yes", "no") or not any(map(str.isalpha, level))


def _described(column: Characteristic, whole: Characteristics, missing: str) -> Iterator[tuple[str, list[str]]]:
    name, is_the_grouping = column.name, column.name == whole.by and bool(column.levels)
    if own := column.statistics:
        spread = own["sd"][0] if own["sd"][0] > 0 else None

        def text(key: str, i: int) -> str:
            return ABSENT if math.isnan(own[key][i]) else figure(own[key][i], spread)

        groups = range(len(whole.sizes))
        yield f"{name}, mean (SD)", [f"{text('mean', i)} ({text('sd', i)})" for i in groups]
        yield (
            f"{name}, median (IQR)",
            [f"{text('median', i)} ({text('lower', i)} to {text('upper', i)})" for i in groups],
        )
    if column.distinct:
        yield f"{name}, distinct values", [f"{count:,}" for count in column.distinct]
    totals = (
        whole.sizes
        if len(column.levels) == 1
        else [sum(counts) for counts in zip(*column.levels.values(), strict=True)]
    )
    for level in () if is_the_grouping else natural_order(list(column.levels)):
        counts = zip(column.levels[level], totals, strict=True)
        yield (
            f"{name} {level}, n (%)",
            [f"{count:,} ({percent(count / total, 1)})" if total else ABSENT for count, total in counts],
        )
    if column.missing[0]:
        yield f"{name}, {missing}", [f"{count:,}" for count in column.missing[: 1 if is_the_grouping else None]]


def crude_tables(results: Results, exhibits: Exhibits) -> Iterator[tuple[str, TextTable]]:
    for model in answering(results):
        shown = exhibits.models[results.position(model)]
        if (regression := model.regression) and regression.predictors:
            measure = measure_of(regression) + f" of {regression.event}" * bool(
                regression.event and regression.ratio_name
            )
            measure += f", each outcome against {regression.levels[0]}" if regression.family == "categorical" else ""
            caption = f"{'Crude and adjusted' if shown.has_crude_estimates else 'Adjusted'} {measure}"
            yield caption, _crude_table(results, model, regression, shown)


def _crude_table(results: Results, model: ModelResult, regression: RegressionResult, shown: ModelExhibits) -> TextTable:
    level, rows, seen = level_text(results.level), [], set[tuple[str, ...]]()
    effects = list(_effects(model, regression, shown))
    sources: list[Predictor | Crude] = [*regression.predictors.values(), *shown.crude.values()]
    contrasts = (c for own in sources for c in own.contrasts)
    marks = IntervalMarks(
        [*(c.interval_kind for c in contrasts), *(own.kind for _, pair, _ in effects for own in pair)]
    )
    for name, predictor in regression.predictors.items():
        if not predictor.is_only_further and not (predictor.contrasts and predictor.coefficients in seen):
            rows += _predictor_rows(name, predictor, shown, regression, marks)
        seen.add(predictor.coefficients)
    for title, pair, times in effects:
        rows.append([title, "", *(own.cell(times) + marks.of(own.kind) for own in pair), ""] if pair else [title])
    whole = shown.tally
    counts = "n" if not whole or whole.events is None else "Events/exposure" if whole.is_exposure else "Events/total"
    found = table(["Predictor", counts, f"Crude ({level})", f"Adjusted ({level})", "p"], rows)
    return replace(found, notes=(" ".join(_notes(results, model, regression, shown, marks)),))


def _tally(tally: Tally | None) -> str:
    if tally is None:
        return ""
    total = brief(tally.total) if tally.is_exposure and tally.total < 100 else f"{tally.total:,.0f}"
    return ("" if tally.events is None else f"{tally.events:,.0f}/") + total


def _predictor_rows(
    name: str, predictor: Predictor, shown: ModelExhibits, regression: RegressionResult, marks: IntervalMarks
) -> list[list[str]]:
    crude, whole = shown.crude.get(name) or Crude(), shown.tally

    def cell(contrast: Contrast | None) -> str:
        if contrast is None:
            return ""
        found = figure_of(contrast.estimate, contrast.interval, bool(regression.ratio_name))
        return (ratio_cell(found) if regression.ratio_name else found.cell()) + marks.of(contrast.interval_kind)

    crudes, adjusted = ({contrast_label(c): c for c in own} for own in (crude.contrasts, predictor.contrasts))
    contrasts, tallies = crudes | adjusted, crude.tallies
    first = next(iter(contrasts.values()), None)
    rows = [[whole_label(name, predictor), _tally(whole), "", ""]] * (len(contrasts) != 1)
    if first and first.reference is not None:
        reference = "1 (reference)" if regression.ratio_name else "0 (reference)"
        cells = [reference * bool(crudes), reference * (not predictor.modifiers)]
        rows.append([f"{first.variable} {first.reference}", _tally(tallies.get(first.reference)), *cells])
    for label, c in contrasts.items():
        tally = None if c.within else whole if c.level is None else tallies.get(c.level)
        rows.append([label, _tally(tally), cell(crudes.get(label)), cell(adjusted.get(label))])
    tested = rows[-1 if len(contrasts) == 1 else 0]
    return [[*row, p_value(predictor.association.best_p) * (row is tested)] for row in rows]


def _effects(
    model: ModelResult, regression: RegressionResult, shown: ModelExhibits
) -> Iterator[tuple[str, list[Figure], float]]:
    """A title, the crude and the adjusted figure, and what to multiply them by. A heading has no figures."""
    for effect in () if regression.withheld or regression.case_control else regression.effects:
        crude = model.adding(mle=model.mle.adding(derived=(shown.crude.get(effect.column) or Crude()).derived))
        for c in (c for c in effect.comparisons if c.subgroup is None):
            of_event = f": {effect.event}" * bool(effect.event)
            yield f"{effect.column} {c.level} vs {effect.reference}, averaged over the rows{of_event}", [], 1.0
            title = "Risk difference, % points" if effect.event else "Difference in means"
            yield title, [at_mle(own, c.difference) for own in (crude, model)], percent_factor(effect)
            if effect.event:
                yield "Risk ratio", [at_mle(own, c.ratio) for own in (crude, model)], 1.0


def _notes(
    results: Results, model: ModelResult, regression: RegressionResult, shown: ModelExhibits, marks: IntervalMarks
) -> Iterator[str]:
    of_model = f"from {quoted(model.name)}, " * (len(results.models) > 1)
    yield f"Adjusted estimates are {of_model}with {listing(regression.predictors, 20)} in the model."
    if shown.has_crude_estimates:
        kept = listing(
            ["offset"] * bool(regression.offsets)
            + ["strata"] * ("strata(" in regression.formula and model.is_partial)
            + ["random intercepts"] * regression.has_groups
        )
        yield f"A crude one has that predictor alone{f', with the same {kept}' * bool(kept)}, on the same rows."
        straight = (name for name, own in regression.predictors.items() if own.contrasts and not own.is_curve)
        if any(not (shown.crude.get(name) or Crude()).contrasts for name in straight):
            yield "Where none is given, the predictor has no such model, or lies beyond the limit on their number."
    elif shown.crude_faults:
        yield from shown.crude_faults
    elif not shown.crude:
        yield "This run was saved without crude estimates and counts; fit it again for those."
    yield from marks.key()
    yield "p tests all the terms of the adjusted model that hold the column."
