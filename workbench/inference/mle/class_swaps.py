"""This module finds whether the classes of a discrete latent variable can swap, and chooses among the labellings.

If the likelihood treats two classes alike, exchanging them in every unit's probabilities and refitting gives a mirror
image of the maximum, which is just as high. That refit is the M step of the EM algorithm: it maximises the joint log
density, averaged over the exchanged probabilities. See Redner and Walker (1984) on label switching.

The likelihood cannot choose among mirror images, so the one with the highest prior density is reported. That makes a
test's sensitivity 0.9 and not 0.1, where the prior says that the test is better than chance.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.discrete.conditional import ExchangedClasses
from workbench.likelihood.model import CompiledModel, Variable
from workbench.likelihood.summation import summed_term
from workbench.size_limits import MAX_CLASSES

_SAME_HEIGHT = 1e-3  # in log-likelihood
_HIGHER_PRIOR = 1e-3  # in log density
_NEAR_MAXIMUM = 0.5  # the fall in log-likelihood after the M step, beyond which there is no mirror image
_APART = 0.25  # the squared distance of a mirror image from the maximum, in standard errors


def with_likeliest_labelling(maximum: Maximum) -> Maximum:
    """Return the maximum, or its mirror image if the prior favours that, with the variables whose classes can swap."""
    model = maximum.model
    if model.discrete is None or not maximum.converged:
        return maximum

    swappable: dict[str, None] = {}  # an ordered set
    mirror_images: list[Array] = []
    is_improved = True
    while is_improved:
        is_improved = False
        for variables, lower in _exchanges(model):
            mirrored = _mirror_image(maximum, variables, lower)
            if mirrored is None:
                continue
            swappable |= dict.fromkeys(variable.name for variable in variables)
            if _log_prior(mirrored) > _log_prior(maximum) + _HIGHER_PRIOR:
                maximum, mirrored, is_improved = mirrored, maximum, True
            mirror_images.append(mirrored.optimum.inside)
    return replace(maximum, swappable=tuple(swappable), mirror_images=tuple(mirror_images))


def _log_prior(maximum: Maximum) -> float:
    """Return it with the transforms' Jacobian, so that it stays finite at the end of a range."""
    return (maximum.model.prior + maximum.model.log_jacobian).evaluate(maximum.x, 0).value


def _exchanges(model: CompiledModel) -> Iterator[tuple[list[Variable], int]]:
    """Yield each variable, and then all together, with each class that it may exchange with the next, from 0."""
    discrete = model.discrete
    assert discrete is not None
    class_counts = {}
    for variable in model.latents:
        if variable.coordinates.start >= discrete.first:
            its_own = np.array(variable.coordinates) - discrete.first
            counts = np.unique(discrete.high[its_own] - discrete.low[its_own] + 1)
            if len(counts) == 1 and counts[0] <= MAX_CLASSES:
                class_counts[variable] = int(counts[0])

    candidates = [[variable] for variable in class_counts]
    if len(class_counts) > 1:
        candidates.append(list(class_counts))
    for variables in candidates:
        for lower in range(min(class_counts[variable] for variable in variables) - 1):
            yield variables, lower


def _mirror_image(maximum: Maximum, variables: list[Variable], lower: int) -> Maximum | None:
    """Return the maximum that exchanging those classes leads to, if it is another one of the same height."""
    model, objective = maximum.model, maximum.objective
    term = summed_term(model)
    x = maximum.with_latents(maximum.optimum.inside)[: term.discrete.first]
    latents = np.concatenate([variable.coordinates for variable in variables]) - term.discrete.first
    exchanged = ExchangedClasses(term, maximum.with_latents(maximum.x)[: len(x)], latents, lower)

    def loss(parameters: Array) -> tuple[float, Array]:
        point = exchanged.evaluate(np.append(parameters, x[model.size :]))
        return -point.value, -point.gradient[: model.size]

    if not np.isfinite(loss(x[: model.size])[0]):  # one of the two classes is impossible for some unit
        return None
    refitted = minimize(loss, x[: model.size], jac=True, method="L-BFGS-B").x
    is_near = model.kind.has_random_effects or objective.evaluate(refitted, 0).value > maximum.value - _NEAR_MAXIMUM
    if not is_near:
        return None
    optimum = climb(objective, refitted, model.bounded)
    gap = optimum.inside - maximum.optimum.inside
    is_apart = gap @ maximum.inner_curvature.information @ gap > _APART
    if not optimum.converged or abs(optimum.value - maximum.value) > _SAME_HEIGHT or not is_apart:
        return None
    return replace(maximum, optimum=optimum, search_path=[])
