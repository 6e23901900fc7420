"""Many parameters that each rest on a few rows, or on a few latents, as the baselines of a meta-analysis do.

More data bring more of them, so the MLE's bias does not fade (Neyman and Scott).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from workbench.arrays import Array, Matrix, stream
from workbench.density.density import Density
from workbench.density.model import CompiledModel
from workbench.inference.curvature import Curvature
from workbench.inference.maximum import Maximum
from workbench.inference.tolerances import TINY
from workbench.latent.laplace import Marginal

_MANY = 10
_FEW_ROWS = 2
_FEW_TRIALS = 6
_FEW_LATENTS = 4
_LEAST_SHARE = 0.2  # of the rows, or of the latents
_LEAST_LOST = 0.05  # of the latents' degrees of freedom, which is about the relative bias of their variance
_MOST_EXACT, _PROBES = 1000, 100  # latents for an exact trace; beyond those, random directions
_ENTERS = 1e-7  # a slope, as a share of its row's largest


class Axes(NamedTuple):
    """Among PyMC's own coordinates."""

    incidental: Array
    shared: Array


def incidental_axes(maximum: Maximum) -> Axes | None:
    """None where there are no such parameters, or none that they could bias."""
    model = maximum.model
    if model.size <= _MANY or model.likelihood.partial:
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
    observations = np.concatenate([*trials, in_potentials]) * likelihood.frequencies
    rows = likelihood.frequencies @ enters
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
    model, x, marginal = maximum.model, maximum.interior, Marginal(maximum.model)
    if (mode := marginal.mode(x)) is None:
        return np.nan

    def trace(moves: Array) -> float:
        """Of the columns' products with Q, by second differences."""
        up, down = (model.latent_density.totals(mode.x + side * moves.T) for side in (1, -1))
        return float(np.sum(2 * model.latent_density.evaluate(mode.x, 0).value - up - down))

    axes = np.linalg.inv(model.basis)[:, is_incidental]
    root = axes @ Curvature(axes.T @ maximum.inner_curvature.information @ axes).root
    lost = trace(marginal.sensitivity(x, root))
    count = len(mode.x) - model.size
    signs = stream(0, "degrees of freedom").choice([-1.0, 1.0], (count, _PROBES)) / np.sqrt(_PROBES)
    scatter = mode.factor.correlate(np.eye(count) if count <= _MOST_EXACT else signs)
    return lost / (count - trace(np.pad(scatter, ((model.size, 0), (0, 0)))))
