"""The two tables that a paper has and the report does not: the rows' characteristics, and crude beside adjusted."""

import math
from collections.abc import Iterator
from dataclasses import replace

from workbench.report.answer import answering
from workbench.report.effect_numbers import at_mle, percent_factor
from workbench.report.numbers import ABSENT, INTERVAL_NAMES, figure, level_text, p_value, percent
from workbench.report.regression_tables import contrast_label, figure_of, measure_of, ratio_cell, whole_label
from workbench.report.tables import TextTable, table
from workbench.results.exhibits import Characteristic, Characteristics, Crude, Exhibits, ModelExhibits, Tally
from workbench.results.records import ModelResult, Results
from workbench.results.regression import Contrast, Predictor, RegressionResult
from workbench.words import listing, natural_order, quoted


def characteristics_table(described: Characteristics, results: Results) -> TextTable:
    order = [0, *(1 + described.groups.index(group) for group in natural_order(described.groups))]
    is_formula = any(model.regression for model in results.models)
    rows = [
        [label, *(cells[i] if i < len(cells) else ABSENT for i in order)]
        for column in described.columns
        for label, cells in _described(column, described, "missing, and left out" if is_formula else "missing")
    ]
    headings = [f"{['All', *described.groups][i]} (n\u00a0=\u00a0{described.sizes[i]:,})" for i in order]
    has_gaps = any(column.missing[0] for column in described.columns)
    note = "The figures are of the rows that were analysed. A row with a missing value is counted only as missing."
    return TextTable(
        ["Characteristic", *headings],
        rows,
        1,
        (note,) if has_gaps and is_formula else () if has_gaps else ("No value is missing.",),
    )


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
        shown = exhibits.models[[own.name for own in results.models].index(model.name)]
        if (regression := model.regression) and regression.predictors:
            measure = measure_of(regression) + f" of {regression.event}" * bool(
                regression.event and regression.ratio_name
            )
            caption = f"{'Crude and adjusted' if shown.crude else 'Adjusted'} {measure}"
            yield caption, _crude_table(results, model, regression, shown)


def _crude_table(results: Results, model: ModelResult, regression: RegressionResult, shown: ModelExhibits) -> TextTable:
    level, rows = level_text(results.level), []
    for name, predictor in regression.predictors.items():
        if not predictor.is_only_further:
            rows += _predictor_rows(name, predictor, shown.crude.get(name) or Crude(), shown.tally, regression)
    rows += _effect_rows(model, regression, shown)
    counts = "Events/total" if shown.tally and shown.tally.events is not None else "n"
    found = table(["Predictor", counts, f"Crude ({level})", f"Adjusted ({level})", "p"], rows)
    return replace(found, notes=(" ".join(_notes(results, model, regression, shown)),))


def _tally(tally: Tally | None) -> str:
    if tally is None:
        return ""
    return ("" if tally.events is None else f"{tally.events:,.0f}/") + f"{tally.total:,.0f}"


def _predictor_rows(
    name: str, predictor: Predictor, crude: Crude, whole: Tally | None, regression: RegressionResult
) -> list[list[str]]:
    def cell(contrast: Contrast | None) -> str:
        if contrast is None:
            return ""
        found = figure_of(contrast.estimate, contrast.interval, bool(regression.ratio_name))
        return ratio_cell(found) if regression.ratio_name else found.cell()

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


def _effect_rows(model: ModelResult, regression: RegressionResult, shown: ModelExhibits) -> Iterator[list[str]]:
    for effect in () if regression.withheld or regression.case_control else regression.effects:
        crude = model.adding(mle=model.mle.adding(derived=(shown.crude.get(effect.column) or Crude()).derived))
        for c in (c for c in effect.comparisons if c.subgroup is None):
            yield [
                f"{effect.column} {c.level} vs {effect.reference}, averaged over the rows"
                + f": {effect.event}" * bool(effect.event)
            ]
            measures = [
                (
                    "Risk difference, % points" if effect.event else "Difference in means",
                    c.difference,
                    percent_factor(effect),
                )
            ]
            for title, label, times in measures + [("Risk ratio", c.ratio, 1.0)] * bool(effect.event):
                yield [title, "", *(at_mle(own, label).cell(times) for own in (crude, model)), ""]


def _notes(results: Results, model: ModelResult, regression: RegressionResult, shown: ModelExhibits) -> Iterator[str]:
    of_model = f"from {quoted(model.name)}, " * (len(results.models) > 1)
    yield f"Adjusted estimates are {of_model}with {listing(regression.predictors, 20)} in the model."
    if shown.crude:
        kept = listing(
            ["offset"] * bool(regression.offsets)
            + ["strata"] * ("strata(" in regression.formula and model.is_partial)
            + ["random effects"] * regression.has_groups
        )
        yield f"A crude one has that predictor alone{f', with the same {kept}' * bool(kept)}, on the same rows."
    else:
        yield "This run was saved without crude estimates and counts; fit it again for those."
    adjusted, crude = (
        listing(
            dict.fromkeys(INTERVAL_NAMES[c.interval_kind] for own in each for c in own.contrasts if c.interval_kind),
            last="or",
        )
        for each in (list[Predictor | Crude](regression.predictors.values()), shown.crude.values())
    )
    if adjusted:
        yield (
            f"In brackets are {adjusted} "
            f"intervals{f', and for the crude {crude} ones' * (crude not in ('', adjusted))}."
        )
    yield "p tests all the terms of the adjusted model that hold the column."
