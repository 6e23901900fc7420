"""One model's maximum likelihood fit, as a record."""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from workbench.common.arrays import random_stream
from workbench.common.errors import Faults, InputError, suggestion
from workbench.common.progress import Progress
from workbench.common.words import listing
from workbench.fitting.declarations import has_independent_events, is_known_unimodal
from workbench.fitting.frequentist.audit import passes_audit, passes_audit_at_start
from workbench.fitting.frequentist.summariser import Summariser
from workbench.fitting.frequentist.verdict import failure, verdict
from workbench.fitting.parameters import parameters_of
from workbench.formula.families.baseline_hazard import Baseline
from workbench.formula.regression import Regression
from workbench.formula.targets import Targets
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.twin import METHODS, find_map
from workbench.inference.checks.total_probability import excess_of
from workbench.inference.covariance.linear_gaussian import LinearGaussian
from workbench.inference.mle.estimates import PointEstimate, State, estimates_of
from workbench.inference.mle.firth import firth
from workbench.inference.mle.maximum import Maximum
from workbench.inference.mle.search import LARGE, Optimiser, maximise
from workbench.inference.profile.profile_points import FEW_ROWS, HigherPointError
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.partial.cox import Cox
from workbench.likelihood.term import NoDerivativeError
from workbench.optimize.gradient_descent import gradient_descent
from workbench.options import Options
from workbench.results.records import run_results
from workbench.results.records.base import extended, updated

_OWN_METHODS = ("newton", "gradient-descent")
_SEARCHING_LEVEL = 0.95
_MANY_CELLS = 2_000_000
_MOST_SEARCHED = 30  # parameters
_WRONG_DERIVATIVES = (
    "The derivatives of this graph disagree with differences of its own values, so no maximum can be certified. "
    "If it has an operation of your own, check that gradient with pytensor.gradient.verify_grad."
)


class QuickPathError(Exception):
    """The row-by-row path failed its audit, so the model is to be read again without it."""


@dataclass(frozen=True, eq=False)
class MleFit:
    record: run_results.Mle
    maximum: Maximum | None = None  # only a certified one
    estimates: list[PointEstimate] = field(default_factory=list)
    derived: list[PointEstimate] = field(default_factory=list)
    summariser: Summariser | None = None

    @classmethod
    def failed(cls, message: str) -> "MleFit":
        return cls(_without_figures("failed", message))

    @property
    def gaussian(self) -> LinearGaussian | None:
        return self.summariser.gaussian if self.summariser else None

    def annotated(self, model: CompiledModel) -> CompiledModel:
        """With what only a fit can show of it."""
        excess = self.maximum.model.unnormalised_outcome if self.maximum else None
        return replace(model, unnormalised_outcome=excess) if excess else model

    def targets(self, model: CompiledModel, regression: Regression) -> Targets:
        """Return a formula's means and risks. A Cox model's have a baseline hazard, where its estimates are finite."""
        term = model.likelihood.partial
        if not term or not isinstance(term.ranking, Cox) or not self.maximum or self.maximum.separation:
            return regression.targets
        if any(np.isinf(estimate.value) for estimate in self.estimates):
            return regression.targets
        coefficients = parameters_of(model, regression).rows(self.maximum.x)
        return replace(regression.targets, baseline=Baseline.of(term.ranking, coefficients))

    def with_derived(self, estimates: dict[str, run_results.Estimate]) -> "MleFit":
        """Return the fit with these derived quantities too, which are no function of its parameters alone."""
        return replace(self, record=updated(self.record, derived=self.record.derived | estimates))


def canonical_optimizer(name: str) -> str:
    known = {method.casefold(): method for method in (*_OWN_METHODS, *METHODS)}
    if str(name).casefold() not in known:
        choices = listing(known.values(), 30, "or")
        raise InputError(
            f"There is no optimizer called {name}.{suggestion(str(name), known.values())} Choose {choices}."
        )
    return known[name.casefold()]


