"""What is said of a model's latent variables: how good Laplace's approximation is, and each group's effect."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from workbench.arrays import Array
from workbench.density.term import Term
from workbench.fitting.fitted import Fitted
from workbench.inference.estimates import State
from workbench.inference.maximum import Maximum
from workbench.latent.laplace import Marginal
from workbench.latent.quadrature import integral
from workbench.levels import equal_tails
from workbench.options import Options
from workbench.results.fits import SavedGrouping
from workbench.results.records import GroupEffect, LaplaceCheck

_SETTLED = 0.01  # standard errors


def laplace_check(fit: Fitted, maximum: Maximum, seed: int) -> LaplaceCheck:
    """Newton's steps on the better integral, with Laplace's Hessian, lead to that integral's own maximum."""
    marginal, x = Marginal(replace(fit.model, likelihood=maximum.remaining)), maximum.x
    unknown = np.nan if fit.model.unnormalised_likelihood else 0.0  # the constant of the log-likelihood
    first = found = integral(marginal, x, seed)
    for _ in range(25):
        if found is None or not found.is_sound:
            break
        step = found.gradient @ maximum.root
        x = x + maximum.root @ step / max(1.0, float(np.linalg.norm(step)) / 10)
        if np.linalg.norm(step) < _SETTLED:
            regular = [e for e in fit.mle.estimates if e.state is State.REGULAR and e.se]
            corrected = {e.label: e.variable.values.rows(x)[e.index] for e in regular}
            shift = max((abs(corrected[e.label] - e.value) / e.se for e in regular), default=0.0)
            return LaplaceCheck(
                method=found.method, loglik=found.value + unknown, largest_shift=shift, estimates=corrected
            )
        found = integral(marginal, x, seed)
    if first and first.is_sound:
        return LaplaceCheck(
            method=first.method,
            loglik=first.value + unknown,
            message="The better integral's own maximum was not found.",
        )
    return LaplaceCheck(
        message="So many latent variables are tied together that importance sampling could not check it."
    )


def group_effects(fit: Fitted, options: Options) -> dict[str, dict[str, GroupEffect]]:
    maximum, draws = fit.mle.maximum, fit.posterior.draws if fit.posterior else None
    points: list[Array | None] = [None] * 3
    if maximum:
        marginal = Marginal(fit.model)
        mode = marginal.mode(maximum.x)
        # With a spread of zero no latent moves anything, so the unpooled fit takes a spread inside its range.
        points = [
            mode.x if mode else None,
            *(marginal.reweighted_mode(maximum.interior, 1.0, faint) for faint in (1e-6, 1e-9)),
        ]
    found = {}
    for variable in fit.model.effects:
        pooled, loose, looser = (
            np.full(len(variable.labels), np.nan) if x is None else variable.values.rows(x) for x in points
        )
        # A group whose outcomes are all alike has no finite effect of its own: it runs on as the pooling fades.
        runs_on = np.abs(looser - loose) > 0.02 * (np.abs(loose - pooled) + np.abs(loose))
        columns: dict[str, Any] = {
            "unpooled": np.where(runs_on, np.sign(looser - loose) * np.inf, looser),
            "mode": pooled,
        }
        if draws:
            values = variable.values.rows(draws.points)
            ends = np.quantile(values, equal_tails(options.level), axis=0)
            columns |= {"mean": values.mean(axis=0), "interval": list(map(tuple, ends.T))}
        found[variable.name] = {
            label: GroupEffect(**{k: v[i] for k, v in columns.items()}) for i, label in enumerate(variable.labels)
        }
    return found


def saved_groupings(fit: Fitted, maximum: Maximum) -> list[SavedGrouping]:
    """For `predict`: each group's effects, how they move with the estimates, and their covariance given those."""
    marginal, effects, found = Marginal(fit.model), iter(fit.model.effects), []
    shifts, mode = marginal.sensitivity(maximum.x, maximum.root), marginal.mode(maximum.x)
    assert fit.regression and mode
    covariance = marginal.structure.pattern.matrix(mode.factor.inverse)
    for grouping in fit.regression.groupings:
        variables = [next(effects) for _ in grouping.labels]
        slopes = [cast(Term, variable.values).sparse_jacobian(mode.x) for variable in variables]
        latent = [slope[:, marginal.size :] for slope in slopes]
        found.append(
            SavedGrouping(
                variables=[variable.name for variable in variables],
                modes=[variable.values.rows(mode.x).tolist() for variable in variables],
                roots=[(slope @ shifts).tolist() for slope in slopes],
                covariances=[[((a @ covariance) * b).sum(axis=1).tolist() for b in latent] for a in latent],
            )
        )
    return found
