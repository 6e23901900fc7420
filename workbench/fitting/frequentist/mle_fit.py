"""Fit one model by maximum likelihood, and make the record of that fit.

1. Search for the maximum from several starts, and finish by Newton's method (`inference.mle.search`). A discrete
   parameter, or the place of a jump or a kink, is held at its best value meanwhile (`inference.places`).
2. Audit the likelihood's values and derivatives there (`audit`).
3. Walk the profiles (`profile_walks`). If one finds a higher likelihood, search again from that point.
4. Give the maximum its status (`verdict`), and each quantity its standard errors and intervals (`summariser`).
"""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from workbench.common.arrays import Array
from workbench.common.errors import Faults, InputError, suggestion
from workbench.common.progress import Progress
from workbench.common.words import listing
from workbench.fitting.frequentist.audit import QuickPathError, passes_audit, passes_audit_at_start
from workbench.fitting.frequentist.held_summarisers import KinkSummariser, PlaceSummariser, estimates_at
from workbench.fitting.frequentist.place_verdict import with_place_verdict
from workbench.fitting.frequentist.profile_walks import duplicates_among, walk_profiles
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.frequentist.verdict import failure, verdict
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.formula.weights.weighted_baseline import weighted_baseline
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.twin import METHODS, find_map
from workbench.inference.checks.total_probability import excess_probability
from workbench.inference.covariance.linear_gaussian import LinearGaussian
from workbench.inference.mle.estimates import PointEstimate, State
from workbench.inference.mle.firth import firth
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE, Optimiser, maximise
from workbench.inference.places.kinks import settled_on_kink
from workbench.inference.places.place_profile import PlaceProfile, profile_over_places
from workbench.inference.profile.profile_points import HigherPointError
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.term import NoDerivativeError
from workbench.optimize.gradient_descent import gradient_descent
from workbench.options import Options
from workbench.results.records.base import extended, updated
from workbench.results.records.mle_results import Estimate, Mle, QuadratureRule, Search

TO_HAVE_PROFILES = "For profile intervals, leave out --no-profile."

_BUILT_IN_METHODS = ("newton", "gradient-descent")  # the others are those of PyMC's find_MAP
_MANY_CELLS = 2_000_000  # rows × parameters, from which Newton's method is the default search
_MOST_MAXIMA_TRIED = 5  # each after a profile has found a point above the one before
_WRONG_DERIVATIVES = (
    "The derivatives of this graph disagree with differences of its own values, so no maximum can be confirmed. "
    "If it has an operation of your own, check that gradient with pytensor.gradient.verify_grad. "
    "If it has a solver, tighten the tolerance, or choose units in which the states are far above it."
)


@dataclass(frozen=True, eq=False)
class MleFit:
    """A maximum likelihood fit. Unless the search converged, it has only its record.

    Attributes
    ----------
    record
        What is saved: the status, the log-likelihood, and every estimate with its intervals.
    maximum
        Where the search ended.
    estimates, derived
        The value and the gradient there of each parameter, and of each derived quantity.
    summariser
        Gives the standard errors and intervals of any other quantity.
    """

    record: Mle
    maximum: Maximum | None = None
    estimates: list[PointEstimate] = field(default_factory=list)
    derived: list[PointEstimate] = field(default_factory=list)
    summariser: Summariser | None = None

    @classmethod
    def failed(cls, message: str) -> "MleFit":
        """Return a fit with the status "failed", for this reason."""
        return _without_figures("failed", message)

    @property
    def gaussian(self) -> LinearGaussian | None:
        """Return what exact t and F inference needs, if this is a linear gaussian model."""
        return self.summariser.gaussian if self.summariser else None

    @property
    def over_places(self) -> PlaceProfile | None:
        """Return the profile likelihood over the discrete parameters and the places of jumps, if there are any."""
        return self.summariser.over_places if isinstance(self.summariser, PlaceSummariser) else None

    def annotated(self, model: CompiledModel) -> CompiledModel:
        """Return the model with what only a fit can show: that its outcome's probabilities do not add up to one."""
        if self.maximum is None or not self.maximum.model.unnormalised_outcome:
            return model
        return replace(model, unnormalised_outcome=self.maximum.model.unnormalised_outcome)

    def targets(self, model: CompiledModel, regression: Regression) -> Targets:
        """Return a formula's means and risks. A Cox model's have a baseline hazard, where its estimates are finite."""
        term = model.likelihood.partial
        hazard_model = term.ranking.hazard_model if term else None
        if hazard_model is None:
            return regression.targets
        if not self.maximum or self.maximum.separation or any(np.isinf(estimate.value) for estimate in self.estimates):
            return regression.targets
        parameters = parameters_of(model, regression)
        baseline = Baseline.of(hazard_model, parameters.rows(self.maximum.x))
        if model.weighting:
            if regression.response.competing_event:  # the two causes' baselines would need a joint covariance
                return regression.targets
            factor = parameters.jacobian(self.maximum.x) @ self.maximum.covariance_factor
            baseline = weighted_baseline(baseline, hazard_model, model.weighting, factor, regression.time)
        return replace(regression.targets, baseline=baseline)

    def with_derived(self, estimates: dict[str, Estimate]) -> "MleFit":
        """Return the fit with these derived quantities too, which are no function of its parameters alone."""
        return replace(self, record=updated(self.record, derived=self.record.derived | estimates))


