"""A quantity's estimate with its standard errors and intervals, as a record."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from workbench.density.model import Transform
from workbench.faults import Faults
from workbench.inference.estimates import PointEstimate, State, wald_interval
from workbench.inference.gaussian import linear_gaussian
from workbench.inference.maximum import Maximum
from workbench.inference.profile import Profile
from workbench.inference.profile_points import HigherPointError
from workbench.inference.sandwich import Sandwich
from workbench.levels import critical_z
from workbench.options import Options
from workbench.results import records


class Intervals:
    """Of any quantity of one maximum."""

    def __init__(self, maximum: Maximum, options: Options, faults: Faults) -> None:
        self.faults = faults
        self.maximum, self.options, self.gaussian = maximum, options, linear_gaussian(maximum)
        self.in_two_parts: dict[str, None] = {}  # the labels of profiles that were seen to have a second part
        self.alike: dict[PointEstimate, PointEstimate] = {}  # those that have another's profile
        self._profiles: dict[tuple[PointEstimate, float], tuple[float, float] | None] = {}

    @cached_property
    def _sandwich(self) -> Sandwich | None:
        return self.faults.attempt("the sandwich standard errors", lambda: Sandwich.at(self.maximum))

    def profile(self, estimate: PointEstimate, level: float) -> tuple[float, float] | None:
        estimate, is_constant = self.alike.get(estimate, estimate), estimate.se == 0
        if estimate.state is State.UNIDENTIFIED or is_constant:
            return None
        if (estimate, level) not in self._profiles:
            work = partial(self._profile, estimate, level)
            found = self.faults.attempt(f"the profile interval of {estimate.label}", work, (HigherPointError,))
            self._profiles[estimate, level] = found
        return self._profiles[estimate, level]

    def _profile(self, estimate: PointEstimate, level: float) -> tuple[float, float]:
        profile = Profile(estimate, self.maximum)
        ends = profile.interval(critical_z(level))
        if profile.profiled.has_second_part and level == self.options.level:
            self.in_two_parts[estimate.label] = None
        return ends

    def of_derived(self, estimate: PointEstimate) -> records.Estimate:
        return records.Estimate(**self._common(estimate))

    def of_parameter(self, estimate: PointEstimate) -> records.Estimate:
        level, is_regular = self.options.level, estimate.state is State.REGULAR
        return records.Estimate(
            **self._common(estimate),
            se_robust=self._sandwich.error(estimate.gradient) if is_regular and self._sandwich else None,
            wald=wald_interval(estimate, self.maximum, critical_z(level)) if is_regular else None,
        ).adding(exact=self._exact(estimate) if is_regular else None)

    def _common(self, estimate: PointEstimate) -> dict[str, Any]:
        fields = {"estimate": estimate.value, "se": estimate.se}
        return fields | {"profile": self.profile(estimate, self.options.level)} if self.options.profile else fields

    def _exact(self, estimate: PointEstimate) -> tuple[float, float] | None:
        gaussian, is_linear = self.gaussian, estimate.variable.transform is Transform.IDENTITY
        if gaussian is None or not is_linear or np.any(estimate.gradient[~gaussian.is_coefficient]):
            return None
        return wald_interval(estimate, self.maximum, gaussian.t_multiplier(self.options.level))
