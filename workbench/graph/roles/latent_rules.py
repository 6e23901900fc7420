"""Which free variables are latent, where the user has not said."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from enum import Enum
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.common.arrays import Array
from workbench.graph.affine import MOVES, OVERWRITES, PASSES_THROUGH, Inspector, op_name, value_ancestors
from workbench.graph.observed_variables import arguments, family_of, mixture_components
from workbench.graph.pytensor_modes import Tensor
from workbench.graph.roles.incidence import MATRIX_PRODUCTS, NONE, Groups, Incidence

# Where the location and the scale stand among a family's arguments.
_LOCATION_AND_SCALE = dict.fromkeys(("normal", "lognormal", "studentt", "laplace", "cauchy", "logistic"), (-2, -1))
_LOCATION_AND_SCALE |= dict.fromkeys(("mvnormal", "mvstudentt", "gumbel"), (-2, -1))
_LOCATION_AND_SCALE |= dict.fromkeys(("truncatednormal", "skewnormal"), (0, 1))
_SCALE_ALONE = {"gamma": 1, "autoregressive": 1}
_WITHOUT_LOCATION = ("zerosumnormal", "icar", "car", "randomwalk", "autoregressive")
_LINEAR = {*MOVES, *PASSES_THROUGH, "Neg", "CumOp", "Sum", "Cast"}
_PLACES = {"Join", "MakeVector"}
_KEEPS_PLACES = {"DimShuffle", "Subtensor", "AdvancedSubtensor", "Reshape", "Alloc", *PASSES_THROUGH}
_PRODUCTS = {"Mul", "Einsum", "TrueDiv", *MATRIX_PRODUCTS}
_MOST_REPLICATES = 10  # rows of another outcome, for each of the values
_FEWEST_GROUPS = 3  # fewer values have a row or a group each by chance
_MANY_GROUPS = 10
_FEW_ROWS, _MOST_FEW_ROWS = 20, 200  # for each value; between these, few means fewer than there are values
_MOST_PROBED = 200  # values of the variables in a factor
_STEP = 1e-6  # relative, for the slopes of a factor
_IN_SPAN = 1e-3
_PROBED_LEVELS = (0.25, 0.75)  # within the range of a scale and of a share


class Reason(Enum):
    SHARED_SPREAD = "effects that share a fitted spread"
    LOCAL_SCALE = "the local scales of a shrinkage prior"
    DEPENDENT = "its prior depends on another free variable"
    BY_ROW = "a value for each row"
    OWN_ROWS = "a guess: many values with a few rows each, and a fixed prior that says much about them"
    IMPUTED = "missing values that PyMC imputes"


class Latents:
    """`start` has each free variable's unconstrained value; `missing`, the outcomes that nothing uses."""

    def __init__(
        self,
        model: Any,
        start: Mapping[Tensor, Array],
        imputed: list[Tensor],
        missing: list[Tensor],
        potentials: list[Tensor],
    ) -> None:
        self.model, self.start, self.imputed, self.potentials = model, start, imputed, potentials
        self.incidence = Incidence(model, start, potentials)
        self.free = [rv for rv in model.free_RVs if rv not in missing]
        self._multipliers_of: dict[Tensor, set[Tensor]] = {}
        self.parents = {rv: self._feeding(rv.owner.inputs) for rv in self.free}
        self.sources = [*(v for rv in model.basic_RVs for v in rv.owner.inputs), *model.potentials]
        self.likelihood = [*(list(rv.owner.inputs) for rv in model.observed_RVs), *([v] for v in potentials)]
        spreads = [scale for rv in model.observed_RVs for scale in _scales_of(rv)]
        self.in_spreads = self._feeding(spreads)
        self.own_scales = {rv for scale in spreads for factor in _factors(scale) for rv in self._lone_scalar(factor)}

    def _feeding(self, graphs: list[Tensor], blockers: list[Tensor] | None = None) -> set[Tensor]:
        """The free variables that enter directly, and not through another's prior."""
        return value_ancestors(graphs, [*self.model.basic_RVs, *(blockers or [])]).intersection(self.free)

    def _lone_scalar(self, factor: Tensor) -> set[Tensor]:
        """The scalar, if the factor is one or a power or exponential of one: sigma is, and √(1 − share) is not."""
        found, steps = self._feeding([factor]), value_ancestors([factor], self.model.basic_RVs)
        is_sum = any(op_name(v) in ("Add", "Sub") and self._feeding([v]) for v in steps)
        return found if sum(map(self._size, found)) == 1 and not is_sum else set()

    def _size(self, rv: Tensor) -> int:
        return self.start[rv].size

    def _is_bounded(self, rv: Tensor) -> bool:
        return self.model.rvs_to_transforms[rv] is not None and family_of(rv) != "zerosumnormal"

    def reasons(self, declared: Mapping[str, str]) -> dict[Tensor, Reason | None]:
        """Every latent variable, with the rule that makes it one, or None if it was declared.

        Those of `Reason.OWN_ROWS` are provisional: the graph does not show how much their prior says.
        """
        found: dict[Tensor, Reason | None] = {rv: None for rv in self.free if declared.get(rv.name) == "latent"}
        undeclared = [rv for rv in self.free if rv.name not in declared]
        found |= {rv: reason for rv in undeclared if (reason := self.reason(rv))}
        for effects in list(found):
            for scale in self.parents[effects] | self._multipliers(effects):
                if self._is_local_scale(scale, effects) and declared.get(scale.name) != "parameter":
                    found[scale] = Reason.LOCAL_SCALE
        rest = [rv for rv in undeclared if rv not in found]
        found |= dict.fromkeys(self._with_their_own_rows(rest, declared), Reason.OWN_ROWS)
        for rv in undeclared:  # in the order of their declaration, so that parents come first
            if rv not in found and not self.parents[rv].isdisjoint(found):
                found[rv] = Reason.DEPENDENT
        return found

    def reason(self, rv: Tensor) -> Reason | None:
        """What makes it latent, of the rules that need only the graph and no other variable's role."""
        if rv in self.imputed:
            return Reason.IMPUTED
        if self._size(rv) < 2:
            return None
        if self.parents[rv] - self.own_scales:
            has_spread = family_of(rv) in _WITHOUT_LOCATION or self._feeding(_scales_of(rv)) - self.own_scales
            return Reason.SHARED_SPREAD if has_spread else Reason.DEPENDENT
        spreads = self._multipliers(rv) - self.own_scales
        if not any(map(self._is_bounded, spreads)) and self._has_a_value_for_each_row(rv):
            return Reason.BY_ROW
        return Reason.SHARED_SPREAD if spreads else None

    def _is_local_scale(self, scale: Tensor, effects: Tensor) -> bool:
        is_positive = type(self.model.rvs_to_transforms[scale]).__name__ in ("LogTransform", "SimplexTransform")
        size = self._size(scale) + (family_of(scale) == "dirichlet")
        is_positive &= scale not in self.in_spreads
        return is_positive and not self._is_bounded(effects) and 1 < size == self._size(effects)

    def _may_have_few_rows(self, rv: Tensor, fewest_values: int) -> bool:
        """Whether it has enough values, with a proper prior and no constraint between them, for so many rows."""
        is_tied = type(self.model.rvs_to_transforms[rv]).__name__ in ("SimplexTransform", "Ordered", "ChainedTransform")
        size = self._size(rv) + 1 if family_of(rv) == "zerosumnormal" else self._size(rv)
        if is_tied or family_of(rv) in ("flat", "halfflat") or size < fewest_values:
            return False
        return self.incidence.row_count <= _MOST_FEW_ROWS * size

    def _shares_its_rows(self, groups: Groups, apart_from: set[Tensor]) -> bool:
        """Whether another variable enters these rows, without a value of its own for each of these groups."""
        for other in sorted((v for v in self.free if v not in apart_from), key=self._size):
            theirs = self.incidence.groups(other)
            meets = (theirs.of_row != NONE) & (groups.of_row != NONE)
            if theirs.spans(groups) or (len(groups.sizes) == 1 and meets.any()):
                return True
        return False

    def _has_a_value_for_each_row(self, rv: Tensor) -> bool:
        """Of one kind of outcome. The values may be mixed on the way, as by a running sum or a fixed kernel."""
        if not self._may_have_few_rows(rv, _FEWEST_GROUPS):
            return False
        size, by_kind = self.incidence.point[rv].size, self._groups_by_kind(rv)
        if max(groups.sizes.sum() for groups in by_kind) > _MOST_REPLICATES * size:
            return False
        for groups in by_kind:
            has_one_each = len(groups.sizes) >= _FEWEST_GROUPS and groups.sizes.max() == 1
            if (has_one_each or groups.sizes.sum() == size) and self._shares_its_rows(groups, apart_from={rv}):
                return True
        return False

    def _groups_by_kind(self, rv: Tensor) -> list[Groups]:
        """Outcomes of one family, which the variable enters in the same way, are one outcome written wide.

        The two arms of a trial are so. A predictor's measurement and the outcome that it predicts are not.
        """
        by_part = self.incidence.groups(rv).by_part
        families = [*map(family_of, self.model.observed_RVs), *("potential" for _ in self.potentials)]
        kinds = list(zip(families, (self._has_coefficient(rv, graphs) for graphs in self.likelihood), strict=True))
        found = []
        for kind in dict.fromkeys(kinds):
            parts = zip(by_part, kinds, strict=True)
            found.append(Groups([rows if other == kind else np.full(len(rows), NONE) for rows, other in parts]))
        return found

    def _has_coefficient(self, rv: Tensor, graphs: list[Tensor]) -> bool:
        """Whether, on its way into these, it is multiplied by something that is fitted."""
        for product in value_ancestors(graphs, self.model.basic_RVs):
            if op_name(product) in _PRODUCTS:
                feeding = [self._feeding([v]) for v in product.owner.inputs]
                if any(rv in factor for factor in feeding) and sum(map(bool, feeding)) > 1:
                    return True
        return False

    def with_few_rows_each(self, variables: list[Tensor], declared: Mapping[str, str]) -> dict[Tensor, Groups]:
        """Those with a fixed prior and many values, each with its own few rows, and how each divides the rows."""
        in_priors = self._feeding([v for v in self.model.potentials if v not in self.potentials])
        in_priors.update(*(self.parents[rv] for rv in self.free if declared.get(rv.name) == "parameter"))
        found = {}
        for rv in variables:
            if rv in in_priors or self.parents[rv] or not rv.dtype.startswith("float"):
                continue
            if not self._may_have_few_rows(rv, _MANY_GROUPS) or self._multipliers(rv):
                continue
            groups = self.incidence.groups(rv)
            count = len(groups.sizes)
            if count >= _MANY_GROUPS and np.median(groups.sizes) <= max(_FEW_ROWS, count):
                found[rv] = groups
        return found

    def stands_alone(self, rv: Tensor) -> bool:
        """Whether nothing but the outcome's own scale is shared between its groups, as in a one-way ANOVA."""
        return not self._shares_its_rows(self.incidence.groups(rv), apart_from={rv, *self.own_scales})

    def _with_their_own_rows(self, variables: list[Tensor], declared: Mapping[str, str]) -> list[Tensor]:
        """Those whose values have a few rows each, which other parameters enter too: a Rasch model's abilities."""
        with_few_rows = self.with_few_rows_each(variables, declared)
        candidates = {rv: groups for rv, groups in with_few_rows.items() if not self.stands_alone(rv)}

        def is_crossed_by_more(groups: Groups) -> bool:
            """As a test's items are by the people who take it. The items are then the parameters."""
            return any(len(v.sizes) > len(groups.sizes) and v.spans(groups) for v in candidates.values())

        return [rv for rv, groups in candidates.items() if not is_crossed_by_more(groups)]

    def _multipliers(self, rv: Tensor) -> set[Tensor]:
        """The free variables that scale it, if it is a vector about zero: τ in τ·z, and the factor in chol @ z."""
        if rv not in self._multipliers_of:
            is_effects = self._size(rv) > 1 and _is_centred(rv)
            self._multipliers_of[rv] = self._find_multipliers(rv) if is_effects else set()
        return self._multipliers_of[rv]

    def _find_multipliers(self, rv: Tensor) -> set[Tensor]:
        is_standard, found, scaling = _is_standard(rv), set(), []
        carriers = [
            (product, carrier)
            for product in ancestors(self.sources)
            if op_name(product) in _PRODUCTS
            for carrier in _multiplicands(product)
            if self._carries(carrier, rv, is_standard)
        ]
        used_elsewhere = self._feeding(self.sources, [product for product, _ in carriers]) if carriers else set()
        for product, carrier in carriers:
            for factor in (f for v in product.owner.inputs if v is not carrier for f in _factors(v)):
                scales = {v for v in self._feeding([factor]) if self._may_scale(v, rv)}
                is_positive = op_name(factor) == "Exp" or any(map(self._is_bounded, scales))
                if not (is_standard and is_positive):
                    scales -= used_elsewhere
                if scales and self._is_spread(factor, scales, rv, product):
                    found |= scales
                    scaling.append(product)
        # Where it also reaches an outcome unscaled, the data fix its size, and the factor is a mere gain.
        if found and rv in self._feeding([v for graphs in self.likelihood for v in graphs], scaling):
            return set()
        return found

    def _is_spread(self, factor: Tensor, scales: set[Tensor], rv: Tensor, product: Tensor) -> bool:
        """A factor whose overall size is fitted trades off exactly against the size of the effects.

        Any other is a spread only as a kernel, which mixes standard values into as many effects. One such as
        exp(−k·t) may as well be a curve whose heights are parameters, and is left to the rule for fixed priors.
        """
        if self._has_fitted_size(factor, scales):
            return True
        if not _is_standard(rv) or any(self._size(scale) >= self._size(rv) for scale in scales):
            return False
        size = self.incidence.point[rv].size
        is_as_long = prod(self.incidence.inspector.shape(product)) == size
        return is_as_long and 2 * len(self.incidence.groups(rv).sizes) <= size

    def _has_fitted_size(self, factor: Tensor, scales: set[Tensor]) -> bool:
        is_single = all(length == 1 for length in factor.type.shape)
        if is_single or factor in scales or sum(map(self._size, scales)) > _MOST_PROBED:
            return True
        continuous = [v for v in self.free if v in scales and v.dtype.startswith("float")]
        return self._can_be_rescaled(factor, continuous) or self._has_intercept(factor, continuous)

    def _has_intercept(self, factor: Tensor, scales: list[Tensor]) -> bool:
        """Whether, with the other values at zero, one sets a level for all rows, as c does in softplus(c + d·x)."""
        point = self.incidence.point
        zeros = {scale: np.zeros_like(point[scale]) for scale in scales}

        def with_one_value(scale: Tensor, index: tuple[int, ...], value: float) -> Array:
            values = zeros[scale].copy()
            values[index] = value
            return np.ravel(self.incidence.inspector_at(point | zeros | {scale: values}).value(factor))

        # Zero may be out of range, as for a kernel's length or the width of a curve that is a density.
        with np.errstate(all="ignore"), suppress(ValueError, AssertionError):
            for scale in scales:
                for index in np.ndindex(point[scale].shape):
                    levels = np.array([with_one_value(scale, index, value) for value in _PROBED_LEVELS])
                    if np.isfinite(levels).all() and not np.ptp(levels, axis=1).any() and np.ptp(levels) > 0:
                        return True
        return False

    def _can_be_rescaled(self, factor: Tensor, scales: list[Tensor]) -> bool:
        """Whether some change in these variables multiplies all of the factor's elements by the same number."""
        point, changes = self.incidence.point, []
        with np.errstate(all="ignore"):
            here = np.ravel(self.incidence.inspector.value(factor))
            for scale in scales:
                for index in np.ndindex(point[scale].shape):
                    moved = point[scale].copy()
                    moved[index] *= 1 - _STEP
                    there = self.incidence.inspector_at(point | {scale: moved}).value(factor)
                    changes.append((np.ravel(there) / here - 1) / _STEP)
        if not changes:
            return False
        slopes = np.transpose(changes)
        slopes = slopes[np.isfinite(slopes).all(axis=1)]
        residuals = slopes @ np.linalg.lstsq(slopes, np.ones(len(slopes)))[0] - 1
        return bool(residuals.size and np.abs(residuals).max() < _IN_SPAN)

    def _may_scale(self, scale: Tensor, rv: Tensor) -> bool:
        return scale is not rv and (self._is_bounded(scale) or self._size(scale) < self._size(rv))

    def _carries(self, variable: Tensor, rv: Tensor, through_sums: bool) -> bool:
        """Whether the variable is linear in rv, with no fixed part."""
        name, inputs = op_name(variable), variable.owner.inputs if variable.owner else []
        if variable in self.model.basic_RVs or not inputs:
            return variable is rv
        if name in _LINEAR:
            return self._carries(inputs[0], rv, through_sums)
        if name == "Switch" or name in OVERWRITES:  # the effects in some rows, and zero in the others
            choices = [v for v in (inputs[1:] if name == "Switch" else inputs[:2]) if not _is_constant(v, 0)]
            return bool(choices) and all(self._carries(v, rv, through_sums) for v in choices)
        is_sum = name in ("Add", "Sub") and through_sums and all(self._feeding([v]) for v in inputs)
        if is_sum and min(sizes := [self._size(other) for other in self._feeding(inputs)]) > 1:
            # In ability − difficulty, the slope is the spread of the many abilities, and not of the few difficulties.
            is_carried = name == "Add" or self._size(rv) == max(sizes)
            return is_carried and any(self._carries(v, rv, through_sums) for v in inputs)
        return name in {*_PLACES, *_PRODUCTS} and any(
            self._carries(v, rv, through_sums) for v in _multiplicands(variable)
        )


