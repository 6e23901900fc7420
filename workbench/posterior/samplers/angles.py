"""Angles. On PyMC's unconstrained scale their posterior repeats with every turn, and so has no mean and no total."""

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

_STEEPNESS = 4.0


def within_one_turn(model: CompiledModel, hint: Array | None) -> tuple[CompiledModel, Array]:
    """The same posterior with each angle kept to the turn about its mode, and that mode."""
    objective = Sum(model.objective(), model.prior + model.log_jacobian)
    mode = climb(objective, model.start[: model.size] if hint is None else hint, model.bounded).inside
    centre = model.kind.with_latents(model, objective.first, mode)
    log_jacobian = model.log_jacobian + _window(model.parameters, centre)
    latent_density = model.latent_density + _window(model.latents, centre)
    return replace(model, log_jacobian=log_jacobian, latent_density=latent_density), mode


def _window(variables: tuple[Variable, ...], centre: Array) -> Density:
    """A smooth weight whose copies a turn apart add up to exactly one, so that it changes no angle's probability."""
    axes = np.array([axis for v in variables if v.transform is Transform.CIRCULAR for axis in v.coordinates], int)
    if not axes.size:
        return Density(())
    below, above = (apply("softplus", (side - np.pi) * _STEEPNESS) for side in (-predictor(0), predictor(0)))
    log_weight = -below - above + np.log1p(-np.exp(-2 * np.pi * _STEEPNESS))
    design = Design((Block(axes, np.eye(len(axes))),), -centre[axes], len(axes))
    return Density((RowTerm(log_weight, (design,), (np.empty(0),), len(axes)),))


def unwrapped(draws: Array, modes: Array, estimates: Array) -> tuple[Array, Array]:
    """Draws that bunch about ±π, and their mode, carried across it: their mean would otherwise fall opposite them."""
    centres = np.where(np.isnan(estimates), np.angle(np.exp(1j * draws).mean(axis=0)), estimates)
    around, modes_around = (centres + (angles - centres + np.pi) % (2 * np.pi) - np.pi for angles in (draws, modes))
    is_split = around.std(axis=0) < 0.7 * draws.std(axis=0)
    return np.where(is_split, around, draws), np.where(is_split, modes_around, modes)
