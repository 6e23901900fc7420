"""Which free variables are latent, where the user has not said."""

from collections.abc import Iterator, Mapping
from enum import Enum
from math import prod
from typing import Any

import numpy as np
from pytensor.graph.traversal import ancestors

from workbench.graph.affine import MOVES, PASSES_THROUGH, Inspector, op_name, value_ancestors
from workbench.graph.modes import Tensor
from workbench.graph.outcomes import arguments, family_of, mixture_components

# Where the location and the scale stand among a family's arguments.
_LOCATION_AND_SCALE = dict.fromkeys(("normal", "lognormal", "studentt", "laplace", "cauchy", "logistic"), (-2, -1))
_LOCATION_AND_SCALE |= dict.fromkeys(("mvnormal", "mvstudentt", "gumbel"), (-2, -1))
_LOCATION_AND_SCALE |= dict.fromkeys(("truncatednormal", "skewnormal"), (0, 1))
_SCALE_ALONE = {"gamma": 1, "autoregressive": 1}
_WITHOUT_LOCATION = ("zerosumnormal", "icar", "car", "randomwalk", "autoregressive")
_REARRANGES = {*MOVES, *PASSES_THROUGH, "Neg", "CumOp"}
_KEEPS_PLACES = {"DimShuffle", "Subtensor", "AdvancedSubtensor", *PASSES_THROUGH}
_PRODUCTS = {"Mul", "Dot", "Einsum", "TrueDiv"}
_MOST_REPLICATES = 10  # rows of another outcome, for each of the values
_FEWEST_ROWS = 3  # a vector as long as fewer is that long by chance


class Reason(Enum):
    SHARED_SPREAD = "effects that share a fitted spread"
    LOCAL_SCALE = "the local scales of a shrinkage prior"
    DEPENDENT = "its prior depends on another free variable"
    BY_ROW = "a value for each row"
    IMPUTED = "missing values that PyMC imputes"


