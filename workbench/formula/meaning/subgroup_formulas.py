"""The formulas of a subgroup analysis, in which an effect may differ between one column's subgroups, or may not."""

from collections.abc import Iterable
from dataclasses import replace

from workbench.formula.language.syntax import Node
from workbench.formula.language.terms import Formula, FormulaTerm
from workbench.formula.language.usage import columns_of
from workbench.formula.language.variables import Factor
from workbench.formula.regression import Regression


def terms_of_only(formula: Formula, column: str) -> list[FormulaTerm]:
    """Return the terms that are made of this column alone."""
    return [term for term in formula.terms if columns_of(term) == (column,)]


def has_interaction(formula: Formula, effect: str, by: str) -> bool:
    """Return whether the main formula has a term that holds both columns, or strata that cross them."""
    return any({effect, by} <= set(columns_of(nodes)) for nodes in (*formula.terms, formula.strata))


def with_interaction(regression: Regression, effect: str, by: str, subgroup_count: int) -> Formula:
    """Return the formula with `by` as a factor, and that factor's interaction with the effect's own terms."""
    formula = regression.formula
    terms = list(formula.terms)
    own_terms = terms_of_only(formula, by)
    if len(own_terms) == 1 and _level_count(regression, own_terms[0]) == subgroup_count:
        (factor,) = own_terms
    else:  # a factor spans whatever else the formula makes of the column, such as a trend
        factor = (Node("call", "factor", (regression.subgroup_variable(by),)),)
        terms = [*(term for term in terms if term not in own_terms), factor]
    return _with_terms(formula, [*terms, *((*term, *factor) for term in terms_of_only(formula, effect))])


def with_stratum(regression: Regression, by: str) -> Formula:
    """Return the formula with its strata split by a column, whose own terms those strata then absorb."""
    formula = regression.formula
    own_terms = terms_of_only(formula, by)
    others = (term for term in formula.terms if term not in own_terms)
    return replace(_with_terms(formula, others), strata=(*formula.strata, regression.subgroup_variable(by)))


def without_interactions(formula: Formula, effect: str) -> Formula:
    """Return the formula without the terms that hold both the effect and another column."""
    own_terms = terms_of_only(formula, effect)
    return _with_terms(formula, (term for term in formula.terms if term in own_terms or effect not in columns_of(term)))


def _level_count(regression: Regression, term: FormulaTerm) -> int:
    """Return how many levels a term can tell apart. A number can tell two, and a basis is not counted."""
    value = regression.variables[term[0]]
    if len(term) > 1:
        return 0
    if isinstance(value, Factor):
        return len(value.levels)
    return 2 if value.ndim == 1 else 0


def _with_terms(formula: Formula, terms: Iterable[FormulaTerm]) -> Formula:
    return replace(formula, terms=tuple(sorted(terms, key=len)))
