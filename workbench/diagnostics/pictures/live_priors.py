"""What the report's page needs to try another prior: a parameter's draws, and its own log prior at each.

The page reweights the draws by the ratio of a new normal prior to the old one. That normal is on a scale where the
parameter is unbounded, and starts as near to the old prior as it can.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np
from scipy.special import logit

from workbench.common.arrays import Array, float32_base64
from workbench.diagnostics.pictures.marginal_priors import UNBOUNDED, along, range_of, ties_of
from workbench.fitting.fit import Fit
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.results.records.model_results import ModelResult
from workbench.results.records.posterior_results import TOO_NARROW
from workbench.results.records.report_data import LivePrior

_MOST_DRAWS = 8000
_MOST_TRIED = 30  # parameters
_LIKE_A_NORMAL = 0.2  # the share of the log prior's SD that a parabola may leave unexplained
_WIDE = 5  # posterior SDs, for a start where the prior is nothing like a normal
_NEGLIGIBLE = 1e-3  # a density, as a share of its highest
_LINE = np.linspace(-30, 30, 3001)  # on the unconstrained scale

type Scale = Literal["identity", "log", "logit"]

_SCALE_OF_RANGE: dict[tuple[float, ...], Scale] = {(0, UNBOUNDED): "log", (0, 1): "logit"}


def live_priors(fit: Fit, record: ModelResult, most: int, excluded: set[str]) -> tuple[LivePrior, ...]:
    """Return up to `most` of the parameters that matter most. `excluded` has those already given for another model."""
    draws, model = fit.draws, fit.model
    if not record.posterior or record.posterior.status != "ok" or not draws:
        return ()
    points = draws.points[:: int(np.ceil(len(draws.points) / _MOST_DRAWS))]
    elements = {
        label: (variable, index) for variable in model.parameters for index, label in enumerate(variable.labels)
    }
    labels = [label for label in dict.fromkeys(_by_interest(record)) if label in elements and label not in excluded]
    labels = labels[:_MOST_TRIED]
    if not fit.regression:  # intercepts last
        labels.sort(key=lambda label: _is_intercept(model, *elements[label]))
    candidates = (_live_prior(fit, record, *elements[label], points) for label in labels)
    return tuple(islice(filter(None, candidates), most))


def _by_interest(record: ModelResult) -> Iterator[str]:
    """Yield the parameters' labels. A regression's named effects come first, and then its clearest predictors."""
    assert record.posterior
    summaries, regression = record.posterior.parameters, record.regression
    if not regression:
        yield from summaries
        return
    predictors = regression.predictors
    named = {effect.column for effect in regression.effects}

    def named_then_by_p(column: str) -> tuple[bool, float]:
        return column not in named, predictors[column].reported_p or 0.0

    def furthest_from_zero(label: str) -> float:
        return -abs((summaries[label].mean or 0.0) / (summaries[label].sd or 1.0))

    for column in sorted(predictors, key=named_then_by_p):
        if not predictors[column].is_curve:
            yield from sorted(predictors[column].coefficients, key=furthest_from_zero)
    in_terms = {label for predictor in predictors.values() for label in predictor.coefficients}
    for label in summaries:
        is_baseline = label.startswith("threshold[") or (label.endswith("Intercept") and bool(in_terms))
        if label not in in_terms and not is_baseline:
            yield label


def _is_intercept(model: CompiledModel, variable: Variable, index: int) -> bool:
    """Return whether the element moves every row alike."""
    if model.kind.rows_have_latents or len(variable.labels) != len(variable.coordinates):
        return False
    here, there = along(model, variable.coordinates[index], np.arange(2.0))
    moves = (design(there) - design(here) for term in model.likelihood.row_terms for design in term.designs)
    return all(np.ptp(move) < 1e-9 for move in moves)


def _live_prior(fit: Fit, record: ModelResult, variable: Variable, index: int, points: Array) -> LivePrior | None:
    """Return one element's draws and log prior, or None if its prior cannot be changed by reweighting."""
    assert record.posterior
    model, label = fit.model, variable.labels[index]
    summary = record.posterior.parameters[label]
    if not summary.ess or (summary.too_narrow or 0) >= TOO_NARROW or not _has_separate_prior(fit, variable, index):
        return None
    scale = _scale_of(model, variable, index)
    if scale is None:
        return None
    term = model.prior.terms[model.parameters.index(variable)]

    def on_scale(at: Array) -> tuple[Array, Array]:
        return _transformed(scale, variable.values.rows(at)[:, index], term.rows(at)[:, index])

    values, log_priors = on_scale(points)
    if not np.isfinite(values + log_priors).all():
        return None
    if scale == "identity":
        centre, width = _nearest_parabola(values, log_priors)
    else:
        centre, width = _moments(*on_scale(along(model, variable.coordinates[index], _LINE)), values)
    origin, order = values.mean(), np.argsort(values)
    return LivePrior(
        label=label,
        scale=scale,
        origin=origin,
        values=float32_base64(values[order] - origin),
        log_priors=float32_base64(log_priors[order] - log_priors.mean()),
        efficiency=min(1.0, summary.ess / len(points)),
        centre=centre,
        width=width,
    )


def _has_separate_prior(fit: Fit, variable: Variable, index: int) -> bool:
    """Return whether the element has a factor of the prior to itself, which another could replace."""
    model = fit.model
    position = model.parameters.index(variable)
    if fit.graph.free[position].owner.op.ndim_supp and not fit.regression:  # a multivariate prior
        return False
    if not model.prior.terms[position].length == len(variable.labels) == len(variable.coordinates):
        return False
    return model.is_differentiable and not ties_of(model, variable, index).to_a_potential


def _scale_of(model: CompiledModel, variable: Variable, index: int) -> Scale | None:
    if variable.transform is Transform.IDENTITY:
        return "identity"
    if variable.transform is Transform.ELEMENTWISE:
        return _SCALE_OF_RANGE.get(tuple(range_of(model, variable, index).clip(max=UNBOUNDED).tolist()))
    return None


def _transformed(scale: Scale, values: Array, log_priors: Array) -> tuple[Array, Array]:
    """Return the values on that scale, and their log density there."""
    if scale == "logit":
        return logit(values), log_priors + np.log(values * (1 - values))
    if scale == "log":
        return np.log(values), log_priors + np.log(values)
    return values, log_priors


def _nearest_parabola(values: Array, log_priors: Array) -> tuple[float, float]:
    """Return the mean and the SD of the normal that matches the prior over the draws, or else of a wide one."""
    origin, spread = values.mean(), values.std()
    standardised = (values - origin) / spread
    bend, slope, _ = np.polyfit(standardised, log_priors, 2)
    unexplained = np.std(log_priors - np.polyval([bend, slope, 0], standardised))
    if bend < -1e-12 and unexplained < _LIKE_A_NORMAL * log_priors.std():
        return origin - spread * slope / (2 * bend), spread / np.sqrt(-2 * bend)
    return 0.0, _WIDE * spread + abs(origin)


def _moments(line: Array, log_priors: Array, draws: Array) -> tuple[float, float]:
    """Return the prior's own mean and SD if it dies away within the line, or else those of a wide normal."""
    weights = np.nan_to_num(np.exp(log_priors - np.nanmax(log_priors)))
    if max(weights[0], weights[-1]) > _NEGLIGIBLE:
        return draws.mean(), _WIDE * draws.std()
    centre = np.average(line, weights=weights)
    return centre, np.sqrt(np.average((line - centre) ** 2, weights=weights))
