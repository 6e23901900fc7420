"""Many parameters that each rest on a few rows, or on a few latents, as the baselines of a meta-analysis do.

More data bring more of them, so the MLE's bias does not fade (Neyman and Scott).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix, stream
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.model import CompiledModel
from workbench.optimize.curvature import Curvature
from workbench.optimize.tolerances import TINY

_MANY = 10
_FEW_ROWS = 2
_FEW_TRIALS = 6
_FEW_LATENTS = 4
_LEAST_SHARE = 0.2  # of the rows, or of the latents
_LEAST_LOST = 0.05  # of the latents' degrees of freedom, which is about the relative bias of their variance
_MOST_EXACT, _PROBES = 1000, 100  # latents for an exact trace; beyond those, random directions
_MOST_STEPS = 15  # of one unit on the unconstrained scale
_STEP = 1e-3  # standard errors, for differences
_ENTERS = 1e-7  # a slope, as a share of its row's largest


class Axes(NamedTuple):
    """Among PyMC's own coordinates."""

    incidental: Array
    shared: Array


def incidental_axes(maximum: Maximum) -> Axes | None:
    """None where there are no such parameters, or none that they could bias."""
    model = maximum.model
    if model.size <= _MANY or model.kind.is_conditional:
        return None
    return _with_few_rows(model) or _with_few_latents(maximum)


def _entries(model: CompiledModel, density: Density) -> Matrix:
    """For each row, a 1 at each of PyMC's own coordinates that enters it."""
    x = model.start + 0.1 * np.cos(np.arange(len(model.start)))
    slopes = sparse.vstack([term.sparse_jacobian(x) for term in density.terms], format="csr")
    of_parameters = slopes[:, : model.size] @ sparse.csr_array(np.linalg.inv(model.basis))
    slopes = abs(sparse.hstack([of_parameters, slopes[:, model.size :]], format="csr"))
    return (slopes / (slopes.max(axis=1).toarray()[:, None] + TINY) > _ENTERS).astype(float).tocsr()


def _with_few_rows(model: CompiledModel) -> Axes | None:
    """A binomial row of many trials is as good as many rows, unless its spread is fitted too."""
    likelihood = model.likelihood
    if likelihood.length * _LEAST_SHARE > _FEW_ROWS * model.size:
        return None
    enters = _entries(model, likelihood)[:, : model.size]
    trials = [o.trials if o.is_binary and o.trials is not None else np.ones(o.is_mass.size) for o in model.outcomes]
    in_potentials = np.ones(likelihood.length - sum(map(len, trials)))
    observations = np.concatenate([*trials, in_potentials]) * model.units.counts
    rows = model.units.counts @ enters
    is_incidental = (rows > 0) & (rows <= _FEW_ROWS) & (observations @ enters <= _FEW_TRIALS)
    their_rows = enters @ is_incidental > 0
    is_shared = their_rows @ enters >= _MANY
    if is_incidental.sum() < _MANY or their_rows.mean() < _LEAST_SHARE or not is_shared.any():
        return None
    return Axes(np.flatnonzero(is_incidental), np.flatnonzero(is_shared))


def _with_few_latents(maximum: Maximum) -> Axes | None:
    """However many rows a study has, they tell of the spread between studies only through its few effects."""
    model = maximum.model
    count = len(model.start) - model.size
    if count < _MANY or count * _LEAST_SHARE > _FEW_LATENTS * model.size:
        return None
    enters = _entries(model, model.likelihood + model.latent_density)
    meets = (enters[:, : model.size].T @ enters[:, model.size :] > 0).astype(float)  # parameters × latents
    latents_met = meets.sum(axis=1)
    is_incidental = (latents_met > 0) & (latents_met <= _FEW_LATENTS)
    their_latents = is_incidental @ meets > 0
    is_shared = meets @ their_latents >= _MANY
    if is_incidental.sum() < _MANY or their_latents.mean() < _LEAST_SHARE or not is_shared.any():
        return None
    if not _share_lost(maximum, is_incidental) >= _LEAST_LOST:
        return None
    return Axes(np.flatnonzero(is_incidental), np.flatnonzero(is_shared))


def _share_lost(maximum: Maximum, is_incidental: Array) -> float:
    """The share of the latents' degrees of freedom that fitting these parameters takes, and that REML would restore.

    With Q the latents' prior precision, they have tr(I − QV) given the parameters, where V is their covariance. The
    parameters take tr(QMMᵀ) of those, where M is the move of the latents' mode with a standard error of each.
    """
    model, marginal = maximum.model, Marginal(maximum.model)
    if (mode := _mode_short_of_any_edge(maximum, marginal)) is None:
        return np.nan
    axes = np.linalg.inv(model.basis)[:, is_incidental]
    rough_root = axes @ Curvature(axes.T @ maximum.inner_curvature.information @ axes).covariance_factor
    information, moves = marginal.profiled(mode.x, mode.factor, _STEP * rough_root)
    return _trace(model, mode, moves @ Curvature(information).covariance_factor) / _degrees_of_freedom(model, mode)


def _mode_short_of_any_edge(maximum: Maximum, marginal: Marginal) -> Mode | None:
    """The latents' mode at the MLE or, if their spread is at or near zero, where they have some freedom left."""
    model, x = maximum.model, maximum.interior
    target = np.where(model.bounded, maximum.x, x)
    mode = marginal.mode(x)
    for _ in range(_MOST_STEPS):
        if mode is None or np.allclose(x, target):
            break
        if _degrees_of_freedom(model, mode) < _LEAST_SHARE * (len(mode.x) - model.size):
            break
        x = x + np.clip(target - x, -1, 1)
        mode = marginal.mode(x)
    return mode


def _degrees_of_freedom(model: CompiledModel, mode: Mode) -> float:
    """The latents' effective number, given the parameters."""
    count = len(mode.x) - model.size
    if count <= _MOST_EXACT:
        directions = np.eye(count)
    else:  # Hutchinson's estimate of the trace
        directions = stream(0, "degrees of freedom").choice([-1.0, 1.0], (count, _PROBES)) / np.sqrt(_PROBES)
    return count - _trace(model, mode, np.pad(mode.factor.correlate(directions), ((model.size, 0), (0, 0))))


def _trace(model: CompiledModel, mode: Mode, moves: Array) -> float:
    """tr(QMMᵀ) for these columns M, by second differences of the latents' log density."""
    up, down = (model.latent_density.totals(mode.x + side * moves.T) for side in (1, -1))
    return float(np.sum(2 * model.latent_density.evaluate(mode.x, 0).value - up - down))
