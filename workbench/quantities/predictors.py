"""Tests of a formula's terms and columns."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.sparse.csgraph import connected_components

from workbench.common.arrays import Array
from workbench.fitting.fit import Fit
from workbench.fitting.frequentist.few_events import SparseData, sparse_data
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.parameters import parameters_of
from workbench.formula.design.linear import LinearPredictor
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.language.terms import FormulaTerm, term_label
from workbench.formula.language.usage import Usage, columns_of, usages_of
from workbench.formula.regression import Regression
from workbench.inference.hypothesis.likelihood_ratio import ZERO_STATISTIC, p_value
from workbench.inference.hypothesis.restricted_fit import without
from workbench.inference.irregular.collinearity import collinear_pairs
from workbench.inference.uncertainty import Uncertainty
from workbench.quantities.predictor_contrasts import Contrasts, only_modifies
from workbench.resampling.null_distribution import SimulatedP
from workbench.results.records.base import extended, none_if_nan, updated
from workbench.results.records.regression_results import Overlap, Predictor, TermTest, Test, Untested

MOST_TESTS = 100  # of terms, and of columns
_FLATTEST = 1e-9  # stands in for no information at all

type _Held = tuple[tuple[int, int | None], ...]  # coefficients, each with the one that it equals, or None for zero


class Predictors:
    def __init__(self, fit: Fit, regression: Regression, intervals: Summariser) -> None:
        self.fit, self.regression, self.intervals, self.maximum = fit, regression, intervals, intervals.maximum
        self._usages_by_part = {name: usages_of(part) for name, part in regression.formula.parts.items()}
        self.usages = self._usages_by_part[""]
        self.contrasts = Contrasts(regression, fit.exposures, intervals, fit.mle.record.parameters, fit.draws)
        self._gradients = parameters_of(fit.model, regression, len(regression.coefficients)).jacobian(
            self.maximum.optimum.inside
        )
        self._supremum = cache(self._without)
        self._simulated = cache(self._simulated_p)

    def _linear(self, parameter: str) -> list[LinearPredictor]:
        """A categorical outcome's first parameter has several."""
        return [own for own in self.regression.linear if own.parameter == parameter]

    def _columns(self, terms: Iterable[FormulaTerm], parameter: str = "") -> list[int]:
        wanted, design = set(terms), self._linear(parameter)[0].design
        columns = design.columns_of([piece for piece in design.pieces if piece.term in wanted])
        return [int(position) for own in self._linear(parameter) for position in own.positions[columns]]

    def _held(self, terms: Iterable[FormulaTerm], parameter: str = "") -> _Held:
        return tuple((column, None) for column in self._columns(terms, parameter))

    def _free_of(self, names: Collection[str]) -> _Held:
        held = []
        for own in self.regression.linear:
            usages = [usage for usage in self._usages_by_part[own.parameter].values() if usage.column in names]
            for column, equal in own.design.free_of(frozenset(node for usage in usages for node in usage.variables)):
                held.append((own.start + column, None if equal is None else own.start + equal))
        return tuple(held)

    def _restrictions(self, held: _Held) -> Array:
        gradients = self._gradients[[column for column, _ in held]]
        for row, (_, equal) in zip(gradients, held, strict=True):
            row -= 0.0 if equal is None else self._gradients[equal]
        return gradients

    def _without(self, held: _Held) -> tuple[float, int] | None:
        return without(self.maximum, self._restrictions(held))

    def _wald_p(self, held: _Held, absent: _Held, df: int, uncertainty: Uncertainty) -> float | None:
        """Return the p-value of Wald's test of what `held` adds to the statistic of `absent`, if it has that df."""
        scale, x = self.maximum.inner_curvature.scale, self.maximum.x
        larger, smaller = (
            uncertainty.wald_statistic(rows, rows @ x, scale)
            for rows in map(self._restrictions, (absent, absent + held))
        )
        if not larger or not smaller or smaller[1] - larger[1] != df:
            return None
        return uncertainty.p_value(max(smaller[0] - larger[0], 0.0), df)

    @cached_property
    def _sparse(self) -> SparseData | None:
        return sparse_data(self.maximum, self.regression)

    def _simulated_p(self, held: _Held, absent: _Held, statistic: float) -> SimulatedP | None:
        assert self._sparse
        options = self.intervals.options
        return self._sparse.simulated_p(
            self._restrictions(held), self._restrictions(absent), statistic, options.level, options.seed
        )

    def _with_simulated_p(self, test: Test, held: _Held, absent: _Held, statistic: float) -> Test:
        """Return the test with a simulated p-value, where the events are too few for χ²."""
        if self._sparse is None:
            return test
        if simulated := self._simulated(held, absent, statistic):
            return extended(test, p_simulated=simulated.p, is_least_p=simulated.is_least)
        if self._sparse.has_few_events:
            return updated(test, p_simulated=None, untested="too_few_events")
        return test

    def _test(self, held: _Held, absent: _Held = ()) -> Test:
        """Return the likelihood-ratio test of `held`, where `absent` is held in both models."""
        columns = [column for pair in (*absent, *held) for column in pair if column is not None]
        if self._gradients[columns][:, self.maximum.model.bounded].any():
            return _untested("bounded_prior")
        larger = self._supremum(absent)
        smaller = self._supremum(absent + held)
        if not larger or not smaller:
            return _untested("no_maximum")
        larger_loglik, larger_restrictions = larger
        smaller_loglik, smaller_restrictions = smaller
        if smaller_loglik > larger_loglik + ZERO_STATISTIC + self.maximum.noise:
            return _untested("no_maximum")
        statistic = 2 * (larger_loglik - smaller_loglik)
        statistic = statistic if statistic >= ZERO_STATISTIC else 0.0
        df = smaller_restrictions - larger_restrictions
        if df <= 0:
            return Test(statistic=statistic, df=df, p=None, untested="collinear")

        small_sample = self.intervals.small_samples.test(
            self._restrictions(held), self._restrictions(absent), statistic, df
        )
        test = Test(statistic=statistic, df=df, p=p_value(statistic, df, False), **small_sample)
        if gaussian := self.intervals.gaussian:
            of_larger = replace(gaussian, residual_df=gaussian.residual_df + larger_restrictions)
            test = updated(test, p_exact=none_if_nan(of_larger.f_test(statistic, df)))
        if "p_adjusted" in small_sample and small_sample["p_adjusted"] is None:
            test = updated(test, untested="no_groups_left")
        else:
            test = self._with_simulated_p(test, held, absent, statistic)
        test = self.intervals.with_reported_test(test, partial(self._wald_p, held, absent, df))
        if test.is_robust and test.p_robust is None:
            return updated(test, untested="no_sandwich")
        return test

    def interaction(self, first: str, second: str) -> tuple[Test, tuple[str, ...]] | None:
        """Whether the first column's effect is the same at every value of the second, in each part of the mean.

        Gives the test, and the further parameters whose formulas have the interaction.
        """
        columns, parts, holds_margins = set[int](), [], False
        for parameter in ("", *FAMILIES[self.regression.family].further_in_mean):
            usages = self._usages_by_part.get(parameter, {})
            if first in usages and second in usages and (terms := set(usages[first].terms) & set(usages[second].terms)):
                columns |= set(self._columns(terms, parameter))
                parts.append(parameter)
                holds_margins |= self._holds_own_effect(usages[first], terms, parameter)
        if not parts:
            return None
        held = tuple(pair for pair in self._free_of([second]) if pair[0] in columns)
        return _untested("margins") if holds_margins else self._test(held), tuple(filter(None, parts))

    def _holds_own_effect(self, usage: Usage, terms: set[FormulaTerm], parameter: str) -> bool:
        """Whether these interactions also stand in for a lower term without the column."""
        pieces = (piece for piece in self._linear(parameter)[0].design.pieces if piece.term in terms)
        return any(
            node in piece.full or node not in dict(piece.parts[0])
            for piece in pieces
            for node in piece.term
            if node in usage.variables
        )

    def term_tests(self) -> tuple[TermTest, ...]:
        """Each term against the model that lacks it. Interactions that contain it are left out of both (type II)."""
        return tuple(test for parameter in self._usages_by_part for test in self._term_tests(parameter))

    def _term_tests(self, parameter: str) -> Iterator[TermTest]:
        own = self._linear(parameter)[0]
        terms, with_margins = own.formula.terms, {piece.term for piece in own.design.pieces if piece.holds_margins}
        for term in [term for term in terms if term][:MOST_TESTS]:
            containing = [other for other in terms if set(term) < set(other)]
            test = self._test(self._held([term], parameter), self._held(containing, parameter))
            yield extended(
                TermTest(term=_label(term, parameter), **_fields_of(test)),
                interacting=columns_of(term) if len(term) > 1 and len(columns_of(term)) > 1 else (),
                without=tuple(_label(other, parameter) for other in containing),
                holds_margins=term in with_margins,
            )

    def by_column(self) -> dict[str, Predictor]:
        contrasts = self.contrasts.by_column()
        names = dict.fromkeys(name for usages in self._usages_by_part.values() for name in usages)
        return {
            name: extended(self._predictor(name, position < MOST_TESTS), contrasts=contrasts.get(name, ()))
            for position, name in enumerate(names)
        }

    def _predictor(self, name: str, is_tested: bool) -> Predictor:
        usages = {parameter: own[name] for parameter, own in self._usages_by_part.items() if name in own}
        dropped = tuple(pair for parameter, usage in usages.items() for pair in self._held(usage.terms, parameter))
        equal, first = self._free_of([name]) if is_tested else dropped, next(iter(usages.values()))
        return extended(
            Predictor(
                **_fields_of(self._test(dropped) if is_tested else _untested("too_many")),
                terms=tuple(_label(term, parameter) for parameter, usage in usages.items() for term in usage.terms),
                coefficients=tuple(self.regression.coefficients[j] for j, _ in dropped),
                is_curve=first.is_curve,
            ),
            modifiers=columns_of(first.modifiers),
            varies_by=first.varies_by,
            acts_on=tuple(filter(None, usages)),
            is_only_further="" not in usages,
            is_stratum=all(node.text == "strata" for usage in usages.values() for node in usage.variables),
            only_modifies=all(only_modifies(usage, self.regression) for usage in usages.values()),
            further_contrasts=tuple(self.contrasts.in_further_formulas(name)),
            equal_levels=self._test(equal) if set(equal) != set(dropped) else None,
        )

    def overlaps(self, predictors: dict[str, Predictor], level: float) -> tuple[Overlap, ...]:
        """Sets in which a predictor's own test says little, since the others can stand in for it."""
        tested = [
            name
            for name, p in predictors.items()
            if p.association.untested in (None, "collinear") and name in self.usages
        ]
        if all(predictors[name].association.is_clear(level) for name in tested):
            return ()
        found = []
        for names in self._collinear_sets(tested):
            own = [predictors[name].association for name in names]
            if all(test.is_clear(level) for test in own):
                continue
            joint = Overlap(predictors=names, **_fields_of(self._test(self._free_of(names))))
            if joint.is_clear(level) or (joint.p is not None and any(test.untested for test in own)):
                found.append(joint)
        return tuple(found)

    def _collinear_sets(self, names: list[str]) -> list[tuple[str, ...]]:
        """Judged by the main effects, where there are any. Columns that make up one variable count as one."""
        all_terms = [self.usages[name].terms for name in names]
        terms = [set[FormulaTerm](term for term in own if len(term) == 1) or set(own) for own in all_terms]
        sharing = [(i, j) for i, j in combinations(range(len(names)), 2) if terms[i] & terms[j]]
        units, first = _components(len(names), sharing), self.regression.linear[0]
        blocks = [np.intersect1d(self._columns(t for i in unit for t in terms[i]), first.positions) for unit in units]
        # With no intercept, one of the constant's columns is left to stand for it.
        blocks = [np.setdiff1d(block, first.constant[:1]) for block in blocks]
        curvature = self.maximum.inner_curvature
        root = first.to_centred @ self._gradients[first.positions] @ curvature.directions
        pairs = collinear_pairs(root / np.sqrt(np.abs(curvature.values) + _FLATTEST), blocks)
        return [
            tuple(names[i] for i in sorted(i for unit in joined for i in units[unit]))
            for joined in _components(len(units), pairs)
            if len(joined) > 1
        ]


def _label(term: FormulaTerm, parameter: str) -> str:
    return f"{parameter} ~ " * bool(parameter) + term_label(term)


def _untested(reason: Untested) -> Test:
    return Test(statistic=None, df=None, p=None, untested=reason)


def _fields_of(test: Test) -> dict[str, Any]:
    """Return the fields that a test has set, for a record that is a test and more."""
    return test.model_dump(exclude_unset=True)


def _components(count: int, pairs: list[tuple[int, int]]) -> list[list[int]]:
    linked = np.zeros((count, count), bool)
    for pair in pairs:
        linked[pair] = True
    number, labels = connected_components(linked, directed=False)
    return [np.flatnonzero(labels == label).tolist() for label in range(number)]
