"""Decide which free variables are latent, where the user has not said.

Each `Reason` is one rule. They are applied in this order:

1. `IMPUTED`: PyMC made the variable of the gaps in an observed one.
2. `DISCRETE`: it has a discrete value for each row or unit, as a mixture's labels have.
3. `SHARED_SPREAD` or `DEPENDENT`: it is a vector whose prior depends on a free variable, as in u ~ Normal(0, τ).
4. `BY_ROW`: it has a value for each row, as the true values of a predictor that is measured with error have.
5. `SHARED_SPREAD`: a fitted spread multiplies it, as in τ·z.
6. `LOCAL_SCALE`: it holds a scale for each value of a latent vector, as in a horseshoe.
7. `OWN_ROWS`: it has many values with a few rows each, as a Rasch model's abilities have. This is only a guess.
8. `DEPENDENT`: its prior depends on a variable that is latent.

Any other variable is a parameter. The outcome's own scale is no spread in rules 3 and 5, so the coefficients under a
conjugate prior, β ~ Normal(0, σ), are parameters.
"""

from collections.abc import Mapping
from enum import Enum
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.graph.nodes import is_continuous, op_name, value_ancestors
from workbench.graph.observed_variables import family_of
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.free_variables import WITHOUT_LOCATION, FreeVariables, factors_of, scales_of
from workbench.graph.roles.incidence import Groups, Incidence
from workbench.graph.roles.spreads import PRODUCTS, Spreads

_MOST_REPLICATES = 10  # rows of another outcome, for each value of a variable that has one for each row
_FEWEST_GROUPS = 3  # Fewer values could have a row or a group each by chance.
_MANY_GROUPS = 10
# The rows of each value are few up to the first of these, and up to the second if there are as many values as that.
_FEW_ROWS = 20
_MOST_FEW_ROWS = 200
_POSITIVE_TRANSFORMS = ("LogTransform", "SimplexTransform")
_TYING_TRANSFORMS = ("SimplexTransform", "Ordered", "ChainedTransform")  # which constrain the values jointly


class Reason(Enum):
    """The rule that makes a variable latent, with the words in which a report gives it."""

    SHARED_SPREAD = "effects that share a fitted spread"
    LOCAL_SCALE = "the local scales of a shrinkage prior"
    DEPENDENT = "its prior depends on another free variable"
    BY_ROW = "a value for each row"
    OWN_ROWS = "a guess: many values with a few rows each, and a fixed prior that says much about them"
    DISCRETE = "a discrete value for each row or unit"
    IMPUTED = "missing values that PyMC imputes"


