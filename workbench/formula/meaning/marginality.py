"""Which of a formula's terms lie within which. What is judged by these sets depends on no reference level or origin."""

from collections import defaultdict

from workbench.formula.language.terms import Formula, FormulaTerm
from workbench.formula.language.usage import Usage, columns_of
from workbench.formula.regression import Regression
from workbench.likelihood.model import ModelTerm


def margins_of(usage: Usage, formula: Formula) -> list[FormulaTerm]:
    """The terms that lack the column, and lie within one that holds it: `b`, for the column a of `a * b`."""
    holding = [set(columns_of(term)) for term in usage.terms]
    others = (term for term in formula.terms if term and term not in usage.terms)
    return [term for term in others if any(columns.issuperset(columns_of(term)) for columns in holding)]


def model_terms(regression: Regression) -> tuple[ModelTerm, ...]:
    """The regression's coefficients by the columns that they multiply, and each grouping's spreads.

    So `x + I(x^2)` is one term, as are a predictor's coefficients for all the levels of a categorical outcome.
    Thresholds, and the levels of a factor in `0 + f`, count as the intercept.
    """
    parts: dict[str, dict[frozenset[str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for linear in regression.linear:
        constant = set(linear.constant.tolist())
        for piece in linear.design.pieces:
            for index in linear.design.columns_of([piece]).tolist():
                columns = frozenset(() if index in constant else columns_of(piece.term))
                parts[linear.parameter][columns].append(regression.coefficients[linear.start + index])
    if regression.thresholds:
        parts[""][frozenset()] += regression.thresholds
    terms = [ModelTerm(tuple(grouping.parameter_labels)) for grouping in regression.groupings]
    for part in parts.values():
        for columns, labels in part.items():
            containing = [label for other in part if columns < other for label in part[other]]
            terms.append(ModelTerm(tuple(labels), tuple(containing)))
    return tuple(terms)
