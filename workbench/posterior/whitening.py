"""Coordinates in which the Laplace approximation of a posterior is a standard normal."""

import numpy as np

from workbench.density.model import CompiledModel
from workbench.density.term import Point
from workbench.inference.curvature import Curvature
from workbench.latent.laplace import Marginal
from workbench.posterior.transitions import Frame

_VAGUE = 0.05  # a standard deviation on the unconstrained scale
_MOST_DENSE = 1500  # latents


def whitened(model: CompiledModel, modes: list[Point]) -> Frame | None:
    """Chains start in every mode, so that R-hat shows whether they can pass between them."""
    if not modes:
        return None
    root = Curvature.at(modes[0]).root
    if not model.latents:
        return Frame(modes[0].x, root, np.empty(0), [np.linalg.solve(root, mode.x - modes[0].x) for mode in modes])
    # The latents follow the parameters as their conditional mode does, and scatter about it.
    marginal = Marginal(model)
    # Along a spread that is ill determined, that mode's path and the scatter about it are too curved for lines to help.
    is_vague = model.bounded & (np.linalg.norm(root, axis=1) > _VAGUE)
    following, mode = marginal.sensitivity(modes[0].x, root * ~is_vague[:, None]), marginal.mode(modes[0].x)
    if mode is None or not np.isfinite(following).all():
        return None
    following[: model.size], pattern = root, marginal.structure.pattern
    start = [np.zeros(len(model.start))]
    if is_vague.any() or pattern.size > _MOST_DENSE or len(pattern.keys) < pattern.size**2 / 10:
        return Frame(mode.x, following, np.sqrt(mode.factor.inverse[pattern.diagonal]), start)
    scatter = np.pad(mode.factor.correlate(np.eye(pattern.size)), ((model.size, 0), (0, 0)))
    return Frame(mode.x, np.hstack([following, scatter]), np.empty(0), start)
