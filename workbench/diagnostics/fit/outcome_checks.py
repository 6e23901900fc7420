"""Checks of a discrete outcome: dispersion and zeros for counts, and scores of the risks for a binary one."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from workbench.common.arrays import Array, random_stream
from workbench.common.threads import in_parallel
from workbench.inference.checks.dispersion import Dispersion, dispersion_of
from workbench.inference.descriptive.binary_scores import EventCounts, auc, brier, cross_entropy, fitted_risks
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.marginal.laplace import Mode
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import CHUNK
from workbench.results.records.base import none_if_nan, updated
from workbench.results.records.check_results import Checks

_MOST_CELLS = 2_000_000  # rows × draws of the groups' effects
_FEWEST_DRAWS = 20
_MOST_DRAWS = 1000


class _Zeros(NamedTuple):
    """The distribution of the number of zeros under the model."""

    expected: float
    variance: float


def checks_of(maximum: Maximum, has_groups: bool) -> Checks | None:
    """Return the checks of a model with one discrete outcome, or None for any other.

    With groups, the risks are those of a typical group and the zeros those of new groups, since a group's own fitted
    effect would flatter the model.
    """
    model = maximum.model
    if len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return None
    (outcome,) = model.outcomes
    if not outcome.is_count or outcome.mean is None or outcome.variance is None:
        return None
    population = _population_of_groups(maximum) if has_groups else None
    dispersion = dispersion_of(maximum)
    if model.kind.rows_have_latents and population is None:
        # The latent variables take up some of the spread, so only an excess means anything.
        return _with_dispersion(Checks(), dispersion) if dispersion and dispersion.is_excessive else None

    checks = Checks()
    if outcome.is_binary:
        checks = _scores_of_risks(*fitted_risks(model, population.x if population else maximum.limit_point))
        if model.weighting:
            checks = updated(checks, events=model.units.total(outcome.values))
    if dispersion is None:
        return checks
    if model.weighting:  # the tests of dispersion and of zeros are for independent rows of equal weight
        return updated(checks, dispersion=none_if_nan(dispersion.ratio))
    checks = _with_dispersion(checks, dispersion)
    if outcome.is_binary:
        return checks
    if population is None:
        return _with_zeros(checks, dispersion.zeros, _Zeros(dispersion.zeros_expected, dispersion.zeros_variance))
    in_new_groups = _zeros_in_new_groups(model, population)
    return _with_zeros(checks, dispersion.zeros, in_new_groups) if in_new_groups else checks


def _population_of_groups(maximum: Maximum) -> Mode | None:
    """Return the mode and the curvature of the effects' own distribution, in which the data have no weight."""
    marginal = maximum.model.laplace()
    return None if marginal is None else marginal.reweighted(maximum.limit_point, 0.0, 1.0)


def _with_dispersion(checks: Checks, dispersion: Dispersion) -> Checks:
    checks = updated(checks, dispersion=none_if_nan(dispersion.ratio))
    if dispersion.ratio >= 0:  # it is NaN without degrees of freedom
        checks = updated(checks, dispersion_p=none_if_nan(dispersion.p))
    if dispersion.is_excessive is not None:
        checks = updated(checks, overdispersed=dispersion.is_excessive)
    return checks


def _with_zeros(checks: Checks, observed: float, zeros: _Zeros) -> Checks:
    """Return the checks with a one-sided test for too many zeros, by the normal with a continuity correction.

    It is conservative: the fit has already adapted to the zeros, which leaves them less room to differ.
    """
    p = ndtr((zeros.expected - observed + 0.5) / np.sqrt(zeros.variance))
    return updated(
        checks, zeros=none_if_nan(observed), zeros_expected=none_if_nan(zeros.expected), zeros_p=none_if_nan(p)
    )


def _zeros_in_new_groups(model: CompiledModel, population: Mode) -> _Zeros | None:
    """Return the zeros' distribution over draws of the groups' effects, or None unless those are normal."""
    count = int(np.clip(_MOST_CELLS // model.likelihood.length, _FEWEST_DRAWS, _MOST_DRAWS))
    z = random_stream(0, "zeros").standard_normal((len(population.x) - model.size, count))
    points = population.x + np.pad(population.factor.correlate(z).T, ((0, 0), (model.size, 0)))
    # A normal's log density falls from its mode by |z|²/2. Three draws are enough to tell.
    drops = population.value - model.latent_density.totals(points[:3])
    if not np.allclose(drops, (z[:, :3] ** 2).sum(axis=0) / 2):
        return None
    log_chance, counts = model.log_chance_of_zero(), model.units.counts
    chances = (np.exp(log_chance.rows(point)) for point in points)
    expected, variances = np.transpose([np.array([p, p * (1 - p)]) @ counts for p in chances])
    # The fit has matched the mean and the spread of the groups that were drawn, so those two are regressed out.
    matched = np.column_stack([np.ones(count), z.mean(axis=0), (z**2).mean(axis=0) - 1])
    coefficients, residual_squares = np.linalg.lstsq(matched, expected)[:2]
    between_draws = residual_squares.sum() / (count - 3) * (1 + 1 / count)
    return _Zeros(coefficients[0], variances.mean() + between_draws)


def _scores_of_risks(risk: Array, tally: EventCounts) -> Checks:
    def sums_of_block(start: int) -> Array:
        rows = slice(start, start + CHUNK)
        block = EventCounts(tally.events[rows] * 1.0, tally.non_events[rows] * 1.0)
        return np.asarray(block.total * np.array([brier(risk[rows], block), cross_entropy(risk[rows], block), 1.0]))

    squares, entropy, total = sum(in_parallel(sums_of_block, range(0, len(risk), CHUNK)), np.zeros(3))
    return Checks(auc=auc(risk, tally), brier=squares / total, cross_entropy=entropy / total, events=tally.events.sum())