def _multiplicands(product: Tensor) -> list[Tensor]:
    return list(product.owner.inputs[: 1 if op_name(product) == "TrueDiv" else None])


def _factors(variable: Tensor) -> Iterator[Tensor]:
    """Whether they multiply or divide."""
    if op_name(variable) in {*_KEEPS_PLACES, "Reciprocal"}:
        yield from _factors(variable.owner.inputs[0])
    elif op_name(variable) in ("Mul", "TrueDiv"):
        yield from (factor for v in variable.owner.inputs for factor in _factors(v))
    else:
        yield variable


def _scales_of(rv: Tensor) -> list[Tensor]:
    family = family_of(rv)
    if family in _LOCATION_AND_SCALE:
        return [arguments(rv)[_LOCATION_AND_SCALE[family][1]]]
    if family in _SCALE_ALONE:
        return [arguments(rv)[_SCALE_ALONE[family]]]
    parts = mixture_components(rv) or [v for v in rv.owner.inputs if op_name(v).endswith("RV")] * (family == "censored")
    return [scale for part in parts for scale in _scales_of(part)]


def _is_constant(variable: Tensor, value: float) -> bool:
    if any(op_name(v).endswith("RV") for v in value_ancestors([variable])):
        return False
    return bool((np.asarray(Inspector({}, {}).value(variable)) == value).all())


def _is_centred(rv: Tensor) -> bool:
    if (family := family_of(rv)) not in _LOCATION_AND_SCALE or family in ("lognormal", "truncatednormal"):
        return family in _WITHOUT_LOCATION
    return _is_constant(arguments(rv)[_LOCATION_AND_SCALE[family][0]], 0)


def _is_standard(rv: Tensor) -> bool:
    return rv.owner.op.ndim_supp != 0 or all(_is_constant(scale, 1) for scale in _scales_of(rv))
