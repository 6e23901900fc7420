"""Test each term of a formula and each column of the table, and find the predictors that stand in for each other.

This module turns a term or a column into restrictions on the coefficients, which `coefficient_tests` then tests.
Throughout, `parameter` names the part of the formula: "" for the main one, and otherwise a further parameter.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from workbench.fitting.fit import Fit
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.terms import FormulaTerm, term_label
from workbench.formula.language.usage import Usage, columns_of, usages_of
from workbench.formula.regression import Regression
from workbench.inference.irregular.collinearity import collinear_pairs
from workbench.quantities.choice_of_tests import tests_of
from workbench.quantities.coefficient_tests import Restriction, WeightedSum, untested
from workbench.quantities.curve_shapes import knots_of, straightness
from workbench.quantities.predictor_contrasts import Contrasts, only_modifies
from workbench.results.records.base import extended, updated
from workbench.results.records.p_value_results import TermTest, Test
from workbench.results.records.predictor_results import Contrast, Overlap, Predictor

MOST_TESTS = 100  # of terms, and of columns
_LEAST_INFORMATION = 1e-9  # stands in for none at all, so that every variance is finite


class Interaction(NamedTuple):
    """The test of an interaction, and the further parameters whose formulas have that interaction."""

    test: Test
    further_parameters: tuple[str, ...]


class Predictors:
    """The tests and the contrasts of the terms and columns of a regression whose fit has a maximum."""

    def __init__(self, fit: Fit, regression: Regression) -> None:
        assert fit.summariser and fit.mle.maximum
        self._regression = regression
        self._maximum = fit.mle.maximum
        self._usages_by_part = {parameter: usages_of(part) for parameter, part in regression.formula.parts.items()}
        self._tests = tests_of(fit, regression)
        coefficients = fit.mle.record.parameters
        self.contrasts = Contrasts(
            regression,
            fit.model,
            fit.exposures,
            fit.summariser,
            coefficients,
            fit.draws,
            lambda: fit.stretched_points,
            self._tests.p_of_contrast,
        )

    # From terms and columns to restrictions.

    def _linear_predictors(self, parameter: str) -> list[LinearPredictor]:
        """Return the parameter's linear predictor or, of a categorical outcome, one for each level but the first."""
        return [linear for linear in self._regression.linear if linear.parameter == parameter]

    def _positions(self, terms: Iterable[FormulaTerm], parameter: str = "") -> list[int]:
        """Return the positions of these terms' coefficients among all the coefficients."""
        wanted = set(terms)
        linear_predictors = self._linear_predictors(parameter)
        design = linear_predictors[0].design
        columns = design.columns_of([piece for piece in design.pieces if piece.term in wanted])
        return [int(position) for linear in linear_predictors for position in linear.positions[columns]]

    def _dropping(self, terms: Iterable[FormulaTerm], parameter: str) -> tuple[Restriction, ...]:
        """Return the restrictions that set these terms' coefficients to zero."""
        return tuple(map(Restriction, self._positions(terms, parameter)))

    def _without_effect_of(self, names: Collection[str]) -> tuple[Restriction, ...]:
        """Return the restrictions under which no linear predictor depends on these columns.

        Where a column's terms stand in for lower ones, some of their coefficients are made equal, and not zero.
        """
        restrictions = []
        for linear in self._regression.linear:
            usages = [usage for usage in self._usages_by_part[linear.parameter].values() if usage.column in names]
            variables = frozenset(node for usage in usages for node in usage.variables)
            for column, other_column in linear.design.free_of(variables):
                equal_to = None if other_column is None else linear.start + other_column
                restrictions.append(Restriction(linear.start + column, equal_to))
        return tuple(restrictions)

    # Interactions.

    def interaction(self, first: str, second: str) -> Interaction | None:
        """Test whether the first column's effect is the same at every value of the second, in each part of the mean.

        Return None if no such part of the formula has the interaction.
        """
        positions: set[int] = set()
        parameters = []
        holds_margins = False
        for parameter in ("", *FAMILIES[self._regression.family].further_in_mean):
            usages = self._usages_by_part.get(parameter, {})
            if first not in usages or second not in usages:
                continue
            if shared_terms := set(usages[first].terms) & set(usages[second].terms):
                positions.update(self._positions(shared_terms, parameter))
                parameters.append(parameter)
                holds_margins |= self._stand_in_for_lower_terms(shared_terms, usages[first], parameter)
        if not parameters:
            return None
        further_parameters = tuple(parameter for parameter in parameters if parameter)
        if holds_margins:
            return Interaction(untested("margins"), further_parameters)
        restrictions = tuple(
            restriction for restriction in self._without_effect_of([second]) if restriction.position in positions
        )
        return Interaction(self._tests.test(restrictions), further_parameters)

    def _stand_in_for_lower_terms(self, interactions: set[FormulaTerm], usage: Usage, parameter: str) -> bool:
        """Return whether these interactions also stand in for a lower term that lacks the column of `usage`."""
        design = self._linear_predictors(parameter)[0].design
        return any(
            node in piece.full or node not in dict(piece.parts[0])
            for piece in design.pieces
            if piece.term in interactions
            for node in piece.term
            if node in usage.variables
        )

    # Terms.

    def term_tests(self) -> tuple[TermTest, ...]:
        """Test each term against the model that lacks it. Both leave out the interactions that contain it (type II)."""
        return tuple(test for parameter in self._usages_by_part for test in self._term_tests(parameter))

    def _term_tests(self, parameter: str) -> Iterator[TermTest]:
        linear = self._linear_predictors(parameter)[0]
        terms = [term for term in linear.formula.terms if term]
        with_margins = {piece.term for piece in linear.design.pieces if piece.holds_margins}
        for term in terms[:MOST_TESTS]:
            containing = [other for other in terms if set(term) < set(other)]
            test = self._tests.test(self._dropping([term], parameter), self._dropping(containing, parameter))
            is_interaction = len(term) > 1 and len(columns_of(term)) > 1
            yield extended(
                _with_test(
                    TermTest(term=_label(term, parameter), statistic=test.statistic, df=test.df, p=test.p), test
                ),
                interacting=columns_of(term) if is_interaction else (),
                without=tuple(_label(other, parameter) for other in containing),
                holds_margins=term in with_margins,
            )

    # Columns.

    def by_column(self) -> dict[str, Predictor]:
        """Return each column's record, with the test that drops all its terms, and its contrasts."""
        contrasts = self.contrasts.by_column()
        names = dict.fromkeys(name for usages in self._usages_by_part.values() for name in usages)
        return {
            name: _with_contrasts(self._predictor(name, is_tested=position < MOST_TESTS), contrasts.get(name, ()))
            for position, name in enumerate(names)
        }

    def _predictor(self, name: str, is_tested: bool) -> Predictor:
        usage_by_part = {
            parameter: usages[name] for parameter, usages in self._usages_by_part.items() if name in usages
        }
        usages = list(usage_by_part.values())
        dropping: tuple[Restriction, ...] = ()
        term_labels = []
        for parameter, usage in usage_by_part.items():
            dropping += self._dropping(usage.terms, parameter)
            term_labels += [_label(term, parameter) for term in usage.terms]
        test = self._tests.test(dropping) if is_tested else untested("too_many")
        predictor = Predictor(
            statistic=test.statistic,
            df=test.df,
            p=test.p,
            terms=tuple(term_labels),
            coefficients=tuple(self._regression.coefficients[restriction.position] for restriction in dropping),
            is_curve=usages[0].is_curve,
        )
        predictor = extended(
            _with_test(predictor, test),
            modifiers=columns_of(usages[0].modifiers),
            varies_by=usages[0].varies_by,
            acts_on=tuple(parameter for parameter in usage_by_part if parameter),
            is_only_further="" not in usage_by_part,
            is_stratum=all(node.text == "strata" for usage in usages for node in usage.variables),
            only_modifies=all(only_modifies(usage, self._regression) for usage in usages),
            further_contrasts=tuple(self.contrasts.in_further_formulas(name)),
        )
        knots = {label: at for usage in usages for label, at in knots_of(usage, self._regression.variables).items()}
        predictor = extended(predictor, knots=knots)
        if is_tested and "" in usage_by_part:
            predictor = self._with_nonlinearity(predictor, usage_by_part[""])
        if is_tested:
            without_effect = self._without_effect_of([name])
            if set(without_effect) != set(dropping):
                predictor = extended(predictor, equal_levels=self._tests.test(without_effect))
        return predictor

    def _with_nonlinearity(self, predictor: Predictor, usage: Usage) -> Predictor:
        """Return the record with the test of its curve against a straight line, where that is a special case of it."""
        straight = straightness(usage, self._regression.variables)
        if straight is None:
            return predictor
        linear_predictors = self._linear_predictors("")
        by_level = np.hstack(
            [np.reshape(self._positions([term]), (len(linear_predictors), -1)) for term in usage.terms]
        )
        restrictions = tuple(
            WeightedSum.of(positions.tolist(), weights) for positions in by_level for weights in straight.weights
        )
        return extended(predictor, nonlinearity=self._tests.test(restrictions), straight_in=straight.variable.label)

    # Collinear predictors.

    def overlaps(self, predictors: dict[str, Predictor], confidence_level: float) -> tuple[Overlap, ...]:
        """Return the sets in which a predictor's own test says little, since the others can stand in for it."""
        tests = {
            name: predictor.association
            for name, predictor in predictors.items()
            if predictor.association.untested in (None, "collinear") and name in self._usages_by_part[""]
        }
        clear = {name for name, test in tests.items() if test.is_clear(confidence_level)}
        if clear.issuperset(tests):
            return ()
        overlaps = []
        for names in self._collinear_sets(list(tests)):
            if clear.issuperset(names):
                continue
            test = self._tests.test(self._without_effect_of(names))
            joint = _with_test(Overlap(predictors=names, statistic=test.statistic, df=test.df, p=test.p), test)
            is_only_test = joint.is_made and any(tests[name].untested for name in names)
            if joint.is_clear(confidence_level) or is_only_test:
                overlaps.append(joint)
        return tuple(overlaps)

    def _collinear_sets(self, names: list[str]) -> list[tuple[str, ...]]:
        """Return the sets of columns whose estimates are highly correlated, judged by any main effects they have."""
        terms = [_main_effects_or_all(self._usages_by_part[""][name].terms) for name in names]
        # Columns that make up one variable, as in log(a / b), count as one.
        sharing_a_term = [(i, j) for i, j in combinations(range(len(names)), 2) if terms[i] & terms[j]]
        variables = _components(len(names), sharing_a_term)
        linear = self._regression.linear[0]
        blocks = []
        for members in variables:
            block = np.intersect1d(self._positions(term for i in members for term in terms[i]), linear.positions)
            # With no intercept, one of the constant's columns is left to stand for it.
            blocks.append(np.setdiff1d(block, linear.constant[:1]))
        curvature = self._maximum.inner_curvature
        to_centred = self._regression.learnt.to_centred(linear)
        along_directions = to_centred @ self._tests.gradients[linear.positions] @ curvature.directions
        covariance_factor = along_directions / np.sqrt(np.abs(curvature.values) + _LEAST_INFORMATION)
        sets = []
        for joined in _components(len(variables), collinear_pairs(covariance_factor, blocks)):
            if len(joined) > 1:
                members = sorted(i for variable in joined for i in variables[variable])
                sets.append(tuple(names[i] for i in members))
        return sets