def fit_mle(
    graph: ModelGraph,
    options: Options,
    progress: Progress,
    faults: Faults,
    profiled: Collection[str] | None = None,
    near: Array | None = None,
) -> MleFit:
    """Return the model's maximum likelihood fit. If there is no maximum, its record says why.

    `profiled` is as for `fit`. `near` is the one regular maximum of a table much like this, if there is one.

    Raises
    ------
    QuickPathError
        If the model should be read again without its row-by-row path.
    """
    model = graph.compiled
    if obstacle := _obstacle(graph):
        if not passes_audit_at_start(graph):
            raise QuickPathError
        return _without_figures(*obstacle)

    method = "newton" if graph.places else canonical_optimizer(options.optimizer or _default_method(model))
    with progress.stage(f"{model.name}: maximum likelihood"):
        try:
            maximum, over_places = (
                _search(graph, options.seed, method) if near is None else _search_near(graph, options.seed, near)
            )
        except NoDerivativeError:
            latents = listing(variable.name for variable in model.latents)
            reason = f"Integrating out {latents} needs third derivatives, which this graph lacks. Use the posterior."
            return _without_figures("unsupported", reason)
        if not passes_audit(graph, maximum):
            if graph.is_row_by_row:
                raise QuickPathError
            return MleFit.failed(_WRONG_DERIVATIVES)

    for _ in range(_MOST_MAXIMA_TRIED):
        if why_inexact := model.kind.why_inexact(model, maximum.x):
            return _without_figures("unsupported", why_inexact)
        if not maximum.converged:
            break
        try:
            return fit_at(graph, maximum, over_places, method, options, progress, faults, profiled)
        except HigherPointError as higher:
            maximum, over_places = _search(graph, options.seed, method, higher.x)
    return fit_without_maximum(maximum)


def fit_without_maximum(end: Maximum) -> MleFit:
    """Return the fit of a search that did not converge, with the reason."""
    return _without_figures(*failure(end))


def _obstacle(graph: ModelGraph) -> tuple[str, str] | None:
    """Return the status and the reason, if it is known before any search that there can be no MLE."""
    if graph.places and (reason := graph.places.why_too_many()):
        return "unsupported", reason
    return graph.compiled.obstacle


def _search(
    graph: ModelGraph, seed: int, method: str, start: Array | None = None
) -> tuple[Maximum, PlaceProfile | None]:
    """Return the highest point that is found, and the profile over the model's places if it has any.

    A `start` is a point that is known to be high, from which Newton's method goes on.
    """
    model = graph.compiled
    if graph.places:
        over_places, maximum = profile_over_places(model, graph.places, seed, start)
        return maximum, over_places
    if start is None:
        maximum = maximise(model, seed, _optimiser(method, seed), scan=not graph.declaration.is_unimodal)
    else:
        maximum = maximise(model, seed, start=start)
    return settled_on_kink(maximum, seed), None


def _search_near(graph: ModelGraph, seed: int, near: Array) -> tuple[Maximum, PlaceProfile | None]:
    """Return the maximum that one climb from there reaches if it is regular, and otherwise that of a whole search."""
    maximum = maximise(graph.compiled, seed, start=near, scatter=False)
    return (maximum, None) if maximum.is_regular else _search(graph, seed, "newton")


