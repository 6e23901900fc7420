"""Whether a larger model can reproduce a smaller one, worked out from their likelihoods alone.

At several values of the smaller model's parameters, least squares tries to make the larger model's row
log-likelihoods equal the smaller's, on the observed outcomes and on outcomes drawn from the smaller model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from workbench.common.arrays import Array, stream
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Objective, Point
from workbench.optimize.curvature import Curvature
from workbench.optimize.newton import advance, newton

_TRIALS = 3
_MATCH = 1e-5  # nested pairs leave residuals near 1e-8, and others 1e-2 or more
_FIRST_ROWS = 5000
_EXACT = 1e-17  # half the squared residuals, as a share of the targets' total size
_SLOW = 0.98  # a step that leaves more than this share of the squared residuals
_NEAR = 0.5  # in log-likelihood, from the maximum
_LONGEST_MOVE = 0.7  # of a bounded parameter to a trial point, on its unconstrained scale
_COLLAPSED = 1e-7  # the information at a match, as a share of that well inside
_IN_PLANE = 1e-4  # a distance from it, as a share of that between the matches
_SINGULAR = 1e-10  # an eigenvalue, as a share of the largest
_PROBES = (1e-3, 4e-3, 0.015, 0.06, 0.25)  # ever further from a match, until they are outside any guard
_OPPOSITE = -0.7  # a cosine


@dataclass(frozen=True)
class Nesting:
    on_edge: tuple[int, ...]  # coordinates of the larger model that must go to a limit
    meaningless: tuple[int, ...]  # those that have no effect once it equals the smaller
    singular: bool  # some combination of the rest has none either
    restriction: tuple[Array, Array] | None = None  # where asked for and linear: gradients·(x − this point) = 0


@dataclass(frozen=True, eq=False)
class _Mismatch:
    """Minus half the squared residuals, with Gauss and Newton's stand-in for the Hessian."""

    densities: Sequence["Density | _Totals"]
    targets: list[Array]

    def residuals(self, x: Array) -> list[Array]:
        pairs = zip(self.densities, self.targets, strict=True)
        return [np.where(np.isfinite(target), density.rows(x) - target, 0.0) for density, target in pairs]

    def matches(self, x: Array) -> bool:
        pairs = zip(self.residuals(x), self.targets, strict=True)
        return all((np.abs(r) <= _MATCH * np.sqrt(1 + np.abs(target))).all() for r, target in pairs)

    def evaluate(self, x: Array, order: int) -> Point:
        residuals = self.residuals(x)
        value = -sum(float(r @ r) for r in residuals) / 2
        if order == 0 or not np.isfinite(value):
            return Point(x, value)
        pairs = list(zip(self.densities, residuals, strict=True))
        gradient = -sum(density.with_weights(r).evaluate(x, 1).gradient for density, r in pairs)
        hessian = -sum(_products_of_slopes(density, x) for density, _ in pairs)
        return Point(x, value, np.asarray(gradient), np.asarray(hessian))


@dataclass(frozen=True, eq=False)
class _Totals:
    """Latent variables tie the rows together, so here each whole data set's log-likelihood stands as one row."""

    objectives: list[Objective]
    weights: Array | None = None
    _points: dict[bytes, list[Point]] = field(default_factory=dict)

    def _at(self, x: Array) -> list[Point]:
        if x.tobytes() not in self._points:
            self._points[x.tobytes()] = [objective.evaluate(x, 1) for objective in self.objectives]
        return self._points[x.tobytes()]

    def rows(self, x: Array) -> Array:
        return np.array([point.value for point in self._at(x)])

    def with_weights(self, weights: Array | None) -> "_Totals":
        return replace(self, weights=weights)

    def evaluate(self, x: Array, order: int) -> Point:
        weights = np.ones(len(self.objectives)) if self.weights is None else self.weights
        return Point(x, float(weights @ self.rows(x)), weights @ self.jacobian(x))

    def jacobian(self, x: Array) -> Array:
        return np.array([point.gradient for point in self._at(x)])

    def thinned(self, most: int) -> "_Totals":
        return self


def _products_of_slopes(density: Density | _Totals, x: Array) -> Array:
    if isinstance(density, Density) and density.is_rowwise:
        return density.with_weights(None).score_products(x)
    slopes = density.jacobian(x)
    return np.asarray(slopes.T @ slopes)


