"""Any quantity of a maximum, with its standard errors and intervals, as a record."""

from functools import partial
from typing import Any

import numpy as np

from workbench.common.confidence import critical_z
from workbench.common.faults import Faults
from workbench.fitting.frequentist.robust import FEW_UNITS, count_of_units, sandwich_lead
from workbench.fitting.frequentist.small_samples import SmallSamples, monotone_interval
from workbench.inference.covariance.linear_gaussian import linear_gaussian
from workbench.inference.covariance.sandwich import Sandwich, sandwich_at
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of, uncertainty_of, wald_interval
from workbench.inference.mle.maximum import Maximum
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import HigherPointError
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import Transform, Variable
from workbench.options import Options
from workbench.results.records.base import updated
from workbench.results.records.regression_results import Test
from workbench.results.records.run_results import Estimate, LrTest, SandwichUse


class Summariser:
    def __init__(self, maximum: Maximum, parameters: list[PointEstimate], options: Options, faults: Faults) -> None:
        self.maximum, self.options, self.faults = maximum, options, faults
        self.by_model, self.gaussian = uncertainty_of(maximum), linear_gaussian(maximum)
        self.small_samples = SmallSamples(maximum, faults)
        self.is_robust_asked = options.robust or maximum.model.clusters is not None
        found = faults.attempt("the sandwich standard errors", partial(self._sandwich, parameters))
        self.sandwich: Sandwich | None = found[0] if found else None
        self.sandwich_use: SandwichUse | None = found[1] if found else None
        self.by_sandwich = self.sandwich.of(self.by_model) if self.sandwich else None
        self.in_two_parts: dict[str, None] = {}  # the labels of profiles that were seen to have a second part
        self.alike: dict[PointEstimate, PointEstimate] = {}  # those that have another's profile
        self._profiles: dict[tuple[PointEstimate, float], tuple[float, float] | None] = {}

    def _sandwich(self, parameters: list[PointEstimate]) -> tuple[Sandwich, SandwichUse | None] | None:
        model = self.maximum.model
        has_enough = model.criterion.sums_rows or count_of_units(model) >= FEW_UNITS
        is_wanted = self.is_robust_asked or (has_enough and not self.options.shortcuts.no_sandwich)
        if not is_wanted or (sandwich := sandwich_at(self.maximum)) is None:
            return None
        return sandwich, sandwich_lead(self.maximum, sandwich.of(self.by_model), parameters, self.is_robust_asked)

    @property
    def robust(self) -> Uncertainty | None:
        """The sandwich's, where that leads."""
        return self.by_sandwich if self.sandwich_use else None

    def profile(self, estimate: PointEstimate, level: float, z: float | None = None) -> tuple[float, float] | None:
        """`z` is the root of the cutoff, where that is not the level's own."""
        z = critical_z(level) if z is None else z
        estimate = self.alike.get(estimate, estimate)
        if estimate.state is State.UNIDENTIFIED or estimate.se == 0 or estimate.variable.has_steps:
            return None
        if (estimate, z) not in self._profiles:
            work = partial(self._profile, estimate, z)
            found = self.faults.attempt(f"the profile interval of {estimate.label}", work, (HigherPointError,))
            self._profiles[estimate, z] = found
        return self._profiles[estimate, z]

    def _profile(self, estimate: PointEstimate, z: float) -> tuple[float, float]:
        profile = Profile(estimate, self.maximum)
        ends = profile.interval(z)
        if profile.profiled.has_second_part and z == critical_z(self.options.level):
            self.in_two_parts[estimate.label] = None
        return ends

    def of_variable(self, variable: Variable, profiled: bool = True) -> Estimate:
        (estimate,) = estimates_of(variable, self.maximum)
        return self.of(estimate, profiled)

    def of(self, estimate: PointEstimate, profiled: bool = True) -> Estimate:
        se = np.nan if estimate.variable.has_steps else estimate.se
        is_regular, sandwich = estimate.state is State.REGULAR and se > 0, self.by_sandwich
        fields: dict[str, object] = {
            "se_robust": sandwich.standard_errors(estimate.gradient[None])[0] if is_regular and sandwich else None,
            "wald": self._wald(estimate, self.by_model) if is_regular else None,
        }
        if profiled and self.options.profile:
            fields["profile"] = self.profile(estimate, self.options.level)
        if is_regular and (exact := self._exact(estimate)):
            fields["exact"] = exact
        if reml := self.small_samples.by_reml(estimate, self.options.level):
            fields["reml"] = reml
        if not (reml and reml.interval) and (adjusted := self._adjusted(estimate, profiled)):
            fields["adjusted"] = adjusted
        found = Estimate.model_validate({"estimate": estimate.value, "se": se, **fields})
        if not self.robust:
            return found
        ends, rival = self._wald(estimate, self.robust) if is_regular else None, found.best_interval
        if self.leads_only_if_wider and rival and not (ends and np.ptp(ends) > np.ptp(np.array(rival[1]))):
            return found
        return updated(found, robust=ends)

    @property
    def leads_only_if_wider(self) -> bool:
        """One coefficient can call for the sandwich by group, where another rests on too few groups for it."""
        return bool(self.maximum.model.latents) and not self.is_robust_asked

    def with_robust_test[T: (Test, LrTest)](self, test: T, fields: dict[str, Any]) -> T:
        rival = test.leading[1] if test.leading else test.p
        is_weaker = rival is not None and (fields["p_robust"] or 0.0) > rival
        return test if self.leads_only_if_wider and not is_weaker else updated(test, **fields)

    def _adjusted(self, estimate: PointEstimate, profiled: bool) -> tuple[float, float] | None:
        """For the number of groups: the values that the adjusted test does not reject."""
        reference, level = self.small_samples.reference_of(estimate), self.options.level
        if reference is None or estimate.state is State.UNIDENTIFIED or estimate.variable.has_steps:
            return None
        if not reference.exists:
            return estimate.limits or (-np.inf, np.inf)
        ends = self.profile(estimate, level, reference.root_of_cutoff(level)) if profiled else None
        if ends and not np.isnan(ends).any():
            return ends
        return wald_interval(estimate, self.maximum, reference.reach(level)) if estimate.se > 0 else None

    def _wald(self, estimate: PointEstimate, uncertainty: Uncertainty) -> tuple[float, float] | None:
        reach = uncertainty.critical_value(self.options.level) * uncertainty.standard_errors(estimate.gradient[None])[0]
        return wald_interval(estimate, self.maximum, reach / estimate.se) if reach > 0 else None

    def _exact(self, estimate: PointEstimate) -> tuple[float, float] | None:
        """In a linear gaussian model, the t interval of a sum of coefficients or of a monotone function of one."""
        if self.gaussian is None or np.any(estimate.gradient[~self.gaussian.is_coefficient]):
            return None
        by_t = self.gaussian.of(self.by_model)
        if estimate.variable.transform is Transform.IDENTITY:
            return self._wald(estimate, by_t)
        return monotone_interval(estimate, by_t, self.options.level)
