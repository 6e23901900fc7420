"""What the page needs to try another prior: a parameter's draws, and its own part of the prior at each."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal

import numpy as np
from scipy.special import logit

from workbench.common.arrays import Array, float32_base64
from workbench.diagnostics.pictures.parameter_curves import along, range_of, ties_of
from workbench.fitting.fit import Fit
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.results.records.report_data import LivePrior
from workbench.results.records.run_results import TOO_NARROW, ModelResult

_MOST_DRAWS = 8000
_MOST_TRIED = 30
_LIKE_A_NORMAL = 0.2  # the share of its log's SD that a parabola may leave
_WIDE = 5  # posterior SDs, for a start where the prior is nothing like a normal
_LINE = np.linspace(-30, 30, 3001)

type Scale = Literal["identity", "log", "logit"]

_SCALES: dict[tuple[float, ...], Scale] = {(0, 1e9): "log", (0, 1): "logit"}


def live_priors(fit: Fit, record: ModelResult, most: int, shown: set[str]) -> tuple[LivePrior, ...]:
    """Of the parameters that matter most, apart from those that are `shown` for another model."""
    if not record.posterior or record.posterior.status != "ok" or not fit.posterior or not fit.posterior.draws:
        return ()
    points = fit.posterior.draws.points
    points = points[:: -(-len(points) // _MOST_DRAWS)]
    sources = {label: (variable, i) for variable in fit.model.parameters for i, label in enumerate(variable.labels)}
    wanted = [label for label in dict.fromkeys(_by_interest(record)) if label in sources and label not in shown]
    if not fit.regression:
        wanted[:_MOST_TRIED] = sorted(wanted[:_MOST_TRIED], key=lambda label: _is_intercept(fit.model, *sources[label]))
    found = (_live_prior(fit, record, *sources[label], points) for label in wanted[:_MOST_TRIED])
    return tuple(islice(filter(None, found), most))


def _by_interest(record: ModelResult) -> Iterator[str]:
    assert record.posterior
    labels, summaries = list(record.posterior.parameters), record.posterior.parameters

    def doubt(label: str) -> float:
        return -abs((summaries[label].mean or 0.0) / (summaries[label].sd or 1.0))

    if regression := record.regression:
        named = {effect.column for effect in regression.effects}
        for _, predictor in sorted(
            regression.predictors.items(), key=lambda item: (item[0] not in named, item[1].best_p or 0.0)
        ):
            yield from () if predictor.is_curve else sorted(predictor.coefficients, key=doubt)
        in_terms = {label for predictor in regression.predictors.values() for label in predictor.coefficients}
        others = [label for label in labels if label not in in_terms and not label.startswith("threshold[")]
        labels = [label for label in others if not label.endswith("Intercept") or not in_terms]
    yield from labels


def _is_intercept(model: CompiledModel, variable: Variable, index: int) -> bool:
    """Whether it moves every row alike."""
    if model.latents or len(variable.labels) != len(variable.coordinates):
        return False
    here, there = along(model, variable.coordinates[index], np.arange(2.0))
    moves = (own(there) - own(here) for term in model.likelihood.row_terms for own in term.designs)
    return all(np.ptp(move) < 1e-9 for move in moves)


def _live_prior(fit: Fit, record: ModelResult, variable: Variable, index: int, points: Array) -> LivePrior | None:
    assert record.posterior
    model, position = fit.model, fit.model.parameters.index(variable)
    term, summary = model.prior.terms[position], record.posterior.parameters[variable.labels[index]]
    is_joint = fit.graph.free[position].owner.op.ndim_supp and not fit.regression
    if is_joint or not term.length == len(variable.labels) == len(variable.coordinates) or not summary.ess:
        return None
    if (summary.too_narrow or 0) >= TOO_NARROW or not model.is_differentiable or ties_of(model, variable, index)[1]:
        return None
    values, log_priors = variable.values.rows(points)[:, index], term.rows(points)[:, index]
    ends = (
        range_of(model, variable, index).clip(max=1e9).tolist() if variable.transform is Transform.ELEMENTWISE else []
    )
    scale: Scale | None = "identity" if variable.transform is Transform.IDENTITY else _SCALES.get(tuple(ends))
    if scale is None:
        return None
    values, log_priors = _on_scale(scale, values, log_priors)
    if not np.isfinite(values + log_priors).all():
        return None
    origin, order = values.mean(), np.argsort(values)
    if scale == "identity":
        centre, width = _nearest_parabola(values, log_priors)
    else:
        line = along(model, variable.coordinates[index], _LINE)
        centre, width = _moments(
            *_on_scale(scale, variable.values.rows(line)[:, index], term.rows(line)[:, index]), values
        )
    return LivePrior(
        label=variable.labels[index],
        scale=scale,
        origin=origin,
        values=float32_base64(values[order] - origin),
        log_priors=float32_base64(log_priors[order] - log_priors.mean()),
        efficiency=min(1.0, summary.ess / len(points)),
        centre=centre,
        width=width,
    )


def _on_scale(scale: Scale, values: Array, log_priors: Array) -> tuple[Array, Array]:
    if scale == "logit":
        return logit(values), log_priors + np.log(values * (1 - values))
    return (values, log_priors) if scale == "identity" else (np.log(values), log_priors + np.log(values))


def _nearest_parabola(values: Array, log_priors: Array) -> tuple[float, float]:
    origin, spread = values.mean(), values.std()
    bend, slope, _ = np.polyfit((values - origin) / spread, log_priors, 2)
    left_over = np.std(log_priors - np.polyval([bend, slope, 0], (values - origin) / spread))
    if bend < -1e-12 and left_over < _LIKE_A_NORMAL * log_priors.std():
        return origin - spread * slope / (2 * bend), spread / np.sqrt(-2 * bend)
    return 0.0, _WIDE * spread + abs(origin)


def _moments(line: Array, log_priors: Array, draws: Array) -> tuple[float, float]:
    """The prior's own mean and SD, if it dies away within the line."""
    weights = np.nan_to_num(np.exp(log_priors - np.nanmax(log_priors)))
    if max(weights[0], weights[-1]) > 1e-3:
        return draws.mean(), _WIDE * draws.std()
    centre = np.average(line, weights=weights)
    return centre, np.sqrt(np.average((line - centre) ** 2, weights=weights))