def _with_contrasts(predictor: Predictor, contrasts: tuple[Contrast, ...]) -> Predictor:
    """Return the record with its contrasts. Where the events are too few for χ², they have no p-values."""
    if predictor.association.is_simulated:
        contrasts = tuple(updated(contrast, p=None) for contrast in contrasts)
        further = tuple(updated(contrast, p=None) for contrast in predictor.further_contrasts)
        predictor = extended(predictor, further_contrasts=further)
    return extended(predictor, contrasts=contrasts)


def _main_effects_or_all(terms: Collection[FormulaTerm]) -> set[FormulaTerm]:
    main_effects: set[FormulaTerm] = {term for term in terms if len(term) == 1}
    return main_effects or set(terms)


def _label(term: FormulaTerm, parameter: str) -> str:
    return f"{parameter} ~ {term_label(term)}" if parameter else term_label(term)


def _with_test[T: Test](record: T, test: Test) -> T:
    """Return a record that is a test and more, with every field that this test has set, and no other."""
    return record.model_validate(record.model_dump(exclude_unset=True) | test.model_dump(exclude_unset=True))


def _components(count: int, pairs: list[tuple[int, int]]) -> list[list[int]]:
    """Return the connected components of the graph that has so many nodes, and these pairs as its edges."""
    linked = np.zeros((count, count), bool)
    for pair in pairs:
        linked[pair] = True
    number, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(number)]
