"""Choose a sampler for a model, and run it."""

from dataclasses import replace

import numpy as np
from pymc.exceptions import SamplingError

from workbench.common import xla
from workbench.common.arrays import random_stream
from workbench.common.progress import Progress
from workbench.graph.pymc_sampling import sample_with_pymc, traceable_log_posterior
from workbench.graph.reading.model_graph import ModelGraph
from workbench.graph.reading.steps import compared_variables
from workbench.inference.irregular.smoothness import jumps_along
from workbench.inference.mle.starts import prior_spread
from workbench.likelihood.model import CompiledModel
from workbench.likelihood.term import Point
from workbench.options import Options
from workbench.posterior.draws import CHAINS, Draws, NoStartError
from workbench.posterior.samplers.coordinates import Frame
from workbench.posterior.samplers.independence import independence_metropolis
from workbench.posterior.samplers.marginal_sampler import GroupsIntegrated, marginal_metropolis
from workbench.posterior.samplers.nuts import Effort, Settings, nuts
from workbench.posterior.samplers.scoring import quick_to_score
from workbench.posterior.samplers.transitions import Joint
from workbench.posterior.samplers.whitening import whitened

_PYMC_DRAWS, _PYMC_TUNE = 2000, 1000
_MOST_STEPPED = 50
_MOST_COMPILED_CELLS = 50_000_000  # JAX keeps copies of the data


def jumps_of_posterior(graph: ModelGraph, seed: int) -> dict[int, float]:
    """Those in which the posterior jumps, as at a change point, with their priors' spread."""
    model, suspects = graph.compiled, compared_variables(graph.fitted_model)
    axes = [j for v in (*model.parameters, *model.latents) if v.name in suspects for j in v.coordinates]
    if not model.is_differentiable or not 0 < len(axes) <= _MOST_STEPPED:
        return {}
    spreads = np.pad(prior_spread(model), (0, len(model.start) - model.size), constant_values=1.0)
    # Off the start, where the two sides of a change point are often alike.
    x = model.start + 0.2 * np.minimum(spreads, 1.0) * random_stream(seed, "steps").standard_normal(len(spreads))
    return {j: float(spreads[j]) for j in axes if jumps_along(model.posterior, x, j, spreads[j])}


def sample(
    graph: ModelGraph,
    model: CompiledModel,
    modes: list[Point],
    integrated: GroupsIntegrated | None,
    stepped: dict[int, float],
    effort: Effort,
    options: Options,
    progress: Progress,
) -> Draws:
    """`model` is the graph's own, or that with its angles kept to one turn."""
    rng = random_stream(options.seed, "posterior")
    seed, title = int(rng.integers(2**31)), f"{model.name}: posterior"
    with progress.stage(title):
        draws = None
        if options.sampler == "auto" and integrated:
            draws = marginal_metropolis(integrated, modes[0], options.draws)
        elif options.sampler == "auto" and len(modes) == 1 and not model.latents:
            draws = independence_metropolis(
                quick_to_score(model.likelihood, model.prior + model.log_jacobian, modes[0]),
                modes[0],
                rng,
                options.draws,
            )
        if draws:
            return draws
    if not model.is_differentiable or not xla.is_usable():
        return _by_pymc(graph, seed, options, progress, title)
    with progress.stage(title):
        frame = whitened(model, modes) or Frame.unshaped(model.start)
        own = replace(Joint.calling(model.posterior, model.posterior.length), stepped=stepped)
        is_plain = model.log_jacobian is graph.compiled.log_jacobian
        is_huge = bool(model.likelihood.row_terms) and model.likelihood.length * model.size > _MOST_COMPILED_CELLS
        log_posterior = traceable_log_posterior(graph) if is_plain and not is_huge else None
    settings = Settings(seed, effort, options.draws, options.target_accept)
    try:
        return nuts(Joint(log_posterior, stepped=stepped) if log_posterior else own, frame, settings, progress, title)
    except NoStartError:  # at a dose of zero, the graph's gradient is 0·∞ everywhere; ours is not, but it is slower
        if log_posterior is None:
            raise
        return nuts(own, frame, settings, progress, title)


def _by_pymc(graph: ModelGraph, seed: int, options: Options, progress: Progress, title: str) -> Draws:
    length = options.draws or _PYMC_DRAWS
    try:
        with progress.stage(title, CHAINS * (length + _PYMC_TUNE)) as advance:
            chains, statistics = sample_with_pymc(
                graph, CHAINS, length, _PYMC_TUNE, options.target_accept, seed, advance
            )
    except SamplingError:
        raise NoStartError from None
    points = graph.compiled.from_pymc(chains.reshape(-1, chains.shape[-1]))
    return Draws(points.reshape(chains.shape), "PyMC's compound sampler", statistics)