def fit_mle(graph: ModelGraph, options: Options, progress: Progress, faults: Faults) -> MleFit:
    model = graph.compiled
    if model.obstacle:
        if not passes_audit_at_start(graph):
            raise QuickPathError
        return MleFit(_without_figures(*model.obstacle))
    is_large = model.likelihood.length >= LARGE or model.likelihood.length * model.size >= _MANY_CELLS
    is_large &= bool(model.likelihood.row_terms or model.likelihood.partial)
    method = canonical_optimizer(options.optimizer or ("newton" if is_large else "L-BFGS-B"))
    search: Optimiser | None = partial(find_map, method=method, seed=options.seed)
    if method in _OWN_METHODS:
        search = gradient_descent if method == "gradient-descent" else None
    with progress.stage(f"{model.name}: maximum likelihood"):
        try:
            maximum = maximise(model, options.seed, search, scan=not is_known_unimodal(graph.declaration))
        except NoDerivativeError:
            latents = listing(variable.name for variable in model.latents)
            reason = f"Integrating out {latents} needs third derivatives, which this graph lacks. Use the posterior."
            return MleFit(_without_figures("unsupported", reason))
        if not passes_audit(graph, maximum):
            if graph.builder.row_by_row:
                raise QuickPathError
            return MleFit.failed(_WRONG_DERIVATIVES)
    for _ in range(5):
        if not maximum.converged:
            break
        try:
            return _described(graph, maximum, method, options, progress, faults)
        except HigherPointError as higher:
            maximum = maximise(model, options.seed, start=higher.x)
    return MleFit(_without_figures(*failure(maximum)))


def _without_figures(status: Any, message: str) -> run_results.Mle:
    return run_results.Mle(status=status, message=message, loglik=None, aic=None, bic=None, parameters={}, derived={})


def _described(
    graph: ModelGraph, maximum: Maximum, method: str, options: Options, progress: Progress, faults: Faults
) -> MleFit:
    if excess := excess_of(maximum):
        maximum = replace(maximum, model=replace(maximum.model, unnormalised_outcome=excess))
    model = maximum.model
    estimates = [estimate for variable in model.parameters for estimate in estimates_of(variable, maximum)]
    intervals = Summariser(maximum, estimates, options, faults, has_independent_events(graph.declaration))
    derived = [e for variable in model.derived if not variable.uses_latents for e in estimates_of(variable, maximum)]
    intervals.alike = _alike(estimates, derived, maximum) if derived else {}
    _walk_profiles(intervals, [*estimates, *derived], progress)

    status, message = verdict(graph, maximum, estimates)
    remarks = _profile_remarks(intervals, [*estimates, *derived]) if options.profile else []
    if (maximum.optimum.boundaries or maximum.is_at_barrier) and not options.profile:
        remarks.append("For profile intervals, leave out --no-profile.")
    remarks += _other_remarks(intervals, derived)
    k, n, loglik = maximum.rank, model.observations, maximum.value
    if lacking := model.unnormalised_likelihood:
        remarks.append(f"The log-likelihood, AIC and BIC are withheld, since they lack a constant: {lacking.reason}.")
        loglik = np.nan
    record = run_results.Mle(
        status=status,
        message=" ".join(filter(None, [message, *remarks])) or None,
        loglik=loglik,
        aic=-2 * loglik + 2 * k,
        bic=-2 * loglik + k * np.log(n) if n else None,
        parameters={e.label: intervals.of(e) for e in estimates},
        derived={e.label: intervals.of(e) for e in derived},
        search=_search_record(maximum, method),
        criterion=model.criterion.name,
    )
    penalised = faults.attempt("Firth's estimate", lambda: _firth(maximum)) if maximum.separation else None
    reml = {label: e.reml for label, e in record.parameters.items() if e.reml}
    integration = maximum.integration
    rule = run_results.QuadratureRule(nodes=integration.nodes, error=integration.error) if integration else None
    record = extended(record, firth=penalised, sandwich=intervals.sandwich_use, quadrature=rule, reml=reml or None)
    return MleFit(record, maximum, estimates, derived, intervals)


