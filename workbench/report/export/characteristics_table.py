"""A paper's first table: the characteristics of the rows, or of the people or clusters that they belong to."""

import math
from collections.abc import Iterator

from workbench.common.words import counted, natural_order
from workbench.report.names.formula_words import formula_words
from workbench.report.names.measures import unit_counts
from workbench.report.names.numbers import ABSENT, figure, percent
from workbench.report.names.quantity_names import event_words
from workbench.report.tables.text_table import TextTable
from workbench.results.main_models import answering_models
from workbench.results.records.base import updated
from workbench.results.records.descriptions import Units
from workbench.results.records.regression_results import RegressionResult
from workbench.results.records.report_data import Characteristic, Characteristics
from workbench.results.records.run_results import Results


def _regression(results: Results) -> RegressionResult | None:
    """That whose rows are described."""
    return next(iter(answering_models(results)), results.models[0]).regression


def _by(described: Characteristics, regression: RegressionResult | None) -> str | None:
    if regression and described.by:
        is_the_event = described.by == regression.event and described.groups == ("no", "yes")
        return event_words(regression) if is_the_event else formula_words(regression).variable(described.by)
    return described.by


def characteristics_caption(described: Characteristics, results: Results) -> str:
    by = _by(described, _regression(results))
    return f"Characteristics of the sample, by {by}" if by else "Characteristics of the sample"


def characteristics_table(described: Characteristics, results: Results) -> TextTable:
    regression = _regression(results)
    order = [0, *(1 + described.groups.index(group) for group in natural_order(described.groups))]
    missing = "missing, and left out" if regression else "missing"
    if described.counts_rows:
        missing = "rows left out for lack of it"
    sections = sorted(dict.fromkeys(column.per for column in described.columns), key=lambda per: per is None)
    rows = []
    for per in sections:
        section = [
            [label, *(cells[i] if i < len(cells) else ABSENT for i in order)]
            for column in described.columns
            if column.per == per
            for label, cells in _rows(_in_words(column, regression), described, missing)
        ]
        if section and any(units.groups for units in described.units):
            unit = "row" if described.units[0].rows == described.sizes[0] else "observation"
            rows.append([f"Counted once for each {per or unit}"])
        rows += section
    names, by = ["All"], _by(described, regression)
    names += [f"{by} {group}" if _is_bare(group) and "=" not in str(by) else group for group in described.groups]
    units = described.units or [Units(rows=size, observations=size) for size in described.sizes]
    if _rows_may_be_episodes(described, regression):
        headings = [f"{names[i]} ({counted(units[i].observations, 'row')})" for i in order]
    else:
        headings = [f"{names[i]} ({unit_counts(units[i])})" for i in order]
    return TextTable(["Characteristic", *headings], rows, 1, (" ".join(_notes(described, results)),))


def _rows_may_be_episodes(described: Characteristics, regression: RegressionResult | None) -> bool:
    """Of follow-up from a start to a stop, with nothing to say whose they are."""
    has_starts = bool(regression and regression.survival and regression.survival.has_late_entry)
    return has_starts and not any(units.groups for units in described.units)


def _notes(described: Characteristics, results: Results) -> Iterator[str]:
    is_formula = _regression(results) is not None
    if not any(column.missing[0] for column in described.columns):
        yield "No value is missing."
    elif is_formula:
        yield "The figures are of the rows that were analysed. A row with a missing value is counted only as missing."
    if _rows_may_be_episodes(described, _regression(results)):
        yield "Every row counts, so a person with several periods of follow-up counts once for each."
    if not described.units:
        if is_formula and any(m.groups or (m.mle.sandwich and m.mle.sandwich.cluster) for m in results.models):
            yield "Every row counts, so a group with more rows counts for more."
        return
    whole, *parts = described.units
    for name, count in whole.groups.items():
        if sum(part.groups[name] for part in parts) > count:
            yield f"Where one {name} has rows in several columns, it counts in each."


def _is_bare(level: str) -> bool:
    return level.casefold() in ("true", "false", "yes", "no") or not any(map(str.isalpha, level))


def _in_words(column: Characteristic, regression: RegressionResult | None) -> Characteristic:
    """A comparison that the formula makes, such as I(week > 2), as "week over 2"."""
    if regression is None or set(column.levels) != {"True"}:
        return column
    name, level = formula_words(regression).level(column.name, "True")
    return updated(column, name=name, levels={level: column.levels["True"]})


def _rows(column: Characteristic, whole: Characteristics, missing: str) -> Iterator[tuple[str, list[str]]]:
    name, is_the_grouping = column.name, column.name == whole.by
    if (statistics := column.statistics) and not is_the_grouping:
        spread = statistics["sd"][0] if statistics["sd"][0] > 0 else None

        def text(key: str, i: int) -> str:
            return ABSENT if math.isnan(statistics[key][i]) else figure(statistics[key][i], spread)

        groups = range(len(whole.sizes))
        yield f"{name}, mean (SD)", [f"{text('mean', i)} ({text('sd', i)})" for i in groups]
        medians = [f"{text('median', i)} ({text('lower', i)} to {text('upper', i)})" for i in groups]
        yield f"{name}, median (IQR)", medians
    if column.distinct:
        yield f"{name}, distinct values", [f"{count:,}" for count in column.distinct]
    totals = column.sizes or whole.sizes
    if len(column.levels) > 1:
        totals = tuple(map(sum, zip(*column.levels.values(), strict=True)))
    for level in () if is_the_grouping else natural_order(list(column.levels)):
        counts = zip(column.levels[level], totals, strict=True)
        cells = [f"{count:,} ({percent(count / total, 1)})" if total else ABSENT for count, total in counts]
        yield f"{name} {level}, n (%)", cells
    if column.missing[0]:
        label = f"{name}, rows {missing}" if column.per and not whole.counts_rows else f"{name}, {missing}"
        yield label, [f"{count:,}" for count in column.missing[: 1 if is_the_grouping else None]]
