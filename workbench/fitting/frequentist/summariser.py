"""Any quantity of a fit, as a record: its standard errors, its intervals, and the interval that is reported.

`WaldSummariser` needs only an `Uncertainty`, from wherever that comes. For a quantity g(θ) with gradient a, and a
covariance V, the delta method gives se = √(aᵀVa). The Wald interval reaches a critical value times that on each side,
on a scale that keeps it within the quantity's range.

`Summariser` adds what only a maximum of the likelihood can give: profile intervals, t intervals in a linear gaussian
model, REML, and the adjustment for few groups. It also decides whether robust standard errors are reported.

Under sampling or propensity weights there is no likelihood, and both give only what rests on the sandwich.

Both end by storing which interval or p-value is reported, and why, by the rule in results/reporting_rule.py.
"""

from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import NamedTuple, override

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import critical_z
from workbench.common.errors import Faults
from workbench.fitting.frequentist.robust import FEW_UNITS, use_of_sandwich
from workbench.fitting.frequentist.small_samples import SmallSampleP, SmallSamples, monotone_interval
from workbench.fitting.parameters import parameters_of
from workbench.formula.regression import Regression
from workbench.inference.covariance.linear_gaussian import linear_gaussian
from workbench.inference.covariance.sandwich import Sandwich, sandwich_at
from workbench.inference.mle.estimates import (
    PointEstimate,
    State,
    estimates_of,
    uncertainty_of,
    wald_ends,
    wald_interval,
)
from workbench.inference.mle.maximum import Maximum
from workbench.inference.profile.profile_likelihood import Profile
from workbench.inference.profile.profile_points import HigherPointError
from workbench.inference.uncertainty import Uncertainty
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.options import Options
from workbench.results.records.base import Interval, extended, none_if_nan, updated
from workbench.results.records.mle_results import Estimate, Place, SandwichUse
from workbench.results.records.p_value_results import Test
from workbench.results.records.run_results import LrTest
from workbench.results.reporting_rule import (
    preferred_analytic_p,
    preferred_interval,
    with_reported_interval,
    with_reported_test,
)

type Ends = tuple[float, float]  # NaN for one that was not found
type WaldStatistic = Callable[[Uncertainty], float | None]  # of one hypothesis, or None where it has none