def _walk_profiles(summariser: Summariser, estimates: list[PointEstimate], progress: Progress) -> None:
    """Walk the profiles that are wanted, and those that may find a higher maximum. The summariser keeps them."""
    confidence_levels = []
    if _is_searched_by_profiles(summariser.maximum):
        confidence_levels.append(_SEARCHING_LEVEL)
    if summariser.options.profile:
        confidence_levels.append(summariser.confidence_level)
    profiles = list(product(dict.fromkeys(confidence_levels), estimates))
    if not profiles:
        return
    with progress.stage(f"{summariser.maximum.model.name}: profile intervals", len(profiles)) as advance:
        for confidence_level, estimate in profiles:
            summariser.profile(estimate, confidence_level)
            advance(1)


def _alike(
    parameters: list[PointEstimate], derived: list[PointEstimate], maximum: Maximum
) -> dict[PointEstimate, PointEstimate]:
    """Derived quantities that are another quantity over again, as a correlation below the diagonal is."""
    points = maximum.interior + random_stream(0, "alike").uniform(-0.3, 0.3, (2, len(maximum.x)))
    values = {variable: variable.values.rows(points) for variable in {e.variable for e in (*parameters, *derived)}}
    first, found = dict[str, PointEstimate](), dict[PointEstimate, PointEstimate]()
    for e in (*parameters, *derived):
        if e.state is not State.UNIDENTIFIED and len(set(own := values[e.variable][:, e.index])) > 1:
            original = first.setdefault(" ".join(f"{value:.11g}" for value in (*own, e.value)), e)
            if original is not e:
                found[e] = original
    return found


def _is_searched_by_profiles(maximum: Maximum) -> bool:
    """A profile can come upon a higher maximum. So where it might, it is walked whatever output was asked for."""
    model = maximum.model
    if not model.criterion.sums_rows or not model.likelihood.row_terms or model.size > _MOST_SEARCHED:
        return False
    if maximum.has_one_peak:
        return model.likelihood.length <= FEW_ROWS and not maximum.is_concave.all()
    return model.likelihood.length * model.size <= LARGE


def _profile_remarks(intervals: Summariser, estimates: list[PointEstimate]) -> list[str]:
    remarks = []
    if lost := [e.label for e in estimates if np.isnan(intervals.profile(e, intervals.options.level) or 0).any()]:
        remarks.append(
            f"An end of the profile interval of {listing(lost)} is withheld: no maximum was certified there."
        )
    if intervals.in_two_parts:
        remarks.append(
            f"Beyond the profile interval of {listing(intervals.in_two_parts)}, past values that the data reject "
            "or past infinity, lie other values that fit nearly as well. The interval is the stretch around the "
            "estimate."
        )
    return remarks


def _other_remarks(intervals: Summariser, derived: list[PointEstimate]) -> list[str]:
    remarks = []
    if intervals.is_robust_asked and not intervals.sandwich_use:
        reason = "the likelihood has no independent rows or groups whose scores could be compared"
        if intervals.maximum.is_at_barrier:
            reason = "the rows with no event hold the estimates where the others' scores do not sum to zero"
        remarks.append(
            f"There is no sandwich, since {reason}. Every interval and test here takes the model at its word."
        )
    if undefined := [e.label for e in derived if np.isnan(e.value) and intervals.maximum.is_regular]:
        remarks.append(
            f"{listing(undefined, 4)} has no finite value at the MLE, as the log of a negative number has none."
        )
    return remarks


def _firth(maximum: Maximum) -> dict[str, run_results.Estimate] | None:
    found = firth(maximum.model)
    if found is None:
        return None
    x, root = found
    return {
        label: run_results.Estimate(estimate=value, se=np.linalg.norm(gradient @ root))
        for variable in maximum.model.parameters
        for label, value, gradient in zip(
            variable.labels, variable.values.rows(x), variable.values.jacobian(x), strict=True
        )
    }


def _search_record(maximum: Maximum, method: str) -> run_results.Search:
    before = maximum.search_path
    return run_results.Search(
        method=method if method in _OWN_METHODS else f"find_MAP ({method})",
        steps=max(len(before) - 1, 0),
        newton_steps=len(maximum.optimum.path) - 1,
        gain_by_newton=max(maximum.value - before[-1].value, 0.0) if before else None,
    )