def nesting(small: Maximum, large: Maximum, seed: int, with_restriction: bool = False) -> Nesting | None:
    rng, found, matches = stream(seed, "nesting"), [], []
    by_totals = not (small.model.kind.sums_rows and large.model.kind.sums_rows)
    for _ in range(_TRIALS - by_totals if len(small.x) else 1):
        x = _trial_point(small, rng)
        outcomes = _outcome_sets(small.model, x, rng, len(large.x) + 5 if by_totals else None)
        small_densities, large_densities = (
            _on_outcomes(m.model, outcomes, small.model, large.model) for m in (small, large)
        )
        stages = [_FIRST_ROWS] * (
            small.model.likelihood.length > _FIRST_ROWS and _both_rowwise(small.model, large.model)
        )
        starts = _starts(large, outcomes[-1], stages)
        for most in (*stages, np.iinfo(int).max):
            targets = [density.thinned(most).rows(x) for density in small_densities]
            mismatch = _Mismatch([density.thinned(most) for density in large_densities], targets)
            if (
                len(outcomes) == 1
                and not small.model.kind.is_conditional
                and len(np.unique(targets[0])) <= large.rank + 2
            ):
                return None  # so few distinct values could match by chance
            attempts = (_least_squares(mismatch, start, large.model.bounded) for start in starts)
            match = next(filter(mismatch.matches, attempts), None)
            if match is None:
                return None
            starts = [match, *starts]
        found.append(_describe(mismatch, starts[0], large))
        matches.append(starts[0])
    worst = max(found, key=lambda n: (bool(n.meaningless) or n.singular, len(n.on_edge)))
    if not with_restriction or worst != Nesting((), (), False):
        return worst
    slopes = np.vstack([density.jacobian(x) for density in small_densities]) @ small.inner_curvature.covariance_factor
    return replace(worst, restriction=_restriction(mismatch, slopes, matches, large))


def _restriction(
    mismatch: _Mismatch, slopes: Array, matches: list[Array], large: Maximum
) -> tuple[Array, Array] | None:
    """The plane that touches the smaller model at the last match, if the other matches lie in it too."""
    scale, match = large.inner_curvature.scale, matches[-1]
    own = np.vstack([density.jacobian(match) for density in mismatch.densities]) / scale
    if not np.isfinite(own.sum() + slopes.sum()):
        return None
    tangents = np.hstack([np.linalg.lstsq(own, slopes, _SINGULAR)[0], large.null_space * scale[:, None]])
    normals = np.linalg.svd(tangents)[0][:, tangents.shape[1] :].T
    offsets = (np.array(matches) - match) * scale
    is_plane = np.abs(offsets @ normals.T).max(initial=0.0) < _IN_PLANE * (1 + np.abs(offsets).max())
    return (normals * scale, match) if is_plane else None


def _both_rowwise(*models: CompiledModel) -> bool:
    return all(len(model.objective_terms) == 1 for model in models)


def _trial_point(small: Maximum, rng: np.random.Generator) -> Array:
    """Moved by what one observation can tell apart, so that a slope of nearly zero hides no difference of link."""
    centre, root = small.interior, small.inner_curvature.covariance_factor
    move = (
        0.5 * root @ rng.standard_normal(root.shape[1]) * np.sqrt(small.model.likelihood.length / max(len(centre), 1))
    )
    move = np.where(small.model.bounded, np.clip(move, -_LONGEST_MOVE, _LONGEST_MOVE), move)
    floor = small.value - 10 * (small.model.observations or 1) - abs(small.value)
    for _ in range(20):
        if small.objective.evaluate(centre + move, 0).value > floor:
            break
        move /= 2
    return np.asarray(centre + move)