class WaldSummariser:
    """Summarises quantities by the delta method.

    Parameters
    ----------
    by_model
        The estimate and its uncertainty, in the coordinates of which the quantities are functions.
    confidence_level
        Of every interval.
    by_sandwich
        The robust uncertainty in the same coordinates, if there is one. It gives `se_robust`.
    sandwich_use
        Given where the robust intervals and tests are to be the reported ones.
    """

    def __init__(
        self,
        by_model: Uncertainty,
        confidence_level: float,
        by_sandwich: Uncertainty | None = None,
        sandwich_use: SandwichUse | None = None,
    ) -> None:
        self.by_model = by_model
        self.confidence_level = confidence_level
        self.by_sandwich = by_sandwich
        self.sandwich_use = sandwich_use

    @property
    def robust(self) -> Uncertainty | None:
        """Return the robust uncertainty, if it is the reported one."""
        return self.by_sandwich if self.sandwich_use else None

    @property
    def reported_uncertainty(self) -> Uncertainty:
        """Return the robust uncertainty if that is reported, and otherwise the model's."""
        return self.robust or self.by_model

    @property
    def is_only_robust(self) -> bool:
        """Return whether the rows have sampling or propensity weights, under which `by_model` is no covariance."""
        return self.sandwich_use is not None and self.sandwich_use.weights is not None

    @property
    def is_robust_only_if_wider(self) -> bool:
        """Return whether a robust interval or test is reported only where it is the more cautious one."""
        return False

    def mapped(self, change: Callable[[Uncertainty], Uncertainty]) -> "WaldSummariser":
        """Return a summariser in other coordinates, given a function that carries an uncertainty over to them."""
        by_sandwich = change(self.by_sandwich) if self.by_sandwich else None
        return WaldSummariser(change(self.by_model), self.confidence_level, by_sandwich, self.sandwich_use)

    def as_reported(self, uncertainty: Uncertainty, model: CompiledModel, regression: Regression) -> Uncertainty:
        """Return the uncertainty of a regression's reported parameters, in the order of its targets' labels."""
        parameters = parameters_of(model, regression)
        x = uncertainty.point
        return self._by_delta_method(uncertainty, parameters.rows(x), parameters.jacobian(x))

    def as_declared(self, uncertainty: Uncertainty, model: CompiledModel) -> Uncertainty:
        """Return the uncertainty of any model's parameters on their declared scale, in the order of their labels."""
        x = uncertainty.point
        quantities = [variable.values for variable in model.parameters]
        # The empty arrays serve a model that has no parameters.
        values = np.concatenate([np.empty(0), *(quantity.rows(x) for quantity in quantities)])
        jacobian = np.vstack([np.empty((0, len(x))), *(quantity.jacobian(x) for quantity in quantities)])
        return self._by_delta_method(uncertainty, values, jacobian)

    def of_variable(self, variable: Variable, profiled: bool = True) -> Estimate:
        """Return the record of a variable that has one value. The other argument is as for `of`."""
        return self.of(self._point_estimate(variable), profiled)

    def of(self, estimate: PointEstimate, profiled: bool = True) -> Estimate:
        """Return the record of an estimate. With `profiled` false, none of its intervals walks a profile."""
        is_regular = self._has_standard_error(estimate)
        se_robust = None
        if is_regular and self.by_sandwich:
            se_robust = self.by_sandwich.standard_errors(estimate.gradient[None])[0]
        record = Estimate(
            estimate=estimate.value,
            se=None if estimate.variable.has_steps else estimate.se,
            se_robust=se_robust,
            wald=self._wald(estimate, self.by_model) if is_regular else None,
        )
        if self.is_only_robust:
            record = updated(record, se=None, wald=None, profile=None)
        else:
            record = self._with_likelihood_intervals(record, estimate, profiled)
        if self.robust:
            record = self.with_robust_ends(record, self._wald(estimate, self.robust) if is_regular else None)
        return with_reported_interval(record, self.sandwich_use)

    def with_robust_ends(self, record: Estimate, ends: Interval | None) -> Estimate:
        """Return the record with this robust interval, unless that is reported only if wider, and is not."""
        if self.is_robust_only_if_wider and not _is_wider(ends, record):
            return record
        return updated(record, robust=ends)

    def small_sample_p(
        self, rows: Array, absent: Array, statistic: float, df: int, origin: Array | float = 0.0
    ) -> SmallSampleP:
        """Return the fields of a test that allow for few groups, as `SmallSamples.test` does. These need a maximum."""
        return SmallSampleP()

    def robust_p(self, statistic: WaldStatistic, df: int) -> float | None:
        """Return the p-value of Wald's test by the sandwich, which must be the reported covariance."""
        value = statistic(self.reported_uncertainty)
        return None if value is None else self.reported_uncertainty.p_value(value, df)

    def with_reported_test[T: (Test, LrTest)](self, test: T, statistic: WaldStatistic) -> T:
        """Return a test with its robust p-value, where that is called for, and with the p-value to report.

        `statistic` is Wald's for the same hypothesis, with the test's degrees of freedom.
        """
        if self.robust and test.df:
            p_robust = self.robust_p(statistic, test.df)
            p_by_model = preferred_analytic_p(test).p
            is_weaker = p_robust is not None and p_by_model is not None and p_robust > p_by_model
            if is_weaker or not self.is_robust_only_if_wider:
                test = updated(test, p_robust=p_robust)
        return with_reported_test(test, self.sandwich_use)

    def _by_delta_method(self, uncertainty: Uncertainty, values: Array, jacobian: Array) -> Uncertainty:
        mapped = uncertainty.mapped(values, jacobian)
        # A parameter that rounding alone gives a part in the null space would leave every row's mean undetermined.
        is_undetermined = self._is_undetermined(jacobian, uncertainty)
        return replace(mapped, null_space=mapped.null_space * is_undetermined[:, None])

    def _is_undetermined(self, gradients: Array, uncertainty: Uncertainty) -> Array:
        return ~uncertainty.determines(gradients)

    def _point_estimate(self, variable: Variable) -> PointEstimate:
        point = self.by_model.point
        (value,) = variable.values.rows(point)
        gradients = variable.values.jacobian(point)
        if not np.isfinite(value) or not self.by_model.determines(gradients)[0]:
            return PointEstimate(variable, 0, np.nan, State.UNIDENTIFIED, gradients[0])
        (se,) = self.by_model.standard_errors(gradients)
        return PointEstimate(variable, 0, value, State.REGULAR, gradients[0], se)

    def _has_standard_error(self, estimate: PointEstimate) -> bool:
        return estimate.state is State.REGULAR and not estimate.variable.has_steps

    def _wald(self, estimate: PointEstimate, uncertainty: Uncertainty) -> Ends | None:
        half_widths = uncertainty.half_widths(estimate.gradient[None], self.confidence_level)
        if np.isnan(half_widths[0]):
            return None
        low, high = wald_ends(np.array([estimate.value]), half_widths, estimate.limits)[:, 0].tolist()
        return low, high

    def _with_likelihood_intervals(self, record: Estimate, estimate: PointEstimate, profiled: bool) -> Estimate:
        """Return the record with the intervals that need a likelihood. An uncertainty alone has none."""
        return updated(record, profile=None)


