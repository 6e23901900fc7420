"""Sample a model with discrete latent variables: first its summed model, and then those variables at each draw.

Each is drawn from its exact distribution given the draw and the data, so the result is a draw of the whole posterior.
"""

from dataclasses import replace

from workbench.common.arrays import random_stream
from workbench.likelihood.model import CompiledModel
from workbench.posterior.draws import Draws

# With many states to a set, and much work in all, moving one latent at a time is quicker than summing over them.
_MANY_STATES = 130
_MANY_CELLS = 300_000

UNSETTLED_SUMS = (
    "At some draws, the sum or the integral over the latent variables could not be completed within the limits of "
    "size. Tighten the priors, so that they rule out huge counts and spreads."
)


def model_to_sample(model: CompiledModel) -> CompiledModel:
    """Return the summed model or, where its sums would be too slow, the whole one, marked as having no gradient."""
    discrete = model.discrete
    if discrete and discrete.cells > max(_MANY_CELLS, _MANY_STATES * len(discrete.set_of_row)):
        return replace(model, is_differentiable=False)
    return model.summed_model


def with_latents_drawn(model: CompiledModel, draws: Draws, seed: int) -> tuple[Draws, list[str]]:
    """Return the draws with all of the model's coordinates, and any reason to doubt the sums behind them."""
    chains, length, size = draws.chains.shape
    if size == len(model.start):
        return draws, []
    points, are_sums_settled = model.kind.with_summed_latents(model, draws.points, random_stream(seed, "discrete"))
    completed = replace(draws, chains=points.reshape(chains, length, -1), markov_size=draws.markov_size or size)
    return completed, [] if are_sums_settled else [UNSETTLED_SUMS]