def _without_figures(status: Any, message: str) -> MleFit:
    return MleFit(Mle(status=status, message=message, loglik=None, aic=None, bic=None, parameters={}, derived={}))


# The method of the search.


def canonical_optimizer(name: str) -> str:
    """Return the usual spelling of an optimiser's name, which may be given in any case, or raise an InputError."""
    known = {method.casefold(): method for method in (*_BUILT_IN_METHODS, *METHODS)}
    if str(name).casefold() not in known:
        choices = listing(known.values(), 30, "or")
        raise InputError(
            f"There is no optimizer called {name}.{suggestion(str(name), known.values())} Choose {choices}."
        )
    return known[name.casefold()]


def _default_method(model: CompiledModel) -> str:
    """Return Newton's method where passes over the rows are costly and the Hessian is cheap, and otherwise L-BFGS-B."""
    rows = model.likelihood.length
    is_large = rows >= LARGE or rows * model.size >= _MANY_CELLS
    return "newton" if is_large and model.likelihood.has_fast_derivatives else "L-BFGS-B"


def _optimiser(method: str, seed: int) -> Optimiser | None:
    """Return the search to run before Newton's method, with which every fit ends."""
    if method == "newton":
        return None
    if method == "gradient-descent":
        return gradient_descent
    return partial(find_map, method=method, seed=seed)


# The record of a maximum.


def fit_at(
    graph: ModelGraph,
    maximum: Maximum,
    over_places: PlaceProfile | None,
    method: str,
    options: Options,
    progress: Progress,
    faults: Faults,
    profiled: Collection[str] | None,
) -> MleFit:
    """Return the fit at a maximum that has converged. A profile may raise HigherPointError."""
    if excess := excess_probability(maximum):
        maximum = replace(maximum, model=replace(maximum.model, unnormalised_outcome=excess))
    model = maximum.model

    def estimates(variables: Iterable[Variable]) -> list[PointEstimate]:
        return [estimate for variable in variables for estimate in estimates_at(variable, maximum, over_places)]

    parameters = estimates(model.parameters)
    if maximum.is_regular:
        progress.found(model.name, {estimate.label: estimate.value for estimate in parameters})
    summariser: Summariser
    if over_places:
        summariser = PlaceSummariser(graph, maximum, over_places, parameters, options, faults, progress)
    else:
        summariser_type = KinkSummariser if maximum.held.size else Summariser
        summariser = summariser_type(maximum, parameters, options, faults, graph.declaration.has_independent_events)
    derived = estimates(variable for variable in model.derived if not variable.uses_latents)
    if derived:
        summariser.originals = duplicates_among([*parameters, *derived], maximum)
    nuisance = graph.declaration.nuisance
    summariser.nuisance = {each for each in parameters if each.label in nuisance and each.state is State.REGULAR}
    if maximum.is_regular:
        cheap = {estimate.label for estimate in (*parameters, *derived) if not estimate.variable.is_costly}
        summariser.profile_only(cheap if profiled is None else cheap.intersection(profiled), [*parameters, *derived])
    walk_profiles(summariser, [*parameters, *derived], progress)

    status, message = verdict(graph, maximum, parameters)
    if over_places:
        status, message = with_place_verdict(status, message, over_places)
    remarks = _remarks(summariser, parameters, derived)
    loglik = np.nan if model.unnormalised_likelihood or model.weighting else maximum.value
    k, n = maximum.rank, model.observations
    record = Mle(
        status=status,
        message=" ".join(filter(None, [message, *remarks])) or None,
        loglik=loglik,
        aic=-2 * loglik + 2 * k,
        bic=-2 * loglik + k * np.log(n) if n else None,
        parameters={estimate.label: summariser.of(estimate) for estimate in parameters},
        derived={estimate.label: summariser.of(estimate) for estimate in derived},
        search=_search_record(maximum, method),
        criterion=model.kind.name,
    )
    return MleFit(_with_optional_blocks(record, summariser, faults), maximum, parameters, derived, summariser)


