"""Sample a posterior that has a discrete parameter or a jump, by the sampler that moves over all its places."""

from dataclasses import replace

import numpy as np

from workbench.common.arrays import random_stream
from workbench.common.progress import Progress
from workbench.fitting.bayesian.summed_draws import model_to_sample
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.inference.places.held import held_at
from workbench.likelihood.model import CompiledModel
from workbench.options import Options
from workbench.posterior.draws import Draws
from workbench.posterior.samplers.modes import posterior_modes
from workbench.posterior.samplers.place_metropolis import place_metropolis

# Such as a rate for each stretch, under a common prior. With more, the posterior may have a funnel that it would miss.
_MOST_LATENTS = 4


def sample_over_places(mle: MleFit, options: Options, progress: Progress) -> Draws | None:
    """Return the draws, or None if the model has no places or that sampler does not suit it."""
    profile, maximum = mle.over_places, mle.maximum
    if profile is None or maximum is None or options.sampler != "auto":
        return None
    model = model_to_sample(profile.model)
    if len(model.start) - model.size > _MOST_LATENTS:
        return None
    rng = random_stream(options.seed, "posterior over places")
    with progress.stage(f"{model.name}: posterior"):
        # The proposal has one mode at each place, and would never find a second.
        modes = posterior_modes(held_at(model, maximum.held, maximum.x), maximum.x if maximum.is_regular else None, rng)
        if len(modes) > 1:
            return None
        start = maximum.with_latents(modes[0].x[: model.size])[: len(model.start)] if modes else model.start
        draws = place_metropolis(model, profile.places, start, rng, options.draws)
    return draws and _for_rows_of(profile.model, draws)


def _for_rows_of(model: CompiledModel, draws: Draws) -> Draws:
    """Return the draws with their way to leave out a row, which under a sum over labels needs a set for each row."""
    of_sets = draws.elpd_without
    if model.discrete is None or of_sets is None:
        return draws
    set_of_row = model.discrete.set_of_row[: model.likelihood.length]
    if len(np.unique(set_of_row)) < len(set_of_row) or len(model.summed_model.start) > model.size:
        return replace(draws, elpd_without=None)
    return replace(draws, elpd_without=lambda rows: of_sets(set_of_row[rows]))
