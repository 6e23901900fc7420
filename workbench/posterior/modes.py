"""The posterior's modes on the unconstrained scale, which guide both samplers."""

import numpy as np

from workbench.arrays import Array
from workbench.density.model import CompiledModel
from workbench.density.term import Objective, Point
from workbench.inference.concavity import has_one_maximum
from workbench.inference.curvature import Curvature
from workbench.inference.edges import climb
from workbench.inference.objectives import Sum
from workbench.inference.starts import prior_spread, scattered

_STARTS = 12
_NEGLIGIBLE = np.log(1e-4)  # a mode's mass, beside that of the largest


def regular_mode(objective: Objective, start: Array, bounded: Array) -> Point | None:
    optimum = climb(objective, start, bounded)
    return (
        optimum.point
        if optimum.certified and not optimum.edges and not Curvature.at(optimum.point).is_flat.any()
        else None
    )


def posterior_modes(model: CompiledModel, hint: Array | None, rng: np.random.Generator) -> list[Point]:
    """Those that hold any real share of the mass, the largest first. With latents, of the marginal posterior."""
    objective = Sum(model.objective(), model.prior + model.log_jacobian)
    start = model.start[: model.size]
    first = regular_mode(objective, start if hint is None else hint, model.bounded)
    found = [first] if first else []
    # In a large regression, no prior that allows one mode in the data makes room for a second.
    if not first or not (model.latents or (has_one_maximum(model) and model.likelihood.length > 5000)):
        spread = prior_spread(model)
        starts = [start, *(scattered(objective, start, spread * (1 + i % 2), rng) for i in range(_STARTS))]
        starts += [-first.x * ~model.bounded + first.x * model.bounded] if first else []
        found += filter(
            None, (regular_mode(objective, x, model.bounded) for x in starts[: 2 if model.latents else None])
        )
    masses = [mode.value + np.linalg.slogdet(Curvature.at(mode).root)[1] for mode in found]
    distinct: list[Point] = []
    for i in np.argsort(-np.round(masses, 4), kind="stable"):
        apart = all((gap := found[i].x - mode.x) @ -mode.hessian @ gap > 0.01 for mode in distinct)
        if apart and masses[i] > max(masses) + _NEGLIGIBLE:
            distinct.append(found[i])
    return distinct
