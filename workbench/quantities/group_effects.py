"""Each group's effect, for the report and for `predict`."""

from typing import Any, cast

import numpy as np

from workbench.common.arrays import Array
from workbench.common.confidence import equal_tails
from workbench.fitting.fit import Fit
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.marginal.laplace import Marginal
from workbench.likelihood.term import Term
from workbench.options import Options
from workbench.results.records.run_results import GroupEffect
from workbench.results.records.saved_fits import SavedGrouping


def group_effects(fit: Fit, options: Options) -> dict[str, dict[str, GroupEffect]]:
    maximum, draws = fit.mle.maximum, fit.posterior.draws if fit.posterior else None
    points: list[Array | None] = [None] * 3
    if maximum:
        marginal = Marginal(fit.model)
        mode = marginal.mode(maximum.limit_point)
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


def saved_groupings(fit: Fit, maximum: Maximum) -> list[SavedGrouping]:
    """For `predict`: each group's effects, how they move with the estimates, and their covariance given those."""
    marginal, effects, found = Marginal(fit.model), iter(fit.model.effects), []
    shifts, mode = (
        marginal.sensitivity(maximum.limit_point, maximum.covariance_factor),
        marginal.mode(maximum.limit_point),
    )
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
