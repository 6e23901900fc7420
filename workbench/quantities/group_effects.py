"""Work out each group's random effect: for the report with and without pooling, and for `predict` with its errors."""

from typing import cast

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.fitting.fit import Fit
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.model import Variable
from workbench.likelihood.term import Term
from workbench.options import Options
from workbench.results.records.model_results import GroupEffect
from workbench.results.records.saved_fits import SavedGrouping

# An unpooled effect is the mode with almost no weight on the groups' distribution. Two weights show if it has a limit.
_FAINT_POOLING = 1e-6
_FAINTER_POOLING = 1e-9
_SETTLED = 0.02  # the largest relative change between the two in an effect that is finite


def group_effects(fit: Fit, options: Options) -> dict[str, dict[str, GroupEffect]]:
    """Return each group's effect, by the name of its variable and then by its label.

    The figures that need a maximum are None without one, and the posterior's are left out if there are no draws.
    """
    at_mode = faintly_pooled = more_faintly_pooled = None
    maximum = fit.mle.maximum
    if maximum and fit.model.discrete:  # Without pooling, a group's effect and its classes could not be told apart.
        at_mode = maximum.with_latents(maximum.limit_point)
    elif maximum:
        marginal = _marginal(fit)
        mode = marginal.mode(maximum.limit_point)
        at_mode = mode.x if mode else None
        # With a spread of zero no latent moves anything, so the unpooled fit takes a spread inside its range.
        faintly_pooled = marginal.reweighted_mode(maximum.interior, 1.0, _FAINT_POOLING)
        more_faintly_pooled = marginal.reweighted_mode(maximum.interior, 1.0, _FAINTER_POOLING)
    effects = {}
    for variable in fit.model.effects:
        pooled = _values_at(variable, at_mode)
        unpooled = _unpooled(pooled, _values_at(variable, faintly_pooled), _values_at(variable, more_faintly_pooled))
        records = _records(variable, pooled, unpooled, fit.draws.points if fit.draws else None, options.level)
        effects[variable.name] = dict(zip(variable.labels, records, strict=True))
    return effects


def _marginal(fit: Fit) -> Marginal:
    marginal = fit.model.laplace()
    assert marginal is not None  # the groups' effects are continuous latent variables
    return marginal


def _values_at(variable: Variable, point: Array | None) -> Array:
    return np.full(len(variable.labels), np.nan) if point is None else variable.values.rows(point)


def _unpooled(pooled: Array, faint: Array, fainter: Array) -> Array:
    """Return the limit of each effect as the pooling fades, given its values at full, faint and fainter pooling.

    A group whose outcomes are all alike has no finite effect of its own, and its value keeps moving.
    """
    diverges = np.abs(fainter - faint) > _SETTLED * (np.abs(faint - pooled) + np.abs(faint))
    return np.where(diverges, np.sign(fainter - faint) * np.inf, fainter)


def _records(
    variable: Variable, pooled: Array, unpooled: Array, points: Array | None, confidence_level: float
) -> list[GroupEffect]:
    groups = range(len(variable.labels))
    if points is None:
        return [GroupEffect(unpooled=unpooled[i], mode=pooled[i]) for i in groups]
    draws = variable.values.rows(points)
    means = draws.mean(axis=0)
    lows, highs = np.quantile(draws, equal_tails(confidence_level), axis=0)
    return [
        GroupEffect(unpooled=unpooled[i], mode=pooled[i], mean=means[i], interval=(lows[i], highs[i])) for i in groups
    ]


def saved_groupings(fit: Fit, maximum: Maximum) -> list[SavedGrouping]:
    """Return what `predict` needs of each grouping.

    That is each group's effects at their mode, how they move with the estimates along the columns of the covariance
    factor, and their covariance given the estimates.
    """
    marginal = _marginal(fit)
    shifts = marginal.sensitivity(maximum.limit_point, maximum.covariance_factor)
    mode = marginal.mode(maximum.limit_point)
    assert fit.regression and mode
    covariance = marginal.structure.pattern.matrix(mode.factor.inverse)
    remaining_effects = iter(fit.model.effects)  # in the order of the groupings
    saved = []
    for grouping in fit.regression.groupings:
        variables = [next(remaining_effects) for _ in grouping.labels]
        jacobians = [cast(Term, variable.values).sparse_jacobian(mode.x) for variable in variables]
        by_latents = [jacobian[:, marginal.size :] for jacobian in jacobians]
        saved.append(
            SavedGrouping(
                variables=[variable.name for variable in variables],
                modes=[variable.values.rows(mode.x).tolist() for variable in variables],
                roots=[(jacobian @ shifts).tolist() for jacobian in jacobians],
                covariances=[
                    [((first @ covariance) * second).sum(axis=1).tolist() for second in by_latents]
                    for first in by_latents
                ],
            )
        )
    return saved
