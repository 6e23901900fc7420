"""The posterior's modes on the unconstrained scale, which guide both samplers."""

from functools import reduce

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.inference.mle.concavity import has_one_maximum
from workbench.inference.mle.starts import prior_spread, scattered
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.rowwise.calculus import derivative
from workbench.likelihood.rowwise.row_term import RowTerm, partials_to
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.objectives import Sum
from workbench.posterior.samplers.loose_rows import loose_rows

_STARTS = 12
_MANY_ROWS = 5000
_ALIKE = 0.6  # a relative change of curvature
_NEGLIGIBLE = np.log(1e-4)  # a mode's mass, beside that of the largest


def regular_mode(objective: Objective, start: Array, bounded: Array) -> Point | None:
    optimum = climb(objective, start, bounded)
    return (
        optimum.point
        if optimum.converged and not optimum.boundaries and not Curvature.at(optimum.point).is_flat.any()
        else None
    )


def posterior_modes(model: CompiledModel, hint: Array | None, rng: np.random.Generator) -> list[Point]:
    """Those that hold any real share of the mass, the largest first. With latents, of the marginal posterior."""
    objective = Sum(model.objective(), model.prior + model.log_jacobian)
    start = model.start[: model.size]
    first = regular_mode(objective, start if hint is None else hint, model.bounded)
    found = [first] if first else []
    if not first or not (model.kind.is_costly or _has_one_mode(model)):
        spread, rough = prior_spread(model), _on_a_subsample(model, first) if first else None
        starts = [start, *(scattered(rough or objective, start, spread * (1 + i % 2), rng) for i in range(_STARTS))]
        if first and rough:
            starts = _leading_elsewhere(rough, first.x, starts, model.bounded)
        starts += [-first.x * ~model.bounded + first.x * model.bounded] if first else []
        found += filter(
            None, (regular_mode(objective, x, model.bounded) for x in starts[: 2 if model.kind.is_costly else None])
        )
    masses = [mode.value + np.linalg.slogdet(Curvature.at(mode).covariance_factor)[1] for mode in found]
    distinct: list[Point] = []
    for i in np.argsort(-np.round(masses, 4), kind="stable"):
        if _is_apart(found[i], distinct) and masses[i] > max(masses) + _NEGLIGIBLE:
            distinct.append(found[i])
    return distinct


def _is_apart(mode: Point, others: list[Point]) -> bool:
    return all((gap := mode.x - other.x) @ -other.hessian @ gap > 0.01 for other in others)


def _has_one_mode(model: CompiledModel) -> bool:
    """A GLM's likelihood is concave, and so is a normal prior. With many rows, no prior makes room for a second."""
    terms = model.prior.row_terms
    is_normal = bool(terms) and not model.bounded.any() and all(map(_is_quadratic, terms))
    return (is_normal or model.likelihood.length > _MANY_ROWS) and has_one_maximum(model)


def _is_quadratic(term: RowTerm) -> bool:
    pairs = (partial for partial in partials_to(term.expr, 2) if len(partial) == 2)
    return not any(reduce(derivative, pair, term.expr).predictors for pair in pairs)


def _on_a_subsample(model: CompiledModel, mode: Point) -> Objective | None:
    """The loose rows, and some of the rest weighted up. None unless that is curved much as the whole is."""
    whole, curvature = model.likelihood, Curvature.at(mode)
    count = max(_MANY_ROWS, 100 * model.size, whole.length // 60)
    if whole.length < 2 * count or not model.objective_terms:
        return None
    shares = np.where(loose_rows(whole, mode.x, curvature.covariance_factor), 1.0, count / whole.length)
    rows = np.flatnonzero(np.random.default_rng(0).random(whole.length) < shares)
    rough = whole.take(rows).with_weights(whole.frequencies[rows] / shares[rows]) + model.prior + model.log_jacobian
    there = rough.evaluate(mode.x, 2)
    return rough if there.finite and curvature.change_to(Curvature.at(there)) < _ALIKE else None


def _leading_elsewhere(rough: Objective, known: Array, starts: list[Array], bounded: Array) -> list[Array]:
    """The subsample's other modes, each once; and the starts from which it finds none."""
    modes, found = list(filter(None, [regular_mode(rough, known, bounded)])), []
    for start in starts:
        if (mode := regular_mode(rough, start, bounded)) is None:
            found.append(start)
        elif _is_apart(mode, modes):
            modes.append(mode)
            found.append(mode.x)
    return found