def _with_optional_blocks(record: Mle, summariser: Summariser, faults: Faults) -> Mle:
    """Return the record with what only some fits have: Firth's estimates, REML's, and the like."""
    maximum = summariser.maximum
    if summariser.is_only_robust:
        record = updated(record, aic_design=_design_aic(summariser))
    elif maximum.separation:
        record = extended(record, firth=faults.attempt("Firth's estimate", partial(firth_estimates, maximum)))
    if summariser.options.profile and not summariser.is_only_robust:
        record = extended(record, unprofiled_levels=len(summariser.nuisance) or None)
    if integration := maximum.integration:
        rule = QuadratureRule(nodes=integration.nodes, error=integration.error)
        record = extended(record, quadrature=rule)
    by_reml = {label: estimate.reml for label, estimate in record.parameters.items() if estimate.reml}
    return extended(
        record, sandwich=summariser.sandwich_use, reml=by_reml or None, places=summariser.place_records() or None
    )


def _design_aic(summariser: Summariser) -> float | None:
    """Return the AIC of Lumley and Scott (2015), in which each parameter counts as much as its design effect.

    The weights have a mean of 1. A parameter at a limit has no design effect, and counts 1.
    """
    maximum, sandwich = summariser.maximum, summariser.sandwich
    if sandwich is None or maximum.is_at_barrier:
        return None
    at_limits = maximum.rank - len(sandwich.covariance_factor)
    return -2 * maximum.value + 2 * (sandwich.effective_parameters + at_limits)


def _remarks(summariser: Summariser, parameters: list[PointEstimate], derived: list[PointEstimate]) -> list[str]:
    """Return sentences on the figures that are missing, or that need care, to follow those on the status."""
    maximum = summariser.maximum
    remarks = []
    if not summariser.is_only_robust:
        remarks += _profile_remarks(summariser, [*parameters, *derived])

    if summariser.is_robust_asked and not summariser.sandwich_use:
        if maximum.is_at_barrier:
            reason = "the rows with no event hold the estimates where the others' scores do not sum to zero"
        else:
            reason = "the likelihood has no independent rows or groups whose scores could be compared"
        remarks.append(
            f"There are no robust standard errors, since {reason}. Every interval and test here assumes that the "
            "model is right."
        )
    undefined = [estimate.label for estimate in derived if np.isnan(estimate.value)]
    if undefined and maximum.is_regular:
        remarks.append(
            f"{listing(undefined, 4)} has no finite value at the MLE, as the log of a negative number has none."
        )
    if lacking := maximum.model.unnormalised_likelihood:
        remarks.append(f"The log-likelihood, AIC and BIC are withheld, since they lack a constant: {lacking.reason}.")
    return remarks


def _profile_remarks(summariser: Summariser, estimates: list[PointEstimate]) -> list[str]:
    if not summariser.options.profile:
        is_needed = summariser.maximum.optimum.boundaries or summariser.maximum.is_at_barrier
        return [TO_HAVE_PROFILES] if is_needed else []
    incomplete = []
    for estimate in filter(summariser.is_profiled, estimates):
        ends = summariser.profile(estimate, summariser.confidence_level)
        if ends is not None and np.isnan(ends).any():
            incomplete.append(estimate.label)
    remarks = []
    if incomplete:
        remarks.append(
            f"An end of the profile interval of {listing(incomplete)} is withheld: the fit did not converge there."
        )
    if summariser.in_two_parts:
        remarks.append(
            f"Beyond the profile interval of {listing(summariser.in_two_parts)}, past values that the data reject "
            "or past infinity, lie other values that fit nearly as well. The interval is the stretch around the "
            "estimate."
        )
    return remarks


def firth_estimates(maximum: Maximum) -> dict[str, Estimate] | None:
    """Return the penalised estimates, which are finite under separation, or None if the model has none."""
    penalised = firth(maximum.model)
    if penalised is None:
        return None
    x, covariance_factor = penalised
    estimates = {}
    for variable in maximum.model.parameters:
        values, gradients = variable.values.rows(x), variable.values.jacobian(x)
        for label, value, gradient in zip(variable.labels, values, gradients, strict=True):
            estimates[label] = Estimate(estimate=value, se=np.linalg.norm(gradient @ covariance_factor))
    return estimates


def _search_record(maximum: Maximum, method: str) -> Search:
    before_newton = maximum.search_path
    return Search(
        method=method if method in _BUILT_IN_METHODS else f"find_MAP ({method})",
        steps=max(len(before_newton) - 1, 0),
        newton_steps=len(maximum.optimum.path) - 1,
        gain_by_newton=max(maximum.value - before_newton[-1].value, 0.0) if before_newton else None,
    )
