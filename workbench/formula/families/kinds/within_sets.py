"""Outcomes whose likelihood only compares the rows within sets: the risk sets of Cox's model, and matched sets."""

from typing import TYPE_CHECKING

import numpy as np

from workbench.common.errors import InputError
from workbench.formula.families.family import Family, ModelBuilder, Observations, OutcomeKind, outcome_symbol
from workbench.formula.language.terms import Formula
from workbench.results.records.equations import Equation, call, name, operation
from workbench.size_limits import MAX_CONDITIONAL_LOGIT_STEPS, MAX_PARTIAL_DESIGN_CELLS

if TYPE_CHECKING:
    from workbench.formula.families.response import Response
    from workbench.formula.language.variables import Variables


class _WithinSets(OutcomeKind):
    """What the two kinds share. Whatever is common to a set's rows cancels, and an intercept with it."""

    has_intercept = False
    is_concave = True
    is_partial = True

    def check_rows(self, rows: Observations) -> None:
        cells = len(rows.response.values) * len(rows.coefficients)
        if cells > MAX_PARTIAL_DESIGN_CELLS:
            raise InputError(
                f"The design would have {cells:,} cells, and the limit is {MAX_PARTIAL_DESIGN_CELLS:,}. "
                "Put a factor of many levels in strata()."
            )


class CoxTime(_WithinSets):
    """A time of which only the order counts, in the proportional hazards model of Cox (1972)."""

    is_timed = True
    needs_baseline_hazard = True
    predictor_is_log_hazard = True
    instead_of_random_effects = (
        "Use --family weibull or another parametric one, or put the group in strata() or --cluster."
    )

    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        from workbench.formula.families.times import read_times

        return read_times(formula.outcome, variables, family.name, takes_logs=False)

    def add_likelihood(self, family: Family, rows: Observations, builder: ModelBuilder) -> None:
        from workbench.likelihood.partial.cox import Cox

        assert rows.follow_up
        follow_up = rows.follow_up.under(rows.units.weighting)
        builder.add_partial_likelihood(Cox.of(follow_up, builder.partial_design()), follow_up.weights)

    def can_condition_on_strata(self, family: Family) -> bool:
        return True

    def count_events(self, family: Family, rows: Observations) -> float:
        assert rows.follow_up
        return rows.follow_up.events

    def equation(self, family: Family, rows: Observations) -> Equation:
        arguments = [name("t"), name("stratum")] if rows.strata else [name("t")]
        right = operation("·", call("baseline", *arguments), call("exp", name("eta")))
        return Equation(part="stochastic", left=call("hazard", name("t")), relation="=", right=right)


class MatchedCases(_WithinSets):
    """Which rows of each matched set are its cases, given how many are: the conditional logit."""

    has_mean = False
    strata_are_matched_sets = True
    instead_of_random_effects = "The sets already allow for whatever their rows share. Take it out, or use --cluster."

    def read(self, family: Family, formula: Formula, variables: "Variables") -> "Response":
        from workbench.formula.families.response import read_event

        return read_event(formula.outcome, variables)

    def add_likelihood(self, family: Family, rows: Observations, builder: ModelBuilder) -> None:
        from workbench.likelihood.partial.conditional_logit import Matched
        from workbench.likelihood.rowwise.linear_predictor import dense

        assert rows.strata
        design = dense(builder.partial_design())
        matched = Matched.of(design, rows.response.values == 1, rows.strata.codes, rows.weights)
        builder.add_partial_likelihood(matched, matched.frequencies)

    def check_rows(self, rows: Observations) -> None:
        super().check_rows(rows)
        assert rows.strata
        is_case, text = rows.response.values, rows.formula.text
        repeats = np.ones(len(is_case)) if rows.weights_count_sets else rows.sizes
        sizes = np.bincount(rows.strata.codes, repeats)
        cases = np.bincount(rows.strata.codes, repeats * is_case)
        if not ((cases > 0) & (cases < sizes)).any():
            raise InputError(f"No set of “{text}” has both a case and a control. Check the column in strata().")
        if sizes @ cases * (1 + len(rows.coefficients)) ** 2 > MAX_CONDITIONAL_LOGIT_STEPS:
            raise InputError(
                f"The sets of “{text}” are too large for an exact conditional likelihood: one has {cases.max():,.0f} "
                "cases. Sets so large need none. Write factor() in place of strata()."
            )

    def count_events(self, family: Family, rows: Observations) -> float:
        """Return the sum, over the sets, of the fewer of the cases and the controls."""
        assert rows.strata
        is_case = rows.response.values
        cases = np.bincount(rows.strata.codes, rows.sizes * is_case)
        controls = np.bincount(rows.strata.codes, rows.sizes * (1 - is_case))
        return float(np.minimum(cases, controls).sum())

    def equation(self, family: Family, rows: Observations) -> Equation:
        left = call("logit", call("P", outcome_symbol(rows)))
        right = operation("+", name("alpha_set"), name("eta"))
        return Equation(part="stochastic", left=left, relation="=", right=right)


COX_TIME = CoxTime()
MATCHED_CASES = MatchedCases()
