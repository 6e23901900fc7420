"""One model's maximum likelihood fit, as a record."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from workbench.analysis.verdict import failure, verdict
from workbench.arrays import Array
from workbench.density.model import Transform
from workbench.errors import InputError, suggestion
from workbench.graph.reading import ModelGraph
from workbench.graph.twin import METHODS, find_map
from workbench.inference.estimates import Estimate, State, estimates_of, wald_interval
from workbench.inference.firth import firth
from workbench.inference.gaussian import LinearGaussian, linear_gaussian
from workbench.inference.gradient_descent import gradient_descent
from workbench.inference.maximum import LARGE, Maximum, Search, maximise
from workbench.inference.profile import HigherPointError, Profile
from workbench.levels import critical_z
from workbench.options import Options
from workbench.progress import Progress
from workbench.results import records
from workbench.words import listing

_OWN_METHODS = ("newton", "gradient-descent")


@dataclass(frozen=True, eq=False)
class MleFit:
    record: records.Mle
    maximum: Maximum | None = None  # only a certified one
    estimates: list[Estimate] = field(default_factory=list)
    gaussian: LinearGaussian | None = None


def canonical_optimizer(name: str) -> str:
    known = {method.casefold(): method for method in (*_OWN_METHODS, *METHODS)}
    if str(name).casefold() not in known:
        choices = listing(known.values(), 30, "or")
        raise InputError(
            f"There is no optimizer called {name}.{suggestion(str(name), known.values())} Choose {choices}."
        )
    return known[name.casefold()]


def fit_mle(graph: ModelGraph, options: Options, progress: Progress) -> MleFit:
    model = graph.compiled
    if model.obstacle:
        return MleFit(_without_figures(*model.obstacle))
    is_large = model.likelihood.length >= LARGE and bool(model.likelihood.row_terms)
    method = canonical_optimizer(options.optimizer or ("newton" if is_large else "L-BFGS-B"))
    search: Search | None = partial(find_map, method=method, seed=options.seed)
    if method in _OWN_METHODS:
        search = gradient_descent if method == "gradient-descent" else None
    with progress.stage(f"{model.name}: maximum likelihood"):
        maximum = maximise(model, options.seed, search)
    for _ in range(5):
        if not maximum.certified:
            break
        try:
            return _described(graph, maximum, method, options, progress)
        except HigherPointError as higher:
            maximum = maximise(model, options.seed, start=higher.x, scatter=False)
    return MleFit(_without_figures(*failure(maximum)))


def _without_figures(status: Any, message: str) -> records.Mle:
    return records.Mle(status=status, message=message, loglik=None, aic=None, bic=None, parameters={}, derived={})


def _described(graph: ModelGraph, maximum: Maximum, method: str, options: Options, progress: Progress) -> MleFit:
    model, z = maximum.model, critical_z(options.level)
    estimates = [estimate for variable in model.parameters for estimate in estimates_of(variable, maximum)]
    derived = [e for variable in model.derived if not variable.uses_latents for e in estimates_of(variable, maximum)]
    gaussian, sandwich = linear_gaussian(maximum), _sandwich(maximum)

    fields: dict[Estimate, dict[str, Any]] = {e: {"estimate": e.value, "se": e.se} for e in (*estimates, *derived)}
    for estimate in estimates:
        regular = estimate.state is State.REGULAR
        robust = regular and sandwich is not None
        fields[estimate]["se_robust"] = (
            np.sqrt(abs(estimate.gradient @ sandwich @ estimate.gradient)) if robust else None
        )
        fields[estimate]["wald"] = wald_interval(estimate, maximum, z) if regular else None
        is_linear = regular and estimate.variable.transform is Transform.IDENTITY
        if gaussian and is_linear and not estimate.gradient[~gaussian.is_coefficient].any():
            fields[estimate]["exact"] = wald_interval(estimate, maximum, gaussian.t_multiplier(options.level))
    if options.profile:
        with progress.stage(f"{model.name}: profile intervals", len(fields)) as advance:
            for estimate, entry in fields.items():
                entry["profile"] = profile_interval(estimate, maximum, z)
                advance(1)

    status, message = verdict(graph, maximum, estimates)
    if lost := [e.label for e, entry in fields.items() if np.isnan(entry.get("profile") or 0).any()]:
        withheld = f"An end of the profile interval of {listing(lost)} is withheld: no maximum was certified there."
        message = f"{message or ''} {withheld}".strip()
    k, n = maximum.rank, model.observations
    record = records.Mle(
        status=status,
        message=message,
        loglik=maximum.value,
        aic=-2 * maximum.value + 2 * k,
        bic=-2 * maximum.value + k * np.log(n) if n else None,
        parameters={e.label: records.Estimate(**fields[e]) for e in estimates},
        derived={e.label: records.Estimate(**fields[e]) for e in derived},
        search=_search_record(maximum, method),
    )
    return MleFit(record.adding(firth=_firth(maximum) if maximum.separation else None), maximum, estimates, gaussian)


def profile_interval(estimate: Estimate, maximum: Maximum, z: float) -> tuple[float, float] | None:
    is_constant = estimate.se == 0
    return None if estimate.state is State.UNIDENTIFIED or is_constant else Profile(estimate, maximum).interval(z)


def _sandwich(maximum: Maximum) -> Array | None:
    """HC0. It needs rows that are independent, and that a Potential has not summed."""
    if maximum.model.latents or not maximum.model.has_rows:
        return None
    return np.asarray(maximum.covariance @ maximum.remaining.score_products(maximum.x) @ maximum.covariance)


def _firth(maximum: Maximum) -> dict[str, records.Estimate] | None:
    found = firth(maximum.model)
    if found is None:
        return None
    x, root = found
    return {
        label: records.Estimate(estimate=value, se=np.linalg.norm(gradient @ root))
        for variable in maximum.model.parameters
        for label, value, gradient in zip(
            variable.labels, variable.values.rows(x), variable.values.jacobian(x), strict=True
        )
    }


def _search_record(maximum: Maximum, method: str) -> records.Search:
    before = maximum.search_path
    return records.Search(
        method=method if method in _OWN_METHODS else f"find_MAP ({method})",
        steps=max(len(before) - 1, 0),
        newton_steps=len(maximum.summit.path) - 1,
        gain_by_newton=max(maximum.value - before[-1].value, 0.0) if before else None,
    )
