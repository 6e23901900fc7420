"""The rows of a table that sets a model's effects beside those of another fit of the same formula."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from workbench.report.names.contrast_words import contrast_label, from_link_scale, ratio_cell
from workbench.report.names.effect_numbers import at_mle, reported
from workbench.report.names.measures import effect_outcome, factor_of, reported_labels, row_title
from workbench.report.names.numbers import ABSENT
from workbench.results.records.base import IntervalKind
from workbench.results.records.effect_results import NamedEffect
from workbench.results.records.mle_results import Estimate
from workbench.results.records.model_results import ModelResult
from workbench.results.records.predictor_results import Contrast
from workbench.results.records.regression_results import RegressionResult


class Cell(NamedTuple):
    """An estimate with its interval, and that interval's kind."""

    text: str = ABSENT
    kind: IntervalKind | None = None


class Pair(NamedTuple):
    """One quantity, in the other fit and in the model's own."""

    title: str
    other: Cell
    own: Cell
    label: str | None  # of the parameter or the derived quantity, if it is just one


def contrast_pairs(regression: RegressionResult, own: Iterable[Contrast], others: Iterable[Contrast]) -> Iterator[Pair]:
    """Yield each of the model's own contrasts, with the other fit's of the same levels if it has that."""

    def cell(contrast: Contrast | None) -> Cell:
        if contrast is None:
            return Cell()
        estimate = from_link_scale(contrast.estimate, contrast.interval, is_ratio=bool(regression.ratio_name))
        return Cell(ratio_cell(estimate) if regression.ratio_name else estimate.cell(), contrast.interval_kind)

    by_label = {contrast_label(regression, contrast): contrast for contrast in others}
    for contrast in own:
        label = contrast_label(regression, contrast)
        yield Pair(label, cell(by_label.get(label)), cell(contrast), contrast.coefficient)


def quantity_pair(
    title: str, model: ModelResult, label: str, others: Mapping[str, Estimate], factor: float = 1
) -> Pair:
    """Return a parameter or a derived quantity in both fits, multiplied by `factor`."""
    other, own = reported(others.get(label)), at_mle(model, label)
    return Pair(title, Cell(other.cell(factor), other.kind), Cell(own.cell(factor), own.kind), label)


def standardised_pairs(model: ModelResult, effect: NamedEffect, others: Mapping[str, Estimate]) -> Iterator[Pair]:
    """Yield each of a named effect's figures over all the rows, once."""
    regression = model.regression
    if regression is None or regression.withheld:
        return
    comparisons = effect.comparisons_by(None)
    for label in dict.fromkeys(label for comparison in comparisons for label in reported_labels(model, comparison)):
        quantity = regression.quantities[label]
        title = row_title(quantity)
        if len(comparisons) > 1 and quantity.reference is not None:
            title += f", {quantity.level} vs {quantity.reference}"
        if effect.outcome is not None:
            title += f": {effect_outcome(regression, effect)}"
        yield quantity_pair(title, model, label, others, factor_of(quantity))
