"""Which of a formula's terms lie within which. What is judged by these sets depends on no reference level or origin."""

from workbench.formula.terms import Formula, FormulaTerm
from workbench.formula.usage import Usage, columns_of


def margins_of(usage: Usage, formula: Formula) -> list[FormulaTerm]:
    """The terms that lack the column, and lie within one that holds it: `b`, for the column a of `a * b`."""
    holding = [set(columns_of(term)) for term in usage.terms]
    others = (term for term in formula.terms if term and term not in usage.terms)
    return [term for term in others if any(columns.issuperset(columns_of(term)) for columns in holding)]
