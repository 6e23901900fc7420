"""Incidental parameters: many that each rest on a few rows, or on a few latents, as a meta-analysis's baselines do.

More data bring more of them, so the bias that they cause in the shared parameters does not fade. See Neyman and Scott
(1948), "Consistent estimates based on partially consistent observations".

They are found from which parameters enter which rows. That is read in PyMC's own coordinates, because the coordinates
of the search mix the parameters.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from workbench.common.arrays import Array, Matrix, random_stream
from workbench.inference.mle.maximum import Maximum
from workbench.likelihood.density import Density
from workbench.likelihood.marginal.laplace import Marginal, Mode
from workbench.likelihood.model import CompiledModel, Outcome
from workbench.optimize.convergence import TINY
from workbench.optimize.curvature import Curvature

_MANY = 10  # the fewest incidental parameters that matter, and the fewest of their rows that a shared one enters
_FEW_ROWS = 2  # the most that an incidental parameter enters
_FEW_TRIALS = 6  # the most in those rows together
_FEW_LATENTS = 4  # or else the most latents with which it shares a row
_LEAST_SHARE = 0.2  # of the rows, or of the latents, that incidental parameters must touch
_LEAST_LOST = 0.05  # of the latents' degrees of freedom, which is about the relative bias of their variance
_LEAST_FREEDOM = 0.2  # the latents' degrees of freedom, as a share of their number, at which that is measured
_MOST_EXACT = 1000  # latents for an exact trace
_PROBES = 100  # random directions, for a trace over more
_MOST_STEPS = 15  # toward a spread near zero, each of one unit on its unconstrained scale
_DIFFERENCE_STEP = 1e-3  # standard errors
_ENTERS = 1e-7  # a slope that is more than rounding, as a share of its row's largest


class Axes(NamedTuple):
    """Positions among PyMC's own coordinates."""

    incidental: Array
    shared: Array  # the parameters that they may bias


def incidental_axes(maximum: Maximum) -> Axes | None:
    """Return the incidental parameters and the shared ones, or None unless there are some of each."""
    model = maximum.model
    if model.size <= _MANY or model.kind.is_conditional:
        return None
    return _with_few_rows(model) or _with_few_latents(maximum)


def _with_few_rows(model: CompiledModel) -> Axes | None:
    """Return the parameters that each rest on a few rows, if there are many."""
    likelihood = model.likelihood
    if likelihood.length * _LEAST_SHARE > _FEW_ROWS * model.size:  # too few parameters to touch that share
        return None
    enters = _incidence(model, likelihood)[:, : model.size]
    trials = [_independent_trials(outcome) for outcome in model.outcomes]
    potential_rows = np.ones(likelihood.length - sum(map(len, trials)))
    counts = model.units.counts
    rows_entered = counts @ enters
    trials_entered = (np.concatenate([*trials, potential_rows]) * counts) @ enters
    is_incidental = (rows_entered > 0) & (rows_entered <= _FEW_ROWS) & (trials_entered <= _FEW_TRIALS)
    is_touched = enters @ is_incidental > 0
    is_shared = is_touched @ enters >= _MANY
    return _if_widespread(is_incidental, is_touched, is_shared)


def _independent_trials(outcome: Outcome) -> Array:
    """Return each row's worth. A binomial row of many trials is as good as many rows, unless its spread is fitted."""
    if outcome.is_binary and outcome.trials is not None:
        return outcome.trials
    return np.ones(outcome.is_mass.size)


def _with_few_latents(maximum: Maximum) -> Axes | None:
    """Return the parameters that each rest on a few latents, if there are many and they bias the latents' spread.

    However many rows a study has, they tell of the spread between studies only through its few effects.
    """
    model = maximum.model
    latent_count = len(model.start) - model.size
    if latent_count < _MANY or latent_count * _LEAST_SHARE > _FEW_LATENTS * model.size:
        return None
    enters = _incidence(model, model.likelihood + model.latent_density)
    shares_a_row = (enters[:, : model.size].T @ enters[:, model.size :] > 0).astype(float)  # parameters × latents
    latents_met = shares_a_row.sum(axis=1)
    is_incidental = (latents_met > 0) & (latents_met <= _FEW_LATENTS)
    is_touched = is_incidental @ shares_a_row > 0
    is_shared = shares_a_row @ is_touched >= _MANY
    axes = _if_widespread(is_incidental, is_touched, is_shared)
    if axes is None or not _share_of_df_lost(maximum, is_incidental) >= _LEAST_LOST:
        return None
    return axes