class LatentRules:
    """The rules, as they apply to one model.

    Parameters
    ----------
    start
        Each free variable's starting value, on its unconstrained scale.
    imputed
        The free variables that PyMC made of the gaps in observed ones.
    missing
        Those of them that nothing uses, and that therefore have no role.
    likelihood_potentials
        The Potentials that belong to the likelihood.
    """

    def __init__(
        self,
        model: Any,
        start: Mapping[Tensor, Array],
        imputed: list[Tensor],
        missing: list[Tensor],
        likelihood_potentials: list[Tensor],
    ) -> None:
        self._model = model
        self._imputed = imputed
        self._likelihood_potentials = likelihood_potentials
        self.variables = FreeVariables(model, start, missing, likelihood_potentials)
        self.incidence = Incidence(model, start, likelihood_potentials)
        self._spreads = Spreads(self.variables, self.incidence)

        scale_arguments = [scale for rv in model.observed_RVs for scale in scales_of(rv)]
        self._in_outcome_scales = self.variables.entering(scale_arguments)
        # The outcomes' own scales, such as the sigma of a regression.
        self._residual_scales = {
            rv for scale in scale_arguments for factor in factors_of(scale) for rv in self._lone_scalar(factor)
        }

    def _lone_scalar(self, factor: Tensor) -> set[Tensor]:
        """Return the free scalar of which a factor is a power or an exponential, if any. √(1 − share) has none."""
        variables = self.variables
        entering = variables.entering([factor])
        steps = value_ancestors([factor], self._model.basic_RVs)
        has_sum = any(op_name(v) in ("Add", "Sub") and variables.entering([v]) for v in steps)
        if has_sum or sum(map(variables.size, entering)) != 1:
            return set()
        return entering

    def reasons(self, declared: Mapping[str, str]) -> dict[Tensor, Reason | None]:
        """Return every latent variable, with the rule that makes it one, or with None if it was declared latent.

        Those of `Reason.OWN_ROWS` are provisional, because the graph does not show how much their prior says.
        """
        free, parents = self.variables.all, self.variables.parents
        latents: dict[Tensor, Reason | None] = {rv: None for rv in free if declared.get(rv.name) == "latent"}
        undeclared = [rv for rv in free if rv.name not in declared]
        for rv in undeclared:
            if reason := self.reason(rv):
                latents[rv] = reason

        for effects in list(latents):
            for scale in parents[effects] | self._spreads.multipliers(effects):
                if self._is_local_scale(scale, effects) and declared.get(scale.name) != "parameter":
                    latents[scale] = Reason.LOCAL_SCALE

        undecided = [rv for rv in undeclared if rv not in latents]
        latents |= dict.fromkeys(self._with_their_own_rows(undecided, declared), Reason.OWN_ROWS)

        for rv in undeclared:  # They are in the order of their declaration, so parents come first.
            if rv not in latents and not parents[rv].isdisjoint(latents):
                latents[rv] = Reason.DEPENDENT
        return latents

    def reason(self, rv: Tensor) -> Reason | None:
        """Return what makes a variable latent, of rules 1 to 5, which need no other variable's role."""
        variables = self.variables
        if rv in self._imputed:
            return Reason.IMPUTED
        if variables.size(rv) < 2:
            return None
        if not is_continuous(rv) and self._has_a_value_for_each_unit(rv):
            return Reason.DISCRETE
        if variables.parents[rv] - self._residual_scales:
            if family_of(rv) in WITHOUT_LOCATION or variables.entering(scales_of(rv)) - self._residual_scales:
                return Reason.SHARED_SPREAD
            return Reason.DEPENDENT
        spreads = self._spreads.multipliers(rv) - self._residual_scales
        # An unbounded multiplier may be a mere slope, as of a predictor that is measured with error.
        if not any(map(variables.is_bounded, spreads)) and self._has_a_value_for_each_row(rv):
            return Reason.BY_ROW
        return Reason.SHARED_SPREAD if spreads else None

    def spreads_of(self, rv: Tensor) -> set[Tensor]:
        """Return the fitted spreads that multiply a variable before it reaches the outcomes."""
        return self._spreads.multipliers(rv)

    def _has_a_value_for_each_unit(self, rv: Tensor) -> bool:
        """Return whether a variable's values enter the rows of several separate units, or each has a row of its own."""
        groups = self.incidence.groups(rv)
        return groups.count >= _FEWEST_GROUPS or self.variables.size(rv) >= groups.sizes.sum() >= _FEWEST_GROUPS

    def _is_local_scale(self, scale: Tensor, effects: Tensor) -> bool:
        """Return whether `scale` has a positive value for each of the effects, and is no scale of an outcome."""
        variables = self.variables
        if variables.transform_name(scale) not in _POSITIVE_TRANSFORMS or scale in self._in_outcome_scales:
            return False
        length = variables.size(scale)
        if family_of(scale) == "dirichlet":
            length += 1
        return not variables.is_bounded(effects) and 1 < length == variables.size(effects)

    def _may_have_few_rows(self, rv: Tensor, fewest_values: int) -> bool:
        """Return whether a variable has enough values for so many rows, a proper prior, and no joint constraint.

        This is a quick screen, which spares tracing most variables through the graph.
        """
        family = family_of(rv)
        if self.variables.transform_name(rv) in _TYING_TRANSFORMS or family in ("flat", "halfflat"):
            return False
        length = self.variables.size(rv)
        if family == "zerosumnormal":
            length += 1
        return length >= fewest_values and self.incidence.row_count <= _MOST_FEW_ROWS * length

    def _shares_its_rows(self, groups: Groups, apart_from: set[Tensor]) -> bool:
        """Return whether another variable enters these rows, without a value of its own for each of these groups."""
        others = [rv for rv in self.variables.all if rv not in apart_from]
        for other in sorted(others, key=self.variables.size):  # A small one is the likeliest to settle it.
            theirs = self.incidence.groups(other)
            if theirs.spans(groups) or (groups.count == 1 and theirs.meets(groups)):
                return True
        return False

    def _has_a_value_for_each_row(self, rv: Tensor) -> bool:
        """Return whether a variable has as many values as one kind of outcome has rows, which others enter too.

        The values may be mixed on their way to the rows, as by a running sum or a fixed kernel.
        """
        if not self._may_have_few_rows(rv, _FEWEST_GROUPS):
            return False
        length = self.incidence.point[rv].size
        by_kind = self._groups_by_kind_of_outcome(rv)
        if max(groups.sizes.sum() for groups in by_kind) > _MOST_REPLICATES * length:
            return False
        for groups in by_kind:
            has_one_row_each = groups.count >= _FEWEST_GROUPS and groups.sizes.max() == 1
            enters_as_many_rows = groups.sizes.sum() == length
            if (has_one_row_each or enters_as_many_rows) and self._shares_its_rows(groups, apart_from={rv}):
                return True
        return False

    def _groups_by_kind_of_outcome(self, rv: Tensor) -> list[Groups]:
        """Return how a variable divides the rows of each kind of outcome.

        Outcomes of one family, which the variable enters in the same way, are one outcome written wide. The two arms of
        a trial are so. A predictor's measurement and the outcome that it predicts are not.
        """
        groups = self.incidence.groups(rv)
        families = [*map(family_of, self._model.observed_RVs), *("potential" for _ in self._likelihood_potentials)]
        kinds = [
            (family, self._has_coefficient(rv, inputs))
            for family, inputs in zip(families, self.variables.likelihood_inputs, strict=True)
        ]
        return [groups.within([other == kind for other in kinds]) for kind in dict.fromkeys(kinds)]

    def _has_coefficient(self, rv: Tensor, graphs: list[Tensor]) -> bool:
        """Return whether a variable, on its way into these graphs, is multiplied by something that is fitted."""
        for product in value_ancestors(graphs, self._model.basic_RVs):
            if op_name(product) in PRODUCTS:
                by_factor = [self.variables.entering([v]) for v in product.owner.inputs]
                fitted = [entering for entering in by_factor if entering]
                if len(fitted) > 1 and any(rv in entering for entering in fitted):
                    return True
        return False

    def with_few_rows_each(self, candidates: list[Tensor], declared: Mapping[str, str]) -> dict[Tensor, Groups]:
        """Return the candidates that have a fixed prior and many values with a few rows each, and their groups."""
        variables = self.variables
        # What the prior depends on cannot be latent.
        in_prior = variables.entering([v for v in self._model.potentials if v not in self._likelihood_potentials])
        in_prior.update(*(variables.parents[rv] for rv in variables.all if declared.get(rv.name) == "parameter"))
        groups_of = {}
        for rv in candidates:
            if rv in in_prior or variables.parents[rv] or not is_continuous(rv):
                continue
            if not self._may_have_few_rows(rv, _MANY_GROUPS) or self._spreads.multipliers(rv):
                continue
            groups = self.incidence.groups(rv)
            if groups.count >= _MANY_GROUPS and np.median(groups.sizes) <= max(_FEW_ROWS, groups.count):
                groups_of[rv] = groups
        return groups_of

    def stands_alone(self, rv: Tensor) -> bool:
        """Return whether a variable's groups share nothing but the outcome's own scale, as in a one-way ANOVA."""
        return not self._shares_its_rows(self.incidence.groups(rv), apart_from={rv, *self._residual_scales})

    def _with_their_own_rows(self, undecided: list[Tensor], declared: Mapping[str, str]) -> list[Tensor]:
        """Return the variables whose values have a few rows each, which other parameters enter too."""
        with_few_rows = self.with_few_rows_each(undecided, declared)
        candidates = {rv: groups for rv, groups in with_few_rows.items() if not self.stands_alone(rv)}

        def is_crossed_by_more(groups: Groups) -> bool:
            # A test's items are crossed by the more numerous people who take it. The items are then the parameters.
            return any(other.count > groups.count and other.spans(groups) for other in candidates.values())

        return [rv for rv, groups in candidates.items() if not is_crossed_by_more(groups)]