class _SandwichAndUse(NamedTuple):
    sandwich: Sandwich | None = None
    use: SandwichUse | None = None


class Summariser(WaldSummariser):
    """Summarises quantities at a maximum of the likelihood, in the coordinates in which that was found.

    Parameters
    ----------
    maximum
        One that has converged.
    parameters
        The estimates of the model's parameters, by which the need for robust standard errors is judged.
    options
        It uses `level`, `profile` and `robust`. Tests that are simulated at this maximum take their `seed` from here.
    faults
        Where to say what is withheld, if a step breaks.
    has_independent_events
        Whether the family's variance is known to hold, so that robust errors are computed only if they are asked for.
    """

    def __init__(
        self,
        maximum: Maximum,
        parameters: list[PointEstimate],
        options: Options,
        faults: Faults,
        has_independent_events: bool = False,
    ) -> None:
        super().__init__(uncertainty_of(maximum), options.level)
        self.maximum = maximum
        self.options = options
        self.faults = faults
        is_weighted = maximum.model.weighting is not None
        self.gaussian = None if is_weighted else linear_gaussian(maximum)
        self.small_samples = SmallSamples(maximum, faults)
        self.is_robust_asked = options.robust or is_weighted or maximum.model.units.clusters is not None

        work = partial(self._sandwich, parameters, has_independent_events)
        # Under weights, nothing can take the place of a sandwich that breaks.
        found = work() if is_weighted else faults.attempt("the robust standard errors", work)
        self.sandwich, self.sandwich_use = found or _SandwichAndUse()
        self.by_sandwich = self.sandwich.of(self.by_model) if self.sandwich else None

        self.in_two_parts: dict[str, None] = {}  # the labels of profiles that were seen to have a second part
        self.originals: dict[PointEstimate, PointEstimate] = {}  # of quantities that repeat another, to share a profile
        self.nuisance: set[PointEstimate] = set()  # those that are too many for a profile each, of any kind
        self._unprofiled: set[PointEstimate] = set()  # those whose profile intervals the caller does not want
        self._profiles: dict[tuple[PointEstimate, float], Ends | None] = {}

    def _sandwich(self, parameters: list[PointEstimate], has_independent_events: bool) -> _SandwichAndUse:
        """Return the sandwich covariance if it is wanted and can be had, and the facts of its use if it is reported."""
        model = self.maximum.model
        has_enough_units = not model.kind.has_random_effects or model.scored_units.length >= FEW_UNITS
        # Estimates that vary more than their errors allow call for a random effect, and not for a sandwich.
        is_variance_known = has_independent_events or model.has_known_errors
        if not self.is_robust_asked and (is_variance_known or not has_enough_units):
            return _SandwichAndUse()
        sandwich = sandwich_at(self.maximum)
        if sandwich is None:
            return _SandwichAndUse()
        use = use_of_sandwich(self.maximum, sandwich.of(self.by_model), parameters, self.is_robust_asked)
        return _SandwichAndUse(sandwich, use)

    @property
    @override
    def is_robust_only_if_wider(self) -> bool:
        if self.is_only_robust:
            return False
        if self.maximum.held.size:  # a robust interval takes the place as known, and a profile does not
            return True
        # One coefficient can call for robust errors by group, where another rests on too few groups for them.
        return self.maximum.model.kind.has_random_effects and not self.is_robust_asked

    @override
    def small_sample_p(
        self, rows: Array, absent: Array, statistic: float, df: int, origin: Array | float = 0.0
    ) -> SmallSampleP:
        return self.small_samples.test(rows, absent, statistic, df, origin)

    def profile_only(self, labels: Collection[str], estimates: list[PointEstimate]) -> None:
        """Give no profile interval to those of these estimates that lack one of the labels."""
        self._unprofiled = {estimate for estimate in estimates if estimate.label not in labels}

    def is_profiled(self, estimate: PointEstimate) -> bool:
        """Return whether this quantity's record is to have a profile interval."""
        is_wanted = estimate not in self._unprofiled and estimate not in self.nuisance
        return self.options.profile and not self.is_only_robust and is_wanted

    def profile(self, estimate: PointEstimate, confidence_level: float, z: float | None = None) -> Ends | None:
        """Return the profile-likelihood interval, which is walked only once, or None if the quantity has none.

        `z` is the square root of the cutoff of the deviance, where that is not the confidence level's own.

        Raises
        ------
        HigherPointError
            If the walk comes upon a higher likelihood than the maximum's.
        """
        z = critical_z(confidence_level) if z is None else z
        estimate = self.originals.get(estimate, estimate)
        if not self._has_profile(estimate):
            return None
        if (estimate, z) not in self._profiles:
            work = partial(self._walk_profile, estimate, z)
            ends = self.faults.attempt(f"the profile interval of {estimate.label}", work, (HigherPointError,))
            self._profiles[estimate, z] = ends
        return self._profiles[estimate, z]

    def place_records(self) -> dict[str, Place]:
        """Return, by label, the record of each parameter that is held at this maximum. An ordinary one has none."""
        return {}

    def _has_profile(self, estimate: PointEstimate) -> bool:
        return not (estimate.state is State.UNIDENTIFIED or estimate.se == 0 or estimate.variable.has_steps)

    def _walk_profile(self, estimate: PointEstimate, z: float) -> Ends:
        profile = Profile(estimate, self.maximum)
        ends = profile.interval(z)
        if profile.has_second_part and z == critical_z(self.confidence_level):
            self.in_two_parts[estimate.label] = None
        return ends

    @override
    def _point_estimate(self, variable: Variable) -> PointEstimate:
        # The maximum also knows a quantity's limit at a boundary, or under separation.
        (estimate,) = estimates_of(variable, self.maximum)
        return estimate

    @override
    def _is_undetermined(self, gradients: Array, uncertainty: Uncertainty) -> Array:
        # The maximum also knows each coordinate's scale, against which rounding can be told from a real slope.
        return self.maximum.moves_along(gradients, uncertainty.null_space)

    @override
    def _has_standard_error(self, estimate: PointEstimate) -> bool:
        return super()._has_standard_error(estimate) and estimate.se > 0

    @override
    def _wald(self, estimate: PointEstimate, uncertainty: Uncertainty) -> Ends | None:
        # The maximum also knows the scale on which each parameter is unconstrained.
        half_width = float(uncertainty.half_widths(estimate.gradient[None], self.confidence_level)[0])
        return wald_interval(estimate, self.maximum, half_width / estimate.se) if half_width > 0 else None

    @override
    def _with_likelihood_intervals(self, record: Estimate, estimate: PointEstimate, profiled: bool) -> Estimate:
        if profiled and self.is_profiled(estimate):
            record = updated(record, profile=_as_recorded(self.profile(estimate, self.confidence_level)))
        elif self.options.profile and estimate in self.nuisance:
            record = updated(record, profile=None)
        exact = self._exact(estimate) if self._has_standard_error(estimate) else None
        reml = self.small_samples.by_reml(estimate, self.confidence_level)
        has_reml_interval = reml is not None and reml.interval is not None
        adjusted = None if has_reml_interval else self._adjusted(estimate, profiled and estimate not in self.nuisance)
        return extended(record, exact=_as_recorded(exact), reml=reml, adjusted=_as_recorded(adjusted))

    def _exact(self, estimate: PointEstimate) -> Ends | None:
        """Return, in a linear gaussian model, the t interval of a sum of coefficients or a monotone function of one."""
        if self.gaussian is None or np.any(estimate.gradient[~self.gaussian.is_coefficient]):
            return None
        by_t = self.gaussian.of(self.by_model)
        if estimate.variable.transform is Transform.IDENTITY:
            return self._wald(estimate, by_t)
        return monotone_interval(estimate, by_t, self.confidence_level)

    def _adjusted(self, estimate: PointEstimate, profiled: bool) -> Ends | None:
        """Return the values that are not rejected by the test that is adjusted for the number of groups."""
        reference = self.small_samples.reference_of(estimate)
        if reference is None or estimate.state is State.UNIDENTIFIED or estimate.variable.has_steps:
            return None
        if not reference.exists:
            return estimate.limits or (-np.inf, np.inf)
        if profiled:
            ends = self.profile(estimate, self.confidence_level, reference.root_of_cutoff(self.confidence_level))
            if ends and not np.isnan(ends).any():
                return ends
        if estimate.se > 0:
            return wald_interval(estimate, self.maximum, reference.reach(self.confidence_level))
        return None


def _is_wider(ends: Interval | None, record: Estimate) -> bool:
    """Return whether these ends lie further apart than those that the record would report, if it has any."""
    by_model = preferred_interval(record)
    if by_model is None:
        return True
    return ends is not None and bool(np.ptp(np.array(ends, float)) > np.ptp(by_model.ends))


def _as_recorded(ends: Ends | None) -> Interval | None:
    if ends is None:
        return None
    low, high = ends
    return none_if_nan(low), none_if_nan(high)
