"""Whether the sandwich leads in place of the model's own standard errors."""

import numpy as np
from scipy.special import chdtrc

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.inference.dispersion import dispersion_of
from workbench.inference.estimates import PointEstimate, State
from workbench.inference.maximum import Maximum
from workbench.inference.sandwich import cluster_of_units, footing
from workbench.inference.uncertainty import Uncertainty
from workbench.results.records import SandwichLead

MUCH_LARGER = 1.3  # a ratio of standard errors, at which a test at 5% rejects 13% of true nulls
_FALSE_ALARMS = 0.01  # among all of a model's parameters
FEW_UNITS = 10
_MOST_CHECKED = 100
_NO_PART = 1e-8  # in the mean, against the parameter that has most


def sandwich_lead(
    maximum: Maximum, robust: Uncertainty, estimates: list[PointEstimate], is_asked: bool
) -> SandwichLead | None:
    """Unasked, it leads where a parameter of the mean has a far larger sandwich SE, and not by chance."""
    estimates = [e for e in estimates if e.state is State.REGULAR and e.se > 0]
    gradients = np.reshape([e.gradient for e in estimates], (len(estimates), len(maximum.x)))
    ratios = np.nan_to_num(robust.errors(gradients) / [e.se for e in estimates])
    if not is_asked and ratios.max(initial=0.0) < MUCH_LARGER:
        return None
    (judged,) = np.nonzero(_is_in_mean(maximum, gradients) & (ratios > 0))
    judged = judged[np.argsort(-ratios[judged], kind="stable")][:_MOST_CHECKED]
    if not is_asked and ratios[judged].max(initial=0.0) < MUCH_LARGER:
        return None
    units, df = footing(maximum, gradients[judged]) if judged.size else np.empty((2, 0))
    is_shown = (ratios[judged] >= MUCH_LARGER) & (chdtrc(df, df * ratios[judged] ** 2) * len(judged) < _FALSE_ALARMS)
    if not (is_asked or is_shown.any() or ((dispersion := dispersion_of(maximum)) and dispersion.is_excessive)):
        return None
    thin = {estimates[i].label: float(count) for i, count in zip(judged, units, strict=True) if count < FEW_UNITS}
    lead = SandwichLead(asked=is_asked, rows=round(maximum.model.likelihood.total_weight))
    return _with_clusters(lead, maximum).adding(
        worst=estimates[judged[0]].label if judged.size else None, thin=thin or None
    )


def count_of_units(model: CompiledModel) -> int:
    return int(model.criterion.units(model).max(initial=-1)) + 1


def _is_in_mean(maximum: Maximum, gradients: Array) -> Array:
    """Heavy tails raise a spread's own sandwich SE, and leave the coefficients' as they are."""
    model = maximum.model
    means = [outcome.mean for outcome in model.outcomes if outcome.mean]
    if len(means) < len(model.likelihood.terms):
        return np.ones(len(gradients), bool)
    x = maximum.with_latents(maximum.x)
    slopes = sum(np.abs(mean.evaluate(x, 1, np.cos(np.arange(mean.length))).gradient) for mean in means)
    moves = np.nan_to_num(np.asarray(slopes)[: model.size] * np.linalg.norm(maximum.root, axis=1))
    return np.asarray(gradients[:, moves > _NO_PART * moves.max(initial=0.0)].any(axis=1))


def _with_clusters(lead: SandwichLead, maximum: Maximum) -> SandwichLead:
    model = maximum.model
    if (clusters := cluster_of_units(model)) is None:
        return lead
    sizes = np.bincount(clusters[model.criterion.units(model)], model.likelihood.frequencies)
    name = model.clusters.name if model.clusters else "group"
    return lead.adding(cluster=name, clusters=len(sizes), even_clusters=float(sizes.sum() ** 2 / (sizes @ sizes)))
