"""This module makes the posterior of an angle fit to be sampled and summarised.

On PyMC's unconstrained scale an angle's posterior repeats with every turn, and so has no mean and no finite total. It
is multiplied by a smooth window about its mode c,

    w(x) = σ(s·(x − c + π)) − σ(s·(x − c − π)),

where σ is the logistic function. Copies of w a turn apart add up to exactly one, so no angle's probability changes.
"""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import Array
from workbench.inference.irregular.boundary import climb
from workbench.likelihood.density import Density
from workbench.likelihood.model import CompiledModel, Transform, Variable
from workbench.likelihood.rowwise.expression import apply, predictor
from workbench.likelihood.rowwise.linear_predictor import Block, Design
from workbench.likelihood.rowwise.row_term import RowTerm
from workbench.optimize.objectives import Sum

_STEEPNESS = 4.0  # s, of the window's sides
_SPLIT_SD_RATIO = 0.7  # draws are split by ±π if carrying them across it cuts their SD to this share


def within_one_turn(model: CompiledModel, hint: Array | None) -> tuple[CompiledModel, Array]:
    """Return the model with each angle kept to the turn about the posterior's mode, and the parameters at that mode.

    The search for the mode begins at `hint`, or else at the model's start.
    """
    objective = Sum(model.objective(), model.prior + model.log_jacobian)
    start = model.start[: model.size] if hint is None else hint
    mode = climb(objective, start, model.bounded).inside
    centre = model.kind.with_latents(model, objective.first, mode)
    log_jacobian = model.log_jacobian + _log_window(model.parameters, centre)
    latent_density = model.latent_density + _log_window(model.latents, centre)
    return replace(model, log_jacobian=log_jacobian, latent_density=latent_density), mode


def _log_window(variables: tuple[Variable, ...], centre: Array) -> Density:
    """Return log w, with a row for each angle among these variables."""
    angles = [variable for variable in variables if variable.transform is Transform.CIRCULAR]
    axes = np.array([axis for variable in angles for axis in variable.coordinates], int)
    if not axes.size:
        return Density(())
    offset = predictor(0)  # x − c
    below = apply("softplus", (-offset - np.pi) * _STEEPNESS)
    above = apply("softplus", (offset - np.pi) * _STEEPNESS)
    log_weight = -below - above + np.log1p(-np.exp(-2 * np.pi * _STEEPNESS))
    design = Design((Block(axes, np.eye(len(axes))),), -centre[axes], len(axes))
    return Density((RowTerm(log_weight, (design,), (np.empty(0),), len(axes)),))


def unwrapped(draws: Array, modes: Array, estimates: Array) -> tuple[Array, Array]:
    """Return the draws and the modes, carried across ±π for each angle whose draws bunch there.

    The mean of such draws would otherwise fall opposite them.

    Parameters
    ----------
    draws
        By draw and angle.
    modes
        Each angle's posterior mode.
    estimates
        Each angle's maximum-likelihood estimate, whose side of ±π is kept. For NaN, the draws' circular mean is used.
    """
    circular_means = np.angle(np.exp(1j * draws).mean(axis=0))
    centres = np.where(np.isnan(estimates), circular_means, estimates)

    def about_centres(angles: Array) -> Array:
        return np.asarray(centres + (angles - centres + np.pi) % (2 * np.pi) - np.pi)

    carried = about_centres(draws)
    is_split = carried.std(axis=0) < _SPLIT_SD_RATIO * draws.std(axis=0)
    return np.where(is_split, carried, draws), np.where(is_split, about_centres(modes), modes)