def _outcome_sets(model: CompiledModel, x: Array, rng: np.random.Generator, copies: int | None) -> list[list[Array]]:
    observed = [outcome.values for outcome in model.outcomes]
    if not observed:
        return [observed]
    copies = copies or int(np.clip(300 // model.likelihood.length, 1, 30 if model.likelihood.is_rowwise else 3))
    try:
        return [observed, *(model.simulate(x, rng) for _ in range(copies))]
    except (NotImplementedError, ValueError):  # a custom distribution may have no way to draw
        return [observed]


def _on_outcomes(
    model: CompiledModel, outcomes: list[list[Array]], *pair: CompiledModel
) -> Sequence[Density | _Totals]:
    if not all(other.kind.sums_rows for other in pair):
        # Laplace's method serves both, so that where they are one model they have one value, whatever its error.
        changed = map(model.with_outcomes, outcomes)
        return [_Totals([other.laplace() or other.objective() for other in changed])]
    likelihood = model.likelihood.with_weights(None)
    if not _both_rowwise(*pair) or likelihood.length > 300:
        return [likelihood.with_outcomes(values) for values in outcomes[:4]]
    stacked = likelihood.row_terms[0].take(np.tile(np.arange(likelihood.length), len(outcomes)))
    return [Density((stacked.with_outcome(np.concatenate([values[0] for values in outcomes])),))]


def _starts(large: Maximum, drawn: list[Array], stages: list[int]) -> list[Array]:
    """Best is the larger model's fit to data from the smaller, short of any edge."""
    model = large.model.with_outcomes(drawn)
    model = replace(model, likelihood=model.likelihood.thinned(*stages)) if stages else model
    start = model.start[: model.size]
    path = newton(model.objective(), large.interior, model.bounded, patient=False).path
    near = next((point.x for point in path if point.value > path[-1].value - _NEAR), start)
    return [near, large.interior, start]


def _least_squares(mismatch: _Mismatch, start: Array, bounded: Array) -> Array:
    point, slow = mismatch.evaluate(start, 2), 0
    enough = _EXACT * sum(np.abs(target[np.isfinite(target)]).sum() for target in mismatch.targets)
    for _ in range(100):
        if not point.finite or point.value > -enough or slow == 3:
            break
        size = -point.value  # relative to which all is judged, as the residuals shrink
        curvature, relative = Curvature(-point.hessian / size), point._replace(gradient=point.gradient / size)
        better = advance(mismatch, relative, curvature, curvature.step(relative.gradient), bounded, 1.0)
        if better is None:
            break
        point, slow = better, slow + 1 if better.value < _SLOW * point.value else 0
    return point.x


def _describe(mismatch: _Mismatch, match: Array, large: Maximum) -> Nesting:
    interior = large.interior
    information, reference = (-mismatch.evaluate(x, 2).hessian for x in (match, interior))
    collapsed = information.diagonal() < _COLLAPSED * reference.diagonal()
    # What one observation can tell apart, along each axis.
    units = np.sqrt(large.model.likelihood.length) / Curvature(reference).scale
    on_edge, meaningless = list[int](), list[int]()
    for axis in np.flatnonzero(collapsed):
        if _passes_through(mismatch, match, units * (np.arange(len(match)) == axis)):
            continue
        moved = match.copy()
        moved[axis] = interior[axis] + 0.1 * units[axis]
        (meaningless if mismatch.matches(moved) else on_edge).append(int(axis))
    rest = np.ix_(~collapsed, ~collapsed)
    here, anyway = (Curvature(matrix[rest], _SINGULAR) for matrix in (information, reference))
    excess = here.is_flat.sum() - anyway.is_flat.sum()
    for direction in here.directions.T[here.is_flat] if excess > 0 else ():
        move = np.zeros(len(match))
        move[~collapsed] = direction / np.abs(direction / units[~collapsed]).max()
        excess -= _passes_through(mismatch, match, move)
    return Nesting(tuple(on_edge), tuple(meaningless), bool(excess > 0))


def _passes_through(mismatch: _Mismatch, match: Array, move: Array) -> bool:
    """Whether the larger model departs from the smaller in opposite ways on the two sides of the match.

    The match is then an interior point, though it has no slope, as under the guard of switch(isclose(xi, 0), ...).
    At an edge one side still matches, and at a fold, such as a spread written as s², both sides depart alike.
    """
    here = np.concatenate(mismatch.residuals(match))
    for length in _PROBES:
        sides = match + length * move, match - length * move
        if not any(map(mismatch.matches, sides)):
            up, down = (np.concatenate(mismatch.residuals(side)) - here for side in sides)
            return bool(up @ down < _OPPOSITE * np.linalg.norm(up) * np.linalg.norm(down))
    return False
