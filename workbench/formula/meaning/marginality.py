"""Which of a formula's terms lie within which, as `a` and `b` lie within `a:b`.

A judgement that respects this order, which is Nelder's principle of marginality, depends on no reference level and on
no column's origin.
"""

from collections import defaultdict

from workbench.formula.language.terms import Formula, FormulaTerm
from workbench.formula.language.usage import Usage, columns_of
from workbench.formula.regression import Regression
from workbench.likelihood.model import ModelTerm

type _LabelsByColumns = dict[frozenset[str], list[str]]


def margins_of(usage: Usage, formula: Formula) -> list[FormulaTerm]:
    """Return the terms that lack the column and lie within one that holds it: `b`, for the column a of `a * b`."""
    holding = [set(columns_of(term)) for term in usage.terms]
    others = [term for term in formula.terms if term and term not in usage.terms]
    return [term for term in others if any(columns.issuperset(columns_of(term)) for columns in holding)]


def model_terms(regression: Regression) -> tuple[ModelTerm, ...]:
    """Return a term for each grouping's parameters, and for the coefficients that multiply each set of columns.

    So `x + I(x^2)` is one term, as are a predictor's coefficients for all the levels of a categorical outcome.
    Thresholds, and the levels of a factor in `0 + f`, count as the intercept.
    """
    terms = [ModelTerm(tuple(grouping.parameter_labels)) for grouping in regression.groupings]
    for by_columns in _labels_by_parameter(regression).values():
        for columns, labels in by_columns.items():
            containing = [label for other in by_columns if columns < other for label in by_columns[other]]
            terms.append(ModelTerm(tuple(labels), tuple(containing)))
    return tuple(terms)


def _labels_by_parameter(regression: Regression) -> dict[str, _LabelsByColumns]:
    labels: dict[str, _LabelsByColumns] = defaultdict(lambda: defaultdict(list))
    for linear in regression.linear:
        constant = set(linear.constant.tolist())
        for piece in linear.design.pieces:
            for index in linear.design.columns_of([piece]).tolist():
                columns = frozenset(() if index in constant else columns_of(piece.term))
                labels[linear.parameter][columns].append(regression.coefficients[linear.start + index])
    if regression.thresholds:
        labels[""][frozenset()] += regression.thresholds
    return labels