class Latents:
    """`shapes` has each free variable's shape on the unconstrained scale; `missing`, those that nothing uses."""

    def __init__(
        self,
        model: Any,
        shapes: Mapping[Tensor, tuple[int, ...]],
        imputed: list[Tensor],
        missing: list[Tensor],
        potentials: list[Tensor],
    ) -> None:
        self.model, self.shapes, self.imputed = model, shapes, imputed
        self.free = [rv for rv in model.free_RVs if rv not in missing]
        self.parents = {rv: self._feeding(rv.owner.inputs) for rv in self.free}
        self.sources = [*(v for rv in model.basic_RVs for v in rv.owner.inputs), *model.potentials]
        self.outcomes = [(self._counts(rv, missing), self._feeding(rv.owner.inputs)) for rv in model.observed_RVs]
        self.outcomes += [(set(v.type.shape[:1]), self._feeding([v])) for v in potentials]
        self.rows = {count for counts, _ in self.outcomes for count in counts if (count or 0) >= _FEWEST_ROWS}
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

    def _counts(self, rv: Tensor, missing: list[Tensor]) -> set[int | None]:
        """What may be meant by the number of its rows."""
        try:
            shape = np.shape(Inspector({}, {}).value(self.model.rvs_to_values[rv]))
        except (AttributeError, TypeError):  # outcomes that are no plain data are refused later
            return set()
        gaps = sum(self._size(v) for v in missing if v.name.replace("_unobserved", "_observed") == rv.name)
        if rv.owner.op.ndim_supp:
            return set(shape[:1])
        is_long = prod(shape[:1]) > prod(shape[1:])  # else it has a row for each group, and the observations across
        return {*shape[:1] * is_long, prod(shape), prod(shape) + gaps}

    def _size(self, rv: Tensor) -> int:
        return prod(self.shapes[rv])

    def _is_bounded(self, rv: Tensor) -> bool:
        return self.model.rvs_to_transforms[rv] is not None and family_of(rv) != "zerosumnormal"

    def reasons(self, declared: Mapping[str, str]) -> dict[Tensor, Reason | None]:
        """Every latent variable. One that was declared has a reason only if the rule would have found one."""
        found: dict[Tensor, Reason | None] = {}
        scales = {rv: self.parents[rv] | self._multipliers(rv) for rv in self.free}
        for rv in self.free:
            reason = self._reason(rv, scales[rv] - self.parents[rv])
            if declared.get(rv.name, "latent" if reason else None) == "latent":
                found[rv] = reason
        for effects in list(found):
            for scale in scales[effects]:
                if self._is_local_scale(scale, effects) and declared.get(scale.name) != "parameter":
                    found[scale] = Reason.LOCAL_SCALE
        for rv in self.free:  # in the order of their declaration, so that parents come first
            if rv not in found and rv.name not in declared and not self.parents[rv].isdisjoint(found):
                found[rv] = Reason.DEPENDENT
        return found

    def _reason(self, rv: Tensor, multipliers: set[Tensor]) -> Reason | None:
        if rv in self.imputed:
            return Reason.IMPUTED
        if self._size(rv) < 2:
            return None
        if self.parents[rv] - self.own_scales:
            has_spread = family_of(rv) in _WITHOUT_LOCATION or self._feeding(_scales_of(rv)) - self.own_scales
            return Reason.SHARED_SPREAD if has_spread else Reason.DEPENDENT
        spreads = multipliers - self.own_scales
        if not any(map(self._is_bounded, spreads)) and self._has_a_value_for_each_row(rv):
            return Reason.BY_ROW
        return Reason.SHARED_SPREAD if spreads else None

    def _is_local_scale(self, scale: Tensor, effects: Tensor) -> bool:
        is_positive = type(self.model.rvs_to_transforms[scale]).__name__ in ("LogTransform", "SimplexTransform")
        size = self._size(scale) + (family_of(scale) == "dirichlet")
        is_positive &= scale not in self.in_spreads
        return is_positive and not self._is_bounded(effects) and 1 < size == self._size(effects)

    def _has_a_value_for_each_row(self, rv: Tensor) -> bool:
        is_tied = type(self.model.rvs_to_transforms[rv]).__name__ in ("SimplexTransform", "Ordered", "ChainedTransform")
        if is_tied or family_of(rv) in ("flat", "halfflat"):
            return False
        fed = [min(filter(None, counts), default=0) for counts, feeding in self.outcomes if rv in feeding]
        return max(fed, default=0) <= _MOST_REPLICATES * self._size(rv) and any(
            rv in feeding and self._is_as_long(rv, counts) and not all(self._is_as_long(v, counts) for v in feeding)
            for counts, feeding in self.outcomes
        )

    def _is_as_long(self, rv: Tensor, counts: set[int | None]) -> bool:
        return not (counts & self.rows).isdisjoint([*self.shapes[rv], self._size(rv)])

    def _multipliers(self, rv: Tensor) -> set[Tensor]:
        """The free variables that scale it, if it is a vector about zero: τ in τ·z, and the factor in chol @ z."""
        if self._size(rv) < 2 or not _is_centred(rv):
            return set()
        is_standard, found, scaling = _is_standard(rv), set(), []
        for product in (v for v in ancestors(self.sources) if op_name(v) in _PRODUCTS):
            for carrier in (v for v in _multiplicands(product) if self._carries(v, rv, is_standard)):
                factors = [f for v in product.owner.inputs if v is not carrier for f in _factors(v)]
                for factor in filter(self._is_alike_in_all_rows, factors):
                    scales = {v for v in self._feeding([factor]) if self._may_scale(v, rv)}
                    is_spread = op_name(factor) == "Exp" or any(map(self._is_bounded, scales))
                    # A factor that does nothing else trades off exactly against the size of the effects.
                    is_alone = scales.isdisjoint(self._feeding(self.sources, [product]))
                    if scales and ((is_standard and is_spread) or is_alone):
                        found |= scales
                        scaling.append(product)
        # Where it also reaches an outcome unscaled, the data fix its size, and the factor is a mere gain.
        unscaled = self._feeding([v for y in self.model.observed_RVs for v in y.owner.inputs], scaling)
        return set() if rv in unscaled else found

    def _may_scale(self, scale: Tensor, rv: Tensor) -> bool:
        return scale is not rv and (self._is_bounded(scale) or self._size(scale) < self._size(rv))

    def _carries(self, variable: Tensor, rv: Tensor, through_sums: bool) -> bool:
        """Whether the variable is linear in rv, with no fixed part."""
        name, inputs = op_name(variable), variable.owner.inputs if variable.owner else []
        if variable in self.model.basic_RVs or not inputs:
            return variable is rv
        if name in _REARRANGES:
            return self._carries(inputs[0], rv, through_sums)
        is_sum = name in ("Add", "Sub") and through_sums and all(self._feeding([v]) for v in inputs)
        if is_sum and min(sizes := [self._size(other) for other in self._feeding(inputs)]) > 1:
            # In ability − difficulty, the slope is the spread of the many abilities, and not of the few difficulties.
            is_carried = name == "Add" or self._size(rv) == max(sizes)
            return is_carried and any(self._carries(v, rv, through_sums) for v in inputs)
        return name in {"Join", *_PRODUCTS} and any(
            self._carries(v, rv, through_sums) for v in _multiplicands(variable)
        )

    def _is_alike_in_all_rows(self, factor: Tensor) -> bool:
        """A curve such as exp(−k·t) is no spread."""
        summaries = [v for v in ancestors([factor]) if op_name(v) in ("Sum", "Max", "Min")]
        above = value_ancestors([factor], [*self.model.basic_RVs, *summaries])
        data = (Inspector({}, {}).value(v) for v in above if v.owner is None and hasattr(v.type, "dtype"))
        return all(self.rows.isdisjoint(np.shape(values)) for values in data)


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
