"""Sample a posterior that has a discrete parameter or a jump, by the sampler that moves over all its places."""

from workbench.common.arrays import random_stream
from workbench.common.progress import Progress
from workbench.fitting.frequentist.mle_fit import MleFit
from workbench.options import Options
from workbench.posterior.draws import Draws
from workbench.posterior.samplers.modes import posterior_modes
from workbench.posterior.samplers.place_metropolis import place_metropolis


def sample_over_places(mle: MleFit, options: Options, progress: Progress) -> Draws | None:
    """Return the draws, or None if the model has no places or that sampler does not suit it."""
    profile, maximum = mle.over_places, mle.maximum
    if profile is None or maximum is None or options.sampler != "auto":
        return None
    model = profile.model
    if model.kind.closed_form(model) is None or len(model.start) > model.size:
        return None
    rng = random_stream(options.seed, "posterior over places")
    with progress.stage(f"{model.name}: posterior"):
        # The proposal has one mode at each place, and would never find a second.
        modes = posterior_modes(maximum.model, maximum.x if maximum.is_regular else None, rng)
        if len(modes) > 1:
            return None
        return place_metropolis(model, profile.places, modes[0].x if modes else model.start, rng, options.draws)
