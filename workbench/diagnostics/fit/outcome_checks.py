"""Does the fitted model describe the outcomes? Dispersion and zeros for counts; scores for binary outcomes."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from workbench.common.arrays import Array, random_stream
from workbench.common.threads import in_parallel
from workbench.inference.checks.dispersion import Dispersion, dispersion_of
from workbench.inference.descriptive.binary_scores import Tally, auc, brier, cross_entropy, risks
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.row_term import CHUNK
from workbench.results.records.run_results import Checks

_MOST_CELLS = 2_000_000  # rows × draws


def checks_of(maximum: Maximum, has_groups: bool) -> Checks | None:
    """With groups, risks are those of a typical group and zeros those of new ones: a group's own effect flatters it."""
    model = maximum.model
    if len(model.outcomes) != 1 or len(model.likelihood.terms) != 1:
        return None
    (outcome,), fields = model.outcomes, dict[str, Any]()
    if not outcome.is_count or outcome.mean is None or outcome.variance is None:
        return None
    population = Marginal(model).reweighted(maximum.limit_point, 0.0, 1.0) if has_groups else None
    if model.latents and not population:  # they take up some of the spread, so that only an excess means anything
        found = dispersion_of(maximum)
        return Checks(**_spread(found)) if found and found.is_excessive else None
    if outcome.is_binary:
        risk = risks(outcome, outcome.mean.rows(population.x if population else maximum.limit_point))
        tally = Tally.of(outcome, model.likelihood.weights)
        fields = {"auc": auc(risk, tally)} | _mean_scores(risk, tally) | {"events": tally.events.sum()}
    if found := dispersion_of(maximum):
        fields |= _spread(found)
        zeros = _zeros_in_new_groups(model, population) if population else (found.zeros_expected, found.zeros_variance)
        if zeros and not outcome.is_binary:
            # Cautious: the fit has already adapted to the zeros, which leaves them less room to differ.
            p = ndtr((zeros[0] - found.zeros + 0.5) / np.sqrt(zeros[1]))
            fields |= {"zeros": found.zeros, "zeros_expected": zeros[0], "zeros_p": p}
    return Checks(**fields)


def _spread(found: Dispersion) -> dict[str, Any]:
    fields = {"dispersion": found.ratio} | ({"dispersion_p": found.p} if found.ratio >= 0 else {})
    return fields | ({} if found.is_excessive is None else {"overdispersed": found.is_excessive})


def _zeros_in_new_groups(model: CompiledModel, population: Mode) -> tuple[float, float] | None:
    """Their expectation and variance, from draws of the groups' effects. None unless those are normal."""
    likelihood, count = model.likelihood, int(np.clip(_MOST_CELLS // model.likelihood.length, 20, 1000))
    z = random_stream(0, "zeros").standard_normal((len(population.x) - model.size, count))
    points = population.x + np.pad(population.factor.correlate(z).T, ((0, 0), (model.size, 0)))
    drops = population.value - model.latent_density.totals(points[:3])
    if not np.allclose(drops, (z[:, :3] ** 2).sum(axis=0) / 2):
        return None
    zero = likelihood.terms[0].with_outcome(np.zeros(1 if likelihood.row_terms else model.outcomes[0].values.size))
    chances = (np.exp(zero.rows(point)) for point in points)
    expected, variances = np.transpose([np.array([p, p * (1 - p)]) @ likelihood.frequencies for p in chances])
    # The fit has matched the mean and the spread of the groups that were drawn, so those add no chance.
    matched = np.column_stack([np.ones(count), z.mean(axis=0), (z**2).mean(axis=0) - 1])
    line, left = np.linalg.lstsq(matched, expected)[:2]
    return line[0], variances.mean() + left.sum() / (count - 3) * (1 + 1 / count)


def _mean_scores(risk: Array, tally: Tally) -> dict[str, Any]:
    def of_block(start: int) -> Array:
        rows = slice(start, start + CHUNK)
        part = Tally(tally.events[rows] * 1.0, tally.others[rows] * 1.0)
        return np.asarray(part.total * np.array([brier(risk[rows], part), cross_entropy(risk[rows], part), 1.0]))

    squares, entropy, total = sum(in_parallel(of_block, range(0, len(risk), CHUNK)), np.zeros(3))
    return {"brier": squares / total, "cross_entropy": entropy / total}
