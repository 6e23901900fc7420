"""Work out each group's random effect: for the report with and without pooling, and for `predict` with its errors."""

from typing import NamedTuple, cast

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.fitting.fit import Fit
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
    by_table = [_modes_and_unpooled(table) for table in fit.tables]
    effects = {}
    for variable in fit.model.effects:
        pooled, unpooled = np.mean([of_table[variable.name] for of_table in by_table], axis=0)
        records = _records(variable, pooled, unpooled, fit.draws.points if fit.draws else None, options.level)
        effects[variable.name] = dict(zip(variable.labels, records, strict=True))
    return effects


def _modes_and_unpooled(fit: Fit) -> dict[str, tuple[Array, Array]]:
    """Return, by the name of their variable, the groups' effects at their mode and without shrinkage, in one table."""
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
        effects[variable.name] = pooled, unpooled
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


class _Effects(NamedTuple):
    """One grouping's effects in one table, by effect and then by group."""

    modes: Array
    covariances: Array  # of each pair of effects, given the parameters


def saved_groupings(fit: Fit) -> list[SavedGrouping]:
    """Return what `predict` needs of each grouping, given a fit that has a maximum.

    That is each group's effects at their mode, how they move with the estimates along the columns of the covariance
    factor, and their covariance given the estimates. After imputation, that covariance also has what the estimates do
    not explain of the modes' differences between the tables.
    """
    assert fit.mle.maximum and fit.summariser
    marginal, point = _marginal(fit), fit.mle.maximum.limit_point
    uncertainty = fit.summariser.by_model
    departures = np.array([table.mle.maximum.x - uncertainty.point for table in fit.tables if table.mle.maximum]).T
    shifts = marginal.sensitivity(point, uncertainty.covariance_factor)
    whitened_departures = np.linalg.lstsq(uncertainty.covariance_factor, departures)[0]
    mode = marginal.mode(point)
    assert mode

    saved = []
    count = len(fit.tables)
    for variables, by_table in zip(_by_grouping(fit), zip(*map(_effects_in, fit.tables), strict=True), strict=True):
        roots = np.array([cast(Term, variable.values).sparse_jacobian(mode.x) @ shifts for variable in variables])
        modes, covariances = (np.array(part) for part in zip(*by_table, strict=True))
        covariance = covariances.mean(axis=0)
        if count > 1:
            unexplained = modes - modes.mean(axis=0) - np.moveaxis(roots @ whitened_departures, -1, 0)
            covariance += np.einsum("tag,tbg->abg", unexplained, unexplained) * (1 + 1 / count) / (count - 1)
        saved.append(
            SavedGrouping(
                variables=[variable.name for variable in variables],
                modes=modes.mean(axis=0).tolist(),
                roots=roots.tolist(),
                covariances=covariance.tolist(),
            )
        )
    return saved


def _by_grouping(fit: Fit) -> list[list[Variable]]:
    assert fit.regression
    remaining_effects = iter(fit.model.effects)  # in the order of the groupings
    return [[next(remaining_effects) for _ in grouping.labels] for grouping in fit.regression.groupings]


def _effects_in(table: Fit) -> list[_Effects]:
    assert table.mle.maximum
    marginal = _marginal(table)
    mode = marginal.mode(table.mle.maximum.limit_point)
    assert mode
    covariance = marginal.structure.pattern.matrix(mode.factor.inverse)
    effects = []
    for variables in _by_grouping(table):
        by_latents = [cast(Term, each.values).sparse_jacobian(mode.x)[:, marginal.size :] for each in variables]
        covariances = [[((first @ covariance) * second).sum(axis=1) for second in by_latents] for first in by_latents]
        effects.append(_Effects(np.array([each.values.rows(mode.x) for each in variables]), np.array(covariances)))
    return effects