def _if_widespread(is_incidental: Array, is_touched: Array, is_shared: Array) -> Axes | None:
    """Return the axes if there are enough to matter. `is_touched` marks the rows or the latents that they rest on."""
    if is_incidental.sum() < _MANY or is_touched.mean() < _LEAST_SHARE or not is_shared.any():
        return None
    return Axes(np.flatnonzero(is_incidental), np.flatnonzero(is_shared))


def _incidence(model: CompiledModel, density: Density) -> Matrix:
    """Return a sparse matrix with, for each row of the density, a 1 at each of PyMC's coordinates that enters it."""
    x = model.start + 0.1 * np.cos(np.arange(len(model.start)))  # arbitrary, so that no slope is zero by symmetry
    slopes = sparse.vstack([term.sparse_jacobian(x) for term in density.terms], format="csr")
    by_parameters = slopes[:, : model.size] @ sparse.csr_array(np.linalg.inv(model.basis))
    sizes = abs(sparse.hstack([by_parameters, slopes[:, model.size :]], format="csr"))
    largest_in_row = sizes.max(axis=1).toarray()[:, None]
    return (sizes / (largest_in_row + TINY) > _ENTERS).astype(float).tocsr()


def _share_of_df_lost(maximum: Maximum, is_incidental: Array) -> float:
    """Return the share of the latents' degrees of freedom that fitting these parameters takes, and REML would restore.

    With Q the latents' prior precision, they have tr(I − QV) given the parameters, where V is their covariance. The
    parameters take tr(QMMᵀ) of those, where M is the move of the latents' mode with a standard error of each.
    """
    model = maximum.model
    marginal = Marginal(model)
    mode = _mode_short_of_boundary(maximum, marginal)
    if mode is None:
        return np.nan
    axes = np.linalg.inv(model.basis)[:, is_incidental]
    rough_factor = axes @ Curvature(axes.T @ maximum.inner_curvature.information @ axes).covariance_factor
    information, moves = marginal.profiled(mode.x, mode.factor, _DIFFERENCE_STEP * rough_factor)
    lost = _trace_with_precision(model, mode, moves @ Curvature(information).covariance_factor)
    return lost / _degrees_of_freedom(model, mode)


def _mode_short_of_boundary(maximum: Maximum, marginal: Marginal) -> Mode | None:
    """Return the latents' mode at the MLE or, if their spread is at or near zero, where they have some freedom left."""
    model, x = maximum.model, maximum.interior
    target = np.where(model.bounded, maximum.x, x)
    mode = marginal.mode(x)
    for _ in range(_MOST_STEPS):
        if mode is None or np.allclose(x, target):
            break
        if _degrees_of_freedom(model, mode) < _LEAST_FREEDOM * (len(mode.x) - model.size):
            break
        x = x + np.clip(target - x, -1, 1)
        mode = marginal.mode(x)
    return mode


def _degrees_of_freedom(model: CompiledModel, mode: Mode) -> float:
    """Return tr(I − QV), the latents' effective number given the parameters."""
    count = len(mode.x) - model.size
    if count <= _MOST_EXACT:
        directions = np.eye(count)
    else:  # Hutchinson's estimate of the trace
        directions = random_stream(0, "degrees of freedom").choice([-1.0, 1.0], (count, _PROBES)) / np.sqrt(_PROBES)
    moves = np.pad(mode.factor.correlate(directions), ((model.size, 0), (0, 0)))
    return count - _trace_with_precision(model, mode, moves)


def _trace_with_precision(model: CompiledModel, mode: Mode, moves: Array) -> float:
    """Return tr(QMMᵀ) for these columns M, by second differences of the latents' log density."""
    forward, backward = (model.latent_density.totals(mode.x + side * moves.T) for side in (1, -1))
    return float(np.sum(2 * model.latent_density.evaluate(mode.x, 0).value - forward - backward))
