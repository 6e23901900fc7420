"""What the page needs to try another prior: a parameter's draws, and its own part of the prior at each."""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.special import logit

from workbench.arrays import Array, packed
from workbench.density.model import Transform, Variable
from workbench.diagnostics.curves import range_of, ties_of
from workbench.fitting.fitted import Fitted
from workbench.results.exhibits import LivePrior
from workbench.results.records import TOO_NARROW, ModelResult

_MOST_DRAWS = 8000
_MOST_TRIED = 30
_LIKE_A_NORMAL = 0.2  # the share of its log's SD that a parabola may leave
_WIDE = 10  # posterior SDs, for a start where the prior is nothing like a normal


def live_priors(fit: Fitted, record: ModelResult, most: int, shown: set[str]) -> tuple[LivePrior, ...]:
    """Of the parameters that matter most, apart from those that are `shown` for another model."""
    if not record.posterior or record.posterior.status != "ok" or not fit.posterior or not fit.posterior.draws:
        return ()
    points = fit.posterior.draws.points
    points = points[:: -(-len(points) // _MOST_DRAWS)]
    sources = {label: (variable, i) for variable in fit.model.parameters for i, label in enumerate(variable.labels)}
    wanted = [label for label in dict.fromkeys(_by_interest(record)) if label in sources and label not in shown]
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


def _live_prior(fit: Fitted, record: ModelResult, variable: Variable, index: int, points: Array) -> LivePrior | None:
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
    if variable.transform is Transform.IDENTITY:
        scale = "identity"
    elif ends == [0, 1e9]:
        scale, values, log_priors = "log", np.log(values), log_priors + np.log(values)
    elif ends == [0, 1]:
        scale, values, log_priors = "logit", logit(values), log_priors + np.log(values * (1 - values))
    else:
        return None
    if not np.isfinite(values + log_priors).all():
        return None
    origin, spread, order = values.mean(), values.std(), np.argsort(values)
    bend, slope, _ = np.polyfit((values - origin) / spread, log_priors, 2)
    left_over = np.std(log_priors - np.polyval([bend, slope, 0], (values - origin) / spread))
    is_peaked = bend < -1e-12 and left_over < _LIKE_A_NORMAL * log_priors.std()
    return LivePrior(
        label=variable.labels[index],
        scale=scale,
        origin=origin,
        values=packed(values[order] - origin),
        log_priors=packed(log_priors[order] - log_priors.mean()),
        efficiency=min(1.0, summary.ess / len(points)),
        centre=origin - spread * slope / (2 * bend) if is_peaked else origin if scale != "identity" else 0.0,
        width=spread / np.sqrt(-2 * bend) if is_peaked else _WIDE * spread + abs(origin) * (scale == "identity"),
    )
